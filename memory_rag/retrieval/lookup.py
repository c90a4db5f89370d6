"""The passages that hold a phrase, or whose source has that name, whether or not a search would find them."""

from collections.abc import Sequence

import numpy as np

from memory_rag.language import titles, words
from memory_rag.language.phrases import phrase_pattern
from memory_rag.store.indexes.arrays import NO_ROWS, Ints, best, distinct, is_in
from memory_rag.store.indexes.catalog import Catalog
from memory_rag.store.ledger import parts, passages
from memory_rag.store.ledger.transactions import Transaction

_FEW = 2_000  # Up to so many passages are all read, so that even a part of a word is found.
_SUSPECTS, _WORDS = 200, 12


def rows(tx: Transaction, catalog: Catalog, expected: str) -> Ints:
    return distinct(_by_name(tx, catalog, expected), _by_words(tx, catalog, expected))


def unindexed(tx: Transaction, scopes: Sequence[str], expected: str) -> parts.Part | None:
    """A message or a fact that holds the phrase or has the name. Unlike a document, it may have no passages."""
    pattern = phrase_pattern(expected)
    sources = (source for scope in scopes for kind in ("message", "fact") for source in parts.sources(tx, scope, kind))
    said = (part for source in sources for part in parts.of_source(tx, source))
    return next((part for part in said if part.source.name == expected or pattern.search(part.text)), None)


def is_name_of(typed: str, source: str) -> bool:
    """Whether `typed` is the source's name or the end of its path, in any letter case and with either slash."""
    return f"/{source}".casefold().endswith("/" + _as_path(typed).casefold())


def _as_path(typed: str) -> str:
    return typed.strip().replace("\\", "/").removeprefix("./")


def _by_name(tx: Transaction, catalog: Catalog, expected: str) -> Ints:
    sources = np.flatnonzero(catalog.source_length) if len(catalog) <= _FEW else NO_ROWS
    named_alike = catalog.postings(titles.whole(words.query_terms(titles.stem(_as_path(expected)))))
    sources = distinct(sources, named_alike.by_source[0])
    names = parts.names(tx, catalog.source_id[sources].tolist())
    wanted = [number for number, name in names.items() if is_name_of(expected, name)]
    exact = (parts.find_source(tx, catalog.scope, kind, expected) for kind in ("document", "message", "fact"))
    return catalog.rows_in(np.flatnonzero(is_in(catalog.source_id, [*wanted, *(one.id for one in exact if one)])))


def _by_words(tx: Transaction, catalog: Catalog, expected: str) -> Ints:
    """A phrase may run over several passages, so each is read with its surroundings."""
    suspects = np.flatnonzero(catalog.alive) if len(catalog) <= _FEW else _suspects(catalog, expected)
    pattern, reach, found = phrase_pattern(expected), 2 * len(expected) + 100, []
    for stored in passages.with_ids(tx, catalog.ids[suspects].tolist()):
        place = stored.passage.location
        first = max(place.start - reach, 0)
        matches = pattern.finditer(parts.excerpt(tx, stored.part_id, first, place.end + reach))
        if any(first + one.start() < place.end and place.start < first + one.end() for one in matches):
            found.append(stored.id)
    return catalog.rows_of(found)


def _suspects(catalog: Catalog, expected: str) -> Ints:
    """The rows around the phrase's rarest word that hold the most of its other words."""
    counted = sorted((catalog.frequency(term), term) for term in words.query_terms(expected))
    if not (held := [catalog.postings(term) for count, term in counted if count][:_WORDS]):
        return NO_ROWS
    rows = held[0].rows
    rows = best(rows, np.sum([postings.at(rows) > 0 for postings in held], axis=0, dtype=np.float32), _SUSPECTS)
    near = catalog.neighbours(rows, 1)
    return distinct(rows, near[near >= 0])
