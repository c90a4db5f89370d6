"""The plain values that the public API returns."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from memory_rag.checks import checked_time

Kind = Literal["document", "message", "fact"]
Mode = Literal["hybrid", "vector", "keyword"]
SkipReason = Literal["encrypted", "no_text", "damaged", "unsupported", "too_large", "unreadable", "secret"]


def content_hash(text: str) -> str:
    """The fingerprint by which a citation recognises its text."""
    return hashlib.sha256(text.encode("utf-8", "replace")).hexdigest()[:32]


@dataclass(frozen=True, kw_only=True)
class Location:
    """Where a passage lies. `start` and `end` index the text of its document, message or fact."""

    start: int = 0
    end: int = 0
    lines: tuple[int, int] | None = None
    """The first and last line, counted from 1, for files that are text."""
    page: int | None = None
    slide: int | None = None
    sheet: str | None = None
    heading: str | None = None
    time: datetime | None = None

    def __str__(self) -> str:
        first, last = self.lines or (0, 0)
        parts = [
            self.heading,
            self.sheet and f"sheet {self.sheet}",
            self.page and f"page {self.page}",
            self.slide and f"slide {self.slide}",
            self.lines and (f"line {first}" if first == last else f"lines {first}-{last}"),
            self.time and self.time.date().isoformat(),
        ]
        return ", ".join(str(part) for part in parts if part)


def location_to_json(place: Location) -> dict[str, Any]:
    """The form in which passages and citations are stored. The keys are a released format."""
    data = {
        "start": place.start,
        "end": place.end,
        "lines": place.lines and list(place.lines),
        "page": place.page,
        "slide": place.slide,
        "sheet": place.sheet,
        "heading": place.heading,
        "time": place.time and place.time.isoformat(),
    }
    return {key: value for key, value in data.items() if value is not None}


def location_from_json(data: Mapping[str, Any]) -> Location:
    return Location(
        start=data.get("start", 0),
        end=data.get("end", 0),
        lines=tuple(data["lines"]) if "lines" in data else None,
        page=data.get("page"),
        slide=data.get("slide"),
        sheet=data.get("sheet"),
        heading=data.get("heading"),
        time=checked_time(data["time"]) if "time" in data else None,
    )


@dataclass(frozen=True, kw_only=True)
class Hit:
    """One passage found by a search."""

    text: str
    source: str
    """A document's name, a message's session, or a fact's key (its id if it has none)."""
    location: Location = Location()
    kind: Kind = "document"
    score: float = 0.0
    """Orders one list of hits; it cannot be compared between searches."""
    metadata: dict[str, Any] = field(default_factory=dict)
    id: str | None = None
    """The id of the message or fact."""
    role: str | None = None
    """For a message: "user", "assistant", or "summary" for a session's summary."""
    name: str | None = None
    """For a message: the speaker's display name."""
    table_header: str | None = None
    """The header row or the caption, when the passage starts in the middle of a table."""
    hash: str = ""
    """The content hash of the span at `location`."""
    group: str | None = None
    """The group that owns it, if one does."""
    shared: bool = False
    """It is in a document that everyone reads. A user's or a group's may have the same name."""


class Hits(list[Hit]):
    """A list of hits, best first. `degraded` says why, if the search had to do without vectors."""

    degraded: str | None = None


class Page(list[Hit]):
    """Some of `total` hits, in reading order. `offset` of them come before these."""

    def __init__(self, hits: Iterable[Hit] = (), *, total: int = 0, offset: int = 0) -> None:
        super().__init__(hits)
        self.total, self.offset = total, offset


@dataclass(frozen=True, kw_only=True)
class Context:
    """Numbered passages ready for a prompt: `hits[0]` is `[1]` in `text`. Empty when nothing is relevant."""

    text: str = ""
    hits: list[Hit] = field(default_factory=list)
    degraded: str | None = None

    def __bool__(self) -> bool:
        return bool(self.hits)


@dataclass(frozen=True, kw_only=True)
class Citation:
    """What an answer's `[number]` points to: a source, a span and a content hash."""

    number: int
    source: str
    location: Location
    hash: str
    kind: Kind = "document"
    id: str | None = None
    """The id of the cited message or fact."""
    group: str | None = None
    text: str = field(default="", compare=False)
    """The passage as the model saw it. It is never stored with the conversation."""
    quote: str = field(default="", compare=False)
    """The words within `text` that bear on the answer. It is not stored either."""

    @classmethod
    def of(cls, hit: Hit, *, number: int = 1) -> "Citation":
        """A citation of `hit`, which `Memory.check` can verify later."""
        digest = hit.hash or content_hash(hit.text)
        return cls(
            number=number,
            source=hit.source,
            location=hit.location,
            hash=digest,
            kind=hit.kind,
            id=hit.id,
            group=hit.group,
            text=hit.text,
        )


