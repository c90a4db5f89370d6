"""With no tokens, every caller is an admin."""

import ipaddress
import re
from collections.abc import Collection
from dataclasses import dataclass

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from memory_rag.serve import page
from memory_rag.serve.replies import response_for
from memory_rag.serve.tokens import ADMIN, Caller, Tokens

_OPEN_PATHS = ("/health", "/openapi.json", *page.PATHS)
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([^:\[\]]+))(?::\d+)?")


@dataclass(frozen=True, kw_only=True)
class Access:
    tokens: Tokens | None = None
    """Without any, every caller is an admin."""
    hosts: Collection[str] = ()
    """The names by which clients may call the server, besides localhost and its address."""
    origins: Collection[str] = ()
    """The web pages that may call it, besides its own."""
    max_body_bytes: int = 32_000_000
    queue: int = 100
    """How many requests may wait in each lane."""

    def allows_host(self, header: str) -> bool:
        """Stops DNS rebinding: a web page can point its own host name at this machine, but not an IP address."""
        found = _HOST.fullmatch(header.lower())
        name = found[1] or found[2] if found else ""
        try:
            return ipaddress.ip_address(name).is_loopback or self.tokens is not None
        except ValueError:
            return name == "localhost" or name in map(str.lower, self.hosts)

    def allows_origin(self, origin: str, host: str) -> bool:
        return origin in (f"http://{host}", f"https://{host}", *self.origins)


class Guard:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            headers = Headers(scope=scope)
            try:
                self._check_sender(headers)
                if scope["path"] not in _OPEN_PATHS:
                    scope.setdefault("state", {})["caller"] = self._caller(headers)
                self._check_size(int(headers.get("content-length", 0)))
                if "\n" in scope["path"]:  # The router would drop a trailing newline, and so pick another document.
                    raise HTTPException(400, "A name in a path must not hold a line break.")
            except HTTPException as refusal:
                await response_for(refusal)(scope, receive, send)
                return
        await self._app(scope, self._counted(receive), send)

    def _check_sender(self, headers: Headers) -> None:
        host, origin = headers.get("host", ""), headers.get("origin")
        if not self._access.allows_host(host):
            raise HTTPException(403, f"The Host {host!r:.100} is not allowed. Start the server with --allow-host.")
        if origin is not None and not self._access.allows_origin(origin, host):
            raise HTTPException(
                403, f"The Origin {origin!r:.100} is not allowed. Start the server with --allow-origin."
            )

    def _caller(self, headers: Headers) -> Caller:
        if self._access.tokens is None:
            return ADMIN
        scheme, _, token = headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and (caller := self._access.tokens.caller(token.strip())):
            return caller
        message = "The token is missing or wrong. Send the header Authorization: Bearer TOKEN."
        raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})

    def _check_size(self, size: int) -> None:
        if size > (limit := self._access.max_body_bytes):
            raise HTTPException(413, f"The body is over the limit of {limit:,} bytes, which --max-body-mb sets.")

    def _counted(self, receive: Receive) -> Receive:
        """A chunked body does not announce its size."""
        size = 0

        async def counted() -> Message:
            nonlocal size
            message = await receive()
            size += len(message.get("body", b""))
            self._check_size(size)
            return message

        return counted
