"""The rows that are ratios against a peer."""

import shutil
from collections.abc import Callable, Mapping, Sequence
from statistics import fmean, median

from benchmarks.speed.protocol import CHAT_PEERS, DOCUMENT_PEERS, OURS, K, Result
from benchmarks.speed.runner import Runner
from benchmarks.speed.table import Line, Row, faster, leaner, p95
from benchmarks.speed.workloads import Corpus

Results = Mapping[str, Result]


def ingest(runner: Runner) -> Row:
    corpus = runner.workloads.covid
    results = {side: runner.ingested(side, corpus) for side in runner.sides(DOCUMENT_PEERS)}
    return Row(
        [faster("First ingest of COVID-QA", {side: one["seconds"] for side, one in results.items()}, "s", 1.5)],
        f"{len(list(corpus.folder.iterdir()))} papers, read, split, embedded and indexed on disk, once. Imports and "
        f"the first loading of the model are not timed. {_counts(results)}",
    )


def start(runner: Runner) -> Row:
    corpus, sides = runner.workloads.covid, runner.sides(DOCUMENT_PEERS)
    runs = {side: [runner.searched(side, corpus)] for side in sides}
    for number in range(1, runner.sizes.starts):
        for side in sides:
            question = [corpus.questions[number]]
            runs[side].append(runner.run(side, "search", runner.store(side, corpus), questions=question, warm_up=1))
    seconds = {side: median(run["first_result_at"] - run["launched_at"] for run in runs[side]) for side in sides}
    memory = {side: median(run["first_result_bytes"] for run in runs[side]) for side in sides}
    return Row(
        [faster("New process to first result", seconds, "s", 6), leaner("Peak memory by then", memory, 0.55)],
        "from the launch of Python to the first hits from the COVID-QA store, with files in the page cache; the "
        f"median over processes ({runner.sizes.starts} a side). Memory is the peak resident set, held against the "
        "leaner peer.",
    )


def search(runner: Runner) -> Row:
    lines, counts = _warm_search(runner, runner.workloads.covid)
    return Row(
        lines,
        f"the COVID-QA store, with real vectors. After {runner.sizes.warm_up} other questions and a pause, "
        f"{runner.sizes.questions} distinct ones are each asked once for {K} hits; embedding the question is timed. "
        f"Ours is hybrid, and the peers' is vector-only. {counts}",
    )


def large(runner: Runner) -> Row:
    lines, counts = _warm_search(runner, runner.workloads.scale.large)
    return Row(
        lines,
        f"warm search in the same way, on {runner.workloads.scale.description} Questions come in turn from COVID-QA "
        f"and from the further text's own, if it has any. {counts}",
    )


def chat(runner: Runner) -> Row:
    sizes, chats = runner.sizes, runner.workloads.chats
    results = {}
    for side in runner.sides(CHAT_PEERS):
        with runner.scratch() as scratch:
            store = shutil.copytree(runner.filled(side), scratch / "users")
            results[side] = runner.run(
                side, "chat", store, writes=chats.writes, searches=chats.searches, warm_up=sizes.warm_up
            )
    finding = f"Searching one user among {sizes.users:,}"
    hits = "; ".join(f"{side} {mean:.1f}" for side, mean in _each(results, "hits", fmean).items())
    return Row(
        [
            faster("Storing a chat turn, median", _each(results, "writes", median), "ms", 4),
            faster("Storing a chat turn, mean", _each(results, "writes", fmean), "ms"),
            faster(f"{finding}, median", _each(results, "searches", median), "ms", 3.5),
            faster(f"{finding}, p95", _each(results, "searches", p95), "ms"),
        ],
        f"each user starts with {sizes.turns} LoCoMo turns that have synthetic vectors. After a warm-up, "
        f"{sizes.writes} users each store one turn, then {sizes.recalls} are each asked one question, all with the "
        "real model. Our time includes opening the conversation, and the mean includes batched index writes. mem0 "
        "has `infer=False` and its base install, so it does no keyword or entity work; local Qdrant is its default "
        f"store. Mean hits of {K}: {hits}.",
    )


def _warm_search(runner: Runner, corpus: Corpus) -> tuple[list[Line], str]:
    results = {side: runner.searched(side, corpus) for side in runner.sides(DOCUMENT_PEERS)}
    work = f"Warm search at {results[OURS]['passages']:,} passages"
    lines = [
        faster(f"{work}, median", _each(results, "seconds", median), "ms", 2),
        faster(f"{work}, p95", _each(results, "seconds", p95), "ms"),
    ]
    return lines, _counts(results)


def _each(results: Results, key: str, summary: Callable[[Sequence[float]], float]) -> dict[str, float]:
    return {side: summary(result[key]) for side, result in results.items()}


def _counts(results: Results) -> str:
    return "Passages: " + "; ".join(f"{side} {result['passages']:,}" for side, result in results.items()) + "."
