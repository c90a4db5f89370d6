"""The vector index of the shared passages, on a Chroma server.

The collection's own metadata says which change it has reached, so a server that lost its data is filled again.
Replicas may apply the same batch twice, which is harmless, and a stale number only means more exact scoring.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from memory_rag.store.indexes import chroma
from memory_rag.store.indexes.index_folder import BATCH, Changes, IndexFailedError
from memory_rag.store.indexes.vector_index import Nearest, next_vectors
from memory_rag.store.ledger import epochs, passages
from memory_rag.store.ledger.transactions import Ledger, Transaction
from memory_rag.store.scopes import SHARED

Result = TypeVar("Result")

RETRY_SECONDS = 2.0
_REFRESH_SECONDS = 1.0
_CAP = 300  # Chroma Cloud's limit on the records of one write and the results of one query.


@dataclass
class _Handle:
    name: str
    collection: Any
    applied: int
    read_at: float


class ServerIndex:
    def __init__(self, ledger: Ledger, server: chroma.Server) -> None:
        self.name = f"shared vector index at {server.url}"
        self._ledger, self._server = ledger, server
        self._client: Any = None
        self._epoch, self._tidied = 0, ""
        self._handle: _Handle | None = None
        self._down: tuple[float, str] = (0.0, "")

    def reached(self, tx: Transaction) -> int:
        """The change number that the server last reported."""
        handle = self._handle
        return handle.applied if handle and handle.name == self._name(tx) else 0

    def is_due(self, tx: Transaction) -> bool:
        if not tx.embedder_id or time.monotonic() < self._down[0]:
            return False
        return passages.changes_after(tx, SHARED, self.reached(tx), BATCH) >= BATCH

    def catch_up(self, wait: float | None = None) -> None:
        """`wait` is ignored, because a server has no lock."""
        with self._ledger.read() as tx:
            goal = tx.seq
            if not tx.embedder_id:
                return
        while self._step() < goal:
            pass

    def is_ready(self) -> bool:
        """A server loads its index itself."""
        return True

    def nearest(self, tx: Transaction, vector: NDArray[np.float32], count: int) -> Nearest | None:
        """Raises IndexFailedError while the server is down."""
        if count > _CAP:
            return None
        handle = self._opened(self._name(tx), _REFRESH_SECONDS)
        if not 0 < handle.applied <= tx.seq:
            return None
        applied = handle.applied
        return Nearest(self._call(lambda: chroma.nearest(handle.collection, vector, count)), applied)

    def discard(self) -> None:
        """Drop all of this store's collections."""
        self._down, self._handle = (0.0, ""), None
        self._drop(lambda tx, name: True)

    def drop_outdated(self, *, again: bool = False) -> None:
        """Drop the collections that hold erased vectors: once for each epoch, unless `again`."""

        def is_outdated(tx: Transaction, name: str) -> bool:
            epoch = name.split("-")[-2]
            is_coming = epoch.isdigit() and epoch != tx.store_id and epochs.of(tx, SHARED) < int(epoch) <= tx.seq
            return name != self._name(tx) and not (is_coming and "-shared-" in name)

        with self._ledger.read() as tx:
            current = self._name(tx)
        if again:
            self._down = (0.0, "")
        if again or self._tidied != current:
            self._drop(is_outdated)
            self._tidied = current

    def _drop(self, is_unwanted: Callable[[Transaction, str], bool]) -> None:
        listed = self._call(lambda: chroma.collection_names(self._connected()))
        with self._ledger.read() as tx:
            doomed = [name for name in listed if name.startswith(self._prefix(tx)) and is_unwanted(tx, name)]
        for name in doomed:
            self._call(partial(chroma.drop_collection, self._connected(), name))

    def prepare(self, epoch: int) -> None:
        """Fill the next epoch's collection while the current one still answers queries."""
        coming = ServerIndex(self._ledger, self._server)
        coming._epoch = epoch
        try:
            coming.catch_up()
        finally:
            coming.release()

    def release(self) -> None:
        client, self._client, self._handle = self._client, None, None
        if client is not None:
            client.close()

    def _step(self) -> int:
        with self._ledger.read() as tx:
            name = self._name(tx)
        handle = self._opened(name, 0)
        with self._ledger.read() as tx:
            if self._name(tx) != name:
                return 0
            if restored := handle.applied > tx.seq:  # The ledger came back from an older backup.
                changes: Changes[Any] = Changes([], [], 0)
            else:
                added, through = next_vectors(tx, handle.applied, _CAP)
                gone = passages.removed(tx, SHARED, handle.applied, through)
                changes = Changes(added, [number for number in gone if number <= handle.applied], through)
        if restored:
            self.discard()
        elif changes.added or changes.removed:
            self._call(lambda: chroma.apply(handle.collection, changes, _CAP))
            self._call(lambda: handle.collection.modify(metadata={"applied": str(changes.through)}))
            handle.applied = changes.through
        return changes.through

    def _opened(self, name: str, max_age: float) -> _Handle:
        handle = self._handle
        if handle is None or handle.name != name or time.monotonic() - handle.read_at >= max_age:
            if not self._epoch:
                self.drop_outdated()  # The server may have been down when something was erased.
            found = self._call(lambda: chroma.collection(self._connected(), name, embedded=False))
            handle = self._handle = _Handle(
                name, found, int((found.metadata or {}).get("applied", 0)), time.monotonic()
            )
        return handle

    def _connected(self) -> Any:
        if self._client is None:
            self._client = chroma.server_client(self._server)
        return self._client

    def _call(self, call: Callable[[], Result]) -> Result:
        if time.monotonic() < self._down[0]:
            raise IndexFailedError(self._down[1])
        started = time.monotonic()
        try:
            return chroma.in_time(call)
        except Exception as error:  # Chroma raises bare Exceptions and ValueErrors as well as its own.
            cause = (str(error) or "no answer in time").splitlines()[0][:200]
            if self._server.token:
                cause = cause.replace(self._server.token, "***")
            message = f"The Chroma server at {self._server.url} is unavailable ({cause})"
            # Back off for longer after a timeout than after a refused connection.
            pause = RETRY_SECONDS + 3 * (time.monotonic() - started)
            self._handle, self._down = None, (time.monotonic() + pause, message)
            raise IndexFailedError(message) from error

    def _prefix(self, tx: Transaction) -> str:
        return f"memory-rag-{tx.store_id}-"

    def _name(self, tx: Transaction) -> str:
        epoch = self._epoch or epochs.of(tx, SHARED)
        return f"{self._prefix(tx)}shared-{epoch or tx.store_id}-{tx.embedder_id}"
