"""A process reads its open store's files, which drops SQLite's locks, while another process comes and goes."""

import os
import random
import shutil
import signal
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from benchmarks.faults.audit import History, audit_and_mend, build
from benchmarks.faults.processes import Child, ChildFailedError, isolated
from benchmarks.faults.tally import Tally
from benchmarks.faults.workload import USER, Key, Planner, Site, Step, perform
from memory_rag import InputError, Memory

_ROUNDS, _QUICK_ROUNDS = 5, 1


def _copy(memory: Memory, site: Site) -> None:
    shutil.copytree(site.store, site.root / "backup", dirs_exist_ok=True)


def _import_the_ledger(memory: Memory, site: Site) -> None:
    for path in site.store.glob("ledger.sqlite3*"):
        with suppress(InputError):
            memory.import_(path)


Reading = Callable[[Memory, Site], None]


def run(root: Path, seed: int, quick: bool) -> Iterator[tuple[str, Tally]]:
    site, rng, tally = Site(root, root / "store"), random.Random(seed), Tally()
    state = isolated(build, site, rng.random())
    for reading in (_copy, _import_the_ledger) * (_QUICK_ROUNDS if quick else _ROUNDS):
        planner = Planner(state, rng)
        for name in ("first", "other", "first", "other", "first"):
            planner.say(Key("session", USER, name), 3)
        try:
            Child(_write_in_turns, site, reading, planner.steps).result()
        except ChildFailedError as error:
            tally.expect(f"status {-signal.SIGKILL}" in str(error), str(error))
        found, state = isolated(audit_and_mend, site, History(state, planner.steps), rng.random())
        tally.add(found)
        tally.counts.update(faults=1, writes=len(planner.steps))
    yield "own files read while open", tally


def _write_in_turns(site: Site, reading: Reading, steps: list[Step]) -> None:
    """It ends with a kill, so that no orderly close can save what only this process still has."""
    with site.open() as memory:
        for number, step in enumerate(steps):
            if number % 2:
                isolated(_write_once, site, step)
            else:
                perform(memory, site, step)
                reading(memory, site)
        os.kill(os.getpid(), signal.SIGKILL)


def _write_once(site: Site, step: Step) -> None:
    with site.open() as memory:
        perform(memory, site, step)
