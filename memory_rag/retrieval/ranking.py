"""The candidates with their scores. A `Ranking` never changes: each step of a search returns a new one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memory_rag.language.question import Question
from memory_rag.records import Hit, Hits, Kind
from memory_rag.retrieval import signals
from memory_rag.retrieval.candidates import Pool
from memory_rag.retrieval.intent import Intent
from memory_rag.retrieval.repeated_questions import Repeats, find_repeats
from memory_rag.store.indexes.arrays import NO_ROWS, Floats, Ints, Mask
from memory_rag.store.indexes.rows import KINDS, ROLES
from memory_rag.store.ledger import passages
from memory_rag.store.ledger.transactions import Transaction
from memory_rag.store.store import View


@dataclass(frozen=True)
class Ranking:
    """The candidates of all pools, one after another. An *entry* is a candidate's index in these arrays."""

    view: View
    intent: Intent
    pools: list[Pool]
    signals: Mapping[str, Floats]
    """What each signal and each step adds to the score."""
    repeats: Repeats
    matched: Mask
    """False for a candidate that is no result: a copy, or one that only lies next to a match."""
    accepted: Mask
    """A step has declared it relevant, whatever its words and vector."""
    via: Ints
    """For an entry that a hop reached, the entry that led to it; else -1."""

    @property
    def tx(self) -> Transaction:
        return self.view.tx

    @property
    def question(self) -> Question:
        return self.intent.query.question

    @property
    def outage(self) -> str | None:
        """Why the vector index could not be used."""
        return next((pool.outage for pool in self.pools if pool.outage), None)

    @property
    def degraded(self) -> str | None:
        return self.intent.degraded or (self.outage and f"{self.outage}, so passages were found by keyword only.")

    @cached_property
    def pool(self) -> Ints:
        return np.repeat(np.arange(len(self.pools)), [len(pool.rows) for pool in self.pools])

    @cached_property
    def row(self) -> Ints:
        return self.each(lambda pool: pool.rows).astype(np.int64)

    @cached_property
    def ids(self) -> Ints:
        return self.each(lambda pool: pool.catalog.ids[pool.rows]).astype(np.int64)

    @cached_property
    def source(self) -> Ints:
        """The id of each entry's document, session or fact."""
        return self.each(lambda pool: pool.catalog.source_id[pool.catalog.source[pool.rows]]).astype(np.int64)

    @cached_property
    def score(self) -> Floats:
        return sum(self.signals.values(), np.zeros(len(self.ids), dtype=np.float32))

    @cached_property
    def order(self) -> Ints:
        """The entries that are results, best first. Of equals, the newest goes first."""
        order = np.lexsort((-self.ids, -self.score))
        return order[self.matched[order]]

    @cached_property
    def without_repeats(self) -> Ints:
        """`order`, less the earlier askings of the question."""
        return self.order[~self.repeats.every[self.order]]

    def each(self, values: Callable[[Pool], NDArray[Any]]) -> NDArray[Any]:
        """One value for each entry, from a function that gives them for a pool's rows."""
        return np.concatenate([values(pool) for pool in self.pools] or [NO_ROWS > 0])

    def is_kind(self, kind: Kind) -> Mask:
        return self.each(lambda pool: pool.catalog.kind[pool.rows] == KINDS.index(kind))

    def is_role(self, role: str) -> Mask:
        return self.each(lambda pool: pool.catalog.role[pool.rows] == ROLES.index(role))

    def best_of(self, among: Mask) -> Ints:
        """The entries that a mask marks, best first."""
        return self.order[among[self.order]]

    def term_weights(self) -> dict[str, float]:
        """The share of the question that each term makes up, by its rarity. A term that nothing holds counts too."""
        matches = self.pools[0].matches if self.pools else None
        return {term: word.rarity / matches.total_rarity for term, word in matches.words.items()} if matches else {}

    def entries(self, pool: int, rows: Ints) -> Ints:
        return np.searchsorted(self.pool, pool) + np.searchsorted(self.pools[pool].rows, rows)

    def adjusted(self, step: str, shares: NDArray[Any], *, accept: Mask | bool = False) -> "Ranking":
        """With `shares` added to the scores under a step's name."""
        added = {**self.signals, step: shares.astype(np.float32)}
        matched = self.matched | ((shares > 0) & (self.signals.get("copy", 0) == 0))
        return replace(self, signals=added, matched=matched, accepted=self.accepted | accept)

    def with_rows(self, rows: Sequence[Ints]) -> "Ranking":
        """With more candidates for each pool. The signals are worked out again, and what steps have done is kept."""
        pools = [pool.widened(self.tx, more, self.intent) for pool, more in zip(self.pools, rows, strict=True)]
        if sum(len(pool.rows) for pool in pools) == len(self.ids):
            return self
        wider = rank(self.view, pools, self.intent)
        moved = np.concatenate([wider.entries(at, pool.rows) for at, pool in enumerate(self.pools)])

        def carried(old: NDArray[Any], new: NDArray[Any]) -> NDArray[Any]:
            new = new.copy()
            new[moved] = old
            return new

        zeros = np.zeros_like(wider.score)
        steps = {name: carried(shares, zeros) for name, shares in self.signals.items() if name not in signals.WEIGHTS}
        return replace(
            wider,
            signals={**wider.signals, **steps},
            matched=carried(self.matched, wider.matched),
            accepted=carried(self.accepted, wider.accepted),
            via=carried(np.where(self.via < 0, -1, moved[self.via]), wider.via),
        )

    def top(self, count: int) -> Hits:
        found = Hits(self.hits(self.order[:count]))
        found.degraded = self.degraded
        return found

    def hits(self, entries: Ints) -> list[Hit]:
        ids = self.ids[entries].tolist()
        found = passages.hits(self.tx, ids, self.question.now.tzinfo)
        return [
            replace(found[number], score=score) for number, score in zip(ids, self.score[entries].tolist(), strict=True)
        ]


def rank(view: View, pools: list[Pool], intent: Intent) -> Ranking:
    """Score the candidates by the weighted signals."""
    count = sum(len(pool.rows) for pool in pools)
    none, via = np.zeros(count, dtype=np.bool_), np.full(count, -1)
    if not count:
        return Ranking(view, intent, pools, {}, Repeats(none, none, none), none, none, via)
    repeats = [find_repeats(view.tx, pool, intent.query.question) for pool in pools]
    each = signals.of_pools(pools, intent, [one.every for one in repeats])
    shares = {
        name: np.concatenate([one.get(name, np.zeros_like(one["vector"])) for one in each])
        for name in dict.fromkeys(name for one in each for name in one)
    }
    matched = np.concatenate(
        [
            (pool.words.passage > 0) | ~np.isnan(pool.cosine) | intent.points_at(pool.catalog, pool.rows)
            for pool in pools
        ]
    )
    return Ranking(
        view, intent, pools, shares, Repeats(*map(np.concatenate, zip(*repeats, strict=True))), matched, none, via
    )
