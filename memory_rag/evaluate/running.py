"""`evaluate`: each configuration's store, every question, one report."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from memory_rag.checks import checked_name, checked_path
from memory_rag.errors import InputError
from memory_rag.evaluate.config import Config, name_of, settings
from memory_rag.evaluate.datasets.dataset import Dataset
from memory_rag.evaluate.datasets.evidence import with_evidence
from memory_rag.evaluate.metrics import ANSWERS, COSTS, RANKS, SPANS, Metric
from memory_rag.evaluate.report import Report
from memory_rag.evaluate.results import Result
from memory_rag.evaluate.scoring import Answerer, Scorer
from memory_rag.evaluate.stores import built
from memory_rag.progress import progress_bar

if TYPE_CHECKING:
    from memory_rag.models.openai_client import Client


def evaluate(
    dataset: Dataset,
    *,
    configs: Sequence[Config] = (Config(),),
    metrics: Iterable[str] | None = None,
    model: str | None = None,
    client: "Client | None" = None,
    cache: str | PathLike[str] | Literal[False] | None = None,
    progress: bool = False,
) -> Report:
    """Store the data set under each configuration, put every question to it, and score the hits.

    Later configurations are compared with the first. With a chat `model`, its answers are scored too.
    `cache` is the folder that keeps embeddings and stores, or False to keep nothing. Searches are never cached.
    """
    if not isinstance(dataset, Dataset):
        raise InputError(f"evaluate takes a Dataset, not {type(dataset).__name__}. Make one with load(path).")
    if client is not None and model is None:
        raise InputError("client= is for scoring answers, so it needs model= too.")
    names = _names(configs)
    wanted = _checked_metrics(dataset, default_metrics(dataset, model) if metrics is None else metrics, model)
    results: list[Result] = []
    with _cache_folder(cache, dataset) as folder:
        answerer = None if model is None else Answerer(dataset, checked_name(model, "model"), client, folder)
        for name, config in zip(names, configs, strict=True):
            with built(dataset, config, folder, progress) as memory:
                if not results:  # The stored texts are the same under every configuration.
                    questions = with_evidence(memory, dataset.questions)
                scorer, scored = Scorer(memory, dataset, config, wanted, answerer), []
                scorer.warm_up(questions[0])
                with progress_bar("Asking", len(questions), "question", progress) as bar:
                    for question in questions:
                        scored.append(scorer.score(question))
                        bar.update()
            results.append(Result(name=name, settings=settings(config), questions=scored))
        if answerer:
            answerer.finish()
    return Report(dataset=dataset.name, unit=dataset.unit, metrics=list(map(str, wanted)), model=model, results=results)


def default_metrics(dataset: Dataset, model: str | None) -> list[str]:
    names = [*dataset.metrics, *(ANSWERS if model else ()), *COSTS]
    return [name for name in names if _lack(dataset, Metric.named(name), model) is None]


def _checked_metrics(dataset: Dataset, names: Iterable[str], model: str | None) -> list[Metric]:
    wanted = [] if isinstance(names, str) else list(dict.fromkeys(map(Metric.named, names)))
    if not wanted:
        raise InputError('metrics must be a list of at least one name, such as ["recall@5"].')
    for metric in wanted:
        if lack := _lack(dataset, metric, model):
            raise InputError(f"{metric} cannot be measured: {lack}.")
    if model is not None and not any(metric.kind in ANSWERS for metric in wanted):
        raise InputError(f"No metric scores the model's answers. Add one of {', '.join(ANSWERS)}, or name no model.")
    return wanted


def _lack(dataset: Dataset, metric: Metric, model: str | None) -> str | None:
    if metric.kind in SPANS and not any(question.has_spans for question in dataset.questions):
        return f"no question of {dataset.name} has an expected phrase"
    if metric.kind == "silent" and all(question.has_answer for question in dataset.questions):
        return f'no question of {dataset.name} is marked as having no answer, with "none" as its source'
    if metric.kind in (*RANKS, "first_right", "citation_hits") and not any(one.has_answer for one in dataset.questions):
        return f"no question of {dataset.name} has an answer"
    if metric.kind in ANSWERS and model is None:
        return "it needs a chat model; name one with model= (--model)"
    if metric.kind in ("exact_match", "f1") and not any(question.answers for question in dataset.questions):
        return f"no question of {dataset.name} has an answer to compare with"
    return None


def _names(configs: Sequence[Config]) -> list[str]:
    if not isinstance(configs, Sequence) or not configs or not all(isinstance(one, Config) for one in configs):
        raise InputError('configs must be a list of at least one Config, such as [Config(), Config(mode="keyword")].')
    names = [name_of(config) for config in configs]
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"Two configurations are both {twice[0]!r}. Remove one, or in Python give each a name.")
    return names


@contextmanager
def _cache_folder(cache: str | PathLike[str] | Literal[False] | None, dataset: Dataset) -> Iterator[Path]:
    if cache is False:
        with tempfile.TemporaryDirectory(prefix="memory-rag-eval-") as temporary:
            yield Path(temporary)
        return
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = (home / "memory_rag" / "eval" if cache is None else checked_path(cache)).resolve()
    inside = folder.relative_to(dataset.folder) if dataset.folder and folder.is_relative_to(dataset.folder) else None
    if inside is not None and not any(part.startswith(".") for part in inside.parts):
        raise InputError(f"The cache {folder} lies among the documents. Choose another with cache= (--cache).")
    try:
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    except OSError as error:
        raise InputError(
            f"Cannot make the cache {folder}: {error.strerror}. Choose another with cache= (--cache)."
        ) from None
    yield folder
