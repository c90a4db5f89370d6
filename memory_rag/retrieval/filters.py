"""The meaning of `where=` and `sources=`."""

import functools
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from datetime import date
from typing import Any, NamedTuple

from memory_rag.checks import storable
from memory_rag.errors import InputError

SOURCE_NAME = "source\0"
"""The key of a `Condition` that tests the name of the source, and not its metadata."""

_COMPARISONS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}
_DAY, _DAY_OR_YEAR = re.compile(r"\d{4}-\d\d-\d\d"), re.compile(r"\d{4}(?:-\d\d){0,2}")
_OPERATORS = (*_COMPARISONS, "$eq", "$ne", "$in", "$nin")


class Condition(NamedTuple):
    key: str
    wanted: Sequence[Any] | Callable[[Any], bool]
    """The values that pass, or a test for them."""
    negated: bool = False


def conditions(where: object) -> tuple[Condition, ...]:
    if not isinstance(where, Mapping | None):
        raise InputError(f'where must be a dict such as {{"team": "ops"}}, not {type(where).__name__}.')
    found = []
    for key, value in (where or {}).items():
        if isinstance(value, Condition):  # One of our own.
            found.append(value)
            continue
        if not isinstance(key, str) or key.startswith("$"):
            raise InputError(f"The where key {key!r} cannot be used: keys are text, and those with $ are reserved.")
        if storable(key) != key:
            raise InputError(f"The where key {key!r:.80} must not hold a NUL or a lone surrogate.")
        operations = value if isinstance(value, Mapping) else {"$in": value}
        if not operations or any(name not in _OPERATORS for name in operations):
            raise InputError(f"where[{key!r}] takes a value, a list, or the operators {', '.join(_OPERATORS)}.")
        found += [_condition(key, name, operand) for name, operand in operations.items()]
    return tuple(found)


def _condition(key: str, name: str, operand: object) -> Condition:
    if name in _COMPARISONS:
        bound = operand.isoformat() if isinstance(operand, date) else operand
        if isinstance(bound, bool) or not isinstance(bound, str | int | float):
            raise InputError(f"where[{key!r}]: {name} takes a number, a date or text, not {operand!r:.40}.")
        return Condition(key, functools.partial(_compares, _COMPARISONS[name], bound))
    values = list(operand) if isinstance(operand, list | tuple | set | frozenset) else [operand]
    if not all(isinstance(item, str | int | float | None) for item in values):
        raise InputError(f"where[{key!r}] must be a value or a list of values.")
    return Condition(key, values, negated=name in ("$ne", "$nin"))


def _compares(comparison: Callable[[Any, Any], bool], bound: str | float, value: object) -> bool:
    """Numbers compare with numbers, and text, such as an ISO date, with text."""
    alike = isinstance(value, str) if isinstance(bound, str) else type(value) in (int, float)
    if isinstance(value, str) and _DAY.match(value) and _DAY_OR_YEAR.fullmatch(str(bound)):
        return comparison(value[: len(str(bound))], str(bound))  # A year or a day takes in all that lies within it.
    return alike and comparison(value, bound)


@functools.lru_cache(maxsize=64)
def name_test(patterns: tuple[str, ...]) -> Callable[[str], bool]:
    """Whether a source is one of these names, lies in one of these folders, or matches as in .gitignore."""
    from pathspec import GitIgnoreSpec

    typed = [pattern.replace("\\", "/").removeprefix("./") for pattern in patterns]
    try:
        spec = GitIgnoreSpec.from_lines(pattern.casefold() for pattern in typed)
    except ValueError as error:
        raise InputError(f"sources holds a pattern that cannot be read: {error}") from None
    folders = tuple(f"{pattern.rstrip('/')}/" for pattern in typed)
    negates = any(pattern.startswith("!") for pattern in typed)

    @functools.lru_cache(maxsize=100_000)
    def test(name: str) -> bool:
        # "Report [final].pdf" is no pattern for itself.
        return name in patterns or (not negates and name.startswith(folders)) or spec.match_file(name.casefold())

    return test
