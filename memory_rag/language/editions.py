"""Telling from their names which documents are editions of one another, and which is the newer."""

import functools
import re
from typing import NamedTuple

_OLD = r"old|older|archived?|archives|deprecated|superseded|obsolete|outdated|previous|legacy|backups?|bak"
_OLD_FOLDER = re.compile(rf"(?:^|/)[\W_\d]*(?:zz?[ _-])?(?:{_OLD})(?:[ _-](?:versions?|files|docs|\d+))?[\W_]*/")
_MARKER = re.compile(
    rf"(?<![a-z\d])(?:(?P<old>{_OLD})|new|final|current|latest"
    r"|(?:fy)?(?P<date>(?:19|20)\d\d(?:[-_.]\d\d){0,2})|(?:v|version ?|rev ?)(?P<version>\d+(?:\.\d+)*))(?![a-z\d])"
)


class Edition(NamedTuple):
    work: str
    """The name without its extension and its marks of an edition."""
    is_archived: bool
    """It lies in a folder such as OLD/, so any document outside may replace it."""
    rank: tuple[bool, tuple[int, ...], tuple[int, ...]]
    """Higher for a newer one: whether it is not called old, its date, and its version."""

    def replaces(self, other: "Edition") -> bool:
        if self.is_archived != other.is_archived:
            return other.is_archived
        is_comparable = self.rank[0] != other.rank[0] or [*map(bool, self.rank)] == [*map(bool, other.rank)]
        return self.work == other.work != "" and is_comparable and self.rank > other.rank


@functools.lru_cache(maxsize=10_000)
def edition_of(name: str) -> Edition:
    path = re.sub(r"\.[a-z]\w{0,4}$", "", name.casefold())
    marks = [found.groupdict() for found in _MARKER.finditer(path)]
    date, version = (
        tuple(map(int, re.findall(r"\d+", " ".join(one[key] or "" for one in marks)))) for key in ("date", "version")
    )
    folder, _, file = _MARKER.sub("", path).rpartition("/")
    work = " ".join(re.findall(r"[^\W_]+", f"{folder} {file}")) if re.search(r"[^\W_]", file) else ""
    return Edition(work, bool(_OLD_FOLDER.search(path)), (not any(one["old"] for one in marks), date, version))
