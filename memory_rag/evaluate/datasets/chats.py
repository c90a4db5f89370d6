"""LoCoMo and LongMemEval. Each conversation is one user's, and its labels stay outside the store."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from memory_rag.checks import checked_time
from memory_rag.errors import InputError
from memory_rag.evaluate.datasets.dataset import Dataset, Question, Session, Target
from memory_rag.evaluate.datasets.files import Name, Record, Shape, stem
from memory_rag.messages import Message

_LOCOMO_CATEGORIES = {1: "multi-hop", 2: "temporal", 3: "open-domain", 4: "single-hop"}  # 5 has no true answer.
_TURN_ID = re.compile(r"D\d+:\d+")
_TIME_FORMATS = ("%I:%M %p on %d %B, %Y", "%Y/%m/%d (%a) %H:%M", "%Y/%m/%d %H:%M", "%Y/%m/%d")


class _LocomoTurn(Shape):
    speaker: Name
    dia_id: Name
    text: str
    blip_caption: str | None = None


class _LocomoSession(Shape):
    turns: list[_LocomoTurn]


class _LocomoQuestion(Shape):
    question: Name
    category: int
    evidence: list[str] | None = None
    answer: str | None = None


class _LocomoSample(Shape):
    sample_id: Name | None = None
    conversation: dict[str, Any]
    qa: list[_LocomoQuestion]


class _Turn(Shape):
    role: Literal["user", "assistant"]
    content: str


class _Haystack(Shape):
    question_id: Name
    question: Name
    question_type: str | None = None
    question_date: str | None = None
    answer: str | None = None
    answer_session_ids: list[Name]
    haystack_session_ids: list[Name]
    haystack_dates: list[str]
    haystack_sessions: list[list[_Turn]]


def load_locomo(path: Path, records: list[Record]) -> Dataset:
    sessions: list[Session] = []
    questions: list[Question] = []
    labels: dict[str, str] = {}
    for number, record in enumerate(records, 1):
        sample, user = record.shaped(_LocomoSample), f"user-{number}"
        conversation, turn_ids = sample.sample_id or str(number), set()
        for name, time, turns in _locomo_sessions(record.place, sample.conversation):
            said = {f"{user}/{name}/{position}": turn for position, turn in enumerate(turns)}
            labels |= {key: turn.dia_id for key, turn in said.items()}
            turn_ids |= {turn.dia_id for turn in turns}
            messages = (
                Message("user", _with_caption(turn), name=turn.speaker, time=time, id=key) for key, turn in said.items()
            )
            sessions.append(Session(user, name, tuple(messages)))
        for position, asked in enumerate(sample.qa, 1):
            named = dict.fromkeys(_TURN_ID.findall(" ".join(asked.evidence or ())))
            targets = tuple(Target((name,)) for name in named if name in turn_ids)
            if targets and asked.category in _LOCOMO_CATEGORIES:
                question = Question(
                    id=f"{conversation}-{position}",
                    text=asked.question,
                    category=_LOCOMO_CATEGORIES[asked.category],
                    conversation=conversation,
                    user=user,
                    answers=(asked.answer,) if asked.answer else (),
                    targets=targets,
                )
                questions.append(question)
    return Dataset(
        name=stem(path),
        path=path,
        metrics=("recall@10", "any@10", "all@10", "ndcg@10", "mrr@10"),
        unit="turn",
        questions=tuple(questions),
        sessions=tuple(sessions),
        labels=labels,
    )


def load_longmemeval(path: Path, records: list[Record]) -> Dataset:
    sessions: list[Session] = []
    questions: list[Question] = []
    labels: dict[str, str] = {}
    for number, record in enumerate(records, 1):
        case, user = record.shaped(_Haystack), f"user-{number}"
        if case.question_id.endswith("_abs") or not case.answer_session_ids:  # The answer is that there is none.
            continue
        if not len(case.haystack_sessions) == len(case.haystack_dates) == len(case.haystack_session_ids):
            raise InputError(f"{record.place}: the haystack's sessions, dates and session ids differ in number.")
        for position, turns in enumerate(case.haystack_sessions):
            name, time = f"session_{position + 1}", _time(record.place, case.haystack_dates[position])
            said = {f"{user}/{name}/{index}": turn for index, turn in enumerate(turns)}
            labels |= dict.fromkeys(said, case.haystack_session_ids[position])
            messages = (Message(turn.role, turn.content, time=time, id=key) for key, turn in said.items())
            sessions.append(Session(user, name, tuple(messages)))
        question = Question(
            id=case.question_id,
            text=case.question,
            category=case.question_type,
            conversation=case.question_id,
            user=user,
            now=_time(record.place, case.question_date) if case.question_date else None,
            answers=(case.answer,) if case.answer else (),
            targets=tuple(Target((name,)) for name in dict.fromkeys(case.answer_session_ids)),
        )
        questions.append(question)
    return Dataset(
        name=stem(path),
        path=path,
        metrics=("all@5", "any@5", "recall@5", "all@10", "ndcg@10", "mrr@10"),
        unit="session",
        questions=tuple(questions),
        sessions=tuple(sessions),
        labels=labels,
    )


def _locomo_sessions(place: str, conversation: dict[str, Any]) -> Iterator[tuple[str, datetime, list[_LocomoTurn]]]:
    names = [key for key in conversation if re.fullmatch(r"session_\d{1,9}", key) and conversation[key]]
    for name in sorted(names, key=lambda name: int(name.removeprefix("session_"))):
        turns = Record(f"{place}, {name}", {"turns": conversation[name]}).shaped(_LocomoSession).turns
        yield name, _time(f"{place}, {name}_date_time", conversation.get(f"{name}_date_time")), turns


def _with_caption(turn: _LocomoTurn) -> str:
    return f"{turn.text} {turn.blip_caption}" if turn.blip_caption else turn.text


def _time(place: str, text: object) -> datetime:
    for form in _TIME_FORMATS:
        try:
            return datetime.strptime(" ".join(str(text).split()), form).replace(tzinfo=UTC)
        except ValueError:
            continue
    return checked_time(text, f"{place}: a date that is not in the data set's own form")
