"""The signals whose weighted sum is a candidate's first score. docs/benchmarks.md has what each is worth."""

from dataclasses import dataclass

import numpy as np

from memory_rag.retrieval import bm25
from memory_rag.retrieval.candidates import DEPTH, Pool
from memory_rag.retrieval.intent import Intent
from memory_rag.store.indexes.arrays import Floats, Ints, Mask, look_up
from memory_rag.store.indexes.catalog import Catalog
from memory_rag.store.indexes.rows import KINDS, ROLES

WEIGHTS = {
    "keyword": 1.0,
    "vector": 0.5,
    "source": 0.4,
    "named": 0.8,
    "neighbours": 0.2,
    "exchange": 0.8,
    "speaker": 0.75,
    "date": 1.0,
    "own_words": 0.1,
}

_DAY = 86_400_000_000  # Microseconds.
_MESSAGE, _DOCUMENT = KINDS.index("message"), KINDS.index("document")


@dataclass(frozen=True)
class Scale:
    """The best raw scores over all pools, which scale each signal to between 0 and 1."""

    keyword: float
    source: float
    cosine: float
    spread: float
    """Between the best cosine and the fiftieth."""
    on_words: float
    """Multiplies the weights of `keyword` and `source`."""
    on_meaning: float

    @classmethod
    def of(cls, pools: list[Pool], repeats: list[Mask], intent: Intent) -> "Scale":
        counted = [(pool, ~repeated) for pool, repeated in zip(pools, repeats, strict=True)]
        if not any(among.any() for _, among in counted):
            counted = list(zip(pools, repeats, strict=True))
        keyword = max(pool.words.passage[among].max(initial=0) for pool, among in counted)
        source = max(pool.words.source[among].max(initial=0) for pool, among in counted)
        cosines = np.concatenate([pool.cosine[among] for pool, among in counted])
        top = np.sort(cosines[~np.isnan(cosines)])[-DEPTH:]
        cosine, spread = (float(top[-1]), float(top[-1] - top[0])) if len(top) else (0.0, 0.0)
        covered = float(max(pool.words.coverage[among].max(initial=0) for pool, among in counted))
        word_weight, exact = 1.0, any(word.is_exact for word in pools[0].matches.words.values())
        if cosine and _knows_language(intent) and covered < 0.8 and not exact:
            word_weight = max(covered / 0.8, 0.1)  # No passage holds most of the words, so weight moves to the vector.
        total = (WEIGHTS["keyword"] + WEIGHTS["vector"]) / (word_weight * WEIGHTS["keyword"] + WEIGHTS["vector"])
        total *= 0.25 if intent.no_subject else 1  # The speaker or the period then matters more.
        spread = max(spread, 0.1)
        return cls(float(keyword) or 1.0, float(source) or 1.0, cosine, spread, word_weight * total, total)


def of_pools(pools: list[Pool], intent: Intent, repeats: list[Mask]) -> list[dict[str, Floats]]:
    """For each pool, each signal's weighted share for each of its rows. `repeats` are the earlier askings."""
    if intent.query.mode == "vector":
        return [{"vector": np.nan_to_num(pool.cosine)} for pool in pools]
    scale = Scale.of(pools, repeats, intent)
    return [_signals(pool, scale, intent, repeated) for pool, repeated in zip(pools, repeats, strict=True)]


def _signals(pool: Pool, scale: Scale, intent: Intent, repeated: Mask) -> dict[str, Floats]:
    catalog, rows = pool.catalog, pool.rows
    is_message = catalog.kind[rows] == _MESSAGE
    keyword, vector = _direct(pool, scale, intent)
    direct = np.maximum(keyword + vector, 0) * ~repeated  # An earlier asking does not raise its neighbours.
    shares = {
        "source": np.minimum(pool.words.source / scale.source, 1) * scale.on_words,
        "named": pool.named.of(catalog.source[rows]),
        "neighbours": _around(catalog, rows, direct),
    }
    if is_message.any():
        shares |= {
            "exchange": _exchange(pool, keyword, repeated) * is_message,
            "own_words": (catalog.role[rows] == ROLES.index("assistant")) * -1.0,
        }
        keyword = keyword * (1 - WEIGHTS["exchange"] * is_message).astype(np.float32)
        if intent.speakers:
            # Lower other speakers more than the named one is raised, so that documents keep their place.
            offset = 0 if intent.no_subject else -2 / 3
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
    # An English embedder says little about a question in another language.
    on_meaning = WEIGHTS["vector"] * scale.on_meaning * (1 if _knows_language(intent) else 0.1)
    return WEIGHTS["keyword"] * scale.on_words * keyword, (on_meaning * closeness).astype(np.float32)


def _knows_language(intent: Intent) -> bool:
    return bool(intent.meaning and intent.meaning.similarity)


def _exchange(pool: Pool, keyword: Floats, repeated: Mask) -> Floats:
    """BM25 over a turn and those around it, scaled to the best `keyword` so that messages gain nothing on documents."""
    scores = bm25.in_exchange(pool.matches, pool.rows, pool.allowed, pool.rows[repeated])
    counted = (pool.catalog.kind[pool.rows] == _MESSAGE) & ~repeated
    if not (best := scores[counted].max(initial=0)):
        return keyword
    return np.where(repeated, keyword, scores * (keyword[counted].max() / best))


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
    fading: Floats = np.clip(0.7 * (1 - (times - end) / (7 * _DAY)), 0, 1).astype(np.float32)
    return np.where(times < start, 0, np.where(times < end, 1, fading))
