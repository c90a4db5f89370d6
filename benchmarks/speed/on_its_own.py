"""The rows that hold memory_rag against itself or against a fixed limit."""

import re
import subprocess
import sys
import textwrap
import time
from statistics import median

from benchmarks.scale.stores import store_of
from benchmarks.speed import texts
from benchmarks.speed.protocol import MODEL_LIBRARIES, OURS
from benchmarks.speed.runner import Runner
from benchmarks.speed.table import Line, Row, absent, growth, p95, shown
from benchmarks.speed.workloads import settling


def sync(runner: Runner) -> Row:
    corpus = runner.workloads.short_files
    first = runner.ingested(OURS, corpus)
    runs = [runner.run(OURS, "sync", runner.store(OURS, corpus), folder=corpus.folder) for _ in range(3)]
    seconds = median(run["seconds"] for run in runs)
    share = seconds / first["seconds"]
    loaded = sorted({name for run in runs for name in run["model_libraries"]})
    work = f"Sync of {len(list(corpus.folder.rglob('*.txt'))):,} unchanged files"
    outcome = f"{share:.2%} of {shown(first['seconds'], 's')}"
    return Row(
        [
            Line(work, {OURS: seconds}, "ms", outcome, "under 1% of the first ingest", share < 0.01, share),
            absent("Model libraries that it imports", loaded, "loads no model"),
        ],
        "short files of about one passage each, which make the first ingest (real model) brief and the target "
        f"harder. The sync is opening the store, ingesting and closing, the median of {len(runs)} fresh processes. "
        "Neither time includes importing memory_rag; with Python's start and the imports, the sync takes "
        f"{shown(median(run['process_seconds'] for run in runs), 'ms')}.",
    )


def edit(runner: Runner) -> Row:
    paper = max(runner.workloads.papers.values(), key=len)
    wrapped = "\n".join(textwrap.fill(line, 80) for line in paper.splitlines())
    counts = []
    for text in (paper, wrapped):
        with runner.scratch() as scratch:
            (scratch / "docs").mkdir()
            versions = texts.edited(text, runner.sizes.edits)
            result = runner.run(OURS, "edit", scratch / "paper", folder=scratch / "docs", versions=versions)
        whole, *later = result["embedded"]
        counts += later
    worst, outcome = max(counts), f"median {median(counts):g}, of about {whole}"
    return Row(
        [Line("One sentence edited, worst case", {OURS: worst}, "passages", outcome, "at most 5 embedded", worst <= 5)],
        f"{len(counts)} edits that lengthen, insert or delete a sentence at a random place in the longest COVID-QA "
        f"paper ({len(paper):,} characters), half of them in a hard-wrapped copy, with an ingest after each.",
    )


def scale(runner: Runner) -> Row:
    corpora = runner.workloads.scale
    small, large = (runner.ingested(OURS, corpus) for corpus in (corpora.small, corpora.large))
    few, many = (runner.searched(OURS, corpus) for corpus in (corpora.small, corpora.large))
    each = [one["seconds"] / one["passages"] for one in (small, large)]
    peaks = [
        Line(
            f"Ten times the corpus: peak memory {work}",
            {OURS: after["peak_bytes"]},
            "MB",
            f"from {shown(before['peak_bytes'], 'MB')}",
            "reported",
        )
        for work, before, after in (("ingesting", small, large), ("searching", few, many))
    ]
    return Row(
        [
            growth("Ten times the corpus: ingest per passage", each[0], each[1], 1.3),
            growth("Ten times the corpus: search p95", p95(few["seconds"]), p95(many["seconds"]), 2),
            *peaks,
        ],
        f"{large['passages']:,} passages against a random tenth of the files ({small['passages']:,}), with the same "
        f"questions, on {corpora.description} So the ingest time leaves out the model, whose cost for each passage "
        "is constant and would hide any growth.",
    )


def million(runner: Runner) -> Row:
    questions, sizes = runner.workloads.scale.large.questions, runner.sizes
    stores = [store_of(runner.workloads, size) for size in sizes.few_and_many]
    few, many = (
        runner.run(OURS, "search", store, questions=questions, warm_up=sizes.warm_up, pause=settling(size))
        for store, size in zip(stores, sizes.few_and_many, strict=True)
    )
    runs = [
        [runner.run(OURS, "search", one, questions=[asked], warm_up=1) for one in stores] for asked in questions[:5]
    ]
    first = [median(run["first_result_at"] - run["launched_at"] for run in some) for some in zip(*runs, strict=True)]
    at, peak = f"{many['passages']:,} passages", many["peak_bytes"]
    by_then = f"{shown(runs[0][1]['first_result_bytes'], 'MB')} by the first result"
    return Row(
        [
            growth(f"New process to first result, {at}", first[0], first[1], 3),
            growth(f"Warm search at {at}, median", median(few["seconds"]), median(many["seconds"]), 3),
            Line(f"Peak memory at {at}", {OURS: peak}, "MB", by_then, "at most 2,500 MB", peak <= 2.5e9),
        ],
        f"against {few['passages']:,} passages, in the stores of `benchmarks.scale`, which are kept between runs. The "
        f"first result is the median of {len(runs)} processes. The peak is that of one which "
        f"answers {sizes.questions} questions.",
    )


def command_help(runner: Runner) -> Row:
    command = [sys.executable, "-X", "importtime", "-m", "memory_rag", "--help"]
    began = time.perf_counter()
    log = subprocess.run(command, check=True, capture_output=True, text=True).stderr
    seconds = time.perf_counter() - began
    imported = set(re.findall(r"^import time:.*\| +(\w+)", log, re.MULTILINE))
    slow = sorted(imported & (MODEL_LIBRARIES | {"chromadb", "openai"}))
    return Row(
        [absent("Slow imports of `memory-rag --help`", slow, "no model, Chroma or openai")],
        f"read from `python -X importtime`, which listed {len(imported)} top-level modules in {shown(seconds, 'ms')}.",
    )
