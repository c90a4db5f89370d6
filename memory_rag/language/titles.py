"""Special terms of the keyword index: for a document's name and title, and for the names that code defines."""

import functools
import re
from collections.abc import Iterable

import regex

from memory_rag.language import words
from memory_rag.text.chunking import Passage

IN_NAME, IN_TITLE = "@", "^"
"""Each marks a word. Its count is the number of words in that name or title."""

_LONGEST = 100
_DEFINED = re.compile(
    r"^[ \t]*(?:(?:async|export|default|pub|public|private|static|abstract|final) )*"
    r"(?:def|class|function|func|fn|fun|struct|interface|trait|enum|type|const|#define) (?:\([^)\n]*\) )?(\w+)"
    r"|^(\w+)(?:: [^=\n]+)? = ",
    re.MULTILINE,
)
_CAPITALISED = r"\p{Lu}[\p{L}\p{N}'’-]*"
_BETWEEN = r"(?:(?<=\b\p{L}{1,2})\.)? (?:(?:of|the|de|la|da|di|du|van|von|der|al) ){0,2}"
_NAME = regex.compile(f"{_CAPITALISED}(?:{_BETWEEN}{_CAPITALISED})*")
_ASIDE = re.compile(r"\s*\(.*\)\s*$")


def terms(name: str, first: Passage) -> dict[str, int]:
    """For a document of this name, which opens with this passage. "Alien (film)" is known as "Alien"."""
    line, *rest = first.text.split("\n\n", 1)
    title = first.location.heading or (line if rest and len(line) <= _LONGEST and "\n" not in line else "")
    found: dict[str, int] = {}
    for mark, text in ((IN_NAME, stem(name)), (IN_TITLE, _ASIDE.sub("", title.partition(" > ")[0]))):
        if own := words.query_terms(text):
            found |= {mark + term: len(own) for term in own} | {whole(own): 1}
    return found


def stem(name: str) -> str:
    """The words of a file's name, without its folders and its extension."""
    return re.sub(r"\.[A-Za-z]\w{0,4}$", "", name.rpartition("/")[2]).replace("_", " ")


def definitions(text: str) -> dict[str, int]:
    """A term for each function, class, type or constant that a passage of code defines."""
    return {definition(declared or assigned): 1 for declared, assigned in _DEFINED.findall(text)}


def definition(name: str) -> str:
    return "!" + name.casefold()[:_LONGEST]


def whole(name_terms: Iterable[str]) -> str:
    """The one term for a whole name or title."""
    return ("=" + "+".join(sorted(name_terms)))[:_LONGEST]


def names_in(text: str) -> list[tuple[str, ...]]:
    """Each run of capitalised words, such as "Ludwig van Beethoven", as its terms."""
    return list(filter(None, dict.fromkeys(map(_terms_of_name, _NAME.findall(text)))))


@functools.lru_cache(maxsize=10_000)
def _terms_of_name(name: str) -> tuple[str, ...]:
    return tuple(sorted(words.content_terms(name)))
