"""Finding the files of a folder, and getting the bytes of each as of one moment."""

import os
import stat
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from pathspec import GitIgnoreSpec

from memory_rag.checks import MAX_FILE_BYTES
from memory_rag.errors import InputError
from memory_rag.store.ledger.sqlite import INDEXES, LEDGER
from memory_rag.text.layout import UnreadableError

_OFFICE_LOCK = "~$"
_LITTER = frozenset({"Thumbs.db", "desktop.ini", "__MACOSX", "__pycache__", "node_modules"})

_Rules = tuple[tuple[str, GitIgnoreSpec], ...]

_ATTEMPTS = 3
_TICK_NS = 20_000_000
_COARSE_TICK_NS = 2_000_000_000


@dataclass(frozen=True)
class File:
    path: str
    stat: os.stat_result


@dataclass
class Found:
    """Files and unreadable places, by their path below the root, with forward slashes."""

    files: dict[str, File] = field(default_factory=dict)
    unreadable: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Selection:
    """Patterns as in .gitignore, relative to the folder `base` below the root."""

    include: Sequence[str]
    exclude: Sequence[str]
    base: str = ""


def display(name: str) -> str:
    """A file name as storable text: bytes that are not UTF-8 become \\xNN, so that different names stay different."""
    return name if name.isascii() else os.fsencode(name).decode("utf-8", "backslashreplace")


def patterns(lines: Sequence[str]) -> GitIgnoreSpec:
    try:
        return GitIgnoreSpec.from_lines(lines)
    except ValueError as error:
        raise InputError(f"A pattern cannot be used: {error}") from None


def walk(root: Path, target: Path, selections: Sequence[Selection]) -> Found:
    """The files at or under `target`. Raises if it cannot be listed, which must not look like an empty folder."""
    walker = _Walker(root, selections)
    relative = "".join(f"{part}/" for part in target.relative_to(root).parts)
    try:
        if not target.is_dir():
            if not target.is_file():
                raise InputError(f"{target} is neither a file nor a folder.")
            return Found({display(relative[:-1]): File(str(target), target.stat())})
        rules: _Rules = ()
        for folder in reversed([parent for parent in target.parents if parent.is_relative_to(root)]):
            rules += _gitignore(str(folder), "".join(f"{part}/" for part in folder.relative_to(root).parts))
        queue = list(walker.visit(str(target), relative, rules))
    except OSError as error:
        raise InputError(f"Cannot read {target}: {error.strerror}. Nothing was removed.") from error
    while queue:
        path, relative, rules = queue.pop()
        try:
            queue += walker.visit(path, relative, rules)
        except OSError as error:
            walker.found.unreadable[display(relative[:-1])] = error.strerror or str(error)
    return walker.found


class _Walker:
    def __init__(self, root: Path, selections: Sequence[Selection]) -> None:
        self.found = Found()
        self._root = root
        self._includes = [(s.base, patterns([p.lower() for p in s.include])) for s in selections if s.include]
        self._excludes = [(s.base, patterns([p.lower() for p in s.exclude])) for s in selections if s.exclude]

    def visit(self, folder: str, relative: str, rules: _Rules) -> Iterator[tuple[str, str, _Rules]]:
        """Note the files of one folder, and yield its subfolders."""
        with os.scandir(folder) as listing:
            entries = {entry.name: entry for entry in listing}
        if relative and "pyvenv.cfg" in entries:
            return
        if ".gitignore" in entries:
            rules += _gitignore(folder, relative)
        for name, entry in entries.items():
            if (
                name.startswith((".", _OFFICE_LOCK))
                or name in _LITTER
                or (LEDGER in entries and (name == INDEXES or name.startswith("ledger.")))
            ):
                continue
            below = relative + name
            # What a link to a folder inside the root leads to is walked under its own name.
            if entry.is_dir(follow_symlinks=False):
                if not self._left_out(f"{below}/", rules):
                    yield entry.path, f"{below}/", rules
            elif not self._left_out(below, rules) and self._included(below):
                self._note(entry, below, rules)

    def _note(self, entry: os.DirEntry[str], below: str, rules: _Rules) -> None:
        try:
            if entry.is_symlink() and not self._is_safe_link(entry.path, rules):
                return
            status = entry.stat()
        except FileNotFoundError:
            return
        except OSError as error:
            self.found.unreadable[display(below)] = error.strerror or str(error)
            return
        if stat.S_ISREG(status.st_mode):
            self.found.files[display(below)] = File(entry.path, status)

    def _is_safe_link(self, path: str, rules: _Rules) -> bool:
        """Whether a link leads to a file inside the root that is not itself hidden or left out."""
        real = Path(os.path.realpath(path))
        if not (real.is_relative_to(self._root) and real.is_file()):
            return False
        inner = real.relative_to(self._root)
        return not any(part.startswith(".") for part in inner.parts) and not self._left_out(inner.as_posix(), rules)

    def _left_out(self, below: str, rules: _Rules) -> bool:
        if any(spec.match_file(below[len(base) :].lower()) for base, spec in self._excludes):
            return True
        verdicts = (
            spec.check_file(below[len(base) :]).include for base, spec in reversed(rules) if below.startswith(base)
        )
        return next((verdict for verdict in verdicts if verdict is not None), False)

    def _included(self, below: str) -> bool:
        return all(spec.match_file(below[len(base) :].lower()) for base, spec in self._includes)


def _gitignore(folder: str, relative: str) -> _Rules:
    path = Path(folder, ".gitignore")
    if not path.is_file():
        return ()
    usable = []
    for line in path.read_text("utf-8-sig", errors="surrogateescape").splitlines():
        try:
            GitIgnoreSpec.from_lines([line])
        except ValueError:  # git passes over a malformed line too.
            continue
        usable.append(line)
    return ((relative, GitIgnoreSpec.from_lines(usable)),)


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
