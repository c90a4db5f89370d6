"""The passages worth ranking, with the keyword and vector evidence for each."""

from dataclasses import dataclass, replace

import numpy as np

from memory_rag.parallel import in_parallel
from memory_rag.retrieval import bm25, expansion, named_sources, nearest
from memory_rag.retrieval.intent import Intent
from memory_rag.store.indexes.arrays import NO_ROWS, Floats, Ints, Mask, best, distinct, locate
from memory_rag.store.indexes.catalog import Catalog
from memory_rag.store.indexes.index_folder import IndexFailedError
from memory_rag.store.indexes.rows import KINDS
from memory_rag.store.ledger.transactions import Transaction
from memory_rag.store.store import Store, View

DEPTH = 50
"""Candidates taken from each kind of evidence."""

_SHORTLIST = 6  # This many times the depth get a full BM25 score.
_FACTS = 500
_NAMED = 0.9
_WITH_NEIGHBOURS = 5  # Of a document's candidates, only the best fifth match well enough to bring their neighbours in.


@dataclass(frozen=True)
class Pool:
    """The candidates of one catalog. `words` and `cosine` have a value for each of the `rows`, which are in order."""

    catalog: Catalog
    allowed: Mask
    matches: bm25.Matches
    named: named_sources.Named
    outage: str | None
    """Why the vector index could not be used."""
    rows: Ints
    words: bm25.Evidence
    cosine: Floats
    """NaN where there is no vector to compare."""

    def widened(self, tx: Transaction, rows: Ints, intent: Intent) -> "Pool":
        """With these rows too, as far as the filters let them through."""
        rows = distinct(self.rows, rows[self.allowed[rows]])
        cosine = np.full(len(rows), np.nan, dtype=np.float32)
        if intent.meaning and not self.outage:
            places, known = locate(self.rows, rows)
            cosine[known] = self.cosine[places[known]]
            missing = np.isnan(cosine)
            cosine[missing] = self.catalog.cosines(tx, rows[missing], intent.meaning.vectors[self.catalog.partition])
        words = self.words if len(rows) == len(self.rows) else self.matches.of(rows)
        return replace(self, rows=rows, words=words, cosine=cosine)


def gather(store: Store, view: View, intent: Intent, depth: int) -> list[Pool]:
    """A pool for each scope that has candidates: the best by words, the best by meaning, and their neighbours."""
    searched = [(catalog, intent.query.allowed(view.tx, catalog)) for catalog in view.catalogs]
    vectors, depth = intent.meaning.vectors if intent.meaning else {}, max(depth, DEPTH)

    def by_words() -> list[tuple[Pool, Ints]]:
        found = []
        every = bm25.match(view.catalogs, expansion.families(view.catalogs, intent), intent.subject)
        for (catalog, mask), matches in zip(searched, every, strict=True):
            named, none = named_sources.named(matches, intent), np.zeros(0, dtype=np.float32)
            pool = Pool(catalog, mask, matches, named, None, NO_ROWS, bm25.Evidence.empty(0), none)
            found.append((pool, _best_worded(pool, depth, intent.query.question.lists_sources)))
        return found

    def by_meaning(catalog: Catalog, mask: Mask) -> tuple[Ints, str | None]:
        try:
            vector = vectors.get(catalog.partition)
            return NO_ROWS if vector is None else nearest.nearest(store, view.tx, catalog, mask, vector, depth), None
        except IndexFailedError as error:
            return NO_ROWS, str(error)

    # Chroma answers without Python's lock, so the words are matched meanwhile.
    is_large = any(
        len(catalog.embedded) * len(vector) > nearest.SMALL for catalog in view.catalogs for vector in vectors.values()
    )
    with in_parallel(by_words, worthwhile=bool(intent.terms) and is_large) as worded:
        meant = [by_meaning(catalog, mask) for catalog, mask in searched]
        found = worded()
    return [
        _filled(view.tx, replace(pool, outage=outage), intent, by_word, closest, depth)
        for (pool, by_word), (closest, outage) in zip(found, meant, strict=True)
    ]


def _filled(tx: Transaction, pool: Pool, intent: Intent, by_word: Ints, closest: Ints, depth: int) -> Pool:
    catalog, seeds = pool.catalog, np.concatenate([by_word, closest])
    # In a conversation a subject runs on for longer, so neighbours reach further.
    if catalog.partition == "private":
        facts = np.flatnonzero((catalog.kind == KINDS.index("fact")) & pool.allowed)[-_FACTS:]
        facts = facts if intent.meaning else facts[pool.matches.of(facts).passage > 0]
        seeds = np.concatenate([seeds, facts, _pointed_at(pool, intent, depth)])
        near = catalog.neighbours(seeds, 2)
    else:
        leading = depth // _WITH_NEIGHBOURS
        near = catalog.neighbours(np.concatenate([by_word[:leading], closest[:leading]]), 1)
    return pool.widened(tx, np.concatenate([seeds, _in_named(tx, pool, intent, depth), near[near >= 0]]), intent)


def _best_worded(pool: Pool, depth: int, each_source: bool) -> Ints:
    catalog, (rows, scores) = pool.catalog, pool.matches.leading(pool.allowed)
    if not len(rows):
        return rows
    if each_source:
        order = np.lexsort((-rows, -scores))
        order = order[np.unique(catalog.source[rows[order]], return_index=True)[1]]
        rows, scores = rows[order], scores[order]
    if len(rows) > _SHORTLIST * depth:
        rows = np.sort(best(rows, scores + pool.named.of(catalog.source[rows]) * scores.max(), _SHORTLIST * depth))
    words = pool.matches.of(rows)
    by_source = 0.5 * words.source + pool.named.of(catalog.source[rows]) * words.passage.max()
    return best(rows, words.passage + by_source, depth)


def _in_named(tx: Transaction, pool: Pool, intent: Intent, depth: int) -> Ints:
    """The closest rows of the documents that the query names. Those of their look-alikes may all be closer."""
    catalog, chosen = pool.catalog, pool.named.sources[pool.named.share > _NAMED]
    if not intent.meaning or len(chosen) not in range(1, 4):
        return NO_ROWS
    rows = catalog.rows_in(chosen)
    rows = rows[pool.allowed[rows] & catalog.has_vector(rows)][: 2 * nearest.NARROW]
    return best(rows, catalog.cosines(tx, rows, intent.meaning.vectors[catalog.partition]), depth // 2)


def _pointed_at(pool: Pool, intent: Intent, depth: int) -> Ints:
    """The best messages of the period or the speaker that the question names."""
    if not (intent.period or intent.no_subject):
        return NO_ROWS
    rows = np.flatnonzero(pool.allowed)
    rows = rows[intent.points_at(pool.catalog, rows)]
    return best(rows, pool.matches.of(rows).passage, 4 * depth)
