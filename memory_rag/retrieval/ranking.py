"""From a query to passages in order, each with its signals and a verdict on whether it is relevant at all."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from memory_rag.embedding import Embedding
from memory_rag.errors import StoreError
from memory_rag.records import Hit
from memory_rag.retrieval import candidates, echoes, relevance, reranking, signals
from memory_rag.retrieval.candidates import Pool
from memory_rag.retrieval.clues import Clues, read
from memory_rag.retrieval.meaning import Meaning, about_speakers, meaning_of
from memory_rag.retrieval.query import Query
from memory_rag.store import passages
from memory_rag.store.catalog import KINDS, Floats, Ints, Mask
from memory_rag.store.index_folder import IndexFailedError
from memory_rag.store.ledger import Transaction
from memory_rag.store.store import Store, View

_FACT_RANK = 2
_FACTS_LIFTED = 2
_ECHO = -2.0

log = logging.getLogger(__name__)


@dataclass
class Ranking:
    """The candidates of all pools side by side. `order` indexes the other arrays, best first."""

    tx: Transaction
    pools: list[Pool]
    pool: Ints
    row: Ints
    ids: Ints
    signals: dict[str, Floats]
    relevant: Mask
    is_fact: Mask
    echo: Mask
    """Earlier askings of the query, with their answers. None counts as relevant."""
    reworded_echo: Mask
    order: Ints
    score: Floats
    degraded: str | None = None

    def add_signal(self, name: str, shares: Floats) -> None:
        self.signals[name] = shares
        self.score = self.score + shares
        self.order = self.order[np.lexsort((-self.ids[self.order], -self.score[self.order]))]

    def hits(self, entries: Ints) -> list[Hit]:
        ids = self.ids[entries].tolist()
        found = passages.hits(self.tx, ids)
        return [
            replace(found[number], score=score) for number, score in zip(ids, self.score[entries].tolist(), strict=True)
        ]


@contextmanager
def ranked(store: Store, embedding: Embedding, query: Query, depth: int) -> Iterator[Ranking]:
    """The ranking, while the view of the store that it was made from is still open."""
    meaning, degraded = meaning_of(embedding, query)
    speakers: tuple[str, ...] = ()
    distrusted = False
    while True:
        if meaning and speakers and not meaning.speakers:
            meaning = about_speakers(meaning, query.text, speakers)
        with store.view(query.scopes, keywords=query.mode != "vector") as view:
            if meaning and view.tx.embedder_id != meaning.active.recorded.id:  # Converted a moment ago.
                meaning, degraded = meaning_of(embedding, query)
            terms, clues = read(view, query, meaning.trust if meaning else 0.0)
            if meaning and (speakers := clues.speakers) and not meaning.speakers:
                continue  # An embedder may be slow, and other searches wait while a view is open.
            try:
                ranking = _rank(store, view, query, meaning, terms, clues, max(depth, candidates.DEPTH))
            except IndexFailedError:
                if distrusted:
                    raise
                distrusted = True
                store.distrust_keywords()
                continue
            _note_trouble(ranking, query, degraded)
            yield ranking
            return


def _note_trouble(ranking: Ranking, query: Query, degraded: str | None) -> None:
    ranking.degraded = degraded or next((pool.degraded for pool in ranking.pools if pool.degraded), None)
    if ranking.degraded and query.mode == "vector":
        raise StoreError(f"{ranking.degraded.partition(', so ')[0]}. Search with mode='hybrid' meanwhile.")
    if ranking.degraded:
        log.warning("%s", ranking.degraded)


def _rank(
    store: Store,
    view: View,
    query: Query,
    meaning: Meaning | None,
    terms: dict[str, float],
    clues: Clues,
    depth: int,
) -> Ranking:
    allowed = [query.allowed(view.tx, catalog) for catalog in view.catalogs]
    pools = candidates.gather(store, view, allowed, terms, meaning.vectors if meaning else {}, depth, clues)
    pools = [pool for pool in pools if len(pool.rows) or pool.degraded]
    if not any(len(pool.rows) for pool in pools):
        nothing, no = np.zeros(0, dtype=np.int64), np.zeros(0, dtype=np.bool_)
        return Ranking(view.tx, pools, nothing, nothing, nothing, {}, no, no, no, no, nothing, np.zeros(0, np.float32))
    heard = [echoes.find(view.tx, pool, query.text) for pool in pools]
    scale = signals.Scale.of(pools, [one.every for one in heard], clues)
    each = [_signals(pool, scale, clues, query, one) for pool, one in zip(pools, heard, strict=True)]
    names = dict.fromkeys(name for shares in each for name in shares)
    shares = {
        name: np.concatenate(
            [one.get(name, np.zeros(len(pool.rows), dtype=np.float32)) for one, pool in zip(each, pools, strict=True)]
        )
        for name in names
    }
    similarity = meaning.range if meaning and meaning.trust == 1 else None
    ids = np.concatenate([pool.catalog.ids[pool.rows] for pool in pools])
    score = np.sum(list(shares.values()), axis=0)
    order = np.lexsort((-ids, -score))
    echo = np.concatenate([one.every for one in heard])
    ranking = Ranking(
        tx=view.tx,
        pools=pools,
        pool=np.repeat(np.arange(len(pools)), [len(pool.rows) for pool in pools]),
        row=np.concatenate([pool.rows for pool in pools]),
        ids=ids,
        signals=shares,
        relevant=np.concatenate([relevance.relevant(pool, similarity, clues) for pool in pools]) & ~echo,
        is_fact=np.concatenate([pool.catalog.kind[pool.rows] == KINDS.index("fact") for pool in pools]),
        echo=echo,
        reworded_echo=np.concatenate([one.reworded for one in heard]),
        order=order[np.concatenate([_has_evidence(pool, clues) for pool in pools])[order]],
        score=score,
    )
    if query.rerank:
        _rerank(ranking, query.text)
    _lift_facts(ranking)
    return ranking


def _signals(pool: Pool, scale: signals.Scale, clues: Clues, query: Query, heard: echoes.Echoes) -> dict[str, Floats]:
    if query.mode == "vector":
        shares = {"vector": np.nan_to_num(pool.cosine[pool.rows])}
    else:
        shares = signals.signals(pool, scale, clues, heard.every)
    older = heard.every & ~heard.newest
    return shares | {"echo": older * np.float32(_ECHO)} if older.any() else shares


def _has_evidence(pool: Pool, clues: Clues) -> Mask:
    """Without a vector, a passage is no result merely for lying next to one."""
    found: Mask = (pool.words.passage[pool.rows] > 0) | ~np.isnan(pool.cosine[pool.rows])
    return found | clues.point_at(pool.catalog, pool.rows)


def _lift_facts(ranking: Ranking) -> None:
    """Bring the best relevant facts up to third place: many documents can match a little better than one fact."""
    facts = ranking.order[(ranking.is_fact & ranking.relevant)[ranking.order]][:_FACTS_LIFTED]
    if len(facts) and len(ranking.order) > _FACT_RANK:
        shares = np.zeros_like(ranking.score)
        floor = ranking.score[ranking.order[_FACT_RANK]] + 1e-4 * np.arange(len(facts), 0, -1)
        shares[facts] = np.maximum(floor - ranking.score[facts], 0)
        ranking.add_signal("fact", shares)


def _rerank(ranking: Ranking, text: str) -> None:
    top = ranking.order[: reranking.DEPTH]
    if len(top):
        places = [(ranking.pools[pool], row) for pool, row in zip(ranking.pool[top], ranking.row[top], strict=True)]
        shares = np.zeros_like(ranking.score)
        shares[top] = reranking.shares(ranking.tx, text, places)
        ranking.add_signal("reranker", shares)
