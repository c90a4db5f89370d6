"""Times memory_rag beside LangChain, LlamaIndex and mem0 on Linux, and prints a Markdown table.

The peers' environment and whatever is only set-up are kept in benchmarks/.cache, so the first run is the longest.
Exits with 1 if a row could not be measured; a missed target only shows in the table.
"""

import argparse
import compileall
import json
import os
import sys
import time
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

from benchmarks.peers.environment import Environment
from benchmarks.speed import against_peers, hook, on_its_own, versions
from benchmarks.speed.protocol import MODEL, PASSAGE_SIZE
from benchmarks.speed.runner import CACHE, ROOT, Runner, WorkerError
from benchmarks.speed.table import Row, markdown
from benchmarks.speed.workloads import DEBIAN_TEXT, FULL, QUICK, Workloads
from memory_rag.models.minilm import MiniLM

ROWS: dict[str, Callable[[Runner], Row]] = {
    "ingest": against_peers.ingest,
    "start": against_peers.start,
    "search": against_peers.search,
    "scale": on_its_own.scale,  # Before "large", which then searches the store that this has just built.
    "large": against_peers.large,
    "chat": against_peers.chat,
    "million": on_its_own.million,
    "hook": hook.on_a_prompt,
    "sync": on_its_own.sync,
    "edit": on_its_own.edit,
    "help": on_its_own.command_help,
}

_DATA = ("covid-qa/docs", "covid-qa/questions.jsonl", "locomo/locomo10.json")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, metavar="DIR", help=f"holds {', '.join(_DATA)}")
    parser.add_argument(
        "--corpus",
        type=Path,
        action="append",
        metavar="DIR",
        help="further .txt, .md or .rst files for the scale runs, about 26 MB; what is missing is generated "
        "(default: Debian's linux-doc-6.1 and python3.11-doc, if installed)",
    )
    parser.add_argument("--quick", action="store_true", help="small sizes, at which the targets are only a guide")
    parser.add_argument("--only", default=",".join(ROWS), metavar="ROW,...", help=f"any of {', '.join(ROWS)}")
    parser.add_argument(
        "--ours-only", action="store_true", help="no peers; start, search, large and chat reuse our last stores"
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures there")
    arguments = parser.parse_args()
    arguments.only = arguments.only.split(",")
    if unknown := [name for name in arguments.only if name not in ROWS]:
        parser.error(f"there is no row {unknown[0]!r}. Choose from {', '.join(ROWS)}")
    needed = [arguments.data / name for name in _DATA] + (arguments.corpus or [])
    for path in [*needed, *([arguments.json.parent] if arguments.json else [])]:
        if not path.exists():
            parser.error(f"{path} does not exist")
    return arguments


def prepared(arguments: argparse.Namespace) -> Runner:
    cache, sizes = CACHE / "speed", QUICK if arguments.quick else FULL
    cache.mkdir(parents=True, exist_ok=True)
    MiniLM().embed_query("Any download happens now, not in a timed run.")
    compileall.compile_dir(ROOT / "memory_rag", quiet=1)  # As pip does for the peers, but not in an editable install.
    peers = None if arguments.ours_only else Environment(CACHE / "peers")
    if peers:
        peers.prepare()
    further = arguments.corpus or [folder for folder in DEBIAN_TEXT if folder.is_dir()]
    return Runner(Workloads(arguments.data, further, sizes, cache), sizes, cache, peers)


def setting(runner: Runner, load: float, seconds: float) -> dict[str, str]:
    environments = {"Our environment": versions.installed(Path(sys.executable)), "The peers'": runner.peer_versions}
    return {
        "All sides": f"{MODEL} on the CPU, passages of at most {PASSAGE_SIZE} characters with no overlap, default "
        "threads, no telemetry and no network; each job has a fresh process and runs alone. Each side has its default "
        "runtime: ONNX Runtime for us, PyTorch for the peers. Ratios are against the faster peer.",
        **{
            name: ", ".join(f"{package} {version}" for package, version in found.items())
            for name, found in environments.items()
            if found
        },
        "Hardware": versions.hardware(),
        "Run": f"{'quick' if runner.sizes == QUICK else 'full'} sizes, {seconds:.0f} s; load average {load:.1f} before",
    }


def main() -> int:
    arguments = parse_arguments()
    load, began = os.getloadavg()[0], time.monotonic()
    runner = prepared(arguments)
    rows: dict[str, Row] = {}
    chosen = [name for name in ROWS if name in arguments.only]
    for name in chosen:
        print(f"{name} (at {time.monotonic() - began:.0f} s)", file=sys.stderr)
        try:
            rows[name] = ROWS[name](runner)
        except WorkerError as error:  # The other rows took minutes, and are still worth having.
            print(error, file=sys.stderr)
    about = setting(runner, load, time.monotonic() - began)
    if failed := [name for name in chosen if name not in rows]:
        about["Failed"] = ", ".join(failed)
    print(markdown(rows, about))
    if arguments.json:
        figures = {"rows": {name: asdict(row) for name, row in rows.items()}, "sizes": asdict(runner.sizes)}
        arguments.json.write_text(json.dumps(figures | {"setting": about}, indent=2) + "\n")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
