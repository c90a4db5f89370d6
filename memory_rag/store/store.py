"""A ledger with its indexes, and the keeping of them in step."""

import logging
import os
import re
import shutil
import tempfile
import threading
import weakref
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from memory_rag.errors import InputError, MemoryRagError, StoreError
from memory_rag.store.disk import make_private_folder
from memory_rag.store.indexes.catalog import Catalog
from memory_rag.store.indexes.chroma import Server
from memory_rag.store.indexes.keyword_index import EMPTY, KeywordIndex, Snapshot
from memory_rag.store.indexes.vector_index import VectorIndex
from memory_rag.store.indexes.vector_server import ServerIndex
from memory_rag.store.ledger import erasures, passages, postgres
from memory_rag.store.ledger.sqlite import INDEXES, SQLite
from memory_rag.store.ledger.transactions import Ledger, Transaction
from memory_rag.store.locks import BusyError, interruptible
from memory_rag.store.scopes import PARTITIONS, Partition, partition_of

Index = KeywordIndex | VectorIndex | ServerIndex

_CATALOGS = 1_024
_CACHED_VECTORS = 300_000
_LONG_TAIL = 4_096
_NOT_A_PATH = re.compile(r"://|\0|(?:^| )(?:host|dbname|password)=")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class View:
    """What a caller may search, at one moment."""

    tx: Transaction
    catalogs: list[Catalog]


