"""The figures that the table, the page and the JSON all show, worked out once."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from memory_rag.evaluate.dataset import Unit
from memory_rag.evaluate.metrics import COSTS, LATENCY
from memory_rag.evaluate.results import Estimate, Result

Figures = dict[str, Estimate]


@dataclass(frozen=True, kw_only=True)
class Column:
    """One configuration."""

    result: Result
    overall: Figures
    differences: Figures
    """From the first configuration, whose own are empty."""
    categories: dict[str, Figures]
    latency: dict[str, float]


@dataclass(frozen=True, kw_only=True)
class Summary:
    dataset: str
    unit: Unit
    metrics: list[str]
    model: str | None
    columns: list[Column]

    @property
    def headline(self) -> str:
        return next((name for name in self.metrics if name not in COSTS), self.metrics[0])

    @property
    def count(self) -> str:
        number = len(self.columns[0].result.questions)
        return f"{number:,} question{'s' * (number != 1)}"

    def label(self, metric: str) -> str:
        """Its name, with the number of questions if it does not apply to all."""
        first = self.columns[0]
        scored = first.overall[metric].questions
        return metric if scored == len(first.result.questions) else f"{metric} ({scored:,} of them)"


def columns(results: Sequence[Result], metrics: Sequence[str]) -> list[Column]:
    def figures(result: Result) -> Figures:
        return {name: result.estimate(name) for name in metrics if any(name in one.scores for one in result.questions)}

    def of_category(result: Result, category: str) -> Figures:
        return figures(result.subset(lambda one: one.category == category))

    return [
        Column(
            result=result,
            overall=figures(result),
            differences={name: result.difference(results[0], name) for name in metrics} if position else {},
            categories={category: of_category(result, category) for category in result.categories},
            latency=_percentiles(result) if LATENCY in metrics else {},
        )
        for position, result in enumerate(results)
    ]


def number(metric: str, value: float, *, signed: bool = False) -> str:
    digits = {LATENCY: 1, "context_tokens": 0}.get(metric, 3)
    return f"{round(value, digits) + 0.0:{'+' if signed else ''},.{digits}f}"


def interval(metric: str, estimate: Estimate, *, signed: bool = False) -> str:
    return f"[{number(metric, estimate.low, signed=signed)}, {number(metric, estimate.high, signed=signed)}]"


def _percentiles(result: Result) -> dict[str, float]:
    median, p95 = np.percentile(list(result.scores(LATENCY).values()), [50, 95])
    return {"median": float(median), "p95": float(p95)}
