"""Transactions on the ledger. SQLite and PostgreSQL differ only in their `Dialect`."""

import json
import os
import threading
import uuid
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any, Protocol

from memory_rag.errors import StoreError
from memory_rag.store.ledger import schema
from memory_rag.store.locks import interruptible

Row = tuple[Any, ...]

_LIST_LIMIT = 500
_IDLE_LIMIT = 8


def damaged(name: str, cause: str) -> StoreError:
    return StoreError(
        f"The ledger {name} is damaged ({cause}). It has been left as it is. "
        "Restore it from a backup, or import an export into a new store."
    )


class Dialect(Protocol):
    name: str
    """Where the ledger is, for messages. It holds no password."""
    types: dict[str, str]
    errors: tuple[type[Exception], ...]

    def connect(self) -> Any: ...

    def sql(self, statement: str) -> str:
        """The statement with `?` in the driver's own spelling."""

    def writing(self) -> AbstractContextManager[object]:
        """Held around a write transaction."""

    def begin(self, connection: Any, *, write: bool) -> None: ...

    def commit(self, connection: Any, before: int, after: int) -> None:
        """End a write that took the change number from `before` to `after`."""

    def has_tables(self, connection: Any) -> bool: ...

    def prepare(self, connection: Any) -> None:
        """Create the schema for the tables, if it is missing."""

    def explain(self, error: Exception) -> StoreError: ...

    def scrub(self, connection: Any, *, thorough: bool) -> None:
        """See that deleted rows leave no bytes behind. If `thorough`, go over the whole ledger and reclaim space."""

    def problems(self, connection: Any) -> list[str]: ...


class Transaction:
    """A consistent view of the ledger and, from `Ledger.write`, the sole right to change it."""

    def __init__(self, connection: Any, dialect: Dialect) -> None:
        self.connection, self._dialect = connection, dialect
        self.meta: dict[str, str] = {}
        self.seq = 0

    def rows(self, sql: str, *values: object) -> list[Row]:
        found: list[Row] = self.connection.execute(self._dialect.sql(sql), values).fetchall()
        return found

    def value(self, sql: str, *values: object) -> Any:
        """The first column of the first row, or None."""
        rows = self.rows(sql, *values)
        return rows[0][0] if rows else None

    def count(self, rows: str, *values: object, limit: int) -> int:
        """Count the rows of an SQL `table WHERE ...` clause, stopping at `limit`."""
        return int(self.value(f"SELECT count(*) FROM (SELECT 1 FROM {rows} LIMIT ?) AS few", *values, limit))

    def among(self, sql: str, items: Sequence[object], *values: object) -> list[Row]:
        """Rows of a query whose last parameter is the list `IN ({})`, of any length."""
        found: list[Row] = []
        for at in range(0, len(items), _LIST_LIMIT):
            some = items[at : at + _LIST_LIMIT]
            found += self.rows(sql.format(",".join("?" * len(some))), *values, *some)
        return found

    def run(self, sql: str, *values: object) -> None:
        self.connection.execute(self._dialect.sql(sql), values)

    def many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        if rows := list(rows):
            self.connection.cursor().executemany(self._dialect.sql(sql), rows)

    def number(self) -> int:
        """The next value of the change counter."""
        self.seq += 1
        return self.seq

    def set(self, key: str, value: object) -> None:
        self.meta[key] = str(value)
        self.run(
            "INSERT INTO meta VALUES (?, ?) ON CONFLICT (key) DO UPDATE SET value = excluded.value", key, str(value)
        )

    @property
    def embedder_id(self) -> int:
        """The embedder that search uses; 0 in a keyword-only store."""
        return int(self.meta.get("embedder", 0))

    @property
    def store_id(self) -> str:
        return self.meta["store"]


