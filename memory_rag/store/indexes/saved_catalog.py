"""A copy on disk of the shared passages' catalog, so that a new process reads only the later changes from the ledger.

Each array is a NumPy file. They hold no text, but the signs of a vector tell of it, so they are erased like any index.
"""

from contextlib import suppress

import numpy as np

from memory_rag.errors import StoreError
from memory_rag.store.indexes.catalog import Catalog
from memory_rag.store.indexes.index_folder import Changes, IndexFolder, State
from memory_rag.store.ledger import passages, vectors
from memory_rag.store.ledger.transactions import Transaction

WORTH_SAVING = 8_000
"""Fewer new passages, vectors and removals than this are left to be read from the ledger."""

_VERSION = 1
_OPEN_SECONDS = 5.0


class SavedCatalog(IndexFolder[int]):
    label = "catalog"

    def identity(self, tx: Transaction) -> str:
        return f"{tx.store_id}/{_VERSION}/{tx.embedder_id}"

    def load(self) -> Catalog | None:
        """None if there is no copy that can be trusted. It may be newer than the caller's transaction."""
        if self.state():
            with suppress(StoreError, OSError), self._reading(_OPEN_SECONDS), self._ledger.read() as tx:
                if (state := self.sound_state(tx)) and (catalog := self._read(tx, state)).seq <= tx.seq:
                    return catalog
        return None

    def catch_up(self, wait: float | None = None) -> None:
        with self._ledger.read() as tx:
            is_due = self.is_due(tx) or self._is_behind(tx, self.state(), WORTH_SAVING)
        if is_due:
            super().catch_up(wait)

    def close(self) -> None:
        """No file stays open."""

    def _has_batch(self, tx: Transaction, state: State | None) -> bool:
        # It is written whole, so a long ingest writes it less and less often.
        return self._is_behind(tx, state, max(WORTH_SAVING, state.added // 8 if state else 0))

    def _is_behind(self, tx: Transaction, state: State | None, changes: int) -> bool:
        after = state.applied if state else 0
        if tx.seq - after < changes:
            return False
        new = passages.changes_after(tx, self.scope, after, changes)
        return new + vectors.count_shared(tx, after, changes) >= changes

    def _added(self, tx: Transaction, after: int, limit: int) -> tuple[list[int], int]:
        return passages.ids_in_scope(tx, self.scope, tx.seq, after), tx.seq

    def _load_library(self) -> None:
        """It needs none."""

    def _apply(self, state: State, changes: Changes[int]) -> None:
        with self._ledger.read() as tx:
            catalog = self._read(tx, state) if state.applied else Catalog(tx, self.scope)
            if self.identity(tx) != state.identity or (state.applied and not catalog.can_follow(tx)):
                catalog = Catalog(tx, self.scope)
            catalog.follow(tx)
            arrays = catalog.arrays(tx)
        for name, array in arrays.items():
            np.save(self._path(state) / name, array)

    def _read(self, tx: Transaction, state: State) -> Catalog:
        catalog = Catalog(tx, self.scope)
        catalog.restore({name.removesuffix(".npy"): np.load(self._path(state) / name) for name in state.files})
        return catalog
