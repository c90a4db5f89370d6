"""Earlier askings of the same question. They match it best of all, and would bury what it is looking for."""

from dataclasses import dataclass

import numpy as np

from memory_rag.retrieval.candidates import Pool
from memory_rag.store.indexes.arrays import Ints, Mask
from memory_rag.store.indexes.catalog import ROLES
from memory_rag.store.ledger import passages
from memory_rag.store.ledger.transactions import Transaction
from memory_rag.text import questions, words

_ALIKE = 0.8
_USER, _ASSISTANT = ROLES.index("user"), ROLES.index("assistant")


@dataclass(frozen=True)
class Echoes:
    """Masks over a pool's rows. Each takes in the question and the assistant's answer to it."""

    every: Mask
    newest: Mask
    reworded: Mask
    """The newest in other words, whose answer may be what is wanted: "Which book did you recommend?"."""


def find(tx: Transaction, pool: Pool, query: str) -> Echoes:
    none = np.zeros(len(pool.rows), dtype=np.bool_)
    if pool.catalog.partition != "private" or not questions.is_question(query):
        return Echoes(none, none, none)
    catalog, asked = pool.catalog, set(words.query_terms(query))
    rows = _suspects(pool, len(query))
    texts = {one.id: one.passage.text for one in passages.with_ids(tx, catalog.ids[rows].tolist())}
    said = {row: texts[int(catalog.ids[row])] for row in sorted(rows.tolist(), key=lambda row: catalog.time[row])}
    same = [
        row for row, text in said.items() if questions.is_question(text) and len({*words.query_terms(text)} - asked) < 2
    ]
    if not same:
        return Echoes(none, none, none)
    reworded = [row for row in same if words.terms(said[row]) != words.terms(query)]
    return Echoes(*(_exchanges(pool, some) for some in (same, same[-1:], reworded[-1:])))


def _suspects(pool: Pool, length: int) -> Ints:
    """Short, close messages of the user's. One that another person answers is how that answer is found."""
    catalog, rows = pool.catalog, pool.rows
    close = (pool.words.coverage > 0.99) | (pool.cosine > _ALIKE)
    rows = rows[close & (catalog.role[rows] == _USER) & (catalog.length[rows] <= 2 * length + 20)]
    after = catalog.following(rows)
    answered = (after >= 0) & (catalog.role[after] == _USER) & (catalog.speaker[after] != catalog.speaker[rows])
    suspects: Ints = rows[~answered]
    return suspects


def _exchanges(pool: Pool, asking: list[int]) -> Mask:
    catalog, rows = pool.catalog, np.array(asking, dtype=np.int64)
    after = catalog.following(rows)
    answers = catalog.part[after[(after >= 0) & (catalog.role[after] == _ASSISTANT)]]
    return np.isin(pool.rows, rows) | np.isin(catalog.part[pool.rows], answers)
