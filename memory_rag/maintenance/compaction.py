"""Erasing removed data from the disk. An index keeps deleted entries in its files, so it is rebuilt."""

import logging
import math
import os
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial

from memory_rag.errors import EmbedderError, OutOfDateError, StoreError
from memory_rag.maintenance import drafting
from memory_rag.people import forgetting
from memory_rag.people.selection import Selection
from memory_rag.records import Forgotten, Origin
from memory_rag.store.indexes.index_folder import IndexFailedError, IndexFolder
from memory_rag.store.indexes.vector_server import ServerIndex
from memory_rag.store.ledger import epochs, erasures, passages, vectors
from memory_rag.store.ledger.transactions import Transaction
from memory_rag.store.locks import Lock
from memory_rag.store.scopes import SHARED
from memory_rag.store.store import Store
from memory_rag.store.writer import Writer

LARGE = 10_000
"""With more shared passages than this, `forget` returns before their indexes have been rebuilt."""

_DUE = "shared_erasure_due"
"""The ledger's note of the change number from which the shared indexes must be rebuilt."""

log = logging.getLogger(__name__)


class Eraser:
    """Forgets, and erases the bytes, at a cost in proportion to the size of the affected scopes."""

    def __init__(self, writer: Writer) -> None:
        self._writer, self._store = writer, (store := writer.store)
        self._threads: list[threading.Thread] = []
        with store.ledger.read() as tx:
            is_due = _is_due(tx)
        if is_due and not store.read_only:
            # If nobody holds the lock, the process that was rebuilding has died. The old indexes must go all the same.
            with suppress(StoreError), _lock(store).held(0):
                _replace_indexes(store, [SHARED], rebuild=False)

    def forget(
        self, selection: Selection, *, erase: bool = True, request: Origin | None = None, seal: str | None = None
    ) -> Forgotten:
        """With the `seal` of a preview, it forgets just what that showed, or nothing."""
        scope = selection.scope
        with self._store.ledger.write() as tx:
            began, waiting = tx.seq, vectors.pending_count(tx, scope)
            forgotten, changes = forgetting.forget(tx, self._writer, selection, request)
            if seal not in (None, changes.seal()):
                raise OutOfDateError(
                    "What matches has changed since the preview. Nothing was forgotten: preview again."
                )
            rewritten = vectors.pending_count(tx, scope) > waiting
            if erase:  # In the same transaction, so that a kill cannot leave the indexes in use.
                _outdate_indexes(tx, scope, began)
        pending = self._erase(scope) if erase else None
        if rewritten:
            with suppress(EmbedderError):  # Keywords find the rest of an edited message until a later write embeds it.
                self._writer.embed_pending(scope)
        return replace(forgotten, pending=pending)

    def erase_removed(self, scope: str) -> None:
        """Erase all that a scope has lost so far."""
        with self._store.ledger.write() as tx:
            _outdate_indexes(tx, scope, tx.seq)
        self._erase(scope)

    def erase_leftovers(self) -> None:
        """Finish the erasure of a process that was killed after its commit."""
        _erase_here(self._store, thorough=False)

    def _erase(self, scope: str) -> str | None:
        """Returns a description of any erasure that continues in the background."""
        store = self._store
        _erase_here(store, thorough=False)
        with store.ledger.read() as tx:
            is_due = scope == SHARED and _is_due(tx)
            is_large = is_due and passages.changes_after(tx, SHARED, 0, LARGE + 1) > LARGE
        if is_large and os.access(store.index_folder, os.W_OK):  # Otherwise the caller must hear of the failure.
            self._threads = [*filter(threading.Thread.is_alive, self._threads), threading.Thread(target=self._later)]
            self._threads[-1].start()
            return "The text is erased. Its words and vectors leave the shared indexes as these are rebuilt, now."
        if is_due:
            self._rebuild_shared(None)
        try:
            _erase_on_server(store)
        except IndexFailedError as error:  # The server holds only shared documents' vectors.
            return f"{error}. The text is erased; its vectors go when the server is next reached." if is_due else None
        return None

    def wait(self) -> None:
        for thread in self._threads:
            thread.join()

    def _later(self) -> None:
        try:
            self._rebuild_shared(math.inf)
            _erase_on_server(self._store)
        except StoreError as error:
            log.warning("%s", error)

    def _rebuild_shared(self, wait: float | None) -> None:
        with _as_unfinished(), _lock(self._store).held(wait):
            with self._store.ledger.read() as tx:
                is_due = _is_due(tx)  # Another rebuild may have covered it.
            if is_due:
                _replace_indexes(self._store, [SHARED])


