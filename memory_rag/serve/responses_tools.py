"""The tools of a request to the Responses API as plain functions, and a model's calls of them in the client's form."""

import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from memory_rag.errors import InputError
from memory_rag.messages import ToolCall
from memory_rag.records import content_hash

Json = dict[str, Any]

CALLS = ("function_call", "custom_tool_call", "tool_search_call")
RESULTS = ("function_call_output", "custom_tool_call_output", "tool_search_output")

_SEARCH = "tool_search"
_LONGEST_NAME = 64
_FREE_TEXT = {"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}


class Tools:
    """A custom tool becomes a function of one text, and a tool in a namespace gets that as a prefix."""

    def __init__(self, offered: Iterable[Json]) -> None:
        self._by_name: dict[str, Json] = {}
        self.left_out: list[str] = []
        """Codex offers web search unasked. Beside other tools, that is no reason to refuse the request."""
        for tool in offered:
            for one in tool["tools"] if tool["type"] == "namespace" else [tool]:
                self._add(one | {"namespace": tool["name"]} if one is not tool else one)
        if self.left_out and not self._by_name:
            raise _hosted(self.left_out[0])

    def functions(self) -> list[Json]:
        return [{"type": "function", "function": _function(name, tool)} for name, tool in self._by_name.items()]

    def choice(self, chosen: Json) -> Json:
        if chosen["type"] not in ("function", "custom"):
            raise _hosted(chosen["type"])
        return {"type": "function", "function": {"name": _flat_name(chosen)}}

    def item(self, call: ToolCall) -> Json:
        """The output item for a model's call."""
        tool = self._by_name.get(call.name, {"type": "function", "name": call.name})
        item: Json = {key: tool[key] for key in ("name", "namespace") if key in tool}
        item |= {"call_id": call.id, "status": "completed"}
        if tool["type"] == "function":
            return item | {"type": "function_call", "id": f"fc_{call.id}", "arguments": call.arguments}
        arguments = _parsed(call.arguments)
        if tool["type"] == _SEARCH:
            return (
                item
                | {"type": "tool_search_call", "id": f"tsc_{call.id}", "execution": "client"}
                | {"arguments": arguments}
            )
        text = arguments["input"] if isinstance(arguments.get("input"), str) else call.arguments
        return item | {"type": "custom_tool_call", "id": f"ctc_{call.id}", "input": text}

    def _add(self, tool: Json) -> None:
        if tool["type"] in ("function", "custom") or (tool["type"], tool.get("execution")) == (_SEARCH, "client"):
            self._by_name[_flat_name(tool)] = tool
        elif tool["type"].startswith("web_search"):
            self.left_out.append(tool["type"])
        else:
            raise _hosted(tool["type"])


def as_call(item: Json) -> Json:
    """An earlier call, as a chat completion has it."""
    arguments = {"input": item["input"]} if item["type"] == "custom_tool_call" else item["arguments"]
    text = arguments if item["type"] == "function_call" else json.dumps(arguments, ensure_ascii=False)
    return {"id": item["call_id"], "type": "function", "function": {"name": _flat_name(item), "arguments": text}}


def result_of(item: Json) -> Any:
    if item["type"] != "tool_search_output":
        return item["output"]
    names = [one["function"]["name"] for one in Tools(item["tools"]).functions()]
    return f"These tools can now be called: {', '.join(names) or 'none'}."


def _flat_name(tool: Mapping[str, Any]) -> str:
    name: str = _SEARCH if tool["type"].startswith(_SEARCH) else tool["name"]
    if tool.get("namespace") in (None, "", "functions"):  # "functions" holds those that have no namespace.
        return name
    flat = re.sub(r"[^A-Za-z0-9_-]", "_", f"{tool['namespace']}__{name}")
    return flat if len(flat) <= _LONGEST_NAME else f"{content_hash(flat)[:8]}_{flat[9 - _LONGEST_NAME :]}"


def _function(name: str, tool: Json) -> Json:
    function = {"name": name} | {
        key: tool[key] for key in ("description", "parameters", "strict") if tool.get(key) is not None
    }
    if tool["type"] != "custom":
        return function
    form = tool.get("format") or {}
    grammar = form.get("definition") and f"It must follow this {form.get('syntax')} grammar:\n{form['definition']}"
    described = [tool.get("description"), "Give the tool's whole input as plain text in `input`.", grammar]
    return function | {"description": "\n".join(filter(None, described)), "parameters": _FREE_TEXT}


def _parsed(arguments: str) -> Json:
    with suppress(ValueError, RecursionError):
        if isinstance(parsed := json.loads(arguments), dict):
            return parsed
    return {}


def _hosted(kind: object) -> InputError:
    return InputError(f"A tool of type {kind!r:.80} runs only on OpenAI's servers. Give function or custom tools.")
