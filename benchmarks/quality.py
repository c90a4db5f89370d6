"""Measures retrieval on the public data sets with `memory_rag.evaluate`, and prints Markdown tables.

Embeddings and stores are kept in benchmarks/.cache, so the first run is by far the longest.
"""

import argparse
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from unittest import mock

from benchmarks import answers, people, questions
from memory_rag import Memory
from memory_rag.evaluate import Config, Dataset, Result, evaluate, load
from memory_rag.evaluate.metrics import QUOTATIONS
from memory_rag.evaluate.stores import built
from memory_rag.retrieval import search, signals

_CACHE = Path(__file__).parent / ".cache" / "quality"
_LANGUAGES = ("de", "zh", "ar")
_FILES = {
    "covid": "covid-qa",
    "scifact": "scifact",
    "locomo": "locomo/locomo10.json",
    "longmemeval": "longmemeval/longmemeval_s_fifth.json.gz",
    "hotpotqa": "hotpotqa",
    "2wiki": "2wiki",
    "piaf": "piaf",
    "financebench": "financebench",
    "mtrag": "mtrag",
    "wikiqa": "wikiqa/dev.tsv",
    "everyday": "everyday/users.jsonl",
    "prefeval": "prefeval/preferences.jsonl",
    "locomo-plus": "locomo-plus/cues.json",
    "beam": "beam/chats.json.gz",
    "chats": "../cases/chats.jsonl",
    **{language: f"xquad/xquad.{language}.json" for language in ("en", *_LANGUAGES)},
}
_ONLY_DOCUMENTS = {"named", "definition", "spread", "edition", "copy", "repeat"}
_ONLY_CHATS = {*signals.WEIGHTS, "echo", "evidence", "fact"} - {"keyword", "vector", "source", "named", "neighbours"}

Cells = Sequence[str]


@dataclass(frozen=True)
class Case:
    title: str
    dataset: Dataset
    metric: str
    floor: float
    tuned_on: frozenset[str] = frozenset()
    """The ids of the questions on which the weights were chosen."""

    def run(self, config: Config | None = None) -> Result:
        config = config or Config()
        print(f"{self.title}: {config.mode}{', reranked' * config.rerank}", file=sys.stderr)
        report = evaluate(
            self.dataset, configs=[config], metrics=[self.metric], cache=_CACHE, progress=sys.stderr.isatty()
        )
        return report.results[0]

    def figure(self, result: Result) -> str:
        estimate = result.estimate(self.metric)
        return f"{estimate.mean:.3f} [{estimate.low:.3f}, {estimate.high:.3f}]"

    def line(self, result: Result, beside: Sequence[Result] = ()) -> Cells:
        untuned = result.subset(lambda one: one.id not in self.tuned_on)
        return (
            self.title,
            f"{len(result.questions):,}",
            f"**{result.mean(self.metric):.3f}**",
            self.figure(untuned) if untuned.questions else "None",
            *([f"{other.mean(self.metric):.3f}" for other in beside] or ("", "")),
            f"{self.floor:.2f}{'' if result.mean(self.metric) >= self.floor else ' (missed)'}",
        )


def covid(data: Path) -> Case:
    dataset = load(data / _FILES["covid"])
    even = frozenset(one.id for one in dataset.questions if int(one.id.partition("#")[0]) % 2 == 0)
    return Case("COVID-QA span recall in 2,000 tokens", dataset, "span_recall@2000", 0.86, even)


def scifact(data: Path) -> Case:
    return Case("SciFact nDCG@10", load(data / _FILES["scifact"]), "ndcg@10", 0.72)


def locomo(data: Path) -> Case:
    dataset = load(data / _FILES["locomo"])
    first = list(dict.fromkeys(one.conversation for one in dataset.questions))[:5]
    tuned = frozenset(one.id for one in dataset.questions if one.conversation in first)
    return Case("LoCoMo turn recall@10", dataset, "recall@10", 0.78, tuned)


def longmemeval(data: Path) -> Case:
    dataset = load(data / _FILES["longmemeval"])  # Its misses suggested two rules, so no question is untuned.
    return Case("LongMemEval fifth, all@5", dataset, "all@5", 0.88, frozenset(one.id for one in dataset.questions))


def xquad(language: str) -> Callable[[Path], Case]:
    return lambda data: Case(f"XQuAD recall@5, {language}", load(data / _FILES[language]), "recall@5", 0.88)


def _titled(folder: Path) -> Dataset:
    """A BEIR folder, with each title as a Markdown heading."""
    dataset = load(folder)
    return replace(dataset, documents={name: f"# {text}" for name, text in dataset.documents.items()})


def _halved(title: str, dataset: Dataset, metric: str, floor: float) -> Case:
    return Case(title, dataset, metric, floor, frozenset(one.id for one in dataset.questions[::2]))