class Store:
    def __init__(self, place: str | PathLike[str] | None, chroma: str | None) -> None:
        server = None if chroma is None else Server.at(chroma)
        self.read_only = False
        self._ephemeral = None
        if isinstance(place, str) and place.startswith(postgres.SCHEMES):
            self.ledger = Ledger(postgres.PostgreSQL(place))
            with self.ledger.read() as tx:
                cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser()
                self.folder = cache / "memory-rag" / tx.meta["store"]
            make_private_folder(self.folder)
        else:
            self.folder = _folder(place)
            if place is None:
                self._ephemeral = weakref.finalize(self, _remove, self.folder, os.getpid())
            dialect = SQLite(self.folder)
            self.read_only = dialect.read_only
            if self.read_only and dialect.is_outdated():  # It cannot be upgraded where it is.
                copy = _folder(None)
                self._ephemeral = weakref.finalize(self, _remove, copy, os.getpid())
                dialect = dialect.copied_to(copy)
            self.ledger = Ledger(dialect)
            dialect.read_only = self.read_only
        self.keywords = {
            partition: KeywordIndex(self.ledger, self.folder / INDEXES, partition) for partition in PARTITIONS
        }
        self._embedded = {
            partition: VectorIndex(self.ledger, self.folder / INDEXES, partition) for partition in PARTITIONS
        }
        self._local: list[KeywordIndex | VectorIndex] = [*self.keywords.values(), *self._embedded.values()]
        self.vectors: dict[Partition, VectorIndex | ServerIndex] = {
            partition: ServerIndex(self.ledger, server, partition) if server else self._embedded[partition]
            for partition in PARTITIONS
        }
        self._catalogs: OrderedDict[str, Catalog] = OrderedDict()
        self._searching = threading.RLock()
        self._private_size = (0, 0)
        self._drop_indexes_from_the_future()

    @interruptible
    def view(self, scopes: Sequence[str], *, keywords: bool = True) -> Iterator[View]:
        """The scopes as they are now, with every committed write in them."""
        self.ledger.check_open()
        with self._searching:
            # Snapshots are taken before the transaction begins, so that they are never ahead of it.
            snapshots = {
                partition: self.keywords[partition].snapshot() for partition in map(partition_of, scopes) if keywords
            }
            with self.ledger.read() as tx:
                # A search changes its catalogs as it goes. They are out of the cache meanwhile, so that an
                # interrupt cannot leave a half-updated one behind.
                cache, catalogs = self._catalogs, {scope: self._take_catalog(tx, scope) for scope in scopes}
                for catalog in catalogs.values() if keywords else ():
                    catalog.use_keywords(tx, self._usable(tx, catalog, snapshots[catalog.partition]))
                try:
                    yield View(tx, [catalog for catalog in catalogs.values() if len(catalog)])
                except MemoryRagError:
                    cache.update(catalogs)
                    raise
                cache.update(catalogs)

    def follow(self, indexes: Sequence[Index], *, due_only: bool = False) -> None:
        """Bring indexes up to date. A failure costs only speed, so it is logged and not raised."""
        try:
            if due_only:
                with self.ledger.read() as tx:
                    indexes = [index for index in indexes if index.is_due(tx)]
        except StoreError as error:
            log.warning("%s", error)
            return
        for index in indexes:
            try:
                index.catch_up(0 if due_only else None)
            except BusyError:
                log.debug("Someone else is writing the %s.", index.name)
            except StoreError as error:
                log.warning("%s. Nothing is lost: the index catches up later.", str(error).rstrip("."))

    def partition_size(self, tx: Transaction, catalog: Catalog) -> int:
        """About how many passages share a Chroma collection with the catalog's."""
        if catalog.partition == "shared":
            return len(catalog)
        counted_at, size = self._private_size
        if not counted_at or tx.seq - counted_at > size // 4:
            _, size = self._private_size = (tx.seq, passages.count(tx, "private"))
        return size

    def indexes(self, *partitions: Partition) -> list[Index]:
        return [
            index
            for partition in partitions or PARTITIONS
            for index in (self.keywords[partition], self.vectors[partition])
        ]

    def compact(self) -> None:
        """Leave no byte of what was removed. Indexes keep deleted entries in their files, so they are rebuilt."""
        with self.ledger.write() as tx:
            erasures.prune(tx)
            for partition in PARTITIONS:
                if passages.any_removed(tx, partition):
                    tx.start_epoch(partition)
        self.forget_catalogs()
        for local in self._local:
            local.discard(unless_sound=True)
        self.ledger.scrub()
        try:
            for index in self.vectors.values():
                index.discard(unless_sound=True)
        except StoreError as error:
            raise StoreError(f"The text is erased, but its vectors are not: {error}. Compact again later.") from error
        with self.ledger.read() as tx:
            due = [index for index in self.indexes() if index.is_due(tx)]
        self.follow(due)

    def distrust_keywords(self) -> None:
        """Drop the keyword indexes after a query found one damaged. The next search writes them again."""
        self.forget_catalogs()
        for index in self.keywords.values():
            index.discard()

    def forget_catalogs(self) -> None:
        with self._searching:
            self._catalogs = OrderedDict()  # A view that is open hands its catalogs back to the old one.

    def close(self) -> None:
        with suppress(StoreError):  # Closed already, or ours only by a fork.
            self.ledger.check_open()
            with self._searching:
                self._catalogs.clear()
                for partition in PARTITIONS:
                    self.keywords[partition].close()
                    self.vectors[partition].release()
        self.ledger.close()
        if self._ephemeral:
            self._ephemeral()

    def _take_catalog(self, tx: Transaction, scope: str) -> Catalog:
        identity = (tx.epoch(partition_of(scope)), tx.embedder_id)
        catalog = self._catalogs.pop(scope, None)
        if catalog is None or catalog.identity != identity:
            catalog = Catalog(scope, identity)
            cached = sum(other.loaded for other in self._catalogs.values())
            while len(self._catalogs) >= _CATALOGS or (cached > _CACHED_VECTORS and len(self._catalogs) > 1):
                cached -= self._catalogs.popitem(last=False)[1].loaded
        catalog.follow(tx)
        return catalog

    def _usable(self, tx: Transaction, catalog: Catalog, snapshot: Snapshot) -> Snapshot:
        """The snapshot if it is of this ledger. A lost index is written again here, for the searches to come."""
        index = self.keywords[catalog.partition]
        usable = snapshot if snapshot.identity == index.identity(tx) else EMPTY
        stale = usable is EMPTY and index.state() is not None
        if (stale or catalog.count_after(usable.applied) > _LONG_TAIL) and not self.read_only:
            with suppress(StoreError):
                index.catch_up(0)
                mended = index.snapshot()
                if mended.identity == index.identity(tx) and mended.applied <= tx.seq:
                    return mended
        return usable

    def _drop_indexes_from_the_future(self) -> None:
        """A ledger restored from a backup will give its next change numbers to other passages."""
        local = [(index, index.state()) for index in self._local]
        with self.ledger.read() as tx:
            ahead = [index for index, state in local if state and state.applied > tx.seq]
        for index in ahead if not self.read_only else ():
            index.discard()


def _folder(place: str | PathLike[str] | None) -> Path:
    if place is None:
        return Path(tempfile.mkdtemp(prefix="memory-rag-")).resolve()
    if not isinstance(place, str | PathLike) or not str(place) or _NOT_A_PATH.search(str(place)):
        raise InputError("A store is a folder's path, or a URL such as postgresql://USER@HOST/DATABASE.")
    return Path(place).expanduser().resolve()


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)
