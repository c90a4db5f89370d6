"""The keyword index: tantivy holds each term's postings.

tantivy's own BM25 takes its statistics from the whole index, so one user's words would change another's ranking.
Each token here is `scope:term:count` instead, and BM25 is computed from the postings of the caller's scopes alone.
"""

import functools
import hashlib
import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from memory_rag.errors import StoreError
from memory_rag.store.disk import Stamp, stamp
from memory_rag.store.indexes.index_folder import Changes, IndexFailedError, IndexFolder, State, is_native_failure
from memory_rag.store.ledger import passages
from memory_rag.store.ledger.passages import Stored
from memory_rag.store.ledger.transactions import Transaction
from memory_rag.text import titles, words

if TYPE_CHECKING:
    import tantivy

_VERSION = 1
_BATCH = 2_000
_HIGHEST_COUNT = 12  # BM25 has all but levelled off by then.
_OPEN_SECONDS = 2.0
_MAPPED = (".term", ".idx", ".fast", ".fieldnorm")

log = logging.getLogger(__name__)


class Analysed(NamedTuple):
    id: int
    scope: str
    counts: dict[str, int]


def analysed(tx: Transaction, some: Sequence[Stored]) -> list[Analysed]:
    """Each passage's terms. A document's first passage also holds those that the document is known by."""
    names, found = passages.opened_by(tx, [one.id for one in some]), []
    for one in some:
        counts = {**Counter(words.indexed_terms(one.passage.indexed_text)), **titles.definitions(one.passage.text)}
        counts |= titles.terms(names[one.id], one.passage) if one.id in names else {}
        found.append(Analysed(one.id, one.scope, {term: min(count, _HIGHEST_COUNT) for term, count in counts.items()}))
    return found


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The index as it was at one change number. It stays readable whatever is written later."""

    identity: str = ""
    applied: int = 0
    searcher: "tantivy.Searcher | None" = None
    mapped: dict[str, Stamp | None] = field(default_factory=dict)

    def is_intact(self) -> bool:
        """Whether no file in use was written over. Reading a mapped file that was cut short kills the process."""
        return all(stamp(path) in (before, None) for path, before in self.mapped.items())

    def postings(self, scope: str, term: str) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The ids of the passages that hold the term, and how often each does."""
        ids: list[int] = []
        counts: list[int] = []
        if self.searcher is not None:
            import tantivy

            with _as_damage():
                for token, total in self.searcher.terms_with_prefix("terms", f"{_tag(scope)}:{term}:"):
                    query = tantivy.Query.term_query(_schema(), "terms", token, "basic")
                    hits = self.searcher.search(query, max(total, 1), count=False, order_by_field="id").hits
                    ids += [hit[0] for hit in hits]
                    counts += [int(token.rpartition(":")[2])] * len(hits)
        return np.array(ids, dtype=np.int64), np.array(counts, dtype=np.int64)

    def vocabulary(self, scope: str, initial: str) -> set[str]:
        """The terms that start with this letter. Some may be of passages that have been removed."""
        with _as_damage():
            tokens = self.searcher.terms_with_prefix("terms", f"{_tag(scope)}:{initial}") if self.searcher else ()
        return {token.split(":")[1] for token, _ in tokens}


EMPTY = Snapshot()


@contextmanager
def _as_damage() -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        if not is_native_failure(error):
            raise
        raise IndexFailedError(f"The keyword index is damaged: {error}") from error


class KeywordIndex(IndexFolder[Analysed]):
    label = "keyword"
    _open: tuple[State | None, Snapshot] = (None, EMPTY)

    def identity(self, tx: Transaction) -> str:
        return f"{tx.epoch(self._partition)}/{_VERSION}.{words.VERSION}"

    def is_of_another_version(self) -> bool:
        return (state := self.state()) is not None and not state.identity.endswith(f"/{_VERSION}.{words.VERSION}")

    def snapshot(self) -> Snapshot:
        """The newest state that can be had without a long wait. Take it before reading the ledger."""
        if not self._open[1].is_intact():
            self.close()
        opened, snapshot = self._open
        state = self.state()
        if state is None:
            self.close()
        elif state != opened:
            with suppress(StoreError, OSError), self._lock.held(0 if opened else _OPEN_SECONDS):
                with self._ledger.read() as tx:
                    sound = self.sound_state(tx)
                self._open = (state, EMPTY) if sound is None else (sound, self._read(sound))
        return self._open[1] if state != opened else snapshot

    def close(self) -> None:
        self._open = (None, EMPTY)

    def _read(self, state: State) -> Snapshot:
        import tantivy

        try:
            index = tantivy.Index.open(str(self._path(state)))
            index.config_reader("manual")
            mapped = [str(self._path(state) / name) for name in state.files if name.endswith(_MAPPED)]
            return Snapshot(state.identity, state.applied, index.searcher(), {path: stamp(path) for path in mapped})
        except BaseException as error:
            if not is_native_failure(error):
                raise
            log.info("The %s cannot be opened and will be rebuilt: %s", self.name, error)
            self._wipe()
            return EMPTY

    def _added(self, tx: Transaction, after: int) -> tuple[list[Analysed], int]:
        added = passages.in_partition(tx, self._partition, after, _BATCH)
        return analysed(tx, added), added[-1].id if len(added) == _BATCH else tx.seq

    def _load_library(self) -> None:
        _schema()

    def _apply(self, state: State, changes: Changes[Analysed]) -> None:
        import tantivy

        index = tantivy.Index(_schema(), str(self._path(state)))
        index.config_reader("manual")
        writer = index.writer(heap_size=50_000_000, num_threads=1)
        if changes.removed:
            writer.delete_documents_by_query(tantivy.Query.term_set_query(_schema(), "id", changes.removed))
        for stored in changes.added:
            tag = _tag(stored.scope)
            document = tantivy.Document()
            document.add_integer("id", stored.id)
            document.add_text("terms", " ".join(f"{tag}:{term}:{count}" for term, count in stored.counts.items()))
            writer.add_document(document)
        writer.commit()
        writer.wait_merging_threads()


@functools.lru_cache(maxsize=4096)
def _tag(scope: str) -> str:
    # Two scopes with one tag would only cost time: postings are matched against the scope's own passages.
    return hashlib.blake2b(scope.encode(), digest_size=4).hexdigest()


@functools.cache
def _schema() -> "tantivy.Schema":
    import tantivy

    builder = tantivy.SchemaBuilder()
    builder.add_integer_field("id", indexed=True, fast=True)
    builder.add_text_field("terms", tokenizer_name="whitespace", index_option="basic")
    return builder.build()
