"""One job of one side, in a fresh process: `python -m benchmarks.speed.worker JOB.json RESULT.json`.

A job names its `side`, `store`, `task` and the task's `arguments`. With `real_vectors`, a .npy file, passages get
synthetic vectors made from those. This module imports only the standard library, so it adds nothing to a start.
"""

import json
import re
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from benchmarks.speed.protocol import MODEL_LIBRARIES, SIDES, Chats, Documents, Embed, K, Result, Turn

Open = Callable[[Path], Any]


def ingest(open_side: Open, store: Path, folder: str) -> Result:
    """A first ingest. One passage goes into another store before it, so that no side is timed importing."""
    with tempfile.TemporaryDirectory() as scratch:
        notes = Path(scratch, "notes")
        notes.mkdir()
        (notes / "note.txt").write_text("The shop closes at five. " * 12)
        rehearsal: Documents = open_side(Path(scratch, "store"))
        rehearsal.ingest(notes)
        rehearsal.close()
    side: Documents = open_side(store)
    began = time.perf_counter()
    embedded = side.ingest(Path(folder))
    seconds = time.perf_counter() - began
    passages = side.passages()
    began = time.perf_counter()
    side.close()
    return {"seconds": seconds + time.perf_counter() - began, "passages": passages, "embedded": embedded}


def sync(open_side: Open, store: Path, folder: str) -> Result:
    began = time.perf_counter()
    side: Documents = open_side(store)
    embedded = side.ingest(Path(folder))
    side.close()
    seconds = time.perf_counter() - began
    return {"seconds": seconds, "embedded": embedded, "model_libraries": sorted(MODEL_LIBRARIES & set(sys.modules))}


def edit(open_side: Open, store: Path, folder: str, versions: list[str]) -> Result:
    """How many passages are embedded for each version of one file."""
    side: Documents = open_side(store)
    embedded = []
    for version in versions:
        Path(folder, "paper.txt").write_text(version, encoding="utf-8")
        embedded.append(side.ingest(Path(folder)))
    side.close()
    return {"embedded": embedded}


def search(open_side: Open, store: Path, questions: list[str], warm_up: int, pause: float = 0) -> Result:
    """The first result of the process; then, after the warm-up questions and a pause, each of the others once."""
    side: Documents = open_side(store)
    hits = [side.search(questions[0])]
    first = {"first_result_at": time.monotonic(), "first_result_bytes": _peak_bytes()}
    hits += map(side.search, questions[1:warm_up])
    time.sleep(pause)
    seconds = _timed(lambda question: hits.append(side.search(question)), zip(questions[warm_up:]))
    if min(hits) < K:
        raise RuntimeError(f"A search gave {min(hits)} hits, not {K}.")
    passages = side.passages()
    side.close()
    return first | {"seconds": seconds, "passages": passages}


def fill(open_side: Open, store: Path, users: dict[str, list[Turn]]) -> Result:
    side: Chats = open_side(store)
    side.fill(users)
    side.close()
    return {}


def chat(
    open_side: Open, store: Path, writes: list[tuple[str, Turn]], searches: list[tuple[str, str]], warm_up: int
) -> Result:
    side: Chats = open_side(store)
    hits: list[int] = []
    writing = _timed(side.write, writes)
    searching = _timed(lambda user, question: hits.append(side.recall(user, question)), searches)
    side.close()
    return {"writes": writing[warm_up:], "searches": searching[warm_up:], "hits": hits[warm_up:]}


def _timed(call: Callable[..., object], calls: Iterable[Sequence[object]]) -> list[float]:
    seconds = []
    for arguments in calls:
        began = time.perf_counter()
        call(*arguments)
        seconds.append(time.perf_counter() - began)
    return seconds


def _peak_bytes() -> int:
    # Not getrusage, whose maximum starts at that of the parent process.
    (kilobytes,) = re.findall(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return int(kilobytes) * 1024


def _synthetic(path: str) -> Embed:
    import numpy as np

    from benchmarks.speed.synthetic import SyntheticVectors

    return SyntheticVectors(np.load(path))


_TASKS: dict[str, Callable[..., Result]] = {task.__name__: task for task in (ingest, sync, edit, search, fill, chat)}


def main(job_file: str, result_file: str) -> None:
    job = json.loads(Path(job_file).read_text())
    module, _, name = SIDES[job["side"]].partition(":")
    side = getattr(import_module(module), name)
    synthetic = _synthetic(job["real_vectors"]) if job["real_vectors"] else None
    result = _TASKS[job["task"]](lambda store: side(store, synthetic), Path(job["store"]), **job["arguments"])
    Path(result_file).write_text(json.dumps(result | {"peak_bytes": _peak_bytes()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
