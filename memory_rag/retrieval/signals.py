"""The ranking signals. A passage's score is their weighted sum; docs/benchmarks.md has each one's effect."""

from dataclasses import dataclass

import numpy as np

from memory_rag.retrieval import bm25
from memory_rag.retrieval.candidates import DEPTH, Pool
from memory_rag.retrieval.intent import Intent
from memory_rag.store.indexes.arrays import Floats, Ints, Mask, look_up
from memory_rag.store.indexes.catalog import KINDS, ROLES, Catalog
from memory_rag.text import questions, words

WEIGHTS = {
    "keyword": 1.0,
    "vector": 0.5,
    "source": 0.4,
    "named": 0.8,
    "neighbours": 0.2,
    "exchange": 0.8,
    "speaker": 0.75,
    "date": 1.0,
    "when": 0.4,
    "own_words": 0.1,
}

FOREIGN_TRUST = 0.1
"""What is left of the vector's weight when an English embedder is asked in another language."""

WELL_COVERED = 0.8
"""If no passage holds this much of the query, it is a paraphrase, and weight moves from its words to its meaning."""

NO_SUBJECT_TRUST = 0.25
"""What is left of the weight of words and meaning when the query names only a speaker or a period."""

_LEAST_TRUST = 0.1
_MIN_SPREAD = 0.1
_DAY = 86_400_000_000
_TOLD_WITHIN = 7 * _DAY
_NOT_NAMED = -2 / 3
"""Other speakers are lowered more than the named one is raised, so that naming one does not push documents down."""
_MESSAGE, _DOCUMENT = KINDS.index("message"), KINDS.index("document")


@dataclass(frozen=True)
class Scale:
    """The best raw scores over all pools, by which each is brought to between 0 and 1."""

    keyword: float
    source: float
    cosine: float
    spread: float
    on_words: float
    """Multiplies the weights of `keyword` and `source`."""
    on_meaning: float

    @classmethod
    def of(cls, pools: list[Pool], echoes: list[Mask], intent: Intent) -> "Scale":
        counted = [(pool, ~echo) for pool, echo in zip(pools, echoes, strict=True)]
        if not any(among.any() for _, among in counted):
            counted = list(zip(pools, echoes, strict=True))
        keyword = max(pool.words.passage[among].max(initial=0) for pool, among in counted)
        source = max(pool.words.source[among].max(initial=0) for pool, among in counted)
        cosines = np.concatenate([pool.cosine[among] for pool, among in counted])
        top = np.sort(cosines[~np.isnan(cosines)])[-DEPTH:]
        cosine, spread = (float(top[-1]), float(top[-1] - top[0])) if len(top) else (0.0, 0.0)
        covered = float(max(pool.words.coverage[among].max(initial=0) for pool, among in counted))
        trust, exact = 1.0, any(word.is_exact for word in pools[0].matches.words.values())
        if cosine and _knows_language(intent) and covered < WELL_COVERED and not exact:
            trust = max(covered / WELL_COVERED, _LEAST_TRUST)
        total = (WEIGHTS["keyword"] + WEIGHTS["vector"]) / (trust * WEIGHTS["keyword"] + WEIGHTS["vector"])
        total *= NO_SUBJECT_TRUST if intent.no_subject else 1
        spread = max(spread, _MIN_SPREAD)
        return cls(float(keyword) or 1.0, float(source) or 1.0, cosine, spread, trust * total, total)


def signals(pool: Pool, scale: Scale, intent: Intent, echo: Mask) -> dict[str, Floats]:
    """Each signal's weighted share, for each row of the pool. An echo of the query lends its neighbours nothing."""
    catalog, rows = pool.catalog, pool.rows
    is_message = catalog.kind[rows] == _MESSAGE
    keyword, vector = _direct(pool, scale, intent)
    direct = np.maximum(keyword + vector, 0) * ~echo
    shares = {
        "source": np.minimum(pool.words.source / scale.source, 1) * scale.on_words,
        "named": pool.named.of(catalog.source[rows]),
        "neighbours": _around(catalog, rows, direct),
    }
    if is_message.any():
        shares |= {
            "exchange": _exchange(pool, keyword, echo) * is_message,
            "own_words": (catalog.role[rows] == ROLES.index("assistant")) * -1.0,
        }
        keyword = keyword * (1 - WEIGHTS["exchange"] * is_message).astype(np.float32)
        if intent.asks_when:
            shares["when"] = (catalog.postings(*words.terms(questions.TIME_WORDS)).at(rows) > 0) * is_message
        if intent.speakers:
            offset = 0 if intent.no_subject else _NOT_NAMED
            shares["speaker"] = (_named_speaker(catalog, rows, intent.speakers) + offset) * is_message
    if intent.ending is not None:
        shares["date"] = intent.points_at(catalog, rows) * 2.0
    elif intent.period:
        shares["date"] = _in_period(catalog.time[rows], intent.period) * (catalog.kind[rows] != _DOCUMENT)
    weighted = {name: (WEIGHTS[name] * share).astype(np.float32) for name, share in shares.items()}
    return {"keyword": keyword, "vector": vector} | weighted


def _direct(pool: Pool, scale: Scale, intent: Intent) -> tuple[Floats, Floats]:
    """How well rows match by their own words and vector. One that awaits its vector is judged by its words."""
    rows = pool.rows
    keyword = np.minimum(pool.words.passage / np.float32(scale.keyword), 1)
    closeness = np.minimum(np.fmax(1 + (pool.cosine - scale.cosine) / scale.spread, -0.5), 1)
    closeness = np.where(pool.catalog.has_vector(rows), closeness, keyword) if scale.cosine else keyword * 0
    on_meaning = WEIGHTS["vector"] * scale.on_meaning * (1 if _knows_language(intent) else FOREIGN_TRUST)
    return WEIGHTS["keyword"] * scale.on_words * keyword, (on_meaning * closeness).astype(np.float32)


def _knows_language(intent: Intent) -> bool:
    return bool(intent.meaning and intent.meaning.similarity)


def _exchange(pool: Pool, keyword: Floats, echo: Mask) -> Floats:
    """BM25 over a turn and those around it, scaled to the best `keyword` so that messages gain nothing on documents."""
    scores = bm25.in_exchange(pool.matches, pool.rows, pool.allowed, pool.rows[echo])
    counted = (pool.catalog.kind[pool.rows] == _MESSAGE) & ~echo
    if not (best := scores[counted].max(initial=0)):
        return keyword
    return np.where(echo, keyword, scores * (keyword[counted].max() / best))


def _around(catalog: Catalog, rows: Ints, direct: Floats) -> Floats:
    """The best match within two passages on either side: an answer often lacks the words of its question."""
    near = catalog.neighbours(rows, 2)
    # A passage that stands alone, such as a fact, is its own surroundings.
    return np.where((near >= 0).any(axis=0), look_up(rows, direct, near).max(axis=0), direct)


def _named_speaker(catalog: Catalog, rows: Ints, named: tuple[str, ...]) -> Floats:
    """The first one named is most often the one asked about."""
    standing = dict.fromkeys(named, 0.5) | {named[0]: 1.0}
    by_number = np.array([standing.get(name or "", 0.0) for name in catalog.speakers], dtype=np.float32)
    return by_number[catalog.speaker[rows]]


def _in_period(times: Ints, period: tuple[int, int]) -> Floats:
    """1 within the period. It fades over the week after, since people tell of things some days later."""
    start, end = period
    fading: Floats = np.clip(0.7 * (1 - (times - end) / _TOLD_WITHIN), 0, 1).astype(np.float32)
    return np.where(times < start, 0, np.where(times < end, 1, fading))
