"""The period that an English question speaks of: "in May 2023", "on 8 May", "last week", "two months ago"."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta

Period = tuple[datetime, datetime]

MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday".split()  # noqa: SIM905
_NUMBERS = "one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905
_ROUGHLY = {"a": 1, "an": 1, "a couple of": 2, "couple of": 2, "a few": 3, "few": 3}
_DAYS = {"day": 1, "week": 7, "month": 30, "year": 365}
_DAY = timedelta(days=1)

_MONTH = "(?P<month>" + "|".join(f"{name[:3]}(?:{name[3:]})?" for name in MONTHS) + r"|sept)\b\.?"
_ORDINAL = r"(?P<day>\d{1,2})(?:st|nd|rd|th)?\b"
_YEAR = r"(?P<year>(?:19|20)\d\d)\b"
_COUNT = r"(?P<count>\d{1,3}|" + "|".join([*_NUMBERS, *sorted(_ROUGHLY, key=len, reverse=True)]) + ")"
_UNIT = "(?P<unit>day|week|month|year)"

_AHEAD = 10  # A number further past this year is not taken for a year.
_ALSO_WORDS = ("may", "march", "mar", "dec", "oct", "sep")
_BEFORE_A_DATE = re.compile(r"\b(?:on|since|by|from|until|till|before|after|for|of|the|dated|\w+day,?) $")
_UNIT_OF_MEASURE = re.compile(
    r"[.,x×]\d|[ -]?(?:%|(?:bit|byte|word|char|character|token|line|row|page|step|pixel|px|item|unit|piece|calorie"
    r"|dollar|euro|pound|mile|met(?:re|er)|km|kg|[kmg]b|[km]?hz|ms|second|minute|hour|day|year|iteration|people)s?\b)"
)


def find_period(text: str, now: datetime) -> tuple[Period | None, str]:
    """The half-open period that a text names, in the time zone of `now`, and the words that name it."""
    text, today = text.lower(), now.replace(hour=0, minute=0, second=0, microsecond=0)
    for pattern, meaning in _FORMS:
        for found in pattern.finditer(text):
            with suppress(ValueError, OverflowError):  # Such as 31 February.
                if _is_date(found, today):
                    return meaning(found.groupdict(), today), found[0]
    return None, ""


def _is_date(found: re.Match[str], today: datetime) -> bool:
    """False where the words are more likely a quantity or a verb: "in 2048 bits", "Windows 10 may crash"."""
    said, before, after = found.groupdict(), found.string[: found.start()], found.string[found.end() :]
    if not said.get("month"):
        return not said.get("year") or not (_UNIT_OF_MEASURE.match(after) or int(said["year"]) > today.year + _AHEAD)
    if said["month"] not in _ALSO_WORDS or said.get("year") or not said.get("day"):
        return True
    is_ordinal = not found[0].replace(said["month"], "").strip(" .").isdigit()
    return is_ordinal or bool(_BEFORE_A_DATE.search(before)) or not after.lstrip()[:1].isalnum()


def _calendar(said: dict[str, str], today: datetime) -> Period:
    """A day, month or year. Without a year, it is the latest one that has begun."""
    name = said.get("month") or "1"
    month = int(name) if name.isdigit() else [full[:3] for full in MONTHS].index(name[:3]) + 1
    day = int(said.get("day") or 1)
    year = int(said.get("year") or today.year - ((month, day) > (today.month, today.day)))
    start = today.replace(year=year, month=month, day=day)
    if said.get("day"):
        return start, start + _DAY
    return start, _months_on(start, 1 if said.get("month") else 12)


def _months_on(start: datetime, count: int) -> datetime:
    year, month = divmod(start.year * 12 + start.month - 1 + count, 12)
    return start.replace(year=year, month=month + 1, day=1)


def _count(said: dict[str, str]) -> int:
    word = said.get("count") or "a"
    return int(word) if word.isdigit() else _ROUGHLY.get(word) or _NUMBERS.index(word) + 1


def _ago(said: dict[str, str], today: datetime) -> Period:
    unit = _DAYS[said["unit"]] * _DAY
    then, slack = today - _count(said) * unit, unit // 2
    return then - slack, then + _DAY + slack


def _past(said: dict[str, str], today: datetime) -> Period:
    return today - _count(said) * _DAYS[said["unit"]] * _DAY, today + _DAY


def _this_or_last(said: dict[str, str], today: datetime) -> Period:
    back = int(said["which"] == "last")
    if said["unit"] == "week":
        start = today - (today.weekday() + 7 * back) * _DAY
        return start, start + 7 * _DAY
    months = 12 if said["unit"] == "year" else 1
    start = _months_on(today.replace(month=1, day=1) if months == 12 else today, -back * months)
    return start, _months_on(start, months)


def _weekday(said: dict[str, str], today: datetime) -> Period:
    weekend = said["weekday"] == "weekend"
    last_day = today - ((today.weekday() - (6 if weekend else _WEEKDAYS.index(said["weekday"]))) % 7 or 7) * _DAY
    return last_day - weekend * _DAY, last_day + _DAY


def _days_back(count: int) -> Callable[[dict[str, str], datetime], Period]:
    return lambda said, today: (today - count * _DAY, today - (count - 1) * _DAY)


_FORMS = [
    (re.compile(rf"\b{pattern}"), meaning)
    for pattern, meaning in (
        (r"(?P<year>\d{4})[-/](?P<month>\d\d)[-/](?P<day>\d\d)\b", _calendar),
        (rf"{_ORDINAL} (?:of )?{_MONTH}(?:,? ?{_YEAR})?", _calendar),
        (rf"{_MONTH} {_ORDINAL}(?:,? ?{_YEAR})?", _calendar),
        (rf"{_MONTH},? (?:of )?{_YEAR}", _calendar),
        (rf"(?:in|of|during|last|early|late|mid)[ -]{_MONTH}", _calendar),
        (rf"{_COUNT} {_UNIT}s? ago\b", _ago),
        (rf"(?:past|last) {_COUNT} {_UNIT}s\b", _past),
        (rf"(?:past|the last) {_UNIT}\b(?! (?:of|to|for)\b)", _past),
        (rf"(?:last|on|past) (?P<weekday>weekend|{'|'.join(_WEEKDAYS)})\b", _weekday),
        (r"(?P<which>this|last) (?P<unit>week|month|year)\b(?! of\b)", _this_or_last),
        (r"day before yesterday\b", _days_back(2)),
        (r"(?:yesterday|last night)\b", _days_back(1)),
        (r"(?:today|this morning)\b", _days_back(0)),
        (rf"(?:in|of|during|summer|winter|spring|autumn|fall) {_YEAR}", _calendar),
    )
]
