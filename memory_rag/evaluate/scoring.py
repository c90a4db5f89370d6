"""Putting one question to a store, and perhaps to a model, and scoring what comes back."""

import itertools
import json
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from memory_rag.answer.citations import without_marks
from memory_rag.answer.quotations import Warnings, ask
from memory_rag.answer.turn import lead_in
from memory_rag.errors import MemoryRagError
from memory_rag.evaluate import metrics
from memory_rag.evaluate.config import Config
from memory_rag.evaluate.datasets.dataset import Dataset, Question, Span
from memory_rag.evaluate.metrics import Metric
from memory_rag.evaluate.results import Found, Scored
from memory_rag.evaluate.stores import code_version, digest
from memory_rag.memory import Memory, backend_of
from memory_rag.messages import Message
from memory_rag.people.context import context_for
from memory_rag.records import Answer, Hit
from memory_rag.retrieval.query import Query
from memory_rag.retrieval.search import retrieve
from memory_rag.text.tokens import count_tokens

if TYPE_CHECKING:
    from memory_rag.models.openai_client import Client

_PROMPT = "Answer the question in as few words as you can, not in a sentence."

_FIRST_DEPTH = 50
_SHOWN = 3


class _Recorded(NamedTuple):
    """What is kept of a model's answer, so that a run can be resumed."""

    text: str
    cited: list[tuple[str, Span]]
    """The source, turn or session of each citation, and its span."""

    @property
    def bare(self) -> str:
        return without_marks(self.text)


@dataclass
class Answerer:
    dataset: Dataset
    model: str
    client: "Client | None"
    cache: Path

    def __post_init__(self) -> None:
        server = self.client.base_url if self.client else os.environ.get("OPENAI_BASE_URL")
        run = digest(
            [self.dataset.path, self.model, server, _PROMPT, code_version(("agent", "answer", "chat", "models"))]
        )
        self._journal = self.cache / f"answers-{run}.jsonl"
        self._kept: dict[str, _Recorded] = {}
        for line in self._journal.read_text().splitlines() if self._journal.exists() else ():
            with suppress(ValueError):  # A kill can cut a line short.
                key, text, cited = json.loads(line)
                self._kept[key] = _Recorded(text, [(unit, Span(*span)) for unit, span in cited])

    def answer(self, memory: Memory, config: Config, question: Question, context: str) -> _Recorded:
        """An answer is reused only for the same question over the very same retrieved text."""
        key = digest([question.id, question.text, question.now, context])
        if key not in self._kept:
            self._kept[key] = self._ask(memory, config, question)
            with self._journal.open("a") as journal:
                journal.write("\n" + json.dumps([key, *self._kept[key]]))
        return self._kept[key]

    def finish(self) -> None:
        """The next run asks afresh: the model behind a name can change."""
        self._journal.unlink(missing_ok=True)

    def _ask(self, memory: Memory, config: Config, question: Question) -> _Recorded:
        from memory_rag.agent.agent import Agent
        from memory_rag.answer.recall import Retrieval

        agent = Agent(
            self.model,
            client=self.client,
            prompt=f"{_PROMPT} Today is {question.now:%A %Y-%m-%d}." if question.now else _PROMPT,
            memory=memory,
            user=question.user,
            retrieval=Retrieval(mode=config.mode, rerank=config.rerank, now=question.now),
        )
        agent.conversation.extend(earlier_turns(question))
        reply = agent.run(question.text)
        return _Recorded(reply.text, [(self.dataset.unit_of(one, question), Span.of(one)) for one in reply.citations])


