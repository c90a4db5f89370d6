"""What routes are handed (the store, the way to answer, the user), and the refusal of parameters that they lack.

FastAPI would ignore those: with a mistyped `?user=`, a private upload would be shared.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import Annotated, Any

from fastapi import Depends, Query, Request
from fastapi.dependencies.models import Dependant
from fastapi.security import HTTPBearer

from memory_rag.errors import InputError
from memory_rag.memory import Memory
from memory_rag.serve.answering import Answering
from memory_rag.serve.tokens import ADMIN, Caller, ForbiddenError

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


async def _groups(
    caller: Who, groups: Annotated[list[str] | None, Query(description="By default, those of the token.")] = None
) -> list[str]:
    return caller.reading(groups or ())


async def _owner(
    caller: Who,
    user: Annotated[str | None, Query(description="Whom an admin acts for.")] = None,
    group: Annotated[str | None, Query(description="The group whose it is, in place of a user.")] = None,
) -> dict[str, Any]:
    if group is None:
        return {"user": caller.acting_for(user)}
    return {"user": user, "group": caller.reading([group])[0]}


Groups = Annotated[list[str], Depends(_groups)]
Owner = Annotated[dict[str, Any], Depends(_owner)]
"""The arguments that say whose a document or a fact is."""
Whose = Annotated[str | None, Query(description="Among documents with one name: shared, user:NAME or group:NAME.")]


def only_admin(caller: Who) -> None:
    if caller != ADMIN:
        raise ForbiddenError("This reaches beyond one user's data, so it needs an admin's token.")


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
        if count > 1 and name != "groups":
            raise InputError(f"The {what} {name!r} is given {count} times. Send one in each request.")
