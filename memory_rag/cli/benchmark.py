"""`eval`."""

import argparse
import math
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from memory_rag.cli.options import Commands, add_command, add_embedder, embedder_option, positive
from memory_rag.cli.output import note, show_result
from memory_rag.errors import InputError
from memory_rag.records import Mode

if TYPE_CHECKING:
    from memory_rag.evaluate import Config, Report

_SWITCH = {"true": True, "on": True, "yes": True, "false": False, "off": False, "no": False}


def register(commands: Commands) -> None:
    parser = add_command(commands, "eval", run_eval, store=False, json=True)
    parser.add_argument(
        "data", metavar="DATA", help="your folder or export, a BEIR folder, or a LoCoMo, LongMemEval or SQuAD file"
    )
    parser.add_argument("--store", metavar="DIR", help="taken as by every command; no store is read or changed")
    parser.add_argument("--questions", metavar="FILE", help="your CSV or JSONL of question, and source or phrase")
    parser.add_argument("--split", help="for BEIR: which file of qrels/ (default: test)")
    parser.add_argument("--limit", type=positive, metavar="N", help="only the first N questions")
    parser.add_argument("--metric", action="append", metavar="NAME", help="report this, such as recall@5; repeatable")
    parser.add_argument("--model", metavar="NAME", help="also score the answers of this chat model at $OPENAI_BASE_URL")

    group = parser.add_argument_group("configuration")
    group.add_argument("--mode", choices=get_args(Mode), default="hybrid", help="default: hybrid")
    add_embedder(group, "")
    group.add_argument("--passage-size", type=positive, metavar="CHARS", help="the most characters in a passage")
    group.add_argument("--rerank", action="store_true", help="blend in a cross-encoder")
    group.add_argument(
        "--compare",
        action="append",
        type=_changes,
        default=[],
        metavar="KEY=VALUE,...",
        help="also run with these changes to mode, embedder, passage_size or rerank; repeatable",
    )

    group = parser.add_argument_group("output")
    group.add_argument("--html", type=Path, metavar="FILE", help="write a page with charts and the worst misses")
    group.add_argument("--trec", type=Path, metavar="FILE", help="write a TREC run file for each configuration")
    group.add_argument(
        "--fail-under",
        action="append",
        type=_floor,
        default=[],
        metavar="METRIC=VALUE",
        help="exit with 1 if a configuration's mean is lower, as in recall@5=0.9; repeatable",
    )
    keeping = group.add_mutually_exclusive_group()
    keeping.add_argument("--cache", metavar="DIR", help="for embeddings and stores (default: ~/.cache/memory_rag/eval)")
    keeping.add_argument("--no-cache", dest="cache", action="store_const", const=False, help="keep nothing")


def run_eval(arguments: argparse.Namespace) -> int:
    """Measure retrieval on your own questions or a public data set. Your store is not touched."""
    from memory_rag.evaluate import evaluate, load
    from memory_rag.evaluate.metrics import COSTS, Metric
    from memory_rag.evaluate.running import default_metrics

    try:
        configs = _configs(arguments)
        asked = [str(Metric.named(name)) for name in arguments.metric or ()]
        floors = [(str(Metric.named(name)), floor) for name, floor in arguments.fail_under]
    except InputError as error:
        arguments.usage_error(str(error))
    if costs := [name for name, _ in floors if name in COSTS]:
        arguments.usage_error(f"--fail-under is for scores, and for {costs[0]} less is better")
    for path in filter(None, (arguments.html, arguments.trec)):  # Found out now, not after an hour's run.
        if path.is_dir() or not path.parent.is_dir():
            raise InputError(f"Cannot write {path}: name a file in a folder that exists.")
        if path.resolve() in {Path(given).resolve() for given in (arguments.data, arguments.questions) if given}:
            raise InputError(f"{path} is read by this run and would be overwritten. Name another file.")
    dataset = load(arguments.data, questions=arguments.questions, split=arguments.split).subset(limit=arguments.limit)
    metrics = [*(asked or default_metrics(dataset, arguments.model)), *(name for name, _ in floors)]
    report = evaluate(
        dataset, configs=configs, metrics=metrics, model=arguments.model, cache=arguments.cache, progress=True
    )
    _write_files(report, arguments)
    failures = [
        f"memory-rag: {name} is {result.mean(name):.4f} for {result.name}, under {floor:g}."
        for result in report.results
        for name, floor in floors
        if result.mean(name) < floor and not math.isclose(result.mean(name), floor)
    ]
    try:
        show_result(report.to_dict(), str(report), arguments)
    except BrokenPipeError:  # `| head` must not turn a failure into a pass.
        if not failures:
            raise
    for failure in failures:
        note(failure)
    return 1 if failures else 0


def _configs(arguments: argparse.Namespace) -> list["Config"]:
    from memory_rag.evaluate import Config

    base = {key: getattr(arguments, key) for key in ("mode", "passage_size", "rerank")} | embedder_option(arguments)
    return [Config(**base), *(Config(**base | changes) for changes in arguments.compare)]


def _write_files(report: "Report", arguments: argparse.Namespace) -> None:
    if arguments.html:
        report.write_html(arguments.html)
        note(f"Wrote {arguments.html}.")
    for number, result in enumerate(report.results if arguments.trec else (), 1):
        path = arguments.trec if number == 1 else arguments.trec.with_stem(f"{arguments.trec.stem}-{number}")
        result.write_trec(path)
        note(f"Wrote {path}.")


def _changes(text: str) -> dict[str, Any]:
    changes: dict[str, Any] = {}
    for pair in text.split(","):
        key, _, value = (part.strip() for part in pair.partition("="))
        match key := key.replace("-", "_"):
            case "mode" | "embedder" if value:
                changes[key] = None if (key, value) == ("embedder", "none") else value
            case "passage_size":
                changes[key] = positive(value)
            case "rerank" if value.lower() in _SWITCH:
                changes[key] = _SWITCH[value.lower()]
            case _:
                raise argparse.ArgumentTypeError(
                    f"{pair!r} is not like mode=keyword, embedder=MODEL, passage_size=300 or rerank=true"
                )
    return changes


def _floor(text: str) -> tuple[str, float]:
    name, _, value = text.partition("=")
    try:
        if 0 <= float(value) <= 1:
            return name, float(value)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a metric and a number from 0 to 1, such as recall@5=0.9")
