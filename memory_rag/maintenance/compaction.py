"""Leaving no byte of what was removed. An index keeps deleted entries in its files, so it is built again."""

from functools import partial

from memory_rag.errors import StoreError
from memory_rag.maintenance import drafting
from memory_rag.store.indexes.index_folder import IndexFailedError, IndexFolder
from memory_rag.store.indexes.vector_server import ServerIndex
from memory_rag.store.ledger import epochs, erasures
from memory_rag.store.locks import Lock
from memory_rag.store.scopes import SHARED
from memory_rag.store.store import Store


def erase(store: Store) -> None:
    """After the epochs of some private scopes were started. It costs in step with those scopes."""
    _erase_here(store, thorough=False)
    _erase_on_server(store, only="private")  # Before format 3, the users' vectors were there too.


def compact(store: Store) -> None:
    """The new indexes are built beside those in use, and only then does the ledger give up the old ones."""
    with store.ledger.write() as tx:
        erasures.prune(tx)
    with Lock(store.folder / "compact", "another compaction").held():
        with store.ledger.read() as tx:
            began, tags = tx.seq, epochs.with_removals(tx)
        _build_anew(store, set(map(epochs.bucket, tags)), began)
        if tags:
            with store.ledger.write() as tx:
                epochs.start(tx, tags, began)
        for index in (store.keywords(SHARED), store.embedded):
            index.discard(unless_sound=True)
        _erase_here(store, thorough=True)
        _erase_on_server(store)
    with store.ledger.read() as tx:
        due = [index for index in store.indexes(SHARED) if index.is_due(tx)]
    store.follow(due)


def _build_anew(store: Store, buckets: set[str], epoch: int) -> None:
    """One that cannot be built, as on a full disk, is only deleted: erasing must not wait for room."""
    for index in store.every_index() if buckets else ():
        try:
            if not isinstance(index, IndexFolder):
                if SHARED in buckets:
                    index.prepare(epoch)
            elif index.state() and epochs.bucket(epochs.tag(store.ledger.store_id, index.scope)) in buckets:
                index.rebuild(partial(drafting.head_start, store) if index is store.embedded else None)
        except IndexFailedError:
            continue


def _erase_here(store: Store, *, thorough: bool) -> None:
    try:
        store.sweep(thorough=thorough)
    except OSError as error:
        raise StoreError(f"Cannot erase from {store.index_folder}: {error.strerror}. Compact again later.") from error
    finally:
        store.ledger.scrub(thorough=thorough)


def _erase_on_server(store: Store, only: str = "") -> None:
    try:
        if isinstance(store.vectors, ServerIndex):
            store.vectors.discard(unless_sound=True, only=only)
    except StoreError as error:
        raise StoreError(f"The text is erased, but its vectors are not: {error}. Compact again later.") from error
