"""Turning what callers pass into messages that can be stored and sent."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, get_args

from memory_rag.chat.wire import from_openai
from memory_rag.checks import MAX_MESSAGE_CHARS, checked_metadata, checked_name, checked_text, storable
from memory_rag.errors import InputError
from memory_rag.messages import Content, Media, Message, Role, ToolCall, message_from_json
from memory_rag.records import Citation

_ROLES = get_args(Role)
_TIME_KEYS = ("timestamp", "created_at", "create_time", "date", "datetime")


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
    texts = (citation.source, citation.hash, citation.kind, citation.id or "")
    if not all(isinstance(number, int) for number in numbers) or not all(isinstance(text, str) for text in texts):
        raise InputError("A citation needs whole numbers for number, start and end, and text for source and hash.")
    return replace(citation, text="")
