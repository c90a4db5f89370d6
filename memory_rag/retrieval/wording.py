"""The indexed terms that count as each word of a query: its other forms, its stems, or its right spelling."""

from collections.abc import Iterator, Sequence
from string import ascii_lowercase

from memory_rag.retrieval.intent import Intent
from memory_rag.store.indexes.catalog import Catalog
from memory_rag.text import languages, words

Family = tuple[str, ...]

_SHORTEST_MISSPELT, _LONGEST_MISSPELT = 7, 30  # A shorter word is too often one letter from another real one.
_MOST_MISSPELT = 3


def families(catalogs: Sequence[Catalog], intent: Intent) -> dict[Family, float]:
    """Each with its weight in messages."""

    def held(term: str) -> int:
        return sum(catalog.terms.frequency(catalog, term) for catalog in catalogs)

    if not intent.terms:
        return {}
    spoken = [language for language in languages.LATIN if held(words.language_term(language))]
    written = {
        found[0]: word for word in words.split(intent.query.text) if word.isalpha() and (found := words.terms(word))
    }
    idle = words.function_terms(intent.query.text) if spoken and intent.subject else set()
    found_families, corrected = {}, 0
    for term, weight in {term: weight for term, weight in intent.terms.items() if term not in idle}.items():
        word = written.get(term, "")
        family = (*words.forms(term), *(words.stem_in(language, word) for language in spoken if word))
        may_be_misspelt = _SHORTEST_MISSPELT <= len(word) <= _LONGEST_MISSPELT and corrected < _MOST_MISSPELT
        if may_be_misspelt and not any(map(held, family)):
            corrected += 1
            close = sorted(filter(held, {*_respelt(word)}))
            family = (term, *sorted(close, key=held)[-1:])
        found_families[family] = weight
    return found_families


def _respelt(typed: str) -> Iterator[str]:
    """The terms of the words that are one slip away. Only a name may have a wrong letter: "painting", "printing"."""
    word = words.bare(typed.casefold())
    for at in range(1, len(word)):
        head, tail = word[:at], word[at:]
        slips = [head + tail[1:], head + tail[1:2] + tail[0] + tail[2:]]
        slips += [head + letter + tail[skip:] for letter in ascii_lowercase for skip in range(1 + typed[0].isupper())]
        yield from map(words.stem, slips)
