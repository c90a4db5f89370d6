"""Telling a language by its small words, and stemming by its rules. The lists and the stemmers are Snowball's."""

import functools
from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import tantivy

LATIN = ("german", "french", "spanish", "italian", "portuguese", "dutch", "swedish", "danish", "norwegian", "finnish")
"""Those that are told by their words. Greek, Russian and Arabic are told by their letters."""

ASKING = frozenset(
    """combien quand où comment pourquoi quoi lequel laquelle wann warum wer wen wem wessen wieso woher wohin
    cuándo dónde cómo cuál cuáles cuánto cuántos cuántas quién quiénes quando perché quale quali quanti onde quantos
    wanneer waar waarom welke hoeveel""".split()  # noqa: SIM905
)
"""Question words that the stop lists lack. They are rare in answers, and so would count for much."""


def of(words: Iterable[str], *, english: int) -> str | None:
    """The language that most of these lower-case words are stop words of, if more are than the `english` ones."""
    votes = Counter(language for word in words if len(word) < 9 for language in using(word) if language in LATIN)
    return next((language for language, count in votes.most_common(1) if count > english), None)


@functools.lru_cache(maxsize=100_000)
def using(word: str) -> tuple[str, ...]:
    """The languages, English apart, in which this is a stop word."""
    return tuple(language for language in (*LATIN, "russian") if not _analyzer("stopword", language).analyze(word))


def stem(language: str, word: str) -> str:
    return "".join(_analyzer("stemmer", language).analyze(word)) or word


@functools.cache
def _analyzer(kind: str, language: str) -> "tantivy.TextAnalyzer":
    import tantivy

    return tantivy.TextAnalyzerBuilder(tantivy.Tokenizer.raw()).filter(getattr(tantivy.Filter, kind)(language)).build()
