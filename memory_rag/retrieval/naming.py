"""The documents that a query names: by their whole title, or by a firm, year or kind that tells them from others."""

from dataclasses import dataclass

import numpy as np

from memory_rag.retrieval import bm25
from memory_rag.retrieval.intent import Intent
from memory_rag.store.indexes.catalog import Catalog, Floats, Mask
from memory_rag.text.titles import IN_NAME, IN_TITLE
from memory_rag.text.words import split, terms

_LONG = 6_000  # Characters. A passage of a longer document seldom says whose it is, or of when.
_FIRST_PAGE = 4  # Passages.
_IN_TITLE, _ON_FIRST_PAGE, _IN_PERIOD = 0.25, 0.15, 0.3  # What each counts for, where the file's name counts 1.
_WHOLE = 0.5  # A short document's title counts in full once it is this much of the query.


@dataclass(frozen=True)
class Named:
    """By source number."""

    share: Floats
    """From 0 to 1."""
    in_full: Mask
    """The query holds every word of its name or of its title."""


def named(catalog: Catalog, words: bm25.Matches, intent: Intent) -> Named:
    covered, rarities = np.zeros((2, 2, len(catalog.source_length)), dtype=np.float32)
    long = np.zeros(len(catalog.source_length), dtype=np.bool_)
    if not len(catalog.openings):
        return Named(covered[0], long)
    for term, (rarity, _, _) in words.postings.items():
        for field, mark in enumerate((IN_NAME, IN_TITLE)):
            openings, lengths = catalog.postings(mark + term)
            if len(openings):
                covered[field, catalog.source[openings]] += 1 / lengths
                rarities[field, catalog.source[openings]] += rarity
    in_full, asked = covered > 0.99, sum(rarity for rarity, _, _ in words.postings.values())
    share = np.minimum((rarities * in_full).max(axis=0) / (_WHOLE * asked or 1), 1)
    long[catalog.source[catalog.openings]] = True
    long &= catalog.source_length >= _LONG
    if np.count_nonzero(long) > 1:
        share = np.where(long, _told_apart(catalog, words, intent, long), share)
    return Named(share, in_full[0] | in_full[1])


def _told_apart(catalog: Catalog, words: bm25.Matches, intent: Intent, long: Mask) -> Floats:
    """How well the query singles out each long document. In a title or on a first page, only names and numbers do."""
    proper = {term for word in split(intent.query.text[:2_000]) if not word.islower() for term in terms(word)}
    evidence = []
    for term in intent.terms:
        places = [(catalog.postings(IN_NAME + term)[0], 1.0)]
        if term in proper and term in words.postings:
            rows = words.postings[term][1]
            places += [(catalog.postings(IN_TITLE + term)[0], _IN_TITLE)]
            places += [(rows[catalog.place[rows] < _FIRST_PAGE], _ON_FIRST_PAGE)]
        evidence.append(places)
    if intent.period:
        rows = catalog.openings
        within = (catalog.time[rows] >= intent.period[0]) & (catalog.time[rows] < intent.period[1])
        evidence.append([(rows[within], _IN_PERIOD)])
    count, telling = int(long.sum()), np.zeros(len(long), dtype=np.float32)
    for places in evidence:
        if any(len(rows) for rows, _ in places):
            holds = np.zeros_like(telling)
            for rows, worth in reversed(places):
                holds[catalog.source[rows]] = worth
            telling += holds * long * bm25.rarity(float(holds[long].sum()), count)
    share: Floats = (telling / max(float(telling.max()), bm25.rarity(1, count))) ** 2
    return share
