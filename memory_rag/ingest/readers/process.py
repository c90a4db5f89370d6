"""The child process in which a parser can hang or crash at the cost of one file: both sides, and what passes.

Replies are JSON, never pickle: the child handles files from anywhere.
"""

import contextlib
import json
import os
import queue
import signal
import subprocess
import sys
import threading
import weakref
from dataclasses import astuple, replace
from datetime import datetime
from pathlib import Path
from typing import IO, Any

from memory_rag.ingest.readers.convert import convert
from memory_rag.ingest.readers.limits import MAX_PARSER_BYTES, SCAN_SECONDS, parse_seconds
from memory_rag.ingest.readers.preview import preview
from memory_rag.ingest.readers.reading import Reading
from memory_rag.text.layout import Document, Layout, Section, Table, UnreadableError

_START_SECONDS = 60
_PACKAGE = Path(__file__).absolute().parents[2]

# The package is loaded from its very file, so that both processes run the same copy.
_BOOTSTRAP = """
import importlib.util, json, sys
sys.path[:] = json.loads(sys.argv[2])
spec = importlib.util.spec_from_file_location("memory_rag", sys.argv[1])
sys.modules["memory_rag"] = package = importlib.util.module_from_spec(spec)
spec.loader.exec_module(package)
from memory_rag.ingest.readers.process import serve
serve(int(sys.argv[3]))
"""

_GRACE_SECONDS = 5
# The cap on memory counts address space, of which these libraries would otherwise reserve much for each core.
_THRIFTY = {"MALLOC_ARENA_MAX": "2", "OPENBLAS_NUM_THREADS": "1", "OPENCV_FOR_THREADS_NUM": "1"}


class ParserProcess:
    """Converts one file at a time in a child that starts on first use and is replaced after a failure."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._child: _Child | None = None
        self._owner = os.getpid()

    def convert(self, data: bytes, name: str, reading: Reading) -> Document:
        seconds = parse_seconds(len(data))
        return document(self._exchange(request(name, reading, seconds), data, seconds, reading))

    def preview(self, data: bytes, *arguments: object) -> dict[str, Any]:
        """What `preview.preview` gives."""
        seconds = parse_seconds(len(data)) + SCAN_SECONDS
        fields = self._exchange(
            json.dumps({"preview": arguments, "seconds": seconds}).encode(), data, seconds, Reading()
        )
        if "reason" in fields:
            raise UnreadableError(fields["reason"], fields["detail"])
        return fields

    def _exchange(self, asked: bytes, data: bytes, seconds: float, reading: Reading) -> dict[str, Any]:
        with self._own_lock():
            if self._child is None or not self._child.alive():
                self._stop()
                self._child = _Child()
            try:
                fields: dict[str, Any] = json.loads(self._child.exchange([asked, data], seconds))
                while "scan" in fields:  # The clock starts anew with each scanned page.
                    reading.on_scan(*fields["scan"])
                    fields = json.loads(self._child.exchange([], seconds + SCAN_SECONDS))
            except BaseException:  # After Ctrl-C too: the late reply must not pass for the next file's.
                self._stop()
                raise
        return fields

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
                env={key: value for key, value in os.environ.items() if key != "PYTHONPATH"} | _THRIFTY,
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
                send(process.stdin, frame)
            return receive(process.stdout)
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


def send(pipe: IO[bytes], frame: bytes) -> None:
    pipe.write(len(frame).to_bytes(4))
    pipe.write(frame)
    pipe.flush()


def receive(pipe: IO[bytes]) -> bytes:
    return _exactly(pipe, int.from_bytes(_exactly(pipe, 4)))


def request(name: str, reading: Reading, seconds: float) -> bytes:
    return json.dumps([name, reading.encoding, reading.ocr, seconds]).encode()


def reply(result: Document | UnreadableError) -> bytes:
    if isinstance(result, UnreadableError):
        return json.dumps({"reason": result.reason, "detail": result.detail}).encode()
    return json.dumps({"document": astuple(result)}, ensure_ascii=False, default=datetime.isoformat).encode()


def document(fields: dict[str, Any]) -> Document:
    """The document in a reply. Raises the error in it, if that is what it holds."""
    if "reason" in fields:
        raise UnreadableError(fields["reason"], fields["detail"])
    text, (sections, tables, has_lines), omissions, time, metadata = fields["document"]
    sections = (replace(Section(*row), time=_time(row[-1])) for row in sections)
    layout = Layout(tuple(sections), tuple(Table(*row) for row in tables), has_lines)
    return Document(text, layout, tuple(omissions), _time(time), metadata)


def _time(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text) if text else None


def _exactly(pipe: IO[bytes], size: int) -> bytes:
    data = pipe.read(size)
    if len(data) < size:
        raise EOFError
    return data


def serve(memory_bytes: int) -> None:
    _cap_memory(memory_bytes)
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever a parser prints must not land among the replies.
    frames: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(frames,), daemon=True).start()
    send(replies, b"ready")
    while True:
        send(replies, _answer(frames.get(), frames.get(), replies))


def _answer(request: bytes, data: bytes, replies: IO[bytes]) -> bytes:
    if isinstance(asked := json.loads(request), dict):
        return _preview(data, asked["preview"], asked["seconds"])
    name, encoding, ocr, seconds = asked

    def on_scan(done: int, total: int) -> None:
        _end_in(int(seconds + SCAN_SECONDS) + _GRACE_SECONDS)
        send(replies, json.dumps({"scan": [done, total]}).encode())

    _end_in(int(seconds) + _GRACE_SECONDS)
    try:
        return reply(convert(data, name, Reading(encoding, ocr, on_scan)))
    except UnreadableError as error:
        return reply(error)
    finally:
        _end_in(0)


def _preview(data: bytes, arguments: list[Any], seconds: float) -> bytes:
    _end_in(int(seconds) + _GRACE_SECONDS)
    try:
        return json.dumps(preview(data, *arguments)).encode()
    except Exception as error:  # noqa: BLE001  (parsers raise all kinds on bad input)
        return reply(UnreadableError("damaged", f"It cannot be drawn ({type(error).__name__})."))
    finally:
        _end_in(0)


def _listen(frames: "queue.SimpleQueue[bytes]") -> None:
    """Reading on a thread notices the parent's death even in the middle of a parse."""
    try:
        while True:
            frames.put(receive(sys.stdin.buffer))
    finally:
        os._exit(0)


def _end_in(seconds: int) -> None:
    """The last resort, for a parser that holds the interpreter's lock when the parent is gone. 0 calls it off."""
    if sys.platform != "win32":
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(seconds)


def _cap_memory(limit: int) -> None:
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A core dump would copy the document to the disk.
        inherited, hard = resource.getrlimit(resource.RLIMIT_AS)
        if inherited == resource.RLIM_INFINITY or inherited > limit:
            with contextlib.suppress(ValueError, OSError):  # macOS may refuse.
                resource.setrlimit(resource.RLIMIT_AS, (limit, hard))
