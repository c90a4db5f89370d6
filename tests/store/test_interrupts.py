"""Ctrl-C wherever Python can deliver it: as one of our functions starts, or as a C function returns to one."""

import itertools
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks.faults.entries import HashEmbedder
from memory_rag import Memory
from memory_rag.store import locks

pytestmark = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")


def interrupted(call, moment, files):
    """The interrupt, raised at the given chance within these files; None if the call has no more chances."""
    chances = itertools.count()

    def strike(frame, event, argument):
        if event in ("call", "c_return") and frame.f_code.co_filename.endswith(files) and next(chances) == moment:
            raise KeyboardInterrupt

    sys.setprofile(strike)
    try:
        call()
    except KeyboardInterrupt as interrupt:
        return interrupt
    finally:
        sys.setprofile(None)
    return next(chances) > moment or None  # One that strikes in a finaliser is dropped.


def test_an_interrupted_search_leaves_later_results_as_they_would_be(place):
    def results(memory):
        return [(hit.source, round(hit.score, 5)) for hit in memory.search("red kettle lid", where={"shelf": 1})]

    with Memory(place, embedder=HashEmbedder()) as memory, Memory(place, embedder=HashEmbedder()) as calm:
        memory.add("A blue kettle.", source="first", metadata={"shelf": 1})
        for moment in itertools.count():
            results(memory)
            calm.add(f"A red kettle with a lid, number {moment}.", source="second", metadata={"shelf": 1})
            if not interrupted(lambda: results(memory), 3 * moment, ("indexes/catalog.py", "store/store.py")):
                break
            assert results(memory) == results(calm)
    assert moment > 20


def test_an_interrupted_write_is_whole_or_absent_and_holds_no_lock(place, monkeypatch):
    monkeypatch.setattr(locks, "WAIT_SECONDS", 5.0)
    files = ("contextlib.py", "writer.py", "store/ledger.py", "store/locks.py", "store/interrupts.py")
    with Memory(place, embedder=None) as memory, ThreadPoolExecutor(1) as other_thread:
        for moment in itertools.count():
            other_thread.submit(memory.add, "Old text.", source="note").result()
            # The traceback stays alive through the next write, as it does in a notebook.
            kept = interrupted(lambda: memory.add("New text.", source="note"), 2 * moment, files)
            if not kept:
                break
            assert [hit.text for hit in memory.search("text")] == [memory.read("note")]
    assert moment > 20
