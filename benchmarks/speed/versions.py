"""The software and hardware behind a run."""

import json
import os
import platform
import re
import subprocess
from pathlib import Path

_NAMED = re.compile(
    r"chromadb|langchain-(chroma|core|huggingface|text-splitters)|llama-index-(core|embeddings.*|vector.*)|mem0ai"
    r"|memory-rag|numpy|onnxruntime|qdrant-client|sentence-transformers|tantivy|tokenizers|torch"
)
_LIST = "import importlib.metadata as m, json; print(json.dumps({d.name: d.version for d in m.distributions()}))"


def installed(python: Path) -> dict[str, str]:
    """The versions that matter in an interpreter's environment."""
    listed = json.loads(subprocess.run([python, "-c", _LIST], check=True, capture_output=True).stdout)
    versions = {name.lower().replace("_", "-"): version for name, version in listed.items()}
    return {name: version for name, version in sorted(versions.items()) if _NAMED.fullmatch(name)}


def hardware() -> str:
    names = re.findall(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    gigabytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 1e9
    return (
        f"{names[0] if names else platform.machine()}, {len(os.sched_getaffinity(0))} cores, {gigabytes:.0f} GB; "
        f"{platform.system()} on {platform.machine()}; Python {platform.python_version()}"
    )
