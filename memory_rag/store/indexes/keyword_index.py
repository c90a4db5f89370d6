"""The keyword index: tantivy holds each term's postings.

Each scope has its own, so that erasing a user is deleting a folder. A search spans several scopes, so each token is
`term:count`, and BM25 is computed here from the postings of all of them.
"""

import functools
import logging
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from memory_rag.errors import StoreError
from memory_rag.language import titles, words
from memory_rag.store.disk import Stamp, stamp
from memory_rag.store.indexes import common_terms
from memory_rag.store.indexes.arrays import NO_ROWS, Ints
from memory_rag.store.indexes.common_terms import COUNT_BITS, CommonTerms
from memory_rag.store.indexes.index_folder import Changes, IndexFailedError, IndexFolder, State, is_native_failure
from memory_rag.store.ledger import passages
from memory_rag.store.ledger.passages import Stored
from memory_rag.store.ledger.transactions import Transaction
from memory_rag.store.locks import Arguments, Value

if TYPE_CHECKING:
    import tantivy

_VERSION = 2
_HIGHEST_COUNT = 12  # BM25 gains almost nothing from a higher term count.
_OPEN_SECONDS = 2.0
_MAPPED = (".term", ".idx", ".fast", ".fieldnorm", ".postings")
_COMMON, _SHARE = 200, 500
"""A term is common if 200 passages hold it or, in a smaller index, one passage in 500."""
_SEEN = 20_000  # The most terms whose tokens a snapshot remembers.
_LARGE, _GROWTH, _GROWTH_IN_PASSING = 4_000, 1.05, 2
"""From this size on, the array of common terms is rebuilt whenever the index has grown by this factor."""

log = logging.getLogger(__name__)


class Analysed(NamedTuple):
    id: int
    counts: dict[str, int]


