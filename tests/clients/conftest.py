"""Real programs from npm, with a home folder of their own, against mock models on loopback."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.serve.conftest import serve  # noqa: F401

MODULES = Path(__file__).parent / "node_modules"


@pytest.fixture(autouse=True)
def _installed():
    if not (MODULES.is_dir() and shutil.which("node")):
        stop = pytest.fail if os.environ.get("MEMORY_RAG_TEST_CLIENTS") else pytest.skip
        stop("Claude Code, Codex and the Vercel AI SDK are not installed: make test-clients")


@pytest.fixture
def home(tmp_path):
    (path := tmp_path / "home").mkdir()
    return path


@pytest.fixture
def shop(tmp_path, run):
    """A repository to work in."""
    (path := tmp_path / "shop").mkdir()
    run("git", "init", cwd=path)
    run(
        "git", "-c", "user.name=A", "-c", "user.email=a@example.com", "commit", "--allow-empty", "-m", "Start", cwd=path
    )
    return path


@pytest.fixture
def run(home, tmp_path):
    """Runs a program with none of this machine's settings, keys or proxies, and gives what it printed."""
    (tmp_path / "tmp").mkdir()
    own = {"HOME": str(home), "TMPDIR": str(tmp_path / "tmp"), "LANG": "C.UTF-8"}
    own |= {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}

    def run(program, *arguments, cwd, **variables):
        installed = MODULES / ".bin" / program
        command = [installed if installed.exists() else program, *map(str, arguments)]
        done = subprocess.run(
            command, cwd=cwd, env=own | variables, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=180
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run
