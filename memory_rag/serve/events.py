"""Server-sent events."""

import json
from collections.abc import AsyncGenerator
from typing import Any

from pydantic_core import to_jsonable_python
from starlette.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from memory_rag.errors import MemoryRagError
from memory_rag.serve.failures import described

DOCUMENTED: dict[int | str, dict[str, Any]] = {200: {"content": {"text/event-stream": {}}}}


def event(data: object, name: str | None = None) -> str:
    line = f"data: {json.dumps(data, default=to_jsonable_python)}\n\n"
    return f"event: {name}\n{line}" if name else line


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