def analysed(tx: Transaction, some: Sequence[Stored]) -> list[Analysed]:
    """Each passage's terms. A document's first passage also gets the terms of its name and title."""
    names, found = passages.opened_by(tx, [one.id for one in some]), []
    for one in some:
        counts = {**Counter(words.indexed_terms(one.passage.indexed_text)), **titles.definitions(one.passage.text)}
        counts |= titles.terms(names[one.id], one.passage) if one.id in names else {}
        found.append(Analysed(one.id, {term: min(count, _HIGHEST_COUNT) for term, count in counts.items()}))
    return found


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The index as it was at one change number. It stays readable whatever is written later."""

    identity: str = ""
    applied: int = 0
    searcher: "tantivy.Searcher | None" = None
    mapped: dict[str, Stamp | None] = field(default_factory=dict)
    common: CommonTerms = field(default_factory=CommonTerms)
    seen: dict[str, list[tuple[str, int]]] = field(default_factory=dict)
    """The tokens of the terms that were looked up, each with its number of passages."""

    def is_intact(self) -> bool:
        """Whether no file in use was written over. Reading a mapped file that was cut short kills the process."""
        return all(stamp(path) in (before, None) for path, before in self.mapped.items())

    def postings(self, term: str, after: int = 0) -> Ints:
        """The term's postings for the ids past `after`, in order. `common_terms.unpacked` splits them."""
        listed, found = NO_ROWS, list[int]()
        if not after and term in self.common.places:
            listed, after = self.common.postings(term), self.common.through
        for token, total in self._tokens(term) if after < self.applied else ():
            # Few postings usually lie past `after`, so try a small limit first.
            limit = min(total, 16 + 4 * total * (self.applied - after) // self.applied)
            if len(hits := self._newest(token, limit)) == limit < total and hits[-1][0] > after:
                hits = self._newest(token, total)
            count, last = int(token.rpartition(":")[2]), self.applied  # A recovered index may hold later ones.
            found += [number << COUNT_BITS | count for number, _ in hits if after < number <= last]
        return np.concatenate([listed, sorted(found)]) if found else listed

    def common_postings(self) -> Iterator[tuple[str, Ints]]:
        assert self.searcher is not None
        frequencies = Counter[str]()
        for token, total in self.searcher.terms_with_prefix("terms", ""):
            frequencies[token.rpartition(":")[0]] += total
        least = min(_COMMON, self.searcher.num_docs // _SHARE)
        return ((term, self.postings(term)) for term, total in frequencies.items() if total >= least)

    def frequency(self, term: str) -> int:
        """How many passages hold the term, some of which may have been removed."""
        if term in self.common.places and self.common.through == self.applied:
            return len(self.common.postings(term))
        return sum(total for _, total in self._tokens(term))

    def _newest(self, token: str, limit: int) -> list[tuple[Any, Any]]:
        """Each hit starts with its id."""
        import tantivy

        assert self.searcher is not None
        query = tantivy.Query.term_query(_schema(), "terms", token, "basic")
        return _reporting_damage(self.searcher.search, query, max(limit, 1), count=False, order_by_field="id").hits

    def _tokens(self, term: str) -> list[tuple[str, int]]:
        if self.searcher is None:
            return []
        if (tokens := self.seen.get(term)) is None:
            if len(self.seen) > _SEEN:
                self.seen.clear()
            tokens = self.seen[term] = _reporting_damage(self.searcher.terms_with_prefix, "terms", f"{term}:")
        return tokens


EMPTY = Snapshot()


def _reporting_damage(
    call: Callable[Arguments, Value], *arguments: Arguments.args, **options: Arguments.kwargs
) -> Value:
    try:
        return call(*arguments, **options)
    except BaseException as error:
        if not is_native_failure(error):
            raise
        raise IndexFailedError(f"The keyword index is damaged: {error}") from error


class KeywordIndex(IndexFolder[Analysed]):
    label = "keyword"
    _open: tuple[State | None, Snapshot] = (None, EMPTY)

    def identity(self, tx: Transaction) -> str:
        return f"{tx.store_id}/{_VERSION}.{words.VERSION}"

    def is_of_another_version(self) -> bool:
        return (state := self.state()) is not None and not state.identity.endswith(f"/{_VERSION}.{words.VERSION}")

    def snapshot(self) -> Snapshot:
        """The newest state that can be had without a long wait."""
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
                self._open = (self.state(), EMPTY if sound is None else self._read(sound))
        return self._open[1] if state != opened else snapshot

    def close(self) -> None:
        self._open = (None, EMPTY)

    def _finish(self, wait: float | None) -> None:
        """Rebuild the array of common terms. That is slow, so it is done without the lock, in an anonymous file."""
        state, growth = self.state(), _GROWTH if wait is None else _GROWTH_IN_PASSING
        if not state or state.added < max(_LARGE, growth * common_terms.passages_in(state.files)):
            return
        self.snapshot()
        listed, snapshot = self._open
        if not (listed and snapshot.searcher):
            return
        with tempfile.TemporaryFile(dir=self._folder.parent) as draft:
            places = common_terms.pack(draft, snapshot.common_postings())
            with self._lock.held(wait):
                with self._ledger.read() as tx:
                    state = self.sound_state(tx)
                if state and state.directory == listed.directory and not state.dirty:
                    self._save(replace(state, dirty=True))
                    common_terms.keep(self._path(state), draft, places, snapshot.applied, listed.added)
                    self._save(self._settled(state))

    def _read(self, state: State) -> Snapshot:
        import tantivy

        try:
            index = tantivy.Index.open(str(self._path(state)))
            index.config_reader("manual")
            mapped = [str(path) for path in self._path(state).iterdir() if path.name.endswith(_MAPPED)]
            stamps = {path: stamp(path) for path in mapped}
            return Snapshot(
                state.identity,
                state.applied,
                index.searcher(),
                stamps,
                CommonTerms.among(self._path(state), state.files),
            )
        except BaseException as error:
            if not is_native_failure(error):
                raise
            log.info("The %s cannot be opened and will be rebuilt: %s", self.name, error)
            self._wipe()
            return EMPTY

    def _recovered(self, state: State) -> State | None:
        """tantivy commits whole or not at all, and only ever adds or deletes the files of its segments."""
        kept = {name: size for name, size in state.files.items() if self._is_kept(self._path(state) / name)}
        checksums = {name: state.checksums[name] for name in kept}
        return replace(state, files=kept, checksums=checksums) if state.applied else None

    def _is_kept(self, path: Path) -> bool:
        return path.suffix != ".json" and path.exists()

    def _added(self, tx: Transaction, after: int, limit: int) -> tuple[list[Analysed], int]:
        added = passages.in_scope(tx, self.scope, after, limit)
        return analysed(tx, added), added[-1].id if len(added) == limit else tx.seq

    def _load_library(self) -> None:
        _schema()

    def _apply(self, state: State, changes: Changes[Analysed]) -> None:
        import tantivy

        index = tantivy.Index(_schema(), str(self._path(state)))
        index.config_reader("manual")
        writer = index.writer(heap_size=50_000_000, num_threads=1)
        if state.dirty:  # The interrupted commit may have succeeded.
            later = tantivy.Query.range_query(_schema(), "id", tantivy.FieldType.Integer, state.applied + 1, 2**62)
            writer.delete_documents_by_query(later)
        if changes.removed:
            writer.delete_documents_by_query(tantivy.Query.term_set_query(_schema(), "id", changes.removed))
        for stored in changes.added:
            document = tantivy.Document()
            document.add_integer("id", stored.id)
            document.add_text("terms", " ".join(f"{term}:{count}" for term, count in stored.counts.items()))
            writer.add_document(document)
        writer.commit()
        writer.wait_merging_threads()


@functools.cache
def _schema() -> "tantivy.Schema":
    import tantivy

    builder = tantivy.SchemaBuilder()
    builder.add_integer_field("id", indexed=True, fast=True)
    builder.add_text_field("terms", tokenizer_name="whitespace", index_option="basic")
    return builder.build()
