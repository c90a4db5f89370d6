"""From a query to passages. Each stage takes the last one's value, and can be called alone."""

import logging
from collections.abc import Iterator

from memory_rag.errors import StoreError
from memory_rag.retrieval.candidates import gather
from memory_rag.retrieval.intent import read_intent
from memory_rag.retrieval.query import Query
from memory_rag.retrieval.ranking import Ranking, rank
from memory_rag.retrieval.relevance import judge
from memory_rag.store.embedding import Embedding
from memory_rag.store.indexes.index_folder import IndexFailedError
from memory_rag.store.locks import interruptible
from memory_rag.store.store import Store

log = logging.getLogger(__name__)


@interruptible
def retrieve(store: Store, embedding: Embedding, query: Query, depth: int) -> Iterator[Ranking]:
    """The passages that may answer `query`, best first, while the view that they were read from is still open."""
    repaired = False
    while True:
        intent = read_intent(store, embedding, query)
        with store.view(query.scopes, keywords=query.mode != "vector") as view:
            if intent.meaning and intent.meaning.embedder_id != view.tx.embedder_id:
                continue  # The store was converted to another embedder a moment ago.
            try:
                pools = gather(store, view, intent, depth)
                ranking = judge(rank(view, pools, intent))
            except IndexFailedError:
                if repaired:
                    raise
                repaired = True
                store.distrust_keywords()
                continue
            if ranking.degraded and query.mode == "vector":
                raise StoreError(f"{ranking.degraded.partition(', so ')[0]}. Search with mode='hybrid' meanwhile.")
            if ranking.degraded:
                log.warning("%s", ranking.degraded)
            yield ranking
            return
