"""Responses that are not a plain body: errors, in the form that OpenAI clients read, and server-sent events."""

import asyncio
import json
from collections.abc import AsyncGenerator, Coroutine
from http import HTTPStatus
from typing import Any, TypeVar

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from pydantic_core import to_jsonable_python
from starlette.exceptions import HTTPException
from starlette.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from memory_rag import errors
from memory_rag.errors import MemoryRagError
from memory_rag.models.openai_client import RefusalError
from memory_rag.serve.tokens import ForbiddenError

Result = TypeVar("Result")

_KINDS: tuple[tuple[type[Exception], int, str], ...] = (
    (ForbiddenError, 403, "forbidden"),
    (errors.NotFoundError, 404, "not_found"),
    (errors.OutOfDateError, 409, "out_of_date"),
    (errors.InputError, 400, "invalid_request"),
    (errors.ContextWindowError, 400, "context_length_exceeded"),
    (errors.ModelError, 502, "model_failed"),
    (errors.EmbedderError, 503, "embedder_failed"),
    (errors.StoreError, 503, "store_failed"),
    (errors.MemoryRagError, 500, "internal_error"),
)
_CODES = {400: "invalid_request", 413: "too_large", 503: "busy"}
_NO_ROUTE = "There is no such route. /docs lists them, and OpenAI's are under /v1."
_SHOWN_PROBLEMS = 5

DOCUMENTED: dict[int | str, dict[str, Any]] = {200: {"content": {"text/event-stream": {}}}}


class Cause(BaseModel):
    message: str
    code: str


class Failure(BaseModel):
    error: Cause


def described(error: Exception) -> tuple[int, dict[str, Any]]:
    """The status and the body for an error. What we did not foresee is for the log, and not for a client."""
    status, code, message = 500, "internal_error", "The server failed. Its log has the cause."
    if isinstance(error, HTTPException):
        status, message = error.status_code, str(error.detail)
        message = _NO_ROUTE if message == "Not Found" else message
        code = _CODES.get(status) or HTTPStatus(status).name.lower()
    elif isinstance(error, RequestValidationError):
        status, code, message = 400, "invalid_request", " ".join(map(_problem, error.errors()[:_SHOWN_PROBLEMS]))
    elif isinstance(error, RefusalError) and error.status in (400, 413, 422, 429):  # The client can act on these.
        status, message = 429 if error.status == 429 else 400, str(error)
        code = "model_refused"
    elif kind := next((kind for kind in _KINDS if isinstance(error, kind[0])), None):
        status, code, message = kind[1], kind[2], str(error)
    return status, {"error": {"message": message, "code": code}}


def response_for(error: Exception) -> Response:
    status, body = described(error)
    # ASCII, because a message may quote a lone surrogate, which UTF-8 cannot carry.
    return Response(json.dumps(body), status, getattr(error, "headers", None), "application/json")


async def handle(_: Request, error: Exception) -> Response:
    return response_for(error)


def _problem(problem: dict[str, Any]) -> str:
    if isinstance(problem.get("input"), bytes):
        return "The body must be JSON, sent with Content-Type: application/json."
    return f"{'.'.join(map(str, problem['loc']))[:200]}: {problem['msg'].removeprefix('Value error, ').rstrip('.')}."


def as_json(data: object) -> str:
    return json.dumps(data, default=to_jsonable_python)


def event(data: object, name: str | None = None) -> str:
    return event_of(as_json(data), name)


def event_of(text: str, name: str | None = None) -> str:
    line = f"data: {text}\n\n"
    return f"event: {name}\n{line}" if name else line


async def while_connected(request: Request, work: Coroutine[Any, Any, Result]) -> Result:
    """Wait for `work`, and cancel it if the caller hangs up: a model would go on writing, and charging, for nobody."""
    task = asyncio.create_task(work)
    hung_up = asyncio.ensure_future(request.receive())  # The body has been read, so only a disconnect can come.
    try:
        await asyncio.wait([task, hung_up], return_when=asyncio.FIRST_COMPLETED)
        if not task.done():
            raise HTTPException(408, "The caller hung up.")
        return task.result()
    finally:
        task.cancel()
        hung_up.cancel()


class EventStream(StreamingResponse):
    """Closes its source when the client leaves, which stops the model and stores nothing."""

    def __init__(self, first: str, rest: AsyncGenerator[str, None]) -> None:
        self._rest = rest
        headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
        super().__init__(self._all(first), media_type="text/event-stream", headers=headers)

    @classmethod
    async def of(cls, events: AsyncGenerator[str, None]) -> "EventStream":
        """Waits for the first event, so that a failure before it still gets its own status."""
        return cls(await anext(events), events)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:
            await self._rest.aclose()

    async def _all(self, first: str) -> AsyncGenerator[str, None]:
        yield first
        try:
            async for one in self._rest:
                yield one
        except MemoryRagError as error:
            yield event(described(error)[1], "error")
