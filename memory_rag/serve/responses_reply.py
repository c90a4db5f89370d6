"""A chat completion, whole or in chunks, as a response of the Responses API and the events that lead to it."""

import itertools
import json
import time
import uuid
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import aclosing
from typing import Any

from memory_rag.errors import MemoryRagError
from memory_rag.models.chat_assembly import Assembler
from memory_rag.serve.replies import described, event
from memory_rag.serve.responses_history import message_id
from memory_rag.serve.responses_request import ResponseRequest
from memory_rag.serve.responses_tools import Tools

Json = dict[str, Any]

_OURS = ("citations", "unmatched", "warnings")
_ECHOED = {"instructions", "metadata", "temperature", "top_p", "max_output_tokens", "previous_response_id"}
_STREAMED = {  # For each kind of call: the field that arrives in events, and their name.
    "function_call": ("arguments", "function_call_arguments"),
    "custom_tool_call": ("input", "custom_tool_call_input"),
}
_CUT_SHORT = {"length": "max_output_tokens", "content_filter": "content_filter", None: None}


class Reply:
    def __init__(self, request: ResponseRequest, model: str, tools: Tools, keep: Callable[[list[Json]], None]) -> None:
        """`keep` is given the output items, before the client can refer to them."""
        self.id, self._tools, self._keep = f"resp_{uuid.uuid4().hex}", tools, keep
        self._message_id = message_id(self.id)
        self._assembler, self._numbers = Assembler(), itertools.count()
        self._response: Json = request.model_dump(include=_ECHOED) | {
            "id": self.id,
            "object": "response",
            "created_at": int(time.time()),
            "model": model,
            "status": "in_progress",
            "output": [],
            "error": None,
            "incomplete_details": None,
            "tools": request.tools or [],
            "tool_choice": request.tool_choice or "auto",
            "parallel_tool_calls": request.parallel_tool_calls is not False,
        }

    def whole(self, completion: Json) -> Json:
        self._take(completion)
        return self._finished()

    async def events(self, chunks: AsyncGenerator[str, None]) -> AsyncGenerator[str, None]:
        """Nothing is sent before the model's first chunk, so that a refusal still gets its own status."""
        async with aclosing(chunks):
            first, is_open = self._take(json.loads(await anext(chunks))), False
            for name in ("created", "in_progress"):
                yield self._event(name, response=self._response)
            try:
                async for text in self._texts(first, chunks):
                    yield "".join(self._opening() if not is_open else ()) + self._event(
                        "output_text.delta", delta=text, **self._in_text
                    )
                    is_open = True
            except MemoryRagError as error:
                cause = described(error)[1]["error"] | {"code": "server_error"}
                yield self._event("failed", response=self._response | {"status": "failed", "error": cause})
                return
        yield "".join(self._closing(self._finished(), is_open))

    @property
    def _in_text(self) -> Json:
        return {"item_id": self._message_id, "output_index": 0, "content_index": 0, "logprobs": []}

    async def _texts(self, first: str, chunks: AsyncGenerator[str, None]) -> AsyncGenerator[str, None]:
        if first:
            yield first
        async for chunk in chunks:
            if text := self._take(json.loads(chunk)):
                yield text
        if rest := self._assembler.rest():
            yield rest

    def _take(self, chunk: Json) -> str:
        self._response |= {key: chunk[key] for key in _OURS if key in chunk}
        return self._assembler.add(chunk)

    def _finished(self) -> Json:
        done = self._assembler.completion()
        calls = list(map(self._tools.item, done.tool_calls))
        self._keep(output := [self._message([_text(done.text)], "completed")] * bool(done.text or not calls) + calls)
        left_out = [f"The tool {kind} was left out: it runs only on OpenAI's servers." for kind in self._tools.left_out]
        spent, cut_short = (done.input_tokens or 0, done.output_tokens or 0), done.finish_reason in _CUT_SHORT
        return self._response | {
            "status": "incomplete" if cut_short else "completed",
            "incomplete_details": {"reason": _CUT_SHORT[done.finish_reason]} if cut_short else None,
            "output": output,
            "warnings": self._response.get("warnings", []) + left_out,
            "usage": {
                "input_tokens": spent[0],
                "output_tokens": spent[1],
                "total_tokens": sum(spent),
                "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
                "output_tokens_details": {"reasoning_tokens": 0},
            },
        }

    def _opening(self) -> Iterator[str]:
        yield self._event("output_item.added", output_index=0, item=self._message([], "in_progress"))
        yield self._event("content_part.added", part=_text(""), **self._in_text)

    def _closing(self, response: Json, is_open: bool) -> Iterator[str]:
        for at, item in enumerate(response["output"]):
            if item["type"] == "message":
                yield from () if is_open else self._opening()
                yield self._event("output_text.done", text=item["content"][0]["text"], **self._in_text)
                yield self._event("content_part.done", part=item["content"][0], **self._in_text)
            elif item["type"] in _STREAMED:
                place, (key, name) = {"item_id": item["id"], "output_index": at}, _STREAMED[item["type"]]
                yield self._event("output_item.added", output_index=at, item=item | {key: "", "status": "in_progress"})
                yield self._event(f"{name}.delta", delta=item[key], **place)
                yield self._event(f"{name}.done", name=item["name"], **{key: item[key]}, **place)
            else:
                yield self._event("output_item.added", output_index=at, item=item | {"status": "in_progress"})
            yield self._event("output_item.done", output_index=at, item=item)
        yield self._event(response["status"], response=response)

    def _message(self, content: list[Json], status: str) -> Json:
        return {"type": "message", "id": self._message_id, "role": "assistant", "status": status, "content": content}

    def _event(self, name: str, /, **fields: Any) -> str:
        return event({"type": f"response.{name}", "sequence_number": next(self._numbers), **fields}, f"response.{name}")


def _text(text: str) -> Json:
    return {"type": "output_text", "text": text, "annotations": [], "logprobs": []}
