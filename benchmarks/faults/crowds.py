"""Four writers and four readers on one store: as processes, and as threads that share one Memory."""

import random
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.faults.audit import MODES, ask, asking_chroma
from benchmarks.faults.entries import HashEmbedder, text_of
from benchmarks.faults.processes import CONTEXT, PATIENCE_SECONDS, Child, isolated
from benchmarks.faults.tally import Tally
from memory_rag import Memory

WRITES, QUICK_WRITES = 10_000, 600

_WRITERS = _READERS = 4
_FORGET_EVERY, _ERASE_EVERY = 20, 500
_READ_PAUSE_SECONDS = 0.1


@dataclass(frozen=True)
class Board:
    """Where each writer says how many of its writes have returned."""

    store: Path
    seed: int
    each: int
    acknowledged: Any
    finished: Any

    def word(self, writer: int, number: int) -> str:
        return f"zq{self.seed % 10_000:04d}{writer}{number:07d}"


def run(root: Path, seed: int, quick: bool) -> Iterator[tuple[str, Tally]]:
    each = (QUICK_WRITES if quick else WRITES) // _WRITERS
    for name, crowd in (("processes", _processes), ("threads", _threads)):
        board = Board(root / name, seed, each, CONTEXT.RawArray("i", _WRITERS), CONTEXT.RawArray("b", _WRITERS))
        tally = crowd(board)
        for child in [Child(_alone, _find_all, board, writer) for writer in range(_WRITERS)]:
            tally.add(child.result(3 * PATIENCE_SECONDS))
        tally.add(isolated(_alone, _examine, board, 0))
        yield f"8 {name}", tally


Job = Callable[[Memory, Board, int], Tally]


def _jobs() -> list[tuple[Job, int]]:
    return [*((_write, number) for number in range(_WRITERS)), *((_read, number) for number in range(_READERS))]


def _processes(board: Board) -> Tally:
    """They also race to create the store."""
    tally, children = Tally(), [Child(_alone, job, board, number) for job, number in _jobs()]
    try:
        for child in children:
            tally.add(child.result(6 * PATIENCE_SECONDS))
    finally:
        for child in children:
            child.stop()
    return tally


def _threads(board: Board) -> Tally:
    return Child(_alone, _share, board, 0).result(6 * PATIENCE_SECONDS)


def _alone(job: Job, board: Board, number: int) -> Tally:
    tally = Tally()
    with Memory(board.store, embedder=HashEmbedder()) as memory, asking_chroma(tally):
        tally.add(job(memory, board, number))
    return tally


def _share(memory: Memory, board: Board, _: int) -> Tally:
    tally = Tally()
    with ThreadPoolExecutor(_WRITERS + _READERS) as pool:
        for running in [pool.submit(job, memory, board, number) for job, number in _jobs()]:
            tally.add(running.result())
    return tally


def _user(writer: int) -> str | None:
    """Two writers add shared documents, and two talk in one and the same session."""
    return None if writer < _WRITERS // 2 else "dana"


def _is_doomed(writer: int, number: int) -> bool:
    """Whether the write after this one forgets it."""
    return _user(writer) is None and number % _FORGET_EVERY == 0


def _write(memory: Memory, board: Board, writer: int) -> Tally:
    tally, chat = Tally(), memory.conversation("together", user="dana")
    try:
        for number in range(board.each):
            word = board.word(writer, number)
            if _user(writer):
                chat.add("user", text_of(word))
            else:
                memory.add(text_of(word), source=word)
            if number and _is_doomed(writer, number - 1):
                erasing = number % _ERASE_EVERY == 1  # An erasure rebuilds the shared indexes, which takes seconds.
                memory.forget(source=board.word(writer, number - 1), compact=None if erasing else False)
            board.acknowledged[writer] = number + 1
            tally.counts["writes"] += 1
    finally:
        board.finished[writer] = 1
    return tally


def _read(memory: Memory, board: Board, reader: int) -> Tally:
    """Asks for a writer's newest write, and for the last one that it forgot. A stale read counts as a loss."""
    tally, rng = Tally(), random.Random(board.seed + reader)
    while not all(board.finished):
        writer = rng.randrange(_WRITERS)
        newest = board.acknowledged[writer] - 1
        if newest > 0 and not _is_doomed(writer, newest):
            for number in (newest, newest - newest % _FORGET_EVERY):
                present = not _is_doomed(writer, number)
                ask(memory, tally, board.word(writer, number), _user(writer), MODES, present=present)
        time.sleep(_READ_PAUSE_SECONDS)
    return tally


def _find_all(memory: Memory, board: Board, writer: int) -> Tally:
    tally = Tally()
    for number in range(board.each):
        present = not _is_doomed(writer, number) or number == board.each - 1
        ask(memory, tally, board.word(writer, number), _user(writer), MODES, present=present)
    return tally


def _examine(memory: Memory, board: Board, _: int) -> Tally:
    tally, said = Tally(), [message.text for message in memory.conversation("together", user="dana").messages]
    for writer in filter(_user, range(_WRITERS)):
        own = [text_of(board.word(writer, number)) for number in range(board.each)]
        kept = set(own)
        tally.expect([text for text in said if text in kept] == own, "a writer's messages are out of order", "torn")
    tally.problems += [("other", problem) for problem in memory.doctor().problems]
    return tally
