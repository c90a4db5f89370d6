"""How a passage is shown to a model or a person."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime, tzinfo

from memory_rag.records import Citation, Hit, Location, content_hash

_LOOKS_LIKE_A_LABEL = re.compile(r"(?<![^\n\r\v\f\x85\u2028\u2029])([ \t]*)(\[\d+\])")
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class Remark(Hit):
    """Something that the user said of themself. A profile holds dozens, so each is shown on one line."""


class Upcoming(Hit):
    """A fact whose time is still to come."""


def fact_hit(uid: str | None, source: str, text: str, time: datetime, group: str | None = None) -> Hit:
    place = Location(end=len(text), time=time)
    return Hit(text=text, source=source, location=place, kind="fact", id=uid, group=group, hash=content_hash(text))


def label(hit: Hit | Citation) -> str:
    """One line that says what a passage is and where it comes from."""
    if hit.kind == "fact":
        whose = "about the user" if hit.group is None else f"of the group {hit.group}"
        what = (
            f"fact {whose}, not yet in force until the day given"
            if isinstance(hit, Upcoming)
            else f"current fact {whose}"
        )
    elif hit.kind == "message":
        what = f"{'summary of' if getattr(hit, 'role', None) == 'summary' else 'said in'} conversation {hit.source}"
    else:
        what = hit.source
    place = str(hit.location)
    return " ".join((f"{what} ({place})" if place else what).split())


def numbered(number: int, hit: Hit) -> str:
    """A passage under its `[number] label` line. Its own text cannot pose as another passage's label."""
    if isinstance(hit, Remark):
        return f"[{number}] User, {hit.location}: {' '.join(hit.text.split())}"
    body = f"{hit.table_header}\n{hit.text}" if hit.table_header else hit.text
    return f"[{number}] {label(hit)}\n" + _LOOKS_LIKE_A_LABEL.sub(r"\1\\\2", body)


def printable(text: str) -> str:
    """`text` with terminal escapes and direction overrides spelled out, so that they cannot act."""
    return _CONTROLS.sub(lambda found: found[0].encode("unicode_escape").decode(), text.replace("\r\n", "\n"))


def listed(passages: Iterable[tuple[int, Hit]]) -> str:
    return "\n\n".join(numbered(number, hit) for number, hit in passages)


def in_zone(moment: datetime | None, zone: tzinfo | None) -> datetime | None:
    """The time on a reader's clock. Midnight in UTC stands for a whole day, which is the same day everywhere."""
    if moment is None or zone == UTC or (moment.timestamp() % 86_400 == 0) or not 1 < moment.year < 9999:
        return moment
    return moment.astimezone(zone)
