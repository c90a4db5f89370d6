"""Finding the sources and phrases that a person wrote down in what was stored."""

import functools
import logging
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from memory_rag.errors import InputError
from memory_rag.evaluate.datasets.dataset import Expectation, Question, Span, Target, on_page
from memory_rag.memory import Memory

_LOOKALIKES = {char: f"[{group}]" for group in ("'‘’", '"“”„', "-–—‑") for char in group}
_WARNINGS = 5

log = logging.getLogger(__name__)


class _Text(NamedTuple):
    source: str
    part: str | None
    text: str


def with_evidence(memory: Memory, questions: Sequence[Question]) -> list[Question]:
    """The questions with targets and spans. What is not there counts as a miss: a file may have failed to load."""
    finder = _Finder(memory)
    done = [finder.resolved(one, one.expectation) if one.expectation else one for one in questions]
    if finder.absent and not finder.found_any:
        raise InputError(
            f"None of the expected evidence is in the documents. Is it the right folder? {finder.absent[0]}"
        )
    for message in finder.absent[:_WARNINGS]:
        log.warning("%s It counts as a miss.", message)
    if len(finder.absent) > _WARNINGS:
        log.warning("%d more sources or phrases are not in the documents.", len(finder.absent) - _WARNINGS)
    return done


class _Finder:
    def __init__(self, memory: Memory) -> None:
        self.absent: list[str] = []
        self.found_any = False
        self._texts = functools.cache(functools.partial(_texts, memory))

    def resolved(self, question: Question, expected: Expectation) -> Question:
        texts = self._texts(question.user)
        names = list(dict.fromkeys(name for cell in expected.sources for name in self._names(cell, texts, expected)))
        copies = [_with_copies(name, texts) for name in names]
        within = [one for name in [name for some in copies for name in some] or texts for one in texts.get(name, ())]
        spans = [self._places(phrase, within, expected) for phrase in expected.phrases]
        if expected.offsets:
            if within and expected.offsets[1] > len(within[0].text):
                raise InputError(
                    f"{expected.place}: end lies beyond the {len(within[0].text):,} characters of the source."
                )
            spans = [(Span(names[0], *expected.offsets),)]
        holders = [
            tuple(dict.fromkeys(span.source for span in places)) or (f"(nowhere) {phrase}",)
            for phrase, places in zip(expected.phrases, spans, strict=False)
        ]
        targets: list[tuple[str, ...]] = copies or [*dict.fromkeys(holders)]
        if expected.pages:  # Any one of them will do.
            targets = [tuple(on_page(name, page) for page in expected.pages) for name in names]
        return replace(question, targets=tuple(map(Target, targets)), spans=tuple(spans))

    def _names(self, cell: str, texts: dict[str, list[_Text]], expected: Expectation) -> list[str]:
        """A cell is one name, or failing that a list of them."""
        matches = [cell] if cell in texts else _matching(cell, list(texts))
        if len(matches) > 1:
            raise InputError(f"{expected.place}: {cell!r} could be {matches[0]} or {matches[1]}. Write the whole name.")
        if matches:
            self.found_any = True
            return matches
        for separator in (r"[;|]", ","):
            if len(items := [item.strip() for item in re.split(separator, cell) if item.strip()]) and items != [cell]:
                return [name for item in items for name in self._names(item, texts, expected)]
        self.absent.append(f"{expected.place}: there is no source {cell!r}.")
        return [cell]

    def _places(self, phrase: str, texts: list[_Text], expected: Expectation) -> tuple[Span, ...]:
        pattern = _pattern(phrase)
        places = tuple(
            Span(one.source, *found.span(), one.part) for one in texts for found in pattern.finditer(one.text)
        )
        if places:
            self.found_any = True
        elif texts or not expected.sources:
            self.absent.append(
                f"{expected.place}: {phrase!r} is not in {' or '.join(expected.sources) or 'any source'}."
            )
        return places


def _texts(memory: Memory, user: str | None) -> dict[str, list[_Text]]:
    """All that the user can read, by source."""
    found = [_Text(name, None, memory.read(name, user=user)) for name in memory.sources(user=user)]
    for session in memory.conversations(user=user):
        found += [_Text(session, one.id, one.text) for one in memory.conversation(session, user=user).messages]
    found += [_Text(fact.key or fact.id, fact.id, fact.text) for fact in memory.facts(user=user)]
    by_source: dict[str, list[_Text]] = {}
    for one in found:
        by_source.setdefault(one.source, []).append(one)
    return by_source


def _with_copies(name: str, texts: dict[str, list[_Text]]) -> tuple[str, ...]:
    """A search shows one of several identical documents, so any of them counts."""
    own = [one.text for one in texts.get(name, ()) if one.part is None]
    return (name, *(other for other, some in texts.items() if other != name and own == [some[0].text]))


def _matching(written: str, names: list[str]) -> list[str]:
    """The names that a path could mean, by the strictest reading that gives any."""
    path = written.replace("\\", "/").removeprefix("./")
    below = {name: name.partition("/")[2] for name in names}
    return (
        [name for name in names if path in (name, below[name])]
        or [name for name in names if f"/{_folded(name)}".endswith(f"/{_folded(path)}")]
        or [name for name in names if _folded(path).endswith(f"/{_folded(name)}")]
        or [name for name in names if below[name] and below[name] == path.partition("/")[2]]
    )


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _pattern(phrase: str) -> re.Pattern[str]:
    """Matches in any letter case, spacing and Unicode form, and whatever a spreadsheet did to quotes and dashes."""
    forms = dict.fromkeys((phrase, unicodedata.normalize("NFC", phrase), unicodedata.normalize("NFD", phrase)))
    spelled = (
        r"\s+".join("".join(_LOOKALIKES.get(char) or re.escape(char) for char in word) for word in form.split())
        for form in forms
    )
    return re.compile("|".join(spelled), re.IGNORECASE)
