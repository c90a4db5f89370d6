"""BM25 for passages and for their whole sources, with statistics from the caller's scopes alone."""

import math
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field

import numpy as np

from memory_rag.store.indexes.catalog import KINDS, Catalog, Floats, Ints, Mask
from memory_rag.text.words import is_distinctive

K1, B = 0.9, 0.4
SOURCE_K1, SOURCE_B = 1.2, 0.75

_RARE = 0.02
_EXCHANGE = np.array([1.0, 0.6, 0.4, 0.4, 0.25], dtype=np.float32)
"""What a word counts for in a turn itself, in the two before it, and in the two after it."""


@dataclass
class Matches:
    """Keyword evidence for the rows of one catalog."""

    passage: Floats
    source: Floats
    """By source number."""
    coverage: Floats
    """The share of the query's terms that a row holds, weighted by their rarity."""
    on_subject: Mask
    """The rows that hold a word of the query's subject."""
    exact: Ints
    """The rows that hold a rare code from the query, or a rare word in another script."""
    postings: dict[str, tuple[float, Ints, Ints]] = field(default_factory=dict)
    """For each term: its weight in messages, the rows that hold it, and how often each does."""


def match(catalogs: Sequence[Catalog], families: Mapping[tuple[str, ...], float], subject: Set[str]) -> list[Matches]:
    """Score the catalogs as one collection. `families` are the query's words, each with its weight in messages."""
    passages = sum(map(len, catalogs))
    sources = sum(int(np.count_nonzero(catalog.source_length)) for catalog in catalogs)
    characters = sum(float(catalog.source_length.sum()) for catalog in catalogs)
    results = [
        Matches(_zeros(size), _zeros(len(catalog.source_length)), _zeros(size), _zeros(size) > 0, catalog.ids[:0])
        for catalog, size in zip(catalogs, map(len, catalogs), strict=True)
    ]
    total = 0.0
    for family, weight in families.items():
        postings = [_postings(catalog, family) for catalog in catalogs]
        frequency = sum(len(rows) for rows, _ in postings)
        idf = rarity(frequency, passages)
        total += idf
        if not frequency:
            continue
        by_source = [np.bincount(c.source[rows], counts) for c, (rows, counts) in zip(catalogs, postings, strict=True)]
        source_idf = rarity(sum(map(np.count_nonzero, by_source)), sources)
        on_subject = not subject.isdisjoint(family)
        rare = on_subject and is_distinctive(family[0]) and frequency <= max(5, _RARE * passages)
        for catalog, result, (rows, counts), summed in zip(catalogs, results, postings, by_source, strict=True):
            saturated = _saturated(counts, catalog.length[rows], characters / passages, K1, B)
            result.coverage[rows] += idf
            result.on_subject[rows] |= on_subject
            result.postings[family[0]] = (weight * idf, rows, counts)
            holders = np.flatnonzero(summed)
            lengths = catalog.source_length[holders]
            in_source = _saturated(summed[holders], lengths, characters / sources, SOURCE_K1, SOURCE_B)
            if weight != 1:
                said = catalog.kind[rows] == KINDS.index("message")
                saturated[said] *= weight
                in_source[np.isin(holders, catalog.source[rows[said]])] *= weight
            result.passage[rows] += idf * saturated
            result.source[holders] += source_idf * in_source
            if rare:
                result.exact = np.concatenate([result.exact, rows])
    for result in results:
        result.coverage /= total or 1.0
    return results


def in_exchange(catalog: Catalog, words: Matches, rows: Ints, lending: Mask) -> Floats:
    """BM25 for each row taken with the turns around it, over which a question's words are often spread.

    `lending` marks the rows of the catalog whose words count for their neighbours.
    """
    window = np.vstack([rows, catalog.neighbours(rows, 2)])
    weights = _EXCHANGE[:, None] * (window >= 0)
    lengths = (weights * catalog.length[window]).sum(axis=0)
    weights[1:] *= lending[window[1:]]
    average = float(catalog.length.mean() * _EXCHANGE.sum())
    scores, held = _zeros(len(rows)), _zeros(len(catalog))
    for idf, holders, counts in words.postings.values():
        held[holders] = counts
        scores += idf * _saturated((weights * held[window]).sum(axis=0), lengths, average, K1, B)
        held[holders] = 0
    return scores


def _postings(catalog: Catalog, family: tuple[str, ...]) -> tuple[Ints, Ints]:
    if len(family) == 1:
        return catalog.postings(family[0])
    rows, counts = map(np.concatenate, zip(*map(catalog.postings, family), strict=True))
    holders, places = np.unique(rows, return_inverse=True)
    return holders, np.bincount(places, counts).astype(np.int64)


def rarity(frequency: float, count: int) -> float:
    return math.log(1 + (count - frequency + 0.5) / (frequency + 0.5))


def _saturated(counts: Ints | Floats, lengths: Ints | Floats, average: float, k1: float, b: float) -> Floats:
    return (counts / (counts + (k1 * (1 - b) + (k1 * b / average) * lengths))).astype(np.float32)


def _zeros(count: int) -> Floats:
    return np.zeros(count, dtype=np.float32)
