"""What each metric's name means. Every function scores one question."""

import math
import re
import string
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from memory_rag.errors import InputError
from memory_rag.evaluate.datasets.dataset import Span, Target, Unit

_LONGEST_QUOTATION = 400


def _gains(ranking: Sequence[str], targets: Sequence[Target]) -> list[list[int]]:
    """The grades of the targets that are first met at each rank."""
    left, earned = list(targets), []
    for name in ranking:
        earned.append([target.grade for target in left if name in target.names])
        left = [target for target in left if name not in target.names]
    return earned


def rank_score(kind: str, k: int, ranking: Sequence[str], targets: Sequence[Target]) -> float:
    earned = _gains(ranking[:k], targets)
    found = sum(map(len, earned))
    match kind:
        case "recall":
            return found / len(targets)
        case "any":
            return float(found > 0)
        case "all":
            return float(found == len(targets))
        case "mrr":
            return next((1 / rank for rank, grades in enumerate(earned, 1) if grades), 0.0)
    ideal = sorted((target.grade for target in targets), reverse=True)[:k]
    return min(1.0, _discounted([sum(grades) for grades in earned]) / _discounted(ideal))


def _discounted(grades: Sequence[int]) -> float:
    return sum(grade / math.log2(rank + 1) for rank, grade in enumerate(grades, 1))


def span_recall(retrieved: Sequence[Span], evidence: Sequence[Sequence[Span]]) -> float:
    """The share of each piece's characters that were retrieved, at its best place; the mean over the pieces."""
    return sum(max((_covered(place, retrieved) for place in places), default=0.0) for places in evidence) / len(
        evidence
    )


def _covered(gold: Span, retrieved: Sequence[Span]) -> float:
    covered, reached = 0, gold.start
    for span in sorted(span for span in retrieved if (span.source, span.part) == (gold.source, gold.part)):
        start, end = max(span.start, reached), min(span.end, gold.end)
        if start < end:
            covered, reached = covered + end - start, end
    return covered / (gold.end - gold.start)


def holds(quotation: str, references: Sequence[str]) -> bool:
    """A long quotation does not count, unless the reference is as long: a whole passage would hold too much."""
    quoted, *wanted = (" ".join(text.casefold().split()) for text in (quotation, *references))
    return any(one in quoted and (len(quoted) <= _LONGEST_QUOTATION or len(one) > _LONGEST_QUOTATION) for one in wanted)


def exact_match(answer: str, references: Sequence[str]) -> float:
    return float(any(_words(answer) == _words(reference) for reference in references))


def f1(answer: str, references: Sequence[str]) -> float:
    def against(given: list[str], wanted: list[str]) -> float:
        shared = (Counter(given) & Counter(wanted)).total()
        return 2 * shared / (len(given) + len(wanted)) if given or wanted else 1.0

    return max(against(_words(answer), _words(reference)) for reference in references)


def _words(text: str) -> list[str]:
    """As SQuAD's scorer does: lower case, no punctuation, no articles. A Chinese or Japanese character is a word."""
    kept = (char for char in text.lower() if char not in string.punctuation and unicodedata.category(char)[0] != "P")
    spaced = re.sub(r"[\u3040-\u30ff\u3400-\u9fff]", r" \g<0> ", "".join(kept))
    return [word for word in spaced.split() if word not in ("a", "an", "the")]


RANKS = {
    "recall": "The share of the expected {unit}s among the first {at}",
    "any": "The share of questions with at least one expected {unit} among the first {at}",
    "all": "The share of questions with every expected {unit} among the first {at}",
    "ndcg": "Normalised discounted cumulative gain over the first {at} {unit}s",
    "mrr": "1 divided by the rank of the first expected {unit}, or 0 below rank {at}",
}
SPANS = {
    "span_recall": "The share of the expected text that the hits within {at:,} tokens cover",
    "passage_recall": "The share of the expected text that the hits down to rank {at} cover",
}
CONTEXT = {
    "context_tokens": "Tokens in what context() returns",
    "context_nonempty": "The share of questions for which context() returns anything",
}
ANSWERS = {
    "exact_match": "The share of answers equal to a reference, apart from case, punctuation and articles",
    "f1": "The overlap of words between the answer and its nearest reference",
    "citation_hits": "The share of an answer's citations that point at the evidence, or 0 if it has none",
}
QUOTATIONS = {
    "first_right": "Of the questions with an answer, the share for which the first quotation of ask() holds it",
    "silent": "Of the questions with no answer, the share for which ask() is unsure or finds nothing",
    "ask_precision": "Of the answers that ask() is sure of, the share that are right",
    "ask_f1": "The harmonic mean of ask_precision and the share of answerable questions that are answered rightly",
}
LATENCY = "latency_ms"
COSTS = (LATENCY, "context_tokens")
"""The metrics that are not shares, and for which less is better."""

_MEANINGS = RANKS | SPANS | CONTEXT | QUOTATIONS | ANSWERS
_MEANINGS[LATENCY] = "Milliseconds for one search, with embedding the query"


class Metric(NamedTuple):
    kind: str
    at: int = 0

    @classmethod
    def named(cls, name: str) -> "Metric":
        found = re.fullmatch(r"([a-z_1]+)(?:@([1-9]\d{0,5}))?", str(name).strip().lower())
        if found and found[1] in _MEANINGS and bool(found[2]) == (found[1] in RANKS | SPANS):
            return cls(found[1], int(found[2] or 0))
        known = [
            *(f"{kind}@K" for kind in RANKS),
            "span_recall@TOKENS",
            "passage_recall@K",
            LATENCY,
            *CONTEXT,
            *QUOTATIONS,
            *ANSWERS,
        ]
        raise InputError(f"There is no metric {name!r}. Choose from {', '.join(known)}.")

    def __str__(self) -> str:
        return f"{self.kind}@{self.at}" if self.at else self.kind

    def meaning(self, unit: Unit) -> str:
        return _MEANINGS[self.kind].format(unit=unit, at=self.at)
