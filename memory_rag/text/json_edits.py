"""Adding to and removing from a JSON text, so that all the rest of it stays as it was written."""

import json
import re
from collections.abc import Sequence
from typing import NamedTuple

Path = Sequence[str | int]

_SPACE = re.compile(r"\s*")
_DECODER = json.JSONDecoder()


class _Member(NamedTuple):
    key: str | int
    start: int
    value: int
    end: int


def added(text: str, path: Path, key: str | None, value: object) -> str:
    """`text` with a last member in the object at `path` or, with no `key`, in the list there."""
    opening = _start(text, path)
    members, closing = _members(text, opening)
    newline = "\r\n" if "\r\n" in text else "\n"
    step = found[1] if (found := re.search(r"\n([ \t]+)", text)) else "  "
    member = (f"{json.dumps(key)}: " if key else "") + json.dumps(value, ensure_ascii=False)
    if members:
        gap = text[opening + 1 : members[0].start] or " "
        return f"{text[: members[-1].end]},{gap}{member}{text[members[-1].end :]}"
    margin = newline + step * len(path)
    return f"{text[: opening + 1]}{margin}{step}{member}{margin}{text[closing:]}"


def removed(text: str, path: Path) -> str:
    """`text` without the member at `path`. It undoes `added`."""
    opening = _start(text, path[:-1])
    members, closing = _members(text, opening)
    at = max(at for at, member in enumerate(members) if member.key == path[-1])
    if at:
        return text[: members[at - 1].end] + text[members[at].end :]
    return text[: members[0].start] + text[members[1].start :] if members[1:] else text[: opening + 1] + text[closing:]


def _start(text: str, path: Path) -> int:
    at = _skip(text, 0)
    for key in path:
        at = [member.value for member in _members(text, at)[0] if member.key == key][-1]
    return at


def _members(text: str, opening: int) -> tuple[list[_Member], int]:
    """The members of the object or list that opens here, and where it closes."""
    members, at = list[_Member](), _skip(text, opening + 1)
    while text[at] not in "}]":
        key, value = len(members), at
        if text[opening] == "{":
            key, colon = _DECODER.raw_decode(text, at)
            value = _skip(text, _skip(text, colon) + 1)
        members.append(_Member(key, at, value, _DECODER.raw_decode(text, value)[1]))
        at = _skip(text, members[-1].end)
        at = _skip(text, at + 1) if text[at] == "," else at
    return members, at


def _skip(text: str, at: int) -> int:
    return space.end() if (space := _SPACE.match(text, at)) else at
