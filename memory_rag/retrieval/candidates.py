"""The second stage: the passages worth ranking, with the keyword and vector evidence for each."""

import functools
import os
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

import numpy as np

from memory_rag.retrieval import bm25, naming, wording
from memory_rag.retrieval.intent import Intent
from memory_rag.store.indexes.catalog import KINDS, Catalog, Floats, Ints, Mask
from memory_rag.store.indexes.index_folder import IndexFailedError
from memory_rag.store.ledger.transactions import Transaction
from memory_rag.store.store import Store, View

DEPTH = 50
"""Candidates taken from each kind of evidence."""

NARROW = 2_000
"""Up to this many vectors, scoring them all is quicker than asking Chroma."""

_OVERFETCH_LIMIT = 1_000
_FACTS = 500
_NAMED = 0.9
_WITH_NEIGHBOURS = 5  # Of a document's candidates, only the best fifth match well enough to bring their neighbours in.

Result = TypeVar("Result")


@dataclass
class Pool:
    """The candidates of one catalog. `cosine` has a value for every row: NaN where none was computed."""

    catalog: Catalog
    allowed: Mask
    rows: Ints
    words: bm25.Matches
    named: naming.Named
    cosine: Floats
    degraded: str | None = None

    def widened(self, tx: Transaction, rows: Ints, intent: Intent) -> "Pool":
        """With these rows too, as far as the filters let them through."""
        rows = np.union1d(self.rows, rows[self.allowed[rows]])
        if intent.meaning and not self.degraded:
            _score(tx, self.catalog, self.cosine, rows, intent.meaning.vectors[self.catalog.partition])
        return replace(self, rows=rows)


class _ByMeaning(NamedTuple):
    rows: Ints
    cosine: Floats
    degraded: str | None = None


def gather(store: Store, view: View, intent: Intent, depth: int) -> list[Pool]:
    """A pool for each scope that has candidates: the best by words, the best by meaning, and their neighbours."""
    searched = [(catalog, intent.query.allowed(view.tx, catalog)) for catalog in view.catalogs]
    terms, vectors, depth = intent.terms, intent.meaning.vectors if intent.meaning else {}, max(depth, DEPTH)

    def by_words() -> list[tuple[bm25.Matches, naming.Named, Ints]]:
        matches = bm25.match(view.catalogs, wording.families(view.catalogs, intent), intent.subject)
        return [
            (
                words,
                named := naming.named(catalog, words, intent),
                _best_worded(catalog, mask, words, named, depth, intent.lists_sources),
            )
            for (catalog, mask), words in zip(searched, matches, strict=True)
        ]

    # Chroma answers without Python's lock, so the words are matched meanwhile.
    with in_parallel(
        by_words, worthwhile=bool(vectors and terms) and max(map(len, view.catalogs), default=0) > NARROW
    ) as worded:
        meant = [
            _nearest(store, view.tx, catalog, mask, vectors.get(catalog.partition), depth) for catalog, mask in searched
        ]
        found = worded()
    pools = []
    for (catalog, mask), (words, named, by_word), by_meaning in zip(searched, found, meant, strict=True):
        vector = vectors.get(catalog.partition)
        by_name = _in_named(view.tx, catalog, mask, named, by_meaning.cosine, vector, depth)
        # In a conversation a subject runs on for longer, so neighbours reach further.
        if catalog.partition == "private":
            facts = np.flatnonzero((catalog.kind == KINDS.index("fact")) & mask)[-_FACTS:]
            facts = facts if vector is not None else facts[words.passage[facts] > 0]
            seeds = np.concatenate([by_word, by_meaning.rows, facts, _pointed_at(catalog, mask, words, intent, depth)])
            near = catalog.neighbours(seeds, 2)
        else:
            seeds = np.concatenate([by_word, by_meaning.rows])
            leading = depth // _WITH_NEIGHBOURS
            near = catalog.neighbours(np.concatenate([by_word[:leading], by_meaning.rows[:leading]]), 1)
        around = np.unique(np.concatenate([seeds, by_name, *near]))
        rows = around[(around >= 0) & mask[around]]
        if vector is not None:
            _score(view.tx, catalog, by_meaning.cosine, rows, vector)
        pools.append(Pool(catalog, mask, rows, words, named, by_meaning.cosine, by_meaning.degraded))
    return pools


def best(rows: Ints, scores: Floats, count: int) -> Ints:
    """The `count` rows with the highest scores, best first. Of equals, the newest go first."""
    if len(rows) > count:
        high = scores >= np.partition(scores, -count)[-count]
        rows, scores = rows[high], scores[high]
    return rows[np.lexsort((-rows, -scores))[:count]]


