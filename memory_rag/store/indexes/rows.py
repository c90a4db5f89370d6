"""One scope's passages as columns in memory, kept in step with the ledger.

A row is a passage, in the order of ids. Rows are only ever added, and a removed passage is marked dead, so following
a change costs in proportion to it. Each search gets a `view` of its own, which later changes leave usable.
Whatever an index returns is matched against the rows, so nothing removed can be found through it.
"""

import copy
from collections.abc import Sequence
from typing import Any, Self, get_args

import numpy as np

from memory_rag.records import Kind
from memory_rag.store.indexes.arrays import NO_ROWS, Arrays, Ints, Mask, appended, distinct, is_in, locate
from memory_rag.store.ledger import epochs, passages, pieces, vectors
from memory_rag.store.ledger.transactions import Row, Transaction
from memory_rag.store.scopes import partition_of

KINDS: tuple[Kind, ...] = get_args(Kind)
ROLES = (None, "user", "assistant", "summary")

_PAGE = 50_000
_BY_ROW = ("ids", "part", "source", "length", "time", "expires", "kind", "role", "speaker", "slot", "place")
_LINKS = ("_previous", "_following")
_BY_SOURCE = ("source_id", "source_length", "source_kind", "source_time", "_first_row", "_newest_row", "_last_row")
_COLUMNS = (*_BY_ROW, *_LINKS, *_BY_SOURCE, "alive", "embedded", "vector_seq")
_PENDING = 2**62


