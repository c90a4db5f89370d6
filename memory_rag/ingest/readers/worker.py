"""The child process: converts the files that arrive on its standard input until that closes."""

import contextlib
import json
import os
import queue
import signal
import sys
import threading

from memory_rag.ingest.readers import wire
from memory_rag.ingest.readers.convert import convert
from memory_rag.text.layout import UnreadableError

_GRACE_SECONDS = 5


def serve(memory_bytes: int) -> None:
    _cap_memory(memory_bytes)
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever a parser prints must not land among the replies.
    frames: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(frames,), daemon=True).start()
    wire.send(replies, b"ready")
    while True:
        wire.send(replies, _answer(frames.get(), frames.get()))


def _answer(request: bytes, data: bytes) -> bytes:
    name, encoding, seconds = json.loads(request)
    _end_in(int(seconds) + _GRACE_SECONDS)
    try:
        return wire.reply(convert(data, name, encoding))
    except UnreadableError as error:
        return wire.reply(error)
    finally:
        _end_in(0)


def _listen(frames: "queue.SimpleQueue[bytes]") -> None:
    """Reading on a thread notices the parent's death even in the middle of a parse."""
    try:
        while True:
            frames.put(wire.receive(sys.stdin.buffer))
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
