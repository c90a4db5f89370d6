"""The documents that a query names: by their whole title, or by a firm, year or kind that tells them from others."""

from dataclasses import dataclass

import numpy as np

from memory_rag.retrieval import bm25
from memory_rag.retrieval.intent import Intent
from memory_rag.store.indexes.catalog import KINDS, Catalog, Floats, Mask
from memory_rag.text.titles import IN_NAME, IN_TITLE
from memory_rag.text.words import split, terms

_LONG = 6_000  # Characters. In a shorter document, a passage holds most of what it is about.
_FIRST_PAGE = 4  # Passages.
_ON_FIRST_PAGE = 0.15
_IN_PERIOD = 0.3
_ENOUGH = 1.0
_WHOLE = 0.5


@dataclass(frozen=True)
class Named:
    """By source number."""

    share: Floats
    """From 0 to 1."""
    in_full: Mask
    """The query holds every word of its name or of its title."""


def named(catalog: Catalog, words: bm25.Matches, intent: Intent) -> Named:
    sources = len(catalog.source_length)
    long = catalog.source_length >= _LONG
    count, asked = int(long.sum()), sum(rarity for rarity, _, _ in words.postings.values())
    telling, whole = np.zeros(sources, dtype=np.float32), np.zeros(sources, dtype=np.float32)
    covered, weight = np.zeros((2, 2, sources), dtype=np.float32)
    proper = {term for word in split(intent.query.text) if not word.islower() for term in terms(word)}
    for term in intent.terms:
        rarity, rows, _ = words.postings.get(term, (0.0, catalog.ids[:0], None))
        holds = np.zeros(sources, dtype=np.float32)
        if count > 1 and term in proper:
            holds[catalog.source[rows[catalog.place[rows] < _FIRST_PAGE]]] = _ON_FIRST_PAGE
        for field, mark in enumerate((IN_NAME, IN_TITLE)):
            openings, lengths = catalog.postings(mark + term)
            covered[field, catalog.source[openings]] += 1 / lengths
            weight[field, catalog.source[openings]] += rarity
            if mark == IN_NAME or term in proper:
                holds[catalog.source[openings]] = np.maximum(holds[catalog.source[openings]], 1 if mark == IN_NAME else _IN_TITLE)
        if holds.any():
            telling += holds * bm25.rarity(float(holds[long].sum()), count)
    in_full = covered > 0.99
    whole = np.minimum((weight * in_full).max(axis=0) / (asked or 1) / _WHOLE, 1)
    if intent.period and count > 1:
        dated = (catalog.place == 0) & (catalog.time >= intent.period[0]) & (catalog.time < intent.period[1])
        telling[catalog.source[dated]] += _IN_PERIOD * bm25.rarity(int(long[catalog.source[dated]].sum()), count)
    telling *= long
    is_document = np.zeros(sources, dtype=np.bool_)
    is_document[catalog.source[catalog.kind == KINDS.index("document")]] = True
    share = np.maximum(
        whole * ~long * _SHORT,
        (telling / max(float(telling.max(initial=0)), _ENOUGH * bm25.rarity(1, max(count, 2)))) ** _POWER,
    )
    return Named(share * is_document, in_full.any(axis=0))


_SHORT = 1.0
_POWER = 2
_IN_TITLE = 0.5
