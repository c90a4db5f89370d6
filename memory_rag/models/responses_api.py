"""Chat completions over OpenAI's Responses API: a request in its form, and its answer as a completion's."""

from collections.abc import Iterator, Mapping
from typing import Any

from memory_rag.errors import ModelError

Json = dict[str, Any]

VIA = "via responses"
"""The key that marks a chat completion's body as one to be sent this way."""

INCOMPLETE = "incomplete: "
"""Starts the finish reason of a response that ended early for a reason that chat completions have no name for."""

_RENAMED = {"max_tokens": "max_output_tokens", "max_completion_tokens": "max_output_tokens"}
_CHAT_ONLY = (VIA, "messages", "stream_options", "response_format", "reasoning_effort", "verbosity")
_ENDINGS = {"max_output_tokens": "length", "content_filter": "content_filter"}


def marked(body: Json) -> Json:
    """Nothing is kept on the server, so reasoning has to come back to be sent again with the tools' results."""
    return body | {VIA: True} | ({"include": ["reasoning.encrypted_content"]} if body.get("tools") else {})


def request(body: Json) -> Json:
    sent: Json = {"store": False}
    sent |= {_RENAMED.get(key, key): value for key, value in body.items() if key not in _CHAT_ONLY}
    sent["input"] = [item for message in body["messages"] for item in _items(message)]
    if tools := body.get("tools"):
        sent["tools"] = [{"type": "function", "strict": False} | tool["function"] for tool in tools]
    if isinstance(choice := body.get("tool_choice"), dict):
        sent["tool_choice"] = {"type": "function"} | choice["function"]
    if form := body.get("response_format"):
        sent["text"] = sent.get("text", {}) | {"format": {"type": form["type"]} | form.get("json_schema", {})}
    for old, group, key in (("reasoning_effort", "reasoning", "effort"), ("verbosity", "text", "verbosity")):
        if old in body:
            sent[group] = sent.get(group, {}) | {key: body[old]}
    return sent


def completion(response: Mapping[str, Any], *, with_text: bool = True) -> Json:
    """A whole response as one chunk."""
    if "output" not in response:
        return {}
    if response.get("status") == "failed":
        raise ModelError(f"The model failed: {(response.get('error') or {}).get('message')}")
    output, usage = response["output"], response.get("usage") or {}
    answers = (item for item in output if item["type"] == "message" and with_text and not _is_commentary(item))
    said = [part for item in answers for part in item["content"]]
    calls = [item for item in output if item["type"] == "function_call"]
    delta = {
        "content": "".join(part.get("text") or "" for part in said),
        "refusal": "".join(part.get("refusal") or "" for part in said),
        "reasoning_details": [item for item in output if item.get("encrypted_content") or _is_commentary(item)] or None,
        "tool_calls": [{"index": at, "id": call["call_id"], "function": call} for at, call in enumerate(calls)],
    }
    ending, status = "tool_calls" if calls else "stop", response.get("status") or "completed"
    if (reason := (response.get("incomplete_details") or {}).get("reason")) or status != "completed":
        ending = _ENDINGS.get(reason or "", f"{INCOMPLETE}{reason or status}")
    return {
        "choices": [{"delta": delta, "finish_reason": ending}],
        "usage": {"prompt_tokens": usage.get("input_tokens"), "completion_tokens": usage.get("output_tokens")},
    }


def chunk(commentary: set[object], event: Mapping[str, Any]) -> Json:
    """An event as a chunk. `commentary` collects the ids and places of the stream's items that are not the answer."""
    match event.get("type"):
        case "response.output_item.added" if _is_commentary(event["item"]):
            commentary.update({event["item"].get("id"), event.get("output_index")} - {None})
        case "response.output_text.delta" if commentary.isdisjoint((event.get("item_id"), event.get("output_index"))):
            return {"choices": [{"delta": {"content": event["delta"]}}]}
        case "response.refusal.delta":
            return {"choices": [{"delta": {"refusal": event["delta"]}}]}
        case "response.completed" | "response.incomplete" | "response.failed":
            return completion(event["response"], with_text=False)
        case "error":
            raise ModelError(f"The model failed: {event.get('message')}")
    return {}


def _is_commentary(item: Mapping[str, Any]) -> bool:
    """What a model says while it works. Like reasoning, it goes back to the server with the tools' results."""
    return item.get("type") == "message" and item.get("phase") == "commentary"


def _items(message: Json) -> Iterator[Json]:
    if message["role"] == "tool":
        yield {"type": "function_call_output", "call_id": message["tool_call_id"], "output": message["content"]}
        return
    yield from (item for item in message.get("reasoning_details", ()) if item.get("type") in ("reasoning", "message"))
    if content := message["content"]:
        yield {"role": message["role"], "content": content if isinstance(content, str) else list(map(_part, content))}
    for call in message.get("tool_calls", ()):
        yield {"type": "function_call", "call_id": call["id"], **call["function"]}


def _part(part: Json) -> Json:
    match part["type"]:
        case "text":
            return {"type": "input_text", "text": part["text"]}
        case "image_url":
            return {"type": "input_image", "image_url": part["image_url"]["url"], "detail": "auto"}
        case "file" if not (data := part["file"]["file_data"]).startswith("data:"):
            return {"type": "input_file", "file_url": data}
        case "file":
            return {"type": "input_file", **part["file"]}
    return part
