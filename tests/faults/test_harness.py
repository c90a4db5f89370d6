"""The quick part of the fault harness, and proof that its audit can fail."""

import random
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.faults.__main__ import GROUPS
from benchmarks.faults.audit import History, audit
from benchmarks.faults.tally import Tally
from benchmarks.faults.workload import USER, Key, Planner, Site, Step, after, perform
from memory_rag.retrieval import nearest as nearest_rows


@pytest.mark.parametrize("group", GROUPS)
def test_nothing_is_lost(group):
    command = [sys.executable, "-m", "benchmarks.faults", "--quick", "--seed", "1", "--only", group]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    if "Not run:" in done.stdout:
        pytest.skip(done.stdout.partition("Not run: ")[2].splitlines()[0])
    assert done.returncode == 0, done.stdout + done.stderr
    total = next(line for line in done.stdout.splitlines() if line.startswith("total")).split()
    assert int(total[4].replace(",", "")) > 0, "Chroma was never asked"


def test_the_audit_notices_each_kind_of_harm(tmp_path, monkeypatch):
    site, planner, key = Site(tmp_path, tmp_path / "store"), Planner({}, random.Random(0)), Key("note", USER, "note")
    planner.put(key, 300)
    state = after({}, planner.steps)

    def harms(history):
        tally = Tally()
        audit(memory, history, tally, random.Random(0))
        return {harm for harm, _ in tally.problems}

    with site.open() as memory:
        perform(memory, site, planner.steps[0])
        assert harms(History(state)) == set()
        assert harms(History(state | {Key("note", None, "never written"): ("zq000000000001",)})) == {"lost"}
        assert harms(History(state, [Step("forget", {key: ()})])) == {"returned"}
        assert harms(History({}, [], Step("chat", {key: (*state[key], "zq000000000001")}))) == {"torn"}
        nearest = nearest_rows.nearest
        monkeypatch.setattr(nearest_rows, "nearest", lambda *arguments: nearest(*arguments)[3:])
        assert harms(History(state)) == {"lost"}
