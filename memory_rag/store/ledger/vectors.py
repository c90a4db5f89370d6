"""Embedders and their vectors in the ledger. A passage without a vector is pending, never lost."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from memory_rag.store.ledger import passages
from memory_rag.store.ledger.passages import Stored
from memory_rag.store.ledger.transactions import Transaction
from memory_rag.store.scopes import SHARED, partition_of

_FLOAT = np.dtype("<f4")
_SHARED_AFTER = "vectors WHERE embedder_id = ? AND shelf = 'shared' AND seq > ?"


class Recorded(NamedTuple):
    id: int
    name: str
    spec: dict[str, Any]
    size: int | None
    """Unknown until the first vector is stored."""


class Entry(NamedTuple):
    seq: int
    passage_id: int
    data: bytes


def to_bytes(vector: NDArray[np.float32]) -> bytes:
    return vector.astype(_FLOAT).tobytes()


def to_matrix(blobs: Sequence[bytes]) -> NDArray[np.float32]:
    return np.frombuffer(b"".join(blobs), dtype=_FLOAT).reshape(len(blobs), -1)


def embedders(tx: Transaction) -> dict[int, Recorded]:
    """The one in use and, during a conversion, the one to come."""
    rows = tx.rows("SELECT id, name, recipe, size FROM embedders")
    return {number: Recorded(number, name, json.loads(spec), size) for number, name, spec, size in rows}


def active(tx: Transaction) -> Recorded | None:
    return embedders(tx).get(tx.embedder_id)


def record(tx: Transaction, name: str, spec: dict[str, Any]) -> Recorded:
    recorded = Recorded(tx.number(), name, spec, None)
    tx.run("INSERT INTO embedders VALUES (?, ?, ?, NULL)", recorded.id, name, json.dumps(spec))
    return recorded


def amend(tx: Transaction, recorded: Recorded) -> None:
    tx.run(
        "UPDATE embedders SET recipe = ?, size = ? WHERE id = ?",
        json.dumps(recorded.spec),
        recorded.size,
        recorded.id,
    )


def switch(tx: Transaction, embedder_id: int) -> None:
    """Make search use this embedder, or none for 0, and drop every other one's vectors."""
    tx.run("DELETE FROM pending")
    tx.run("DELETE FROM vectors WHERE embedder_id <> ?", embedder_id)
    tx.run("DELETE FROM embedders WHERE id <> ?", embedder_id)
    tx.run("DELETE FROM scorers WHERE embedder_id <> ?", embedder_id)
    tx.run("DELETE FROM statements WHERE scorer NOT IN (SELECT name FROM scorers)")
    if embedder_id:
        tx.run("INSERT INTO pending SELECT id, scope FROM passages WHERE id NOT IN (SELECT passage_id FROM vectors)")
    tx.set("embedder", embedder_id)
    tx.number()


def attach(tx: Transaction, embedder_id: int, stored: Sequence[Stored], by_hash: Mapping[str, bytes]) -> None:
    """Give each of the passages its vector, where there is one for its text."""
    pairs = [(one, data) for one in stored if (data := by_hash.get(passages.embed_hash(one.passage)))]
    tx.many(
        "INSERT INTO vectors VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
        ((tx.number(), partition_of(one.scope), embedder_id, one.id, data) for one, data in pairs),
    )
    if embedder_id == tx.embedder_id:
        tx.many("DELETE FROM pending WHERE passage_id = ?", ((one.id,) for one, _ in pairs))


def known(tx: Transaction, embedder_id: int, scope: str, hashes: Sequence[str]) -> dict[str, bytes]:
    """The vectors that the scope already has for these texts."""
    query = (
        "SELECT (SELECT data FROM vectors WHERE passage_id = g.id AND embedder_id = ?) FROM passages g "
        "WHERE g.embed_hash = ? AND g.scope = ? ORDER BY g.id LIMIT 1"
    )
    present = tx.among("SELECT DISTINCT embed_hash FROM passages WHERE embed_hash IN ({})", list(set(hashes)))
    return {digest: data for (digest,) in present if (data := tx.value(query, embedder_id, digest, scope))}


def pending(tx: Transaction, scope: str | None, limit: int) -> list[Stored]:
    condition, values = ("WHERE scope = ?", (scope,)) if scope else ("", ())
    rows = tx.rows(f"SELECT passage_id FROM pending {condition} ORDER BY passage_id LIMIT ?", *values, limit)
    return passages.with_ids(tx, [number for (number,) in rows])


def pending_count(tx: Transaction, scope: str | None = None) -> int:
    condition, values = ("WHERE scope = ?", (scope,)) if scope else ("", ())
    return int(tx.value(f"SELECT count(*) FROM pending {condition}", *values))


def lacking(tx: Transaction, embedder_id: int) -> list[int]:
    """The passages that have no vector from this embedder."""
    rows = tx.rows(
        "SELECT id FROM passages g WHERE NOT EXISTS "
        "(SELECT 1 FROM vectors WHERE passage_id = g.id AND embedder_id = ?) ORDER BY id",
        embedder_id,
    )
    return [number for (number,) in rows]


def of_passages(tx: Transaction, ids: Sequence[int]) -> dict[int, bytes]:
    rows = tx.among("SELECT passage_id, embedder_id, data FROM vectors WHERE passage_id IN ({})", ids)
    embedder_id = tx.embedder_id
    return {number: data for number, embedder, data in rows if embedder == embedder_id}


def numbered(tx: Transaction, seqs: Sequence[int], size: int) -> NDArray[np.float32]:
    """The vectors with these change numbers, in the same order. One that has been removed is all zeros."""
    found: dict[int, bytes] = dict(tx.among("SELECT seq, data FROM vectors WHERE seq IN ({})", seqs))
    none = bytes(size * _FLOAT.itemsize)
    return to_matrix([found.get(seq, none) for seq in seqs]) if seqs else np.zeros((0, size), dtype=np.float32)


def numbers(tx: Transaction, scope: str, first: int, after: int) -> list[tuple[int, int]]:
    """For the vectors numbered past `after`, of the passages from `first` on: that number and the passage's id."""
    if scope == SHARED and after:
        query = "SELECT seq, passage_id FROM vectors WHERE embedder_id = ? AND shelf = ? AND seq > ?"
        return tx.rows(query, tx.embedder_id, scope, after)
    return tx.rows(
        "SELECT v.seq, g.id FROM passages g CROSS JOIN vectors v "  # To SQLite, CROSS means: start from passages.
        "WHERE v.passage_id = g.id AND v.embedder_id = ? AND g.scope = ? AND g.id >= ? AND v.seq + 0 > ?",
        tx.embedder_id,
        scope,
        first,
        after,
    )


def number_of(tx: Transaction, passage_id: int) -> int:
    return int(tx.value("SELECT seq FROM vectors WHERE passage_id = ? AND embedder_id = ?", passage_id, tx.embedder_id))


def shared(tx: Transaction, after: int, limit: int) -> list[Entry]:
    query = f"SELECT seq, passage_id, data FROM {_SHARED_AFTER} ORDER BY seq LIMIT ?"
    return [Entry(*row) for row in tx.rows(query, tx.embedder_id, after, limit)]


def count_shared(tx: Transaction, after: int, limit: int) -> int:
    return tx.count(_SHARED_AFTER, tx.embedder_id, after, limit=limit)
