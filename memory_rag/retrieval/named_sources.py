"""The documents that a query names: by their whole title, or by a firm, year or kind that sets them apart."""

from dataclasses import dataclass

import numpy as np

from memory_rag.language.titles import IN_NAME, IN_TITLE
from memory_rag.retrieval import bm25
from memory_rag.retrieval.intent import Intent
from memory_rag.store.indexes.arrays import NO_ROWS, Floats, Ints, Mask, distinct, locate, look_up, summed
from memory_rag.store.indexes.rows import KINDS

_LONG = 6_000  # Characters. In a longer document, few passages repeat the firm or year that it is about.
_IN_TITLE, _ON_FIRST_PAGE, _IN_PERIOD = 0.25, 0.15, 0.3  # What each counts for, where the file's name counts 1.
_WHOLE = 0.5  # A short document's title counts in full once it is this much of the query.


@dataclass(frozen=True)
class Named:
    sources: Ints
    """In order."""
    share: Floats
    """For each of them, from 0 to 1."""
    in_full: Ints
    """The sources of whose name or title the query holds every word."""

    def of(self, sources: Ints) -> Floats:
        return look_up(self.sources, self.share, sources)


def named(matches: bm25.Matches, intent: Intent) -> Named:
    catalog, asked = matches.catalog, sum(word.weight for word in matches.words.values())
    is_long = (catalog.source_length >= _LONG) & (catalog.source_kind == KINDS.index("document"))
    sources, rarities = zip(*(_in_full(matches, mark) for mark in (IN_NAME, IN_TITLE)), strict=True)
    in_full = distinct(*sources)
    share = np.maximum(*(look_up(*pair, in_full) for pair in zip(sources, rarities, strict=True)))
    share = np.minimum(share / np.float32(_WHOLE * asked or 1), 1)
    if (count := int(np.count_nonzero(is_long))) < 2:
        return Named(in_full, share, in_full)
    long, scores = _among_long(matches, intent, is_long, count)
    short = ~is_long[in_full]
    return Named(*summed(np.concatenate([in_full[short], long]), np.concatenate([share[short], scores])), in_full)


def _in_full(matches: bm25.Matches, mark: str) -> tuple[Ints, Floats]:
    """The sources of whose name, or title, the query holds every word, each with the rarity of those words."""
    each = [(matches.catalog.postings(mark + term), word.weight) for term, word in matches.words.items()]
    if not (each := [(postings, weight) for postings, weight in each if len(postings)]):
        return NO_ROWS, np.zeros(0, dtype=np.float32)
    matching = matches.catalog.source[np.concatenate([postings.rows for postings, _ in each])]
    sources, covered = summed(matching, np.concatenate([1 / postings.counts for postings, _ in each]))
    rarities = summed(matching, np.concatenate([np.full(len(postings), weight) for postings, weight in each]))[1]
    return sources[covered > 0.99], rarities[covered > 0.99]


def _among_long(matches: bm25.Matches, intent: Intent, is_long: Mask, count: int) -> tuple[Ints, Floats]:
    """How well the query singles out long documents. In a title or on a first page, only names and numbers do."""
    catalog, evidence = matches.catalog, []
    for term in intent.terms:
        places = [(catalog.postings(IN_NAME + term).by_source[0], 1.0)]
        if term in intent.query.question.name_terms and term in matches.words:
            places += [(catalog.postings(IN_TITLE + term).by_source[0], _IN_TITLE)]
            places += [(matches.words[term].postings.on_first_page, _ON_FIRST_PAGE)]
        evidence.append(places)
    if intent.period:
        within = (catalog.source_time >= intent.period[0]) & (catalog.source_time < intent.period[1])
        evidence.append([(np.flatnonzero(within), _IN_PERIOD)])
    matching, weights = [NO_ROWS], [np.zeros(0, dtype=np.float32)]
    for places in (places for places in evidence if any(len(sources) for sources, _ in places)):
        some = distinct(*(sources[is_long[sources]] for sources, _ in places))
        holds = np.zeros(len(some), dtype=np.float32)
        for sources, worth in reversed(places):
            holds[locate(sources, some)[1]] = worth
        matching.append(some)
        weights.append(holds * bm25.rarity(float(holds.sum()), count))
    long, scores = summed(np.concatenate(matching), np.concatenate(weights))
    return long, (scores / max(float(scores.max(initial=0)), bm25.rarity(1, count))) ** 2
