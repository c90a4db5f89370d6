"""The short steps of a search. search.py has their order. A step that does not apply returns the ranking as it is."""

import functools

import numpy as np

from memory_rag.language import titles
from memory_rag.models.cross_encoder import cross_encode
from memory_rag.records import Hit
from memory_rag.retrieval.candidates import Pool
from memory_rag.retrieval.ranking import Ranking
from memory_rag.retrieval.relevance import relevant
from memory_rag.store.indexes.arrays import NO_ROWS, Ints, distinct, is_in
from memory_rag.store.indexes.rows import KINDS
from memory_rag.store.ledger import passages

_GOLDEN_RATIO = 0.618034  # Its multiples, modulo 1, are evenly spread however few are taken.


def echo(ranking: Ranking) -> Ranking:
    """Lower all but the newest earlier asking of the question. They match best of all, and would bury its answer."""
    older = ranking.repeats.every & ~ranking.repeats.newest
    return ranking.adjusted("echo", -2.0 * older) if older.any() else ranking


def definition(ranking: Ranking) -> Ranking:
    """Put the definitions that the question asks for first."""
    terms = [titles.definition(name) for name in ranking.question.identifiers]
    if not (terms and ranking.intent.terms):
        return ranking
    ranking, entries = _including(ranking, [pool.catalog.postings(*terms).rows for pool in ranking.pools])
    chosen = is_in(np.arange(len(ranking.ids)), entries)
    return ranking.adjusted("definition", chosen * ranking.score.max(), accept=chosen) if chosen.any() else ranking


def spread(ranking: Ranking, count: int = 64) -> Ranking:
    """For a summary, put `count` passages from all over the named documents first."""
    if ranking.question.overview_of is None or not ranking.intent.terms:
        return ranking
    steps = np.arange(count) * _GOLDEN_RATIO % 1
    each = [_rows_to_summarise(ranking, pool, ranking.question.overview_of) for pool in ranking.pools]
    picked = [rows[list(dict.fromkeys((steps * len(rows)).astype(int)))] if len(rows) else rows for rows in each]
    ranking, entries = _including(ranking, picked)
    if not len(entries):
        return ranking
    shares = np.zeros_like(ranking.score)
    shares[entries] = 2 * ranking.score.max(initial=0) + 1 - ranking.score[entries] - 1e-3 * np.arange(len(entries))
    return ranking.adjusted("spread", shares, accept=shares > 0)


def reranker(ranking: Ranking, count: int = 30) -> Ranking:
    """Add a cross-encoder's scores, scaled to between 0 and 1, to the first `count` passages."""
    if not (ranking.intent.query.rerank and len(top := ranking.order[:count])):
        return ranking
    ids = ranking.ids[top].tolist()
    before = [_said_before(ranking.pools[ranking.pool[entry]], ranking.row[entry]) for entry in top]
    hits = passages.hits(ranking.tx, list({*ids, *filter(None, before)}))
    texts = [_for_reranker(hits[number], hits.get(other)) for number, other in zip(ids, before, strict=True)]
    logits, shares = cross_encode(ranking.question.text[:1_000], texts), np.zeros_like(ranking.score)
    shares[top] = (logits - logits.min()) / max(float(np.ptp(logits)), 1.0)
    return ranking.adjusted("reranker", shares)


def fact(ranking: Ranking, count: int = 2, place: int = 3) -> Ranking:
    """Raise the `count` best relevant facts to this `place`, since many documents can each match a little better."""
    is_fact = ranking.is_kind("fact")
    if not is_fact.any() or len(order := ranking.order) < place:
        return ranking
    facts, shares = order[(is_fact & relevant(ranking))[order]][:count], np.zeros_like(ranking.score)
    shares[facts] = ranking.score[order[place - 1]] + 1e-4 * np.arange(len(facts), 0, -1) - ranking.score[facts]
    return ranking.adjusted("fact", np.maximum(shares, 0))


def repeat(ranking: Ranking) -> Ranking:
    """For a list of documents, lower each source's further passages below the best passage of every other."""
    if not (ranking.question.lists_sources and len(order := ranking.order)):
        return ranking
    further = ~is_in(np.arange(len(ranking.ids)), order[np.unique(ranking.source[order], return_index=True)[1]])
    return ranking.adjusted("repeat", further * -(np.ptp(ranking.score) + 1e-3))


def _including(ranking: Ranking, rows: list[Ints]) -> tuple[Ranking, Ints]:
    """The ranking with these rows of each pool, and the entries of those that pass the filters."""
    ranking = ranking.with_rows(rows)
    each = (ranking.entries(at, some[ranking.pools[at].allowed[some]]) for at, some in enumerate(rows))
    return ranking, np.concatenate([NO_ROWS, *each])


def _rows_to_summarise(ranking: Ranking, pool: Pool, name: frozenset[str]) -> Ints:
    """In reading order, the rows of the documents whose name or title has all these terms, if those are few."""
    catalog = pool.catalog
    if name:
        each = (catalog.postings(titles.IN_NAME + term, titles.IN_TITLE + term).by_source[0] for term in name)
        sources = functools.reduce(lambda some, others: some[is_in(some, others)], each)
    else:
        sources = distinct(catalog.source[pool.allowed]) if ranking.intent.query.sources else NO_ROWS
    sources = in_full if len(in_full := sources[is_in(sources, pool.named.in_full)]) else sources
    rows = catalog.rows_in(sources[:1_000])
    rows = rows[pool.allowed[rows]]
    is_few = len(distinct(catalog.source[rows])) <= 3
    return rows[np.lexsort((catalog.place[rows], catalog.source[rows]))] if is_few else NO_ROWS


def _said_before(pool: Pool, row: int) -> int:
    """The id of the message before this one, or 0. An answer such as "For six years" means nothing without it."""
    catalog, before = pool.catalog, int(pool.catalog.previous(row))
    has_one = catalog.kind[row] == KINDS.index("message") and before >= 0 and pool.allowed[before]
    return int(catalog.ids[before]) if has_one else 0


def _for_reranker(hit: Hit, before: Hit | None) -> str:
    lead = ": ".join(filter(None, [before.name, before.text[-160:]])) if before else None
    said = ": ".join(filter(None, [hit.name, hit.text]))
    return "\n".join(filter(None, [lead, hit.location.heading, hit.table_header, said]))
