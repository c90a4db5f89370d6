"""The numbers, dates and names in a statement: what a model most often gets wrong, and what can be checked by rule."""

import re
from decimal import Decimal

from memory_rag.language.dates import MONTHS
from memory_rag.language.detection import seems_english
from memory_rag.language.words import content_terms

_SMALL = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen
    seventeen eighteen nineteen""".split()  # noqa: SIM905
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety".split()  # noqa: SIM905
_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth".split()  # noqa: SIM905
_VALUES = {word: at for at, word in enumerate(_SMALL)} | {word: 10 * at for at, word in enumerate(_TENS, 2)}
_SCALES = {"dozen": 12, "hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9}
_SHORT_SCALES = {"k": " thousand", "bn": " billion"}
_ANY_WORD = "|".join(sorted([*_VALUES, *_SCALES], key=len, reverse=True))
_NUMBER = re.compile(
    rf"(?:\d+(?:[,’'\u202f]\d{{3}}\b)*(?:\.\d+)?|\b(?:{_ANY_WORD})\b)(?:[ -](?:{'|'.join(_SCALES)})\b"
    rf"|(?<=ty)[ -](?:{'|'.join(_SMALL[1:10])})\b|(?<=[dn])(?<!ten)(?<!een)(?<!ven)(?: and)? (?:{_ANY_WORD})\b)*"
)
_NAME = re.compile(
    r"(?<=[\w,;)] )[A-Z][\w'’-]+|\b[A-Z]\w+(?=['’]s)|\b[A-Z]{2,}\w*"
    r"|\b[A-Z]\w+(?<!ly)(?= [A-Z]\w+ (?:is|will|can|must|(?!t?his)\w{2,}(?:s|ed))\b)"  # A full name as the subject.
)
_NO_NAME = content_terms("Mr Mrs Ms Dr Prof EUR USD GBP CHF JPY CAD AUD Euro Dollar PM OK")
_NUMERIC_DATE = re.compile(r"\b\d{4}-(\d\d)-(\d\d)|\b(\d\d?)[/.](\d\d?)[/.]\d{2,4}\b")
_MONTH = "|".join(month[:3].title() for month in MONTHS)
_WRITTEN_DATE = re.compile(rf"\b(\d\d?)(?:st|nd|rd|th|\.)?(?: of)? ({_MONTH})|\b({_MONTH})[a-z]*\.? (\d\d?)(?!\d)")
_HOUR = re.compile(r"\b(\d\d):\d\d")


def unsupported(statement: str, evidence: str) -> bool:
    """Whether the statement has a number, a date or a name that the evidence lacks."""
    terms, days = content_terms(evidence), _days(evidence)
    months = {month for month, _ in days}
    months |= {at for at, month in enumerate(MONTHS, 1) if re.search(rf"\b{month[:3].title()}", evidence)}
    terms |= content_terms(" ".join(month for at, month in enumerate(MONTHS, 1) if at in months))
    # The evidence is read in every way: by its groups of digits, without separators, and with a decimal comma.
    digits = re.findall(r"\d{1,30}", f"{evidence} {' '.join(terms)}")
    hours = [int(hour) % 12 for hour in _HOUR.findall(evidence)]
    numbers = _numbers(evidence) | _numbers(evidence.replace(",", ".")) | {*map(Decimal, [*digits, *hours, *months])}
    numbers |= _ordinals(evidence)
    # "One", "first" and "second" are often no numbers, and the minutes of a full hour are often left out.
    plain = re.sub(r"(?i)(?<![\w-])(?<!ty )one\b(?! (?:hundred|thousand|million|billion))|:00\b", "", statement)
    stated = _numbers(plain) | (_ordinals(statement) - {1, 2})
    names = content_terms(" ".join(_NAME.findall(statement))) - _NO_NAME if seems_english(statement) else set()
    is_other_day = days and not _days(_NUMERIC_DATE.sub("", statement)) <= days
    return bool(stated - numbers or is_other_day or {term for term in names if term.isalpha()} - terms)


def _days(text: str) -> set[tuple[int, int]]:
    """Each date's month and day. "3/4/2025" gives both readings."""
    found = {
        (_MONTH.split("|").index(month or other) + 1, int(day or after))
        for day, month, other, after in _WRITTEN_DATE.findall(text)
    }
    for month, day, first, second in _NUMERIC_DATE.findall(text):
        found |= {(int(month), int(day))} if month else {(int(first), int(second)), (int(second), int(first))}
    return found


def _ordinals(text: str) -> set[Decimal]:
    return {Decimal(at) for at, word in enumerate(_ORDINALS, 1) if re.search(rf"(?i)\b{word}\b(?![ -]part)", text)}


def _numbers(text: str) -> set[Decimal]:
    """Each by its value: "twenty-seven" is 27, and "1.5 million" is 1,500,000."""
    found = set()
    for number in _NUMBER.findall(re.sub(r"(?<=\d)(k|bn)\b", lambda unit: _SHORT_SCALES[unit[1]], text.lower())):
        total, group = Decimal(0), Decimal(0)
        for word in re.findall(r"[\d.]+|[a-z]+", re.sub(r"[,’'\u202f]| and", "", number)):
            if word not in _SCALES:
                group += Decimal(_VALUES.get(word, word))
            elif _SCALES[word] < 1000:
                group = (group or Decimal(1)) * _SCALES[word]
            else:
                total, group = total + (group or Decimal(1)) * _SCALES[word], Decimal(0)
        found.add(total + group)
    return found
