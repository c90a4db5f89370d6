"""How chat servers differ: the size of their windows, how they report an overflow, and what they refuse."""

import logging
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from memory_rag.models import responses_api
from memory_rag.models.openai_client import RefusalError

CAUTIOUS_WINDOW = 4096  # Ollama's default. It drops what does not fit, and says nothing.

# Hosted models only, first match wins: an open model's window depends on how its server was started.
_KNOWN = (
    (r"gpt-[5-9](\.\d+)?-chat", 128_000),
    (r"gpt-[5-9]", 272_000),
    (r"gpt-4\.1", 1_000_000),
    (r"(chat)?gpt-4o|gpt-4-turbo|gpt-4\.5|gpt-4-(1106|0125)|o1-(mini|preview)", 128_000),
    (r"gpt-4\b", 8192),
    (r"gpt-3\.5-turbo", 16_385),
    (r"o[134]\b|claude-", 200_000),
    (r"deepseek-(chat|reasoner)$|grok-[3-9]", 128_000),
    (r"gemini-.*(pro|flash)", 1_000_000),
)
_SIZE_FIELDS = ("max_model_len", "context_length", "context_window", "max_context_length")
_OVERFLOW = re.compile(
    "|".join(
        (
            r"context_length_exceeded|exceed_context_size|ContextWindowExceeded",  # OpenAI, llama.cpp, LiteLLM
            r"maximum (context|prompt|input|allowed) length",  # vLLM, DeepSeek, Mistral, OpenRouter, xAI, SGLang
            r"(prompt|input) (is )?too long",  # Anthropic, Bedrock, Ollama
            r"(input|prompt) token count.{0,30}exceeds",  # Gemini, GitHub Copilot
            r"(exceeds?|(longer|greater) than) (the )?[\w' ]{0,30}context (size|length|window|limit)",  # Together
            r"context (size|length|window) [\w ]{0,20}exceeded|reduce the length of the messages",  # Groq
            r"exceeded model token limit|range of input length",  # Kimi, Qwen
            r"tokens.{0,30}max_new_tokens.{0,10}must be",  # Text Generation Inference
        )
    ),
    re.IGNORECASE,
)
_STATED_SIZE = re.compile(
    r"""(?:n_ctx\\*['"]: ?|maximum (?:context|prompt) length is |tokens > |tokens allowed \(?"""
    r"|context (?:size|length) \(|token limit: |should be \[1, )(\d{3,})"
)

Body = dict[str, Any]

log = logging.getLogger(__name__)


def known_window(model: str) -> int | None:
    name = model.lower().removeprefix("ft:").rpartition("/")[2]
    return next((size for pattern, size in _KNOWN if re.match(pattern, name)), None)


def listed_window(model: str, listing: Sequence[Mapping[str, Any]]) -> int | None:
    """The size in a server's /models. A server of one model answers to any name."""
    for entry in listing:
        if entry.get("id") == model or len(listing) == 1:
            meta = entry.get("meta")
            sizes = [meta.get("n_ctx") if isinstance(meta, Mapping) else None, *map(entry.get, _SIZE_FIELDS)]
            return next((size for size in sizes if isinstance(size, int) and size > 0), None)
    return None


def is_overflow(refusal: RefusalError) -> bool:
    return refusal.status != 429 and _OVERFLOW.search(str(refusal.error)) is not None


def stated_window(refusal: RefusalError) -> int | None:
    """The size that a server named when it reported an overflow."""
    found = _STATED_SIZE.search(str(refusal.error))
    return int(found[1]) if found else None


@dataclass(frozen=True)
class _Mend:
    signs: tuple[str, ...]
    """Any of these in the server's error calls for it."""
    apply: Callable[[Body], Body]
    warning: str | None = None


def _without(body: Body, key: str) -> Body:
    return {name: value for name, value in body.items() if name != key}


def _renamed(body: Body, old: str, new: str) -> Body:
    return _without(body, old) | {new: body[old]} if old in body else body


