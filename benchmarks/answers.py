"""Answers with no chat model: whether the first quotation is right, and whether `ask` keeps quiet when it should."""

import csv
import json
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from memory_rag.evaluate import Dataset
from memory_rag.evaluate.datasets.dataset import Question


def wikiqa(path: Path) -> Dataset:
    """A document for each page, with a paragraph for each sentence. A question may have no answer on any page."""
    with path.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
    documents, questions = {}, []
    for number, group in groupby(rows, lambda row: row["QuestionID"]):
        page = list(group)
        documents[page[0]["DocumentID"]] = "\n\n".join(
            [f"# {page[0]['DocumentTitle']}", *(row["Sentence"] for row in page)]
        )
        answers = tuple(row["Sentence"] for row in page if row["Label"] == "1")
        questions.append(Question(id=number, text=page[0]["Question"], answers=answers))
    return Dataset(name="WikiQA", path=path, metrics=(), questions=tuple(questions), documents=documents)


def xquad_with_gaps(path: Path) -> Dataset:
    """Each article without its last two paragraphs, and every second question. Those on the gaps have no answer."""
    articles = json.loads(path.read_text("utf-8"))["data"]
    documents = {f"{one['title']}.txt": "\n\n".join(p["context"] for p in one["paragraphs"][:-2]) for one in articles}

    def questions() -> Iterator[Question | None]:
        for article, text in zip(articles, documents.values(), strict=True):
            for at, paragraph in enumerate(article["paragraphs"], 3 - len(article["paragraphs"])):
                for asked in paragraph["qas"]:
                    answer, is_kept = asked["answers"][0]["text"], at <= 0
                    question = Question(id=asked["id"], text=asked["question"], answers=(answer,) * is_kept)
                    yield question if is_kept or answer not in text else None

    chosen = tuple(filter(None, list(questions())[::2]))
    return Dataset(
        name="XQuAD with gaps", path=path.with_suffix(".gaps"), metrics=(), questions=chosen, documents=documents
    )
