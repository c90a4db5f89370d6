"""The numbers, dates and names in a statement: what a model most often gets wrong, and what can be checked by rule."""

import re
from decimal import Decimal

from memory_rag.language.dates import MONTHS
from memory_rag.language.words import content_terms

_SMALL = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen
    seventeen eighteen nineteen""".split()  # noqa: SIM905
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety".split()  # noqa: SIM905
_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth".split()  # noqa: SIM905
_VALUES = {word: at for at, word in enumerate(_SMALL)} | {word: 10 * at for at, word in enumerate(_TENS, 2)}
_SCALES = {"dozen": 12, "hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9}
_ANY_WORD = "|".join(sorted([*_VALUES, *_SCALES], key=len, reverse=True))
_NUMBER = re.compile(
    rf"(?:\d+(?:[,’'\u202f]\d{{3}}\b)*(?:\.\d+)?|\b(?:{_ANY_WORD})\b)(?:[ -](?:{'|'.join(_SCALES)})\b"
    rf"|(?<=ty)[ -](?:{'|'.join(_SMALL[1:10])})\b|(?<=[dn])(?<!ten)(?<!een)(?<!ven)(?: and)? (?:{_ANY_WORD})\b)*"
)
_NAME = re.compile(r"(?<=[\w,;)] )[A-Z][\w'’-]+|\b[A-Z]\w+(?=['’]s)|\b[A-Z]{2,}\w*")
_NUMERIC_DATE = re.compile(r"\b\d{4}-(\d\d)-\d\d|\b(\d\d?)[/.](\d\d?)[/.]\d{2,4}\b")
_HOUR = re.compile(r"\b(\d\d):\d\d")


def unsupported(statement: str, evidence: str) -> bool:
    """Whether the statement has a number, a date or a name that the evidence lacks."""
    hours = {Decimal(int(hour) % 12) for hour in _HOUR.findall(evidence)}
    ordinals = {Decimal(at) for at, word in enumerate(_ORDINALS, 1) if word in evidence.lower()}
    months = {int(number) for found in _NUMERIC_DATE.findall(evidence) for number in found if number}
    months |= {at for at, month in enumerate(MONTHS, 1) if re.search(rf"\b{month[:3].title()}", evidence)}
    plain = {Decimal(digits) for digits in re.findall(r"\d{1,30}", evidence)}
    numbers = _numbers(evidence) | plain | hours | ordinals | {*map(Decimal, months)}
    names = content_terms(" ".join([evidence, *(month for at, month in enumerate(MONTHS, 1) if at in months)]))
    # "One" is more often a pronoun than a number, and the minutes of a full hour are often left out.
    stated = _numbers(
        re.sub(r"(?i)(?<![\w-])(?<!ty )one\b(?! (?:hundred|thousand|million|billion))|:00\b", "", statement)
    )
    return bool(
        stated - numbers
        or {term for term in content_terms(" ".join(_NAME.findall(statement))) if term.isalpha()} - names
    )


def _numbers(text: str) -> set[Decimal]:
    """Each by its value: "twenty-seven" is 27, and "1.5 million" is 1,500,000."""
    found = set()
    for number in _NUMBER.findall(text.lower()):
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
