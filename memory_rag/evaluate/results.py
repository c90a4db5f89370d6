"""One configuration's scores, question by question, and the statistics over them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from typing import NamedTuple
from urllib.parse import quote

import numpy as np
from numpy.typing import NDArray

from memory_rag.errors import InputError
from memory_rag.evaluate.datasets.dataset import kept
from memory_rag.evaluate.datasets.files import write_text
from memory_rag.evaluate.metrics import Metric

_RESAMPLES = 2000


class Estimate(NamedTuple):
    """A mean over so many questions, and its 95% bootstrap interval."""

    mean: float
    low: float
    high: float
    questions: int

    @classmethod
    def of(cls, values: Sequence[float]) -> "Estimate":
        sample, random = np.array(values, dtype=np.float64), np.random.default_rng(0)
        distinct, counts = np.unique(sample, return_counts=True)
        if len(distinct) * 8 < len(sample):  # Drawing how often each value comes up is the same, and far quicker.
            means = random.multinomial(len(sample), counts / len(sample), _RESAMPLES) @ distinct / len(sample)
        else:
            means = np.array([sample[random.integers(len(sample), size=len(sample))].mean() for _ in range(_RESAMPLES)])
        low, high = np.percentile(means, [2.5, 97.5])
        return cls(float(sample.mean()), float(low), float(high), len(sample))

    @classmethod
    def weighted(cls, own: NDArray[np.float64], baseline: NDArray[np.float64] | None = None) -> "Estimate":
        """From a score and a weight for each question. With a `baseline`, the difference from its mean."""
        count = len(own)
        draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), _RESAMPLES)
        draws = np.vstack([np.ones(count), draws])
        means = draws @ own.prod(axis=1) / np.maximum(draws @ own[:, 1], 1)
        if baseline is not None:
            means -= draws @ baseline.prod(axis=1) / np.maximum(draws @ baseline[:, 1], 1)
        low, high = np.percentile(means[1:], [2.5, 97.5])
        return cls(float(means[0]), float(low), float(high), int(np.count_nonzero(own[:, 1])))

    @property
    def excludes_zero(self) -> bool:
        return self.questions > 1 and (self.low > 0 or self.high < 0)


@dataclass(frozen=True, kw_only=True)
class Found:
    source: str
    text: str


@dataclass(frozen=True, kw_only=True)
class Scored:
    """How one question fared."""

    id: str
    question: str
    category: str | None
    conversation: str | None
    scores: dict[str, float]
    """By metric. One that does not apply, such as span recall without a phrase, is absent."""
    weights: dict[str, int] = field(default_factory=dict)
    """How often the question counts in a metric's mean, for `ask_precision` and `ask_f1`."""
    expected: list[str]
    references: list[str]
    """The expected phrases, or else the expected answers."""
    ranking: list[str]
    """The distinct sources, turns or sessions, in the order of their first hits."""
    top: list[Found]
    answer: str | None


@dataclass(frozen=True, kw_only=True)
class Result:
    """What one configuration scored."""

    name: str
    settings: Mapping[str, str | int | bool | None]
    questions: list[Scored] = field(repr=False)

    @property
    def categories(self) -> list[str]:
        return sorted({one.category for one in self.questions if one.category})

    def subset(self, keep: Callable[[Scored], bool]) -> "Result":
        """The questions for which `keep` is true, such as one category, or those not used for tuning."""
        return replace(self, questions=kept(self.questions, keep))

    def scores(self, metric: str) -> dict[str, float]:
        """Each question's score, by its id."""
        name = str(Metric.named(metric))
        scores = {one.id: one.scores[name] for one in self.questions if name in one.scores}
        if not scores:
            raise InputError(
                f"No question here has a score for {name}. Name it in evaluate(metrics=), or widen the subset."
            )
        return scores

    def mean(self, metric: str) -> float:
        return self.estimate(metric).mean

    def estimate(self, metric: str) -> Estimate:
        """The mean with its 95% bootstrap interval: `.mean`, `.low`, `.high` and `.questions`."""
        scores = self.scores(metric)
        weighted = self._weighted(metric, scores)
        return Estimate.weighted(weighted) if len(weighted) else Estimate.of(list(scores.values()))

    def difference(self, baseline: "Result", metric: str) -> Estimate:
        """This result minus `baseline`, question by question, over those that both have."""
        theirs = baseline.scores(metric)
        paired = {key: score - theirs[key] for key, score in self.scores(metric).items() if key in theirs}
        if not paired:
            raise InputError(f"{self.name} and {baseline.name} have no question in common.")
        if len(weighted := self._weighted(metric, paired)):
            return Estimate.weighted(weighted, baseline._weighted(metric, paired))
        return Estimate.of(list(paired.values()))

    def _weighted(self, metric: str, ids: Iterable[str]) -> NDArray[np.float64]:
        name, by_id = str(Metric.named(metric)), {one.id: one for one in self.questions}
        return np.array(
            [(one.scores[name], one.weights[name]) for one in map(by_id.__getitem__, ids) if name in one.weights]
        )

    def write_trec(self, path: str | PathLike[str]) -> None:
        """A run file for trec_eval. Its scores count down with the rank, as that tool would reorder ties."""
        lines = (
            f"{_token(one.id)} Q0 {_token(name)} {rank} {len(one.ranking) - rank + 1} {_token(self.name)}\n"
            for one in self.questions
            for rank, name in enumerate(one.ranking, 1)
        )
        write_text(path, "".join(lines))


def _token(text: str) -> str:
    return "".join(quote(char) if char.isspace() or not char.isprintable() else char for char in text)
