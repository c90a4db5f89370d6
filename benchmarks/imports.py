"""Measures the memory that an import of a large export takes. For Linux."""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

_WORDS = Path(__file__).parent.parent.joinpath("docs", "search.md").read_text(encoding="utf-8").split()


def sentence(draw: random.Random, words: int) -> str:
    return " ".join(draw.choices(_WORDS, k=words))


def run(*arguments: object) -> tuple[float, float]:
    """The seconds and the peak megabytes of a command in a new process."""
    began, command = time.perf_counter(), [sys.executable, "-m", "memory_rag", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command} failed.")
    return time.perf_counter() - began, usage.ru_maxrss / 1e3


def imports(folder: Path, megabytes: list[int]) -> Iterator[str]:
    """The exports are in ChatGPT's form, and nearly all tool output. The stores are for keywords only."""
    draw = random.Random(0)
    output = sentence(draw, 1_500)

    def chat(number: int) -> str:
        said = [("user", sentence(draw, 15)), ("tool", output), ("assistant", sentence(draw, 30))] * 10
        mapping = {
            str(at): {"parent": str(at - 1), "message": {"author": {"role": role}, "content": {"parts": [text]}}}
            for at, (role, text) in enumerate(said)
        }
        return json.dumps({"id": number + 1, "title": f"Chat {number}", "current_node": "29", "mapping": mapping})

    for size in megabytes:
        with (export := folder / "conversations.json").open("w") as file:
            file.writelines(f"{',' if at else '['}{chat(at)}" for at in range(size * 10**6 // len(chat(0))))
            file.write("]")
        seconds, peak = run("import", export, "--user", "dana", "--store", folder / str(size), "--embedder", "none")
        yield f"| Importing {size:,} MB | {seconds:.0f} s, in {peak:.0f} MB |"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.imports", description=__doc__)
    parser.add_argument("--megabytes", type=int, nargs="*", default=[100, 1_000], help="of the exports")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for line in imports(Path(scratch), arguments.megabytes):
            print(line, flush=True)


if __name__ == "__main__":
    main()
