"""The ledger as one SQLite file in the store's folder."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from memory_rag.errors import StoreError
from memory_rag.store import locks
from memory_rag.store.disk import make_private_folder, sync

LEDGER = "ledger.sqlite3"
INDEXES = "indexes"

_APPLICATION_ID = 0x6D524147  # "mRAG"


class SQLite:
    errors: tuple[type[Exception], ...] = (sqlite3.Error,)

    def __init__(self, folder: Path) -> None:
        self._path = folder / LEDGER
        self.name = str(self._path)
        self.types = {"integer": "INTEGER", "bytes": "BLOB"}
        self._lock = locks.Lock(folder / "ledger", f"the ledger in {folder}")
        try:
            if not self._path.exists():
                self._create(folder)
        except (OSError, sqlite3.Error) as error:
            raise StoreError(
                f"Cannot open a store in {folder}: {getattr(error, 'strerror', None) or error}."
            ) from error
        self.read_only = not (os.access(folder, os.W_OK) and os.access(self._path, os.W_OK))

    def connect(self) -> sqlite3.Connection:
        mode = "rw"
        if self.read_only:
            # Without a log there is nothing to recover, and SQLite could not make the files that it needs for one.
            mode = "ro" if self._path.with_name(f"{LEDGER}-wal").exists() else "ro&immutable=1"
        if self._path.exists() and not self._path.stat().st_size:  # SQLite would take it for a new database.
            raise self._damaged("the file is empty")
        connection = sqlite3.connect(
            f"{self._path.as_uri()}?mode={mode}",
            uri=True,
            timeout=locks.WAIT_SECONDS,
            isolation_level=None,
            check_same_thread=False,
        )
        try:
            if connection.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
                raise self._damaged("it is not a memory_rag ledger")
            for setting in ("synchronous = FULL", "secure_delete = ON", "foreign_keys = ON", "cache_size = -16000"):
                connection.execute(f"PRAGMA {setting}")
        except BaseException:
            connection.close()
            raise
        return connection

    def sql(self, statement: str) -> str:
        return statement

    @contextmanager
    def writing(self) -> Iterator[None]:
        if self.read_only:
            raise StoreError(f"The store in {self._path.parent} is read-only. It can be searched but not changed.")
        with self._lock.held():
            yield

    def begin(self, connection: sqlite3.Connection, *, write: bool) -> None:
        connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")

    def has_tables(self, connection: sqlite3.Connection) -> bool:
        return bool(connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'meta'").fetchall())

    def prepare(self, connection: sqlite3.Connection) -> None:
        """The file is the place."""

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

    def scrub(self, connection: sqlite3.Connection) -> None:
        connection.execute("VACUUM")
        if connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
            raise StoreError(
                f"A long read, such as an export, keeps deleted text in the log of {self.name}. Compact again later."
            )

    def problems(self, connection: sqlite3.Connection) -> list[str]:
        found = [line for (line,) in connection.execute("PRAGMA integrity_check(5)") if line != "ok"]
        if connection.execute("PRAGMA foreign_key_check").fetchone():
            found.append("some rows refer to rows that are missing")
        return [str(self._damaged(" ".join(line.split()))) for line in found]

    def _create(self, folder: Path) -> None:
        make_private_folder(folder)
        with self._lock.held():
            if self._path.exists():
                return
            if any(folder.glob(f"{INDEXES}/*/state.json")) or self._path.with_name(f"{LEDGER}-wal").exists():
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

    def _damaged(self, cause: str) -> StoreError:
        return StoreError(
            f"The ledger {self.name} is damaged ({cause}). It has been left as it is. "
            "Restore it from a backup, or import an export into a new store."
        )
