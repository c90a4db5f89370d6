"""A question that may lean on the exchange before it is searched alone and with that exchange, and the two are fused."""

from dataclasses import replace

import numpy as np

from memory_rag.retrieval.intent import Intent, read_intent
from memory_rag.retrieval.query import Query
from memory_rag.retrieval.ranking import Ranking
from memory_rag.store.embedding import Embedding
from memory_rag.store.store import Store
from memory_rag.text import questions, words

_LEANING, _STANDING = 1.0, 0.5  # The second search's weight, with and without a cue such as "it" or "what about".
_SELF_CONTAINED = 10  # With this many terms and no cue, a question is searched alone.


def in_context(store: Store, embedding: Embedding, query: Query) -> Intent | None:
    """What the second search asks for, if there is to be one."""
    if not query.earlier or not query.text.strip() or questions.resumes(query.text):
        return None
    if len(words.content_terms(query.text)) >= _SELF_CONTAINED * (1 + 2 * questions.leans(query.text)):
        return None
    intent = read_intent(store, embedding, replace(query, text="\n".join([*query.earlier, query.text])))
    return replace(intent, period=None, ending=None, no_subject=False)


def fuse(alone: Ranking, together: Ranking) -> None:
    """Both are judged, and have the same rows. The old subject counts only where the question leaves room for it."""
    if not len(alone.ids):
        return
    leans = questions.leans(alone.intent.query.text)
    on_subject = np.concatenate([pool.words.on_subject[pool.rows] for pool in alone.pools])
    if questions.refers_back(alone.intent.query.text) or (leans and not alone.relevant.any()):
        alone.relevant |= together.relevant & ~alone.echo
    elif alone.relevant.any() or _ALWAYS:
        alone.relevant |= together.relevant & on_subject & ~alone.echo
    alone.add_signal("follow_up", np.float32(_LEANING if leans else _STANDING) * together.score)


_ALWAYS = True
