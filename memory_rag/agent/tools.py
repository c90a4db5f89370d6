"""Typed Python functions as tools for a model."""

import inspect
import json
import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Annotated, Any

import pydantic
import pydantic_core

from memory_rag.agent.effects import Invoke, Steps
from memory_rag.agent.output import problems
from memory_rag.checks import MAX_MESSAGE_CHARS, storable
from memory_rag.errors import InputError
from memory_rag.messages import Message, ToolCall

_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_FIELD = "argument_"  # Fields go by alias, as a parameter may have a name that pydantic keeps for itself.


class Tool:
    """A function with the schema of its parameters. Its docstring tells the model what it is for."""

    def __init__(self, function: Callable[..., Any], *, built_in: bool = False) -> None:
        named = function.func if isinstance(function, partial) else function
        self.name: str = getattr(named, "__name__", type(named).__name__)
        if not callable(function) or not _NAME.fullmatch(self.name):
            raise InputError(
                f"A tool must be a function with a name of ASCII letters, digits and _, not {function!r:.80}."
            )
        self.function, self.built_in = function, built_in
        try:
            self._parameters = _parameters(function)
            fields: dict[str, Any] = {_FIELD + one.name: _field(one) for one in self._parameters}
            config = pydantic.ConfigDict(extra="forbid")
            self._arguments = pydantic.create_model(self.name, __config__=config, **fields)
            parameters = _untitled(self._arguments.model_json_schema())
        except (NameError, TypeError, ValueError, pydantic.PydanticUserError) as error:
            reason = str(error).partition("\n")[0].partition(". ")[0]
            raise InputError(f"The tool {self.name} needs parameters with types that JSON can hold: {reason}") from None
        description = {"description": text} if (text := inspect.getdoc(named)) else {}
        self.schema = {"type": "function", "function": {"name": self.name, **description, "parameters": parameters}}

    def bound(self, arguments: str, function: Callable[..., Any]) -> Callable[[], Any]:
        """`function` with the model's arguments, validated. Those that the model left out take their defaults."""
        checked = self._arguments.model_validate_json(arguments.strip() or "{}")
        values = {one: getattr(checked, _FIELD + one.name) for one in self._parameters}
        positional = [value for one, value in values.items() if one.kind is one.POSITIONAL_ONLY]
        named = {
            one.name: value
            for one, value in values.items()
            if one.kind is not one.POSITIONAL_ONLY
            and (_FIELD + one.name in checked.model_fields_set or isinstance(one.default, pydantic.fields.FieldInfo))
        }
        return partial(function, *positional, **named)


class Toolbox:
    def __init__(self, tools: Iterable[Tool]) -> None:
        self._tools: dict[str, Tool] = {}
        for tool in tools:
            if self._tools.setdefault(tool.name, tool) is not tool:
                raise InputError(f"Two tools are named {tool.name}. Rename one.")
        self.schemas = [tool.schema for tool in self._tools.values()]
        self.schema_text = json.dumps(self.schemas, ensure_ascii=False) if self.schemas else ""

    def run(self, calls: Sequence[ToolCall], built_in: object) -> Steps[list[Message]]:
        """A result for each call. Whatever goes wrong is told to the model. `built_in` has this run's own tools."""
        results = yield Invoke([self._prepared(call, built_in) for call in calls])
        return [
            Message("tool", _as_text(result), name=call.name, tool_call_id=call.id)
            for call, result in zip(calls, results, strict=True)
        ]

    def is_built_in(self, name: str | None) -> bool:
        return name in self._tools and self._tools[name].built_in

    def _prepared(self, call: ToolCall, built_in: object) -> Callable[[], Any]:
        tool = self._tools.get(call.name)
        if tool is None:
            return partial(str, f"Error: there is no tool {call.name}. The tools are: {', '.join(self._tools)}.")
        try:
            return tool.bound(call.arguments, getattr(built_in, call.name) if tool.built_in else tool.function)
        except pydantic.ValidationError as error:
            return partial(str, f"Error: wrong arguments for {call.name}: {problems(error)}")


def _parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    fixed = function.keywords if isinstance(function, partial) else {}  # Not the model's to override.
    found = inspect.signature(function, eval_str=True).parameters.values()
    return [one for one in found if one.name not in fixed and one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)]


def _field(parameter: inspect.Parameter) -> tuple[Any, Any]:
    kind = Any if parameter.annotation is parameter.empty else parameter.annotation
    default = ... if parameter.default is parameter.empty else parameter.default
    return Annotated[kind, pydantic.Field(alias=parameter.name)], default


def _untitled(schema: dict[str, Any]) -> dict[str, Any]:
    """Without the titles that pydantic makes of names, which only cost tokens."""
    for part in (schema, *schema["properties"].values()):
        part.pop("title", None)
    return schema


def _as_text(result: object) -> str:
    if isinstance(result, Exception):
        result = f"Error: {type(result).__name__}: {result}"
    if not isinstance(result, str):
        try:
            result = pydantic_core.to_json(result, fallback=str).decode()
        except ValueError:
            result = repr(result)
    if len(result) > MAX_MESSAGE_CHARS:
        result = result[: MAX_MESSAGE_CHARS - 100] + "\n[... the rest is cut ...]"
    return storable(result)
