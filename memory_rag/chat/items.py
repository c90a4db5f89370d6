"""The items of OpenAI's Responses API as messages, and back again exactly.

An item's words become the message's content, where recall and forgetting work on them. The rest is kept in its
metadata, with a number in the place of each text.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from memory_rag.chat.wire import readable, url_of
from memory_rag.errors import InputError
from memory_rag.messages import ITEM, Media, Message, Role, ToolCall

Item = dict[str, Any]

_ROLES: dict[object, Role] = {"user": "user", "assistant": "assistant", "system": "system", "developer": "system"}
_WORDS = ("content", "text", "refusal", "output")
_LONGEST_KEPT = 2_000
_PLACE = "$part"
_WHOLE = "whole"


def as_message(item: Mapping[str, Any]) -> Message:
    kind, parts = item.get("type", "message"), list[str | Media]()
    if kind == "function_call" and all(isinstance(item.get(key), str) for key in ("call_id", "name", "arguments")):
        call = ToolCall(id=item["call_id"], name=item["name"], arguments=item["arguments"])
        return Message("assistant", tool_calls=[call], metadata={ITEM: {**item, "arguments": None}})
    role = _ROLES.get(item.get("role")) if kind == "message" else "tool" if kind == "function_call_output" else None
    call_id = str(item.get("call_id") or kind) if role in ("tool", None) else None
    if role is None or any(isinstance(part, dict) and part.get("logprobs") for part in _listed(item.get("content"))):
        return Message(role or "tool", dict(item), tool_call_id=call_id, metadata={ITEM: _WHOLE})
    form = _without_words(dict(item), None, parts)
    content = parts[0] if len(parts) == 1 and isinstance(parts[0], str) else parts
    return Message(role, content, tool_call_id=call_id, metadata={ITEM: form})


def as_items(messages: Iterable[Message], *, after: int | None = 0) -> Iterator[Item]:
    """Servers refuse a tool's result without its call, so one is left out if a message before it is missing.

    `after` is the position that the messages should follow, or None if they may start anywhere.
    """
    calls, has_gap, position = set(), False, after
    for message in messages:
        has_gap |= position is not None and message.position != position + 1
        position = message.position
        for item in _items_of(message):
            if not (has_gap and str(item.get("type")).endswith("_output") and item.get("call_id") not in calls):
                calls.add(item.get("call_id"))
                yield item


def _items_of(message: Message) -> list[Item]:
    """What was forgotten, or stored by something else, comes back in the plainest form."""
    form, content = message.metadata.get(ITEM), message.content
    if form == _WHOLE:
        return [content] if isinstance(content, dict) else []
    if isinstance(form, dict) and message.tool_calls:
        return [form | {"arguments": message.tool_calls[0].arguments}]
    if isinstance(form, dict):
        with suppress(IndexError):
            return [_with_words(form, content if isinstance(content, tuple) else (message.text,))]
    if message.role == "tool":
        return [{"type": "function_call_output", "call_id": message.tool_call_id, "output": message.text}]
    said = [{"role": message.role, "content": readable(message)}] if message.content else []
    calls = ({"call_id": call.id, "name": call.name, "arguments": call.arguments} for call in message.tool_calls)
    return said + [{"type": "function_call", **call} for call in calls]


def _listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def _without_words(value: Any, key: str | None, parts: list[str | Media]) -> Any:
    if isinstance(value, dict):
        return {name: _without_words(inner, name, parts) for name, inner in value.items()}
    if isinstance(value, list):
        return [_without_words(inner, None, parts) for inner in value]
    if not isinstance(value, str) or (key not in _WORDS and len(value) <= _LONGEST_KEPT):
        return value
    parts.append(value)
    with suppress(InputError):
        if key not in _WORDS and value.startswith("data:") and _as_text(media := Media.from_url(value)) == value:
            parts[-1] = media
    return {_PLACE: len(parts) - 1}


def _with_words(form: Any, parts: tuple[str | Media, ...]) -> Any:
    if isinstance(form, dict):
        return (
            _as_text(parts[form[_PLACE]])
            if _PLACE in form
            else {key: _with_words(one, parts) for key, one in form.items()}
        )
    return [_with_words(one, parts) for one in form] if isinstance(form, list) else form


def _as_text(part: str | Media) -> str:
    return part if isinstance(part, str) else url_of(part)
