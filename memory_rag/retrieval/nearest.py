"""The rows that are closest to a vector: all scored exactly, or those that Chroma and the sketch put forward."""

import numpy as np
from numpy.typing import NDArray

from memory_rag.store.indexes.arrays import NO_ROWS, Floats, Ints, Mask, best, distinct, is_in
from memory_rag.store.indexes.catalog import Catalog
from memory_rag.store.ledger.transactions import Transaction
from memory_rag.store.store import Store

NARROW = 2_000
"""When no more vectors than this pass the filters, scoring them all is quicker than asking Chroma."""

SMALL = 20_000 * 384
"""The same holds for a whole scope whose vectors have no more numbers than this, since they stay in memory."""

_OVERFETCH_LIMIT = 1_000
_BESIDE_CHROMA, _IN_DOUBT, _ALONE = (150, 600), (1_000, 6_000), (1_500, 4_000)
"""How many rows the sketch puts forward, and among how many of its closest it chooses them."""
_ALONE_AMONG = 850_000
"""Past so many vectors, the list that the sketch alone puts forward grows with them."""
_LONG_TAIL = 2_000
_CHECKED = 10
_SAMPLE = 4_096


def nearest(store: Store, tx: Transaction, catalog: Catalog, allowed: Mask, vector: Floats, depth: int) -> Ints:
    """Best first. Raises IndexFailedError while a Chroma server is down."""
    count = len(catalog) if allowed is catalog.alive else int(np.count_nonzero(allowed))
    is_shared, scored = catalog.partition == "shared", min(count, len(catalog.embedded))
    if is_shared:  # Whoever names a Chroma server wants the vectors held there.
        is_small = len(catalog.embedded) * len(vector) <= SMALL and store.vectors is store.embedded
    else:
        is_small = scored * len(vector) <= SMALL
    if is_small or scored <= NARROW:
        rows = catalog.embedded[allowed[catalog.embedded]]
        return best(rows, catalog.cosines(tx, rows, vector), depth)
    in_graph = _from_chroma(store, tx, catalog, allowed, vector, depth, count) if is_shared else NO_ROWS
    distances = catalog.sketch.distances(tx, catalog.vector_seq, vector)
    unsketched = catalog.embedded[(blank := catalog.sketch.blank)[blank < len(catalog.embedded)]]
    alone = tuple(length * max(scored, _ALONE_AMONG) // _ALONE_AMONG for length in _ALONE)
    for wanted, among in (_BESIDE_CHROMA, _IN_DOUBT) if len(in_graph) else (alone,):
        slots = _from_sketch(catalog, allowed, distances, max(among, depth))
        if len(slots) > max(wanted, depth):
            slots = best(slots, catalog.sketch.likeness(slots, vector), max(wanted, depth))
        rows = distinct(in_graph, catalog.embedded[slots], unsketched[allowed[unsketched]])
        rows = best(rows, catalog.cosines(tx, rows, vector), depth)
        if is_in(rows[:_CHECKED], in_graph).all():  # Otherwise the graph has lost its way, and may have missed more.
            break
    return rows


def _from_chroma(
    store: Store, tx: Transaction, catalog: Catalog, allowed: Mask, vector: Floats, depth: int, count: int
) -> Ints:
    """With the rows that it does not have yet; or none, if it is of little use just now."""
    # Chroma's own filters are slow, so ask for enough that `depth` are likely to pass ours.
    wanted = depth * len(catalog) // count
    is_usable = wanted <= max(_OVERFETCH_LIMIT, depth) and store.vectors.is_ready()
    found = store.vectors.nearest(tx, vector, wanted) if is_usable else None
    if found is None:
        return NO_ROWS
    rows, newer = (
        catalog.rows_of(found.ids),
        catalog.embedded[catalog.vector_seq.searchsorted(found.applied, "right") :],
    )
    rows = rows[allowed[rows] & catalog.has_vector(rows)]
    if len(rows) < depth // 2 or len(newer) > _LONG_TAIL:
        return NO_ROWS
    return np.concatenate([rows, newer[allowed[newer]]])


def _from_sketch(catalog: Catalog, allowed: Mask, distances: NDArray[np.uint16], wanted: int) -> Ints:
    stride = max(len(distances) // _SAMPLE, 1)
    sample, rank = np.sort(distances[::stride], kind="stable"), 2 * wanted // stride + 2
    while True:  # A sample says how far to look, which is much quicker than sorting all.
        slots = np.flatnonzero(distances <= (sample[rank] if rank < len(sample) else distances.max()))
        slots = slots[allowed[catalog.embedded[slots]]]
        if len(slots) >= wanted or rank >= len(sample):
            return slots[distances[slots].argsort(kind="stable")[:wanted]]
        rank *= 4
