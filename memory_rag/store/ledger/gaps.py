"""Erasing the stale copies of rows that SQLite leaves in the unused middle of its pages.

`secure_delete` zeroes a row that is deleted, but not the place that it had before its page was repacked. SQLite's only
remedy is VACUUM, which rewrites the whole file while every writer waits. So each commit reads its pages back from
the log and marks those with bytes in their gap, in a file of one byte a page, and an erasure zeroes just those gaps.
A ledger whose layout is not the expected one is never written here: it gets VACUUM.

The layouts are those of sqlite.org/fileformat2.html. Everything here is done under the writers' lock.
"""

import os
import struct
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from io import FileIO
from pathlib import Path

import numpy as np

from memory_rag import durable

_NOTED = struct.Struct("<q8sq")
"""The change number through which pages are marked, and the log's salt and length by then."""
_UNKNOWN = -1
_LOG = struct.Struct(">8xI4x8s8x")  # The page size, the salt.
_FRAME = struct.Struct(">II8s8x")  # The page's number, whether it ends a commit, the salt.
_CELLS = struct.Struct(">3xHH")  # How many there are, and where their content starts.
_HEADER_SIZES = {2: 12, 5: 12, 10: 8, 13: 8}
"""By a b-tree page's first byte. With the expected layout, no other page starts with one of these."""

_FILE = struct.Struct(">16sHBBB31xI")
"""The signature, the page size, the write and read versions, a page's reserved bytes, and the auto_vacuum root."""
_MOST_PAGES = 1 << 25  # From here on, the page number that opens an overflow page can look like a b-tree's first byte.


def has_expected_layout(ledger: FileIO, page_size: int, pages: int) -> bool:
    """Whether `Gaps.zero` is safe. With auto_vacuum, for one, pointer-map pages look like b-tree pages."""
    ledger.seek(0)
    header = _FILE.unpack(ledger.read(_FILE.size).ljust(_FILE.size, b"\xff"))
    is_whole = os.fstat(ledger.fileno()).st_size == pages * page_size
    return header == (b"SQLite format 3\0", page_size, 2, 2, 0, 0) and is_whole and pages < _MOST_PAGES


class Gaps:
    def __init__(self, ledger: Path, log: Path) -> None:
        self._log, self._marks = log, ledger.with_suffix(".gaps")

    def watch(self, commit: Callable[[], object], before: int, after: int) -> None:
        """Commit, and mark the pages. If that is cut short, the next erasure looks at every page."""
        noted = None
        with suppress(OSError), self._opened() as marks:
            noted = _noted(marks, before)
            _put(marks, 0, _NOTED.pack(_UNKNOWN, b"", 0))
        commit()
        if noted:
            with suppress(OSError, struct.error), self._opened() as marks:
                _put(marks, 0, _NOTED.pack(after, *self._mark(marks, *noted)))

    def marked(self, seq: int, pages: int, *, everything: bool) -> list[int]:
        """The numbers of the pages that may have bytes in their gap. `seq` is the ledger's change number."""
        with self._opened() as marks:
            if everything or not _noted(marks, seq):
                _put(marks, _NOTED.size, b"\1" * (pages + 1))
                _put(marks, 0, _NOTED.pack(seq, b"", 0))
            marks.seek(_NOTED.size)
            found: list[int] = np.flatnonzero(np.frombuffer(marks.read(), dtype=np.uint8)).tolist()
        return [number for number in found if 1 < number <= pages]

    def zero(self, ledger: FileIO, numbers: Iterable[int], page_size: int) -> None:
        """The log must be empty, and a commit must follow: it makes other connections read these pages afresh."""
        for number in (numbers := list(numbers)):
            start = ledger.seek((number - 1) * page_size)
            if (gap := _soiled_gap(page := ledger.read(page_size))) and _holds_no_cell(page, gap):
                _put(ledger, start + gap.start, bytes(len(gap)))
        durable.flush(ledger.fileno())
        with self._opened() as marks:
            for number in numbers:
                _put(marks, _NOTED.size + number, b"\0")

    def _mark(self, marks: FileIO, old_salt: bytes, length: int) -> tuple[bytes, int]:
        if not self._log.stat().st_size:
            return b"", 0
        with self._log.open("rb") as log:
            page_size, salt = _LOG.unpack(log.read(_LOG.size))
            length = log.seek(length if salt == old_salt else _LOG.size)
            for number, ends_commit, page in _frames(log.read, page_size, salt):
                if _soiled_gap(page):
                    _put(marks, _NOTED.size + number, b"\1")
                length = log.tell() if ends_commit else length
        return salt, length

    def _opened(self) -> FileIO:
        return FileIO(self._marks, "r+", opener=lambda name, flags: os.open(name, flags | os.O_CREAT, 0o600))


def _noted(marks: FileIO, seq: int) -> tuple[bytes, int] | None:
    """How far the log has been read, if no commit up to `seq` was missed."""
    through, salt, length = _NOTED.unpack(marks.read(_NOTED.size).ljust(_NOTED.size, b"\0"))
    return (salt, length) if through == seq else None


def _frames(read: Callable[[int], bytes], page_size: int, salt: bytes) -> Iterator[tuple[int, int, bytes]]:
    while len(header := read(_FRAME.size)) == _FRAME.size and (frame := _FRAME.unpack(header))[2] == salt:
        yield frame[0], frame[1], read(page_size)


def _soiled_gap(page: bytes) -> range | None:
    if not page or page[0] not in _HEADER_SIZES:
        return None
    cells, content = _CELLS.unpack_from(page)
    gap = range(_HEADER_SIZES[page[0]] + 2 * cells, min(content, len(page)))
    return gap if page[gap.start : gap.stop] != bytes(len(gap)) else None


def _holds_no_cell(page: bytes, gap: range) -> bool:
    """False only for a damaged page, which is left as it is."""
    return bool((np.frombuffer(page[_HEADER_SIZES[page[0]] : gap.start], ">u2") >= gap.stop).all())


def _put(file: FileIO, place: int, data: bytes) -> None:
    file.seek(place)
    file.write(data)
