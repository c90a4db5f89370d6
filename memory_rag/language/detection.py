"""Whether a short text is English, and which of its words are only grammar in its language."""

import re

import regex

from memory_rag.language import snowball
from memory_rag.language.words import IS_UNSPACED, ONLY_ENGLISH, STOP_WORDS, content_terms, split, terms

# Snowball's lists lack these question words. They are rare in answers, so they would get a high weight.
_ASKING = frozenset(
    """combien quand où comment pourquoi quoi lequel laquelle wann warum wer wen wem wessen wieso woher wohin
    cuándo dónde cómo cuál cuáles cuánto cuántos cuántas quién quiénes quando perché quale quali quanti onde quantos
    wanneer waar waarom welke hoeveel""".split()  # noqa: SIM905
)
_ALSO_ENGLISH = frozenset(
    "bin come comment con dog door era hat men met mine sea son van war man plus ton pour sin den dove".split()  # noqa: SIM905
)
_PARTICLES = re.compile("[的了是在和吗呢有不这那什么]|में|यह|और|على|إلى|και|της|του|στο")
_NOT_LATIN = regex.compile(r"[\p{L}--\p{Latin}]", regex.V1)


def seems_english(text: str) -> bool:
    """One foreign-looking word does not suffice: "AI policy", "die cast" and "café hours" are English."""
    words = split(text[:2_000])
    foreign = sum(_foreignness(word, is_first=not at) for at, word in enumerate(words))
    return foreign <= max(1, sum(word.lower() in ONLY_ENGLISH for word in words))


def function_terms(text: str, *, is_english: bool) -> set[str]:
    """The terms of the words that carry no subject: "the" in English, "der" in German, "в" in Russian."""
    words = [word.casefold() for word in split(text[:2_000])]
    foreign = [] if is_english else [word for word in words if snowball.using(word) or word in _ASKING]
    short = [word for word in words if len(word) <= 2 and _NOT_LATIN.match(word) and not IS_UNSPACED.match(word)]
    return {*terms(" ".join([*foreign, *short, *_PARTICLES.findall(text)]))} | ({*terms(text)} - content_terms(text))


def _foreignness(word: str, *, is_first: bool) -> float:
    lower = word.casefold()
    if _NOT_LATIN.match(word):
        return 1.1 * ((len(word) + 1) // 2 if IS_UNSPACED.match(word) else len(word) > 1)
    is_name = not word.islower() and not (is_first and word.istitle())
    if len(word) < 2 or lower in STOP_WORDS or lower in _ALSO_ENGLISH or (is_name and word.isascii()):
        return 0
    if lower in _ASKING:
        return 2
    return 1 if (len(word) < 9 and snowball.using(lower)) or not (word.isascii() or word.isnumeric()) else 0