class Rows:
    ids: Ints = NO_ROWS
    part: Ints = NO_ROWS
    source: Ints = NO_ROWS
    """Sources and speakers are numbered from 0 in the order in which they were met."""
    length: Ints = NO_ROWS
    time: Ints = NO_ROWS
    expires: Ints = NO_ROWS
    """When a fact expires or is replaced, whichever comes first."""
    kind: Ints = NO_ROWS
    role: Ints = NO_ROWS
    speaker: Ints = NO_ROWS
    slot: Ints = NO_ROWS
    """The index of its vector in `embedded`."""
    place: Ints = NO_ROWS
    """How many rows of its source come before it."""
    alive: Mask = NO_ROWS > 0
    _previous: Ints = NO_ROWS
    _following: Ints = NO_ROWS

    source_id: Ints = NO_ROWS
    source_length: Ints = NO_ROWS
    """0 for a source that has gone."""
    source_kind: Ints = NO_ROWS
    source_time: Ints = NO_ROWS
    _first_row: Ints = NO_ROWS
    _newest_row: Ints = NO_ROWS
    _last_row: Ints = NO_ROWS
    """In reading order."""

    embedded: Ints = NO_ROWS
    """The rows that have a vector, in the order in which they got it."""
    vector_seq: Ints = NO_ROWS
    """The change number of each of those vectors."""

    def __init__(self, tx: Transaction, scope: str) -> None:
        self.scope, self.partition, self._embedder_id = scope, partition_of(scope), tx.embedder_id
        self.speakers: dict[str | None, int] = {None: 0}
        self.seq = self.size = self.characters = self.sources = self.dead = self._first_pending = 0
        self.valid_from = 0
        """Older transactions cannot use it: it may lack passages that they still see."""
        self._numbers: dict[int, int] = {}
        self._buffers: Arrays = {}
        """Each column with its spare room."""

    def __len__(self) -> int:
        """The number of live passages. `size` also counts removed ones."""
        return self.size - self.dead

    def can_follow(self, tx: Transaction) -> bool:
        wasteful = self.dead > max(len(self), 1_000)
        return self._embedder_id == tx.embedder_id and self.seq >= epochs.of(tx, self.scope) and not wasteful

    def follow(self, tx: Transaction) -> None:
        """Catch up with the transaction's view of the ledger. If this is interrupted, the catalog is of no use."""
        if tx.seq <= self.seq:
            return
        first = self.size
        gone = self.rows_of(passages.removed(tx, self.scope, self.seq, tx.seq) if first else ())
        if len(gone):
            self._drop(gone)
            self.valid_from = tx.seq
        after = self.seq
        while page := passages.catalog_rows(tx, self.scope, after, _PAGE):
            self._append(page)
            after = page[-1][0]
            if len(page) < _PAGE:
                break
        if len(gone) or self.size > first:
            self._link(tx, gone, np.arange(first, self.size))
            self._count_sources()
        if tx.embedder_id and self._first_pending < self.size:
            self._note_vectors(vectors.numbers(tx, self.scope, int(self.ids[self._first_pending]), self.seq))
        self.seq = tx.seq

    def arrays(self, tx: Transaction) -> Arrays:
        """All that `restore` needs, for a scope that has no speakers."""
        return {name: getattr(self, name) for name in _COLUMNS} | {"seq": np.array(self.seq)}

    def restore(self, arrays: Arrays) -> None:
        self._buffers = {name: arrays[name] for name in _COLUMNS}
        vars(self).update(self._buffers)
        self.seq = self.valid_from = int(arrays["seq"])
        self.size, self.dead = len(self.alive), int(np.count_nonzero(~self.alive))
        self._numbers = {number: at for at, number in enumerate(self.source_id.tolist())}
        self._count_sources()

    def view(self, tx: Transaction) -> Self:
        """A snapshot for one search, without the rows that are newer than `tx`."""
        view = copy.copy(self)
        if tx.seq < self.seq:
            view.seq, view.size = tx.seq, int(self.ids.searchsorted(tx.seq, "right"))
            for name in (*_BY_ROW, "alive"):
                setattr(view, name, getattr(self, name)[: view.size])
            view.dead = view.size - int(np.count_nonzero(view.alive))
            count = self.vector_seq.searchsorted(tx.seq, "right")
            view.embedded, view.vector_seq = self.embedded[:count], self.vector_seq[:count]
        return view

    def locate(self, ids: Ints) -> tuple[Ints, Mask]:
        """The row of each id, and whether it is a live passage of this scope."""
        rows, present = locate(self.ids, ids)
        return rows, present & self.alive[rows] if self.size else present

    def rows_of(self, ids: Sequence[int] | Ints) -> Ints:
        rows, live = self.locate(np.asarray(ids, dtype=np.int64))
        return rows[live]

    def rows_in(self, sources: Ints) -> Ints:
        """The live rows of a few sources, in order."""
        found = [NO_ROWS]
        for source, first, last in zip(sources, self._first_row[sources], self._newest_row[sources] + 1, strict=True):
            found.append(first + np.flatnonzero((self.source[first:last] == source) & self.alive[first:last]))
        return np.sort(np.concatenate(found))

    def count_after(self, number: int) -> int:
        return self.size - int(self.ids.searchsorted(number, "right"))

    def previous(self, rows: Any) -> Any:
        """The row before each in the same document or conversation, or -1."""
        return self._step(self._previous, rows)

    def following(self, rows: Any) -> Any:
        return self._step(self._following, rows)

    def neighbours(self, rows: Ints, reach: int) -> Ints:
        """A matrix with one line for each offset: the row at that offset from each of `rows`, or -1."""
        steps = []
        for links in (self._previous, self._following):
            step = rows
            for _ in range(reach):
                steps.append(step := self._step(links, step))
        return np.array(steps)

    def has_vector(self, rows: Ints) -> Mask:
        return self.slot[rows] < len(self.embedded)

    def _count_sources(self) -> None:
        self.characters, self.sources = int(self.source_length.sum()), int(np.count_nonzero(self.source_length))

    def _step(self, links: Ints, rows: Any) -> Any:
        led = links[rows]
        return np.where((rows >= 0) & (led < self.size), led, -1)

    def _extend(self, columns: dict[str, Any]) -> None:
        for name, values in columns.items():
            used = len(column := getattr(self, name))
            self._buffers[name] = appended(self._buffers.get(name, column), used, values)
            setattr(self, name, self._buffers[name][: used + len(values)])

    def _append(self, new: list[Row]) -> None:
        ids, part_ids, source_ids, lengths, times, expiries, kinds, roles, speakers = zip(*new, strict=True)
        met = [number for number in dict.fromkeys(source_ids) if number not in self._numbers]
        self._numbers.update({number: at for at, number in enumerate(met, len(self._numbers))})
        unknown = {"source_id": met, "_first_row": np.full(len(met), _PENDING), "_last_row": np.full(len(met), -1)}
        self._extend(dict.fromkeys(_BY_SOURCE, np.zeros(len(met))) | unknown)
        if others := [name for name in dict.fromkeys(speakers) if name not in self.speakers]:
            self.speakers = self.speakers | {name: at for at, name in enumerate(others, len(self.speakers))}
        sources, kind = np.array([self._numbers[one] for one in source_ids]), [KINDS.index(one) for one in kinds]
        self._extend(
            {"ids": ids, "part": part_ids, "source": sources, "length": lengths, "time": times, "expires": expiries}
            | {"kind": kind, "role": [ROLES.index(role) for role in roles], "alive": np.ones(len(new))}
            | {"speaker": [self.speakers[name] for name in speakers], "slot": np.full(len(new), _PENDING)}
            | dict.fromkeys(("place", *_LINKS), np.full(len(new), -1))
        )
        rows, self.size = np.arange(self.size, self.size + len(new)), self.size + len(new)
        np.minimum.at(self._first_row, sources, rows)
        np.maximum.at(self._newest_row, sources, rows)
        np.add.at(self.source_length, sources, np.array(lengths))
        self.source_kind[sources], self.source_time[sources] = kind, times

    def _drop(self, rows: Ints) -> None:
        self._buffers["alive"] = self._buffers["alive"].copy()  # Copy it, so that open views do not change.
        self.alive = self._buffers["alive"][: self.size]
        self.alive[rows] = False
        self.dead += len(rows)
        np.subtract.at(self.source_length, self.source[rows], self.length[rows])

    def _link(self, tx: Transaction, gone: Ints, new: Ints) -> None:
        """Link new rows to their neighbours, and relink the sources that were edited in the middle."""
        changed = np.concatenate([gone, new])
        documents = changed[self.kind[changed] == KINDS.index("document")]
        placed = pieces.of_parts(tx, distinct(self.part[documents]).tolist())
        piece_ids, piece_parts, starts = np.array([one[:3] for one in placed], dtype=np.int64).reshape(-1, 3).T
        pieced = distinct(self.source[documents[is_in(self.part[documents], piece_parts)]])
        self._last_row[self.source[gone]] = self._last_row[pieced] = -1
        mended = distinct(pieced, self.source[gone[self.kind[gone] != KINDS.index("document")]])
        rows = distinct(new, self.rows_in(mended)) if len(mended) else new
        rows = rows[self.role[rows] != ROLES.index("summary")]
        # Within a source the order of ids is reading order, or in a long document within each of its pieces.
        offsets, long = np.zeros_like(rows), is_in(self.source[rows], pieced)
        offsets[long] = starts[piece_ids.searchsorted(self.ids[rows[long]]) - 1]
        self.time[rows[long]] = self.source_time[self.source[rows[long]]]
        self._chain(rows[np.lexsort((offsets, self.source[rows]))])

    def _chain(self, rows: Ints) -> None:
        """Link rows, sorted by source and reading order, after the last row of their source."""
        sources, steps = self.source[rows], np.arange(len(rows))
        opens = np.diff(sources, prepend=-1) != 0
        closes, last = np.roll(opens, -1), self._last_row[sources]
        before = np.where(opens, last, np.roll(rows, 1))
        self.place[rows] = steps - np.maximum.accumulate(steps * opens) + np.where(last < 0, 0, self.place[last] + 1)
        self._previous[rows], self._following[rows[closes]] = before, -1
        self._following[before[before >= 0]] = rows[before >= 0]
        self._last_row[sources[closes]] = rows[closes]

    def _note_vectors(self, numbered: list[tuple[int, int]]) -> None:
        seqs, ids = np.array(numbered, dtype=np.int64).reshape(-1, 2).T
        order = seqs.argsort()
        rows = self.ids.searchsorted(ids[order])
        self.slot[rows] = len(self.embedded) + np.arange(len(rows))
        self._extend({"embedded": rows, "vector_seq": seqs[order]})
        waiting = (self.slot[self._first_pending :] == _PENDING) & self.alive[self._first_pending :]
        self._first_pending += int(waiting.argmax()) if waiting.any() else len(waiting)
