"""Messages, and the JSON form in which the ledger, exports and saved conversations hold them."""

import base64
import json
import mimetypes
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal, TypeAlias
from urllib.parse import urlsplit

from memory_rag.checks import When, checked_time, expanded
from memory_rag.errors import InputError
from memory_rag.records import Citation, location_from_json, location_to_json

if TYPE_CHECKING:
    from pydantic import BaseModel

MAX_MEDIA_BYTES = 50_000_000

MODEL_STATE = "model_state"
"""The metadata key under which a tool call keeps what its server wants back with it: reasoning and signatures."""

ITEM = "item"
"""The metadata key under which a message keeps the form in which the Agents SDK gave it, without its words."""

QUOTED = "quoted_answer"
"""The metadata key of an answer that is quotations. It is kept for people to read: no search or model gets it."""

Role = Literal["system", "user", "assistant", "tool"]


@dataclass(frozen=True, kw_only=True)
class Media:
    """An image, PDF or audio clip in a message: bytes, or a URL that the model's server fetches."""

    media_type: str
    data: bytes | None = field(default=None, repr=False)
    url: str | None = None
    filename: str | None = None

    def __post_init__(self) -> None:
        kind = self.media_type
        if not isinstance(kind, str) or not (kind.startswith(("image/", "audio/")) or kind == "application/pdf"):
            raise InputError(f'media_type must be like "image/png", "audio/wav" or "application/pdf", not {kind!r}.')
        if (self.data is None) == (self.url is None):
            raise InputError("Media needs either data= or url=.")
        if self.data is not None and not (isinstance(self.data, bytes) and 0 < len(self.data) <= MAX_MEDIA_BYTES):
            raise InputError(f"The data of {self.filename or 'Media'} must be 1 to {MAX_MEDIA_BYTES:,} bytes.")
        if self.url is not None and not str(self.url).lower().startswith(("http://", "https://")):
            raise InputError(f"{self.url!r:.80} is not an http(s) URL. For a file, use Media.from_path.")

    @classmethod
    def from_path(cls, path: str | os.PathLike[str], *, media_type: str | None = None) -> "Media":
        """A file, read now, so that the message outlives it. The type comes from its extension unless given."""
        file = expanded(path)
        try:
            with file.open("rb") as stream:
                data = stream.read(MAX_MEDIA_BYTES + 1)
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot read {file}: {getattr(error, 'strerror', error)}.") from None
        return cls(media_type=media_type or _guess_type(file.name), data=data, filename=file.name)

    @classmethod
    def from_url(cls, url: str, *, media_type: str | None = None) -> "Media":
        """An http(s) URL, which only the model's server fetches, or a base64 `data:` URL."""
        try:
            if not url.startswith("data:"):
                return cls(media_type=media_type or _guess_type(urlsplit(url).path), url=url)
            declared, _, encoded = url.removeprefix("data:").partition(";base64,")
            return cls(media_type=media_type or declared, data=base64.b64decode(encoded, validate=True))
        except ValueError as error:
            raise InputError(f"Cannot use the URL {url!r:.80}: {error}") from None


def _guess_type(name: str) -> str:
    guessed = "image/webp" if name.lower().endswith(".webp") else mimetypes.guess_type(name)[0]
    if guessed is None:
        raise InputError(f'Cannot tell the type of {name!r}. Name it, as in media_type="image/png".')
    return guessed


@dataclass(frozen=True, kw_only=True)
class ToolCall:
    id: str
    name: str
    arguments: str
    """JSON text, as the model wrote it."""


Content = str | dict[str, Any] | tuple[str | Media, ...]
ContentLike: TypeAlias = "str | Media | Sequence[str | Media] | dict[str, Any] | BaseModel"


