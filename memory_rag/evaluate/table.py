"""The report for a terminal."""

import unicodedata
from collections.abc import Sequence

from memory_rag.evaluate.metrics import LATENCY, Metric
from memory_rag.evaluate.results import Estimate
from memory_rag.evaluate.summary import Summary, interval, number
from memory_rag.text.render import printable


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
