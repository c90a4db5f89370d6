"""BM25 for passages and for their whole sources, with statistics from the caller's scopes alone."""

import math
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from memory_rag.language.words import is_distinctive
from memory_rag.store.indexes.arrays import NO_ROWS, Floats, Ints, Mask, is_in, look_up, summed
from memory_rag.store.indexes.catalog import Catalog
from memory_rag.store.indexes.postings import Postings
from memory_rag.store.indexes.rows import KINDS

K1, B = 0.9, 0.4
SOURCE_K1, SOURCE_B = 1.2, 0.75

_RARE = 0.02
_EXCHANGE = np.array([1.0, 0.6, 0.4, 0.4, 0.25], dtype=np.float32)
"""What a word counts for in a turn itself, in the two before it, and in the two after it."""
_LEADING, _ENOUGH = 12_000, 1_000
"""The rarest words find the rows, with up to so many postings, unless they find too few. The others add to them."""
_MESSAGE = KINDS.index("message")


class Word(NamedTuple):
    """One word of the query, in all its forms."""

    postings: Postings
    rarity: float
    source_rarity: float
    in_messages: float
    """Its weight there."""
    on_subject: bool
    is_exact: bool
    """It is a rare code, or a rare word in another script."""

    @property
    def weight(self) -> float:
        return self.rarity * self.in_messages


class Evidence(NamedTuple):
    """What the query's words say of some rows."""

    passage: Floats
    source: Floats
    coverage: Floats
    """The share of the query's terms that a row holds, weighted by their rarity."""
    on_subject: Mask
    exact: Mask

    @classmethod
    def empty(cls, count: int) -> "Evidence":
        zeros = np.zeros(count, dtype=np.float32)
        return cls(zeros, zeros, zeros, zeros > 0, zeros > 0)


@dataclass(frozen=True)
class Matches:
    """The query's words in one catalog. Only the rows that are asked about are scored."""

    catalog: Catalog
    words: dict[str, Word]
    total_rarity: float
    passage_length: float
    source_length: float

    def of(self, rows: Ints) -> Evidence:
        catalog, held = self.catalog, [word for word in self.words.values() if len(word.postings)]
        if not held or not len(rows):
            return Evidence.empty(len(rows))
        rarity, source_rarity, in_messages, on_subject, exact = np.array([one[1:] for one in held], np.float32).T
        sources = catalog.source[rows]
        counts = np.array([word.postings.at(rows) for word in held])
        in_sources = np.array([look_up(*word.postings.by_source, sources) for word in held])
        weights = np.where(catalog.kind[rows] == _MESSAGE, in_messages[:, None], np.float32(1))
        passage = _saturated(counts, catalog.length[rows], self.passage_length, K1, B)
        source = _saturated(in_sources, catalog.source_length[sources], self.source_length, SOURCE_K1, SOURCE_B)
        holds = counts > 0
        return Evidence(
            passage=(rarity[:, None] * weights * passage).sum(axis=0),
            source=(source_rarity[:, None] * weights * source).sum(axis=0),
            coverage=(rarity[:, None] * holds).sum(axis=0) / np.float32(self.total_rarity),
            on_subject=holds[on_subject > 0].any(axis=0),
            exact=holds[exact > 0].any(axis=0),
        )

    def leading(self, allowed: Mask) -> tuple[Ints, Floats]:
        """The allowed rows that hold the rarer words, with their score by those."""
        rows, scores, count = [NO_ROWS], [np.zeros(0, dtype=np.float32)], 0
        for word in sorted(self.words.values(), key=lambda word: len(word.postings)):
            if count >= _ENOUGH and count + len(word.postings) > _LEADING:
                break
            matching, counts = word.postings.rows, word.postings.counts
            if allowed is not self.catalog.alive:
                passing = allowed[matching]
                matching, counts = matching[passing], counts[passing]
            weight = word.weight if self.catalog.partition == "private" else word.rarity
            rows.append(matching)
            scores.append(weight * _saturated(counts, self.catalog.length[matching], self.passage_length, K1, B))
            count += len(matching)
        return summed(np.concatenate(rows), np.concatenate(scores))


def match(catalogs: Sequence[Catalog], families: Mapping[tuple[str, ...], float], subject: Set[str]) -> list[Matches]:
    """Weigh the words over the catalogs as one collection. `families` are the query's, each with its weight."""
    passages, sources = sum(map(len, catalogs)), sum(catalog.sources for catalog in catalogs)
    characters = sum(catalog.characters for catalog in catalogs)
    found: list[dict[str, Word]] = [{} for _ in catalogs]
    total = 0.0
    for family, weight in families.items():
        each = [catalog.postings(*family) for catalog in catalogs]
        frequency = sum(map(len, each))
        total += (idf := rarity(frequency, passages))
        if frequency:
            source_idf = rarity(sum(len(postings.by_source[0]) for postings in each), sources)
            on_subject = not subject.isdisjoint(family)
            rare = on_subject and is_distinctive(family[0]) and frequency <= max(5, _RARE * passages)
            for words, postings in zip(found, each, strict=True):
                words[family[0]] = Word(postings, idf, source_idf, weight, on_subject, rare)
    return [
        Matches(catalog, words, total or 1.0, characters / passages or 1.0, characters / max(sources, 1) or 1.0)
        for catalog, words in zip(catalogs, found, strict=True)
    ]


def in_exchange(matches: Matches, rows: Ints, allowed: Mask, silent: Ints) -> Floats:
    """BM25 for each row taken with the turns around it, over which a question's words are often spread.

    A neighbour lends its words if it is `allowed` and not among the `silent`.
    """
    catalog = matches.catalog
    window = np.vstack([rows, catalog.neighbours(rows, 2)])
    weights = _EXCHANGE[:, None] * (window >= 0)
    lengths = (weights * catalog.length[window]).sum(axis=0)
    weights[1:] *= allowed[window[1:]] & ~is_in(window[1:], silent)
    average = catalog.characters / len(catalog) * float(_EXCHANGE.sum())
    scores = np.zeros(len(rows), dtype=np.float32)
    for word in (word for word in matches.words.values() if len(word.postings)):
        scores += word.weight * _saturated((weights * word.postings.at(window)).sum(axis=0), lengths, average, K1, B)
    return scores


def rarity(frequency: float, count: int) -> float:
    return math.log(1 + (count - frequency + 0.5) / (frequency + 0.5))


def _saturated(counts: Floats, lengths: Ints | Floats, average: float, k1: float, b: float) -> Floats:
    return counts / (counts + np.multiply(lengths, k1 * b / average, dtype=np.float32) + np.float32(k1 * (1 - b)))
