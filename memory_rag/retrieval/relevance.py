"""Whether a passage has to do with the query at all. A score cannot say: the best of a bad lot scores high."""

import math

import numpy as np

from memory_rag.retrieval.candidates import Pool
from memory_rag.retrieval.clues import Clues
from memory_rag.store.catalog import KINDS, ROLES, Mask

COVERAGE_WEIGHT = 1.0
THRESHOLD = 1.3
KEYWORDS_ALONE = 0.3
MEANING_ALONE = 1.1

# What a person said bears on a question more loosely than a document does: "I'm vegetarian", "What shall I cook?"
_LEEWAY = {"document": 1.0, "message": 0.75, "fact": 0.55}
_LEEWAY_BY_KIND = np.array([_LEEWAY[kind] for kind in KINDS], dtype=np.float32)
_ABOUT_ONESELF = 0.75
"""A further leeway for the user's words and facts, when the user asks about themself."""
_LARGE, _LEAST_BY_SIZE = 5_000, 0.75
_ONE_WORD_OF_A_FACT = 0.4
"""Its least coverage. A word that many documents hold weighs little, yet it marks the one fact on their subject."""


def relevant(pool: Pool, similarity: tuple[float, float] | None, clues: Clues) -> Mask:
    """For each candidate. `similarity` is the embedder's cosine for unrelated and for related texts."""
    rows = pool.rows
    leeway, coverage = _LEEWAY_BY_KIND[pool.catalog.kind[rows]], pool.words.coverage[rows]
    is_fact = pool.catalog.kind[rows] == KINDS.index("fact")
    coverage = np.maximum(coverage, (is_fact & (coverage > 0)) * np.float32(_ONE_WORD_OF_A_FACT))
    if clues.personal:
        leeway = np.where(is_fact | (pool.catalog.role[rows] == ROLES.index("user")), leeway * _ABOUT_ONESELF, leeway)
    verdict: Mask = coverage >= KEYWORDS_ALONE * leeway
    if similarity:
        unrelated, related = similarity
        closeness = (pool.cosine[rows] - unrelated) / (related - unrelated)
        # The closest of many unrelated passages is closer than the closest of a few.
        by_size = min(max(math.sqrt(math.log(len(pool.catalog) + 1, _LARGE)), _LEAST_BY_SIZE), 1)
        together = (
            (closeness >= MEANING_ALONE * np.minimum(leeway, by_size))
            | (closeness + COVERAGE_WEIGHT * coverage >= THRESHOLD * leeway)
            | (coverage > 0.99)
        )
        verdict = np.where(np.isnan(closeness), verdict, together)
    exact = np.zeros(len(pool.catalog), dtype=np.bool_)
    exact[pool.words.exact] = True
    return verdict | exact[rows] | clues.point_at(pool.catalog, rows)
