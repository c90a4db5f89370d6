"""The steps that decide which of several matching passages goes first: the current, the original, the evidence."""

from dataclasses import replace

import numpy as np

from memory_rag.language.editions import edition_of
from memory_rag.language.question import is_request
from memory_rag.retrieval.ranking import Ranking
from memory_rag.retrieval.relevance import relevant
from memory_rag.store.indexes.arrays import Floats, Ints, Mask
from memory_rag.store.ledger import parts, passages

_COMPARED = 50  # These steps look at so many of the first passages.


def edition(ranking: Ranking) -> Ranking:
    """Lower a document below a newer edition that matches about as well. If the old is asked for, lower the new."""
    question, top = ranking.question, ranking.best_of(ranking.is_kind("document"))[:20]
    if question.lists_sources or len(top) < 2:
        return ranking
    best = dict(zip(ranking.source[top[::-1]].tolist(), ranking.score[top[::-1]].tolist(), strict=True))
    editions = {source: edition_of(name) for source, name in parts.names(ranking.tx, list(best)).items()}
    marked = {source for source, one in editions.items() if one.rank != (True, (), ())}
    years = [question.now.year, *(year for one in editions.values() for year in one.rank[1][:1])]
    if not marked or (question.edition_year is not None and question.edition_year < max(years)):
        return ranking
    shares, may_replace = np.zeros_like(ranking.score), {*ranking.source[top][relevant(ranking)[top]].tolist()}
    for newer, older in ((a, b) for a in editions for b in (editions if a in marked else marked)):
        wanted, other = (older, newer) if question.wants_old_edition else (newer, older)
        is_close = best[wanted] >= (0.4 if wanted in may_replace else 0.7) * best[other] > 0
        if is_close and editions[newer].replaces(editions[older]):
            lowered = ranking.source == other
            shares[lowered] = np.minimum(shares[lowered], min(0.9 * best[wanted] - best[other], -0.01))
    return ranking.adjusted("edition", shares) if shares.any() else ranking


def copy(ranking: Ranking) -> Ranking:
    """Of the same passage in several documents of one owner, keep the best.

    A question for a list of documents keeps them all. With a filter on names or metadata, the others go last.
    """
    documents, query = ranking.best_of(ranking.is_kind("document")), ranking.intent.query
    if ranking.question.lists_sources or not _copies(ranking, documents[:_COMPARED]).any():
        return ranking
    is_copy = _copies(ranking, documents)
    lowered = ranking.adjusted("copy", is_copy * -(np.ptp(ranking.score) + 1e-3))
    return lowered if query.sources or query.where else replace(lowered, matched=lowered.matched & ~is_copy)


def _copies(ranking: Ranking, entries: Ints) -> Mask:
    """Marks those of the entries whose text an earlier one has, in another document of the same owner."""
    hashes = passages.text_hashes(ranking.tx, ranking.ids[entries].tolist())
    first, is_copy = dict[object, int](), np.zeros(len(ranking.ids), bool)
    columns = (one.tolist() for one in (entries, ranking.ids[entries], ranking.pool[entries], ranking.source[entries]))
    for entry, number, pool, source in zip(*columns, strict=True):
        is_copy[entry] = first.setdefault((pool, hashes[number]), source) != source
    return is_copy


def evidence(ranking: Ranking) -> Ranking:
    """Lower what is no evidence, unless the question asks what was said.

    The user's earlier requests and the assistant's replies go below the first relevant documents and facts. The replies
    also go below the best of the user's own statements.
    """
    is_message = ranking.is_kind("message")
    if ranking.question.asks_about_talk or ranking.intent.no_subject or not is_message.any():
        return ranking
    is_user, is_assistant = ranking.is_role("user"), ranking.is_role("assistant")
    if is_message.all() and not is_assistant.any():
        return ranking
    is_relevant, asking = relevant(ranking), np.zeros_like(is_message)
    said = ranking.best_of(is_user)[:_COMPARED]
    texts = {one.id: one.passage.text for one in passages.with_ids(ranking.tx, ranking.ids[said].tolist())}
    asking[said] = [is_request(texts[number]) for number in ranking.ids[said].tolist()]
    shares = np.minimum(
        _below(ranking, is_assistant | asking, ranking.best_of(is_relevant & ~is_message)[:5]),
        _below(ranking, is_assistant, said[(is_relevant & ~asking)[said]][:1]),
    )
    return ranking.adjusted("evidence", shares) if shares.any() else ranking


def _below(ranking: Ranking, lowered: Mask, above: Ints) -> Floats:
    """The shares that put these entries just under all of those `above`, in the order that they had."""
    excess = ranking.score - ranking.score[above].min(initial=np.inf)
    shares: Floats = np.where(lowered & (excess >= 0), -np.maximum(excess, 0) - 0.01 / (1 + np.maximum(excess, 0)), 0)
    return shares
