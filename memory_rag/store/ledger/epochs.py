"""The points from which a scope's indexes must start again, because they hold words that are to be erased.

A scope is known here by its tag, a salted hash. An epoch is kept for ever, so it names only the tag's bucket: one
in 4,096, which says next to nothing of who was erased. Other scopes in that bucket merely lose their indexes too.
"""

import functools
import hashlib
from collections.abc import Collection

from memory_rag.store.ledger.transactions import Transaction
from memory_rag.store.scopes import SHARED


@functools.lru_cache(maxsize=4096)
def tag(store_id: str, scope: str) -> str:
    return scope if scope == SHARED else hashlib.blake2b(f"{store_id} {scope}".encode(), digest_size=12).hexdigest()


def bucket(scope_tag: str) -> str:
    return scope_tag if scope_tag == SHARED else scope_tag[:3]


def of(tx: Transaction, scope: str) -> int:
    """The scope's epoch. An index or catalog that was started before this change number must be rebuilt."""
    query = "SELECT seq FROM epochs WHERE bucket = ?"
    return int(latest(tx) and (tx.value(query, bucket(tag(tx.store_id, scope))) or 0))


def latest(tx: Transaction) -> int:
    """The change number at which an epoch was last started."""
    return int(tx.meta.get("erased", 0))


def since(tx: Transaction, noted: int) -> dict[str, int]:
    """The epochs, by bucket, that were started after a change number."""
    return dict(tx.rows("SELECT bucket, seq FROM epochs WHERE noted > ?", noted))


def with_removals(tx: Transaction, after: int = 0) -> set[str]:
    """The tags of the scopes that have lost passages."""
    # With the bare column, SQLite would walk its index instead of starting from `after`.
    return {found for (found,) in tx.rows("SELECT DISTINCT shelf || '' FROM removals WHERE seq > ?", after)}


def start(tx: Transaction, tags: Collection[str], seq: int) -> None:
    """Start a new epoch for these scopes, and drop their removal records up to `seq`, which new indexes do not need."""
    tx.set("erased", noted := tx.number())
    tx.many("DELETE FROM removals WHERE shelf = ? AND seq <= ?", ((one, seq) for one in tags))
    tx.many(
        "INSERT INTO epochs VALUES (?, ?, ?) ON CONFLICT (bucket) "
        "DO UPDATE SET seq = excluded.seq, noted = excluded.noted WHERE excluded.seq > epochs.seq",
        ((one, seq, noted) for one in set(map(bucket, tags))),
    )