def _best_worded(
    catalog: Catalog, mask: Mask, words: bm25.Matches, named: naming.Named, depth: int, each_source: bool
) -> Ints:
    matched = np.flatnonzero((words.passage > 0) & mask)
    if each_source:
        matched = best(matched, words.passage[matched], len(matched))
        matched = matched[np.unique(catalog.source[matched], return_index=True)[1]]
    by_source = 0.5 * words.source + named.share * words.passage.max(initial=0)
    return best(matched, words.passage[matched] + by_source[catalog.source[matched]], depth)


def _in_named(
    tx: Transaction,
    catalog: Catalog,
    mask: Mask,
    named: naming.Named,
    cosine: Floats,
    vector: Floats | None,
    depth: int,
) -> Ints:
    """The closest rows of the documents that the query names. Those of their look-alikes may all be closer."""
    if vector is None or len(chosen := np.flatnonzero(named.share > _NAMED)) not in range(1, 4):
        return catalog.ids[:0]
    rows = np.flatnonzero(np.isin(catalog.source, chosen) & mask & (catalog.vector_seq > 0))[: 2 * NARROW]
    _score(tx, catalog, cosine, rows, vector)
    return best(rows, cosine[rows], depth // 2)


def _pointed_at(catalog: Catalog, mask: Mask, words: bm25.Matches, intent: Intent, depth: int) -> Ints:
    if not (intent.period or intent.no_subject):
        return catalog.ids[:0]
    rows = np.flatnonzero(mask)
    rows = rows[intent.points_at(catalog, rows)]
    return best(rows, words.passage[rows], 4 * depth)


def _nearest(
    store: Store, tx: Transaction, catalog: Catalog, mask: Mask, vector: Floats | None, depth: int
) -> _ByMeaning:
    """The closest rows: Chroma's and those that it does not have yet, or all rows scored exactly."""
    cosine = np.full(len(catalog), np.nan, dtype=np.float32)
    if vector is None:
        return _ByMeaning(catalog.ids[:0], cosine)
    usable = mask & (catalog.vector_seq > 0)
    count = int(np.count_nonzero(usable))
    rows = None
    if count > NARROW:
        # Chroma's own filters are slow, so ask for enough that `depth` are likely to pass ours.
        wanted = depth * max(store.partition_size(tx, catalog), count) // count
        try:
            nearest = (
                store.vectors[catalog.partition].nearest(tx, vector, wanted)
                if wanted <= max(_OVERFETCH_LIMIT, depth)
                else None
            )
        except IndexFailedError as error:
            return _ByMeaning(catalog.ids[:0], cosine, f"{error}, so passages were found by keyword only.")
        if nearest is not None:
            indexed = catalog.rows_of(nearest.ids)
            indexed = indexed[usable[indexed]]
            if len(indexed) >= depth // 2:
                rows = np.union1d(indexed, np.flatnonzero(usable & (catalog.vector_seq > nearest.applied)))
    rows = np.flatnonzero(usable) if rows is None else rows
    _score(tx, catalog, cosine, rows, vector)
    return _ByMeaning(best(rows, cosine[rows], depth), cosine)


def _score(tx: Transaction, catalog: Catalog, cosine: Floats, rows: Ints, vector: Floats) -> None:
    rows = rows[np.isnan(cosine[rows]) & (catalog.vector_seq[rows] > 0)]
    cosine[rows] = catalog.cosines(tx, rows, vector)


@contextmanager
def in_parallel(work: Callable[[], Result], *, worthwhile: bool) -> Iterator[Callable[[], Result]]:
    """Gives a function for the work's result, which does the work itself if no thread has begun it.

    The work does not outlive the block.
    """
    outcome: Future[Result] = Future()

    def run() -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(work())
            except BaseException as error:  # noqa: BLE001  (raised again in the caller's thread)
                outcome.set_exception(error)

    if worthwhile:
        with suppress(RuntimeError):  # The process is at its limit of threads, or Python is shutting down.
            _helpers(os.getpid()).submit(run)
    try:
        yield lambda: work() if outcome.cancel() else outcome.result()
    finally:
        if not outcome.cancel():
            outcome.exception()


@functools.cache
def _helpers(process: int) -> ThreadPoolExecutor:
    """Kept, since starting a thread costs half of what it saves. Threads do not survive a fork."""
    return ThreadPoolExecutor(thread_name_prefix="memory-rag")
