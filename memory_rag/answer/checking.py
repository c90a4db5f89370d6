"""Holding a model's statements against the passages that they cite, by rule and with no model."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from memory_rag.answer.citations import marks, without_marks
from memory_rag.language import particulars
from memory_rag.language.sentences import sentence_spans
from memory_rag.language.words import content_terms
from memory_rag.records import Citation

_NUMBER_OR_LABEL = re.compile(r"\A\W*\d{1,2}[.)] |\*\*[^*\d]{1,40}(?::\*\*|\*\*:)")
_NO_STATEMENT = re.compile(r"\W*(?:\w+\W*:)?\W*")  # Nothing but perhaps a label, as in "Source: [1]".


def checked(
    answer: str, citations: Sequence[Citation], shown: Mapping[int, str], names: str
) -> tuple[list[Citation], list[str]]:
    """The citations with their quotes, and the unsupported statements.

    `shown` is each passage as the model saw it, with its label. `names` are those of the people in the conversation.
    """
    numbers = {one.number for one in citations}
    statements = [(text, cited) for text, marked in _statements(answer) if (cited := marked & numbers)]
    unsupported = [
        text
        for text, cited in statements
        if particulars.unsupported(
            _NUMBER_OR_LABEL.sub("", without_marks(text)), "\n".join([names, *map(shown.__getitem__, cited)])
        )
    ]
    said = {
        number: " ".join(without_marks(text) for text, cited in statements if number in cited) for number in numbers
    }
    return [replace(one, quote=_quote(one.text, said[one.number])) for one in citations], unsupported


def _statements(answer: str) -> Iterator[tuple[str, set[int]]]:
    """Each sentence with the numbers that it cites. One with no mark of its own cites those of its paragraph,
    or else those that follow on a line of their own."""
    found, spans = list(marks(answer)), list[list[int]]()
    for start, end in sentence_spans(answer):
        leading = next((mark.end for mark in found if mark.start == start), start)
        if spans and leading > start and "\n" not in answer[spans[-1][1] : start]:  # "It costs 40. [1] It is red."
            spans[-1][1], start = leading, leading
        spans += [[start, end]] if answer[start:end].strip(" .") else []
    lines = (line for line in re.finditer(".+", answer) if _NO_STATEMENT.fullmatch(without_marks(line[0])))
    apart = [(line.start(), {n for mark in marks(line[0]) for n in mark.numbers}) for line in lines]
    apart = [(at, cited) for at, cited in apart if cited]
    for start, end in spans:
        line = (answer.rfind("\n", 0, start) + 1, f"{answer}\n".find("\n", end))
        own, around = (
            {n for mark in found if first <= mark.start < last for n in mark.numbers}
            for first, last in ((start, end), line)
        )
        yield answer[start:end].strip(), own or around or next((cited for at, cited in apart if at > start), set())


def _quote(passage: str, statement: str) -> str:
    """The sentence or row of the passage that shares most with the statement. Rarer words count for more."""
    flowing = re.sub(r"(?<=[a-z,])\n(?=[a-z\d])", " ", passage)  # A wrapped line is not a sentence's end.
    wanted = content_terms(statement)
    shared = {span: content_terms(passage[slice(*span)]) & wanted for span in sentence_spans(flowing)}
    rarity = {term: 1 / sum(term in terms for terms in shared.values()) for term in set().union(*shared.values())}

    def worth(span: tuple[int, int]) -> tuple[float, bool]:
        is_heading = passage[span[0]] == "#"
        return sum(map(rarity.__getitem__, shared[span])) * (0.5 if is_heading else 1), not is_heading

    return passage[slice(*max(shared, key=worth))] if shared else ""
