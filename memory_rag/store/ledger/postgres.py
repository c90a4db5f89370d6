"""The ledger in PostgreSQL, for several machines."""

import functools
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from memory_rag.errors import InputError, StoreError, missing_extra
from memory_rag.store import locks

SCHEMES = ("postgresql://", "postgres://")

# Our table names are plain words, so they live in a schema of their own.
_SCHEMA = "memory_rag"
_LOCK = 0x6D524147


class PostgreSQL:
    def __init__(self, url: str) -> None:
        try:
            import psycopg
        except ImportError:
            raise missing_extra("A PostgreSQL store", "postgres") from None
        self._driver = psycopg
        self.errors: tuple[type[Exception], ...] = (psycopg.Error,)
        self.types = {"integer": "BIGINT", "bytes": "BYTEA"}
        try:
            given = psycopg.conninfo.conninfo_to_dict(url)
        except psycopg.Error:  # Its message quotes the URL, password and all.
            raise InputError(
                "The PostgreSQL URL is malformed. Write postgresql://USER:PASSWORD@HOST/DATABASE."
            ) from None
        self._settings: dict[str, Any] = {"connect_timeout": 10, "application_name": locks.this_process(), **given}
        self.name = f"the PostgreSQL database {given.get('dbname', '')} on {given.get('host', 'this machine')}"

    def connect(self) -> Any:
        connection = self._driver.connect(autocommit=True, **self._settings)
        connection.execute(
            f"SET search_path = {_SCHEMA}; SET lock_timeout = {int(locks.WAIT_SECONDS * 1000)};"
            "SET client_encoding = 'UTF8'"
        )
        return connection

    def sql(self, statement: str) -> str:
        return _with_placeholders(statement)

    def writing(self) -> AbstractContextManager[None]:
        return nullcontext()

    def begin(self, connection: Any, *, write: bool) -> None:
        if not write:
            connection.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
            return
        try:
            # One writer at a time keeps change numbers in commit order. The timeout frees a vanished machine's lock.
            connection.execute(
                "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '45s';"
                f"SELECT pg_advisory_xact_lock({_LOCK})"
            )
        except self._driver.errors.LockNotAvailable:
            connection.execute("ROLLBACK")
            holders = connection.execute(
                "SELECT application_name, coalesce(host(client_addr), 'the server') FROM pg_locks "
                f"JOIN pg_stat_activity USING (pid) WHERE locktype = 'advisory' AND objid = {_LOCK} AND granted "
                "AND datname = current_database()"
            ).fetchall()
            holder = " on ".join(holders[0]) if holders else "another process"
            raise locks.BusyError(f"Waited {locks.WAIT_SECONDS:g} s for {self.name}, held by {holder}.") from None

    def commit(self, connection: Any, before: int, after: int) -> None:
        connection.execute("COMMIT")

    def has_tables(self, connection: Any) -> bool:
        return bool(connection.execute(f"SELECT 1 FROM pg_tables WHERE schemaname = '{_SCHEMA}' LIMIT 1").fetchall())

    def prepare(self, connection: Any) -> None:
        if not connection.execute(f"SELECT 1 FROM pg_namespace WHERE nspname = '{_SCHEMA}'").fetchall():
            connection.execute(f"CREATE SCHEMA {_SCHEMA}")

    def explain(self, error: Exception) -> StoreError:
        return StoreError(f"Cannot use {self.name}: {(str(error) or type(error).__name__).splitlines()[0]}")

    def scrub(self, connection: Any, *, thorough: bool) -> None:
        # VACUUM FULL would shut every other replica out while it ran.
        for (table,) in connection.execute(
            f"SELECT tablename FROM pg_tables WHERE schemaname = '{_SCHEMA}'"
        ).fetchall():
            connection.execute(f'VACUUM "{table}"')

    def problems(self, connection: Any) -> list[str]:
        return []  # The server enforces the constraints and checks its own pages.


@functools.lru_cache(maxsize=1024)
def _with_placeholders(statement: str) -> str:
    return statement.replace("?", "%s")
