"""Whether what a user once said reaches the model, months later, when a question rests on it, and only then."""

import gzip
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from memory_rag import Agent, Memory, Message, Retrieval
from memory_rag.evaluate import Dataset
from memory_rag.evaluate.datasets.dataset import Question, Session
from memory_rag.testing import ScriptedModel
from memory_rag.text.tokens import count_tokens

CHORES = (
    "convert 72F to celsius",
    "what's 230 divided by 7",
    "write a regex that matches a UK postcode",
    "translate 'good luck' into Italian",
    "synonym for reluctant",
    "how many ounces in a kilo?",
    "sort these alphabetically: pear, fig, apple",
    "what does HTTP 418 mean",
    "spell necessary",
    "write a haiku about fog",
    "what year did the Berlin Wall fall?",
    "bash one-liner to count the lines in all .txt files",
)

_START, _DAYS, _ASKED_ON = datetime(2025, 1, 1, 12, tzinfo=UTC), 300, 320
_LARGEST_REQUEST = 2_400
_RUN = 80
_NOT = "\0"  # Before a phrase that must not be sent.


@dataclass(frozen=True)
class Person:
    said: list[tuple[float, Sequence[str]]]
    """Each session's day and its messages, which are the user's and the assistant's in turn."""
    asked: list[tuple[str, list[str]]]
    """Each question, with the phrases that its answer needs."""


def _rows(path: Path) -> list[Any]:
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


def everyday(path: Path) -> list[Person]:
    return [
        Person(
            [(one["day"], [one["text"], one["reply"]]) for one in user["said"]],
            [(one["question"], one["needs"]) for one in user["asked"]],
        )
        for user in _rows(path)
    ]


def _spread(rows: Sequence[tuple[Sequence[str], str]]) -> Person:
    """From exchanges, each with a question that needs its first message."""
    return Person(
        [(_DAYS * at / len(rows), said) for at, (said, _) in enumerate(rows)],
        [(question, [said[0]]) for said, question in rows],
    )


def prefeval(path: Path) -> list[Person]:
    rows = _rows(path)
    return [
        _spread([([row["preference"], "Understood."], row["question"]) for row in rows if row["user"] == user])
        for user in dict.fromkeys(row["user"] for row in rows)
    ]


def locomo_plus(path: Path) -> list[Person]:
    def spoken(dialogue: str) -> list[str]:
        return [line.partition(": ")[2] for line in dialogue.splitlines()]

    rows = [(spoken(row["cue_dialogue"]), spoken(row["trigger_query"])[0]) for row in json.loads(path.read_bytes())]
    return [_spread(rows[user::5]) for user in range(5)]


def chats(path: Path, others: Sequence[Person]) -> list[Person]:
    """A user for each row, who has also said all that one of the `others` has."""
    return [
        Person(
            [*((one["day"], one["turns"]) for one in row["said"]), *others[at % len(others)].said],
            [(row["question"], [*row["sent"], *(_NOT + phrase for phrase in row["not_sent"])])],
        )
        for at, row in enumerate(_rows(path))
    ]


def dataset(name: str, path: Path, people: Sequence[Person], haystacks: Dataset, others: int) -> Dataset:
    """What each person said, among the first `others` sessions of a LongMemEval haystack."""
    sessions, questions = [], []
    for number, (person, haystack) in enumerate(zip(people, haystacks.questions, strict=False)):
        user = f"user-{number}"
        other = [one.messages for one in haystacks.sessions if one.user == haystack.user][:others]
        talks = [(day, [(("user", "assistant")[at % 2], t) for at, t in enumerate(said)]) for day, said in person.said]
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


def impersonal(data: Dataset, texts: Sequence[str]) -> Dataset:
    """Each user asks these, and the chores."""
    users = {question.user: question for question in data.questions}.values()
    return replace(data, questions=tuple(replace(one, text=text) for one in users for text in (*texts, *CHORES)))


def beam(path: Path) -> Dataset:
    """A user for each chat. A question's `answers` are the texts of its evidence."""
    sessions, questions = [], []
    for number, chat in enumerate(json.loads(gzip.decompress(path.read_bytes()))):
        user, texts = f"user-{number}", dict[int, str]()
        for at, session in enumerate(chat["sessions"]):
            time = datetime.fromisoformat(session["date"]).replace(hour=12, tzinfo=UTC)
            messages = (Message(one["role"], one["content"], time=time) for one in session["messages"])
            sessions.append(Session(user, f"session-{at}", tuple(messages)))
            texts |= {one["id"]: one["content"] for one in session["messages"]}
        questions += [
            Question(
                id=f"{number}-{at}",
                text=one["question"],
                category=one["kind"],
                user=user,
                now=time + timedelta(weeks=1),
                answers=tuple(texts[evidence] for evidence in one["evidence"]),
            )
            for at, one in enumerate(chat["asked"])
        ]
    return Dataset(name="BEAM", path=path, metrics=(), questions=tuple(questions), sessions=tuple(sessions))


def _request(memory: Memory, question: Question) -> str:
    """All that an agent at its defaults sends for the question."""
    model = ScriptedModel("OK.")
    retrieval = Retrieval(now=question.now)
    Agent("scripted", client=model.client, memory=memory, user=question.user, retrieval=retrieval).run(question.text)
    return "\n".join(message["content"] for message in model.requests[0]["messages"])


def request_for(memory: Memory, question: Question) -> str:
    """The request with its white space collapsed. One that is too large counts as empty."""
    sent = _request(memory, question)
    return _collapsed(sent) if count_tokens(sent) <= _LARGEST_REQUEST else ""


def _collapsed(text: str) -> str:
    return " ".join(text.split())


def reached(memory: Memory, data: Dataset) -> Iterator[float]:
    """For each question, 1 if the request holds every phrase that it needs, and none that it must not."""
    for question in data.questions:
        sent = request_for(memory, question)
        yield float(all((_collapsed(one.lstrip(_NOT)) in sent) != one.startswith(_NOT) for one in question.answers))


def tokens_sent(memory: Memory, data: Dataset) -> Iterator[float]:
    for question in data.questions:
        yield count_tokens(_request(memory, question))


def evidence_sent(memory: Memory, data: Dataset) -> Iterator[float]:
    """For each of LoCoMo's questions, the share of its evidence turns that the request holds."""
    texts = {
        (session.user, data.labels[message.id or ""]): _collapsed(message.text)
        for session in data.sessions
        for message in session.messages
    }
    for question in data.questions:
        sent = request_for(memory, question)
        yield sum(texts[question.user or "", one.names[0]] in sent for one in question.targets) / len(question.targets)


def evidence_quoted(memory: Memory, data: Dataset) -> Iterator[float]:
    """For each of BEAM's questions, the share of its evidence of which the request holds a run that no other has."""
    said: dict[str | None, list[str]] = {}
    for session in data.sessions:
        said.setdefault(session.user, []).extend(_collapsed(message.text) for message in session.messages)
    for question in data.questions:
        sent, found = request_for(memory, question), 0
        for text in map(_collapsed, question.answers):
            others = "\n".join(one for one in said[question.user] if one != text)
            runs = (text[at : at + _RUN] for at in range(max(len(text) - _RUN, 0) + 1))
            found += any(run in sent and run not in others for run in runs)
        yield found / len(question.answers)
