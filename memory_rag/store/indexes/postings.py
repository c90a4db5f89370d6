"""The rows of a catalog that hold each term: from the keyword index, and from the passages that it does not have yet.

Reading a common term from the index is slow, so what has been read is kept, and brought up to date when next asked for.
"""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from memory_rag.store.indexes import keyword_index
from memory_rag.store.indexes.arrays import NO_ROWS, Floats, Ints, distinct, look_up, summed
from memory_rag.store.indexes.common_terms import COUNT_BITS, unpacked
from memory_rag.store.indexes.rows import Rows
from memory_rag.store.ledger import passages
from memory_rag.store.ledger.transactions import Transaction

_CACHED_TERMS = 50_000
_CACHED_FOR_EACH_ROW, _CACHED_POSTINGS = 100, 30_000_000
_FIRST_PAGE = 4  # Passages.
_SLOW_TO_READ = 200


@dataclass(frozen=True, eq=False)
class Postings:
    rows: Ints
    """In order."""
    counts: Floats
    source: Ints = field(repr=False)
    """This and `place` are the catalog's columns."""
    place: Ints = field(repr=False)

    def __len__(self) -> int:
        return len(self.rows)

    def at(self, rows: Ints) -> Floats:
        """How often each of these rows holds the term."""
        return look_up(self.rows, self.counts, rows)

    def joined(self, later: "Postings") -> "Postings":
        rows, counts = np.concatenate([self.rows, later.rows]), np.concatenate([self.counts, later.counts])
        return replace(later, rows=rows, counts=counts)

    @cached_property
    def by_source(self) -> tuple[Ints, Floats]:
        """The sources that hold the term, and how often each does."""
        return summed(self.source[self.rows], self.counts)

    @cached_property
    def on_first_page(self) -> Ints:
        """The sources that hold it near their start."""
        return distinct(self.source[self.rows[self.place[self.rows] < _FIRST_PAGE]])


NONE = Postings(NO_ROWS, np.zeros(0, dtype=np.float32), NO_ROWS, NO_ROWS)


@dataclass(eq=False)
class Tail:
    """A snapshot of the index, plus the terms of the newer passages up to the id `through`."""

    snapshot: keyword_index.Snapshot
    through: int
    terms: dict[str, list[int]] = field(default_factory=lambda: defaultdict(list))
    """Each term's postings, packed as `COUNT_BITS` describes."""


class Terms:
    """Shared by all views of a catalog. Only `follow` needs its lock, and gives each view the tail to read from."""

    def __init__(self) -> None:
        self._tail = Tail(keyword_index.EMPTY, 0)
        self._known: dict[tuple[str, ...], tuple[int, int, Postings]] = {}
        """With how many rows the catalog had then, and how many of them were dead."""
        self._cached = 0

    def follow(self, tx: Transaction, catalog: Rows, snapshot: keyword_index.Snapshot) -> Tail:
        """Take postings from `snapshot`, and analyse here the passages that it does not have yet."""
        tail = self._tail
        if snapshot is not tail.snapshot and snapshot.applied >= min(tail.snapshot.applied, tx.seq):
            tail = Tail(snapshot, snapshot.applied)
        if waiting := catalog.count_after(tail.through):
            for one in keyword_index.analysed(tx, passages.with_ids(tx, catalog.ids[-waiting:].tolist())):
                for term, count in one.counts.items():
                    tail.terms[term].append(one.id << COUNT_BITS | count)
            tail.through = int(catalog.ids[-1])
        self._tail = tail
        return tail

    def postings(self, catalog: Rows, tail: Tail, terms: tuple[str, ...]) -> Postings:
        size, dead, known = self._known.get(terms, (0, 0, NONE))
        if (size, dead) == (catalog.size, catalog.dead):
            return known
        if dead > catalog.dead:  # A newer view has left out rows that this one still has.
            return self._read(catalog, tail, terms, 0)
        found = _still_in(catalog, known) if size > catalog.size or dead < catalog.dead else known
        if size < catalog.size and len(
            new := self._read(catalog, tail, terms, int(catalog.ids[size - 1]) if size else 0)
        ):
            found = found.joined(new) if len(found) else new
        if size <= catalog.size:
            self._cached += len(found) - len(known)
            if len(self._known) > _CACHED_TERMS or self._cached > min(
                _CACHED_FOR_EACH_ROW * catalog.size, _CACHED_POSTINGS
            ):
                self._known, self._cached = {}, len(found)
            self._known[terms] = (catalog.size, catalog.dead, found)
        return found

    def frequency(self, catalog: Rows, tail: Tail, term: str) -> int:
        if (term,) not in self._known:
            indexed = tail.snapshot.frequency(term)
            if indexed > _SLOW_TO_READ or not (indexed or term in tail.terms):
                return indexed
        return len(self.postings(catalog, tail, (term,)))

    def _read(self, catalog: Rows, tail: Tail, terms: tuple[str, ...], after: int) -> Postings:
        each = []
        for term in terms:
            if after < tail.snapshot.applied and len(indexed := tail.snapshot.postings(term, after)):
                each.append(indexed)
            if waiting := [one for one in tail.terms.get(term, ()) if one >> COUNT_BITS > after]:
                each.append(np.array(waiting))
        if not each:
            return NONE
        ids, counts = summed(*unpacked(np.concatenate(each))) if len(each) > 1 else unpacked(each[0])
        rows, live = catalog.locate(ids)
        return Postings(rows[live], counts[live].astype(np.float32), catalog.source, catalog.place)


def _still_in(catalog: Rows, known: Postings) -> Postings:
    rows = known.rows[: known.rows.searchsorted(catalog.size)]
    live = catalog.alive[rows]
    if len(rows) == len(known) and live.all():
        return known
    return Postings(rows[live], known.counts[: len(rows)][live], catalog.source, catalog.place)
