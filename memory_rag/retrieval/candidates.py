"""The pool of passages worth ranking, with the keyword and vector evidence for each."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from memory_rag.retrieval import bm25
from memory_rag.store.catalog import KINDS, Catalog, Floats, Ints, Mask
from memory_rag.store.index_folder import IndexFailedError
from memory_rag.store.ledger import Transaction
from memory_rag.store.scopes import Shelf
from memory_rag.store.store import Store, View

DEPTH = 50
"""Candidates taken from each kind of evidence."""

NARROW = 2_000
"""Up to this many vectors, scoring them all is quicker than asking Chroma."""

_OVERFETCH_LIMIT = 1_000
_FACTS = 500


@dataclass
class Pool:
    """The candidates of one catalog. `cosine` has a value for every row: NaN where none was computed."""

    catalog: Catalog
    allowed: Mask
    rows: Ints
    words: bm25.Matches
    cosine: Floats
    degraded: str | None = None


def gather(
    store: Store,
    view: View,
    allowed: list[Mask],
    terms: Mapping[str, float],
    vectors: Mapping[Shelf, Floats],
    depth: int,
    period: tuple[int, int] | None,
) -> list[Pool]:
    pools = []
    for catalog, mask, words in zip(view.catalogs, allowed, bm25.match(view.catalogs, terms), strict=True):
        pool = Pool(catalog, mask, catalog.ids[:0], words, np.full(len(catalog), np.nan, dtype=np.float32))
        vector = vectors.get(catalog.shelf)
        matched = np.flatnonzero((words.passage > 0) & mask)
        with_source = words.passage[matched] + 0.5 * words.source[catalog.source[matched]]
        found = [best(matched, with_source, depth)]
        if vector is not None:
            found.append(_nearest(store, view.tx, pool, vector, depth))
        if catalog.shelf == "private":
            facts = np.flatnonzero((catalog.kind == KINDS.index("fact")) & mask)[-_FACTS:]
            found.append(facts if vector is not None else facts[words.passage[facts] > 0])
            if period:
                then = np.flatnonzero((catalog.time >= period[0]) & (catalog.time < period[1]) & mask)
                found.append(best(then, words.passage[then], 4 * depth))
        seeds = np.concatenate(found)
        reach = 2 if catalog.shelf == "private" else 1  # A subject runs on over more turns than passages.
        around = np.unique(np.concatenate([seeds, *catalog.neighbours(seeds, reach)]))
        pool.rows = around[(around >= 0) & mask[around]]
        if vector is not None:
            _score(view.tx, pool, pool.rows, vector)
        pools.append(pool)
    return pools


def best(rows: Ints, scores: Floats, count: int) -> Ints:
    """The `count` rows with the highest scores, in no order. Of equals, the newest are taken."""
    if len(rows) <= count:
        return rows
    lowest = np.partition(scores, -count)[-count]
    above = rows[scores > lowest]
    return np.concatenate([above, np.sort(rows[scores == lowest])[len(above) - count :]])


def _nearest(store: Store, tx: Transaction, pool: Pool, vector: Floats, depth: int) -> Ints:
    """The closest rows: Chroma's and those that it does not have yet, or all rows scored exactly."""
    catalog = pool.catalog
    usable = pool.allowed & (catalog.vector_seq > 0)
    count = int(np.count_nonzero(usable))
    rows = None
    if count > NARROW:
        # Chroma's own filters are slow, so ask for enough that `depth` are likely to pass ours.
        wanted = depth * max(store.shelf_size(tx, catalog), count) // count
        try:
            nearest = (
                store.vectors[catalog.shelf].nearest(tx, vector, wanted)
                if wanted <= max(_OVERFETCH_LIMIT, depth)
                else None
            )
        except IndexFailedError as error:
            pool.degraded = f"{error}, so passages were found by keyword only."
            return catalog.ids[:0]
        if nearest is not None:
            indexed = catalog.rows_of(nearest.ids)
            indexed = indexed[usable[indexed]]
            if len(indexed) >= depth // 2:
                rows = np.union1d(indexed, np.flatnonzero(usable & (catalog.vector_seq > nearest.applied)))
    rows = np.flatnonzero(usable) if rows is None else rows
    _score(tx, pool, rows, vector)
    return best(rows, pool.cosine[rows], depth)


def _score(tx: Transaction, pool: Pool, rows: Ints, vector: Floats) -> None:
    rows = rows[np.isnan(pool.cosine[rows]) & (pool.catalog.vector_seq[rows] > 0)]
    pool.cosine[rows] = pool.catalog.cosines(tx, rows, vector)
