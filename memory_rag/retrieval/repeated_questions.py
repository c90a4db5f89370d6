"""Finding the messages in which the user asked the same question before, with the answers that they got."""

from typing import NamedTuple

import numpy as np

from memory_rag.language import words
from memory_rag.language.question import Question, is_request, subject_of
from memory_rag.retrieval.candidates import Pool
from memory_rag.store.indexes.arrays import Ints, Mask, is_in
from memory_rag.store.indexes.rows import ROLES
from memory_rag.store.ledger import passages
from memory_rag.store.ledger.transactions import Transaction

_USER, _ASSISTANT = ROLES.index("user"), ROLES.index("assistant")


class Repeats(NamedTuple):
    """Masks over candidates. Each covers the earlier question and the assistant's answer to it."""

    every: Mask
    newest: Mask
    reworded: Mask
    """The newest that was asked in other words. Its answer may be what is wanted: "Which book did you recommend?"."""


def find_repeats(tx: Transaction, pool: Pool, question: Question) -> Repeats:
    none = np.zeros(len(pool.rows), dtype=np.bool_)
    if pool.catalog.partition != "private" or not question.is_one_question:
        return Repeats(none, none, none)
    catalog, asked, rows = pool.catalog, {*words.query_terms(question.text)}, _suspects(pool, len(question.text))
    texts = {one.id: one.passage.text for one in passages.with_ids(tx, catalog.ids[rows].tolist())}
    said = {row: texts[int(catalog.ids[row])] for row in sorted(rows.tolist(), key=lambda row: catalog.time[row])}
    same = [row for row, text in said.items() if is_request(text) and len(subject_of(text) - asked) < 2]
    if not same:
        return Repeats(none, none, none)
    reworded = [row for row in same if words.terms(said[row]) != words.terms(question.text)]
    return Repeats(*(_exchanges(pool, some) for some in (same, same[-1:], reworded[-1:])))


def _suspects(pool: Pool, length: int) -> Ints:
    """The user's short, similar messages. One that another person answered is left out: it leads to that answer."""
    catalog, rows = pool.catalog, pool.rows
    close = (pool.words.coverage > 0.99) | (pool.cosine > 0.8)
    rows = rows[close & (catalog.role[rows] == _USER) & (catalog.length[rows] <= 2 * length + 40)]
    after = catalog.following(rows)
    answered = (after >= 0) & (catalog.role[after] == _USER) & (catalog.speaker[after] != catalog.speaker[rows])
    suspects: Ints = rows[~answered]
    return suspects


def _exchanges(pool: Pool, asking: list[int]) -> Mask:
    catalog, rows = pool.catalog, np.array(asking, dtype=np.int64)
    after = catalog.following(rows)
    answers = catalog.part[after[(after >= 0) & (catalog.role[after] == _ASSISTANT)]]
    return is_in(pool.rows, rows) | is_in(catalog.part[pool.rows], answers)
