"""Whether what a user once said reaches the model, months later, when a question rests on it."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from memory_rag import Agent, Memory, Message, Retrieval
from memory_rag.evaluate import Dataset
from memory_rag.evaluate.datasets.dataset import Question, Session
from memory_rag.testing import ScriptedModel
from memory_rag.text.tokens import count_tokens

_START, _DAYS, _ASKED_ON = datetime(2025, 1, 1, 12, tzinfo=UTC), 300, 320
_LARGEST_REQUEST = 2_400


@dataclass(frozen=True)
class Person:
    said: list[tuple[float, str, str]]
    """The day, the user's words, and the reply."""
    asked: list[tuple[str, list[str]]]
    """Each question, with the phrases that its answer needs."""


def everyday(path: Path) -> list[Person]:
    return [
        Person(
            [(one["day"], one["text"], one["reply"]) for one in user["said"]],
            [(one["question"], one["needs"]) for one in user["asked"]],
        )
        for user in map(json.loads, path.read_text("utf-8").splitlines())
    ]


def prefeval(path: Path) -> list[Person]:
    rows = [json.loads(line) for line in path.read_text("utf-8").splitlines()]
    by_user = [[row for row in rows if row["user"] == user] for user in dict.fromkeys(row["user"] for row in rows)]
    return [
        Person(
            [(_DAYS * at / len(own), row["preference"], "Understood.") for at, row in enumerate(own)],
            [(row["question"], [row["preference"]]) for row in own],
        )
        for own in by_user
    ]


def dataset(name: str, path: Path, people: Sequence[Person], haystacks: Dataset, others: int) -> Dataset:
    """Each statement is a session of its own, among the first `others` sessions of a LongMemEval haystack."""
    sessions, questions = [], []
    for number, (person, haystack) in enumerate(zip(people, haystacks.questions, strict=False)):
        user = f"user-{number}"
        other = [one.messages for one in haystacks.sessions if one.user == haystack.user][:others]
        talks = [(day, [("user", text), ("assistant", reply)]) for day, text, reply in person.said]
        talks += [(_DAYS * (at + 0.5) / len(other), [(m.role, m.text) for m in one]) for at, one in enumerate(other)]
        for at, (day, said) in enumerate(sorted(talks, key=lambda talk: talk[0])):
            time = _START + timedelta(days=day)
            messages = (Message("user" if role == "user" else "assistant", text, time=time) for role, text in said)
            sessions.append(Session(user, f"session-{at}", tuple(messages)))
        now = _START + timedelta(days=_ASKED_ON)
        questions += [
            Question(id=f"{number}-{at}", text=text, user=user, now=now, answers=tuple(needs))
            for at, (text, needs) in enumerate(person.asked)
        ]
    place = path.with_name(f"{path.name}-{others}")  # The cache keeps one store for each path.
    return Dataset(name=name, path=place, metrics=(), questions=tuple(questions), sessions=tuple(sessions))


def request_for(memory: Memory, question: Question) -> str:
    """All that an agent at its defaults sends for the question, with its white space collapsed."""
    model = ScriptedModel("OK.")
    retrieval = Retrieval(now=question.now)
    Agent("scripted", client=model.client, memory=memory, user=question.user, retrieval=retrieval).run(question.text)
    sent = "\n".join(message["content"] for message in model.requests[0]["messages"])
    return " ".join(sent.split()) if count_tokens(sent) <= _LARGEST_REQUEST else ""


def reached(memory: Memory, data: Dataset) -> Iterator[float]:
    """For each question, 1 if the request holds every phrase that it needs."""
    for question in data.questions:
        sent = request_for(memory, question)
        yield float(all(" ".join(phrase.split()) in sent for phrase in question.answers))


def evidence_sent(memory: Memory, data: Dataset) -> Iterator[float]:
    """For each of LoCoMo's questions, the share of its evidence turns that the request holds."""
    texts = {
        (session.user, data.labels[message.id or ""]): " ".join(message.text.split())
        for session in data.sessions
        for message in session.messages
    }
    for question in data.questions:
        sent = request_for(memory, question)
        yield sum(texts[question.user or "", one.names[0]] in sent for one in question.targets) / len(question.targets)