def compact(store: Store) -> None:
    with store.ledger.write() as tx:
        erasures.prune(tx)
    with _lock(store).held():
        _replace_indexes(store, None)
        for index in store.on_disk:
            index.discard(unless_sound=True)
        _erase_here(store, thorough=True)
        try:
            _erase_on_server(store, again=True)
        except IndexFailedError as error:
            raise StoreError(f"The text is erased, but its vectors are not: {error}. Compact again later.") from error
    with store.ledger.read() as tx:
        due = [index for index in store.indexes(SHARED) if index.is_due(tx)]
    store.follow(due)


def _outdate_indexes(tx: Transaction, scope: str, since: int) -> None:
    """Invalidate the indexes of this scope, and of all others that have lost passages since a change number."""
    if private := {*epochs.with_removals(tx, since), epochs.tag(tx.store_id, scope)} - {SHARED}:
        epochs.start(tx, private, tx.seq)
    if scope == SHARED and passages.removed(tx, SHARED, 0, tx.seq):
        tx.set(_DUE, tx.number())


def _lock(store: Store) -> Lock:
    return Lock(store.folder / "compact", "another compaction")


def _is_due(tx: Transaction) -> bool:
    return _DUE in tx.meta and int(tx.meta[_DUE]) > epochs.of(tx, SHARED)


def _replace_indexes(store: Store, tags: Collection[str] | None, *, rebuild: bool = True) -> None:
    """Of these scopes, or for None of all that have lost passages.

    The new indexes are built beside those in use, and only then does the ledger give up the old ones.
    """
    with store.ledger.read() as tx:
        began, tags = tx.seq, epochs.with_removals(tx) if tags is None else tags
    if rebuild:
        _build_anew(store, set(map(epochs.bucket, tags)), began)
    if tags:
        with store.ledger.write() as tx:
            epochs.start(tx, tags, began)
        _sweep(store)


def _build_anew(store: Store, buckets: set[str], epoch: int) -> None:
    """An index that cannot be built, as on a full disk, is just deleted: erasure must not wait for space."""
    for index in store.every_index() if buckets - {SHARED} else store.indexes(SHARED) if buckets else ():
        try:
            if not isinstance(index, IndexFolder):
                if SHARED in buckets:
                    index.prepare(epoch)
            elif index.state() and epochs.bucket(epochs.tag(store.ledger.store_id, index.scope)) in buckets:
                index.rebuild(partial(drafting.head_start, store) if index is store.embedded else None)
        except IndexFailedError:
            continue


def _sweep(store: Store, *, thorough: bool = False) -> None:
    try:
        store.sweep(thorough=thorough)
    except OSError as error:
        raise StoreError(f"Cannot erase from {store.index_folder}: {error.strerror}.") from error


def _erase_here(store: Store, *, thorough: bool) -> None:
    with _as_unfinished():
        try:
            _sweep(store, thorough=thorough)
        finally:
            store.ledger.scrub(thorough=thorough)


@contextmanager
def _as_unfinished() -> Iterator[None]:
    try:
        yield
    except StoreError as error:
        raise StoreError(f"{error} What was removed cannot be found, but is on the disk. Compact later.") from error


def _erase_on_server(store: Store, *, again: bool = False) -> None:
    if isinstance(store.vectors, ServerIndex):
        store.vectors.drop_outdated(again=again)