class Ledger:
    def __init__(self, dialect: Dialect) -> None:
        self.name = dialect.name
        self._dialect = dialect
        self._idle: list[Any] = []
        self._busy: set[object] = set()
        self._pool = threading.Lock()
        self._process = os.getpid()
        self._closed = False
        inherited = (other for other in _ledgers() if other._process != self._process and other.name == self.name)
        if any(other._busy or other._idle for other in inherited):
            raise StoreError(
                f"This process was forked while another thread was using {self.name}, and opening it here could "
                'damage it. Start workers with multiprocessing\'s "spawn" method.'
            )
        _LEDGERS.add(weakref.ref(self, _LEDGERS.discard))
        try:
            self.opened_at = self._migrate()
            """The change number when it was opened."""
            with self.read() as tx:
                self.store_id = tx.store_id
        except BaseException:
            self.close()
            raise

    def read(self) -> AbstractContextManager[Transaction]:
        return self._transaction(write=False)

    def write(self) -> AbstractContextManager[Transaction]:
        """A transaction that is on disk when the block ends."""
        return self._transaction(write=True)

    def scrub(self, *, thorough: bool) -> None:
        with self._connection() as connection:
            self._dialect.scrub(connection, thorough=thorough)

    def problems(self) -> list[str]:
        with self._connection() as connection:
            return self._dialect.problems(connection)

    def check_open(self) -> None:
        if self._closed:
            raise StoreError("This Memory is closed. Open a new one.")
        if self._process != os.getpid():
            raise StoreError("This Memory was opened before a fork. Open a new one in the child process.")

    def close(self) -> None:
        self._closed = True
        self._drop_idle()

    @interruptible
    def _transaction(self, *, write: bool, migrating: bool = False) -> Iterator[Transaction]:
        self.check_open()
        with self._dialect.writing() if write else nullcontext(), self._connection(write) as connection:
            tx = Transaction(connection, self._dialect)
            if not migrating or self._dialect.has_tables(connection):
                tx.meta = dict(tx.rows("SELECT key, value FROM meta"))
            self._check_format(tx)
            tx.seq = before = int(tx.meta.get("seq", 0))
            yield tx
            if tx.seq != before:
                tx.set("seq", tx.seq)
            if write:
                self._dialect.commit(connection, before, tx.seq)
            else:
                connection.execute("COMMIT")

    @interruptible
    def _connection(self, write: bool | None = None) -> Iterator[Any]:
        """A pooled connection, inside a transaction unless `write` is None."""
        self.check_open()
        use, connection, reusable = object(), None, False
        try:
            with self._pool:
                self._busy.add(use)
                connection = self._idle.pop() if self._idle else None
            connection = self._begun(connection, write)
            try:
                yield connection
                reusable = True
            except BaseException as error:
                # Closing is not enough: SQLite keeps the transaction while a cursor lives on in the traceback.
                with suppress(*self._dialect.errors):
                    connection.execute("ROLLBACK")
                    reusable = isinstance(error, Exception)
                raise
        except self._dialect.errors as error:
            raise self._dialect.explain(error) from error
        except json.JSONDecodeError as error:
            raise damaged(self.name, "a record cannot be read") from error
        finally:
            try:
                with self._pool:
                    if reusable and not self._closed and len(self._idle) < _IDLE_LIMIT:
                        self._idle.append(connection)
                    elif connection is not None:
                        connection.close()
            finally:
                self._busy.discard(use)

    def _begun(self, pooled: Any, write: bool | None) -> Any:
        connection = pooled or self._dialect.connect()
        try:
            if write is not None:
                self._dialect.begin(connection, write=write)
        except BaseException as error:
            connection.close()
            if pooled and isinstance(error, self._dialect.errors):  # The server may have restarted while it was idle.
                return self._begun(None, write)
            raise
        return connection

    def _check_format(self, tx: Transaction) -> None:
        if int(tx.meta.get("format", 0)) > len(schema.MIGRATIONS):
            raise StoreError(
                f"{self.name} was written by a newer release of memory_rag (format {tx.meta['format']}; this one "
                f"reads up to {len(schema.MIGRATIONS)}). It is untouched. Upgrade memory_rag to open it."
            )

    def _migrate(self) -> int:
        with self._transaction(write=False, migrating=True) as tx:
            if int(tx.meta.get("format", 0)) == len(schema.MIGRATIONS):
                return tx.seq
        with self._transaction(write=True, migrating=True) as tx:
            self._dialect.prepare(tx.connection)
            for migration in schema.MIGRATIONS[int(tx.meta.get("format", 0)) :]:
                for statement in migration.format(**self._dialect.types).split(";"):
                    tx.run(statement)
            if "store" not in tx.meta:
                tx.set("store", uuid.uuid4().hex[:16])
                tx.number()
            tx.set("format", len(schema.MIGRATIONS))
            return tx.seq

    def _drop_idle(self) -> None:
        if self._process == os.getpid():
            with self._pool:
                while self._idle:
                    self._idle.pop().close()


_LEDGERS: set[weakref.ref[Ledger]] = set()  # A WeakSet cannot be listed while another thread adds to it.


def _ledgers() -> list[Ledger]:
    return [ledger for reference in list(_LEDGERS) if (ledger := reference())]


def _before_fork() -> None:
    # SQLite's file locks are not inherited but its record of them is, so no open connection may cross a fork.
    for ledger in _ledgers():
        ledger._drop_idle()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork)
