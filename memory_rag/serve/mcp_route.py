"""MCP over streamable HTTP. Requests are stateless: each acts for its own token, and any replica can serve it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from fastapi import APIRouter, Response
from starlette.exceptions import HTTPException
from starlette.types import Receive, Scope, Send

from memory_rag.errors import missing_extra
from memory_rag.memory import Memory
from memory_rag.serve.dependencies import Groups, Store, User

if TYPE_CHECKING:
    from mcp.server.mcpserver import MCPServer

router = APIRouter(tags=["MCP"])


@router.post("/mcp", response_class=Response, responses={400: {"description": "In MCP's own form"}})
def mcp(memory: Store, user: User, groups: Groups) -> Response:
    """The tools of `memory-rag mcp`, for the token's user."""
    return _Answered(_server(memory, user, groups))


class _Answered(Response):
    def __init__(self, server: "MCPServer") -> None:
        super().__init__()
        self._server = server

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        from mcp.server.transport_security import TransportSecuritySettings

        guarded = TransportSecuritySettings(
            enable_dns_rebinding_protection=False
        )  # `Guard` has already checked the host and origin.
        self._server.streamable_http_app(json_response=True, stateless_http=True, transport_security=guarded)
        async with (manager := self._server.session_manager).run():
            await manager.handle_request(scope, receive, send)


def _server(memory: Memory, user: str | None, groups: Sequence[str]) -> "MCPServer":
    try:
        from memory_rag.serve.mcp_tools import create_server
    except ModuleNotFoundError:
        raise HTTPException(501, str(missing_extra("/mcp", "mcp"))) from None
    return create_server(memory, user, read_only=False, groups=groups)
