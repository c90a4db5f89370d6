"""The period that a question speaks of: "in May 2023", "last week", "between February and April", "ayer".

Date libraries find points, not periods, and take such words as "10 may", "mar" and "a-t-on" for dates.
"""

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

_TRANSLATED = {  # From Spanish, French, German and Chinese. The longer goes first.
    "day before yesterday": r"\b(?:anteayer|antes de ayer|avant-hier|vorgestern)\b|前天",
    "yesterday": r"\b(?:ayer|anoche|hier|gestern)\b|昨[天晚日]",
    "last week": r"\b(?:semana (?:pasada|anterior)|semaine (?:derni[èe]re|pass[ée]e)"
    r"|(?:letzte|vorige|vergangene)[nr]? woche)\b|(?<!上)上个?(?:周|週|星期|礼拜)",
    "last month": r"\b(?:mes pasado|mois dernier|(?:letzte|vorige|vergangene)[nr]? monat)\b|(?<!上)上个月",
}
_GERMAN = re.compile(
    r"\b(?:ist|sind|ich|wir|nicht|und|was|wie|wo|das|der|die|kann|gibt)\b"
)  # There "hier" means "here".
_RANGE = re.compile(
    r"\b(?:between (?P<first>[\w ,/-]{1,30}?) and|from (?P<start>[\w ,/-]{1,30}?) (?:to|until|till|through)) "
    r"(?P<last>.{1,30})"
)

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
    for english, pattern in _TRANSLATED.items():
        if (foreign := re.search(pattern, text)) and not (foreign[0] == "hier" and _GERMAN.search(text)):
            return _single(english, today)[0], foreign[0]
    return next(filter(None, (_range(found, today) for found in _RANGE.finditer(text))), None) or _single(text, today)


def is_translated(words: str) -> bool:
    """Whether the words that name a period are not English."""
    return any(re.fullmatch(pattern, words) for pattern in _TRANSLATED.values())


def _range(found: re.Match[str], today: datetime) -> tuple[Period, str] | None:
    """From the start of one date to the end of another. The first is the latest that begins before the second."""
    first = found["first"] or found["start"]
    last, last_words = _single(f"in {found['last']}", today)
    if not last or not f"in {found['last']}".startswith((last_words, f"in {last_words}")):
        return None
    if re.fullmatch(rf"(?:the )?{_ORDINAL}", first) and last[1] - last[0] == _DAY:  # "between 3 and 9 May"
        first = f"{first.removeprefix('the ')} {MONTHS[last[0].month - 1]} {last[0].year}"
    is_relative = _single(f"in {first}", today)[1].removeprefix("in ").startswith(("last", "this", "yesterday"))
    start, words = _single(f"in {first}", today if is_relative or "ago" in first else last[0])
    if not start or start[0] >= last[1] or words.removeprefix("in ") != first.strip(", "):
        return None
    return (start[0], last[1]), found[0][: found.start("last") - found.start()] + last_words.removeprefix("in ")


def _single(text: str, today: datetime) -> tuple[Period | None, str]:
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
