import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from memory_rag.ingest.readers import Reader, limits, process
from memory_rag.text.layout import UnreadableError

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="finds the child process through /proc")

SLOW_PAGE = b"<p>word <b>and</b> word" * 1_000_000


def children():
    return {int(pid) for path in Path("/proc/self/task").glob("*/children") for pid in path.read_text().split()}


@pytest.fixture
def started():
    """A reader and the id of its child."""
    before = children()
    with Reader() as reader:
        reader.read(b"<p>First", "a.html")
        [child] = children() - before
        yield reader, child


def run(script, folder):
    (folder / "main.py").write_text(f"import os, sys\nfrom memory_rag.ingest.readers import Reader\n{script}")
    return subprocess.run([sys.executable, "main.py"], cwd=folder, capture_output=True, text=True, timeout=120).stdout


def test_one_child_in_its_own_session_serves_all_files_until_closed(started):
    reader, child = started
    reader.read(b"<p>Second", "a.html")
    assert child in children()
    assert os.getsid(child) != os.getsid(0)
    reader.close()
    assert child not in children()


def test_a_hang_costs_one_file(started, monkeypatch):
    reader, child = started
    os.kill(child, signal.SIGSTOP)
    with monkeypatch.context() as patch:
        patch.setattr(limits, "PARSE_SECONDS", 0.1)
        with pytest.raises(UnreadableError, match="seconds") as caught:
            reader.read(b"<p>Stuck", "a.html")
    assert caught.value.reason == "too_large"
    assert reader.read(b"<p>Next", "a.html").text == "Next"


def test_a_crash_costs_one_file(started):
    reader, child = started
    os.kill(child, signal.SIGSTOP)
    threading.Timer(0.5, os.kill, (child, signal.SIGKILL)).start()
    with pytest.raises(UnreadableError, match="crashed"):
        reader.read(b"<p>Fatal", "a.html")
    assert reader.read(b"<p>Next", "a.html").text == "Next"


def test_a_child_that_died_while_idle_costs_nothing(started):
    reader, child = started
    os.kill(child, signal.SIGKILL)
    os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
    assert reader.read(b"<p>Next", "a.html").text == "Next"


def test_after_ctrl_c_the_next_file_gets_its_own_text(started):
    reader, child = started
    os.kill(child, signal.SIGSTOP)
    previous = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    threading.Timer(0.5, signal.pthread_kill, (threading.get_ident(), signal.SIGUSR1)).start()
    with pytest.raises(KeyboardInterrupt):
        reader.read(b"<p>Interrupted", "a.html")
    signal.signal(signal.SIGUSR1, previous)
    assert reader.read(b"<p>Next", "a.html").text == "Next"


def test_the_memory_cap_costs_one_file(monkeypatch):
    monkeypatch.setattr(process, "MAX_PARSER_BYTES", 300_000_000)
    with Reader() as reader:
        with pytest.raises(UnreadableError):
            reader.read(SLOW_PAGE, "a.html")
        assert reader.read(b"<p>Next", "a.html").text == "Next"


def test_a_child_that_cannot_start_is_not_blamed_on_the_file(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "executable", str(tmp_path / "missing"))
    with Reader() as reader, pytest.raises(UnreadableError) as caught:
        reader.read(b"<p>Fine", "a.html")
    assert caught.value.reason == "unreadable"


def test_threads_share_a_reader_and_its_child_outlives_the_thread_that_started_it():
    with Reader() as reader:
        with ThreadPoolExecutor(8) as pool:
            texts = list(pool.map(lambda number: reader.read(b"<p>%d" % number, "a.html").text, range(100)))
        assert texts == [str(number) for number in range(100)]
        assert reader.read(b"<p>Next", "a.html").text == "Next"


def test_files_beside_the_script_do_not_pose_as_modules_and_the_script_runs_once(tmp_path):
    script = """
for name in ("memory_rag", "json", "selectolax", "queue"):
    open(f"{name}.py", "w").write("raise SystemExit")
print(Reader().read(b"<p>Safe", "a.html").text, {"selectolax", "anydoc", "pypdfium2", "numpy"} & set(sys.modules))
"""
    assert run(script, tmp_path) == "Safe set()\n"


def test_a_forked_process_gets_its_own_child(tmp_path):
    script = """
reader = Reader()
reader.read(b"<p>Before", "a.html")
if os.fork() == 0:
    print(reader.read(b"<p>Fork", "a.html").text)
    sys.exit()
os.wait()
print(reader.read(b"<p>Parent", "a.html").text)
"""
    assert run(script, tmp_path) == "Fork\nParent\n"


def test_the_child_ends_when_its_parent_is_killed_in_the_middle_of_a_file(tmp_path):
    script = """
import threading
reader = Reader()
reader.read(b"<p>First", "a.html")
print(open(f"/proc/self/task/{os.getpid()}/children").read(), flush=True)
threading.Timer(0.5, os.kill, (os.getpid(), 9)).start()
reader.read(b"<p>word" * 2_000_000, "a.html")
"""
    status = Path(f"/proc/{int(run(script, tmp_path))}/status")

    def running():
        try:
            return "zombie" not in status.read_text()
        except OSError:
            return False

    for _ in range(600):
        time.sleep(0.05 * running())
    assert not running()
