"""The ledger as one SQLite file in the store's folder."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from pathlib import Path

from memory_rag.durable import sync
from memory_rag.errors import StoreError
from memory_rag.store import locks
from memory_rag.store.disk import make_private_folder, stamp
from memory_rag.store.ledger import gaps, schema
from memory_rag.store.ledger.handles import Handles
from memory_rag.store.ledger.transactions import damaged

LEDGER = "ledger.sqlite3"
INDEXES = "indexes"

_APPLICATION_ID = 0x6D524147  # "mRAG"
# Without fullfsync, a commit on macOS may still be in the drive's cache. Other systems ignore it.
_SETTINGS = ("synchronous = FULL", "fullfsync = ON", "secure_delete = ON", "foreign_keys = ON", "cache_size = -16000")
_CHECKPOINT_SECONDS = 0.5
_PAGES_AT_ONCE = 8_192
_VACUUM_BYTES = 64_000_000  # A ledger that holds more would keep writers waiting for over a second.


class _Connection(sqlite3.Connection):
    frozen_at: object = None
    """For a connection that takes the file to be immutable: the file's stamp when it was opened."""
    handles: Handles | None = None

    def close(self) -> None:
        handles, self.handles = self.handles, None
        if handles:
            handles.close_connection(super().close)
        else:
            super().close()

    __del__ = close

    def pragma(self, name: str) -> int:
        return int(self.execute(f"PRAGMA {name}").fetchone()[0])


