"""Recognising a forgotten message, fact or document when an import or a client's history brings it again."""

from collections.abc import Sequence

from memory_rag.messages import Message
from memory_rag.store.ledger import tombstones
from memory_rag.store.ledger.parts import Part
from memory_rag.store.ledger.tombstones import Key
from memory_rag.store.ledger.transactions import Transaction


def record(tx: Transaction, forgotten: Sequence[Part]) -> None:
    for scope in {part.source.scope for part in forgotten}:
        own = [part for part in forgotten if part.source.scope == scope]
        said = [text_key(part.text) for part in own if part.role in ("user", "assistant")]
        tombstones.add(tx, scope, [*said, *(key for part in own for key in _keys(part))])


def is_forgotten(tx: Transaction, part: Part) -> bool:
    """For a part that is being imported. What is said or stored afresh is new, whatever its text."""
    return bool(tombstones.among(tx, part.source.scope, _keys(part)))


def in_history(tx: Transaction, scope: str, history: Sequence[Message]) -> list[str]:
    """The texts of the forgotten messages that a client still sends to its model."""
    return [text for _, text in tombstones.among(tx, scope, [text_key(message.text) for message in history])]


def text_key(text: str) -> Key:
    return "text", " ".join(text.split())


def fact_key(digest: str) -> Key:
    return "fact", digest


def session_key(name: str) -> Key:
    return "session", name


def title_key(title: str) -> Key:
    return "title", title


def _keys(part: Part) -> list[Key]:
    if part.source.kind == "document":
        return [("document", part.source.name)]
    if part.source.kind == "fact":
        return [fact_key(part.digest or "")]
    # A message with no id of its own is known by its time.
    return [("id", part.uid or "", part.text), ("time", str(part.time.timestamp()), part.role or "", part.text)]
