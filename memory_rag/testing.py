"""A scripted chat model for your own tests. It sits behind the real OpenAI client, and needs no network.

>>> from memory_rag import Agent
>>> model = ScriptedModel("Hello, Alex.")
>>> Agent("any-name", client=model.client).run("I am Alex.").text
'Hello, Alex.'
>>> model.requests[0]["messages"][-1]
{'role': 'user', 'content': 'I am Alex.'}
"""

import json
import re
import threading
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import httpx2
import pydantic

from memory_rag.chat.wire import to_openai
from memory_rag.messages import Message, ToolCall
from memory_rag.models.openai_client import in_process

__all__ = ["ScriptedModel", "failure", "tool_call"]

_Response: TypeAlias = str | dict[str, Any] | pydantic.BaseModel | ToolCall | Sequence[ToolCall] | httpx2.Response
Line: TypeAlias = _Response | Callable[[dict[str, Any]], _Response]


def tool_call(name: str, /, **arguments: Any) -> ToolCall:
    """A line of a script in which the model calls a tool. A list of them is a parallel call."""
    return ToolCall(id=f"call_{uuid.uuid4().hex[:12]}", name=name, arguments=json.dumps(arguments))


def failure(message: str, *, status: int = 500, **fields: Any) -> httpx2.Response:
    """A line of a script in which the server answers with an error. `fields` are such as `code` and `param`."""
    return httpx2.Response(status, json={"error": {"message": message, **fields}})


class ScriptedModel:
    """Answers each chat request with the next line of its script, streamed if the request asks for that.

    A line is text, a dict or pydantic model (sent as JSON), tool calls, a `failure`, a raw `httpx2.Response`, or a
    function from the request's body to one of those. After the last comes `default`, or else an error.
    """

    def __init__(self, *script: Line, default: Line | None = None, context_length: int = 128_000) -> None:
        self.requests: list[dict[str, Any]] = []
        """The body of every chat request so far."""
        self.client, self.async_client = in_process(self._respond)
        self._script = deque(script)
        self._default = failure("The script has no more lines.", status=400) if default is None else default
        self._context_length = context_length
        self._lock = threading.Lock()

    def _respond(self, request: httpx2.Request) -> httpx2.Response:
        if request.url.path.endswith("/models"):
            listed = {"id": "scripted", "object": "model", "context_length": self._context_length}
            return httpx2.Response(200, json={"object": "list", "data": [listed]})
        body = json.loads(request.content)
        with self._lock:
            self.requests.append(body)
            line = self._script.popleft() if self._script else self._default
        answer = line(body) if callable(line) else line
        if isinstance(answer, httpx2.Response):
            return answer
        if isinstance(answer, str | dict | pydantic.BaseModel):
            message, reason = to_openai(Message("assistant", answer)), "stop"
        else:
            calls = [answer] if isinstance(answer, ToolCall) else list(answer)
            message, reason = to_openai(Message("assistant", tool_calls=calls)) | {"content": None}, "tool_calls"
        envelope = {"id": "scripted", "created": 0, "model": body["model"]}
        if not body.get("stream"):
            choice = {"index": 0, "message": message, "finish_reason": reason}
            return httpx2.Response(200, json=envelope | {"object": "chat.completion", "choices": [choice]})
        chunks = [envelope | {"object": "chat.completion.chunk", "choices": [one]} for one in _deltas(message, reason)]
        events = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks) + "data: [DONE]\n\n"
        return httpx2.Response(200, text=events, headers={"content-type": "text/event-stream"})


def _deltas(message: dict[str, Any], reason: str) -> Iterator[dict[str, Any]]:
    yield {"index": 0, "delta": {"role": "assistant"}}
    for word in re.findall(r"\s*\S+|\s+", message["content"] or ""):
        yield {"index": 0, "delta": {"content": word}}
    for index, call in enumerate(message.get("tool_calls", ())):
        yield {"index": 0, "delta": {"tool_calls": [{"index": index, **call}]}}
    yield {"index": 0, "delta": {}, "finish_reason": reason}