StopReason = Literal[
    "done", "unsure", "nothing_found", "length", "refused", "interrupted", "max_loops", "max_tool_rounds"
]


@dataclass(frozen=True, kw_only=True)
class Answer:
    """An answer with its sources."""

    text: str
    citations: list[Citation]
    """What the `[n]` marks in the text point to, in order of first use."""
    passages: list[Citation] = field(repr=False)
    """Every document passage, message and fact that the answer could draw on, cited or not."""
    unmatched: list[int] = field(default_factory=list)
    """Marks in the text that cite nothing: no passage had that number, or it was copied out of a passage."""
    unsupported: list[str] = field(default_factory=list)
    """A model's statements with a number, a date or a name that none of the passages that they cite has."""
    stop_reason: StopReason = "done"
    quoted: bool = False
    """The text is quotations, and no model wrote it."""
    warnings: list[str] = field(default_factory=list)
    """What went wrong without costing the answer, such as a failed summary."""

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True, kw_only=True)
class Origin:
    """The message that a fact was drawn from."""

    session: str
    message: str


@dataclass(frozen=True, kw_only=True)
class Fact:
    """One version of something known about a user."""

    id: str
    text: str
    key: str | None
    time: datetime
    """When it became true."""
    topics: tuple[str, ...] = ()
    origin: Origin | None = None
    superseded_at: datetime | None = None
    """When it stopped being true; None while it is current."""
    pinned: bool = False
    """It comes first in the profile."""
    expires: datetime | None = None


@dataclass(frozen=True, kw_only=True)
class Skipped:
    """A file that was not indexed."""

    source: str
    reason: SkipReason
    detail: str


@dataclass(frozen=True, kw_only=True)
class Omission:
    """What was left out of a folder or a file, and why."""

    source: str
    detail: str


@dataclass(kw_only=True)
class IngestReport:
    """What an ingest did, by source name. A renamed file is under both `added` and `removed`."""

    added: list[str] = field(default_factory=list)
    updated: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    embedded: int = 0
    """How many passages went through the embedder."""
    ignored: list[Omission] = field(default_factory=list)
    """Files that a rule left out. A folder of over 100 files stands for them all, and ends with a slash."""
    partial: list[Omission] = field(default_factory=list)
    """Files that are stored, but not whole, with what is missing or masked."""


@dataclass(frozen=True, kw_only=True)
class Counts:
    """How much was forgotten, exported or imported."""

    documents: int = 0
    sessions: int = 0
    messages: int = 0
    summaries: int = 0
    facts: int = 0

    def __bool__(self) -> bool:
        return any(vars(self).values())


@dataclass(frozen=True, kw_only=True)
class Forgotten(Counts):
    """What `forget` deleted, and what else it changed."""

    changed: int = 0
    """Messages, titles, facts and saved questions that lost words or a citation, or that models are no longer shown."""
    pending: str | None = field(default=None, compare=False)
    """What is still to be erased, if anything. That needs no further call."""

    def __bool__(self) -> bool:
        return self != Forgotten()


@dataclass(frozen=True, kw_only=True)
class Status:
    """What a store holds, over all users, and what still waits."""

    embedder: str | None
    documents: int
    sessions: int
    messages: int
    facts: int
    passages: int
    waiting: int
    """Passages without a vector yet. They are found by keyword meanwhile."""


@dataclass(frozen=True, kw_only=True)
class Diagnosis:
    """What `Memory.doctor` found. `problems` are those that remain."""

    problems: list[str]
    repaired: list[str]
    recall: float | None = None
    """The share of the closest shared passages that vector search finds, against exact search."""


Stage = Literal[
    "found",
    "file_skipped",
    "never_stored",
    "filtered_out",
    "superseded",
    "ranked_too_low",
    "judged_irrelevant",
    "cut_by_budget",
]


@dataclass(frozen=True, kw_only=True)
class Explanation:
    """Which stage of retrieval lost an expected passage."""

    stage: Stage
    detail: str
    hit: Hit | None = None
    rank: int | None = None
    signals: dict[str, float] = field(default_factory=dict)
    """Each signal's share of the passage's score."""
    best_signals: dict[str, float] = field(default_factory=dict)
    """The same for the passage that ranked first."""