@dataclass(frozen=True)
class Message:
    """One message. A conversation fills in `id`, `turn`, `time` and `position` when it stores it.

    Content is text, parts (text and `Media`), or a pydantic model, which is kept as a dict of its JSON form.
    A model that holds `Media` becomes parts: its JSON text, then the media.
    """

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
    draws_on: tuple[Citation, ...] = ()
    """The passages that an answer repeats without citing them."""
    position: int | None = field(default=None, compare=False)
    """Grows with each message of a conversation and is never reused: the cursor for pages."""

    if TYPE_CHECKING:  # The constructor takes more forms than the fields hold.

        def __init__(
            self,
            role: Role,
            content: ContentLike = "",
            *,
            name: str | None = None,
            time: When | None = None,
            metadata: dict[str, Any] = ...,
            id: str | None = None,
            turn: str | None = None,
            tool_calls: Sequence[ToolCall] = (),
            tool_call_id: str | None = None,
            citations: Sequence[Citation] = (),
            draws_on: Sequence[Citation] = (),
            position: int | None = None,
        ) -> None: ...

    def __post_init__(self) -> None:
        if not isinstance(self.content, str):
            object.__setattr__(self, "content", _plain_content(self.content))
        if self.time is not None:
            object.__setattr__(self, "time", checked_time(self.time))
        for name in ("tool_calls", "citations", "draws_on"):
            if isinstance(items := getattr(self, name), list):
                object.__setattr__(self, name, tuple(items))

    @property
    def media(self) -> tuple[Media, ...]:
        """The images, PDFs and audio in the content."""
        parts = self.content if isinstance(self.content, tuple) else ()
        return tuple(part for part in parts if isinstance(part, Media))

    @property
    def text(self) -> str:
        """The words of the content: structured content as JSON, and no media."""
        if isinstance(self.content, str):
            return self.content
        if isinstance(self.content, dict):
            return json.dumps(self.content, ensure_ascii=False)
        return "\n".join(part for part in self.content if isinstance(part, str))


def _plain_content(content: object) -> Content:
    if content is None:
        return ""
    if isinstance(content, dict):
        return content
    if hasattr(content, "model_dump"):
        media: list[Media] = []
        data = content.model_dump(mode="json", by_alias=True, exclude=_media_in(content, media) or None)
        if isinstance(data, dict) and not media:
            return data
        return (json.dumps(data, ensure_ascii=False), *media) if media else json.dumps(data, ensure_ascii=False)
    parts = tuple(content) if isinstance(content, list | tuple) else (content,)
    for part in parts:
        if not isinstance(part, str | Media):
            raise InputError(
                f"Content is text, a pydantic model, or a list of text and Media, not {type(part).__name__}."
            )
    return parts


def _media_in(value: Any, found: list[Media]) -> Any:
    """Collect the media in a pydantic model, which JSON cannot hold, and give their places for its `exclude`."""
    if isinstance(value, Media):
        found.append(value)
        return True
    if hasattr(value, "model_dump"):
        value = dict(iter(value))
    items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list | tuple) else ()
    return {key: places for key, item in items if (places := _media_in(item, found))}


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
        "tool_calls": [{"id": call.id, "name": call.name, "arguments": call.arguments} for call in message.tool_calls],
        "tool_call_id": message.tool_call_id,
        "citations": [_citation_to_json(citation) for citation in message.citations],
        "draws_on": [_citation_to_json(citation) for citation in message.draws_on],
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
        tool_calls=tuple(
            ToolCall(id=call["id"], name=call["name"], arguments=call["arguments"])
            for call in data.get("tool_calls", ())
        ),
        tool_call_id=data.get("tool_call_id"),
        citations=tuple(_citation_from_json(citation) for citation in data.get("citations", ())),
        draws_on=tuple(_citation_from_json(citation) for citation in data.get("draws_on", ())),
        position=position,
    )


def is_quoted(role: str | None, metadata: Mapping[str, Any]) -> bool:
    return role == "assistant" and metadata.get(QUOTED) is True


def rests_on(message: Message) -> tuple[Citation, ...]:
    """All the passages that an answer depends on, cited or not."""
    return message.citations + message.draws_on


def citations_in(data: Mapping[str, Any]) -> list[Citation]:
    """As `rests_on`, for a message in its stored form."""
    return [_citation_from_json(one) for key in ("citations", "draws_on") for one in data.get(key, ())]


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
    data = {
        "number": citation.number,
        "source": citation.source,
        "location": location_to_json(citation.location),
        "hash": citation.hash,
        "kind": citation.kind,
    }
    return data | {key: value for key, value in {"id": citation.id, "group": citation.group}.items() if value}


def _citation_from_json(data: Mapping[str, Any]) -> Citation:
    return Citation(
        number=data["number"],
        source=data["source"],
        location=location_from_json(data["location"]),
        hash=data["hash"],
        kind=data.get("kind", "document"),
        id=data.get("id"),
        group=data.get("group"),
    )
