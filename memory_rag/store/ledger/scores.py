"""The scored sentences of users' messages, and the weights that scored them. Both can be worked out again."""

from collections.abc import Sequence
from typing import NamedTuple

from memory_rag.store.ledger.passages import IS_FIRST
from memory_rag.store.ledger.transactions import Transaction


class Scored(NamedTuple):
    """A span of a message or fact. It is keyed by the part's first passage, and is deleted with that passage."""

    passage_id: int
    start: int
    stop: int
    data: bytes
    """Empty for a passing remark, and in the placeholder row of a message that states nothing."""


def weights(tx: Transaction, scorer: str) -> bytes | None:
    found = tx.value("SELECT weights FROM scorers WHERE name = ?", scorer)
    return None if found is None else bytes(found)


def save_weights(tx: Transaction, scorer: str, embedder_id: int, data: bytes) -> None:
    """Save the weights. Those fitted to other examples are deleted, with their scores."""
    tx.run("DELETE FROM scorers WHERE embedder_id = ?", embedder_id)
    tx.run("INSERT INTO scorers VALUES (?, ?, ?)", scorer, embedder_id, data)
    tx.run("DELETE FROM statements WHERE scorer NOT IN (SELECT name FROM scorers)")


def after(tx: Transaction, scorer: str, scope: str, passage_id: int) -> list[Scored]:
    query = "SELECT passage_id, start, stop, data FROM statements WHERE scorer = ? AND scope = ? AND passage_id > ?"
    return sorted(Scored(*row) for row in tx.rows(query, scorer, scope, passage_id))


def last(tx: Transaction, scorer: str, scope: str) -> int:
    """The last passage that has been scored, or 0."""
    return int(tx.value("SELECT max(passage_id) FROM statements WHERE scorer = ? AND scope = ?", scorer, scope) or 0)


def unscored(tx: Transaction, scope: str, passage_id: int, limit: int) -> list[tuple[int, int]]:
    """The next facts and user's messages past a passage: the id of each one's first passage, and its own."""
    return tx.rows(
        "SELECT g.id, g.part_id FROM passages g CROSS JOIN parts p WHERE p.id = g.part_id AND g.scope = ? AND g.id > ? "
        "AND (p.role = 'user' OR p.digest IS NOT NULL) "
        f"AND {IS_FIRST} ORDER BY g.id LIMIT ?",
        scope,
        passage_id,
        limit,
    )


def insert(tx: Transaction, scorer: str, scope: str, scored: Sequence[Scored]) -> None:
    """Insert scores, skipping any whose passage has been forgotten meanwhile."""
    tx.many(
        "INSERT INTO statements SELECT ?, ?, id, ?, ?, ? FROM passages WHERE id = ? ON CONFLICT DO NOTHING",
        ((scorer, scope, one.start, one.stop, one.data, one.passage_id) for one in scored),
    )
