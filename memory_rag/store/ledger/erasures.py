"""Notes of what was forgotten lately, so that work which was under way does not write it back.

A model takes seconds to answer, and `forget` may return meanwhile. A note holds a salted hash, never a name.
"""

import json
import time
from typing import Literal

from memory_rag.records import content_hash
from memory_rag.store.ledger.transactions import Transaction

Extent = Literal["all", "some"]

_KEPT_SECONDS = 24 * 3600


def note(tx: Transaction, extent: Extent, scope: str, session: str | None = None) -> None:
    """Note that all or some of a scope, or of one of its sessions, has been forgotten."""
    prune(tx)
    tx.run("INSERT INTO erasures VALUES (?, ?, ?)", tx.number(), _digest(tx, extent, scope, session), int(time.time()))


def prune(tx: Transaction) -> None:
    tx.run("DELETE FROM erasures WHERE time < ?", int(time.time()) - _KEPT_SECONDS)


def any_since(tx: Transaction, seq: int) -> bool:
    return tx.value("SELECT 1 FROM erasures WHERE seq > ? LIMIT 1", seq) is not None


def since(tx: Transaction, seq: int | None, scope: str, session: str | None) -> Extent | None:
    """How much of a session has been forgotten after the change number `seq`."""
    noted = set() if seq is None else {one for (one,) in tx.rows("SELECT digest FROM erasures WHERE seq > ?", seq)}
    if noted & {_digest(tx, "all", scope, None), _digest(tx, "all", scope, session)}:
        return "all"
    return "some" if session and _digest(tx, "some", scope, session) in noted else None


def _digest(tx: Transaction, *names: str | None) -> str:
    return content_hash(json.dumps([tx.store_id, *names]))
