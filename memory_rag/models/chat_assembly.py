"""Putting a model's answer together, from one response or from the chunks of a stream."""

import json
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from memory_rag.checks import storable
from memory_rag.messages import ToolCall

_OPEN, _CLOSE = "<think>", "</think>"


@dataclass(frozen=True, kw_only=True)
class Completion:
    text: str
    """Without any reasoning."""
    tool_calls: tuple[ToolCall, ...]
    finish_reason: str | None
    """None if the stream ended without saying why."""
    input_tokens: int | None
    output_tokens: int | None
    hidden_opening: bool
    """Whether reasoning came first with only its closing tag, as it does when the chat template holds the other."""
    state: dict[str, Any]
    """What the server wants back with the tool calls: `fields` of the message, and of each call by its id."""


@dataclass
class _PartialCall:
    id: str
    index: object
    name: str = ""
    arguments: str = ""
    extra_content: object = None
    """Gemini's thought signature."""


class Assembler:
    """Takes chat-completion chunks, or one whole response, as dicts.

    With `hidden_opening`, text is held back until a closing think tag, or the end.
    """

    def __init__(self, *, hidden_opening: bool = False) -> None:
        self.has_choices = False
        self._content: list[str] = []
        self._held = ""
        self._answering = False
        self._hidden_opening = hidden_opening
        self._calls: list[_PartialCall] = []
        self._latest: dict[object, _PartialCall] = {}
        self._finish_reason: str | None = None
        self._refused = False
        self._reasoning: dict[str, Any] = {}
        self._usage: Mapping[str, Any] = {}

    def add(self, chunk: Mapping[str, Any]) -> str:
        """Take in a chunk, and return the text that may now be shown."""
        self._usage = chunk.get("usage") or self._usage
        choice = next((choice for choice in chunk.get("choices") or () if not choice.get("index")), None)
        if choice is None:
            return ""
        self.has_choices = True
        whole = not choice.get("delta") and bool(choice.get("message")) and not self._content
        delta = choice["message"] if whole else choice.get("delta") or {}
        self._finish_reason = choice.get("finish_reason") or self._finish_reason or ("stop" if whole else None)
        self._refused |= bool(delta.get("refusal"))
        for key, kind in (("reasoning_content", str), ("reasoning_details", list)):  # DeepSeek's, OpenRouter's.
            if isinstance(delta.get(key), kind):
                self._reasoning[key] = self._reasoning.get(key, kind()) + delta[key]
        for number, call in enumerate(delta.get("tool_calls") or ()):
            self._add_call(call, number if whole else call.get("index"))
        text = storable(_text_of(delta.get("content") or delta.get("refusal")))
        self._content.append(text)
        return self._showable(text)

    def rest(self) -> str:
        """The text that was still held back when the stream ended."""
        return "" if self._answering else without_reasoning(self._held)

    def completion(self) -> Completion:
        raw = "".join(self._content)
        text = without_reasoning(raw)
        calls: dict[str, ToolCall] = {}
        for call in self._calls:
            usable = call.id.strip() and call.id not in calls
            id_ = storable(call.id) if usable else f"call_{uuid.uuid4().hex[:12]}"
            name = storable(call.name).strip()[:200] or "unnamed"
            calls[id_] = ToolCall(id=id_, name=name, arguments=storable(call.arguments) or "{}")
        signed = {
            id_: {"extra_content": one.extra_content}
            for id_, one in zip(calls, self._calls, strict=True)
            if one.extra_content
        }
        return Completion(
            state={"fields": self._reasoning, "calls": signed} if calls and (self._reasoning or signed) else {},
            text=text,
            tool_calls=tuple(calls.values()),
            finish_reason="content_filter" if self._refused else self._finish_reason,
            input_tokens=_count(self._usage.get("prompt_tokens")),
            output_tokens=_count(self._usage.get("completion_tokens")),
            hidden_opening=text != raw.strip() and _OPEN not in raw,
        )

    def _add_call(self, delta: Mapping[str, Any], index: object) -> None:
        # Some servers give every parallel call index 0, or none: there, a new id starts a new call.
        id_ = str(delta.get("id") or "")
        call = self._latest.get(index)
        if call is not None and id_ and call.id and id_ != call.id:
            call = next((known for known in self._calls if (known.id, known.index) == (id_, index)), None)
        if call is None:
            call = _PartialCall(id_, index)
            self._calls.append(call)
        self._latest[index] = self._latest[None] = call
        function = delta.get("function") or {}
        name, arguments = function.get("name") or "", function.get("arguments") or ""
        call.id = call.id or id_
        call.extra_content = delta.get("extra_content") or call.extra_content
        call.name += "" if name == call.name else name
        call.arguments += arguments if isinstance(arguments, str) else json.dumps(arguments)

    def _showable(self, text: str) -> str:
        self._held += text
        if not self._answering:
            start = self._held.lstrip()
            thinking = self._hidden_opening or start.startswith(_OPEN)
            answer = start.partition(_CLOSE)[2].lstrip() if thinking else "" if _OPEN.startswith(start) else start
            if not answer:
                return ""
            self._answering, self._held = True, answer
        shown = self._held.rstrip()  # White space at the very end is no part of the answer.
        self._held = self._held[len(shown) :]
        return shown


def without_reasoning(text: str) -> str:
    """`text` without a leading think block, whose opening tag may be missing."""
    before, closed, after = text.strip().partition(_CLOSE)
    if before.startswith(_OPEN):
        return after.strip()
    only_mentioned = _OPEN in before or before.count("`") % 2 == 1
    return after.strip() if closed and not only_mentioned and not is_json(text) else text.strip()


def is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def _text_of(content: object) -> str:
    if isinstance(content, list):
        return "".join(part.get("text") or "" for part in content if part.get("type") == "text")
    return content if isinstance(content, str) else ""


def _count(value: object) -> int | None:
    return value if isinstance(value, int) and value > 0 else None
