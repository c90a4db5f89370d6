"""Lines that are there for form's sake, and answer no question."""

import re

from memory_rag.language.words import content_terms

_HEADER = re.compile(r"^(?:From|To|Cc|Bcc|Reply-To|Date|Sent|Subject|Message-ID|Attachments?): ", re.MULTILINE)
_ADDRESSED = re.compile(r"^(?:From|To): .*@|^Subject: ", re.MULTILINE)
_GREETING = re.compile(
    r"(?:hello|hi|hey|dear|good (?:morning|afternoon|evening)|greetings|(?:many )?thanks|thank you|cheers|sincerely"
    r"|yours|(?:best|kind|warm)(?: regards| wishes)?(?=\W*$|,)|regards|sent from my)\b",
    re.IGNORECASE,
)
_SMALL_TALK = content_terms(
    """hi hello hey dear everyone folks good great lovely morning afternoon evening weekend hope trust well fine going
    finds message help quick silly question ask please thanks thank advance much many sorry bother apologies apologise
    apologize delay late slow reply response nice holiday break enjoyed patience look forward hearing soon"""
)


def is_mail_header(line: str, passage: str) -> bool:
    """A "Date:" line is one only beside other headers."""
    return bool(_HEADER.match(line) and _ADDRESSED.search(passage) and len(_HEADER.findall(passage)) > 1)


def is_signature(paragraph: str, *, after_closing: bool) -> bool:
    """A name on its own, or after a closing such as "Best regards," any short line that is no sentence."""
    words = paragraph.split()
    is_name = len(words) <= 4 and all(word.istitle() and word.isalpha() for word in words)
    return is_name or (after_closing and len(words) <= 8 and not paragraph.endswith((".", "!", "?")))


def is_small_talk(sentence: str) -> bool:
    """It has nothing but the words of politeness: "I hope you are all doing well", "Can you help me?"."""
    terms = content_terms(sentence)
    return bool(terms) and terms <= _SMALL_TALK


def is_greeting(paragraph: str) -> bool:
    """A salutation or a closing, with no more than a name after it. So is any short line that ends with a comma."""
    opening = _GREETING.match(paragraph)
    rest = paragraph[opening.end() :] if opening else paragraph
    return bool(opening or paragraph.endswith(",")) and len(content_terms(rest)) <= 2 and not re.search(r"\d", rest)
