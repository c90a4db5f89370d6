"""A client's request to the Responses API, converted to a chat completion request."""

from typing import Any

from pydantic import ConfigDict, Field, ValidationError, model_validator

from memory_rag.errors import InputError
from memory_rag.serve.openai_shapes import CompletionRequest, OpenAIRequest
from memory_rag.serve.responses_tools import CALLS, RESULTS, Tools, as_call, result_of

Json = dict[str, Any]

_SAME = {"temperature", "top_p", "parallel_tool_calls", "stream", "store", "user", "safety_identifier"}
_WITH_TOOLS = ("additional_tools", "tool_search_output")


class ResponseRequest(OpenAIRequest):
    """What needs OpenAI's own servers, such as hosted tools and `conversation`, is refused."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    input: str | list[Json]
    instructions: str | None = None
    previous_response_id: str | None = Field(None, description="Of an answer that was stored in the same session.")
    tools: list[Json] | None = None
    tool_choice: str | Json | None = None
    parallel_tool_calls: bool | None = None
    text: Json | None = None
    reasoning: Json | None = None
    max_output_tokens: int | None = None
    temperature: float | None = None
    top_p: float | None = None
    metadata: dict[str, str] | None = Field(None, description="It is given back.")

    @model_validator(mode="before")
    @classmethod
    def _without_hints(cls, body: Any) -> Any:
        """Clients send these unasked, and no answer depends on them."""
        hints = ("include", "truncation", "stream_options", "service_tier", "prompt_cache_", "client_metadata")
        if not isinstance(body, dict):
            return body
        return {
            key: value
            for key, value in body.items()
            if key in cls.model_fields or (value and not key.startswith(hints))
        }

    @property
    def items(self) -> list[Json]:
        return [{"role": "user", "content": self.input}] if isinstance(self.input, str) else self.input

    def as_completion(self, earlier: list[Json], items: list[Json]) -> tuple[CompletionRequest, Tools]:
        """`earlier` are the messages of the previous responses, and `items` the input without references."""
        try:
            more = [tool for item in items if item.get("type") in _WITH_TOOLS for tool in item["tools"]]
            tools = Tools([*(self.tools or ()), *more])
            return CompletionRequest.model_validate(self._body(earlier, items, tools)), tools
        except ValidationError as error:
            cause = min(error.errors(), key=lambda problem: -len(problem["loc"]))
            raise InputError(f"The input cannot be passed on: {cause['loc'][-1]}: {cause['msg']}.") from None
        except (AttributeError, KeyError, TypeError) as error:
            raise InputError(
                f"An item, a tool or a format lacks a field, or has one of the wrong form: {error}"
            ) from None

    def _body(self, earlier: list[Json], items: list[Json], tools: Tools) -> Json:
        messages = [{"role": "system", "content": self.instructions}] if self.instructions else []
        messages += earlier
        for item in items:
            _add(messages, item)
        body = self.model_dump(include=_SAME) | {
            "messages": messages,
            "max_tokens": self.max_output_tokens,
            "reasoning_effort": (self.reasoning or {}).get("effort"),
            "verbosity": (self.text or {}).get("verbosity"),
            "tools": tools.functions() or None,
            "tool_choice": tools.choice(self.tool_choice) if isinstance(self.tool_choice, dict) else self.tool_choice,
        }
        if not body["tools"]:
            del body["tool_choice"], body["parallel_tool_calls"]
        form = (self.text or {}).get("format") or {"type": "text"}
        if not isinstance(form, dict) or not isinstance(kind := form.get("type"), str):
            raise InputError('text.format must be an object with a type, such as {"type": "json_object"}.')
        if kind != "text":
            form = {key: value for key, value in form.items() if key != "type"}
            body["response_format"] = {"type": kind} | ({kind: form} if form else {})
        return {key: value for key, value in body.items() if value is not None}


def _add(messages: list[Json], item: Json) -> None:
    match item.get("type", "message"):
        case "message":
            role = "system" if item["role"] == "developer" else item["role"]
            content = _content(item["content"])
            if role == "system" and [one["role"] for one in messages] == ["system"] and isinstance(content, str):
                messages[0]["content"] += f"\n\n{content}"  # Some chat templates refuse a second system message.
            else:
                messages.append({"role": role, "content": content})
        case kind if kind in CALLS:
            if not messages or messages[-1]["role"] != "assistant":
                messages.append({"role": "assistant", "content": None})
            messages[-1].setdefault("tool_calls", []).append(as_call(item))
        case kind if kind in RESULTS:
            if not any(call["id"] == item["call_id"] for message in messages for call in message.get("tool_calls", ())):
                raise InputError("Tool calls are not kept here. Send each function_call again, before its output.")
            messages.append({"role": "tool", "tool_call_id": item["call_id"], "content": _content(result_of(item))})
        case "agent_message":  # From one of Codex's agents to another.
            said = _content([part for part in item["content"] if part["type"] == "input_text"])
            messages.append({"role": "user", "content": f"<agent-message>\n{said}\n</agent-message>"})
        case "reasoning" | "additional_tools":
            pass
        case other:
            raise InputError(f"An input item of type {other!r:.80} cannot be passed on to a chat completion.")


def _content(content: str | list[Json]) -> str | list[Json]:
    parts = [{"type": "text", "text": content}] if isinstance(content, str) else list(map(_part, content))
    return "\n".join(part["text"] for part in parts) if all(part["type"] == "text" for part in parts) else parts


def _part(part: Json) -> Json:
    match part["type"]:
        case "input_text" | "output_text" | "text" | "refusal":
            return {"type": "text", "text": part.get("refusal") or part["text"]}
        case "input_image":
            return {
                "type": "image_url",
                "image_url": {"url": part["image_url"], "detail": part.get("detail") or "auto"},
            }
        case "input_file":
            return {"type": "file", "file": {key: part[key] for key in ("file_data", "filename") if key in part}}
    return part
