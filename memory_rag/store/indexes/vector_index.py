"""The vector index of the shared passages, in embedded Chroma.

An embedded client never sees what another process wrote, and two that write in turn lose vectors. So a process
has one client for each index, uses it only under the index's lock, and reopens it when the state has moved on.
"""

import itertools
import os
import threading
from collections.abc import Iterable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from memory_rag.errors import StoreError
from memory_rag.parallel import in_background
from memory_rag.store.indexes import chroma
from memory_rag.store.indexes.index_folder import BATCH, STEP, Changes, IndexFolder, State, is_native_failure
from memory_rag.store.ledger import passages, vectors
from memory_rag.store.ledger.transactions import Transaction

_BULK = 20_000
_WORTH_OPENING = 8  # Searches. A command that makes only a few is over before the index is loaded.
_MOST_BYTES = 1_000_000_000
"""A search does not load a larger index. Chroma would hold it all in memory, and the sketch then finds as much."""
_QUERY_WAIT_SECONDS, _CLOSE_WAIT_SECONDS = 0.05, 0.5


class Nearest(NamedTuple):
    ids: list[int]
    applied: int
    """Vectors numbered after this were not searched."""


@dataclass
class _Open:
    client: Any
    collection: Any
    version: tuple[str, int]


_clients: dict[Path, _Open] = {}
_clients_lock = threading.RLock()
_owner: list[int] = []
"""The process that first opened a client. Chroma's threads do not survive a fork, so its children do without."""


def next_vectors(tx: Transaction, after: int, limit: int) -> tuple[list[vectors.Entry], int]:
    added = vectors.shared(tx, after, limit)
    return added, added[-1].seq if len(added) == limit else tx.seq


class VectorIndex(IndexFolder[vectors.Entry]):
    label = "vector"
    _last_goal = _unserved = 0
    _opening: Future[None] | None = None

    def identity(self, tx: Transaction) -> str:
        return f"{tx.store_id}/{tx.embedder_id}"

    def is_due(self, tx: Transaction) -> bool:
        return bool(tx.embedder_id) and super().is_due(tx)

    def reached(self, tx: Transaction) -> int:
        state = self.state()
        return state.applied if state and not state.dirty and self._is_current(tx, state) else 0

    def catch_up(self, wait: float | None = None) -> None:
        if not _forked():
            super().catch_up(wait)

    def is_ready(self) -> bool:
        """Whether it is loaded. That takes seconds, so it is done in the background for a process that keeps asking."""
        if _forked() or (self._opening and not self._opening.done()) or (state := self.state()) is None:
            return False
        if (opened := _clients.get(self._folder)) and opened.version == (state.directory, state.applied):
            return True
        self._unserved += 1
        if self._unserved >= _WORTH_OPENING and sum(state.files.values()) <= _MOST_BYTES:
            _owner[:] = [os.getpid()]
            self._unserved, self._opening = 0, in_background(self._load)
        return False

    def nearest(self, tx: Transaction, vector: NDArray[np.float32], count: int) -> Nearest | None:
        """The nearest passages, or None if the index is unavailable. The caller then searches without it."""
        return self._query(self.identity(tx), tx.seq, vector, count)

    def release(self) -> None:
        """Close the client, unless another Memory is using it at this moment."""
        if self._opening and not _forked():
            self._opening.exception()  # Waits for it.
        if self._folder in _clients:
            with suppress(StoreError, OSError), self._lock.held(_CLOSE_WAIT_SECONDS):
                self.close()

    def close(self) -> None:
        if not _forked():
            with _clients_lock:
                if opened := _clients.pop(self._folder, None):
                    opened.client.close()

    def _load(self) -> None:
        """Chroma reads its files at the first query. No transaction stays open, since an erasure would wait for it."""
        with self._ledger.read() as tx:
            recorded, identity, seq = vectors.active(tx), self.identity(tx), tx.seq
        if recorded and recorded.size:
            self._query(identity, seq, np.ones(recorded.size, dtype=np.float32), 1)

    def _query(self, identity: str, seq: int, vector: NDArray[np.float32], count: int) -> Nearest | None:
        if _forked() or (state := self.state()) is None:
            return None
        self._load_library()
        with suppress(StoreError, OSError), self._lock.held(0 if state.dirty else _QUERY_WAIT_SECONDS):
            opened, state = _clients.get(self._folder), self.state()
            if state is None or state.identity != identity or state.applied > seq:
                return None  # It is not damaged; it may just be newer than the caller's transaction.
            if state.dirty or not (opened and opened.version == (state.directory, state.applied)):
                with self._ledger.read() as now:
                    state = self.sound_state(now)
            if state is None:
                self._wipe()  # The next write then rebuilds it.
                return None
            try:
                return Nearest(chroma.nearest(self._opened(state).collection, vector, count), state.applied)
            except BaseException as error:
                if not is_native_failure(error):
                    raise
                self._wipe()
        return None

    def _opened(self, state: State) -> _Open:
        version = (state.directory, state.applied)
        with _clients_lock:
            if self._folder not in _clients or _clients[self._folder].version != version:
                self.close()
                _owner[:] = [os.getpid()]
                client = chroma.embedded_client(self._path(state))
                try:
                    collection = chroma.collection(client, "passages", embedded=True, create=not state.applied)
                except BaseException:
                    client.close()
                    raise
                _clients[self._folder] = _Open(client, collection, version)
            return _clients[self._folder]

    def _has_batch(self, tx: Transaction, state: State | None) -> bool:
        # Each write goes over the whole index, so a large one takes larger batches.
        applied, size = (state.applied, min(max(BATCH, state.added // 100), STEP // 2)) if state else (0, BATCH)
        removed = len(passages.removed(tx, self.scope, max(applied, state.born), tx.seq)) if state else 0
        return vectors.count_shared(tx, applied, size) + removed >= size

    def _steps(self, goal: int, wait: float | None) -> Iterable[int]:
        """A non-blocking catch-up does work in proportion to the new changes, so it never pays for a rebuild."""
        before, self._last_goal = max(self._last_goal, self._ledger.opened_at), goal
        if wait != 0:
            return itertools.repeat(_BULK if goal > 8 * _BULK else STEP)
        with self._ledger.read() as tx:
            if vectors.count_shared(tx, self.reached(tx), STEP) < STEP:
                return [STEP]
        earned = 2 * BATCH * max(goal // BATCH - before // BATCH, 0)
        return [min(_BULK, earned - done) for done in range(0, earned, _BULK)]

    def _load_library(self) -> None:
        chroma.library()

    def _added(self, tx: Transaction, after: int, limit: int) -> tuple[list[vectors.Entry], int]:
        return next_vectors(tx, after, limit)

    def _apply(self, state: State, changes: Changes[vectors.Entry]) -> None:
        opened = self._opened(state)
        chroma.apply(opened.collection, changes, opened.client.get_max_batch_size())
        opened.version = (state.directory, changes.through)


def _forked() -> bool:
    return bool(_owner) and _owner[0] != os.getpid()
