"""The third stage: each candidate gets its signals, and their sum orders the candidates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from memory_rag.records import Hit, Hits
from memory_rag.retrieval import echoes, signals
from memory_rag.retrieval.candidates import Pool
from memory_rag.retrieval.intent import Intent
from memory_rag.store.indexes.arrays import Floats, Ints, Mask
from memory_rag.store.indexes.catalog import KINDS
from memory_rag.store.ledger import passages
from memory_rag.store.ledger.transactions import Transaction
from memory_rag.store.store import View

_ECHO = -2.0

_RERANKED = 30

_RERANKER_WEIGHT = 1.0
_QUERY_CHARS = 1_000
_LEAD_CHARS = 160


@dataclass
class Ranking:
    """The candidates of all pools side by side. `order` indexes the other arrays, best first."""

    view: View
    intent: Intent
    pools: list[Pool]
    pool: Ints
    row: Ints
    ids: Ints
    signals: dict[str, Floats]
    relevant: Mask
    """Filled in by `relevance.judge`."""
    is_fact: Mask
    echo: Mask
    """Earlier askings of the query, with their answers. None counts as relevant."""
    reworded_echo: Mask
    order: Ints
    score: Floats
    via: Ints | None = None
    """For an entry that was reached by a second hop, the entry that led to it; else -1."""

    @property
    def tx(self) -> Transaction:
        return self.view.tx

    @property
    def degraded(self) -> str | None:
        return self.intent.degraded or next((pool.degraded for pool in self.pools if pool.degraded), None)

    def entries(self, pool: int, rows: Ints) -> Ints:
        """Where rows of a pool stand in the arrays."""
        return np.searchsorted(self.pool, pool) + np.searchsorted(self.pools[pool].rows, rows)

    def with_rows(self, rows: Sequence[Ints]) -> "Ranking":
        """Ranked again with more rows for each pool, unless it has them all."""
        wider = [pool.widened(self.tx, more, self.intent) for pool, more in zip(self.pools, rows, strict=True)]
        return self if sum(len(pool.rows) for pool in wider) == len(self.ids) else rank(self.view, wider, self.intent)

    def add_signal(self, name: str, shares: Floats) -> None:
        self.signals[name] = shares
        self.score = self.score + shares
        self.order = np.union1d(self.order, np.flatnonzero(shares > 0))
        self.order = self.order[np.lexsort((-self.ids[self.order], -self.score[self.order]))]

    def top(self, count: int) -> Hits:
        found = Hits(self.hits(self.order[:count]))
        found.degraded = self.degraded
        return found

    def hits(self, entries: Ints) -> list[Hit]:
        ids = self.ids[entries].tolist()
        found = passages.hits(self.tx, ids, self.intent.query.now.tzinfo)
        return [
            replace(found[number], score=score) for number, score in zip(ids, self.score[entries].tolist(), strict=True)
        ]


def rank(view: View, pools: list[Pool], intent: Intent) -> Ranking:
    if not any(len(pool.rows) for pool in pools):
        none, no = np.zeros(0, dtype=np.int64), np.zeros(0, dtype=np.bool_)
        return Ranking(view, intent, pools, none, none, none, {}, no, no, no, no, none, np.zeros(0, np.float32))
    heard = [echoes.find(view.tx, pool, intent.query.text) for pool in pools]
    scale = signals.Scale.of(pools, [one.every for one in heard], intent)
    each = [_signals(pool, scale, intent, one) for pool, one in zip(pools, heard, strict=True)]
    shares = {
        name: np.concatenate([one.get(name, np.zeros_like(one["vector"])) for one in each])
        for name in dict.fromkeys(name for one in each for name in one)
    }
    ids = np.concatenate([pool.catalog.ids[pool.rows] for pool in pools])
    score = np.sum(list(shares.values()), axis=0)
    order = np.lexsort((-ids, -score))
    return Ranking(
        view=view,
        intent=intent,
        pools=pools,
        pool=np.repeat(np.arange(len(pools)), [len(pool.rows) for pool in pools]),
        row=np.concatenate([pool.rows for pool in pools]),
        ids=ids,
        signals=shares,
        relevant=np.zeros(len(ids), dtype=np.bool_),
        is_fact=np.concatenate([pool.catalog.kind[pool.rows] == KINDS.index("fact") for pool in pools]),
        echo=np.concatenate([one.every for one in heard]),
        reworded_echo=np.concatenate([one.reworded for one in heard]),
        order=order[np.concatenate([_has_evidence(pool, intent) for pool in pools])[order]],
        score=score,
    )


def _signals(pool: Pool, scale: signals.Scale, intent: Intent, heard: echoes.Echoes) -> dict[str, Floats]:
    if intent.query.mode == "vector":
        shares = {"vector": np.nan_to_num(pool.cosine)}
    else:
        shares = signals.signals(pool, scale, intent, heard.every)
    older = heard.every & ~heard.newest
    return shares | {"echo": older * np.float32(_ECHO)} if older.any() else shares


def _has_evidence(pool: Pool, intent: Intent) -> Mask:
    """Without a vector, a passage is no result merely for lying next to one."""
    found: Mask = (pool.words.passage > 0) | ~np.isnan(pool.cosine)
    return found | intent.points_at(pool.catalog, pool.rows)


def rerank(ranking: Ranking) -> None:
    top, text = ranking.order[:_RERANKED], ranking.intent.query.text
    if len(top):
        places = [(ranking.pools[pool], row) for pool, row in zip(ranking.pool[top], ranking.row[top], strict=True)]
        shares = np.zeros_like(ranking.score)
        shares[top] = _reranker_shares(ranking.tx, text, places)
        ranking.add_signal("reranker", shares)


def _reranker_shares(tx: Transaction, query: str, places: list[tuple[Pool, int]]) -> Floats:
    """A cross-encoder's opinion of each candidate, which is given by its pool and row."""
    from memory_rag.models.transformers import cross_encode

    pairs = [(_lead(pool, row), int(pool.catalog.ids[row])) for pool, row in places]
    hits = passages.hits(tx, list({number for pair in pairs for number in pair if number is not None}))
    shown = [_shown(hits[number], None if lead is None else hits[lead]) for lead, number in pairs]
    logits = cross_encode(query[:_QUERY_CHARS], shown)
    spread = logits - logits.min()
    weighted: Floats = _RERANKER_WEIGHT * spread / max(float(spread.max()), 1.0)
    return weighted


def _lead(pool: Pool, row: int) -> int | None:
    """The id of what was said just before a message. "For six years" means nothing without it."""
    catalog, before = pool.catalog, int(pool.catalog.previous(row))
    if catalog.kind[row] != KINDS.index("message") or before < 0 or not pool.allowed[before]:
        return None
    return int(catalog.ids[before])


def _shown(hit: Hit, lead: Hit | None) -> str:
    before = _said(lead.name, lead.text[-_LEAD_CHARS:]) if lead else None
    return "\n".join(filter(None, (before, hit.location.heading, hit.table_header, _said(hit.name, hit.text))))


def _said(name: str | None, text: str) -> str:
    return f"{name}: {text}" if name else text
