"""The second hop: "Where was the director of X born?" is answered where the director's name is, and X may not be."""

import functools
from dataclasses import dataclass

import numpy as np
import regex

from memory_rag.retrieval.candidates import Pool
from memory_rag.retrieval.ranking import Ranking
from memory_rag.store.indexes.catalog import Floats, Ints
from memory_rag.store.ledger import passages
from memory_rag.text import titles, words

_SEEDS = 3
_NEAR_BEST = 0.45  # A hit that scores less than this share of the first is not followed.
_NAMES = 16  # For each seed.
_RARE = 8  # A name that more passages hold leads nowhere in particular, unless it is a title.
_TITLED, _MENTIONED, _ANSWERS = 0.75, 0.3, 0.5
_MOST = 0.97
_UNASKED = 0.1
_WORD = r"\p{Lu}[\p{L}\p{N}'’-]*"
_NAME = regex.compile(
    rf"{_WORD}(?:(?:(?<=\b\p{{L}}{{1,2}})\.)? (?:(?:of|the|de|la|da|di|du|van|von|der|al) ){{0,2}}{_WORD})*"
)


@dataclass(frozen=True)
class _Hop:
    seed: int
    pool: int
    rows: Ints
    worth: Floats
    """The share of the seed's score that each row is lifted to."""


def follow(ranking: Ranking) -> Ranking:
    """The ranking with the signal "hop", for passages that are about a name in one of the first hits."""
    order = ranking.order[~ranking.echo[ranking.order]][:_SEEDS]
    if not len(order) or ranking.intent.no_subject or not ranking.intent.terms:
        return ranking
    seeds = {
        int(ranking.ids[entry]): entry
        for entry in order
        if ranking.score[entry] >= _NEAR_BEST * ranking.score[order[0]]
    }
    hops = [
        hop
        for stored in passages.with_ids(ranking.tx, list(seeds))
        for hop in _from(ranking, seeds[stored.id], stored.passage.text)
    ]
    if not hops:
        return ranking
    none = ranking.row[:0]
    wider = ranking.with_rows(
        [np.concatenate([none, *(hop.rows for hop in hops if hop.pool == at)]) for at in range(len(ranking.pools))]
    )
    shares, via = np.zeros_like(wider.score), np.full(len(wider.ids), -1)
    for hop in hops:
        entries = wider.entries(hop.pool, hop.rows)
        seed = int(wider.entries(int(ranking.pool[hop.seed]), ranking.row[[hop.seed]])[0])
        own = np.maximum(wider.score[entries], 0)
        lift = np.minimum(hop.worth * (wider.score[seed] - own * _OWN), _MOST * wider.score[seed] - own)
        better = lift > shares[entries]
        shares[entries[better]], via[entries[better]] = lift[better], seed
    wider.via = via
    wider.add_signal("hop", shares)
    return wider


_OWN = 1.0


def _from(ranking: Ranking, seed: int, text: str) -> list[_Hop]:
    home, row = ranking.pools[ranking.pool[seed]], int(ranking.row[seed])
    if 1 - home.words.coverage[row] < _UNASKED:
        return []
    names = [name for name in _names(text) if not {*name} <= ranking.intent.terms.keys()][:_NAMES]
    unanswered = [
        term
        for term in ranking.intent.terms
        if term not in home.words.postings or row not in home.words.postings[term][1]
    ]
    hops = []
    for at, pool in enumerate(ranking.pools):
        rows, worth = _about(pool, names)
        catalog = pool.catalog
        keep = pool.allowed[rows]
        if pool is home:  # What stands beside the seed is found as its neighbour.
            keep &= (catalog.source[rows] != catalog.source[row]) | (
                abs(catalog.place[rows] - catalog.place[row]) > _FAR
            )
        rows, worth = rows[keep], worth[keep]
        if len(rows):
            answers = _share_held(pool, rows, unanswered)
            worth = np.where(worth >= 1, _TITLED + _ANSWERS_T * answers, worth * answers * _ANSWERS)
            if (keep := worth > _LEAST).any():
                hops.append(_Hop(seed, at, rows[keep], np.minimum(worth[keep], 1)))
    return hops


_FAR = 10**9
_ANSWERS_T = 0.3
_LEAST = 0.1


@functools.lru_cache(maxsize=2_000)
def _names(text: str) -> list[tuple[str, ...]]:
    found = [name.removesuffix("'s").removesuffix("’s") for name in _NAME.findall(text)]
    return list(filter(None, dict.fromkeys(tuple(sorted(words.content_terms(name))) for name in found)))


def _about(pool: Pool, names: list[tuple[str, ...]]) -> tuple[Ints, Floats]:
    """The rows that open a document with one of these titles, at 1, and those that mention a rare one, at less."""
    catalog, found = pool.catalog, dict[int, float]()
    for name in names:
        if 0 < len(titled := catalog.postings(titles.whole(name))[0]) <= _RARE:
            found |= dict.fromkeys(titled.tolist(), 1.0 if len(titled) <= 2 else 0.9)
            continue
        holders = sorted((catalog.postings(term)[0] for term in name), key=len)
        if len(holders[0]) <= 10 * _RARE and len(rows := functools.reduce(np.intersect1d, holders)) <= _RARE:
            for row in rows.tolist():
                found[row] = max(found.get(row, 0), 0.99 if len(rows) <= 3 else 0.8)
    return np.array(list(found), dtype=np.int64), np.array(list(found.values()), dtype=np.float32)


def _share_held(pool: Pool, rows: Ints, terms: list[str]) -> Floats:
    """How much of these terms each row holds, by their rarity."""
    held, total = np.zeros(len(pool.catalog), dtype=np.float32), 1e-6
    for rarity, holders, _ in (pool.words.postings[term] for term in terms if term in pool.words.postings):
        held[holders] += rarity
        total += rarity
    return held[rows] / total
