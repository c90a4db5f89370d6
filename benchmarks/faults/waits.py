"""Waiting and handing over: a lock that is not let go, a long ingest, and use after `close` or a fork."""

import os
import random
import signal
import time
from collections.abc import Iterator
from ctypes import c_bool
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
from numpy.typing import NDArray

from benchmarks.faults.audit import MODES, History, ask, audit, audit_and_mend, build
from benchmarks.faults.entries import HashEmbedder, new_words, text_of
from benchmarks.faults.processes import CONTEXT, Child, isolated
from benchmarks.faults.tally import Tally
from benchmarks.faults.workload import USER, Key, Planner, Site, State, after, perform
from memory_rag import Memory
from memory_rag.store import locks
from memory_rag.store.store import Store

_INGESTED, _QUICK_INGESTED = 20_000, 2_000
_FILE_ENTRIES = 100
_EMBEDDING_SECONDS = 0.1


def run(root: Path, seed: int, quick: bool) -> Iterator[tuple[str, Tally]]:
    site, rng = Site(root, root / "store"), random.Random(seed)
    state = isolated(build, site, rng.random())
    yield "lock held for ever", isolated(_wait_in_vain, site, state, _start_holder(site))
    tally, history = isolated(_close_and_fork, site, state)
    tally.add(isolated(audit_and_mend, site, history, rng.random())[0])
    yield "close and fork", tally
    yield "chat during a long ingest", _chat_during_ingest(site, _QUICK_INGESTED if quick else _INGESTED, rng)


def _start_holder(site: Site) -> int:
    holding = CONTEXT.RawValue(c_bool, False)
    holder = Child(_hold, site, holding)
    while not holding.value and not holder.has_ended(0.01):
        pass
    return holder.pid


def _hold(site: Site, holding: c_bool) -> None:
    with Store(site.store, None).ledger.write():
        holding.value = True
        time.sleep(120)


def _wait_in_vain(site: Site, state: State, holder: int) -> Tally:
    tally = Tally()
    tally.counts["faults"] += 1
    with site.open() as memory:
        write = partial(memory.forget, source="no such document")
        with patch.object(locks, "WAIT_SECONDS", 0.5):
            tally.expect_refusal(write, "Waited 0.5 s", f"process {holder}")
        audit(memory, History(state), tally, random.Random(0))  # Reading needs no lock.
        os.kill(holder, signal.SIGKILL)
        write()  # The system has freed the dead holder's lock.
    return tally


def _close_and_fork(site: Site, state: State) -> tuple[Tally, History]:
    tally, planner = Tally(), Planner(state, random.Random(1))
    tally.counts.update(faults=2, writes=2)
    planner.say(Key("session", USER, "from-the-child"), 300)
    planner.say(Key("session", USER, "from-the-parent"), 300)
    with site.open() as memory:
        audit(memory, History(state), tally, random.Random(0))  # Chroma's threads are running now.
        if not (child := os.fork()):
            try:
                _refused(memory, tally, "fork")
                with site.open() as own:
                    perform(own, site, planner.steps[0])
                    audit(own, History(state, planner.steps[:1]), tally, random.Random(1))
                memory.close()
                os._exit(bool(tally.problems))
            finally:
                os._exit(2)
        tally.expect(os.waitpid(child, 0)[1] == 0, "a forked child failed")
        perform(memory, site, planner.steps[1])
        audit(memory, History(state, planner.steps), tally, random.Random(2))
    _refused(memory, tally, "closed")
    memory.close()
    return tally, History(after(state, planner.steps))


def _refused(memory: Memory, tally: Tally, word: str) -> None:
    for use in (partial(memory.search, "crate"), partial(memory.remember, "More."), memory.compact, memory.doctor):
        tally.expect_refusal(use, word)


class _Slow(HashEmbedder):
    def embed_documents(self, texts: list[str]) -> NDArray[np.float32]:
        time.sleep(_EMBEDDING_SECONDS)
        return super().embed_documents(texts)


def _chat_during_ingest(site: Site, passages: int, rng: random.Random) -> Tally:
    folder = site.root / "library"
    folder.mkdir()
    for number in range(passages // _FILE_ENTRIES):
        (folder / f"{number}.txt").write_text(text_of(*new_words(rng, _FILE_ENTRIES)))
    ingesting = CONTEXT.RawValue(c_bool, True)
    ingest, chat = Child(_ingest, site, folder, ingesting), Child(_chat, site, ingesting, rng.random())
    try:
        ingest.result()
    finally:
        ingesting.value = False
    return chat.result()


def _ingest(site: Site, folder: Path, ingesting: c_bool) -> None:
    with Memory(site.store, embedder=_Slow()) as memory:
        memory.ingest(folder)
    ingesting.value = False


def _chat(site: Site, ingesting: c_bool, seed: float) -> Tally:
    """A turn is a message and two searches for it."""
    tally, rng, turns = Tally(), random.Random(seed), []
    with site.open() as memory:
        chat = memory.conversation("meanwhile", user=USER)
        while ingesting.value:
            started, (word,) = time.monotonic(), new_words(rng, 1)
            chat.add("user", text_of(word))
            ask(memory, tally, word, USER, MODES, present=True)
            turns.append(time.monotonic() - started)
            time.sleep(0.02)
    tally.counts.update({"writes": len(turns), "slowest turn during the ingest, ms": int(1000 * max(turns, default=0))})
    tally.expect(turns and max(turns) < sum(turns) / 2, "one chat turn waited for most of the ingest")
    return tally
