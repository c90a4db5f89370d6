"""Turning text in any script into the terms that keyword search matches."""

import functools
import re
import unicodedata
from itertools import pairwise
from string import ascii_lowercase

import regex

from memory_rag.language import snowball

VERSION = 3  # Raising it rebuilds the keyword index.

_LONGEST = 64
_LATEST_SHORT_YEAR = 60  # "FY61" is 1961.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
LETTER = rf"[[\p{{L}}\p{{N}}\p{{M}}]--{_UNSPACED}]"
_SIGNED = r"[A-Za-z](?:#|\+\+)(?![A-Za-z])"  # C# and C++ are not C.
_WORD = rf"(?V1){_SIGNED}|[{_UNSPACED}--\p{{P}}]+|{LETTER}+(?:[_.\-]+{LETTER}+)*|\p{{Emoji_Presentation}}"
"""It is slow to compile, and ASCII text does not need it."""
_ASCII_WORD = re.compile(rf"{_SIGNED}|[A-Za-z0-9]+(?:[_.\-]+[A-Za-z0-9]+)*")
_GROUPED_NUMBER = re.compile(
    r"\b(?=[\dA-Z])(?:[A-Z]{2}\d\d(?:\s[A-Z\d]{4}){2,7}(?:\s[A-Z\d]{1,3}\b)?"  # An IBAN.
    r"|\d{1,3}(?:[,.'’]\d{3})+|\d{1,2}(?:,\d\d)+,\d{3}"  # Thousands, and lakhs.
    r"|\d{1,6}(?:(?:\)? |[-\xa0\u202f]| \()\d{2,8}){1,5})\b"  # A phone or card number, or thousands with spaces.
)
_THOUSANDS = re.compile(r"\b\d{1,3}(?:,\d{3})+\b(?!\.\d)")
_PERIOD = re.compile(r"(?:([qh][1-4])(?=fy|\d{4}))?(?:(fy|cy)(\d\d)|(fy|cy)?((?:19|20)\d\d))([qh][1-4])?")
_BY_A_DIGIT = re.compile(r"(?<=[a-z])_(?=\d)|(?<=\d)_(?=[a-z])")
IS_UNSPACED = regex.compile(_UNSPACED)
_IS_HAN = regex.compile(r"\p{Han}")
_JOINER = re.compile(r"[_.\-]+")
_HUMP = re.compile(r"(?<=[a-z]{2})(?=[A-Z][a-z])")
INVISIBLE = re.compile("[\xad\u200c\u200d\u2060\ufeff\u0640]")
_ACCENT = re.compile("[\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0670]")
_PLAIN = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "æ": "ae", "œ": "oe", "ı": "i"})
_STEMMERS = (("z", "english"), ("\u03ff", "greek"), ("\u04ff", "russian"), ("\u05ff", None), ("\u06ff", "arabic"))

STOP_WORDS = frozenset(
    """a about after again all also am an and any are as at be because been before being between both but by can could
    d did do does doing during each for from had has have having he her here hers herself him himself his how i if in
    into is it its itself just ll m me more most my myself no nor not now of on once only or other our ours out over
    own re s same she should so some such t than that the their theirs them then there these they this those through
    to too until up ve very was we were what when where which while who whom whose why will with would you your
    yours""".split()  # noqa: SIM905
)
_STOP = "~"
_ALSO_FOREIGN = frozenset(
    {"a", "also", "am", "an", "as", "d", "do", "in", "me", "no", "on", "s", "so", "t", "was", "will"}
)
ONLY_ENGLISH = STOP_WORDS - _ALSO_FOREIGN
# Left out are forms that are as often another word: "left", "led", "rose", "fed", "sat", and "found" for "founded".
IRREGULAR = """
    become became, begin began begun, blow blew blown, break broke broken, bring brought, build built, buy bought,
    catch caught, choose chose chosen, come came, deal dealt, dig dug, draw drew drawn, drink drank, drive drove driven,
    eat ate eaten, fall fell fallen, feel felt, fight fought, fly flew flown,
    forget forgot forgotten, freeze froze frozen, get got gotten, give gave given, go went gone, grow grew grown,
    hang hung, hear heard, hide hid hidden, hold held, keep kept, know knew known, learn learnt, lend lent, lose lost,
    make made, mean meant, meet met, pay paid, ride rode ridden, run ran, say said, see saw seen, seek sought,
    sell sold, send sent, shake shook shaken, show shown, sing sang sung, sleep slept, speak spoke spoken,
    spend spent, stand stood, steal stole stolen, swim swam swum, take took taken, teach taught, tell told,
    think thought, throw threw thrown, understand understood, wake woke woken, wear wore worn, win won,
    write wrote written,
    child children, foot feet, goose geese, knife knives, man men, mouse mice, shelf shelves, tooth teeth, wife wives,
    woman women
"""


def terms(text: str) -> list[str]:
    """The terms of a passage, in order. Stop words are marked, so that only a query of nothing else uses them."""
    found = [term for word in split(text) for term in (_cached if len(word) <= _LONGEST else _analyse)(word)]
    # A number that is written in groups is also found without its separators.
    return found + [re.sub(r"\W", "", number).lower() for number in _GROUPED_NUMBER.findall(text)]


