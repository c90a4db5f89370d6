"""Measures how cost grows with a store's size, and prints Markdown tables. The stores are kept in benchmarks/.cache."""

import argparse
import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from benchmarks.faults.audit import asking_chroma
from benchmarks.faults.processes import CONTEXT
from benchmarks.faults.tally import Tally
from benchmarks.scale import costs, load, recall
from benchmarks.scale.stores import StandIn, store_of
from benchmarks.speed.runner import CACHE
from benchmarks.speed.workloads import DEBIAN_TEXT, FULL, Workloads
from memory_rag import Memory
from memory_rag.retrieval import nearest
from memory_rag.store.indexes.vector_index import VectorIndex

_PARTS = ("growth", "huge", "recall", "load")


def growth(workloads: Workloads, sizes: list[int]) -> Iterator[str]:
    """Each size is measured in a process of its own."""
    columns = []
    for store in [store_of(workloads, size) for size in sizes]:
        with CONTEXT.Pool(1) as pool:
            ingest = {"Ingest for each passage, ms": 1e3 * json.loads(store.with_suffix(".json").read_text())}
            columns.append(pool.apply(costs.of_store, (store, workloads)) | ingest)
    for name in columns[0]:
        yield (
            f"| {name} | "
            + " | ".join(f"{column[name]:,.{2 if column[name] < 100 else 0}f}" for column in columns)
            + " |"
        )


def recalls(workloads: Workloads, size: int) -> Iterator[str]:
    for name, way in (("Chroma and the sketch", asking_chroma(Tally())), ("the sketch alone", _before_chroma())):
        with way, Memory(store_of(workloads, size), embedder=StandIn(workloads)) as memory:
            found = recall.recall(memory, workloads.scale.large.questions)
            yield f"| {memory.status().passages:,} synthetic vectors, {name} | {found:.3f} |"
            mean, lost, asked = recall.in_lopsided_stores(20)
            yield f"| 20 lopsided stores, {name} | {mean:.3f}; a note was lost {lost} times of {asked} |"


@contextmanager
def _before_chroma() -> Iterator[None]:
    """Search any store as a large one is searched while Chroma is not loaded."""
    with patch.object(nearest, "SMALL", 0), patch.object(VectorIndex, "is_ready", lambda _: False):
        yield


def under_load(workloads: Workloads, size: int) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as scratch:
        store = shutil.copytree(store_of(workloads, size), Path(scratch, "store"))
        for name, seconds in load.beside_slow_requests(store, workloads).items():
            yield f"| p95 of a search over HTTP, {name} | {seconds * 1e3:.0f} ms |"
        whole, held = load.writes_beside_compaction(store, workloads)
        yield f"| `compact`; the slowest write meanwhile | {whole:.0f} s; {held:.2f} s |"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scale", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, metavar="DIR", help="as for benchmarks.speed")
    parser.add_argument("--sizes", type=int, nargs="+", default=[15_000, 150_000], metavar="PASSAGES")
    parser.add_argument("--only", nargs="+", choices=_PARTS, default=_PARTS)
    arguments = parser.parse_args()
    (CACHE / "speed").mkdir(parents=True, exist_ok=True)
    workloads = Workloads(arguments.data, [one for one in DEBIAN_TEXT if one.is_dir()], FULL, CACHE / "speed")
    parts = {
        "growth": growth(workloads, arguments.sizes),
        "huge": costs.of_huge_sources(workloads),
        "recall": recalls(workloads, arguments.sizes[-1]),
        "load": under_load(workloads, arguments.sizes[-1]),
    }
    for name in arguments.only:
        print(f"\n{name}")
        for line in parts[name]:
            print(line, flush=True)


if __name__ == "__main__":
    main()
