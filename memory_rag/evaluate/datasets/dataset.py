"""What every loader gives: things to store, and questions with their evidence."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Literal, NamedTuple, TypeVar

from memory_rag.checks import checked_count
from memory_rag.errors import InputError
from memory_rag.messages import Message
from memory_rag.records import Citation, Hit

Unit = Literal["source", "page", "turn", "session"]
_Asked = TypeVar("_Asked")


class Target(NamedTuple):
    """One thing to find. Any of its names counts, since a phrase can occur in several sources."""

    names: tuple[str, ...]
    grade: int = 1


class Span(NamedTuple):
    """Characters of a document, or of the message or fact whose id is `part`."""

    source: str
    start: int
    end: int
    part: str | None = None

    @classmethod
    def of(cls, hit: Hit | Citation) -> "Span":
        return cls(hit.source, hit.location.start, hit.location.end, hit.id)


@dataclass(frozen=True, kw_only=True)
class Expectation:
    """Evidence as a person wrote it down. It becomes targets and spans once the documents are read."""

    place: str
    sources: tuple[str, ...] = ()
    phrases: tuple[str, ...] = ()
    offsets: tuple[int, int] | None = None
    pages: tuple[int, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Question:
    id: str
    text: str
    category: str | None = None
    conversation: str | None = None
    """In a data set of chats, the one that the question is about."""
    user: str | None = None
    now: datetime | None = None
    answers: tuple[str, ...] = ()
    targets: tuple[Target, ...] = ()
    spans: tuple[tuple[Span, ...], ...] = ()
    """Each piece of evidence, as the places where it stands."""
    expectation: Expectation | None = None
    earlier: tuple[str, ...] = ()
    """The turns before a follow-up, oldest first: the user's, then the assistant's, and so on."""

    @property
    def has_answer(self) -> bool:
        return bool(self.targets or self.answers or self.expectation)

    @property
    def references(self) -> tuple[str, ...]:
        """The expected phrases, or else the expected answers."""
        return (self.expectation and self.expectation.phrases) or self.answers

    @property
    def has_spans(self) -> bool:
        return bool(self.spans or (self.expectation and (self.expectation.phrases or self.expectation.offsets)))


class Session(NamedTuple):
    user: str
    name: str
    messages: tuple[Message, ...]


@dataclass(frozen=True, kw_only=True)
class Dataset:
    """Questions, and what to search for their answers. `load` makes one."""

    name: str
    path: Path
    metrics: tuple[str, ...]
    """What is reported unless others are asked for. The first is the headline."""
    unit: Unit = "source"
    """What the ranks of recall@k and its like count."""
    questions: tuple[Question, ...] = field(repr=False)
    documents: Mapping[str, str] = field(default_factory=dict, repr=False)
    sessions: tuple[Session, ...] = field(default=(), repr=False)
    labels: Mapping[str, str] = field(default_factory=dict, repr=False)
    """From a message's id to the data set's own name for its turn or session, which is never stored."""
    folder: Path | None = field(default=None, repr=False)
    exclude: tuple[str, ...] = field(default=(), repr=False)
    export: Path | None = field(default=None, repr=False)

    def subset(self, keep: Callable[[Question], bool] | None = None, *, limit: int | None = None) -> "Dataset":
        """The first `limit` questions for which `keep` is true. Documents all stay; chats that none is about go."""
        questions = tuple(kept(self.questions, keep))[: None if limit is None else checked_count(limit, "limit")]
        if not questions:
            raise InputError(f"The subset holds none of the {len(self.questions):,} questions of {self.name}.")
        users = {question.user for question in questions}
        return replace(self, questions=questions, sessions=tuple(one for one in self.sessions if one.user in users))

    def unit_of(self, hit: Hit | Citation, question: Question | None = None) -> str:
        """The source, page, turn or session that a hit counts for."""
        if (
            question
            and question.expectation
            and question.expectation.pages
            and (page := hit.location.page or hit.location.slide)
        ):
            return on_page(hit.source, page)
        return self.labels.get(hit.id or "", hit.source)


def on_page(source: str, page: int) -> str:
    return f"{source}#page={page}"


def kept(questions: Iterable[_Asked], keep: Callable[[_Asked], bool] | None) -> list[_Asked]:
    if keep is not None and not callable(keep):
        raise InputError(f"keep must be a function such as lambda one: one.id in ids, not {type(keep).__name__}.")
    return list(filter(keep, questions))
