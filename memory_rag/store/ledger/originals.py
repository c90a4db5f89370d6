"""The files that were uploaded, each beside its document's text and removed with it."""

from collections.abc import Sequence
from typing import NamedTuple

from memory_rag.store.ledger.transactions import Transaction


class Original(NamedTuple):
    size: int
    hash: str
    data: bytes | None = None
    """None if the file is not kept. Its size and hash still tell whether it has changed."""


def put(tx: Transaction, part_id: int, original: Original) -> None:
    drop(tx, [part_id])
    tx.run("INSERT INTO originals VALUES (?, ?, ?, ?)", part_id, *original)


def drop(tx: Transaction, part_ids: Sequence[int]) -> None:
    tx.many("DELETE FROM originals WHERE part_id = ?", ((number,) for number in part_ids))


def of_part(tx: Transaction, part_id: int) -> Original | None:
    rows = tx.rows("SELECT size, hash, data FROM originals WHERE part_id = ?", part_id)
    return next((Original(*row) for row in rows), None)


def described(tx: Transaction, part_ids: Sequence[int]) -> dict[int, Original]:
    """Without their bytes."""
    rows = tx.among("SELECT part_id, size, hash FROM originals WHERE part_id IN ({})", part_ids)
    return {number: Original(size, digest) for number, size, digest in rows}
