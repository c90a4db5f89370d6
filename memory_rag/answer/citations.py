"""Tying an answer to its passages: those that its `[n]` marks cite, and those that it repeats without a mark."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from memory_rag.language.repeats import Claims
from memory_rag.language.sentences import sentences
from memory_rag.language.words import content_terms, query_terms
from memory_rag.records import Citation

_NUMBERS = r"\d{1,3}(?: ?[,;–-] ?\d{1,3})*"  # Four digits are a year.
_RUN = re.compile(rf"(?:\[\^?{_NUMBERS}\]|【{_NUMBERS}】)+")
_CODE = re.compile(r"```.*?(?:```|\Z)|`[^`\n]+`", re.DOTALL)
_WORD_BEFORE = re.compile(r"[\w.]+\Z", re.ASCII)
_CLAUSE_END = re.compile(r"[.,;:!?](?:\s|\Z)|\Z|\n")
_ACCORDING = re.compile(r"\b([Aa])ccording to (?:\[\d+\](?:,? and |, ?| )?)+[,:] (\w)")
_LONGEST_RANGE = 20
_LONGEST_LEAD_IN = 3

_ASSISTANTS_WORDS = re.compile(r"^(?:Assistant|.{1,600}? \(assistant\)): .*(?:\n  .*)*", re.MULTILINE)


@dataclass(frozen=True)
class Mark:
    start: int
    end: int
    numbers: tuple[int, ...]
    glued_to: str
    """The word that it touches, as in `days[1].`, which may yet turn out to be code."""


def marks(text: str) -> Iterator[Mark]:
    """The bracketed numbers that read as references: not those in code, and not indexing such as `a[1]`."""
    prose = _CODE.sub(lambda code: " " * len(code[0]), text)
    for run in _RUN.finditer(prose):
        before = prose[max(0, run.start() - 80) : run.start()]
        word = found[0] if (found := _WORD_BEFORE.search(before)) and not before.endswith(".") else ""
        reads_as_prose = len(word) > 2 and word.isalpha() and _CLAUSE_END.match(prose, run.end())
        if word and not (reads_as_prose or word.replace(".", "").isdigit()):
            continue
        if before.endswith(("\\", "]", "[", "()", "= ", "=")):
            continue
        yield Mark(run.start(), run.end(), tuple(_numbers(run[0])), word)


def resolve(answer: str, passages: Iterable[Citation]) -> tuple[list[Citation], list[int]]:
    """The passages that `answer` cites, and the numbers in its marks that cite nothing."""
    by_number = {passage.number: passage for passage in passages}
    own_marks = {number: {n for mark in marks(one.text) for n in mark.numbers} for number, one in by_number.items()}
    cited: dict[int, Citation] = {}
    unmatched: dict[int, None] = {}
    for mark in marks(answer) if by_number else _plain_marks(answer):
        written = mark.glued_to + answer[mark.start : mark.end]
        if mark.glued_to and any(written in passage.text for passage in by_number.values()):
            continue
        for number in mark.numbers:
            holders = [by_number[holder] for holder, own in own_marks.items() if number in own and holder != number]
            if number in by_number and not _copied(_claim(answer, mark), by_number[number], holders):
                cited[number] = by_number[number]
            else:
                unmatched[number] = None
    return list(cited.values()), list(unmatched)


def rewritten(text: str, change: Callable[[str], str]) -> str:
    """`text` with each mark replaced by `change(mark)`. Where that is empty, the space before it goes too."""
    for mark in reversed(list(marks(text))):
        new = change(text[mark.start : mark.end])
        text = (text[: mark.start] if new else text[: mark.start].rstrip(" ")) + new + text[mark.end :]
    return text


def without_marks(text: str) -> str:
    """For an earlier answer, whose numbers belonged to other passages and would now point at the wrong ones."""
    return (
        rewritten(_ACCORDING.sub(lambda found: found[2].upper() if found[1] == "A" else found[2], text), lambda _: "")
        or text
    )


def _plain_marks(answer: str) -> Iterator[Mark]:
    return (mark for mark in marks(answer) if not mark.glued_to)


def _numbers(run: str) -> Iterator[int]:
    for first, last in re.findall(r"(\d+)(?: ?[–-] ?(\d+))?", run):
        low, high = int(first), int(last or first)
        yield from range(low, high + 1) if 0 <= high - low <= _LONGEST_RANGE else (low, high)


def _claim(answer: str, mark: Mark) -> set[str]:
    """The terms of the sentence that a mark ends or follows, or of the one that it opens: "According to [1], ..."."""
    before = "".join(sentences(_RUN.sub("", answer[: mark.start]))[-1:])
    if len(before.split()) > _LONGEST_LEAD_IN or before.endswith((".", "!", "?")):
        return set(query_terms(before))
    after = "".join(sentences(_RUN.sub("", answer[mark.end :]))[:1])
    return set(query_terms(after) or query_terms(before))


def _copied(claim: set[str], named: Citation, holders: list[Citation]) -> bool:
    """Whether a claim comes from a passage that has the same mark in its own text, as papers do."""

    def support(passage: Citation) -> int:
        return len(claim.intersection(query_terms(passage.text)))

    return any(support(holder) > support(named) for holder in holders)


def uncited_sources(
    answer: str, passages: Sequence[Citation], cited: Sequence[Citation], *, known: str
) -> list[Citation]:
    """The passages that gave a sentence a rare code or most of its words. `known` is the question and the names.

    A false match costs the answer when the passage is forgotten, so an assistant's stock phrases do not count.
    """
    claims = Claims.of(without_marks(answer), known)

    def is_repeated(passage: Citation) -> bool:
        own = _ASSISTANTS_WORDS.sub("", passage.text) if passage.kind == "message" else passage.text
        return claims.repeat(content_terms(own) | (claims.codes & content_terms(passage.text)))

    return [passage for passage in passages if passage not in cited and is_repeated(passage)]
