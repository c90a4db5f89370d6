"""What `evaluate` returns, and the forms in which it is written."""

import functools
from dataclasses import asdict, dataclass
from os import PathLike
from typing import Any

from memory_rag.evaluate.datasets.dataset import Unit
from memory_rag.evaluate.datasets.files import write_text
from memory_rag.evaluate.metrics import Metric
from memory_rag.evaluate.page import page
from memory_rag.evaluate.results import Result
from memory_rag.evaluate.summary import Figures, Summary, columns, table


@dataclass(frozen=True, kw_only=True)
class Report:
    """One result for each configuration, in the order given. Printed, it is a table."""

    dataset: str
    unit: Unit
    metrics: list[str]
    model: str | None
    results: list[Result]

    def __str__(self) -> str:
        return table(self._summary)

    def to_dict(self) -> dict[str, Any]:
        """Every figure and every question's scores, ready for `json.dumps`."""
        return {
            "dataset": self.dataset,
            "unit": self.unit,
            "model": self.model,
            "metrics": {name: Metric.named(name).meaning(self.unit) for name in self.metrics},
            "results": [
                {
                    "name": column.result.name,
                    "settings": dict(column.result.settings),
                    "overall": _plain(column.overall),
                    "differences": _plain(column.differences),
                    "categories": {name: _plain(figures) for name, figures in column.categories.items()},
                    "latency_ms": dict(column.latency),
                    "questions": [asdict(one) for one in column.result.questions],
                }
                for column in self._summary.columns
            ],
        }

    def write_html(self, path: str | PathLike[str]) -> None:
        """One page with charts and the worst misses. It has no script and loads nothing."""
        write_text(path, page(self._summary))

    @functools.cached_property
    def _summary(self) -> Summary:
        figures = columns(self.results, self.metrics)
        return Summary(dataset=self.dataset, unit=self.unit, metrics=self.metrics, model=self.model, columns=figures)


def _plain(figures: Figures) -> dict[str, dict[str, float]]:
    return {name: estimate._asdict() for name, estimate in figures.items()}