def _dropping(key: str, *, warn: bool = False) -> _Mend:
    warning = f"The model refuses {key}, so it is no longer sent." if warn else None
    return _Mend((key,), lambda body: _without(body, key), warning)


def _tools_without_reasoning(body: Body) -> Body:
    return body | {"reasoning_effort": "none"} if "tools" in body else body


def _any_json(body: Body) -> Body:
    return body | {"response_format": {"type": "json_object"}} if "response_format" in body else body


def _no_tools_in_place_of_none(body: Body) -> Body:
    return _without(_without(body, "tool_choice"), "tools") if body.get("tool_choice") == "none" else body


def _with_reasoning(body: Body) -> Body:
    """DeepSeek wants the field on each of the assistant's messages. It is kept only with tool calls."""
    blank = {"reasoning_content": ""}
    return body | {"messages": [blank | one if one["role"] == "assistant" else one for one in body["messages"]]}


def _alternating(body: Body) -> Body:
    merged: list[Body] = []
    for message in body["messages"]:
        last = merged[-1] if merged else {"role": "system"}
        if last["role"] == "system" and message["role"] == "assistant":
            merged += [{"role": "user", "content": "(The conversation so far.)"}, message]
        elif merged and last["role"] == message["role"] != "tool" and "tool_calls" not in last:
            merged[-1] = message | {"content": _joined(last["content"], message["content"])}
        else:
            merged.append(message)
    return body | {"messages": merged}


def _joined(*contents: Any) -> Any:
    if all(isinstance(content, str) for content in contents):
        return "\n\n".join(contents)
    return [part for one in contents for part in ([{"type": "text", "text": one}] if isinstance(one, str) else one)]


_VIA_RESPONSES = _Mend(("v1/responses", "responses api"), responses_api.marked)
_MENDS = (
    _Mend(("max_completion_tokens",), lambda body: _renamed(body, "max_tokens", "max_completion_tokens")),
    _Mend(("reasoning_effort",), _tools_without_reasoning, "The model takes tools only with its reasoning off."),
    _dropping("temperature", warn=True),
    _dropping("top_p", warn=True),
    _dropping("stream_options"),
    _Mend(("response_format", "json_schema"), _any_json),
    _dropping("response_format"),
    _Mend(("tool_choice",), _no_tools_in_place_of_none),
    _Mend(("must alternate",), _alternating),
    _Mend(("must be passed back", "reasoning_content is missing", "missing `reasoning_content`"), _with_reasoning),
    _VIA_RESPONSES,
    _Mend(("encrypted content", "encrypted_content"), lambda body: _without(body, "include")),
)
_UNSUPPORTED = re.compile(r"support|unknown|unrecogni[sz]ed|not (permitted|allowed)|must alternate|passed back|instead")
_OUT_OF_RANGE = ("above_max", "below_min", "must be between", "less than or equal", "greater than or equal")


class Quirks:
    """What one model's server has refused so far."""

    def __init__(self, *, responses: bool = False) -> None:
        self._learnt: set[_Mend] = {_VIA_RESPONSES} if responses else set()

    def mended(self, body: Body) -> Body:
        for mend in _MENDS:
            if mend in self._learnt:
                body = mend.apply(body)
        return body

    def learn(self, refusal: RefusalError, sent: Body, *, strictly: bool = False) -> bool:
        """Whether the refusal of `sent` points to a mend that changes it. A bad value is the caller's to mend.

        `strictly` is for requests of many clients: one client's mistake must not change what the others get.
        """
        said = str(refusal.error).lower()
        if refusal.status not in (400, 422, 500) or any(sign in said for sign in _OUT_OF_RANGE):
            return False
        if strictly and not _UNSUPPORTED.search(said):
            return False
        if refusal.error.get("param") == "max_tokens":
            said += " max_completion_tokens"
        for mend in (one for one in _MENDS if one not in self._learnt and not (strictly and one is _VIA_RESPONSES)):
            if any(sign in said for sign in mend.signs) and mend.apply(sent) != sent:
                self._learnt.add(mend)
                if mend.warning:
                    log.warning(mend.warning)
                return True
        return False
