"""Run the fault harness and print its counts. Exit 1 if anything was lost, came back, or failed unclearly."""

import argparse
import sys
import tempfile
from collections import Counter
from importlib import import_module
from pathlib import Path

from benchmarks.faults.processes import ChildFailedError
from benchmarks.faults.tally import Tally

GROUPS = ("kills", "disks", "damage", "models", "crowds", "waits", "copies")

_COUNTS = ("faults", "writes", "queries", "by Chroma")
_HARMS = ("lost", "returned", "torn", "other")
_SHOWN = 20


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.faults", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a few faults of each kind")
    parser.add_argument("--seed", type=int, default=0, help="chooses the work and the delays (default: 0)")
    parser.add_argument("--only", action="append", choices=GROUPS, help="run this group alone; may be repeated")
    arguments = parser.parse_args()
    total = Tally()
    _line("", [*_COUNTS, *_HARMS])
    for group in arguments.only or GROUPS:
        with tempfile.TemporaryDirectory(prefix="memory-rag-faults-") as root:
            run = import_module(f"benchmarks.faults.{group}").run
            try:
                for name, tally in run(Path(root), arguments.seed, arguments.quick):
                    _row(name, tally)
                    total.add(tally, name)
            except ChildFailedError as error:
                total.problems.append(("other", f"{group}: {error}"))
    _row("total", total)
    for name, count in sorted(total.counts.items()):
        if name not in _COUNTS:
            print(f"{name}: {count:,}")
    for harm, what in total.problems[:_SHOWN]:
        print(f"{harm.upper()}: {what}")
    print(f"{len(total.problems):,} problems." if total.problems else "Nothing was lost.")
    return 1 if total.problems else 0


def _row(name: str, tally: Tally) -> None:
    harms = Counter[str](harm for harm, _ in tally.problems)
    _line(name, [f"{count:,}" for count in (*(tally.counts[key] for key in _COUNTS), *(harms[key] for key in _HARMS))])


def _line(name: str, cells: list[str]) -> None:
    print(f"{name:<28}{''.join(f'{cell:>10}' for cell in cells)}", flush=True)


if __name__ == "__main__":
    sys.exit(main())
