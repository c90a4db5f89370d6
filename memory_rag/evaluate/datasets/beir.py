"""BEIR folders: corpus.jsonl, queries.jsonl and qrels/SPLIT.tsv."""

import logging
import re
from pathlib import Path

import pydantic

from memory_rag.errors import InputError
from memory_rag.evaluate.datasets.dataset import Dataset, Question, Target
from memory_rag.evaluate.datasets.files import Name, Shape, read_records, read_text, stem

_METRICS = ("ndcg@10", "recall@10", "any@10", "all@10", "mrr@10")
_HEADINGS = ("queryid", "corpusid", "score")
_GRADE = re.compile(r"([+-]?\d{1,9})(?:[.,]0*)?")

log = logging.getLogger(__name__)


class _Entry(Shape):
    id: Name = pydantic.Field(validation_alias=pydantic.AliasChoices("_id", "id"))
    title: str | None = None
    text: str


class _Task(Shape):
    turns: list[str] = pydantic.Field(min_length=1)
    gold: list[Name]


def is_beir(folder: Path) -> bool:
    return _file(folder, "corpus").exists()


def load_beir(folder: Path, split: str) -> Dataset:
    splits = {stem(path): path for path in sorted((folder / "qrels").glob("*.tsv*"), reverse=True)}
    if split not in splits:
        way = f"Choose with split= (--split): {', '.join(sorted(splits))}." if splits else "It holds the judgements."
        raise InputError(f"{folder} has no qrels/{split}.tsv. {way}")
    grades = _judgements(splits[split])
    queries = {key: entry.text for key, entry in _entries(_file(folder, "queries")).items()}
    if unknown := [key for key in grades if key not in queries]:
        raise InputError(f"{splits[split]} judges the query {unknown[0]!r}, which queries.jsonl lacks.")
    texts = _corpus(folder)
    if absent := sorted({name for judged in grades.values() for name in judged} - texts.keys()):
        log.warning(
            "%d judged documents, such as %r, are not in the corpus and count as misses.", len(absent), absent[0]
        )
    questions = (
        Question(id=key, text=queries[key], targets=targets)
        for key, judged in grades.items()
        if (targets := tuple(Target((name,), grade) for name, grade in judged.items() if grade > 0))
    )
    return Dataset(
        name=f"{folder.name} ({split})",
        path=folder,
        metrics=_METRICS,
        questions=tuple(questions),
        documents={key: text for key, text in texts.items() if text},
    )


def is_follow_ups(folder: Path) -> bool:
    return is_beir(folder) and _file(folder, "tasks").exists() and not (folder / "qrels").exists()


def load_follow_ups(folder: Path) -> Dataset:
    """A corpus with tasks.jsonl: conversations whose last turn is the question, as in MTRAG."""
    tasks = (record.shaped(_Task) for record in read_records(_file(folder, "tasks")))
    questions = (
        Question(id=f"q{number}", text=task.turns[-1], earlier=tuple(task.turns[:-1]), targets=targets)
        for number, task in enumerate(tasks, 1)
        if (targets := tuple(Target((name,)) for name in dict.fromkeys(task.gold)))
    )
    documents = {key: text for key, text in _corpus(folder).items() if text}
    return Dataset(
        name=folder.name, path=folder, metrics=("recall@5", *_METRICS), questions=tuple(questions), documents=documents
    )


def _corpus(folder: Path) -> dict[str, str]:
    return {
        key: "\n\n".join(part for part in (entry.title, entry.text) if part and part.strip())
        for key, entry in _entries(_file(folder, "corpus")).items()
    }


def _file(folder: Path, name: str) -> Path:
    paths = [folder / f"{name}{ending}" for ending in (".jsonl", ".jsonl.gz", ".json", ".json.gz")]
    return next((path for path in paths if path.exists()), paths[0])


def _entries(path: Path) -> dict[str, _Entry]:
    entries: dict[str, _Entry] = {}
    for record in read_records(path):
        entry = record.shaped(_Entry)
        if entries.setdefault(entry.id, entry) != entry:
            raise InputError(f"{record.place}: the id {entry.id!r} is already used for another text.")
    return entries


def _judgements(path: Path) -> dict[str, dict[str, int]]:
    """Rows of query, document and grade, under a header or none. TREC's four columns are read too."""
    grades: dict[str, dict[str, int]] = {}
    columns: list[int] = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        delimiter = next((one for one in "\t;" if one in line), None)
        parts = line.split(delimiter) if delimiter else re.split(r"[\s,]+", line)
        cells = [part.strip().strip('"') for part in parts]
        headings = [re.sub(r"[\W_]", "", cell.lower()) for cell in cells]
        if set(_HEADINGS) <= set(headings):
            columns = [headings.index(heading) for heading in _HEADINGS]
            continue
        cells = list(filter(None, [cells[at] for at in columns] if 0 < max(columns, default=0) < len(cells) else cells))
        grade = _GRADE.fullmatch(cells[-1]) if len(cells) in (3, 4) else None
        if grade:
            grades.setdefault(cells[0], {})[cells[-2]] = int(grade[1])
        elif cells and (grades or (len(cells) > 1 and any(map(str.isdecimal, cells[:2])))):
            raise InputError(f"{path}, line {number}: expected a query's id, a document's id and a whole-number score.")
    return grades
