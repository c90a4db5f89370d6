"""The whole search: find candidates, score them, and adjust that ranking step by step."""

import logging
from collections.abc import Callable, Iterator

from memory_rag.errors import StoreError
from memory_rag.retrieval import follow_ups, precedence, steps
from memory_rag.retrieval.candidates import gather
from memory_rag.retrieval.hops import hop
from memory_rag.retrieval.intent import Intent, read_intent
from memory_rag.retrieval.query import Query
from memory_rag.retrieval.ranking import Ranking, rank
from memory_rag.store.embedding import Embedding
from memory_rag.store.indexes.index_folder import IndexFailedError
from memory_rag.store.locks import interruptible
from memory_rag.store.store import Store, View

STEPS: tuple[Callable[[Ranking], Ranking], ...] = (
    steps.echo,  # Lower earlier askings of the same question.
    steps.definition,  # Put the definition of a name in code before its uses.
    steps.spread,  # For a summary, take passages from all over the document.
    hop,  # Follow the names in the first hits to the passages about them.
    steps.reranker,  # With rerank=True, add a cross-encoder's opinion.
    precedence.edition,  # Prefer the current edition of a document.
    precedence.copy,  # Show one of several copies.
    precedence.evidence,  # Put documents before earlier questions and the assistant's replies.
    steps.fact,  # Keep documents from crowding out a relevant fact.
    steps.repeat,  # For a list of documents, put one passage of each first.
)
"""Each returns a new ranking. What it adds to a passage's score appears in `why` under the step's name."""

log = logging.getLogger(__name__)


def search(store: Store, view: View, intent: Intent, depth: int) -> Ranking:
    with store.timed("candidates"):
        pools = gather(store, view, intent, depth)
    with store.timed("ranking"):
        ranking = rank(view, pools, intent)
        for step in STEPS:
            ranking = step(ranking)
    return ranking


@interruptible
def retrieve(store: Store, embedding: Embedding, query: Query, depth: int) -> Iterator[Ranking]:
    """The search for a query, while its view of the store is still open. A follow-up is searched twice, and fused."""
    repaired = False
    while True:
        with store.timed("intent"), store.loading_ahead():  # A first search loads the model meanwhile.
            intents = [read_intent(store, embedding, one) for one in follow_ups.queries(query)]
        with store.view(query.scopes, keywords=query.mode != "vector") as view:
            if any(one.meaning and one.meaning.embedder_id != view.tx.embedder_id for one in intents):
                continue  # The store was converted to another embedder a moment ago.
            try:
                ranking = follow_ups.fuse(*(search(store, view, intent, depth) for intent in intents))
            except IndexFailedError:
                if repaired:
                    raise
                repaired = True
                store.distrust_keywords(query.scopes)
                continue
            if ranking.outage and query.mode == "vector":
                raise StoreError(f"{ranking.outage}. Search with mode='hybrid' meanwhile.")
            if ranking.degraded:
                log.warning("%s", ranking.degraded)
            yield ranking
            return
