"""One scope's passages as arrays in memory, kept in step with the ledger. Search filters and scores these.

A row is a live passage, in the order of ids. Whatever an index returns is matched against the rows, so nothing
removed, and nothing of another scope, can be found through it.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from memory_rag.records import Kind
from memory_rag.store.indexes import keyword_index
from memory_rag.store.ledger import parts, passages, vectors
from memory_rag.store.ledger.transactions import Row, Transaction
from memory_rag.store.scopes import partition_of

Ints = NDArray[np.int64]
Floats = NDArray[np.float32]
Mask = NDArray[np.bool_]

KINDS: tuple[Kind, ...] = get_args(Kind)
ROLES = (None, "user", "assistant", "summary")

_CACHED_TERMS = 20_000
_CACHED_POSTINGS = 4_000_000


class Catalog:
    ids: Ints
    part: Ints
    source: Ints
    """Sources and speakers are numbered from 0 in the order in which they were met."""
    length: Ints
    time: Ints
    expires: Ints
    kind: Ints
    role: Ints
    speaker: Ints
    vector_seq: Ints
    """The change number of the vector; 0 while it is pending."""
    slot: Ints
    """The vector's row in the cache; -1 until it is loaded."""
    previous: Ints
    """The row before this one in the same document or conversation, or -1."""
    following: Ints
    place: Ints
    """How many rows of its source come before it."""

    def __init__(self, scope: str, identity: tuple[str, int]) -> None:
        self.scope, self.identity, self.partition = scope, identity, partition_of(scope)
        self.speakers: dict[str | None, int] = {None: 0}
        self.source_length: Floats = np.zeros(0, dtype=np.float32)
        self.openings: Ints = np.zeros(0, dtype=np.int64)
        """The first row of each document."""
        for column in Catalog.__annotations__:
            setattr(self, column, np.zeros(0, dtype=np.int64))
        self._seq = 0
        self._sources: dict[int, int] = {}
        self._last_rows: dict[int, tuple[int, int]] = {}
        self._matrix: Floats = np.zeros((0, 0), dtype=np.float32)
        self.loaded = 0
        self._keywords = keyword_index.EMPTY
        self._postings: dict[str, tuple[Ints, Ints]] = {}
        self._postings_size = 0
        self._tail: dict[str, list[tuple[int, int]]] = defaultdict(list)
        self._tail_through = 0
        self._vocabulary: dict[str, set[str]] = {}
        self._metadata: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        self._metadata_through = 0

    def __len__(self) -> int:
        return len(self.ids)

    def follow(self, tx: Transaction) -> None:
        """Catch up with the transaction's view of the ledger."""
        if tx.seq == self._seq:
            return
        if len(self):
            self._drop(self.rows_of(passages.removed(tx, self.partition, self._seq, tx.seq)))
        self._append(passages.catalog_rows(tx, self.scope, self._seq))
        waiting = self.ids[self.vector_seq == 0] if tx.embedder_id else []
        if len(waiting) and (numbered := vectors.numbers(tx, self.scope, int(waiting[0]))):
            ids, seqs = np.array(numbered, dtype=np.int64).T
            self.vector_seq[np.searchsorted(self.ids, ids)] = seqs
        self._seq = tx.seq

    def rows_of(self, ids: Sequence[int] | Ints) -> Ints:
        """The rows of those ids that are live passages of this scope."""
        rows, present = self.locate(np.asarray(ids, dtype=np.int64))
        return rows[present]

    def neighbours(self, rows: Ints, reach: int) -> Ints:
        """A line for each step back or on, with the row that it leads to from each of `rows`, or -1."""
        steps = []
        for links in (self.previous, self.following):
            step = rows
            for _ in range(reach):
                steps.append(step := np.where(step >= 0, links[step], -1))
        return np.array(steps)

    def count_after(self, number: int) -> int:
        return len(self) - int(np.searchsorted(self.ids, number, side="right"))

    def use_keywords(self, tx: Transaction, snapshot: keyword_index.Snapshot) -> None:
        """Take postings from `snapshot`, and analyse here the passages that it does not have yet."""
        if snapshot is not self._keywords:
            self._keywords, self._tail_through = snapshot, snapshot.applied
            self._postings.clear()
            self._tail.clear()
            self._vocabulary.clear()
        waiting = self.ids[len(self) - self.count_after(self._tail_through) :]
        for stored in keyword_index.analysed(tx, passages.with_ids(tx, waiting.tolist())):
            for term, count in stored.counts.items():
                self._tail[term].append((stored.id, count))
                if term[0] in self._vocabulary:
                    self._vocabulary[term[0]].add(term)
            self._tail_through = stored.id

    def postings(self, term: str) -> tuple[Ints, Ints]:
        """The rows that hold the term, and how often each does."""
        if term not in self._postings:
            if len(self._postings) > _CACHED_TERMS or self._postings_size > _CACHED_POSTINGS:
                self._postings, self._postings_size = {}, 0
            self._postings[term] = self._as_rows(*self._keywords.postings(self.scope, term))
            self._postings_size += len(self._postings[term][0])
        rows, counts = self._postings[term]
        if term in self._tail:
            ids, more = np.array(self._tail[term], dtype=np.int64).T
            tail_rows, tail_counts = self._as_rows(ids, more)
            return np.concatenate([rows, tail_rows]), np.concatenate([counts, tail_counts])
        return rows, counts

    def vocabulary(self, initial: str) -> set[str]:
        """The terms that start with this letter. Only `postings` tells whether one is still held."""
        if initial not in self._vocabulary:
            waiting = {term for term in self._tail if term[0] == initial}
            self._vocabulary[initial] = self._keywords.vocabulary(self.scope, initial) | waiting
        return self._vocabulary[initial]

    def named(self, tx: Transaction, wanted: Callable[[str], bool]) -> Mask:
        """Which rows are of a source whose name is wanted."""
        numbers = [self._sources.get(one.id, -1) for one in parts.sources(tx, self.scope) if wanted(one.name)]
        return np.isin(self.source, numbers)

    def cosines(self, tx: Transaction, rows: Ints, query: Floats) -> Floats:
        """The similarity of each row to a unit vector. Every row must have a vector."""
        if not len(rows):
            return np.zeros(0, dtype=np.float32)
        missing = rows[self.slot[rows] < 0]
        for at in range(0, len(missing), 10_000):
            self._load(tx, missing[at : at + 10_000])
        if len(rows) > self.loaded // 4:  # Multiplying everything is quicker than gathering that many.
            return np.einsum("ij,j->i", self._matrix[: self.loaded], query)[self.slot[rows]]  # type: ignore[no-any-return]
        return np.einsum("ij,j->i", self._matrix[self.slot[rows]], query)  # type: ignore[no-any-return]

    def having(self, tx: Transaction, key: str, wanted: Sequence[Any] | Callable[[Any], bool]) -> Mask:
        """Which rows have, under the key, alone or in a list, one of these values or one that passes this test."""
        if len(self) and self._metadata_through < self.ids[-1]:
            parsed: dict[str, list[tuple[str, str]]] = {}
            for number, text in passages.metadata_rows(tx, self.scope, self._metadata_through):
                for name, value in parsed.get(text) or parsed.setdefault(text, _pairs(json.loads(text))):
                    self._metadata[name][value].append(number)
            self._metadata_through = int(self.ids[-1])
        mask, held = np.zeros(len(self), dtype=np.bool_), self._metadata.get(key, {})
        values = [text for text in held if wanted(json.loads(text))] if callable(wanted) else map(_comparable, wanted)
        mask[self.rows_of([number for value in values for number in held.get(value, ())])] = True
        return mask

    def locate(self, ids: Ints) -> tuple[Ints, Mask]:
        if not len(self):
            return ids, np.zeros(len(ids), dtype=np.bool_)
        rows = np.minimum(np.searchsorted(self.ids, ids), len(self) - 1)
        return rows, self.ids[rows] == ids

    def _as_rows(self, ids: Ints, counts: Ints) -> tuple[Ints, Ints]:
        rows, present = self.locate(ids)
        return rows[present], counts[present]

    def _append(self, new: list[Row]) -> None:
        if not new:
            return
        first = len(self)
        ids, part_ids, sources, lengths, times, expiries, kinds, roles, speakers = zip(*new, strict=True)
        unset = [-1] * len(new)
        columns: dict[str, Sequence[int]] = {
            "ids": ids,
            "part": part_ids,
            "source": [self._sources.setdefault(source, len(self._sources)) for source in sources],
            "length": lengths,
            "time": times,
            "expires": expiries,
            "kind": [KINDS.index(kind) for kind in kinds],
            "role": [ROLES.index(role) for role in roles],
            "speaker": [self.speakers.setdefault(name, len(self.speakers)) for name in speakers],
            "vector_seq": [0] * len(new),
            "slot": unset,
            "previous": unset,
            "following": unset,
            "place": unset,
        }
        for column, values in columns.items():
            setattr(self, column, np.concatenate([getattr(self, column), np.array(values, dtype=np.int64)]))
        self._link(first)

    def _drop(self, rows: Ints) -> None:
        if not len(rows):
            return
        for column in Catalog.__annotations__:
            setattr(self, column, np.delete(getattr(self, column), rows))
        if self.loaded > 2 * np.count_nonzero(self.slot >= 0):
            self.slot[:], self.loaded, self._matrix = -1, 0, np.zeros((0, 0), dtype=np.float32)
        self._postings.clear()
        self._last_rows.clear()
        self.previous[:] = self.following[:] = -1
        self.source_length[:] = 0
        self._link(0)

    def _link(self, first: int) -> None:
        """Chain the rows from `first` on to their neighbours. Within a source, the order of ids is reading order."""
        rows = first + np.flatnonzero(self.role[first:] != ROLES.index("summary"))
        before, places = [], []
        for row, source in zip(rows.tolist(), self.source[rows].tolist(), strict=True):
            last, count = self._last_rows.get(source, (-1, 0))
            before.append(last)
            places.append(count)
            self._last_rows[source] = row, count + 1
        self.previous[rows], self.place[rows] = before, places
        opening = rows[(self.place[rows] == 0) & (self.kind[rows] == KINDS.index("document"))]
        self.openings = np.concatenate([self.openings[self.openings < first], opening])
        linked = rows[self.previous[rows] >= 0]
        self.following[self.previous[linked]] = linked
        lengths = np.bincount(self.source[first:], self.length[first:], len(self._sources)).astype(np.float32)
        lengths[: len(self.source_length)] += self.source_length
        self.source_length = lengths

    def _load(self, tx: Transaction, rows: Ints) -> None:
        matrix = vectors.numbered(tx, self.vector_seq[rows].tolist())
        end = self.loaded + len(rows)
        if end > len(self._matrix):
            # The system gives a page of memory only when it is first written, so room for every row is free.
            grown = np.empty((max(end, len(self)) * 3 // 2, matrix.shape[1]), dtype=np.float32)
            if self.loaded:
                grown[: self.loaded] = self._matrix[: self.loaded]
            self._matrix = grown
        self._matrix[self.loaded : end] = matrix
        self.slot[rows], self.loaded = np.arange(self.loaded, end), end


def _pairs(metadata: dict[str, Any]) -> list[tuple[str, str]]:
    return [
        (key, _comparable(item))
        for key, value in metadata.items()
        for item in (value if isinstance(value, list) else [value])
    ]


def _comparable(value: Any) -> str:
    """Equal for 2 and 2.0, and different for 1, True and "1"."""
    return json.dumps(int(value) if isinstance(value, float) and value.is_integer() else value, sort_keys=True)