@dataclass(frozen=True)
class Scorer:
    memory: Memory
    dataset: Dataset
    config: Config
    wanted: Sequence[Metric]
    answerer: Answerer | None
    _warnings: Warnings = field(default_factory=Warnings)

    def warm_up(self, question: Question) -> None:
        """Loading models and indexes is no part of a search's latency."""
        self._search(question, _FIRST_DEPTH)

    def score(self, question: Question) -> Scored:
        started = time.perf_counter()
        hits = self._search(question, _FIRST_DEPTH)
        scores = {metrics.LATENCY: 1000 * (time.perf_counter() - started)}
        hits = self._deepened(question, hits)
        ranking = self._ranking(question, hits)
        for metric in self.wanted:
            if metric.kind in metrics.RANKS and question.targets:
                scores[str(metric)] = metrics.rank_score(metric.kind, metric.at, ranking, question.targets)
            elif metric.kind in metrics.SPANS and question.spans:
                taken = _within(hits, metric.at) if metric.kind == "span_recall" else hits[: metric.at]
                scores[str(metric)] = metrics.span_recall([Span.of(hit) for hit in taken], question.spans)
        answer, weights = None, dict[str, int]()
        if any(metric.kind in metrics.QUOTATIONS for metric in self.wanted):
            quoted = ask(backend_of(self.memory), self._query(question), warnings=self._warnings)
            answer, is_sure, is_right = quoted.text, quoted.stop_reason == "done", self._is_right(quoted, question)
            scores |= {"first_right": float(is_right)} if question.has_answer else {"silent": float(not is_sure)}
            # F1 is 2 TP / (sure + answerable), which is a mean in which a question that is both counts twice.
            weights = {"ask_precision": int(is_sure), "ask_f1": is_sure + question.has_answer}
            scores |= dict.fromkeys(weights, float(is_sure and is_right))
        if self.answerer or any(metric.kind in metrics.CONTEXT for metric in self.wanted):
            scorer = backend_of(self.memory).scorer
            context = context_for(scorer, self._query(question), max_tokens=2000, block_size=2000)
            _refuse(context.degraded)
            scores |= {"context_tokens": count_tokens(context.text), "context_nonempty": float(bool(context))}
            if self.answerer and question.has_answer:
                recorded = self.answerer.answer(self.memory, self.config, question, context.text)
                answer, scores = recorded.text, scores | _answer_scores(recorded, question)
        return Scored(
            id=question.id,
            question=question.text,
            category=question.category,
            conversation=question.conversation,
            scores={name: scores[name] for name in map(str, self.wanted) if name in scores},
            weights=weights,
            expected=[" or ".join(target.names) for target in question.targets],
            references=list(question.references),
            ranking=ranking,
            top=[Found(source=self.dataset.unit_of(hit, question), text=hit.text) for hit in hits[:_SHOWN]],
            answer=answer,
        )

    def _is_right(self, answer: Answer, question: Question) -> bool:
        """With no words to look for, the first quotation must come from the expected place."""
        if not answer.citations:
            return False
        first, line = answer.citations[0], next(line for line in answer.text.split("\n") if line.startswith('"'))
        if question.references:
            return any(metrics.holds(text, question.references) for text in (line[1:-5], first.quote or ""))
        return _is_evidence(self.dataset.unit_of(first, question), Span.of(first), question)

    def _query(self, question: Question) -> Query:
        config = self.config
        query = Query.checked(question.text, question.user, now=question.now, mode=config.mode, rerank=config.rerank)
        return replace(query, earlier=lead_in(earlier_turns(question)))

    def _search(self, question: Question, k: int) -> list[Hit]:
        store, embedding = backend_of(self.memory).store, backend_of(self.memory).embedding
        with retrieve(store, embedding, self._query(question), k) as ranking:
            _refuse(ranking.degraded)
            return ranking.hits(ranking.order[:k])

    def _deepened(self, question: Question, hits: list[Hit]) -> list[Hit]:
        """More hits while a metric needs them. The first keep their order, so that no metric moves another."""
        depth, found = _FIRST_DEPTH, hits
        while len(found) == depth and not self._is_enough(question, hits):
            found, seen = self._search(question, depth := depth * 3), set(map(Span.of, hits))
            hits = [*hits, *(hit for hit in found if Span.of(hit) not in seen)]
        return hits

    def _ranking(self, question: Question, hits: list[Hit]) -> list[str]:
        return list(dict.fromkeys(self.dataset.unit_of(hit, question) for hit in hits))

    def _is_enough(self, question: Question, hits: list[Hit]) -> bool:
        """Whether more hits could change no score."""

        def deepest(*kinds: str) -> int:
            return max((metric.at for metric in self.wanted if metric.kind in kinds), default=0)

        return (
            len(self._ranking(question, hits)) >= deepest(*metrics.RANKS)
            and len(hits) >= deepest("passage_recall")
            and (not deepest("span_recall") or len(_within(hits, deepest("span_recall"))) < len(hits))
        )


def earlier_turns(question: Question) -> list[Message]:
    return [Message("assistant" if at % 2 else "user", text) for at, text in enumerate(question.earlier)]


def _refuse(degraded: str | None) -> None:
    if degraded:
        raise MemoryRagError(f"The evaluation stopped, as its figures would mislead. {degraded}")


def _within(hits: list[Hit], budget: int) -> list[Hit]:
    """The hits up to the first that would take their texts over `budget` tokens."""
    totals = itertools.accumulate(count_tokens(hit.text) for hit in hits)
    return hits[: sum(1 for _ in itertools.takewhile(lambda total: total <= budget, totals))]


def _is_evidence(unit: str, span: Span, question: Question) -> bool:
    if question.spans:
        return metrics.span_recall([span], question.spans) > 0
    return any(unit in target.names for target in question.targets)


def _answer_scores(answer: _Recorded, question: Question) -> dict[str, float]:
    scores = {"citation_hits": sum(_is_evidence(*one, question) for one in answer.cited) / max(len(answer.cited), 1)}
    if question.answers:
        scores["exact_match"] = metrics.exact_match(answer.bare, question.answers)
        scores["f1"] = metrics.f1(answer.bare, question.answers)
    return scores
