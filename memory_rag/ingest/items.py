"""A key-value store's items. Each is a private document: its searchable words, then its value as a line of JSON."""

import json
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any, NamedTuple

from memory_rag.checks import MAX_DOCUMENT_CHARS, checked_metadata, checked_text
from memory_rag.store import scopes
from memory_rag.store.ledger import parts
from memory_rag.store.ledger.transactions import Transaction
from memory_rag.store.store import Store
from memory_rag.store.writer import Writer
from memory_rag.text.layout import Document


class Place(NamedTuple):
    user: str
    source: str

    @property
    def scope(self) -> str:
        return scopes.personal(self.user)


def put(writer: Writer, place: Place, key: str, words: str, data: str) -> None:
    text, now = checked_text(f"{words}\n\n{data}", "The value", MAX_DOCUMENT_CHARS), datetime.now(UTC)
    cut = writer.cut(Document(text[: len(words)]))
    with writer.writing(place.scope, cut) as write:
        created = (old := _stored(write.tx, place)) and old.metadata["created"]
        metadata = checked_metadata({"item": place.source, "key": key, "created": created or now.isoformat()})
        write.put_document(place.source, text, cut, now, metadata)


def places(store: Store, user: str, *, prefix: bool) -> list[Place]:
    """The user's documents, oldest first. With `prefix`, those of every user whose name starts with `user`."""
    with store.ledger.read() as tx:
        sources = parts.sources(tx, scopes.USER + user, "document", prefix=prefix)
    return [Place(one.scope.removeprefix(scopes.USER), one.name) for one in sources]


def read(store: Store, wanted: Iterable[Place]) -> dict[Place, dict[str, Any]]:
    with store.ledger.read() as tx:
        stored = {place: part for place in wanted if (part := _stored(tx, place))}
    return {
        place: {
            "key": part.metadata["key"],
            "value": json.loads(part.text.rpartition("\n")[2]),
            "created_at": datetime.fromisoformat(part.metadata["created"]),
            "updated_at": part.time,
        }
        for place, part in stored.items()
    }


def _stored(tx: Transaction, place: Place) -> parts.Part | None:
    part = parts.document(tx, place.scope, place.source)
    return part if part and part.metadata.get("item") == place.source else None
