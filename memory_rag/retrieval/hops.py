"""The second hop: "Where was the director of X born?" is answered where the director's name is, and X may not be."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from memory_rag.language import titles
from memory_rag.retrieval.candidates import Pool
from memory_rag.retrieval.ranking import Ranking
from memory_rag.store.indexes.arrays import NO_ROWS, Floats, Ints
from memory_rag.store.indexes.rows import KINDS
from memory_rag.store.ledger import passages

_RARE = 8  # A name that more passages hold leads nowhere in particular.


class _Hop(NamedTuple):
    seed: int
    """The entry that holds the name."""
    pool: int
    rows: Ints
    worth: Floats
    """How much of the gap to the seed's score each row makes up."""


def hop(ranking: Ranking) -> Ranking:
    """Raise the passages that are about a name in one of the first three hits, but never past that hit."""
    intent, first = ranking.intent, ranking.without_repeats[:3]
    # A follow-up has no first hits of its own that are worth following.
    if (
        not intent.terms
        or intent.no_subject
        or ranking.accepted.any()
        or (intent.query.earlier and ranking.question.is_follow_up)
    ):
        return ranking
    is_strong = ranking.score[first] >= 0.45 * ranking.score[first[:1]]
    is_incomplete = ranking.each(lambda pool: pool.words.coverage)[first] < 0.99
    seeds = {int(ranking.ids[entry]): int(entry) for entry in first[is_strong & is_incomplete]}
    texts = passages.with_ids(ranking.tx, list(seeds))
    if not (hops := [found for one in texts for found in _from(ranking, seeds[one.id], one.passage.text)]):
        return ranking
    reached = [[NO_ROWS, *(one.rows for one in hops if one.pool == at)] for at in range(len(ranking.pools))]
    wider = ranking.with_rows([np.concatenate(rows) for rows in reached])
    shares, via = np.zeros_like(wider.score), wider.via.copy()
    for one in hops:
        entries = wider.entries(one.pool, one.rows)
        (seed,) = wider.entries(int(ranking.pool[one.seed]), ranking.row[[one.seed]])
        own = np.maximum(wider.score[entries], 0)
        lift = np.minimum(one.worth * (wider.score[seed] - own), 0.97 * wider.score[seed] - own)
        better = lift > shares[entries]
        shares[entries[better]], via[entries[better]] = lift[better], seed
    return replace(wider.adjusted("hop", shares), via=via)


def _from(ranking: Ranking, seed: int, text: str) -> Iterator[_Hop]:
    home, row, asked = ranking.pools[ranking.pool[seed]], int(ranking.row[seed]), ranking.intent.terms.keys()
    names = [name for name in titles.names_in(text) if not {*name} <= asked][:16]
    for at, pool in enumerate(ranking.pools):
        catalog, (rows, titled) = pool.catalog, _about(pool, names)
        if not len(rows):
            continue
        answered = {term for term, word in home.matches.words.items() if word.postings.at(ranking.row[[seed]])[0]}
        answers = _share_held(pool, rows, asked - answered)
        # A row gains if the name is its title, and for the question's words that it holds and the seed lacks.
        worth = np.where(titled, np.minimum(0.75 + 0.3 * answers, 1), 0.5 * answers)
        keep = pool.allowed[rows] & (worth > 0.1)
        if pool is home:  # A document's own passages have the signals "source" and "neighbours" already.
            said_apart = abs(catalog.place[rows] - catalog.place[row]) > 4
            said_apart &= catalog.kind[rows] == KINDS.index("message")
            keep &= (catalog.source[rows] != catalog.source[row]) | said_apart
        if keep.any():
            yield _Hop(seed, at, rows[keep], worth[keep])


def _about(pool: Pool, names: list[tuple[str, ...]]) -> tuple[Ints, Ints]:
    """The rows that mention a rare name or open a document with that title, and for each whether it is the latter."""
    catalog, found = pool.catalog, dict[int, bool]()
    frequency = catalog.frequency
    for name in names:
        if 0 < frequency(title := titles.whole(name)) <= _RARE:
            found |= dict.fromkeys(catalog.postings(title).rows.tolist(), True)
        elif 0 < frequency(rarest := min(name, key=frequency)) <= 10 * _RARE:
            rows = catalog.postings(rarest).rows
            for term in (term for term in name if term != rarest):
                rows = rows[catalog.postings(term).at(rows) > 0]
            found = dict.fromkeys(rows.tolist(), False) | found if len(rows) <= _RARE else found
    return np.array(list(found), dtype=np.int64), np.array(list(found.values()), dtype=np.int64)


def _share_held(pool: Pool, rows: Ints, terms: set[str]) -> Floats:
    """How much of these terms each row holds, by their rarity."""
    held, total = np.zeros(len(rows), dtype=np.float32), 1e-6
    for word in map(pool.matches.words.__getitem__, sorted(terms & pool.matches.words.keys())):
        held += word.weight * (word.postings.at(rows) > 0)
        total += word.weight
    return held / total
