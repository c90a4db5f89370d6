"""Checking a store by real queries, since a damaged index can still report the right count."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

import numpy as np

from memory_rag.errors import StoreError
from memory_rag.records import Diagnosis
from memory_rag.store.indexes.index_folder import IndexFolder
from memory_rag.store.ledger import passages, vectors
from memory_rag.store.ledger.transactions import Transaction
from memory_rag.store.scopes import PARTITIONS, Partition
from memory_rag.store.store import Store
from memory_rag.text import words

Item = TypeVar("Item")

_REMEDY = "Rebuild it: memory-rag doctor --repair"
_SAMPLE = 300
_NEAREST = 50
_TOLERATED_MISSES = 0.02  # Chroma's search is approximate.


def examine(store: Store, *, repair: bool) -> Diagnosis:
    try:
        problems = store.ledger.problems()
    except StoreError as error:
        store.ledger.check_open()
        problems = [str(error)]
    if problems:  # The indexes may hold the last trace of what the ledger lost, so they stay as they are.
        return Diagnosis(problems=problems, repaired=[])
    repaired = []
    if repair:
        if store.read_only:
            raise StoreError(f"The store in {store.folder} is read-only, so it cannot be repaired.")
        # Every index is rebuilt unopened: one with damaged bytes could crash the process that tested it.
        store.forget_catalogs()
        for index in store.indexes():
            index.discard()
            index.catch_up()
            repaired.append(f"Rebuilt the {index.name} from the ledger.")
    for index in store.indexes() if not store.read_only else ():
        if isinstance(index, IndexFolder) and (state := index.state()) and state.dirty and index.is_unsound():
            index.catch_up()  # As the next write would: an interrupted write is no damage.
            repaired.append(f"Rebuilt the {index.name}, whose last write was interrupted.")
    for partition in PARTITIONS:
        if not store.read_only and store.keywords[partition].is_of_another_version():
            store.keywords[partition].catch_up()  # As the next search would.
        problems += _problems(store, partition)
    return Diagnosis(problems=list(dict.fromkeys(problems)), repaired=repaired)


def _problems(store: Store, partition: Partition) -> Iterator[str]:
    for index, probe in ((store.keywords[partition], _probe_keywords), (store.vectors[partition], _probe_vectors)):
        try:
            if isinstance(index, IndexFolder) and index.is_unsound():
                yield f"The {index.name} is incomplete or out of date. {_REMEDY}"
            elif problem := probe(store, partition):
                yield f"The {index.name} {problem}. {_REMEDY}"
        except StoreError as error:
            yield f"{error}."


def _probe_keywords(store: Store, partition: Partition) -> str | None:
    index = store.keywords[partition]
    index.close()
    snapshot = index.snapshot()
    with store.ledger.read() as tx:
        sample = passages.with_ids(tx, _spread(passages.ids_in_partition(tx, partition, snapshot.applied)))
    missed = 0
    for stored in sample:
        if term := max(words.terms(stored.passage.indexed_text), key=len, default=None):
            missed += stored.id not in snapshot.postings(stored.scope, term)[0]
    return f"does not find {missed} of {len(sample)} sampled passages by their words" if missed else None


def _probe_vectors(store: Store, partition: Partition) -> str | None:
    missed = asked = 0
    with store.ledger.read() as tx:
        for entry in vectors.with_numbers(tx, _spread(vectors.numbers_in_partition(tx, partition))):
            nearest = store.vectors[partition].nearest(tx, vectors.to_matrix([entry.data])[0], _NEAREST)
            if nearest is None or entry.seq > nearest.applied:
                break
            asked += 1
            missed += entry.passage_id not in nearest.ids and not _has_twin(tx, entry, nearest.ids)
    failing = missed > _TOLERATED_MISSES * asked
    return f"does not find {missed} of {asked} sampled passages by their own vectors" if failing else None


def _has_twin(tx: Transaction, entry: vectors.Entry, ids: list[int]) -> bool:
    """Whether the same text is stored so often that its copies fill the result."""
    found = list(vectors.of_passages(tx, ids).values())
    return bool(found) and bool(np.max(vectors.to_matrix(found) @ vectors.to_matrix([entry.data])[0]) > 0.9999)


def _spread(items: Sequence[Item]) -> Sequence[Item]:
    return items[:: max(1, -(-len(items) // _SAMPLE))]
