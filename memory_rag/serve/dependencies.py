"""What routes are handed (the store, the way to answer, the user), and the refusal of parameters that they lack.

FastAPI would ignore those: with a mistyped `?user=`, a private upload would be shared.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import Annotated

from fastapi import Depends, Query, Request
from fastapi.dependencies.models import Dependant
from fastapi.security import HTTPBearer

from memory_rag.errors import InputError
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


async def check_query(request: Request) -> None:
    sent = (name for name, _ in request.query_params.multi_items())
    _check("query parameter", sent, set(_query_names(request.scope["route"].dependant)))


async def check_form(request: Request) -> None:
    sent = (name for name, _ in (await request.form()).multi_items())
    _check("form field", sent, [field.alias for field in request.scope["route"].dependant.body_params])


def _query_names(dependant: Dependant) -> Iterator[str]:
    yield from (field.alias for field in dependant.query_params)
    for inner in dependant.dependencies:
        yield from _query_names(inner)


def _check(what: str, sent: Iterable[str], known: Collection[str]) -> None:
    for name, count in Counter(sent).items():
        if name not in known:
            way = f"This route takes: {', '.join(sorted(known)) or 'none'}"
            if what == "form field" and name == "user":
                way = "Name the user in the URL: ?user=NAME"
            raise InputError(f"There is no {what} {name[:80]!r}. {way}")
        if count > 1:
            raise InputError(f"The {what} {name!r} is given {count} times. Send one in each request.")
