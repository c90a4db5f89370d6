"""SQuAD-style files, nested as published or flat as Hugging Face exports them. A paragraph is a source."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pydantic

from memory_rag.evaluate.datasets.dataset import Dataset, Question, Span, Target
from memory_rag.evaluate.datasets.files import Name, Record, Shape, stem

_METRICS = ("recall@5", "recall@1", "ndcg@10", "mrr@10", "span_recall@2000")


class _Answer(Shape):
    text: str
    answer_start: int | None = None


class _Asked(Shape):
    id: Name | None = None
    question: Name
    answers: list[_Answer]
    is_impossible: bool | None = None

    @pydantic.field_validator("answers", mode="before")
    @classmethod
    def _from_columns(cls, value: Any) -> Any:
        if isinstance(value, dict) and all(isinstance(column, list) for column in value.values()):
            return [dict(zip(value, row, strict=True)) for row in zip(*value.values(), strict=True)]
        return value


class _Flat(_Asked):
    context: str


class _Paragraph(Shape):
    context: str
    qas: list[_Asked]


class _Article(Shape):
    paragraphs: list[_Paragraph]


class _File(Shape):
    data: list[_Article]


def load_squad(path: Path, records: list[Record]) -> Dataset:
    names: dict[str, str] = {}
    questions: list[Question] = []
    for paragraph in _paragraphs(records):
        if not paragraph.context.strip():
            continue
        source = names.setdefault(paragraph.context, f"paragraph-{len(names) + 1}")
        for asked in paragraph.qas:
            if asked.answers and not asked.is_impossible:
                places = tuple(span for one in asked.answers if (span := _span(source, paragraph.context, one)))
                question = Question(
                    id=asked.id or str(len(questions) + 1),
                    text=asked.question,
                    answers=tuple(one.text for one in asked.answers),
                    targets=(Target((source,)),),
                    spans=(places,) if places else (),
                )
                questions.append(question)
    documents = {name: text for text, name in names.items()}
    return Dataset(name=stem(path), path=path, metrics=_METRICS, questions=tuple(questions), documents=documents)


def _paragraphs(records: list[Record]) -> Iterator[_Paragraph]:
    for record in records:
        keys = record.value if isinstance(record.value, dict) else ()
        if "data" in keys:
            yield from (paragraph for article in record.shaped(_File).data for paragraph in article.paragraphs)
        elif "paragraphs" in keys:
            yield from record.shaped(_Article).paragraphs
        elif "qas" in keys:
            yield record.shaped(_Paragraph)
        else:
            flat = record.shaped(_Flat)
            yield _Paragraph(context=flat.context, qas=[flat])


def _span(source: str, context: str, answer: _Answer) -> Span | None:
    """The answer's occurrence nearest to its stated start, which in published files is often a little off."""
    text = answer.text.strip()
    starts = [found.start() for found in re.finditer(f"(?={re.escape(text)})", context)] if text else []
    start = min(starts, key=lambda start: abs(start - (answer.answer_start or 0)), default=None)
    return None if start is None else Span(source, start, start + len(text))
