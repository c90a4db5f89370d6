"""Questions that ask for more than the best matches: a definition, a whole file in brief, or many sources."""

import functools
import re

import numpy as np

from memory_rag.retrieval.ranking import Ranking
from memory_rag.store.indexes.arrays import NO_ROWS, Ints, distinct
from memory_rag.text import questions, titles, words

SIGNALS = {"definition", "spread"}
"""A passage that has one is relevant."""

_SPREAD, _LOOKED_INTO = 64, 1_000
_GOLDEN = 0.618034  # Steps of this share, round and round, stay evenly spread however few are taken.


def shaped(ranking: Ranking) -> Ranking:
    """The ranking with what such a question asks for put first. It is not judged yet."""
    text = ranking.intent.query.text
    if not ranking.intent.terms:
        return ranking
    if questions.asks_for_definition(text):
        names = re.findall(r"\w+", text)[:50]
        defining = [titles.definition(name) for name in [name for name in names if "_" in name] or names]
        rows = [np.concatenate([pool.catalog.postings(term).rows for term in defining]) for pool in ranking.pools]
        return _led_by(ranking, "definition", rows, in_order=False)
    if questions.asks_for_overview(text):
        return _led_by(ranking, "spread", [_spread(ranking, at) for at in range(len(ranking.pools))], in_order=True)
    return ranking


def one_of_each_source(ranking: Ranking) -> None:
    """Lower the further passages of each source below the best relevant passage of every other."""
    order = ranking.order
    if len(order):
        sources = np.concatenate([pool.catalog.source[pool.rows] for pool in ranking.pools]) * len(ranking.pools)
        firsts = order[np.unique((sources + ranking.pool)[order], return_index=True)[1]]
        further = ~np.isin(np.arange(len(ranking.ids)), firsts)
        ranking.add_signal("repeat", further * -np.ptp(ranking.score))
        ranking.relevant &= ~further


def _spread(ranking: Ranking, at: int) -> Ints:
    """Rows from all over the documents that the query names, if it asks about nothing else."""
    pool = ranking.pools[at]
    plain = re.sub(r"[^\s/\\]*[/\\]|[_.]", " ", ranking.intent.query.text[:500])  # A file's name, without its folders.
    catalog, left = pool.catalog, words.content_terms(plain) - {*words.terms(questions.OVERVIEW_WORDS)}
    if left:
        holders = (catalog.postings(titles.IN_NAME + term, titles.IN_TITLE + term).by_source[0] for term in left)
        chosen = functools.reduce(np.intersect1d, holders)
    else:
        chosen = distinct(catalog.source[pool.allowed]) if ranking.intent.query.sources else NO_ROWS
    chosen = in_full if len(in_full := np.intersect1d(chosen, pool.named.in_full)) else chosen
    rows = catalog.rows_in(chosen[:_LOOKED_INTO])
    rows = rows[pool.allowed[rows]]
    if len(distinct(catalog.source[rows])) not in range(1, 4):
        return NO_ROWS
    rows = rows[np.lexsort((catalog.place[rows], catalog.source[rows]))]
    steps = (np.arange(_SPREAD) * _GOLDEN % 1 * len(rows)).astype(np.int64)
    return np.array(list(dict.fromkeys(rows[steps].tolist())), dtype=np.int64)


def _led_by(ranking: Ranking, signal: str, rows: list[Ints], *, in_order: bool) -> Ranking:
    if not any(map(len, rows)):
        return ranking
    ranking = ranking.with_rows(rows)
    shares, top = np.zeros_like(ranking.score), ranking.score.max(initial=0)
    for at, (pool, some) in enumerate(zip(ranking.pools, rows, strict=True)):
        entries = ranking.entries(at, some[pool.allowed[some]])
        shares[entries] = 2 * top + 1 - ranking.score[entries] - 1e-3 * np.arange(len(entries)) if in_order else top
    ranking.add_signal(signal, shares)
    return ranking
