"""English cues that a user's sentence corrects, adds to or takes back what is known of them."""

import re

from memory_rag.language.dates import MONTHS
from memory_rag.language.words import content_terms

_FORGET = re.compile(
    r"(?<!n't )(?<!not )(?<!never )(?<!\bi )(?<!always )\bforget\b|(?:not|n't|stop) remember"
    r"|\b(?:delete|erase|remove|wipe)\b.*\b(?:memory|records?|facts?|said|told|wrote|mentioned|know|stored|saved)\b"
)
_REMOVE = re.compile(r"\b(?:forget|delete|erase|remove|(?:not|n.t|stop) remember)", re.IGNORECASE)
_CHANGED = re.compile(
    r"(?:n['’]t|\bnot)\b(?! forget)|\b(?:no|never|now|any ?more|instead|actually|wrong|moved|changed|switched|new"
    r"|quit|left|sold|stopped|delete|erase|remove|gave up|used to|outgrew|outgrown)\b",
    re.IGNORECASE,
)
_ADDED = re.compile(r"\b(?:also|too|as well|another|second|in addition|additionally|besides)\b", re.IGNORECASE)
_RELATIVE_DATE = re.compile(r"\b(?:ago|since|yesterday|today|tomorrow|(?:last|next|this) \w+)\b", re.IGNORECASE)
_ISO_DATE = re.compile(r"\d{4}-\d\d(?:-\d\d)?")
_NAME_OR_NUMBER = re.compile(r"(?<=[^.!?\s]\s)[A-Z]\w+|\w*\d\w*")


def asks_to_forget(text: str) -> bool:
    """True of "Please forget my address", and not of "Don't forget my allergy" or "How do I remove a stain?"."""
    return bool(_FORGET.search(text.lower().replace("’", "'")))


def mentions_removal(text: str) -> bool:
    return bool(_REMOVE.search(text))


def tells_of_change(text: str) -> bool:
    return bool(_CHANGED.search(text))


def adds_another(text: str) -> bool:
    return bool(_ADDED.search(text))


def invented(fact: str, said: str, known: str, year: int) -> set[str]:
    """The terms of the names and numbers in a fact that are not `known`.

    If what was `said` in that `year` has a relative date such as "last May", the fact may spell that out.
    """
    if _RELATIVE_DATE.search(said):
        fact, known = (
            _ISO_DATE.sub("", fact),
            " ".join([known, *MONTHS, *map(str, [*range(year - 80, year + 5), *range(32)])]),
        )
    return content_terms(" ".join(_NAME_OR_NUMBER.findall(fact))) - content_terms(known)
