"""From a query to passages. Each stage takes the last one's value, and can be called alone."""

import logging
from collections.abc import Iterator
from dataclasses import replace

from memory_rag.errors import StoreError
from memory_rag.retrieval import follow_ups, hops, shapes
from memory_rag.retrieval.candidates import Pool, gather
from memory_rag.retrieval.intent import Intent, read_intent
from memory_rag.retrieval.query import Query
from memory_rag.retrieval.ranking import Ranking, rank, rerank
from memory_rag.retrieval.relevance import judge
from memory_rag.store.embedding import Embedding
from memory_rag.store.indexes.index_folder import IndexFailedError
from memory_rag.store.locks import interruptible
from memory_rag.store.store import Store, View
from memory_rag.text import questions

log = logging.getLogger(__name__)


@interruptible
def retrieve(store: Store, embedding: Embedding, query: Query, depth: int) -> Iterator[Ranking]:
    """The passages that may answer `query`, best first, while the view that they were read from is still open."""
    repaired = False
    while True:
        with store.timed("intent"):
            intent = read_intent(store, embedding, query)
            second = follow_ups.in_context(store, embedding, query)
        with store.view(query.scopes, keywords=query.mode != "vector") as view:
            if any(one and one.meaning and one.meaning.embedder_id != view.tx.embedder_id for one in (intent, second)):
                continue  # The store was converted to another embedder a moment ago.
            try:
                ranking = _searched(store, view, intent, second, depth)
            except IndexFailedError:
                if repaired:
                    raise
                repaired = True
                store.distrust_keywords(query.scopes)
                continue
            if ranking.degraded and query.mode == "vector":
                raise StoreError(f"{ranking.degraded.partition(', so ')[0]}. Search with mode='hybrid' meanwhile.")
            if ranking.degraded:
                log.warning("%s", ranking.degraded)
            yield ranking
            return


def _searched(store: Store, view: View, intent: Intent, second: Intent | None, depth: int) -> Ranking:
    leans = bool(second) and questions.leans(intent.query.text)
    with store.timed("candidates"):
        pools = gather(store, view, intent, depth)
        # A question that stands by itself finds its own closest passages, which saves asking Chroma twice.
        others = gather(store, view, second if leans else replace(second, meaning=None), depth) if second else []
    with store.timed("ranking"):
        return _ranked(view, intent, pools, second, others, leans)


def _ranked(
    view: View, intent: Intent, pools: list[Pool], second: Intent | None, others: list[Pool], leans: bool
) -> Ranking:
    if others:
        pools = [pool.widened(view.tx, other.rows, intent) for pool, other in zip(pools, others, strict=True)]
    ranking = shapes.shaped(rank(view, pools, intent))
    # Searched alone, a question that leans on the last has no first hits worth following.
    if not ranking.signals.keys() & shapes.SIGNALS and not leans:
        ranking = hops.follow(ranking)
    if intent.query.rerank:
        rerank(ranking)
    judge(ranking)
    if second:
        others = [other.widened(view.tx, pool.rows, second) for pool, other in zip(ranking.pools, others, strict=True)]
        follow_ups.fuse(ranking, rank(view, others, second))
    if intent.lists_sources:
        shapes.one_of_each_source(ranking)
    return ranking
