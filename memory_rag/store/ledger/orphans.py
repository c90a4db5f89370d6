"""An index of the answers whose cited document is gone without having been forgotten, as when a sync removed it.

No link leads to such an answer, yet it may hold the document's words. It is filed under hashes of the document's name,
of its folders and of its text, so that forgetting any of these finds it.
"""

from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath

from memory_rag.records import Citation, content_hash
from memory_rag.store.ledger.transactions import Transaction


def add(tx: Transaction, part_id: int, scope: str, citation: Citation, *hashes: str) -> None:
    names = [citation.source, *(f"{folder}/" for folder in PurePosixPath(citation.source).parents[:-1])]
    keys = map(content_hash, [*names, citation.hash, *hashes])
    tx.many("INSERT INTO orphans VALUES (?, ?, ?) ON CONFLICT DO NOTHING", ((scope, key, part_id) for key in keys))


def drop(tx: Transaction, part_ids: Sequence[int]) -> None:
    tx.many("DELETE FROM orphans WHERE part_id = ?", ((number,) for number in part_ids))


def exist(tx: Transaction, scope: str) -> bool:
    return bool(tx.value("SELECT 1 FROM orphans WHERE scope = ? LIMIT 1", scope))


def of_scope(tx: Transaction, scope: str) -> set[int]:
    return {number for (number,) in tx.rows("SELECT part_id FROM orphans WHERE scope = ?", scope)}


def among(tx: Transaction, scope: str, keys: Iterable[str]) -> set[int]:
    """A key is a document's name, a folder's with a closing slash, or the content hash of a passage or a whole text."""
    query = "SELECT part_id FROM orphans WHERE scope = ? AND digest IN ({})"
    return {number for (number,) in tx.among(query, [*map(content_hash, keys)], scope)}
