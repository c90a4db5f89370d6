"""Finding a phrase in a text."""

import re
import unicodedata
from collections.abc import Callable

import regex

from memory_rag.language.boilerplate import is_small_talk
from memory_rag.language.sentences import sentence_spans
from memory_rag.language.words import INVISIBLE, IRREGULAR, LETTER, bare, content_terms, split, stem

# "I have a dog" is not stated by "I have a dog walker".
_CLAUSE_END = r"[^\w\s'’\-]|\s*$|\s*\n|\s+[^\w\s]|\s+(?:and|but|so|because|though|btw|now|too|y|et|und)\b"
_ENDS = " .!。！"
_GAP = r"[\s_*\-\u2010-\u2015]+"  # What may stand between the words of a phrase.


def phrase_pattern(phrase: str) -> re.Pattern[str]:
    """Matches the phrase in any letter case and with any white space between its words."""
    return re.compile(r"\s+".join(map(re.escape, phrase.split())), re.IGNORECASE)


def statement_pattern(statement: str) -> regex.Pattern[str]:
    """Matches a statement or any telling sentence of it, as a whole clause in any case, with the mark that ends it."""
    each = [statement[start:stop] for start, stop in sentence_spans(statement, chat=True)]
    telling = [one for one in each if len(split(one)) > 1 and content_terms(one) and not is_small_talk(one)]
    bodies = (
        r"\s+".join(re.sub("['’]", "['’]?", regex.escape(word)) for word in one.rstrip(_ENDS).split() or [one])
        for one in [statement.strip(), *telling]
    )
    return regex.compile(
        f"(?<!{LETTER})(?:{'|'.join(bodies)})(?={_CLAUSE_END})[{_ENDS[1:]}]*", regex.V1 | regex.IGNORECASE
    )


def phrase_finder(phrase: str) -> Callable[[str], bool]:
    """Tells whether a text holds the phrase as whole words, whatever their case, accents and grammatical ending.

    "divorce" is in "Divorced" and "Jose" in "José", but "art" is not in "party".
    """

    def folded(text: str) -> str:
        return bare(INVISIBLE.sub("", unicodedata.normalize("NFKC", text)).casefold().replace("’", "'"))

    *first, last = regex.split(rf"(?<={LETTER}){_GAP}(?={LETTER})", folded(phrase).strip() or phrase, flags=regex.V1)
    endings = "|".join(map(regex.escape, _inflections(last, is_name=not phrase.split()[-1].islower())))
    body = "".join(regex.escape(word) + _GAP for word in first) + f"(?:{endings})"
    opens, closes = (bool(regex.match(LETTER, edge, regex.V1)) for edge in ([*first, last][0][0], last[-1]))
    pattern = regex.compile(f"(?<!{LETTER})" * opens + body.replace(r"\ ", r"\s+") + f"(?!{LETTER})" * closes, regex.V1)
    return lambda text: bool(pattern.search(folded(text)))


def _inflections(word: str, *, is_name: bool) -> set[str]:
    """A word's other English forms. A name is not shortened, since Williams is not William."""
    if not (word.isalpha() and word.isascii()):
        return {word, f"{word}s"}
    bases = {word, *([f"{word[:-3]}y"] if word.endswith("ies") else [])}
    if not is_name:
        roots = {word.removesuffix(ending) for ending in ("s", "es", "ed", "ing") if word.endswith(ending)}
        bases |= {base for root in roots for base in (root, f"{root}e") if len(base) > 2 and stem(base) == stem(word)}
        bases |= {form for family in IRREGULAR.split(",") if word in family.split() for form in family.split()}
    found = set(bases)
    for base in bases:
        root = f"{base[:-1]}i" if base.endswith("y") else base.removesuffix("e")
        found |= {f"{base}s", *([f"{root}es"] if base.endswith(("y", "s", "x", "z", "ch", "sh", "to")) else [])}
        if len(base) > 4:  # With an ending, a short word is often another: "car" and "cared".
            found |= {f"{root}ed", f"{base.removesuffix('e')}ing", f"{base}ed"}
    return found
