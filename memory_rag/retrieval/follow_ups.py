"""A question that may depend on the last exchange is searched alone and with that exchange. The two are fused."""

from dataclasses import replace

from memory_rag.language.words import content_terms
from memory_rag.retrieval.query import Query
from memory_rag.retrieval.ranking import Ranking
from memory_rag.retrieval.relevance import relevant


def queries(query: Query) -> list[Query]:
    """The query and, unless it is long enough to stand alone, the same with the end of the conversation."""
    question = query.question
    if not query.earlier or not question.text.strip() or question.resumes:
        return [query]
    has_new_subject = question.names and question.content.isdisjoint(content_terms(" ".join(query.earlier)))
    enough_terms = 30 if question.is_follow_up else 3 if has_new_subject else 8
    if len(question.content) >= enough_terms:
        return [query]
    return [query, replace(query, question=question.after(query.earlier), rerank=False)]


def fuse(alone: Ranking, together: Ranking | None = None) -> Ranking:
    """The sum of both scores.

    A passage on the earlier subject is relevant only if it has a word of the question too, or if the question has no
    subject of its own: "How much is it?".
    """
    if together is None:
        return alone
    alone = alone.with_rows([pool.rows for pool in together.pools])
    together, question = together.with_rows([pool.rows for pool in alone.pools]), alone.question
    lacks_subject = question.refers_back or (question.is_follow_up and not relevant(alone).any())
    fits = alone.each(lambda pool: pool.words.on_subject) | (lacks_subject and not question.names)
    # Lower the relevance threshold, because no passage holds many of the words of a whole exchange.
    accepted = relevant(together, threshold_scale=0.7) & fits & ~alone.repeats.every
    return alone.adjusted("follow_up", together.score, accept=accepted)
