"""The fourth stage: whether a passage has to do with the query at all.

A score cannot say, since the best of a bad lot scores high.
"""

import math

import numpy as np

from memory_rag.retrieval import shapes
from memory_rag.retrieval.candidates import Pool
from memory_rag.retrieval.intent import Intent
from memory_rag.retrieval.ranking import Ranking
from memory_rag.store.indexes.arrays import Mask
from memory_rag.store.indexes.catalog import KINDS, ROLES

COVERAGE_WEIGHT = 1.0
THRESHOLD = 1.3
KEYWORDS_ALONE = 0.3
MEANING_ALONE = 1.1

# What a person said bears on a question more loosely than a document does: "I'm vegetarian", "What shall I cook?"
_LEEWAY = {"document": 1.0, "message": 0.75, "fact": 0.55}
_LEEWAY_BY_KIND = np.array([_LEEWAY[kind] for kind in KINDS], dtype=np.float32)
_ABOUT_ONESELF = 0.75
"""A further leeway for the user's words and facts, when the user asks about themself."""
_IN_PERIOD = 0.7  # And for what was said in the period that the query names.
_LARGE, _LEAST_BY_SIZE = 5_000, 0.75  # Below this many passages the bar for meaning falls, down to this share of it.
# A fact that shares one word with the query counts as covering this much of it, however common the word.
_ONE_WORD_OF_A_FACT = 0.4
_FROM_A_PERIOD = 3
_FACT_RANK, _FACTS_LIFTED = 2, 2


def judge(ranking: Ranking, leeway: float = 1.0) -> Ranking:
    """The ranking with its verdicts. An earlier asking of the query is never relevant. `leeway` scales the bar."""
    if not len(ranking.ids):
        return ranking
    intent, pools, order = ranking.intent, ranking.pools, ranking.order[~ranking.echo[ranking.order]]
    ranking.relevant = np.concatenate([_relevant(pool, intent, leeway) for pool in pools]) & ~ranking.echo
    if intent.meaning is None:  # With no vector to judge by, the best match on any of the subject is all there is.
        ranking.relevant[order[:1]] |= np.concatenate([pool.words.on_subject for pool in pools])[order[:1]]
    if intent.personal or intent.speakers:  # "What was I worried about on Monday?" shares no word with its answer.
        pointed_at = np.concatenate([intent.points_at(pool.catalog, pool.rows) for pool in pools])
        ranking.relevant[order[pointed_at[order]][:_FROM_A_PERIOD]] = True
    for asked_for in ranking.signals.keys() & shapes.SIGNALS:
        ranking.relevant |= ranking.signals[asked_for] > 0
    if ranking.via is not None:  # The far end of a hop shares little with the query.
        ranking.relevant |= (ranking.via >= 0) & ranking.relevant[ranking.via] & ~ranking.echo
    _lift_facts(ranking)
    return ranking


def _relevant(pool: Pool, intent: Intent, bar: float) -> Mask:
    rows = pool.rows
    leeway, coverage = bar * _LEEWAY_BY_KIND[pool.catalog.kind[rows]], pool.words.coverage
    is_fact = pool.catalog.kind[rows] == KINDS.index("fact")
    coverage = coverage * (pool.words.on_subject | (not intent.subject))
    coverage = np.maximum(coverage, (is_fact & (coverage > 0)) * np.float32(_ONE_WORD_OF_A_FACT))
    if intent.personal:
        leeway = np.where(is_fact | (pool.catalog.role[rows] == ROLES.index("user")), leeway * _ABOUT_ONESELF, leeway)
    pointed_at = intent.points_at(pool.catalog, rows)
    leeway = np.where(pointed_at, leeway * _IN_PERIOD, leeway)
    verdict: Mask = coverage >= KEYWORDS_ALONE * leeway
    if intent.meaning and intent.meaning.similarity:
        unrelated, related = intent.meaning.similarity
        closeness = (pool.cosine - unrelated) / (related - unrelated)
        # The closest of many unrelated passages is closer than the closest of a few.
        by_size = min(max(math.sqrt(math.log(len(pool.catalog) + 1, _LARGE)), _LEAST_BY_SIZE), 1)
        together = (
            (closeness >= MEANING_ALONE * np.minimum(leeway, by_size))
            | (closeness + COVERAGE_WEIGHT * coverage >= THRESHOLD * leeway)
            | (coverage > 0.99)
        )
        verdict = np.where(np.isnan(closeness), verdict, together)
    return verdict | pool.words.exact | (pointed_at & intent.no_subject)


def _lift_facts(ranking: Ranking) -> None:
    """Bring the best relevant facts up to third place: many documents can match a little better than one fact."""
    facts = ranking.order[(ranking.is_fact & ranking.relevant)[ranking.order]][:_FACTS_LIFTED]
    if len(facts) and len(ranking.order) > _FACT_RANK:
        shares = np.zeros_like(ranking.score)
        floor = ranking.score[ranking.order[_FACT_RANK]] + 1e-4 * np.arange(len(facts), 0, -1)
        shares[facts] = np.maximum(floor - ranking.score[facts], 0)
        ranking.add_signal("fact", shares)
