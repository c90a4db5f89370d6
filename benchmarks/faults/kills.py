"""Killing a process at work: at random moments, and while it writes an index."""

import os
import random
import signal
import time
from collections.abc import Iterator, Sequence
from ctypes import c_int
from pathlib import Path
from typing import get_args

from benchmarks.faults.audit import History, audit, audit_and_mend, build
from benchmarks.faults.processes import CONTEXT, Child, ChildFailedError, isolated
from benchmarks.faults.tally import Tally
from benchmarks.faults.workload import Activity, Planner, Site, State, Step, perform
from memory_rag.store.disk import stamp
from memory_rag.store.ledger import pieces

KILLS, QUICK_KILLS = 200, 6

_ACTIVITIES: tuple[Activity, ...] = get_args(Activity)
_SIGNALS = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT)
_SHARED_AIMS = ("a random moment", "Chroma's flush", "a random moment", "a keyword commit", "a vector batch")
_AIMS: dict[Activity, tuple[str, ...]] = {
    "chat": ("a random moment", "a keyword commit"),
    "forget": ("a random moment", "the zeroing of pages"),
    "reembed": ("a random moment", "Chroma's flush", "a random moment", "a vector batch"),
    "compact": (
        "the zeroing of pages",
        "a random moment",
        "a keyword commit",
        "the swap of an index",
        "a vector batch",
    ),
}
_LONG = 500  # So that most documents are stored in pieces.
_ROUNDS = 60
_LONGEST_DELAY = 0.5
_POLL_SECONDS = 0.0005


def run(root: Path, seed: int, quick: bool) -> Iterator[tuple[str, Tally]]:
    """Each activity has one store, which takes all of that activity's kills in turn. A quick run shares one."""
    total = QUICK_KILLS if quick else KILLS
    for offset, activity in enumerate(_ACTIVITIES):
        tally, rng = Tally(), random.Random(f"{seed} {activity}")
        if not (quick and offset):
            site = Site(root / activity, root / activity / "store")
            state = isolated(build, site, rng.random())
        wanted = len(range(offset, total, len(_ACTIVITIES)))
        while tally.counts["faults"] < wanted and not tally.problems:
            turn = offset + tally.counts["faults"]
            aims = _AIMS.get(activity, _SHARED_AIMS)
            how, aim = _SIGNALS[turn % len(_SIGNALS)], aims[turn % len(aims)]
            outcome = Tally()
            try:
                state = _trial(site, state, activity, how, aim, rng, outcome)
            except ChildFailedError as error:
                outcome.problems.append(("other", str(error)))
            tally.add(outcome, f"{how.name} at {aim}")
        yield f"kill during {activity}", tally


def _trial(
    site: Site, state: State, activity: Activity, how: signal.Signals, aim: str, rng: random.Random, tally: Tally
) -> State:
    steps, progress = Planner(state, rng).plan(activity, _ROUNDS), CONTEXT.RawValue(c_int, -1)
    victim = Child(_work, site, state, steps, progress)
    delay = rng.random()
    try:
        while progress.value < 0 and not victim.has_ended(_POLL_SECONDS):
            pass
        _wait_for(aim, site, victim, delay)
        while progress.value < len(steps) and steps[progress.value].activity != activity:
            if victim.has_ended(_POLL_SECONDS):
                break
        if not victim.has_ended():
            os.kill(victim.pid, how)
        while how == signal.SIGINT and not victim.has_ended(2):  # Python drops one that strikes in a finaliser.
            os.kill(victim.pid, how)
        tally.add(victim.result())
    except ChildFailedError:
        if victim.process.exitcode != -how or how == signal.SIGINT:
            raise
    history = _history(state, steps, progress.value)
    # A signal that came too late for the activity is audited like the others, but not counted.
    if history.cut_short and history.cut_short.activity == activity:
        tally.counts.update(["faults", how.name])
        tally.counts["left an index half written"] += site.is_writing()
    tally.counts["writes"] += sum(len(step.changes) for step in history.done)
    found, held = isolated(audit_and_mend, site, history, rng.random())
    tally.add(found)
    return held


def _wait_for(aim: str, site: Site, victim: Child[Tally], delay: float) -> None:
    if aim == "a random moment":
        time.sleep(delay * _LONGEST_DELAY)
        return
    if aim == "the zeroing of pages":  # It follows the sweep of the indexes.
        swept = stamp(site.store / "indexes/swept")
        while stamp(site.store / "indexes/swept") == swept and not victim.has_ended(_POLL_SECONDS):
            pass
        time.sleep(delay * 0.005)
        return
    if aim == "the swap of an index":
        for state in (True, False):
            while site.is_writing("vector-*-next") != state and not victim.has_ended(_POLL_SECONDS):
                pass
        time.sleep(delay * 0.01)
        return
    label = "keyword-*" if aim == "a keyword commit" else "vector-*"
    while not site.is_writing(label) and not victim.has_ended(_POLL_SECONDS):
        pass
    if aim != "Chroma's flush":
        time.sleep(delay * 0.02)
        return
    before = _graph_files(site)
    # A new index makes empty files first, so only a change to one that was there is the flush.
    while not victim.has_ended(_POLL_SECONDS):
        now = _graph_files(site)
        if any(now[path] != before[path] for path in now.keys() & before.keys()):
            return
        before = now


def _graph_files(site: Site) -> dict[Path, object]:
    try:
        return {path: stamp(path) for path in site.store.glob("indexes/vector-*/*/*/data_level0.bin")}
    except OSError:  # The index is being deleted.
        return {}


def _history(state: State, steps: Sequence[Step], done: int) -> History:
    return History(state, steps[:done], steps[done] if done < len(steps) else None)


def _work(site: Site, state: State, steps: Sequence[Step], progress: c_int) -> Tally:
    """After Ctrl-C it goes on with the same Memory and keeps the traceback, as a notebook does."""
    tally, working, pieces.LONG = Tally(), True, _LONG

    def interrupt(*_: object) -> None:
        if working:
            raise KeyboardInterrupt

    signal.signal(signal.SIGINT, interrupt)
    with site.open() as memory:
        try:
            progress.value = 0
            for step in steps:
                perform(memory, site, step)
                progress.value += 1
            working = False
        except KeyboardInterrupt:
            working = False
            audit(memory, _history(state, steps, progress.value), tally, random.Random(progress.value))
    return tally
