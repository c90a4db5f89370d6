"""A ledger and its indexes, and the code that keeps them in sync."""

import logging
import os
import re
import shutil
import tempfile
import threading
import time
import weakref
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

from memory_rag.checks import cache_folder, expanded
from memory_rag.errors import InputError, StoreError
from memory_rag.parallel import in_parallel
from memory_rag.store.disk import keep_out_of_git, make_private_folder
from memory_rag.store.indexes.catalog import Catalog
from memory_rag.store.indexes.chroma import Server
from memory_rag.store.indexes.index_folder import IndexFolder
from memory_rag.store.indexes.keyword_index import EMPTY, KeywordIndex, Snapshot
from memory_rag.store.indexes.saved_catalog import SavedCatalog
from memory_rag.store.indexes.sweeping import sweep
from memory_rag.store.indexes.vector_index import VectorIndex
from memory_rag.store.indexes.vector_server import ServerIndex
from memory_rag.store.ledger import epochs, parts, passages, postgres, vectors
from memory_rag.store.ledger.sqlite import INDEXES, SQLite
from memory_rag.store.ledger.transactions import Ledger, Transaction
from memory_rag.store.locks import BusyError, interruptible
from memory_rag.store.scopes import SHARED

Index = KeywordIndex | VectorIndex | ServerIndex | SavedCatalog

_SCOPES = 512
_CACHED_BYTES = 400_000_000
_LONG_TAIL = 2_048
_COUNTED = 100_000
_NOT_A_PATH = re.compile(r"://|\0|(?:^| )(?:host|dbname|password)=")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class View:
    """What a caller may search, at one moment."""

    tx: Transaction
    catalogs: list[Catalog]


@dataclass
class _CachedScope:
    """The cached index and catalog of a scope that is in use."""

    index: KeywordIndex
    catalog: Catalog | None = None
    """None while a search updates it, so code that lacks the lock must read it only once."""
    lock: threading.RLock = field(default_factory=threading.RLock)

    @property
    def reached(self) -> int:
        return catalog.seq if (catalog := self.catalog) else 0

    @property
    def held(self) -> int:
        return catalog.sketch.held if (catalog := self.catalog) else 0