def titled(name: str, title: str, metric: str, floor: float) -> Callable[[Path], Case]:
    return lambda data: _halved(f"{title} {metric}", _titled(data / _FILES[name]), metric, floor)


def financebench(data: Path) -> Case:
    folder = data / _FILES["financebench"]
    return _halved(
        "FinanceBench page in five", load(folder / "filings", questions=folder / "questions.jsonl"), "any@5", 0.55
    )


_SETS: dict[str, Callable[[Path], Case]] = {make.__name__: make for make in (covid, scifact, locomo, longmemeval)}
_SETS |= {language: xquad(language) for language in _LANGUAGES}
_SETS |= {
    "hotpotqa": titled("hotpotqa", "HotpotQA", "recall@5", 0.92),
    "2wiki": titled("2wiki", "2Wiki", "recall@5", 0.90),
    "piaf": titled("piaf", "PIAF", "recall@1", 0.70),
    "financebench": financebench,
}
_NEEDS = {
    "context": ("covid", "en"),
    "answers": ("wikiqa", "en", *_LANGUAGES),
    "asked": ("mtrag", "2wiki"),
    "people": ("everyday", "prefeval", "locomo-plus", "beam", "chats", "longmemeval", "locomo", "hotpotqa"),
}
_PARTS = (*_SETS, "rerank", *_NEEDS, "signals")
_QUICK = ("covid", "locomo", "de", "context")


def quality(cases: dict[str, Case], rerank: bool) -> Iterator[Cells]:
    yield "Set", "Questions", "Default", "Untuned questions", "Keyword alone", "Vector alone", "Floor"
    for name, case in cases.items():
        yield case.line(case.run(), [case.run(Config(mode="keyword")), case.run(Config(mode="vector"))])
        if rerank and name == "locomo":
            reranked = replace(case, title=f"{case.title}, reranked", floor=0.83)
            yield reranked.line(reranked.run(Config(rerank=True)))


def context(data: Path) -> Iterator[Cells]:
    own = covid(data)
    strangers = replace(own.dataset, questions=load(data / _FILES["en"]).questions)
    answered, refused = (
        replace(own, title="context", dataset=dataset, metric="context_nonempty").run().mean("context_nonempty")
        for dataset in (own.dataset, strangers)
    )
    yield "`context` on the COVID-QA store", "Share", "Floor"
    yield "Not empty for its own questions", f"{answered:.1%}", "95%"
    yield "Empty for XQuAD's English questions", f"{1 - refused:.1%}", "80%"


def answered(data: Path) -> Iterator[Cells]:
    """With no chat model."""
    sets = {"WikiQA": answers.wikiqa(data / _FILES["wikiqa"])}
    sets |= {f"XQuAD with gaps, {one}": answers.xquad_with_gaps(data / _FILES[one]) for one in ("en", *_LANGUAGES)}
    yield "Set", "Questions", "First right", "Silent", "Precision", "F1", "Odd half: first right", "Odd half: F1"
    for title, dataset in sets.items():
        result = evaluate(dataset, metrics=QUOTATIONS, cache=_CACHE, progress=sys.stderr.isatty()).results[0]
        odd = replace(result, questions=result.questions[1::2])
        figures = [*map(result.mean, QUOTATIONS), odd.mean("first_right"), odd.mean("ask_f1")]
        yield title, f"{len(result.questions):,}", *(f"{figure:.3f}" for figure in figures)


Measure = Callable[[Memory, Dataset], Iterator[float]]


def _halves(rows: Sequence[tuple[str, Dataset, Measure, float]]) -> Iterator[Cells]:
    """The even half is that of the questions, or of the users where there are any. A floor over 1 is a ceiling."""
    yield "Set", "Questions", "Default", "Even half", "Odd half", "Floor"
    for title, dataset, measure, floor in rows:
        with built(dataset, Config(), _CACHE, sys.stderr.isatty()) as memory:
            scores = list(measure(memory, dataset))
        users = list(dict.fromkeys(one.user for one in dataset.questions))
        order = [users.index(one.user) for one in dataset.questions] if len(users) > 1 else range(len(scores))
        even, odd = (fmean(score for at, score in zip(order, scores, strict=True) if at % 2 == half) for half in (0, 1))
        mean, is_size = fmean(scores), floor > 1
        target = f"{'At most ' * is_size}{floor:g}{' (missed)' * (mean > floor if is_size else mean < floor)}"
        whole, *halves = (f"{figure:,.{0 if is_size else 3}f}" for figure in (mean, even, odd))
        yield title, f"{len(scores):,}", f"**{whole}**", *halves, target