class SQLite:
    errors: tuple[type[Exception], ...] = (sqlite3.Error,)

    def __init__(self, folder: Path) -> None:
        self._path = folder / LEDGER
        self._log = folder / f"{LEDGER}-wal"
        self.name = str(self._path)
        self.types = {"integer": "INTEGER", "bytes": "BLOB"}
        self._lock = locks.Lock(folder / "ledger", f"the ledger in {folder}")
        try:
            if not self._path.exists():
                self._create(folder)
            status = self._path.stat()
            self._device, self._inode = status.st_dev, status.st_ino
        except (OSError, sqlite3.Error) as error:
            raise StoreError(
                f"Cannot open a store in {folder}: {getattr(error, 'strerror', None) or error}."
            ) from error
        self._gaps = gaps.Gaps(self._path, self._log)
        self.read_only = not (os.access(folder, os.W_OK) and os.access(self._path, os.W_OK))

    def connect(self) -> _Connection:
        if not self._size():  # SQLite would take it for a new database.
            raise self._damaged("the file is empty")
        # Without a log there is nothing to recover, and SQLite could not make the files that it needs for one.
        frozen_at = stamp(self._path) if self.read_only and not self._log.exists() else None
        mode = "ro&immutable=1" if frozen_at else "ro" if self.read_only else "rw"
        connection = sqlite3.connect(
            f"{self._path.as_uri()}?mode={mode}",
            uri=True,
            timeout=locks.WAIT_SECONDS,
            isolation_level=None,
            check_same_thread=False,
            factory=_Connection,
        )
        try:
            connection.frozen_at, connection.handles = (
                frozen_at,
                Handles.for_connection(self._path, (self._device, self._inode)),
            )
            if connection.pragma("application_id") != _APPLICATION_ID:
                raise self._damaged("it is not a memory_rag ledger")
            if (
                connection.execute("PRAGMA journal_mode").fetchone()[0] == "wal"
            ):  # Without a log, it would block commits.
                connection.handles.mark_in_use()
            for setting in _SETTINGS:
                connection.execute(f"PRAGMA {setting}")
        except BaseException:
            connection.close()
            raise
        return connection

    def is_outdated(self) -> bool:
        with suppress(sqlite3.Error), closing(self.connect()) as connection:  # The ledger explains a damaged file.
            (found,) = connection.execute("SELECT value FROM meta WHERE key = 'format'").fetchone()
            return int(found) < len(schema.MIGRATIONS)
        return False

    def copied_to(self, folder: Path) -> "SQLite":
        with closing(self.connect()) as connection, closing(sqlite3.connect(folder / LEDGER)) as copy:
            connection.backup(copy)
        return SQLite(folder)

    def sql(self, statement: str) -> str:
        return statement

    def writing(self) -> AbstractContextManager[object]:
        if self.read_only:
            raise StoreError(f"The store in {self._path.parent} is read-only. It can be searched but not changed.")
        self._size()
        return self._lock.held()

    def begin(self, connection: _Connection, *, write: bool) -> None:
        if connection.frozen_at and (self._log.exists() or stamp(self._path) != connection.frozen_at):
            raise sqlite3.OperationalError("its owner is writing to it")  # The ledger then connects afresh.
        connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")

    def commit(self, connection: sqlite3.Connection, before: int, after: int) -> None:
        self._gaps.watch(lambda: connection.execute("COMMIT"), before, after)

    def has_tables(self, connection: sqlite3.Connection) -> bool:
        return bool(connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'meta'").fetchall())

    def prepare(self, connection: sqlite3.Connection) -> None:
        """Nothing to do: the tables are in the file itself."""

    def explain(self, error: Exception) -> StoreError:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            return self._damaged(str(error))
        if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
            return StoreError(
                f"Cannot use {self.name}: {error}. Nothing stored earlier is lost. Check that the disk is not full."
            )
        if code == sqlite3.SQLITE_BUSY:
            return StoreError(f"{self.name} is locked by a program other than memory_rag. Close it and try again.")
        return StoreError(f"Cannot use {self.name}: {error}.")

    def scrub(self, connection: _Connection, *, thorough: bool) -> None:
        with self.writing(), self._as_store_error():
            used = (connection.pragma("page_count") - connection.pragma("freelist_count")) * connection.pragma(
                "page_size"
            )
            if thorough and used <= _VACUUM_BYTES:
                connection.execute("VACUUM")
            (seq,) = connection.execute("SELECT value FROM meta WHERE key = 'seq'").fetchone()
            marked = self._gaps.marked(int(seq), connection.pragma("page_count"), everything=thorough)
        for at in range(0, len(marked) or 1, _PAGES_AT_ONCE):
            with self._with_empty_log() as alone:
                if not self._zero(alone, marked[at : at + _PAGES_AT_ONCE]):
                    alone.execute("VACUUM")
                    break
        else:
            return
        with self._with_empty_log():
            pass

    def problems(self, connection: sqlite3.Connection) -> list[str]:
        found = [line for (line,) in connection.execute("PRAGMA integrity_check(5)") if line != "ok"]
        if connection.execute("PRAGMA foreign_key_check").fetchone():
            found.append("some rows refer to rows that are missing")
        return [str(self._damaged(" ".join(line.split()))) for line in found]

    @locks.interruptible
    def _with_empty_log(self) -> Iterator[_Connection]:
        """Holds the writers' lock. Each try is short, since writers are shut out while it waits for readers."""
        deadline = time.monotonic() + locks.WAIT_SECONDS
        while time.monotonic() < deadline:
            with self.writing(), closing(self.connect()) as connection, self._as_store_error():
                connection.execute(f"PRAGMA busy_timeout = {int(_CHECKPOINT_SECONDS * 1000)}")
                if not connection.pragma("wal_checkpoint(TRUNCATE)"):
                    yield connection
                    return
            time.sleep(_CHECKPOINT_SECONDS)
        raise locks.BusyError(f"A long read, such as an export, keeps deleted text in the log of {self.name}.")

    def _zero(self, connection: _Connection, pages: list[int]) -> bool:
        """False, with nothing written, if the file is not as `gaps` expects."""
        assert connection.handles
        ledger, size = connection.handles.file("r+"), connection.pragma("page_size")
        connection.execute("BEGIN IMMEDIATE")  # It keeps out other programs too, which do not take the writers' lock.
        try:
            is_merged = not (log := stamp(self._log)) or not log.size
            if is_safe := is_merged and gaps.has_expected_layout(ledger, size, connection.pragma("page_count")):
                self._gaps.zero(ledger, pages, size)
        finally:
            connection.execute("PRAGMA user_version = 0")
            connection.execute("COMMIT")
        return is_safe

    @contextmanager
    def _as_store_error(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StoreError(f"Cannot erase from {self.name}: {error.strerror}.") from error

    def _size(self) -> int:
        """Raises if the file is not the one that was opened: SQLite would go on writing to one that is deleted."""
        found = stamp(self._path)
        if found is None or found.inode != self._inode:
            raise StoreError(f"{self.name} was moved, replaced or deleted while it was open. Open the store again.")
        return found.size

    def _create(self, folder: Path) -> None:
        make_private_folder(folder)
        with self._lock.held():
            if self._path.exists():
                return
            if any(folder.glob(f"{INDEXES}/*/state.json")) or self._log.exists():
                raise self._damaged("the file is missing, though the rest of the store is there")
            draft = self._path.with_suffix(".new")
            draft.unlink(missing_ok=True)
            draft.touch(0o600)
            with closing(sqlite3.connect(draft, isolation_level=None)) as connection:
                connection.executescript(
                    f"PRAGMA page_size = 8192; PRAGMA application_id = {_APPLICATION_ID}; PRAGMA journal_mode = WAL;"
                )
            draft.replace(self._path)
            sync(folder)
            with suppress(OSError):  # A folder may be writable without being readable.
                sync(folder.parent)

    def _damaged(self, cause: str) -> StoreError:
        return damaged(self.name, cause)
