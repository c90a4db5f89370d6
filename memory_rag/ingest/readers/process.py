"""The parent's side of the child process in which parsers can hang or crash at the cost of one file."""

import contextlib
import json
import os
import subprocess
import sys
import threading
import weakref
from pathlib import Path

from memory_rag.ingest.readers import wire
from memory_rag.ingest.readers.limits import MAX_PARSER_BYTES, parse_seconds
from memory_rag.text.layout import Document, UnreadableError

_START_SECONDS = 60
_PACKAGE = Path(__file__).absolute().parents[2]

# The package is loaded from its very file, so that both processes run the same copy.
_BOOTSTRAP = """
import importlib.util, json, sys
sys.path[:] = json.loads(sys.argv[2])
spec = importlib.util.spec_from_file_location("memory_rag", sys.argv[1])
sys.modules["memory_rag"] = package = importlib.util.module_from_spec(spec)
spec.loader.exec_module(package)
from memory_rag.ingest.readers.worker import serve
serve(int(sys.argv[3]))
"""


class ParserProcess:
    """Converts one file at a time in a child that starts on first use and is replaced after a failure."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._child: _Child | None = None
        self._owner = os.getpid()

    def convert(self, data: bytes, name: str, encoding: str | None) -> Document:
        with self._own_lock():
            if self._child is None or not self._child.alive():
                self._stop()
                self._child = _Child()
            seconds = parse_seconds(len(data))
            try:
                reply = self._child.exchange([wire.request(name, encoding, seconds), data], seconds)
            except BaseException:  # After Ctrl-C too: the late reply must not pass for the next file's.
                self._stop()
                raise
        return wire.document(reply)

    def close(self) -> None:
        with self._own_lock():
            self._stop()

    def _own_lock(self) -> threading.Lock:
        if self._owner != os.getpid():  # Forked: the child and the lock are the other process's.
            self._lock, self._child, self._owner = threading.Lock(), None, os.getpid()
        return self._lock

    def _stop(self) -> None:
        if self._child is not None:
            self._child.stop()
            self._child = None


class _Child:
    def __init__(self) -> None:
        arguments = [str(_PACKAGE / "__init__.py"), json.dumps(_import_path()), str(MAX_PARSER_BYTES)]
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _BOOTSTRAP, *arguments],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env={key: value for key, value in os.environ.items() if key != "PYTHONPATH"},
                start_new_session=True,
            )
            self.stop = weakref.finalize(self, _kill, self._process, os.getpid())
            self.exchange([], _START_SECONDS)
        except (OSError, UnreadableError):
            raise UnreadableError(
                "unreadable", f"The parser process did not start. Check that {sys.executable} runs, and try again."
            ) from None

    def alive(self) -> bool:
        return self._process.poll() is None

    def exchange(self, frames: list[bytes], seconds: float) -> bytes:
        """Send frames and wait for one back. A timer ends the wait by killing the child, which works on any system."""
        process, late = self._process, threading.Event()
        assert process.stdin is not None
        assert process.stdout is not None

        def give_up() -> None:
            late.set()
            process.kill()

        timer = threading.Timer(seconds, give_up)
        timer.daemon = True
        timer.start()
        try:
            for frame in frames:
                wire.send(process.stdin, frame)
            return wire.receive(process.stdout)
        except (OSError, EOFError):
            if late.is_set():
                raise UnreadableError(
                    "too_large", f"Reading the file took more than {seconds:.0f} seconds. Split it, or exclude it."
                ) from None
            raise UnreadableError(
                "damaged", "The parser crashed or ran out of memory on this file. Save it again, or split it."
            ) from None
        finally:
            timer.cancel()


def _import_path() -> list[str]:
    """This process's import path without the current folder and the script's, where any file could pose as a module."""
    script = getattr(sys.modules.get("__main__"), "__file__", None)
    unsafe = {os.path.realpath(folder) for folder in (os.curdir, Path(script or "x").parent)}
    safe = [entry for entry in map(str, sys.path) if os.path.realpath(entry) not in unsafe]
    return [*safe, str(_PACKAGE.parent)]  # Bundled applications keep their dependencies beside this package.


def _kill(process: "subprocess.Popen[bytes]", owner: int) -> None:
    if owner != os.getpid():
        return
    process.kill()
    process.wait()
    for pipe in (process.stdin, process.stdout):
        with contextlib.suppress(OSError):
            if pipe is not None:
                pipe.close()
