"""An index on disk that follows the ledger's change numbers, and is thrown away when it cannot be trusted.

`state.json` is marked dirty before each write and cleared once the files are on disk. An index that fails a
checksum, was made from another history of the ledger, or is dirty and cannot be recovered is never opened: Chroma can
crash on one.
"""

import copy
import itertools
import json
import os
import shutil
import uuid
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import astuple, dataclass, field, replace
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

from memory_rag.durable import checksum, replacing, sync
from memory_rag.errors import StoreError
from memory_rag.store.disk import Stamp, make_private_folder, stamp
from memory_rag.store.ledger import epochs, passages
from memory_rag.store.ledger.transactions import Ledger, Transaction
from memory_rag.store.locks import Lock
from memory_rag.store.scopes import SHARED, partition_of

Added = TypeVar("Added")

BATCH = 256
"""How many changes may be unindexed. Search scores those passages by brute force."""

STEP = 2_000
"""How many are applied at a time."""

_DEAD_FLOOR = 2_000
_ROOM_BYTES = 32_000_000
"""With less free disk space an index is not written, to leave room for the ledger."""
_FULL_BYTES = 1_000_000
_STATE_FILE = "state.json"
_STATE_KEYS = ("identity", "directory", "born", "applied", "added", "removed", "dirty", "files", "checksums", "witness")
"""The keys of state.json, in the order of the fields of `State`."""


class IndexFailedError(StoreError):
    """An index cannot be used just now. The ledger has everything that it held."""


@dataclass(frozen=True)
class State:
    identity: str
    directory: str
    born: int
    """The ledger's change number when this index was started."""
    applied: int = 0
    added: int = 0
    removed: int = 0
    dirty: bool = False
    files: dict[str, int] = field(default_factory=dict)
    """Sizes by name."""
    checksums: dict[str, int] = field(default_factory=dict)
    newest: list[int | str] = field(default_factory=list)
    """The id and hash of the newest passage at `applied`, to detect a ledger that was restored and has diverged."""


@dataclass(frozen=True)
class Changes(Generic[Added]):
    added: list[Added]
    removed: list[int]
    through: int


def is_native_failure(error: BaseException) -> bool:
    """Whether an index library failed. A panic in Rust code is not an Exception."""
    return isinstance(error, Exception) or type(error).__name__ == "PanicException"


def lock_of(parent: Path, label: str, bucket: str) -> Lock:
    return Lock(parent / f"{label}-{bucket}", f"the {bucket if bucket == SHARED else 'private'} {label} index")


def state_in(folder: Path) -> State | None:
    try:
        fields = json.loads((folder / _STATE_FILE).read_bytes())
        return State(*map(fields.__getitem__, _STATE_KEYS)) if fields.pop("checksum") == _checksum_of(fields) else None
    except (OSError, ValueError, TypeError, KeyError, AttributeError):
        return None


