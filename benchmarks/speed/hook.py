"""The row for a coding agent's hook, which is a new process for every prompt."""

import compileall
import json
import random
import shutil
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

from benchmarks.speed.protocol import OURS
from benchmarks.speed.runner import ROOT, Runner, WorkerError
from benchmarks.speed.table import Line, Row, shown

_BASELINE = "0e56241"
_STORED, _PROMPTS = 2_000, 15
_FILL = """
import json, sys
from memory_rag import Memory, Message
with Memory(sys.argv[1]) as memory:
    memory.conversation("earlier").extend(Message("user", text) for text in json.load(sys.stdin))
    memory.profile()
"""


def on_a_prompt(runner: Runner) -> Row:
    draw, words = random.Random(0), (ROOT / "docs" / "search.md").read_text(encoding="utf-8").split()
    said = [" ".join(draw.choices(words, k=20)) for _ in range(_STORED + _PROMPTS)]
    with runner.scratch() as scratch:
        projects = {ROOT: scratch / "now", _checked_out(scratch): scratch / "before"}
        for code, project in projects.items():
            (project / ".git").mkdir(parents=True)
            _timed(code, ["-c", _FILL, str(project / ".memory_rag")], said[:_STORED])
        runs = [
            [
                _timed(code, ["-m", "memory_rag", "hook"], event | {"cwd": str(project)})
                for code, project in projects.items()
            ]
            for event in ({"hook_event_name": "UserPromptSubmit", "prompt": text} for text in said[_STORED:])
        ]
    now, before = map(median, zip(*runs, strict=True))
    outcome, ratio = f"{now / before:.2f} times {shown(before, 's')}", now / before
    return Row(
        [Line("The hook on a prompt", {OURS: now}, "s", outcome, "at most 0.5 times", ratio <= 0.5, ratio)],
        f"the median of {_PROMPTS} new processes with {_STORED:,} stored messages, in turn with commit {_BASELINE}.",
    )


def _checked_out(scratch: Path) -> Path:
    archive, folder = scratch / "baseline.tar", scratch / "baseline"
    if subprocess.run(
        ["git", "archive", "-o", str(archive), _BASELINE, "memory_rag"], cwd=ROOT, check=False
    ).returncode:
        raise WorkerError(f"The row for the hook needs a clone that has commit {_BASELINE}.")
    shutil.unpack_archive(archive, folder)
    compileall.compile_dir(folder, quiet=1)
    return folder


def _timed(code: Path, arguments: list[str], stdin: object) -> float:
    """Python imports memory_rag from the folder in which it starts."""
    began, given = time.perf_counter(), json.dumps(stdin).encode()
    subprocess.run([sys.executable, *arguments], cwd=code, input=given, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - began
