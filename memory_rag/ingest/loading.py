"""Getting a file's bytes as of one moment."""

import os
import stat
import time
from datetime import UTC, datetime
from typing import NamedTuple

from memory_rag.checks import MAX_FILE_BYTES
from memory_rag.text.layout import UnreadableError

_ATTEMPTS = 3
_TICK_NS = 20_000_000
_COARSE_TICK_NS = 2_000_000_000


class Loaded(NamedTuple):
    data: bytes
    signature: str
    time: datetime


def signature(status: os.stat_result) -> str:
    """The change time and inode catch an edit that keeps the size and puts the modification time back."""
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}:{status.st_ino}"


def load(path: str) -> Loaded:
    try:
        for _ in range(_ATTEMPTS):
            if loaded := _attempt(path):
                return loaded
    except OSError as error:
        raise UnreadableError("unreadable", f"It cannot be read: {error.strerror}.") from error
    raise UnreadableError("unreadable", "It kept changing while it was read.")


def _attempt(path: str) -> Loaded | None:
    # Without O_NONBLOCK, a pipe put in the file's place since the walk would block for ever.
    with open(path, "rb", opener=lambda name, flags: os.open(name, flags | getattr(os, "O_NONBLOCK", 0))) as file:
        before = os.fstat(file.fileno())
        if not stat.S_ISREG(before.st_mode):
            raise UnreadableError("unsupported", "It is not a regular file.")
        if before.st_size > MAX_FILE_BYTES:
            raise UnreadableError("too_large", f"It has {before.st_size:,} bytes; the limit is {MAX_FILE_BYTES:,}.")
        # A second edit within one tick of the file system's clock would leave the signature as it is.
        age = time.time_ns() - before.st_ctime_ns
        if 0 <= age < _TICK_NS:
            time.sleep((_TICK_NS - age) / 1e9)
        doubtful = before.st_ctime_ns % 1_000_000_000 == 0 and age < _COARSE_TICK_NS
        data = file.read(before.st_size + 1)
        if signature(os.fstat(file.fileno())) != signature(before):
            return None
    modified = datetime.fromtimestamp(min(max(before.st_mtime, 0), 2**35), UTC)
    return Loaded(data, "" if doubtful else signature(before), modified)