def split(text: str) -> list[str]:
    """The words as they are written."""
    if text.isascii():
        return _ASCII_WORD.findall(text)
    return regex.findall(_WORD, INVISIBLE.sub("", unicodedata.normalize("NFKC", text)).replace("\u2010", "-"))


def indexed_terms(text: str) -> list[str]:
    """The terms, and for a passage in another language its name and each word's stem by that language's rules."""
    found = terms(text)
    if 5 * sum(term[0] == _STOP for term in found) > len(found) and text.isascii() and "~the" in found:
        return found
    written = [word.lower() for word in split(text) if word.isalpha() and len(word) <= _LONGEST]
    language = snowball.of(written, english=sum(word in ONLY_ENGLISH for word in written))
    return [*found, language_term(language), *(stem_in(language, word) for word in written)] if language else found


def language_term(language: str) -> str:
    return f"{language}/"


@functools.lru_cache(maxsize=100_000)
def stem_in(language: str, word: str) -> str:
    """Marked with its language, or the French "rate" would find the English "rat"."""
    return language_term(language) + bare(snowball.stem(language, word.lower()))


def query_terms(text: str) -> list[str]:
    """The distinct terms to search for. "12,500" is one number, so it does not look for 12 and 500."""
    found = list(dict.fromkeys(terms(_THOUSANDS.sub(lambda number: number[0].replace(",", ""), text))))
    return [term for term in found if not term.startswith(_STOP)] or found


def content_terms(text: str) -> set[str]:
    """The terms that are not stop words."""
    return {term for term in terms(text) if not term.startswith(_STOP)}


def is_distinctive(term: str) -> bool:
    """Whether a term is a code or is in a script other than Latin: what an English embedder cannot judge."""
    if term.startswith(_STOP):
        return False
    if term.isdigit():
        return len(term) > 4
    return not term.isalpha() or not term.isascii()


def _analyse(word: str) -> tuple[str, ...]:
    if IS_UNSPACED.match(word):
        # A Korean word of one syllable is written together with its particle.
        singles = word[0] if len(word) == 1 or "가" <= word[0] <= "힣" else _IS_HAN.findall(word)
        return (*singles, *(left + right for left, right in pairwise(word)))
    pieces = [hump for piece in _JOINER.split(word) for hump in _HUMP.split(piece)]
    parts = tuple(term for piece in pieces for term in _period(piece) or [stem(piece)])
    if len(pieces) == 1:
        return parts
    # An identifier is found whole and by its parts; "well-known" and "e.g" only by their parts.
    if "_" in word or any(character.isdigit() for character in word):
        whole = _BY_A_DIGIT.sub("", _JOINER.sub("_", word).casefold())  # "10-K" is "10K".
        return (*parts, re.sub(r"^v(?=\d+_\d)", "", whole)[:_LONGEST])
    return parts if _JOINER.search(word) else (*parts, stem(word))


_cached = functools.lru_cache(maxsize=200_000)(_analyse)


def _period(word: str) -> list[str]:
    """ "FY22" is "fiscal 2022", and "2023Q2" is "2023 Q2"."""
    if not (found := _PERIOD.fullmatch(word.lower())):
        return []
    before, short_kind, short, kind, year, after = found.groups()
    year = year or f"{19 if int(short) > _LATEST_SHORT_YEAR else 20}{short}"
    return list(filter(None, [before, "fiscal" * ("fy" in (kind, short_kind)), year, after]))


def bare(word: str) -> str:
    if word.isascii():
        return word
    return unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFD", word))).translate(_PLAIN) or word


def stem(word: str) -> str:
    word = bare(word.casefold()[:_LONGEST])
    if word in STOP_WORDS:
        return _STOP + word
    language = next((language for highest, language in _STEMMERS if word[0] <= highest), None)
    if language is None or not word.isalpha():
        return word
    return snowball.stem(language, word)


def forms(term: str) -> tuple[str, ...]:
    """The terms that count as this one, itself among them. A stemmer leaves "buy" and "bought" apart."""
    return _families().get(term, (term,))


@functools.cache
def _families() -> dict[str, tuple[str, ...]]:
    families = (tuple(dict.fromkeys(terms(family))) for family in IRREGULAR.split(","))
    return {term: family for family in families for term in family}


def one_edit_from(typed: str) -> set[str]:
    """The terms of the words that are one edit away. Only in a name is a letter replaced ("painting", "printing")."""
    word, edits = bare(typed.casefold()), list[str]()
    for at in range(1, len(word)):
        head, tail = word[:at], word[at:]
        edits += [head + tail[1:], head + tail[1:2] + tail[0] + tail[2:]]
        edits += [head + letter + tail[skip:] for letter in ascii_lowercase for skip in range(1 + typed[0].isupper())]
    is_plain = word.isascii() and word.isalpha() and STOP_WORDS.isdisjoint(edits)
    return set(snowball.stems("english", edits) if is_plain else map(stem, edits))
