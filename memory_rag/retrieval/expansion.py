"""The indexed terms that count as each word of a query: its other forms, its stems, or its right spelling."""

from collections.abc import Sequence

from memory_rag.language import snowball, words
from memory_rag.retrieval.intent import Intent
from memory_rag.store.indexes.catalog import Catalog

Family = tuple[str, ...]

_SHORTEST_MISSPELT, _LONGEST_MISSPELT = 7, 30  # A shorter word is too often one letter from another real one.
_MOST_MISSPELT = 3


def families(catalogs: Sequence[Catalog], intent: Intent) -> dict[Family, float]:
    """For each word of the question, the terms that count as it, and its weight in messages."""

    def frequency(term: str) -> int:
        return sum(catalog.frequency(term) for catalog in catalogs)

    if not intent.terms:
        return {}
    languages = [language for language in snowball.LATIN if frequency(words.language_term(language))]
    question = intent.query.question
    ignored = question.function_terms if languages and intent.subject else frozenset()
    found_families, corrected = {}, 0
    for term, weight in {term: weight for term, weight in intent.terms.items() if term not in ignored}.items():
        word = question.spellings.get(term, "")
        family = (*words.forms(term), *(words.stem_in(language, word) for language in languages if word))
        may_be_misspelt = _SHORTEST_MISSPELT <= len(word) <= _LONGEST_MISSPELT and corrected < _MOST_MISSPELT
        if may_be_misspelt and not any(map(frequency, family)):
            corrected += 1
            close = sorted(filter(frequency, words.one_edit_from(word)))
            family = (term, *sorted(close, key=frequency)[-1:])
        found_families[family] = weight
    return found_families
