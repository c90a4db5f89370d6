"""This process's own handles on an open SQLite ledger, and the locks that it holds through them.

SQLite uses POSIX locks, and a process loses all of those on a file when it closes any descriptor of that file, as a
backup does. Another process would then take itself for the only user, and delete the write-ahead log while it is still
being written. So we repeat the two locks that mean "in use" as open file description locks, which only their own
descriptor releases. Windows locks behave that way already. The byte ranges are from sqlite.org/walformat.html.
"""

import struct
import sys
from collections.abc import Callable
from contextlib import suppress
from io import FileIO
from pathlib import Path

from memory_rag.store import locks

if sys.platform != "win32":
    import fcntl

_IN_USE = {"": (0x40000002, 510), "-shm": (128, 1)}
"""By the suffix of the file's name: where the locked bytes start, and how many there are."""


class Handles:
    """Shared by all connections to one ledger. The files stay open until the last of those has closed."""

    def __init__(self, ledger: Path, key: tuple[int, int]) -> None:
        self._ledger, self._key, self._connections = ledger, key, 0
        self._files: dict[tuple[str, str], FileIO] = {}

    @classmethod
    def for_connection(cls, ledger: Path, key: tuple[int, int]) -> "Handles":
        """`key` is the ledger's device and inode."""
        with locks.opening:
            handles = _open.setdefault(key, cls(ledger, key))
            handles._connections += 1
        return handles

    def file(self, mode: str, suffix: str = "") -> FileIO:
        with locks.opening:
            if (suffix, mode) not in self._files:
                self._files[suffix, mode] = FileIO(f"{self._ledger}{suffix}", mode)
            return self._files[suffix, mode]

    def mark_in_use(self) -> None:
        """Call it once a connection has read from the ledger, so that the `-shm` file exists."""
        for suffix, (start, length) in _IN_USE.items():
            with suppress(OSError):  # A read-only ledger may have no such file, and an old kernel no such locks.
                _set_lock(self.file("r", suffix), start, length, held=True)

    def close_connection(self, close: Callable[[], object]) -> None:
        with locks.opening:
            self._connections -= 1
            if self._connections:
                close()
                return
            del _open[self._key]
            try:
                for file in self._files.values():  # Our locks would keep SQLite from merging and deleting its log.
                    with suppress(OSError, ValueError):  # At exit, Python may have closed the file already.
                        _set_lock(file, 0, 0, held=False)
                close()
            finally:
                for file in self._files.values():
                    file.close()


_open: dict[tuple[int, int], Handles] = {}


def _set_lock(file: FileIO, start: int, length: int, *, held: bool) -> None:
    if sys.platform != "win32" and (command := getattr(fcntl, "F_OFD_SETLK", None)):
        kind = fcntl.F_RDLCK if held else fcntl.F_UNLCK
        layout = (
            ("qqihh", start, length, 0, kind, 0) if sys.platform == "darwin" else ("hhqqq", kind, 0, start, length, 0)
        )
        fcntl.fcntl(file, command, struct.pack(*layout))