def asked(data: Path) -> Iterator[Cells]:
    code = Dataset(name="asyncio", path=questions.ASYNCIO, metrics=(), questions=(), folder=questions.ASYNCIO)
    return _halves(
        [
            ("MTRAG follow-up recall@5", load(data / _FILES["mtrag"]), questions.follow_ups, 0.90),
            ("A misspelt 2Wiki title in five", _titled(data / _FILES["2wiki"]), questions.misspelt, 0.80),
            ("The definition is first, in asyncio", code, questions.definitions, 0.90),
        ]
    )


def people_sets(data: Path) -> list[tuple[str, Dataset, Measure, float]]:
    files = {name: data / place for name, place in _FILES.items()}
    haystacks, everyday = load(files["longmemeval"]), people.everyday(files["everyday"])

    def among(name: str, persons: list[people.Person], others: int = 8) -> Dataset:
        return people.dataset(name, files[name], persons, haystacks, others)

    trivia = [one.text for one in load(files["hotpotqa"]).questions[:30]]
    return [
        ("Everyday, reaches the model", among("everyday", everyday), people.reached, 0.85),
        ("The same among 40 other sessions", among("everyday", everyday, 40), people.reached, 0.78),
        ("PrefEval", among("prefeval", people.prefeval(files["prefeval"])), people.reached, 0.97),
        ("LoCoMo-Plus", among("locomo-plus", people.locomo_plus(files["locomo-plus"])), people.reached, 0.88),
        ("BEAM", people.beam(files["beam"]), people.evidence_quoted, 0.85),
        ("Chats", among("chats", people.chats(files["chats"], everyday), 0), people.reached, 0.89),
        (
            "An impersonal request, in tokens",
            people.impersonal(among("everyday", everyday), trivia),
            people.tokens_sent,
            400,
        ),
        ("LoCoMo evidence in the request", load(files["locomo"]), people.evidence_sent, 0.87),
    ]


def remembered(data: Path) -> Iterator[Cells]:
    return _halves(people_sets(data))


def without_each_signal(cases: dict[str, Case]) -> Iterator[Cells]:
    """The paired change with one signal or step left out. A star marks a 95% interval that excludes zero."""
    chosen = [case for name, case in cases.items() if name not in _LANGUAGES]
    baselines = [case.run() for case in chosen]

    def change(case: Case, baseline: Result, name: str) -> str:
        if name in (_ONLY_DOCUMENTS if case.dataset.sessions else _ONLY_CHATS):
            return ""
        steps = tuple(step for step in search.STEPS if step.__name__ != name)
        weights = {name: 0.0} if name in signals.WEIGHTS else {}
        with mock.patch.dict(signals.WEIGHTS, weights), mock.patch.object(search, "STEPS", steps):
            difference = case.run().difference(baseline, case.metric)
        return f"{difference.mean:+.3f}{'*' * difference.excludes_zero}"

    yield "Without", "Weight", *(case.title.split()[0] for case in chosen)
    rows = {name: f"{weight:g}" for name, weight in signals.WEIGHTS.items()}
    for name, weight in (rows | {step.__name__: "" for step in search.STEPS if step.__name__ != "reranker"}).items():
        yield name, weight, *(change(*pair, name) for pair in zip(chosen, baselines, strict=True))


def show(table: Iterator[Cells]) -> None:
    for number, cells in enumerate(table):
        print(f"| {' | '.join(cells)} |", flush=True)
        if number == 0:
            print("|---" * len(cells) + "|")
    print()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.quality", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, metavar="DIR", help=f"holds {', '.join(_FILES.values())}")
    size = parser.add_mutually_exclusive_group()
    size.add_argument("--quick", action="store_true", help=f"only {', '.join(_QUICK)}")
    size.add_argument("--only", default=",".join(_PARTS), metavar="PART,...", help=f"any of {', '.join(_PARTS)}")
    arguments = parser.parse_args()
    parts = _QUICK if arguments.quick else arguments.only.split(",")
    if unknown := [name for name in parts if name not in _PARTS]:
        parser.error(f"there is no part {unknown[0]!r}. Choose from {', '.join(_PARTS)}")
    needed = [name for part in parts for name in _NEEDS.get(part, [part]) if name in _FILES]
    if absent := [path for name in needed if not (path := arguments.data / _FILES[name]).exists()]:
        parser.error(f"{absent[0]} does not exist. docs/benchmarks.md says where the data sets come from")
    _CACHE.mkdir(parents=True, exist_ok=True)
    cases = {name: make(arguments.data) for name, make in _SETS.items() if name in parts}
    if cases:
        show(quality(cases, rerank="rerank" in parts))
    for part, table in {"context": context, "answers": answered, "asked": asked, "people": remembered}.items():
        if part in parts:
            show(table(arguments.data))
    if cases and "signals" in parts:
        show(without_each_signal(cases))


if __name__ == "__main__":
    main()
