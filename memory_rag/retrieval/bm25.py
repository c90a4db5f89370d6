"""BM25 for passages and for their whole sources, with statistics from the caller's scopes alone."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from memory_rag.store.catalog import Catalog, Floats, Ints
from memory_rag.text.words import is_distinctive

K1, B = 0.9, 0.4
SOURCE_K1, SOURCE_B = 1.2, 0.75

_RARE = 0.02


@dataclass
class Matches:
    """Keyword evidence for the rows of one catalog."""

    passage: Floats
    source: Floats
    """By source number."""
    coverage: Floats
    """The share of the query's terms that a row holds, weighted by their rarity."""
    exact: Ints
    """The rows that hold a rare code from the query, or a rare word in another script."""


def match(catalogs: Sequence[Catalog], terms: Mapping[str, float]) -> list[Matches]:
    """Score the catalogs as one collection. `terms` gives each query term's weight."""
    passages = sum(map(len, catalogs))
    sources = sum(int(np.count_nonzero(catalog.source_length)) for catalog in catalogs)
    characters = sum(float(catalog.source_length.sum()) for catalog in catalogs)
    results = [
        Matches(_zeros(len(catalog)), _zeros(len(catalog.source_length)), _zeros(len(catalog)), catalog.ids[:0])
        for catalog in catalogs
    ]
    total = 0.0
    for term, weight in terms.items():
        postings = [catalog.postings(term) for catalog in catalogs]
        frequency = sum(len(rows) for rows, _ in postings)
        idf = weight * _idf(frequency, passages)
        total += idf
        if not frequency:
            continue
        by_source = [np.bincount(c.source[rows], counts) for c, (rows, counts) in zip(catalogs, postings, strict=True)]
        source_idf = weight * _idf(sum(map(np.count_nonzero, by_source)), sources)
        rare = is_distinctive(term) and frequency <= max(5, _RARE * passages)
        for catalog, result, (rows, counts), summed in zip(catalogs, results, postings, by_source, strict=True):
            result.passage[rows] += idf * _saturated(counts, catalog.length[rows], characters / passages, K1, B)
            result.coverage[rows] += idf
            holders = np.flatnonzero(summed)
            lengths = catalog.source_length[holders]
            result.source[holders] += source_idf * _saturated(
                summed[holders], lengths, characters / sources, SOURCE_K1, SOURCE_B
            )
            if rare:
                result.exact = np.concatenate([result.exact, rows])
    for result in results:
        result.coverage /= total or 1.0
    return results


def _idf(frequency: int, count: int) -> float:
    return math.log(1 + (count - frequency + 0.5) / (frequency + 0.5))


def _saturated(counts: Ints | Floats, lengths: Ints | Floats, average: float, k1: float, b: float) -> Floats:
    return (counts / (counts + (k1 * (1 - b) + (k1 * b / average) * lengths))).astype(np.float32)


def _zeros(count: int) -> Floats:
    return np.zeros(count, dtype=np.float32)
