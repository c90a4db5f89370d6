"""The figures that the page and the JSON show, worked out once, and their table for a terminal."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from memory_rag.evaluate.datasets.dataset import Unit
from memory_rag.evaluate.metrics import COSTS, LATENCY, Metric
from memory_rag.evaluate.results import Estimate, Result
from memory_rag.text.render import printable

Figures = dict[str, Estimate]


@dataclass(frozen=True, kw_only=True)
class Column:
    """One configuration."""

    result: Result
    overall: Figures
    differences: Figures
    """The differences from the first configuration. Empty for that one itself."""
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


def table(summary: Summary) -> str:
    columns, headline = summary.columns, summary.headline
    names = [column.result.name for column in columns]
    rows = [
        [summary.label(metric), *(_cell(metric, column.overall[metric]) for column in columns)]
        for metric in summary.metrics
    ]
    rows += [
        [f"{LATENCY} {key}", *(number(LATENCY, column.latency[key]) for column in columns)]
        for key in columns[0].latency
    ]
    blocks = [
        f"{_line(summary.dataset)}: {summary.count}. Means, with 95% intervals.",
        _aligned([["", *names], *rows]),
    ]
    if len(columns) > 1:
        rows = [
            [metric, *(_cell(metric, column.differences[metric], signed=True) for column in columns[1:])]
            for metric in summary.metrics
        ]
        title = f"Paired differences from {_line(names[0])}; * where the interval excludes 0."
        blocks.append(f"{title}\n{_aligned([['', *names[1:]], *rows])}")
    rows = [
        [
            f"{category} ({figures[headline].questions:,})",
            *(_cell(headline, column.categories[category][headline]) for column in columns),
        ]
        for category, figures in columns[0].categories.items()
        if headline in figures
    ]
    if rows:
        blocks.append(_aligned([[f"{headline} by category", *names], *rows]))
    blocks.append(_aligned([[metric, Metric.named(metric).meaning(summary.unit)] for metric in summary.metrics]))
    return "\n\n".join(blocks)


def _cell(metric: str, estimate: Estimate, *, signed: bool = False) -> str:
    star = " *" if signed and estimate.excludes_zero else ""
    return f"{number(metric, estimate.mean, signed=signed)} {interval(metric, estimate, signed=signed)}{star}"


def _aligned(rows: Sequence[Sequence[str]]) -> str:
    cells = [[_line(cell) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "   ".join(cell + " " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)).rstrip()
        for row in cells
    )


def _line(text: str) -> str:
    return printable(" ".join(text.split()))


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else not unicodedata.combining(char) for char in text)
