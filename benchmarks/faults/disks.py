"""A disk that fills up and one that is read-only: a real small file system, in a mount namespace of our own."""

import pickle
import random
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from benchmarks.faults.audit import History, audit, audit_and_mend, build
from benchmarks.faults.processes import ChildFailedError, isolated
from benchmarks.faults.tally import Tally
from benchmarks.faults.workload import USER, Activity, Planner, Site, State, Step, perform
from memory_rag import StoreError

_NAMESPACE = ["unshare", "--map-root-user", "--mount"]
_DISK = "96m"
_ACTIVITIES: tuple[Activity, ...] = ("ingest", "chat", "forget", "compact", "reembed", "rebuild")
_ROOM_LEFT = (0, 40_000, 600_000, None)
"""In bytes. None: the disk fills while an index is being written."""


def run(root: Path, seed: int, quick: bool) -> Iterator[tuple[str, Tally]]:
    disk = root / "disk"
    disk.mkdir()
    if not shutil.which("unshare") or subprocess.run([*_NAMESPACE, *_mounting(disk)], capture_output=True).returncode:
        print("Not run: the full and the read-only disk need Linux with user namespaces (unshare).")
        return
    command = [*_NAMESPACE, sys.executable, "-m", __name__, str(disk), str(seed), str(int(quick))]
    done = subprocess.run(command, stdout=subprocess.PIPE)
    if done.returncode:
        raise ChildFailedError(f"the run on the small disk ended with status {done.returncode}")
    yield from pickle.loads(done.stdout)


def _mounting(disk: Path) -> list[str]:
    return ["mount", "-t", "tmpfs", "-o", f"size={_DISK}", "tmpfs", str(disk)]


def _inside(disk: Path, seed: int, quick: bool) -> Iterator[tuple[str, Tally]]:
    subprocess.run(_mounting(disk), check=True)
    site, rng, tally = Site(disk.parent, disk / "store"), random.Random(seed), Tally()
    state = isolated(build, site, rng.random())
    cases = [(activity, room) for activity in _ACTIVITIES for room in _ROOM_LEFT]
    for activity, room in [("ingest", 40_000), ("rebuild", None)] if quick else cases:
        steps = Planner(state, rng).plan(activity, 12)  # type: ignore[arg-type]
        outcome, history = isolated(_run_out_of_room, site, state, steps, room)
        (disk / "ballast").unlink(missing_ok=True)
        mended, state = isolated(audit_and_mend, site, history, rng.random(), False)
        outcome.add(mended)
        tally.add(outcome, f"{activity} with {room} bytes free")
    yield "full disk", tally
    subprocess.run(["mount", "-o", "remount,bind,ro", str(disk)], check=True)
    yield "read-only disk", isolated(_use_read_only, site, state)


def _run_out_of_room(site: Site, state: State, steps: list[Step], room: int | None) -> tuple[Tally, History]:
    tally, history, stop = Tally(), History(state, steps), threading.Event()
    with site.open() as memory:
        filler = threading.Thread(target=_fill, args=(site, room, stop))
        filler.start()
        if room is not None:
            filler.join()
        for at, step in enumerate(steps):
            try:
                perform(memory, site, step)
            except StoreError as error:
                tally.expect("full" in str(error) or "No space" in str(error), f"an unclear error: {error}")
                history = History(state, steps[:at], step)
                break
        stop.set()
        filler.join()
        tally.counts["faults"] += (site.store.parent / "ballast").exists()
        tally.counts["writes"] += sum(len(step.changes) for step in history.done)
        audit(memory, history, tally, random.Random(0), embedded=False)  # While the disk is still full.
    return tally, history


def _fill(site: Site, room: int | None, stop: threading.Event) -> None:
    while room is None and not site.is_writing("vector-*"):
        if stop.is_set():
            return
        time.sleep(0.001)
    disk = site.store.parent
    with (disk / "ballast").open("wb", buffering=0) as ballast, suppress(OSError):
        ballast.write(bytes(max(0, shutil.disk_usage(disk).free - (room or 0))))


def _use_read_only(site: Site, state: State) -> Tally:
    tally = Tally()
    tally.counts["faults"] += 1
    with site.open() as memory:
        audit(memory, History(state), tally, random.Random(0))
        for write in (
            partial(memory.add, "More.", source="more"),
            partial(memory.remember, "More.", user=USER),
            partial(memory.forget, user=USER),
            partial(memory.doctor, repair=True),
            memory.compact,
        ):
            tally.expect_refusal(write, "read-only")
        tally.expect(memory.export(site.root / "export.jsonl").documents, "the export is empty")
    return tally


if __name__ == "__main__":
    rows = list(_inside(Path(sys.argv[1]), int(sys.argv[2]), bool(int(sys.argv[3]))))
    sys.stdout.buffer.write(pickle.dumps(rows))
