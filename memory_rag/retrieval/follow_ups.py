"""A question that may lean on the exchange before it is searched alone and with it, and the two searches are fused."""

from dataclasses import replace

import numpy as np

from memory_rag.retrieval.intent import Intent, read_intent
from memory_rag.retrieval.query import Query
from memory_rag.retrieval.ranking import Ranking
from memory_rag.retrieval.relevance import judge
from memory_rag.store.embedding import Embedding
from memory_rag.store.store import Store
from memory_rag.text import questions, words

_NEW_SUBJECT, _PLAIN, _WITH_A_CUE = 3, 8, 30  # With this many terms, a question stands by itself.
_LEEWAY = 0.7  # No passage holds much of a whole exchange.


def in_context(store: Store, embedding: Embedding, query: Query) -> Intent | None:
    """What the second search asks for, if there is to be one."""
    if not query.earlier or not query.text.strip() or questions.resumes(query.text):
        return None
    asked, before = words.content_terms(query.text), words.content_terms(" ".join(query.earlier))
    new_subject = questions.has_name(query.text) and asked.isdisjoint(before)
    if len(asked) >= (_WITH_A_CUE if questions.leans(query.text) else _NEW_SUBJECT if new_subject else _PLAIN):
        return None
    intent = read_intent(store, embedding, replace(query, text="\n".join([*query.earlier, query.text])))
    return replace(intent, period=None, ending=None, no_subject=False)


def fuse(alone: Ranking, together: Ranking) -> None:
    """Both have the same rows. A passage on the old subject counts only if it has a word of the question too,
    or if the question has no subject of its own: "How much is it?".
    """
    if not len(alone.ids):
        return
    text = alone.intent.query.text
    leans = questions.refers_back(text) or (questions.leans(text) and not alone.relevant.any())
    fitting = np.concatenate([pool.words.on_subject for pool in alone.pools])
    fitting |= leans and not questions.has_name(text)
    alone.relevant |= judge(together, _LEEWAY).relevant & fitting & ~alone.echo
    alone.add_signal("follow_up", together.score)
