"""Putting one question to a store, and scoring what comes back."""

import itertools
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from memory_rag.errors import MemoryRagError
from memory_rag.evaluate import metrics
from memory_rag.evaluate.answering import Answer, Answerer
from memory_rag.evaluate.config import Config
from memory_rag.evaluate.dataset import Dataset, Question, Span
from memory_rag.evaluate.metrics import Metric
from memory_rag.evaluate.results import Found, Scored
from memory_rag.memory import Memory
from memory_rag.records import Hit
from memory_rag.text.tokens import count_tokens

_FIRST_DEPTH = 50
_SHOWN = 3


@dataclass(frozen=True)
class Scorer:
    memory: Memory
    dataset: Dataset
    config: Config
    wanted: Sequence[Metric]
    answerer: Answerer | None

    def warm_up(self, question: Question) -> None:
        """Loading models and indexes is no part of a search's latency."""
        self._search(question, _FIRST_DEPTH)

    def score(self, question: Question) -> Scored:
        started = time.perf_counter()
        hits = self._search(question, _FIRST_DEPTH)
        scores = {metrics.LATENCY: 1000 * (time.perf_counter() - started)}
        hits = self._deepened(question, hits)
        ranking = self._ranking(hits)
        for metric in self.wanted:
            if metric.kind in metrics.RANKS:
                scores[str(metric)] = metrics.rank_score(metric.kind, metric.at, ranking, question.targets)
            elif metric.kind in metrics.SPANS and question.spans:
                taken = _within(hits, metric.at) if metric.kind == "span_recall" else hits[: metric.at]
                scores[str(metric)] = metrics.span_recall([Span.of(hit) for hit in taken], question.spans)
        answer = None
        if self.answerer or any(metric.kind in metrics.CONTEXT for metric in self.wanted):
            context = self.memory.context(question.text, **self._options(question))
            _refuse(context.degraded)
            scores |= {"context_tokens": count_tokens(context.text), "context_nonempty": float(bool(context))}
            if self.answerer:
                answer = self.answerer.answer(self.memory, self.config, question, context.text)
                scores |= _answer_scores(answer, question)
        return Scored(
            id=question.id,
            question=question.text,
            category=question.category,
            conversation=question.conversation,
            scores={name: scores[name] for name in map(str, self.wanted) if name in scores},
            expected=[" or ".join(target.names) for target in question.targets],
            references=list((question.expectation and question.expectation.phrases) or question.answers),
            ranking=ranking,
            top=[Found(source=self.dataset.unit_of(hit), text=hit.text) for hit in hits[:_SHOWN]],
            answer=answer.text if answer else None,
        )

    def _options(self, question: Question) -> dict[str, Any]:
        return {"user": question.user, "now": question.now, "mode": self.config.mode, "rerank": self.config.rerank}

    def _search(self, question: Question, k: int) -> list[Hit]:
        hits = self.memory.search(question.text, k=k, **self._options(question))
        _refuse(hits.degraded)
        return hits

    def _deepened(self, question: Question, hits: list[Hit]) -> list[Hit]:
        """More hits while a metric needs them. The first keep their order, so that no metric moves another."""
        depth, found = _FIRST_DEPTH, hits
        while len(found) == depth and not self._is_enough(hits):
            found, seen = self._search(question, depth := depth * 3), set(map(Span.of, hits))
            hits = [*hits, *(hit for hit in found if Span.of(hit) not in seen)]
        return hits

    def _ranking(self, hits: list[Hit]) -> list[str]:
        return list(dict.fromkeys(map(self.dataset.unit_of, hits)))

    def _is_enough(self, hits: list[Hit]) -> bool:
        """Whether more hits could change no score."""

        def deepest(*kinds: str) -> int:
            return max((metric.at for metric in self.wanted if metric.kind in kinds), default=0)

        return (
            len(self._ranking(hits)) >= deepest(*metrics.RANKS)
            and len(hits) >= deepest("passage_recall")
            and len(_within(hits, deepest("span_recall"))) < len(hits)
        )


def _refuse(degraded: str | None) -> None:
    if degraded:
        raise MemoryRagError(f"The evaluation stopped, as its figures would mislead. {degraded}")


def _within(hits: list[Hit], budget: int) -> list[Hit]:
    """The hits up to the first that would take their texts over `budget` tokens."""
    totals = itertools.accumulate(count_tokens(hit.text) for hit in hits)
    return hits[: sum(1 for _ in itertools.takewhile(lambda total: total <= budget, totals))]


def _answer_scores(answer: Answer, question: Question) -> dict[str, float]:
    def is_evidence(unit: str, span: Span) -> bool:
        if question.spans:
            return metrics.span_recall([span], question.spans) > 0
        return any(unit in target.names for target in question.targets)

    scores = {"citation_hits": sum(is_evidence(*one) for one in answer.cited) / max(len(answer.cited), 1)}
    if question.answers:
        scores["exact_match"] = metrics.exact_match(answer.bare, question.answers)
        scores["f1"] = metrics.f1(answer.bare, question.answers)
    return scores
