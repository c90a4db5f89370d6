"""Checking the messages that callers pass in, and converting to and from OpenAI's chat completion format."""

import base64
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, get_args

from memory_rag.checks import MAX_MESSAGE_CHARS, checked_metadata, checked_name, checked_text, storable
from memory_rag.errors import InputError
from memory_rag.messages import Content, Media, Message, Role, ToolCall, message_from_json, message_to_json
from memory_rag.records import Citation

_AUDIO_FORMATS = {"mpeg": "mp3", "x-wav": "wav", "wave": "wav", "x-flac": "flac"}

_ROLES = get_args(Role)
_TIME_KEYS = ("timestamp", "created_at", "create_time", "date", "datetime")


def to_openai(message: Message) -> dict[str, Any]:
    """One message for a request. Only a user's message can carry media; in others it is named in the text."""
    data: dict[str, Any] = {"role": message.role, "content": readable(message)}
    if message.role == "user" and message.media:
        data["content"] = [_part_to_openai(part) for part in message.content]
    if message.role != "tool" and (name := re.sub(r"[^A-Za-z0-9_-]+", "_", message.name or "").strip("_")):
        data["name"] = name[:64]
    if message.tool_calls:
        data["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in message.tool_calls
        ]
    if message.tool_call_id is not None:
        data["tool_call_id"] = message.tool_call_id
    return data


def from_openai(data: Mapping[str, Any]) -> dict[str, Any]:
    """The stored form of a message that is in OpenAI's form. What is already in the stored form passes through."""
    stored = {key: value for key, value in data.items() if value is not None}
    content = stored.get("content", "")
    if "content" not in data and "tool_calls" not in data:
        raise KeyError("content")
    stored["content"] = [_part_from_openai(part) for part in content] if isinstance(content, list) else content
    stored["tool_calls"] = [
        {"id": call["id"], "name": call["function"]["name"], "arguments": call["function"]["arguments"]}
        if "function" in call
        else call
        for call in stored.get("tool_calls", ())
    ]
    return stored | ({"role": "system"} if stored.get("role") == "developer" else {})


def readable(message: Message) -> str:
    """The content as text, with a short note in the place of each image, PDF or audio clip."""
    if not message.media:
        return message.text
    return "\n".join(
        part if isinstance(part, str) else f"[{part.media_type}: {part.filename or part.url or 'attached'}]"
        for part in message.content
    )


def words_of(message: Message) -> str:
    """What to search for: the text, or the values of structured content."""
    return "\n".join(strings_in(message.content)) if isinstance(message.content, dict) else message.text


def strings_in(data: Any) -> Iterator[str]:
    """The texts in JSON data, without its keys and punctuation."""
    if isinstance(data, str):
        yield data
    elif isinstance(data, dict | list):
        for value in data.values() if isinstance(data, dict) else data:
            yield from strings_in(value)


def as_line(message: Message) -> str:
    """The message as `speaker: text`, followed by its tool calls."""
    calls = [f"[calls {call.name}({call.arguments})]" for call in message.tool_calls]
    return f"{message.name or message.role}: " + " ".join(filter(None, [readable(message), *calls]))


def url_of(media: Media) -> str:
    return media.url or f"data:{media.media_type};base64,{base64.b64encode(media.data or b'').decode()}"


def _part_to_openai(part: str | Media) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    url = url_of(part)
    kind, _, subtype = part.media_type.partition("/")
    if kind == "image":
        return {"type": "image_url", "image_url": {"url": url}}
    if kind != "audio":
        return {"type": "file", "file": {"filename": part.filename or "document.pdf", "file_data": url}}
    if part.url:
        return {"type": "audio_url", "audio_url": {"url": url}}
    return {
        "type": "input_audio",
        "input_audio": {"data": url.rpartition(",")[2], "format": _AUDIO_FORMATS.get(subtype, subtype)},
    }


def _part_from_openai(part: Any) -> Any:
    match part:
        case {"type": "text", "text": str(text)}:
            return text
        case {"type": "image_url", "image_url": {"url": str(url)}}:
            media = Media.from_url(url, media_type=None if url.startswith("data:") else "image/*")
        case {"type": "audio_url", "audio_url": {"url": str(url)}}:
            media = Media.from_url(url, media_type=None if url.startswith("data:") else "audio/*")
        case {"type": "input_audio", "input_audio": {"data": str(data), "format": str(subtype)}}:
            media = Media.from_url(f"data:audio/{'mpeg' if subtype == 'mp3' else subtype};base64,{data}")
        case {"type": "file", "file": {"file_data": str(url)}}:
            media = replace(Media.from_url(url, media_type="application/pdf"), filename=part["file"].get("filename"))
        case {"type": kind}:
            raise InputError(f"A content part of type {kind!r} is incomplete or not supported.")
        case _:
            return part
    return message_to_json(Message("user", media))["content"][0]


