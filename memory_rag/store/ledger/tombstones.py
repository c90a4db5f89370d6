"""Salted hashes of what was forgotten, by which a sync, an import or a client's history is kept from bringing it back.

A store's salt is its id. Tombstones that were imported from another store keep that store's salt.
"""

import json
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from memory_rag.records import content_hash
from memory_rag.store.ledger.transactions import Transaction

Key = tuple[str, ...]
"""What kind of thing it was, and what identifies it."""


class Tombstone(NamedTuple):
    salt: str
    owner: str
    digest: str


def add(tx: Transaction, scope: str, keys: Iterable[Key]) -> None:
    insert(tx, [_tombstone(tx.store_id, scope, key) for key in keys])


def insert(tx: Transaction, tombstones: Sequence[Tombstone]) -> None:
    if new := {one.salt for one in tombstones} - {*_salts(tx)}:
        tx.set("salts", " ".join([*_salts(tx), *sorted(new)]))
    tx.many("INSERT INTO tombstones VALUES (?, ?, ?) ON CONFLICT DO NOTHING", tombstones)


def remove(tx: Transaction, scope: str, keys: Sequence[Key]) -> None:
    rows = (_tombstone(salt, scope, key) for salt in _salts(tx) for key in keys)
    tx.many("DELETE FROM tombstones WHERE salt = ? AND owner = ? AND digest = ?", rows)


def exist(tx: Transaction, scope: str) -> bool:
    query = "SELECT 1 FROM tombstones WHERE salt = ? AND owner = ? LIMIT 1"
    return any(tx.value(query, salt, _hash(salt, scope)) for salt in _salts(tx))


def among(tx: Transaction, scope: str, keys: Sequence[Key]) -> set[Key]:
    """The keys that have a tombstone."""
    found = set()
    for salt in _salts(tx):
        by_digest = {_hash(salt, scope, *key): key for key in keys}
        query = "SELECT digest FROM tombstones WHERE salt = ? AND owner = ? AND digest IN ({})"
        found |= {by_digest[digest] for (digest,) in tx.among(query, list(by_digest), salt, _hash(salt, scope))}
    return found


def of_scope(tx: Transaction, scope: str | None) -> list[Tombstone]:
    """The tombstones of one scope, or of all for None."""
    query = "SELECT salt, owner, digest FROM tombstones"
    if scope is None:
        return sorted(Tombstone(*row) for row in tx.rows(query))
    each = (tx.rows(f"{query} WHERE salt = ? AND owner = ?", salt, _hash(salt, scope)) for salt in _salts(tx))
    return sorted(Tombstone(*row) for rows in each for row in rows)


def _salts(tx: Transaction) -> list[str]:
    return tx.meta.get("salts", "").split()


def _tombstone(salt: str, scope: str, key: Key) -> Tombstone:
    return Tombstone(salt, _hash(salt, scope), _hash(salt, scope, *key))


def _hash(*values: str) -> str:
    return content_hash(json.dumps(values))
