"""Deleted, truncated and overwritten files: an index mends itself, and a ledger is reported and left as it is."""

import os
import random
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.faults.audit import History, audit, audit_and_mend, build
from benchmarks.faults.processes import ChildFailedError, isolated
from benchmarks.faults.tally import Tally
from benchmarks.faults.workload import Site, State
from memory_rag import StoreError
from memory_rag.store.ledger.sqlite import INDEXES, LEDGER

_FILES = (
    "vector-*/*/*/data_level0.bin",
    "vector-*/*/*/link_lists.bin",
    "vector-*/*/*/header.bin",
    "vector-*/*/*/index_metadata.pickle",
    "vector-*/*/chroma.sqlite3",
    "keyword-*/*/*.idx",
    "keyword-*/*/*.term",
    "keyword-*/*/meta.json",
    "*/state.json",
)


def _halve(path: Path) -> None:
    os.truncate(path, path.stat().st_size // 2)


def _empty(path: Path) -> None:
    os.truncate(path, 0)


def _overwrite(path: Path) -> None:
    """The size stays the same."""
    size = path.stat().st_size
    with path.open("r+b") as file:
        file.seek(size // 4)
        file.write(random.Random(size).randbytes(size // 2))


Harm = Callable[[Path], None]
_HARMS: tuple[Harm, ...] = (Path.unlink, _halve, _empty, _overwrite)


def run(root: Path, seed: int, quick: bool) -> Iterator[tuple[str, Tally]]:
    site, rng, tally = Site(root, root / "store"), random.Random(seed), Tally()
    state = isolated(build, site, rng.random())
    cases = [(pattern, harm) for pattern in _FILES for harm in _HARMS]
    for number, (pattern, harm) in enumerate(rng.sample(cases, 2 if quick else len(cases))):
        in_use, outcome = bool(number % 2), Tally()
        try:
            outcome = isolated(_damage_index, site, state, pattern, harm, in_use)
            mended, state = isolated(audit_and_mend, site, History(state), rng.random())
            outcome.add(mended)
        except ChildFailedError as error:
            outcome.problems.append(("other", str(error)))
        tally.add(outcome, f"{harm.__name__} {pattern}{' while in use' * in_use}")
    yield "damaged index", tally
    tally = Tally()
    for harm in _HARMS:
        copy = Site(root, Path(shutil.copytree(site.store, root / f"ledger{harm.__name__}")))
        tally.add(isolated(_damage_ledger, copy, harm), harm.__name__)
    yield "damaged ledger", tally


def _damage_index(site: Site, state: State, pattern: str, harm: Harm, in_use: bool) -> Tally:
    tally = Tally()
    with site.open() as memory:
        if in_use:
            audit(memory, History(state), tally, random.Random(0))
        paths = list((site.store / INDEXES).glob(pattern))
        tally.expect(paths, "there is no such file to damage")
        tally.counts["faults"] += 1
        for path in paths:
            harm(path)
        if in_use:
            audit(memory, History(state), tally, random.Random(1))
    return tally


def _damage_ledger(site: Site, harm: Harm) -> Tally:
    tally, ledger = Tally(), site.store / LEDGER
    tally.counts["faults"] += 1
    harm(ledger)
    before = _contents(site)
    try:
        with site.open() as memory:
            said = " ".join(memory.doctor(repair=True).problems)
            tally.expect_refusal(memory.compact, "damaged")
    except StoreError as error:
        said = str(error)
    tally.expect("damaged" in said and "backup" in said, f"the damage is not reported: {said}")
    tally.expect(_contents(site) == before, "the damaged store was written to", "lost")
    return tally


def _contents(site: Site) -> dict[Path, bytes]:
    kept = [site.store / LEDGER, *(site.store / INDEXES).glob("*/state.json")]
    return {path: path.read_bytes() for path in kept if path.exists()}
