"""The ranking signals. A passage's score is their weighted sum; docs/benchmarks.md has each one's effect."""

from dataclasses import dataclass

import numpy as np

from memory_rag.retrieval.candidates import DEPTH, Pool
from memory_rag.store.catalog import KINDS, ROLES, Floats, Ints, Mask

WEIGHTS = {
    "keyword": 1.0,
    "vector": 0.8,
    "source": 0.4,
    "neighbours": 0.15,
    "dialogue": 0.4,
    "speaker": 0.4,
    "date": 0.6,
    "length": 0.2,
    "own_words": 0.1,
}

FOREIGN_TRUST = 0.1
"""What is left of the vector's weight when an English embedder is asked in another language."""

_MIN_SPREAD = 0.1
_DAY = 86_400_000_000
_TOLD_WITHIN = 7 * _DAY
_LONG_TURN = 300
_MESSAGE, _DOCUMENT = KINDS.index("message"), KINDS.index("document")


@dataclass(frozen=True)
class Clues:
    """What the query says besides its terms."""

    speakers: frozenset[str]
    period: tuple[int, int] | None
    vector_trust: float


@dataclass(frozen=True)
class Scale:
    """The best raw scores over all pools, by which each is brought to between 0 and 1."""

    keyword: float
    source: float
    cosine: float
    spread: float

    @classmethod
    def of(cls, pools: list[Pool]) -> "Scale":
        keyword = max(pool.words.passage[pool.rows].max(initial=0) for pool in pools)
        source = max(pool.words.source[pool.catalog.source[pool.rows]].max(initial=0) for pool in pools)
        cosines = np.concatenate([pool.cosine[pool.rows] for pool in pools])
        top = np.sort(cosines[~np.isnan(cosines)])[-DEPTH:]
        cosine, spread = (float(top[-1]), float(top[-1] - top[0])) if len(top) else (0.0, 0.0)
        return cls(float(keyword) or 1.0, float(source) or 1.0, cosine, max(spread, _MIN_SPREAD))


def signals(pool: Pool, scale: Scale, clues: Clues) -> dict[str, Floats]:
    """Each signal's weighted share, for each row of the pool."""
    catalog, rows = pool.catalog, pool.rows
    is_message = catalog.kind[rows] == _MESSAGE
    keyword, vector = _direct(pool, rows, scale, clues)
    around = _around(pool, keyword + vector, scale, clues)
    shares = {
        "source": pool.words.source[catalog.source[rows]] / scale.source,
        "neighbours": around * ~is_message,
    }
    if is_message.any():
        shares |= {
            "dialogue": around * is_message,
            "speaker": _named_speaker(pool, clues),
            "length": is_message * (np.minimum(catalog.length[rows], _LONG_TURN) / _LONG_TURN - 1),
            "own_words": (catalog.role[rows] == ROLES.index("assistant")) * -1.0,
        }
    if clues.period:
        shares["date"] = _in_period(catalog.time[rows], clues.period) * (catalog.kind[rows] != _DOCUMENT)
    weighted = {name: (WEIGHTS[name] * share).astype(np.float32) for name, share in shares.items()}
    return {"keyword": keyword, "vector": vector} | weighted


def _direct(pool: Pool, rows: Ints, scale: Scale, clues: Clues) -> tuple[Floats, Floats]:
    """How well rows match by their own words and vector. One that awaits its vector is judged by its words."""
    keyword = pool.words.passage[rows] / np.float32(scale.keyword)
    closeness = np.fmax(1 + (pool.cosine[rows] - scale.cosine) / scale.spread, -0.5)
    closeness = np.where(pool.catalog.vector_seq[rows] > 0, closeness, keyword) if scale.cosine else keyword * 0
    return WEIGHTS["keyword"] * keyword, (WEIGHTS["vector"] * clues.vector_trust * closeness).astype(np.float32)


def _around(pool: Pool, own: Floats, scale: Scale, clues: Clues) -> Floats:
    """How well the passages on either side match: an answer often lacks the words of its question."""
    sides = []
    for links in (pool.catalog.previous, pool.catalog.following):
        rows = links[pool.rows]
        sides.append(np.where(rows >= 0, np.maximum(np.add(*_direct(pool, rows, scale, clues)), 0), np.nan))
    # A passage that stands alone, such as a fact, is its own surroundings.
    around = np.fmax(sides[0], sides[1])
    return np.where(np.isnan(around), np.maximum(own, 0), around)


def _named_speaker(pool: Pool, clues: Clues) -> Mask:
    named = np.array([name in clues.speakers for name in pool.catalog.speakers])
    return named[pool.catalog.speaker[pool.rows]]


def _in_period(times: Ints, period: tuple[int, int]) -> Floats:
    """1 within the period. It fades over the week after, since people tell of things some days later."""
    start, end = period
    fading: Floats = np.clip(0.7 * (1 - (times - end) / _TOLD_WITHIN), 0, 1).astype(np.float32)
    return np.where(times < start, 0, np.where(times < end, 1, fading))
