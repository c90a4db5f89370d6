"""Concurrency limits. Searches, writes and chats each have their own queue, called a lane."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Literal

from anyio.to_thread import current_default_thread_limiter
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from memory_rag.serve.replies import response_for

Kind = Literal["read", "write", "chat"]

_RUNNING: dict[Kind, int] = {"read": 16, "write": 8, "chat": 128}
_STARTING = _RUNNING | {"read": 2}
"""More searches at once would only contend for the GIL, and starve the thread that holds the write lock."""
_TICK_SECONDS, _TICKS = 0.01, 10
_THREADS = sum(_RUNNING.values()) + 8  # So that no lane can take the thread that /health needs.
_UNQUEUED = ("/health", "/metrics")
_READING = ("/search", "/context", "/why", "/check")
_RETRY_SECONDS = 2


class Lane:
    def __init__(self, width: int, starting: int) -> None:
        self.width, self._turns, self._starts = width, asyncio.Semaphore(width), asyncio.Semaphore(starting)
        self.requests = 0

    @property
    def waiting(self) -> int:
        return max(self.requests - self.width, 0)

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        self.requests += 1
        try:
            async with self._turns:
                await self._starts.acquire()
                ahead = asyncio.create_task(_head_start())
                ahead.add_done_callback(lambda _: self._starts.release())
                try:
                    yield
                finally:
                    ahead.cancel()
        finally:
            self.requests -= 1


async def _head_start() -> None:
    """Ends when a request has proved slow, or leaves the processor idle while it waits for a model or a database."""
    for _ in range(_TICKS):
        used = time.process_time()
        await asyncio.sleep(_TICK_SECONDS)
        if time.process_time() - used < _TICK_SECONDS / 2:
            return


def lanes() -> dict[Kind, Lane]:
    return {kind: Lane(width, _STARTING[kind]) for kind, width in _RUNNING.items()}


class Queue:
    def __init__(self, app: ASGIApp, lanes: dict[Kind, Lane], longest: int) -> None:
        self._app, self._lanes, self._longest = app, lanes, longest

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] in _UNQUEUED:
            await self._app(scope, receive, send)
            return
        current_default_thread_limiter().total_tokens = _THREADS
        lane = self._lanes[kind := _kind_of(scope["method"], scope["path"])]
        if lane.waiting >= self._longest:
            message = f"The server is busy: {lane.waiting} {kind}s are waiting, the limit that --queue sets. Try again."
            await response_for(HTTPException(503, message, {"Retry-After": str(_RETRY_SECONDS)}))(scope, receive, send)
            return
        async with lane.turn():
            await self._app(scope, receive, send)


def _kind_of(method: str, path: str) -> Kind:
    if method == "POST" and (
        path.startswith(("/v1/", "/mcp")) or (path.startswith("/sessions/") and path.endswith("/chat"))
    ):
        return "chat"
    return "read" if method in ("GET", "HEAD") or path in _READING else "write"
