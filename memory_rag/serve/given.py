"""What routes are given: the store, the way to answer, and the user of the request."""

from typing import Annotated

from fastapi import Depends, Query, Request
from fastapi.security import HTTPBearer

from memory_rag.memory import Memory
from memory_rag.serve.answering import Answering
from memory_rag.serve.tokens import Caller

_BEARER = HTTPBearer(auto_error=False)  # Only for the OpenAPI document: the guard has checked the token.


async def _memory(request: Request) -> Memory:
    memory: Memory = request.app.state.memory
    return memory


async def _answering(request: Request) -> Answering:
    answering: Answering = request.app.state.answering
    return answering


async def _caller(request: Request, _: Annotated[object, Depends(_BEARER)]) -> Caller:
    caller: Caller = request.state.caller
    return caller


Store = Annotated[Memory, Depends(_memory)]
How = Annotated[Answering, Depends(_answering)]
Who = Annotated[Caller, Depends(_caller)]


async def _user(
    caller: Who, user: Annotated[str | None, Query(description="Whom an admin acts for.")] = None
) -> str | None:
    return caller.acting_for(user)


User = Annotated[str | None, Depends(_user)]
