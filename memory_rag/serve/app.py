"""The HTTP application."""

from importlib.metadata import version

from fastapi import Depends, FastAPI
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware

from memory_rag.errors import MemoryRagError
from memory_rag.memory import Memory
from memory_rag.serve import failures, memory_routes, openai_routes, session_routes
from memory_rag.serve.answering import Answering
from memory_rag.serve.guard import Access, Guard
from memory_rag.serve.strictness import check_query


def create_app(memory: Memory, access: Access, answering: Answering) -> FastAPI:
    app = FastAPI(
        title="memory-rag",
        summary="Memory for LLM agents: search, documents, facts, and chat with citations.",
        version=version("memory-rag"),
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        responses={code: {"model": failures.Failure, "description": "The cause"} for code in ("4XX", "5XX")},
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.memory, app.state.answering = memory, answering
    for routes in (memory_routes, session_routes, openai_routes):
        app.include_router(routes.router, dependencies=[Depends(check_query)])
    for kind in (MemoryRagError, HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(kind, failures.handle)
    app.add_middleware(Guard, access=access)
    if access.origins:  # Outside the guard, because a browser's preflight carries no token.
        app.add_middleware(CORSMiddleware, allow_origins=list(access.origins), allow_methods=["*"], allow_headers=["*"])
    return app
