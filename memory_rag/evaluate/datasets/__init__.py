"""Telling from a path which kind of data set it is."""

import glob
from collections import Counter
from dataclasses import replace
from os import PathLike
from pathlib import Path

from memory_rag.checks import checked_path
from memory_rag.errors import InputError, missing_path
from memory_rag.evaluate.datasets.beir import is_beir, is_follow_ups, load_beir, load_follow_ups
from memory_rag.evaluate.datasets.chats import load_locomo, load_longmemeval
from memory_rag.evaluate.datasets.dataset import Dataset, Question
from memory_rag.evaluate.datasets.files import extension, read_records
from memory_rag.evaluate.datasets.questions import read_questions
from memory_rag.evaluate.datasets.squad import load_squad
from memory_rag.evaluate.metrics import QUOTATIONS
from memory_rag.evaluate.page import is_report
from memory_rag.store.ledger.sqlite import LEDGER

_QUESTION_FILES = ("questions.csv", "questions.tsv", "questions.jsonl", "questions.jsonl.gz")
_OWN = "For questions of your own: memory-rag eval FOLDER --questions FILE"


def load(
    path: str | PathLike[str], *, questions: str | PathLike[str] | None = None, split: str | None = None
) -> Dataset:
    """A BEIR folder, a LoCoMo, LongMemEval or SQuAD-style file, or your own documents.

    Your own are a folder or an export, with `questions` in a CSV or JSONL file. `split` is for BEIR: "test" by default.
    """
    place = checked_path(path).resolve()
    if not place.exists():
        raise missing_path(path)
    if questions is None and split is None and is_follow_ups(place):
        dataset = load_follow_ups(place)
    elif questions is None and place.is_dir() and is_beir(place):
        dataset = load_beir(place, split or "test")
    elif split is not None:
        raise InputError(f"Only a BEIR folder, with its corpus.jsonl, has splits. Leave the split out for {path}.")
    elif questions is not None:
        dataset = _own(place, checked_path(questions).resolve())
    else:
        dataset = _folder(place) if place.is_dir() else _published(place)
    if not dataset.questions:
        raise InputError(f"{path} holds no question that has evidence to find.")
    return replace(dataset, questions=_with_distinct_ids(dataset.questions)).subset()


def _folder(folder: Path) -> Dataset:
    found = [folder / name for name in _QUESTION_FILES if (folder / name).is_file()]
    if len(found) == 1:
        has_only_docs = [child.name for child in folder.iterdir() if _is_content(child, found[0])] == ["docs"]
        return replace(_own(folder / "docs" if has_only_docs else folder, found[0]), name=folder.name)
    raise InputError(
        f"{folder} is not a BEIR folder, and has {'several question files' if found else 'no questions.csv'}. "
        f"For LoCoMo, LongMemEval or SQuAD, name the file. {_OWN}"
    )


def _is_content(path: Path, questions: Path) -> bool:
    return path != questions and not path.name.upper().startswith((".", "LICENSE", "LICENCE"))


def _own(place: Path, file: Path) -> Dataset:
    if not place.is_dir() and extension(place) != ".jsonl":
        raise InputError(f"Questions go with a folder of documents or a .jsonl export, and {place} is neither.")
    if (place / LEDGER).exists():
        raise InputError(
            f"{place} is a store. Evaluate an export of it: memory-rag export memory.jsonl --store {place}"
        )
    questions = tuple(read_questions(file))
    metrics = ("recall@5", "any@5", "all@5", "ndcg@10", "mrr@10")
    spans = ("span_recall@2000", "passage_recall@5")
    has_spans = [question.has_spans for question in questions if question.has_answer]
    # Questions, and a report that quotes them, would be the best match for themselves.
    quoting = [file, *(place / name for name in _QUESTION_FILES), *filter(is_report, place.rglob("*.htm*"))]
    return Dataset(
        name=place.name,
        path=place,
        metrics=(*(spans + metrics if all(has_spans) else metrics + spans * any(has_spans)), *QUOTATIONS),
        unit="page" if all(one.expectation.pages for one in questions if one.expectation) else "source",
        questions=questions,
        folder=place if place.is_dir() else None,
        exclude=tuple(f"/{glob.escape(one.relative_to(place).as_posix())}" for one in quoting if place in one.parents),
        export=None if place.is_dir() else place,
    )


def _published(file: Path) -> Dataset:
    records = [] if extension(file) in (".csv", ".tsv", ".xlsx") else read_records(file)
    keys = set(records[0].value) if records and isinstance(records[0].value, dict) else set()
    if keys & {"haystack_sessions", "haystack_session_ids"}:
        return load_longmemeval(file, records)
    if keys & {"qa", "conversation"}:
        return load_locomo(file, records)
    if keys & {"data", "paragraphs", "context"}:
        return load_squad(file, records)
    raise InputError(f"{file} is not in the form of LoCoMo, LongMemEval or SQuAD. For BEIR, name the folder. {_OWN}")


def _with_distinct_ids(questions: tuple[Question, ...]) -> tuple[Question, ...]:
    """A run file needs them. The second "7" becomes "7#2"."""
    seen: Counter[str] = Counter()
    distinct = []
    for question in questions:
        seen[question.id] += 1
        distinct.append(
            question if seen[question.id] == 1 else replace(question, id=f"{question.id}#{seen[question.id]}")
        )
    return tuple(distinct)
