"""Snowball's stop word lists and stemmers, which tantivy ships."""

import functools
from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import tantivy

LATIN = ("german", "french", "spanish", "italian", "portuguese", "dutch", "swedish", "danish", "norwegian", "finnish")
"""Those that are recognised by their stop words. Greek, Russian and Arabic are recognised by their letters."""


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


def stems(language: str, words: list[str]) -> list[str]:
    """Much quicker than one at a time."""
    return _analyzer("stemmer", language).analyze(" ".join(words))


@functools.cache
def _analyzer(kind: str, language: str) -> "tantivy.TextAnalyzer":
    import tantivy

    return (
        tantivy.TextAnalyzerBuilder(tantivy.Tokenizer.whitespace())
        .filter(getattr(tantivy.Filter, kind)(language))
        .build()
    )
