"""The HTTP application, and serving it on a port until a signal comes."""

import ipaddress
import signal
import socket
import sys
from importlib.metadata import version

import uvicorn
from fastapi import Depends, FastAPI
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp

from memory_rag.errors import InputError, MemoryRagError
from memory_rag.memory import Memory, backend_of
from memory_rag.serve import (
    document_routes,
    library_routes,
    load,
    mcp_route,
    metrics,
    openai_routes,
    page,
    people_routes,
    replies,
    search_routes,
    session_routes,
)
from memory_rag.serve.answering import Answering
from memory_rag.serve.dependencies import check_query
from memory_rag.serve.guard import Access, Guard
from memory_rag.serve.tokens import VARIABLE

_GRACE_SECONDS = 20
_SWITCH_SECONDS = 0.0002
_KEEP_ALIVE_SECONDS = 75  # Longer than clients and proxies keep an idle connection, so that they close it first.


def create_app(memory: Memory, access: Access, answering: Answering) -> FastAPI:
    app = FastAPI(
        title="memory-rag",
        summary="Memory for LLM agents: search, documents, facts, and chat with citations.",
        version=version("memory-rag"),
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        responses={code: {"model": replies.Failure, "description": "The cause"} for code in ("4XX", "5XX")},
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    lanes = load.lanes()
    app.state.memory, app.state.answering, app.state.tokens = memory, answering, access.tokens
    app.state.metrics = metrics.Metrics(backend_of(memory), lanes)
    app.include_router(page.router)
    for routes in (
        search_routes,
        document_routes,
        library_routes,
        people_routes,
        session_routes,
        openai_routes,
        mcp_route,
        metrics,
    ):
        app.include_router(routes.router, dependencies=[Depends(check_query)])
    for kind in (MemoryRagError, HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(kind, replies.handle)
    app.add_middleware(load.Queue, lanes=lanes, longest=access.queue)
    app.add_middleware(Guard, access=access)
    app.add_middleware(metrics.Counted, metrics=app.state.metrics)
    if access.origins:  # Outside the guard, because a browser's preflight carries no token.
        app.add_middleware(CORSMiddleware, allow_origins=list(access.origins), allow_methods=["*"], allow_headers=["*"])
    return app


def listen(host: str, port: int, access: Access) -> socket.socket:
    """A listening socket. Without tokens, only this machine may reach it."""
    try:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if access.tokens is None and (access.hosts or not ipaddress.ip_address(address[0]).is_loopback):
            raise InputError(
                f"Other machines could reach the server as {next(iter(access.hosts), host)}, so it needs tokens. "
                f"Give --tokens FILE, or set {VARIABLE}."
            )
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot listen on {host}, port {port}: {cause}. Give another --host or --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def server_for(app: ASGIApp) -> uvicorn.Server:
    # A search lets go of the GIL hundreds of times. At the default, a busy thread keeps it for 5 ms each time.
    sys.setswitchinterval(_SWITCH_SECONDS)
    # There is no access log: paths and queries hold the names of users and their documents.
    return uvicorn.Server(
        uvicorn.Config(
            app,
            log_level="warning",
            access_log=False,
            server_header=False,
            ws="none",
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=_GRACE_SECONDS,
        )
    )


def stop_on_signals(server: uvicorn.Server) -> None:
    """Uvicorn raises the signal again once it has stopped, which would end the process before the store closes."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, server.handle_exit)
