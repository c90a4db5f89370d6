"""Whether a passage has to do with the question at all. Its score cannot say, since the best of a bad lot scores high.

Two measures decide. *Coverage* is the share of the question's terms that a passage holds, weighted by rarity.
*Similarity* is its cosine, scaled so that 0 is typical of unrelated texts and 1 of related ones.
"""

import math

import numpy as np

from memory_rag.retrieval.candidates import Pool
from memory_rag.retrieval.intent import Intent
from memory_rag.retrieval.ranking import Ranking
from memory_rag.store.indexes.arrays import NO_ROWS, Ints, Mask
from memory_rag.store.indexes.rows import KINDS, ROLES

THRESHOLDS = {"sum": 1.3, "similarity": 1.1, "coverage": 0.3}
"""A passage must reach the first or the second. The third is for a search without vectors."""

THRESHOLD_SCALES = {"document": 1.0, "message": 0.75, "fact": 0.55, "personal": 0.75, "in period": 0.7}
"""Those that apply multiply the thresholds. "I'm vegetarian" bears on "What shall I cook?" with no word in common."""


def relevant(ranking: Ranking, threshold_scale: float = 1.0) -> Mask:
    """For each entry. An earlier asking of the question is never relevant."""
    if not len(ranking.ids):
        return ranking.accepted
    intent, order = ranking.intent, ranking.without_repeats
    found = ranking.each(lambda pool: _reaches_threshold(pool, intent, threshold_scale)) & ~ranking.repeats.every
    if intent.meaning is None:  # With no vectors, the first hit counts if it has any word of the subject.
        found[order[:1]] |= ranking.each(lambda pool: pool.words.on_subject)[order[:1]]
    # "What worried me on Monday?" shares no word with its answer. Only English is known to be personal or not.
    if ranking.question.is_personal or intent.speakers or not ranking.question.is_english:
        found[order[ranking.each(lambda pool: intent.points_at(pool.catalog, pool.rows))[order]][:3]] = True
    found |= ranking.accepted
    found |= (ranking.via >= 0) & found[ranking.via] & ~ranking.repeats.every  # A hop's far end shares few words.
    kept: Mask = found & (ranking.signals["repeat"] == 0) if "repeat" in ranking.signals else found
    return kept


def _reaches_threshold(pool: Pool, intent: Intent, threshold_scale: float) -> Mask:
    catalog, rows = pool.catalog, pool.rows
    is_fact, in_period = catalog.kind[rows] == KINDS.index("fact"), intent.points_at(catalog, rows)
    is_personal = (is_fact | (catalog.role[rows] == ROLES.index("user"))) & intent.query.question.is_personal
    scale = threshold_scale * np.array([THRESHOLD_SCALES[kind] for kind in KINDS])[catalog.kind[rows]]
    scale *= np.where(is_personal, THRESHOLD_SCALES["personal"], 1) * np.where(
        in_period, THRESHOLD_SCALES["in period"], 1
    )
    coverage = pool.words.coverage * (pool.words.on_subject | (not intent.subject))
    coverage = np.maximum(coverage, 0.4 * (is_fact & (coverage > 0)))  # A fact is short, so any shared word says much.
    found: Mask = coverage >= THRESHOLDS["coverage"] * scale
    if intent.meaning and intent.meaning.similarity:
        unrelated, related = intent.meaning.similarity
        similarity = (pool.cosine - unrelated) / (related - unrelated)
        # Chance matches are weaker among few passages. Under 5,000, lower the similarity threshold by up to 25%.
        by_size = min(max(math.sqrt(math.log(len(catalog) + 1, 5_000)), 0.75), 1)
        with_vector = (
            (similarity >= THRESHOLDS["similarity"] * np.minimum(scale, by_size))
            | (similarity + coverage >= THRESHOLDS["sum"] * scale)
            | (coverage > 0.99)
        )
        found = np.where(np.isnan(similarity), found, with_vector)
    return found | pool.words.exact | (in_period & intent.no_subject)


def weak_matches(ranking: Ranking) -> Ints:
    """The first passages of documents, unless they are clearly unrelated.

    A model can ignore a weak passage, but cannot use a missing one. A long, chatty question is far from every passage
    and ranks them poorly, so it also gets the best passage and the opening of each of the first few documents.
    """
    intent, documents = ranking.intent, ranking.best_of(ranking.is_kind("document"))
    order = documents[:3]
    if intent.query.weak_matches == "none" or not (intent.meaning and intent.meaning.similarity and len(order)):
        return NO_ROWS
    # Among more passages, an unrelated question finds a closer one by chance.
    by_chance = max(math.log(sum(len(pool.catalog) for pool in ranking.pools)) / 8, 0.5)
    least = min(by_chance, 0.75 if intent.query.weak_matches == "more" else THRESHOLDS["similarity"])
    unrelated, related = intent.meaning.similarity
    close = (ranking.each(lambda pool: pool.cosine)[order] - unrelated) / (related - unrelated) >= least
    if intent.query.weak_matches == "more":  # A passage on several subjects is far from each of them.
        close |= ranking.each(lambda pool: pool.words.coverage * pool.words.on_subject)[order] >= THRESHOLDS["coverage"]
    if not close.any():
        return NO_ROWS
    sources = ranking.source[documents]
    for source in list(dict.fromkeys(sources.tolist()))[: 6 * (len(ranking.question.text.split()) >= 12)]:
        own = documents[sources == source]
        order = np.append(order, [own[0], own[ranking.row[own].argmin()]])
    return order
