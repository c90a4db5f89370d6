"""Finding the files of a folder, and getting the bytes of each as of one moment."""

import os
import re
import stat
import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from memory_rag.checks import MAX_FILE_BYTES
from memory_rag.errors import InputError
from memory_rag.ingest.ignoring import Rule, exclusions, gitignore, inherited, left_out_by, never_read, patterns
from memory_rag.store.ledger.sqlite import INDEXES, LEDGER
from memory_rag.text.layout import UnreadableError

_LISTED_FILES = 100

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
    ignored: dict[str, str] = field(default_factory=dict)
    """What a rule left out, with that rule. A large folder stands for its files, and ends with a slash."""


@dataclass(frozen=True)
class Selection:
    """Patterns as in .gitignore, relative to the folder `base` below the root."""

    include: Sequence[str]
    exclude: Sequence[str]
    base: str = ""


def display(name: str) -> str:
    """A file name as storable text: bytes that are not UTF-8 become \\xNN, so that different names stay different."""
    return name if name.isascii() else os.fsencode(name).decode("utf-8", "backslashreplace")


def walk(root: Path, target: Path, selections: Sequence[Selection]) -> Found:
    """The files at or under `target`. Raises if it cannot be listed, which must not look like an empty folder."""
    walker = _Walker(root, target, selections)
    relative = "".join(f"{part}/" for part in target.relative_to(root).parts)
    try:
        if not target.is_dir():
            if not target.is_file():
                raise InputError(f"{target} is neither a file nor a folder.")
            return Found({display(relative[:-1]): File(str(target), target.stat())})
        rules, ruled_out = walker.above(relative)
        if ruled_out:
            walker.ignore_folder(relative, ruled_out)
            return walker.found
        queue = list(walker.visit(relative, rules))
    except OSError as error:
        raise InputError(f"Cannot read {target}: {error.strerror}. Nothing was removed.") from error
    while queue:
        relative, rules = queue.pop()
        try:
            queue += walker.visit(relative, rules)
        except OSError as error:
            walker.found.unreadable[display(relative[:-1])] = error.strerror or str(error)
    return walker.found


class _Walker:
    """Its paths are below the root, and those of folders end with a slash."""

    def __init__(self, root: Path, target: Path, selections: Sequence[Selection]) -> None:
        self.found = Found()
        self._root, self._target = root, target
        self._includes = [(s, patterns([p.lower() for p in s.include])) for s in selections if s.include]
        self._excludes = [exclusions(s.exclude, s.base) for s in selections if s.exclude]

    @cached_property
    def _inherited(self) -> list[Rule]:
        return inherited(self._root)

    def above(self, path: str) -> tuple[list[Rule], str | None]:
        """The .gitignore rules of the folders above `path`, and the rule that leaves it or one of them out."""
        rules = list(self._inherited)
        folder = ""
        for part in re.findall(r"[^/]+/?", path):
            rules += gitignore(self._root / folder, folder)
            folder += part
            if rule := self._ruled_out(folder, rules):
                return rules, rule
        return rules, None

    def visit(self, folder: str, rules: list[Rule]) -> Iterator[tuple[str, list[Rule]]]:
        """Note the files of one folder, and yield its subfolders."""
        with os.scandir(self._root / folder) as listing:
            entries = {entry.name: entry for entry in listing}
        if folder and "pyvenv.cfg" in entries:
            self.ignore_folder(folder, "It belongs to a virtual environment")
            return
        if ".gitignore" in entries:
            rules = rules + gitignore(self._root / folder, folder)
        for name, entry in entries.items():
            # The target of a link to a folder inside the root is walked under its own name.
            is_folder = entry.is_dir(follow_symlinks=False)
            path = f"{folder}{name}/" if is_folder else folder + name
            rule = never_read(name) or _of_a_store(name, entries) or self._ruled_out(path, rules)
            if is_folder and rule:
                self.ignore_folder(path, rule)
            elif is_folder:
                yield path, rules
            elif rule := rule or self._not_included(path) or self._unsafe_link(entry):
                self._ignore(path, rule)
            elif entry.is_symlink() and not Path(entry.path).resolve().is_relative_to(self._target):
                # The root comes from the store, which must not widen what is read. An earlier version stays.
                self.found.unreadable[display(path)] = (
                    "It is a link that leaves this subfolder. Ingest the whole folder"
                )
            else:
                self._note(entry, path)

    def ignore_folder(self, folder: str, rule: str) -> None:
        """Listing all of a large one, such as .git, would slow every run down."""
        inside = (Path(parent, name) for parent, _, names in os.walk(self._root / folder) for name in names)
        paths = [path.relative_to(self._root).as_posix() for path in islice(inside, _LISTED_FILES + 1)]
        for path in paths if len(paths) <= _LISTED_FILES else [folder]:
            self._ignore(path, rule)

    def _ignore(self, path: str, rule: str) -> None:
        self.found.ignored[display(path)] = display(rule)

    def _note(self, entry: os.DirEntry[str], path: str) -> None:
        try:
            status = entry.stat()
        except FileNotFoundError:
            return
        except OSError as error:
            self.found.unreadable[display(path)] = error.strerror or str(error)
            return
        if stat.S_ISREG(status.st_mode):
            self.found.files[display(path)] = File(entry.path, status)
        else:
            self._ignore(path, "It is not a regular file")

    def _unsafe_link(self, entry: os.DirEntry[str]) -> str | None:
        if not entry.is_symlink():
            return None
        real = Path(os.path.realpath(entry.path))
        if not (real.is_relative_to(self._root) and os.path.isfile(real)):  # noqa: PTH113 (Path's can raise.)
            return "It is a link that leads to no file inside the folder"
        inner = real.relative_to(self._root)
        if any(part.startswith(".") for part in inner.parts) or self.above(inner.as_posix())[1]:
            return "It is a link to a file that is left out"
        return None

    def _ruled_out(self, path: str, rules: list[Rule]) -> str | None:
        verdicts = (left_out_by(excluded, display(path).lower()) for excluded in self._excludes)
        return next(filter(None, verdicts), None) or left_out_by(rules, path)

    def _not_included(self, path: str) -> str | None:
        path = display(path)
        for selection, spec in self._includes:
            if path.startswith(selection.base) and not spec.match_file(path[len(selection.base) :].lower()):
                given = f" given for {selection.base}" if selection.base else ""
                return f"The include{given} names only {', '.join(selection.include)}"
        return None


def _of_a_store(name: str, siblings: Collection[str]) -> str | None:
    return "It belongs to a store" if LEDGER in siblings and (name == INDEXES or name.startswith("ledger.")) else None


class Loaded(NamedTuple):
    data: bytes
    signature: str
    time: datetime


def signature(status: os.stat_result) -> str:
    """The change time catches an edit that keeps the size and puts the modification time back.

    The inode is no part of it: on Windows and network drives it can be 0 in a listing and not in the open file.
    """
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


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
