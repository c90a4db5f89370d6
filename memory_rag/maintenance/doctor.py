"""Checking a store by real queries, since a damaged index can still report the right count."""

import functools
from collections.abc import Iterator, Sequence
from typing import TypeVar

import numpy as np

from memory_rag.errors import StoreError
from memory_rag.language import words
from memory_rag.records import Diagnosis
from memory_rag.retrieval.candidates import DEPTH
from memory_rag.retrieval.nearest import nearest
from memory_rag.store.indexes.common_terms import unpacked
from memory_rag.store.indexes.index_folder import IndexFolder
from memory_rag.store.indexes.keyword_index import KeywordIndex
from memory_rag.store.ledger import passages, vectors
from memory_rag.store.scopes import SHARED
from memory_rag.store.store import Index, Store

Item = TypeVar("Item")

_REMEDY = "Rebuild it: memory-rag doctor --repair"
_SAMPLE = 300
_NEAREST = 50
_TOLERATED_MISSES = 0.1  # Chroma's search is approximate, and the binary vectors of sketch.py make up for it.
_TWIN = 0.95
_QUERIES, _TOP, _LEAST_RECALL = 50, 10, 0.8
_PAGE = 10_000


def examine(store: Store, *, repair: bool) -> Diagnosis:
    try:
        problems = store.ledger.problems()
    except StoreError as error:
        store.ledger.check_open()
        problems = [str(error)]
    if problems:  # The indexes may hold the last trace of what the ledger lost, so they stay as they are.
        return Diagnosis(problems=problems, repaired=[])
    if repair and store.read_only:
        raise StoreError(f"The store in {store.folder} is read-only, so it cannot be repaired.")
    if repair:
        store.forget_catalogs()
    repaired = []
    for index in store.every_index():
        if not store.read_only and (done := _mended(index, repair=repair)):
            repaired.append(done)
        problems += _problems(store, index)
    recall = None if problems else _recall(store)
    if recall is not None and recall < _LEAST_RECALL:
        problems.append(f"Vector search finds only {recall:.0%} of the closest passages. {_REMEDY}")
    return Diagnosis(problems=list(dict.fromkeys(problems)), repaired=list(dict.fromkeys(repaired)), recall=recall)


def _mended(index: Index, *, repair: bool) -> str | None:
    if repair:  # It is rebuilt unopened: one with damaged bytes could crash the process that tested it.
        index.discard()
        index.catch_up()
        return f"Rebuilt the {index.name} from the ledger."
    if isinstance(index, IndexFolder) and (state := index.state()) and state.dirty:
        index.catch_up()  # As later writes would: an interrupted write is no damage.
        return f"Rebuilt the {index.name}, whose last write was interrupted."
    if isinstance(index, KeywordIndex) and index.is_of_another_version():
        index.catch_up()  # As the next search would.
    return None


def _problems(store: Store, index: Index) -> Iterator[str]:
    try:
        if isinstance(index, IndexFolder) and index.is_unsound():
            yield f"The {index.name} is incomplete or out of date. {_REMEDY}"
        elif problem := _probe(store, index):
            yield f"The {index.name} {problem}. {_REMEDY}"
    except StoreError as error:
        yield f"{error}."


def _probe(store: Store, index: Index) -> str | None:
    if isinstance(index, KeywordIndex):
        return _probe_keywords(store, index)
    return _probe_vectors(store) if index is store.vectors else None


def _probe_keywords(store: Store, index: KeywordIndex) -> str | None:
    index.close()
    snapshot = index.snapshot()
    with store.ledger.read() as tx:
        sample = passages.with_ids(tx, _spread(passages.ids_in_scope(tx, index.scope, snapshot.applied)))
    missed = 0
    for stored in sample:
        if term := max(words.terms(stored.passage.indexed_text), key=len, default=None):
            missed += stored.id not in unpacked(snapshot.postings(term, stored.id - 1))[0]
    index.close()
    return f"does not find {missed} of {len(sample)} sampled passages by their words" if missed else None


def _probe_vectors(store: Store) -> str | None:
    """Near-identical passages may fill the result, and no rebuilding would change that, so one of those will do."""
    missed = asked = 0
    with store.ledger.read() as tx:
        sample = vectors.of_passages(tx, _spread(passages.ids_in_scope(tx, SHARED, tx.seq)))
        for number, data in sample.items():
            found = store.vectors.nearest(tx, vector := vectors.to_matrix([data])[0], _NEAREST)
            if found is None or vectors.number_of(tx, number) > found.applied:
                continue
            asked += 1
            others = [] if number in found.ids else list(vectors.of_passages(tx, found.ids).values())
            missed += number not in found.ids and not (others and np.max(vectors.to_matrix(others) @ vector) > _TWIN)
    failing = missed > _TOLERATED_MISSES * asked
    return f"does not find {missed} of {asked} sampled passages by their own vectors" if failing else None


def _recall(store: Store) -> float | None:
    """The share of the ten closest shared passages that vector search finds, against scoring them all.

    Each query lies between two stored vectors. Half start from those least like the rest, which a graph loses first.
    """
    with store.view([SHARED], keywords=False) as view:
        tx, recorded = view.tx, vectors.active(view.tx)
        if not (view.catalogs and recorded and recorded.size):
            return None
        (catalog,), size = view.catalogs, recorded.size
        if not len(slots := np.flatnonzero(catalog.alive[catalog.embedded])):
            return None
        read = functools.partial(catalog.sketch.matrix, tx, catalog.vector_seq, size=size)
        pages = np.array_split(slots, len(slots) // _PAGE + 1)
        sample = read(np.random.default_rng(0).choice(slots, 3 * _QUERIES))
        likeness = np.concatenate([read(page) @ sample.mean(axis=0) for page in pages])
        odd = read(np.resize(slots[likeness.argsort()[: _QUERIES // 2]], _QUERIES // 2))
        queries = np.vstack([odd, sample[: _QUERIES // 2]]) + sample[-_QUERIES:] / 2
        exact = np.zeros((0, _QUERIES), dtype=np.float32)
        for page in pages:
            exact = np.sort(np.vstack([exact, read(page) @ queries.T]), axis=0)[-_TOP:]
        found = 0
        for query, least in zip(queries, exact[0], strict=True):
            rows = nearest(store, tx, catalog, catalog.alive, query, DEPTH)[:_TOP]
            found += int(np.count_nonzero(catalog.cosines(tx, rows, query) >= least - 1e-5))
    return found / exact.size


def _spread(items: Sequence[Item]) -> Sequence[Item]:
    return items[:: max(1, -(-len(items) // _SAMPLE))]
