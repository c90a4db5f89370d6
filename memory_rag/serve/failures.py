"""Errors as JSON, in the form that OpenAI clients read."""

import json
from http import HTTPStatus
from typing import Any

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from memory_rag import errors
from memory_rag.models.chat_limits import is_overflow
from memory_rag.models.openai_client import RefusalError
from memory_rag.serve.tokens import ForbiddenError

_KINDS: tuple[tuple[type[Exception], int, str], ...] = (
    (ForbiddenError, 403, "forbidden"),
    (errors.NotFoundError, 404, "not_found"),
    (errors.InputError, 400, "invalid_request"),
    (errors.ContextWindowError, 400, "context_length_exceeded"),
    (errors.ModelError, 502, "model_failed"),
    (errors.EmbedderError, 503, "embedder_failed"),
    (errors.StoreError, 503, "store_failed"),
    (errors.MemoryRagError, 500, "internal_error"),
)
_CODES = {400: "invalid_request", 413: "too_large"}
_SHOWN_PROBLEMS = 5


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
        code = _CODES.get(status) or HTTPStatus(status).name.lower()
    elif isinstance(error, RequestValidationError):
        status, code, message = 400, "invalid_request", " ".join(map(_problem, error.errors()[:_SHOWN_PROBLEMS]))
    elif isinstance(error, RefusalError) and error.status in (400, 413, 422, 429):  # The client can act on these.
        status, message = 429 if error.status == 429 else 400, str(error)
        code = "context_length_exceeded" if is_overflow(error) else "model_refused"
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
