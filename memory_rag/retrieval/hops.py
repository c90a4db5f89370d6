"""The second hop: "Where was the director of X born?" is answered where the director's name is, and X may not be."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import regex

from memory_rag.retrieval.candidates import Pool
from memory_rag.retrieval.ranking import Ranking
from memory_rag.store.indexes.arrays import Floats, Ints
from memory_rag.store.indexes.catalog import KINDS
from memory_rag.store.ledger import passages
from memory_rag.text import titles, words

_SEEDS, _NAMES = 3, 16  # So many names are followed from each of so many hits.
_NEAR_BEST = 0.45  # A hit that scores less than this share of the first is not followed,
_ANSWERED = 0.99  # nor is one that holds all of the query by itself.
_RARE = 8  # A name that more passages hold leads nowhere in particular.
_NEIGHBOURS = 4

# How much of the way up to its seed a passage is lifted: if the name is its title, and for the words of the query that
# it holds and the seed lacks. It never passes the seed.
_TITLED, _TITLED_ANSWERS, _ANSWERS, _LEAST, _MOST = 0.75, 0.3, 0.5, 0.1, 0.97

_WORD = r"\p{Lu}[\p{L}\p{N}'’-]*"
_LINK = r"(?:(?<=\b\p{L}{1,2})\.)? (?:(?:of|the|de|la|da|di|du|van|von|der|al) ){0,2}"
_NAME = regex.compile(f"{_WORD}(?:{_LINK}{_WORD})*")


@dataclass(frozen=True)
class _Hop:
    seed: int
    pool: int
    rows: Ints
    worth: Floats


def follow(ranking: Ranking) -> Ranking:
    """The ranking with the signal "hop", for passages that are about a name in one of the first hits."""
    if not ranking.intent.terms or ranking.intent.no_subject:
        return ranking
    first = ranking.order[~ranking.echo[ranking.order]][:_SEEDS]
    coverage = np.concatenate([pool.words.coverage for pool in ranking.pools] or [ranking.score])
    seeds = {
        int(ranking.ids[entry]): int(entry)
        for entry in first
        if ranking.score[entry] >= _NEAR_BEST * ranking.score[first[0]] and coverage[entry] < _ANSWERED
    }
    texts = passages.with_ids(ranking.tx, list(seeds))
    if not (hops := [hop for one in texts for hop in _from(ranking, seeds[one.id], one.passage.text)]):
        return ranking
    reached = [[ranking.row[:0], *(hop.rows for hop in hops if hop.pool == at)] for at in range(len(ranking.pools))]
    wider = ranking.with_rows([np.concatenate(rows) for rows in reached])
    shares, wider.via = np.zeros_like(wider.score), np.full(len(wider.ids), -1)
    for hop in hops:
        entries = wider.entries(hop.pool, hop.rows)
        (seed,) = wider.entries(int(ranking.pool[hop.seed]), ranking.row[[hop.seed]])
        own = np.maximum(wider.score[entries], 0)
        lift = np.minimum(hop.worth * (wider.score[seed] - own), _MOST * wider.score[seed] - own)
        better = lift > shares[entries]
        shares[entries[better]], wider.via[entries[better]] = lift[better], seed
    wider.add_signal("hop", shares)
    return wider


def _from(ranking: Ranking, seed: int, text: str) -> Iterator[_Hop]:
    home, row, asked = ranking.pools[ranking.pool[seed]], int(ranking.row[seed]), ranking.intent.terms.keys()
    names = [name for name in _names(text) if not {*name} <= asked][:_NAMES]
    for at, pool in enumerate(ranking.pools):
        catalog, (rows, titled) = pool.catalog, _about(pool, names)
        if not len(rows):
            continue
        answered = {term for term, word in home.matches.words.items() if word.postings.at(ranking.row[[seed]])[0]}
        answers = _share_held(pool, rows, asked - answered)
        worth = np.where(titled, np.minimum(_TITLED + _TITLED_ANSWERS * answers, 1), _ANSWERS * answers)
        keep = pool.allowed[rows] & (worth > _LEAST)
        if pool is home:  # A document's own passages have the signals "source" and "neighbours" already.
            said_apart = abs(catalog.place[rows] - catalog.place[row]) > _NEIGHBOURS
            said_apart &= catalog.kind[rows] == KINDS.index("message")
            keep &= (catalog.source[rows] != catalog.source[row]) | said_apart
        if keep.any():
            yield _Hop(seed, at, rows[keep], worth[keep])


def _names(text: str) -> list[tuple[str, ...]]:
    """Each run of capitalised words, as its terms."""
    found = (tuple(sorted(words.content_terms(name))) for name in dict.fromkeys(_NAME.findall(text)))
    return list(filter(None, dict.fromkeys(found)))


def _about(pool: Pool, names: list[tuple[str, ...]]) -> tuple[Ints, Ints]:
    """The rows that mention a rare name or open a document with that title, and for each whether it is the latter."""
    catalog, found = pool.catalog, dict[int, bool]()
    frequency = functools.partial(catalog.terms.frequency, catalog)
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
