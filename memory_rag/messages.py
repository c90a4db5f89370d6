"""Messages, and the JSON form in which the ledger, exports and saved conversations hold them."""

import base64
import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, asdict, dataclass, field
from datetime import datetime
from typing import Any, Literal

from memory_rag.checks import checked_time
from memory_rag.records import Citation, Location

Role = Literal["system", "user", "assistant", "tool"]


@dataclass(frozen=True, kw_only=True)
class Media:
    """An image, PDF or audio clip in a message: bytes, or a URL that the model's server fetches."""

    media_type: str
    data: bytes | None = field(default=None, repr=False)
    url: str | None = None
    filename: str | None = None


@dataclass(frozen=True, kw_only=True)
class ToolCall:
    id: str
    name: str
    arguments: str
    """JSON text, as the model wrote it."""


Content = str | dict[str, Any] | tuple[str | Media, ...]


@dataclass(frozen=True)
class Message:
    """One message. A conversation fills in `id`, `turn`, `time` and `position` when it stores it."""

    role: Role
    content: Content = ""
    _: KW_ONLY
    name: str | None = None
    time: datetime | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    id: str | None = None
    turn: str | None = None
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str | None = None
    citations: tuple[Citation, ...] = ()
    position: int | None = field(default=None, compare=False)
    """Grows with each message of a conversation and is never reused: the cursor for pages."""

    @property
    def text(self) -> str:
        """The words of the content: structured content as JSON, and no media."""
        if isinstance(self.content, str):
            return self.content
        if isinstance(self.content, dict):
            return json.dumps(self.content, ensure_ascii=False)
        return "\n".join(part for part in self.content if isinstance(part, str))


@dataclass(frozen=True, kw_only=True)
class Summary:
    """What the messages of a conversation said, up to and including the position `through`."""

    text: str
    through: int


def message_to_json(message: Message) -> dict[str, Any]:
    """The stored form of a message. Fields that are unset are left out, and so is the text of citations."""
    content = message.content
    data = {
        "name": message.name,
        "time": message.time and message.time.isoformat(),
        "metadata": message.metadata,
        "id": message.id,
        "turn": message.turn,
        "tool_calls": [asdict(call) for call in message.tool_calls],
        "tool_call_id": message.tool_call_id,
        "citations": [_citation_to_json(citation) for citation in message.citations],
    }
    stored = [_part_to_json(part) for part in content] if isinstance(content, tuple) else content
    return {"role": message.role, "content": stored} | {key: value for key, value in data.items() if value}


def message_from_json(data: Mapping[str, Any], position: int | None = None) -> Message:
    """The inverse of `message_to_json`."""
    content = data["content"]
    return Message(
        data["role"],
        tuple(_part_from_json(part) for part in content) if isinstance(content, list) else content,
        name=data.get("name"),
        time=checked_time(data["time"]) if "time" in data else None,
        metadata=data.get("metadata", {}),
        id=data.get("id"),
        turn=data.get("turn"),
        tool_calls=tuple(ToolCall(**call) for call in data.get("tool_calls", ())),
        tool_call_id=data.get("tool_call_id"),
        citations=tuple(_citation_from_json(citation) for citation in data.get("citations", ())),
        position=position,
    )


def unseen(incoming: Sequence[Message], stored: Iterable[Message]) -> list[Message]:
    """Those of `incoming` that are not stored yet, by id or by all that they say and their time.

    Repeats are counted, so a chat with two identical messages in one minute keeps both.
    """
    known = list(stored)
    ids = {message.id for message in known}
    left = Counter(_fingerprint(message) for message in known)
    fresh = []
    for message in incoming:
        fingerprint = _fingerprint(message)
        if message.id not in ids and left[fingerprint] <= 0:
            fresh.append(message)
        ids.add(message.id)
        left[fingerprint] -= 1
    return fresh


def _fingerprint(message: Message) -> tuple[datetime | None, str]:
    said = {key: value for key, value in message_to_json(message).items() if key not in ("id", "turn", "time")}
    return message.time, json.dumps(said, sort_keys=True)


def _part_to_json(part: str | Media) -> str | dict[str, str]:
    if isinstance(part, str):
        return part
    data = None if part.data is None else base64.b64encode(part.data).decode()
    fields = {"media_type": part.media_type, "data": data, "url": part.url, "filename": part.filename}
    return {key: value for key, value in fields.items() if value is not None}


def _part_from_json(part: str | Mapping[str, str]) -> str | Media:
    if isinstance(part, str):
        return part
    data = base64.b64decode(part["data"], validate=True) if "data" in part else None
    return Media(media_type=part["media_type"], data=data, url=part.get("url"), filename=part.get("filename"))


def _citation_to_json(citation: Citation) -> dict[str, Any]:
    place = citation.location
    location = asdict(place) | {
        "lines": place.lines and list(place.lines),
        "time": place.time and place.time.isoformat(),
    }
    data = asdict(citation) | {"location": {key: value for key, value in location.items() if value is not None}}
    return {key: value for key, value in data.items() if key != "text" and value is not None}


def _citation_from_json(data: Mapping[str, Any]) -> Citation:
    place = dict(data["location"])
    if "lines" in place:
        place["lines"] = tuple(place["lines"])
    if "time" in place:
        place["time"] = checked_time(place["time"])
    return Citation(**{**data, "location": Location(**place)})
