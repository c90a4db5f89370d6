"""Structured output: asking a model for JSON, and finding it in what comes back."""

import json
import re
from typing import Generic, TypeVar

import pydantic

from memory_rag.errors import InputError, ModelError

Model = TypeVar("Model", bound=pydantic.BaseModel)

_THINKING = re.compile(r"<think>.*?(?:</think>|\Z)", re.DOTALL)
_FENCED = re.compile(r"```(?:json)?\s*(.*)```", re.DOTALL | re.IGNORECASE)
_OPENING = re.compile(r'\{\s*["}]|\[\s*\{')


class OutputFormat(Generic[Model]):
    """A pydantic model as the shape of an answer."""

    def __init__(self, model: type[Model]) -> None:
        if not (isinstance(model, type) and issubclass(model, pydantic.BaseModel)):
            raise InputError(f"output_type must be a subclass of pydantic.BaseModel, not {model!r:.80}.")
        try:
            schema = model.model_json_schema()
        except pydantic.PydanticUserError:
            raise InputError(f"The output_type {model.__name__} has a field that JSON cannot hold.") from None
        self._model = model
        name = re.sub(r"[^A-Za-z0-9_-]", "_", model.__name__)[:64]
        self.response_format = {"type": "json_schema", "json_schema": {"name": name, "schema": schema}}
        # Not every server enforces a schema, and some refuse JSON mode unless the prompt says "JSON".
        self.instruction = f"Answer with only JSON that fits this schema: {json.dumps(schema, ensure_ascii=False)}"

    def parse(self, answer: str) -> Model:
        """The model in `answer`, which may wrap its JSON in a code fence or in words."""
        try:
            return self._model.model_validate_json(json_in(answer))
        except pydantic.ValidationError as error:
            raise ModelError(f"The model's answer is not a valid {self._model.__name__}: {problems(error)}") from None


def json_in(answer: str) -> str:
    """The first JSON value in `answer`. If that one is cut off, a whole one inside it is never taken in its place."""
    thoughtless = _THINKING.sub("", answer).strip()
    fenced = _FENCED.search(thoughtless)
    for text in (answer.strip(), fenced[1].strip() if fenced else thoughtless):
        if (end := _json_end(text)) == len(text):
            return text
    opening = _OPENING.search(text)
    text = text[opening.start() :] if opening else text
    end = _json_end(text)
    return text[:end]


def _json_end(text: str) -> int | None:
    try:
        return json.JSONDecoder().raw_decode(text)[1]
    except (ValueError, RecursionError):
        return None


def problems(error: pydantic.ValidationError) -> str:
    """The first few errors on one line, without the values at fault."""
    found = [(".".join(map(str, one["loc"])), one["msg"]) for one in error.errors()[:5]]
    return "; ".join(f"{place}: {message}" if place else message for place, message in found) + "."
