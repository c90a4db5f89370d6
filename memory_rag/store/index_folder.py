"""An index on disk that follows the ledger's change numbers, and is thrown away when it cannot be trusted.

`state.json` is marked dirty before each write and cleared once the files are on disk. An index that is dirty,
short of a file, or made from another history of the ledger is never opened: Chroma can crash on one.
"""

import json
import os
import shutil
import time
import uuid
from abc import ABC, abstractmethod
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Generic, TypeVar

from memory_rag.errors import StoreError
from memory_rag.store import passages
from memory_rag.store.disk import make_private_folder, replacing, sync
from memory_rag.store.ledger import Ledger, Transaction
from memory_rag.store.locks import Lock
from memory_rag.store.scopes import Shelf

Added = TypeVar("Added")

BATCH = 256
"""How many changes may wait. Search scores them exactly meanwhile."""

_TURN_SECONDS = 0.005
_DEAD_FLOOR = 2_000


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


@dataclass(frozen=True)
class Changes(Generic[Added]):
    added: list[Added]
    removed: list[int]
    through: int


def is_native_failure(error: BaseException) -> bool:
    """Whether an index library failed. A panic in Rust code is not an Exception."""
    return isinstance(error, Exception) or type(error).__name__ == "PanicException"


class IndexFolder(ABC, Generic[Added]):
    label: str

    def __init__(self, ledger: Ledger, parent: Path, shelf: Shelf) -> None:
        self.name = f"{shelf} {self.label} index"
        self._ledger, self._shelf = ledger, shelf
        self._folder = parent / f"{self.label}-{shelf}"
        self._lock = Lock(self._folder, f"the {self.name}")
        self._seen: tuple[object, State | None] = (None, None)

    @abstractmethod
    def identity(self, tx: Transaction) -> str:
        """Everything that the index's content depends on, apart from the change number."""

    @abstractmethod
    def _added(self, tx: Transaction, after: int) -> tuple[list[Added], int]:
        """The next batch, and the change number that it brings the index to."""

    @abstractmethod
    def _apply(self, state: State, changes: Changes[Added]) -> None: ...

    @abstractmethod
    def close(self) -> None:
        """Let go of open files. They are opened again on the next use."""

    def state(self) -> State | None:
        """The state as it is on disk, whether usable or not."""
        path = self._folder / "state.json"
        try:
            stat = path.stat()
            stamp = (stat.st_ino, stat.st_mtime_ns, stat.st_size)
            if stamp != self._seen[0]:
                self._seen = (stamp, State(**json.loads(path.read_bytes())))
        except (OSError, ValueError, TypeError):
            return None
        return self._seen[1]

    def is_due(self, tx: Transaction) -> bool:
        """Whether a batch waits, or what is on disk is of no use."""
        state = self.state()
        if state and (state.dirty or state.identity != self.identity(tx)):
            return True
        return passages.changes_after(tx, self._shelf, state.applied if state else 0, BATCH) >= BATCH

    def catch_up(self, wait: float | None = None) -> None:
        """Apply what the ledger holds now, a batch at a time, so that searches get their turn."""
        with self._ledger.read() as tx:
            goal = tx.seq
        try:
            make_private_folder(self._folder.parent)
            while self._step(wait) < goal:
                time.sleep(_TURN_SECONDS)
        except BaseException as error:
            if isinstance(error, StoreError) or not is_native_failure(error):
                raise
            raise IndexFailedError(f"The {self.name} could not be written: {error}") from error

    def discard(self, *, unless_sound: bool = False, wait: float | None = None) -> None:
        """Delete the index's files. `unless_sound` spares one that can be trusted."""
        if self._folder.exists():
            with self._lock.held(wait), self._ledger.read() as tx:
                if not (unless_sound and self.sound_state(tx)):
                    self._wipe()

    def is_unsound(self) -> bool:
        """Whether there is an index on disk that cannot be trusted."""
        if not self._folder.exists():
            return False
        writable = os.access(self._folder.parent, os.W_OK)
        with self._lock.held() if writable else nullcontext(), self._ledger.read() as tx:
            return self.sound_state(tx) is None

    def sound_state(self, tx: Transaction) -> State | None:
        """The state, if the index can be opened. Call it under the lock."""
        self._seen = (None, None)
        state = self.state()
        if state is None or state.dirty or state.identity != self.identity(tx) or state.applied > tx.seq:
            return None
        return state if self._is_whole(state) else None

    def _is_whole(self, state: State) -> bool:
        try:
            return all((self._path(state) / name).stat().st_size >= size for name, size in state.files.items())
        except OSError:
            return False

    def _step(self, wait: float | None) -> int:
        with self._lock.held(wait):
            with self._ledger.read() as tx:
                state = self.sound_state(tx)
                # Deleted entries stay in the files and slow every query.
                if state is None or state.removed > max(_DEAD_FLOOR, state.added // 2):
                    self._wipe()
                    state = State(self.identity(tx), uuid.uuid4().hex[:12], born=tx.seq)
                added, through = self._added(tx, state.applied)
                gone = passages.removed(tx, self._shelf, max(state.applied, state.born), through)
            changes = Changes(added, [number for number in gone if number <= state.applied], through)
            if changes.added or changes.removed:
                self._write(state, changes)
            return through

    def _write(self, state: State, changes: Changes[Added]) -> None:
        make_private_folder(self._folder)
        self._save(replace(state, dirty=True))
        make_private_folder(self._path(state))
        self._apply(state, changes)
        added, removed = state.added + len(changes.added), state.removed + len(changes.removed)
        self._save(replace(state, applied=changes.through, added=added, removed=removed, files=self._settle(state)))

    def _settle(self, state: State) -> dict[str, int]:
        """Put the index's files on disk, privately, and return their sizes."""
        sizes = {}
        for path in [*self._path(state).rglob("*"), self._path(state)]:
            path.chmod(0o700 if path.is_dir() else 0o600)
            # Closing any descriptor of a SQLite file drops the process's locks on it; SQLite syncs its own.
            if ".sqlite3" not in path.name:
                sync(path)
            if path.is_file() and not path.name.endswith((".lock", "-wal", "-shm", "-journal")):
                sizes[path.relative_to(self._path(state)).as_posix()] = path.stat().st_size
        return sizes

    def _save(self, state: State) -> None:
        with replacing(self._folder / "state.json") as file:
            json.dump(vars(state), file)
        self._seen = (None, None)

    def _wipe(self) -> None:
        self.close()
        (self._folder / "state.json").unlink(missing_ok=True)
        if self._folder.exists():
            shutil.rmtree(self._folder)

    def _path(self, state: State) -> Path:
        return self._folder / state.directory
