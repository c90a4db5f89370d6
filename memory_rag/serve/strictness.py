"""Refusing the parameters that FastAPI would ignore. With a mistyped `?user=`, a private upload would be shared."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator

from fastapi import Request
from fastapi.dependencies.models import Dependant

from memory_rag.errors import InputError


async def check_query(request: Request) -> None:
    given = (name for name, _ in request.query_params.multi_items())
    _check("query parameter", given, set(_query_names(request.scope["route"].dependant)))


async def check_form(request: Request) -> None:
    given = (name for name, _ in (await request.form()).multi_items())
    _check("form field", given, [field.alias for field in request.scope["route"].dependant.body_params])


def _query_names(dependant: Dependant) -> Iterator[str]:
    yield from (field.alias for field in dependant.query_params)
    for inner in dependant.dependencies:
        yield from _query_names(inner)


def _check(what: str, given: Iterable[str], known: Collection[str]) -> None:
    for name, count in Counter(given).items():
        if name not in known:
            way = f"This route takes: {', '.join(sorted(known)) or 'none'}"
            if what == "form field" and name == "user":
                way = "Name the user in the URL: ?user=NAME"
            raise InputError(f"There is no {what} {name[:80]!r}. {way}")
        if count > 1:
            raise InputError(f"The {what} {name!r} is given {count} times. Send one in each request.")