class IndexFolder(ABC, Generic[Added]):
    label: str

    def __init__(self, ledger: Ledger, parent: Path, scope: str) -> None:
        tag = epochs.tag(ledger.store_id, scope)
        self.name = f"{partition_of(scope)} {self.label} index"
        self._ledger, self.scope = ledger, scope
        self._folder = parent / f"{self.label}-{tag}"
        self._lock = lock_of(parent, self.label, epochs.bucket(tag))
        self._seen: tuple[object, State | None] = (None, None)
        self._checked: dict[Path, tuple[Stamp | None, int]] = {}

    @abstractmethod
    def identity(self, tx: Transaction) -> str:
        """Everything that the index's content depends on, apart from the change number."""

    @abstractmethod
    def _added(self, tx: Transaction, after: int, limit: int) -> tuple[list[Added], int]:
        """The next batch, and the change number that it brings the index to."""

    @abstractmethod
    def _load_library(self) -> None:
        """Import it before the index is marked dirty: a kill during a slow import should not cost a rebuild."""

    @abstractmethod
    def _apply(self, state: State, changes: Changes[Added]) -> None: ...

    @abstractmethod
    def close(self) -> None:
        """Let go of open files. They are opened again on the next use."""

    def state(self) -> State | None:
        """The state as it is on disk, whether usable or not."""
        seen, now = self._seen, stamp(f"{self._folder}/{_STATE_FILE}")
        if now != seen[0]:
            seen = self._seen = (now, state_in(self._folder))
        return seen[1]

    def is_due(self, tx: Transaction) -> bool:
        """Whether a full batch of changes is unindexed, or the index on disk is unusable."""
        state = self.state()
        if state and (state.dirty or not self._is_current(tx, state)):
            return True
        return self._has_batch(tx, state)

    def catch_up(self, wait: float | None = None) -> None:
        """Apply the ledger's changes in batches, so that searches can run in between."""
        with self._ledger.read() as tx:
            goal = tx.seq
        try:
            make_private_folder(self._folder.parent)
            for limit in self._steps(goal, wait):
                if self._step(limit, wait) >= goal:
                    break
            self._finish(wait)
        except BaseException as error:
            if isinstance(error, StoreError) or not is_native_failure(error):
                raise
            # Chroma's own errors do not say when a full disk caused them.
            raise IndexFailedError(
                f"The {self.name} could not be written, as when the disk is full: {error}"
            ) from error

    def discard(self, *, unless_sound: bool = False, wait: float | None = None) -> None:
        """Delete the index's files. With `unless_sound`, a valid index is kept."""
        if self._folder.parent.exists():  # Not its own folder, which the lock's owner may be about to create.
            with self._lock.held(wait), self._ledger.read() as tx:
                if not (unless_sound and self.sound_state(tx)):
                    self._wipe()

    def draft(self) -> Self:
        """The temporary index that `rebuild` builds."""
        draft = copy.copy(self)
        draft._folder, draft._checked = self._folder.with_name(f"{self._folder.name}-next"), {}
        # A user's or group's draft keeps the live index's lock, so that erasing their data waits until it is written.
        if self.scope == SHARED:
            draft._lock = Lock(draft._folder, f"the next {self.name}")
        return draft

    def rebuild(self, head_start: Callable[[], object] | None = None) -> None:
        """Build it afresh beside the one in use, and swap the two. Only one caller at a time may do so."""
        draft = self.draft()
        draft.discard()
        if head_start:
            head_start()
        draft.catch_up()
        draft.close()
        with self._lock.held():
            self._wipe()
            if draft._folder.exists():
                draft._folder.rename(self._folder)

    def is_unsound(self) -> bool:
        """Whether there is an index on disk that cannot be trusted."""
        if not self._folder.exists():
            return False
        self._checked = {}
        with self._reading(), self._ledger.read() as tx:
            return self._folder.exists() and self.sound_state(tx) is None

    def sound_state(self, tx: Transaction) -> State | None:
        """The state, if the index can be opened. Call it under the lock."""
        self._seen = (None, None)
        state = self.state()
        state = self._recovered(state) if state and state.dirty else state
        if state is None or not self._is_current(tx, state) or state.applied > tx.seq:
            return None
        return state if self._shares_history(tx, state) and self._is_whole(state) else None

    def _reading(self, wait: float | None = None) -> AbstractContextManager[object]:
        """The lock, unless the folder is read-only, where none can be taken."""
        return self._lock.held(wait) if os.access(self._folder.parent, os.W_OK) else nullcontext()

    def _recovered(self, state: State) -> State | None:
        """What can still be trusted of an index whose last write was cut short."""
        return None

    def _is_current(self, tx: Transaction, state: State) -> bool:
        return state.identity == self.identity(tx) and state.born >= epochs.of(tx, self.scope)

    def _has_batch(self, tx: Transaction, state: State | None) -> bool:
        return passages.changes_after(tx, self.scope, state.applied if state else 0, BATCH) >= BATCH

    def _steps(self, goal: int, wait: float | None) -> Iterable[int]:
        """The size of each batch that a `catch_up` may apply."""
        return itertools.repeat(STEP)

    def _finish(self, wait: float | None) -> None:
        """A hook that runs after the index has caught up."""

    def _newest_passage(self, tx: Transaction, through: int) -> list[int | str]:
        query = "SELECT id, embed_hash FROM passages WHERE scope = ? AND id <= ? ORDER BY id DESC LIMIT 1"
        return [value for row in tx.rows(query, self.scope, through) for value in row]

    def _shares_history(self, tx: Transaction, state: State) -> bool:
        """False for a ledger that was restored from a backup and has since passed the index's number."""
        if self._newest_passage(tx, state.applied) == state.newest:
            return True
        return bool(state.newest) and state.newest[0] in passages.removed(tx, self.scope, state.applied, tx.seq)

    def _is_whole(self, state: State) -> bool:
        folder = self._path(state)
        try:
            return all((folder / name).stat().st_size >= size for name, size in state.files.items()) and all(
                self._checksum(folder / name) == expected for name, expected in state.checksums.items()
            )
        except OSError:
            return False

    def _checksum(self, path: Path) -> int:
        known, now = self._checked.get(path), stamp(path)
        if known is None or known[0] != now:
            known = self._checked[path] = (now, checksum(path))
        return known[1]

    def _step(self, limit: int, wait: float | None) -> int:
        with self._lock.held(wait):
            with self._ledger.read() as tx:
                state = self.sound_state(tx)
                # Deleted entries stay in the files and slow every query.
                if state is None or state.removed > max(_DEAD_FLOOR, state.added // 2):
                    self._wipe()
                    state = State(self.identity(tx), uuid.uuid4().hex[:12], born=tx.seq)
                added, through = self._added(tx, state.applied, limit)
                gone = passages.removed(tx, self.scope, max(state.applied, state.born), through)
                newest = self._newest_passage(tx, through)
            changes = Changes(added, [number for number in gone if number <= state.applied], through)
            if changes.added or changes.removed or state.dirty:
                self._write(state, changes, newest)
            return through

    def _write(self, state: State, changes: Changes[Added], newest: list[int | str]) -> None:
        self._check_room(_ROOM_BYTES)
        self._load_library()
        try:
            make_private_folder(self._folder)
            self._save(replace(state, dirty=True))
            make_private_folder(self._path(state))
            self._apply(state, changes)
            self._check_room(_FULL_BYTES)  # Chroma does not report every write that failed.
            added, removed = state.added + len(changes.added), state.removed + len(changes.removed)
            done = replace(state, applied=changes.through, added=added, removed=removed, newest=newest)
            self._save(self._settled(replace(done, dirty=False)))
        except BaseException as error:
            if is_native_failure(error):
                with suppress(OSError):  # The files are of no use now, and the ledger may need their room.
                    self._wipe()
            raise

    def _check_room(self, needed: int) -> None:
        if shutil.disk_usage(self._folder.parent).free < needed:
            raise IndexFailedError(f"The {self.name} could not be written: the disk is nearly full")

    def _settled(self, state: State) -> State:
        """Flush the index's files, make them private, and record their sizes and checksums."""
        sizes, checksums = {}, {}
        self._checked = {path: known for path, known in self._checked.items() if self._is_kept(path)}
        for path in [*self._path(state).rglob("*"), self._path(state)]:
            path.chmod(0o700 if path.is_dir() else 0o600)
            # Chroma writes to its SQLite file whenever it is opened, and SQLite syncs its own files.
            ours = ".sqlite3" not in path.name
            if ours and path not in self._checked:
                sync(path)
            if path.is_file() and not path.name.endswith((".lock", "-wal", "-shm", "-journal")):
                name = path.relative_to(self._path(state)).as_posix()
                sizes[name] = path.stat().st_size
                if ours:
                    checksums[name] = self._checksum(path)
        return replace(state, files=sizes, checksums=checksums)

    def _is_kept(self, path: Path) -> bool:
        """Whether a write has certainly left this file as it was."""
        return False

    def _save(self, state: State) -> None:
        fields = dict(zip(_STATE_KEYS, astuple(state), strict=True))
        with replacing(self._folder / _STATE_FILE) as file:
            file.write(json.dumps(fields | {"checksum": _checksum_of(fields)}).encode())
        self._seen = (None, None)

    def _wipe(self) -> None:
        self.close()
        (self._folder / _STATE_FILE).unlink(missing_ok=True)
        if self._folder.exists():
            shutil.rmtree(self._folder)

    def _path(self, state: State) -> Path:
        return self._folder / state.directory


def _checksum_of(fields: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(fields).encode())