class Store:
    def __init__(self, place: str | PathLike[str] | None, chroma: str | None) -> None:
        server = None if chroma is None else Server.at(chroma)
        self.read_only = False
        self._ephemeral = None
        if isinstance(place, str) and place.startswith(postgres.SCHEMES):
            self.ledger, self.place = Ledger(postgres.PostgreSQL(place)), place
            self.folder = cache_folder() / self.ledger.store_id
            make_private_folder(self.folder)
        else:
            self.folder = _folder(place)
            self.place = str(self.folder)
            if place is None:
                self._ephemeral = weakref.finalize(self, _remove, self.folder, os.getpid())
            keep_out_of_git(self.folder)
            dialect = SQLite(self.folder)
            self.read_only = dialect.read_only
            if self.read_only and dialect.is_outdated():  # It cannot be upgraded where it is.
                copy = _folder(None)
                self._ephemeral = weakref.finalize(self, _remove, copy, os.getpid())
                dialect = dialect.copied_to(copy)
            self.ledger = Ledger(dialect)
            dialect.read_only = self.read_only
        self.index_folder = self.folder / INDEXES
        self.embedded = VectorIndex(self.ledger, self.index_folder, SHARED)
        self.vectors = ServerIndex(self.ledger, server) if server else self.embedded
        """Only the shared passages are in Chroma, which cannot erase one user's vectors from among the others."""
        self._shared = _CachedScope(KeywordIndex(self.ledger, self.index_folder, SHARED))
        self.saved = SavedCatalog(self.ledger, self.index_folder, SHARED)
        self.on_disk: list[IndexFolder[Any]] = [self._shared.index, self.embedded, self.saved]
        """The shared passages' indexes on this machine."""
        self._private: OrderedDict[str, _CachedScope] = OrderedDict()
        self._listing = threading.Lock()
        self._swept = 0
        self.on_timed: Callable[[str, float], object] = lambda stage, seconds: None
        if not self.read_only:
            self._drop_indexes_ahead_of_ledger()

    @interruptible
    def view(self, scopes: Sequence[str], *, keywords: bool = True) -> Iterator[View]:
        """The scopes as they are now, with every committed write in them. Views do not wait for one another."""
        self.ledger.check_open()
        followed, valid_from = [self._followed(scope) for scope in scopes], 0
        while True:
            reached = [max(one.reached, valid_from) for one in followed]
            with self.ledger.read() as tx:
                self._sweep_if_due(tx)
                catalogs = [self._catalog(tx, *pair, keywords) for pair in zip(followed, reached, strict=True)]
                # A catalog or index may already include an edit that is newer than `tx`. If so, retry.
                if (valid_from := max(catalog.valid_from for catalog in catalogs)) <= tx.seq:
                    yield View(tx, [catalog for catalog in catalogs if len(catalog)])
                    return

    def loading_ahead(self) -> AbstractContextManager[object]:
        """Load the shared passages' catalog and keyword index beside the work of a `with` block, unless they are."""

        def load() -> None:
            with self.view([SHARED]):
                pass

        return in_parallel(load, worthwhile=self._shared.catalog is None)

    def follow(self, indexes: Sequence[Index], *, due_only: bool = False) -> None:
        """Bring indexes up to date. A failure costs only speed, so it is logged and not raised."""
        try:
            with self.ledger.read() as tx:
                self._sweep_if_due(tx)
                indexes = [index for index in indexes if not due_only or index.is_due(tx)]
        except StoreError as error:
            log.warning("%s", error)
            return
        for index in indexes:
            try:
                with self.timed("index"):
                    index.catch_up(0 if due_only else None)
            except BusyError:
                log.debug("Someone else is writing the %s.", index.name)
            except StoreError as error:
                log.warning("%s. Nothing is lost: the index catches up later.", str(error).rstrip("."))

    @contextmanager
    def timed(self, stage: str) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self.on_timed(stage, time.perf_counter() - began)

    def lag(self) -> dict[str, int]:
        """How many changes the shared indexes and the embedder have not processed yet."""
        keywords = self._shared.index.state()
        with self.ledger.read() as tx:
            return {
                "keyword": passages.changes_after(tx, SHARED, keywords.applied if keywords else 0, _COUNTED),
                "vector": vectors.count_shared(tx, self.vectors.reached(tx), _COUNTED),
                "embedding": vectors.pending_count(tx),
            }

    def keywords(self, scope: str) -> KeywordIndex:
        """A scope's keyword index. It is written to disk only once the scope has a batch of passages."""
        return self._followed(scope).index

    def indexes(self, scope: str) -> list[Index]:
        return [self.keywords(scope), self.vectors, self.saved] if scope == SHARED else [self.keywords(scope)]

    def every_index(self) -> list[Index]:
        with self.ledger.read() as tx:
            private = [scope for scope in parts.scopes(tx) if scope != SHARED]
        return [*self.indexes(SHARED), *(KeywordIndex(self.ledger, self.index_folder, scope) for scope in private)]

    def sweep(self, wait: float | None = None, *, thorough: bool = False) -> None:
        """Delete this machine's indexes and catalogs that are older than their scope's epoch."""
        with self.ledger.read() as tx:
            latest, started = epochs.latest(tx), epochs.since(tx, self._swept)
            sweep(tx, self.index_folder, self.on_disk, wait, thorough=thorough)
        with self._listing:
            for scope, one in list(self._private.items()):
                epoch = started.get(epochs.bucket(epochs.tag(self.ledger.store_id, scope)), 0)
                if (catalog := one.catalog) and catalog.seq < epoch:
                    del self._private[scope]
        self._swept = latest

    def distrust_keywords(self, scopes: Sequence[str]) -> None:
        """Drop keyword indexes after a query found one damaged. The next search writes them again."""
        for followed in map(self._followed, scopes):
            with followed.lock:
                followed.catalog = None
                followed.index.discard()

    def forget_catalogs(self) -> None:
        with self._listing:
            self._shared, self._private = _CachedScope(self._shared.index), OrderedDict()

    def close(self) -> None:
        with suppress(StoreError):  # It is already closed, or was inherited through a fork.
            self.ledger.check_open()
            self.forget_catalogs()
            self._shared.index.close()
            self.vectors.release()
        self.ledger.close()
        if self._ephemeral:
            self._ephemeral()

    def _followed(self, scope: str) -> _CachedScope:
        if scope == SHARED:
            return self._shared
        with self._listing:
            if scope not in self._private:
                held = sum(one.held for one in self._private.values())
                while len(self._private) >= _SCOPES or (held > _CACHED_BYTES and len(self._private) > 1):
                    held -= self._private.popitem(last=False)[1].held
                self._private[scope] = _CachedScope(KeywordIndex(self.ledger, self.index_folder, scope))
            self._private.move_to_end(scope)
            return self._private[scope]

    def _catalog(self, tx: Transaction, followed: _CachedScope, reached: int, keywords: bool) -> Catalog:
        """`reached` is where the catalog was before `tx` began. A ledger that is behind that has been restored."""
        with followed.lock:
            # It is out of the cache while it changes, so that an interrupt cannot leave a half-updated one behind.
            catalog, followed.catalog = followed.catalog, None
            if reached > tx.seq:
                followed.index.close()
            if catalog is None or reached > tx.seq or not catalog.can_follow(tx):
                catalog = self._new_catalog(tx, followed.index.scope)
            catalog.follow(tx)
            view = catalog.view(tx)
            if keywords and len(view):
                view.take_keywords(tx, self._snapshot(tx, followed.index, view))
            followed.catalog = catalog
            return view

    def _new_catalog(self, tx: Transaction, scope: str) -> Catalog:
        if scope == SHARED:
            if not self.read_only:
                with suppress(StoreError):
                    self.saved.catch_up(0)
            if (saved := self.saved.load()) is not None and saved.can_follow(tx):
                return saved
        return Catalog(tx, scope)

    def _snapshot(self, tx: Transaction, index: KeywordIndex, catalog: Catalog) -> Snapshot:
        """The index's snapshot, if it matches this ledger. A missing or stale index is rebuilt for later searches."""
        snapshot = index.snapshot()
        usable = snapshot if snapshot.identity == index.identity(tx) else EMPTY
        stale = usable is EMPTY and index.state() is not None
        if (stale or catalog.count_after(usable.applied) > _LONG_TAIL) and not self.read_only:
            with suppress(StoreError):
                index.catch_up(0)
                if (mended := index.snapshot()).identity == index.identity(tx):
                    return mended
        return usable

    def _sweep_if_due(self, tx: Transaction) -> None:
        """Another machine may have erased something."""
        if epochs.latest(tx) > self._swept and not self.read_only:
            with suppress(StoreError, OSError):
                self.sweep(0)

    def _drop_indexes_ahead_of_ledger(self) -> None:
        """A ledger restored from a backup will give its next change numbers to other passages."""
        local = [(index, index.state()) for index in self.on_disk]
        with self.ledger.read() as tx:
            ahead = [index for index, state in local if state and state.applied > tx.seq]
        for index in ahead:
            index.discard()


def _folder(place: str | PathLike[str] | None) -> Path:
    if place is None:
        return Path(tempfile.mkdtemp(prefix="memory-rag-")).resolve()
    if not isinstance(place, str | PathLike) or not str(place) or _NOT_A_PATH.search(str(place)):
        raise InputError("A store is a folder's path, or a URL such as postgresql://USER@HOST/DATABASE.")
    return expanded(place).resolve()


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)
