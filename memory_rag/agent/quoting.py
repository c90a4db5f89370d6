"""Answering with no model: the sentences of the retrieved passages that bear most on the question."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from memory_rag.agent.citations import rewritten
from memory_rag.records import Citation, Hit
from memory_rag.text.words import query_terms

_SENTENCE_END = re.compile(
    r"(?<=[.!?])(?<!\bal\.)(?<!\bFig\.)(?<!\bvs\.)(?<!\be\.g\.)(?<!\bi\.e\.)(?<!\b[A-Z]\.)(?<!^\d\.)\s+(?=[^\sa-z])"
    r"|(?<=[。！？])"
)
_OWN_LINE = re.compile(r"[-*+>] |\d+[.)] |[\w .()-]{1,40}: |.*\|")  # A list item, a field, a speaker, a table row.
_HEADING = re.compile(r"#{1,6} .*|[-=~|: ]*")
_WRAPPED_FROM = 50
_LONGEST = 500
W = {"rank": 0.3, "score": 0.0, "before": 0.3, "keep": 0.8, "news": 0.5, "pair": 0.0, "len": 0.0}


@dataclass(frozen=True)
class Quotation:
    text: str
    """Word for word, but on one line, and with the source's own `[12]` written as `(ref. 12)`."""
    citation: Citation


@dataclass(frozen=True)
class _Sentence:
    text: str
    rank: int
    terms: frozenset[str]
    around: frozenset[str]
    """The terms of its heading, its table's header and the sentence before it, which may name its subject."""


def quote(question: str, hits: Sequence[Hit], *, limit: int = 3) -> list[Quotation]:
    """Up to `limit` sentences from `hits`, best first, with their sources numbered from 1."""
    sentences = [sentence for rank, hit in enumerate(hits) for sentence in _sentences(hit, rank)]
    asked = set(query_terms(question))
    seen_in = Counter(term for sentence in sentences for term in (sentence.terms | sentence.around) & asked)
    weights = {term: math.log(1 + len(sentences) / count) for term, count in seen_in.items()}
    scores = {sentence: _score(sentence, weights) for sentence in sentences}
    ranked = sorted(scores, key=lambda sentence: -scores[sentence])
    numbers: dict[int, int] = {}
    quotations: dict[str, Quotation] = {}
    for sentence in ranked:
        if len(quotations) == limit or scores[sentence] < W["keep"] * scores[ranked[0]]:
            break
        text = rewritten(sentence.text, lambda mark: f"(ref. {', '.join(re.findall(r'[0-9–-]+', mark))})")
        if text not in quotations:
            number = numbers.setdefault(sentence.rank, len(numbers) + 1)
            quotations[text] = Quotation(text, Citation.of(hits[sentence.rank], number=number))
    return list(quotations.values())


def quoted_answer(quotations: Sequence[Quotation]) -> str:
    return "\n".join(f'"{one.text}" [{one.citation.number}]' for one in quotations)


def _score(sentence: _Sentence, weights: dict[str, float]) -> float:
    own = sum(weight for term, weight in weights.items() if term in sentence.terms)
    near = sum(weight for term, weight in weights.items() if term in sentence.around - sentence.terms)
    covered = (own + W["before"] * near) / (sum(weights.values()) or 1) / (1 + W["len"] * len(sentence.terms))
    news = min(len(sentence.terms - weights.keys()), 3) / 3
    return (covered + W["rank"] / (1 + sentence.rank)) * (1 - W["news"] + W["news"] * news)


def _sentences(hit: Hit, rank: int) -> Iterator[_Sentence]:
    label = frozenset(query_terms(f"{hit.location.heading or ''} {hit.table_header or ''}"))
    before: frozenset[str] = frozenset()
    question = ""
    for text in (piece for block in _blocks(hit) for one in _SENTENCE_END.split(block) for piece in _within_length(one)):
        if text.endswith(("?", "？")):
            question = text  # It answers nothing, but what follows it may.
        elif terms := frozenset(query_terms(text)):
            yield _Sentence(text, rank, terms | frozenset(query_terms(question)), label | before)
            before, question = terms, ""


def _blocks(hit: Hit) -> list[str]:
    """The paragraphs, list items and rows of a passage, each on one line. Headings count only if there is no more."""
    title = (hit.location.heading or "").rpartition(" > ")[2]
    blocks: list[str] = []
    previous = ""
    for line in (" ".join(line.split()) for line in hit.text.splitlines()):
        if line == title or _HEADING.fullmatch(line):
            line = ""
        elif previous and not _OWN_LINE.match(line) and (len(previous) >= _WRAPPED_FROM or line[0].islower()):
            blocks[-1] += f" {line}"
        else:
            blocks.append(line)
        previous = "" if "|" in line else line
    return blocks or [" ".join(hit.text.split())]


def _within_length(text: str) -> Iterator[str]:
    while len(text) > _LONGEST:
        cut = text.rfind(" ", _LONGEST // 2, _LONGEST) + 1 or _LONGEST
        yield text[:cut].rstrip()
        text = text[cut:]
    yield text