def checked_messages(messages: Iterable[Message | Mapping[str, Any]]) -> list[Message]:
    """Checked copies of `Message`s, or of dicts in our own form or OpenAI's. An error names the one at fault."""
    if isinstance(messages, str | bytes | Mapping) or not isinstance(messages, Iterable):
        raise InputError(f"Expected a list of messages, not {type(messages).__name__}.")
    checked = []
    for number, message in enumerate(messages, 1):
        try:
            checked.append(checked_message(_from_dict(message) if isinstance(message, Mapping) else message))
        except InputError as error:
            raise InputError(f"Message {number}: {error}") from None
    return checked


def checked_message(message: object) -> Message:
    """A copy of `message` that is within the limits, shares nothing with it, and holds no retrieved text."""
    if not isinstance(message, Message):
        raise InputError(f"Expected a Message or a dict, not {type(message).__name__}.")
    if message.role not in _ROLES:
        raise InputError(f"role must be one of {', '.join(_ROLES)}, not {message.role!r}. A speaker goes in name=.")
    if (message.role == "tool") != (message.tool_call_id is not None):
        raise InputError("A tool message, and no other, has the tool_call_id of the call that it answers.")
    if message.tool_calls and message.role != "assistant":
        raise InputError("Only an assistant message can have tool_calls.")
    return Message(
        message.role,
        _checked_content(message.content),
        name=_optional_name(message.name, "name"),
        time=message.time,
        metadata=checked_metadata(message.metadata),
        id=_optional_name(message.id, "id"),
        turn=_optional_name(message.turn, "turn"),
        tool_calls=tuple(_checked_call(call) for call in message.tool_calls or ()),
        tool_call_id=_optional_name(message.tool_call_id, "tool_call_id"),
        citations=tuple(_checked_citation(citation) for citation in message.citations or ()),
        draws_on=tuple(_checked_citation(citation) for citation in message.draws_on or ()),
    )


def _from_dict(data: Mapping[str, Any]) -> Message:
    if "time" not in data and (key := next((key for key in _TIME_KEYS if data.get(key)), None)):
        raise InputError(f'Rename the field "{key}" to "time", or the message would be dated today.')
    try:
        return message_from_json(from_openai(data))
    except InputError:
        raise
    except KeyError as error:
        raise InputError(f"The field {error} is missing.") from None
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError(f"A field has the wrong form ({error}).") from None


def _optional_name(value: object, what: str) -> str | None:
    return None if value is None else checked_name(value, what)


def _checked_content(content: Content) -> Content:
    if isinstance(content, str):
        return checked_text(content, "The message", MAX_MESSAGE_CHARS)
    if isinstance(content, tuple):
        checked_text("".join(part for part in content if isinstance(part, str)), "The message", MAX_MESSAGE_CHARS)
        return tuple(storable(part) if isinstance(part, str) else _checked_media(part) for part in content)
    try:
        text = json.dumps(content, ensure_ascii=False, allow_nan=False)
        copy: dict[str, Any] = json.loads(checked_text(text, "The message", MAX_MESSAGE_CHARS))
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"The content cannot be stored as JSON: {error}") from None
    return copy


def _checked_media(media: Media) -> Media:
    checked_name(media.media_type, "media_type")
    url = media.url and checked_name(media.url, "url", MAX_MESSAGE_CHARS)
    return replace(media, url=url, filename=media.filename and checked_text(media.filename, "filename", 1000))


def _checked_call(call: object) -> ToolCall:
    if not isinstance(call, ToolCall):
        raise InputError(f"tool_calls must hold ToolCall objects, not {type(call).__name__}.")
    return ToolCall(
        id=checked_name(call.id, "A tool call's id"),
        name=checked_name(call.name, "A tool call's name"),
        arguments=checked_text(call.arguments, "A tool call's arguments", MAX_MESSAGE_CHARS),
    )


def _checked_citation(citation: object) -> Citation:
    if not isinstance(citation, Citation):
        raise InputError(f"citations must hold Citation objects, not {type(citation).__name__}.")
    numbers = (citation.number, citation.location.start, citation.location.end)
    texts = (citation.source, citation.hash, citation.kind, citation.id or "", citation.group or "")
    if not all(isinstance(number, int) for number in numbers) or not all(isinstance(text, str) for text in texts):
        raise InputError("A citation needs whole numbers for number, start and end, and text for source and hash.")
    return replace(citation, text="")
