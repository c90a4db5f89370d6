"""The bodies of requests and responses. The library checks their meaning; these give their form and their limits."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from memory_rag.agent.reply import Usage
from memory_rag.messages import Role, ToolCall
from memory_rag.records import Answer, Citation, Fact, Forgotten, Hit, Kind, Mode, Omission, SkipReason

Time = Annotated[str, Field(description="ISO 8601; UTC unless it has an offset.", examples=["2024-05-03T14:00"])]
Scope = Annotated[str, Field(description="shared, local (no user's), user:NAME or group:NAME.")]
Folder = Annotated[str | None, Field(description="Only the documents under this folder. It is no pattern.")]
Standing = Literal["intact", "changed", "gone"]


class Body(BaseModel):
    """A misspelt selector must not widen a search or a forget, so unknown fields are refused."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class _Narrowed(Body):
    sources: list[str] | None = Field(None, max_length=100)
    where: dict[str, Any] | None = Field(None, max_length=100)


class _Dated(_Narrowed):
    kinds: list[Kind] | None = None
    since: Time | None = None
    until: Time | None = None
    now: Time | None = None


class GrepRequest(_Dated):
    pattern: str
    regex: bool = False
    limit: int = Field(100, ge=1, le=1000)
    offset: int = Field(0, ge=0)


class Matched(BaseModel):
    hits: list[Hit]
    total: int


class _Filtered(_Dated):
    mode: Mode = "hybrid"


class AskRequest(_Filtered):
    question: str


class _Query(_Filtered):
    query: str


class _Top(_Query):
    folder: Folder = None
    k: int = Field(5, ge=1, le=200)


class SearchRequest(_Top):
    signals: bool = Field(False, description="Also give what each signal gave each hit.")


class Case(Body):
    query: str
    expected: str


class WhyRequest(_Top):
    expected: str = Field(description="A phrase that should have been found, or the name of its source.")


class ContextRequest(_Query):
    max_tokens: int = Field(2000, ge=0, le=100_000)
    memory_chunk_size: int = Field(2000, ge=1, le=100_000)
    profile_tokens: int = Field(0, ge=0, le=100_000)


class NewDocument(Body):
    text: str
    metadata: dict[str, Any] | None = None
    time: Time | None = None


class FactVersion(Body):
    text: str
    topics: list[str] | None = None
    time: Time | None = None
    pinned: bool | None = None
    expires: Time | None = None


class NewFact(FactVersion):
    key: str | None = None


class Selectors(Body):
    source: str | Annotated[tuple[str, ...], Field(min_length=1, max_length=10_000)] | None = None
    session: str | None = None
    fact: str | None = None
    message: str | None = None
    containing: str | None = None
    statement: str | None = Field(None, description="A line of the profile. The rest of each message stays.")
    everything: bool = Field(False, strict=True, description="Erase the whole user. It takes no other selector.")


class ForgetRequest(Selectors):
    seal: str | None = Field(None, description="A preview's. If anything else would be forgotten now: 409.")
    dry_run: bool = Field(False, description="Give the counts, and change nothing.")
    compact: bool | None = Field(None, description="True compacts the whole store too. False puts the erasure off.")


class PruneRequest(Body):
    until: Time
    dry_run: bool = Field(False, description="Give the counts, and change nothing.")


class NewMessage(Body):
    role: Literal["user", "assistant"]
    content: str
    name: str | None = None
    time: Time | None = None
    metadata: dict[str, Any] | None = None
    id: str | None = Field(None, description="A message with an id is stored once, however often it is sent.")


class NewMessages(Body):
    messages: list[NewMessage] = Field(max_length=1000)


class ChatRequest(_Narrowed):
    message: str = Field(max_length=1_000_000)
    folder: Folder = None
    stream: bool = False
    show_request: bool = Field(False, description="Also give the messages that the model was sent.")


class Health(BaseModel):
    status: Literal["ok"] = "ok"


class Found(BaseModel):
    hits: list[Hit]
    degraded: str | None
    signals: list[dict[str, float]] = []


class Checked(BaseModel):
    standing: Standing
    owner: Scope | None = None
    start: int = Field(default=0, description="Where `before` starts in the source.")
    before: str = ""
    text: str = Field(default="", description="Empty unless it is intact.")
    after: str = ""


class Me(BaseModel):
    user: str | None
    model: str | None


class Thing(BaseModel):
    kind: Kind
    source: str
    title: str | None = Field(description="Of a message's conversation.")
    text: str


class Edit(Thing):
    after: str = Field(description="The same as `text` if it only loses a citation, or is no longer shown to models.")


class Preview(BaseModel):
    counts: Forgotten
    first: list[Thing] = Field(description="What would be deleted.")
    edits: list[Edit] = Field(description="What would be edited. Another user's answers are only counted.")
    titles: list[str] = Field(description="The names and titles of conversations that would lose words.")
    questions: int = Field(description="How many saved questions would go.")
    seal: str


class Stored(BaseModel):
    source: str


class Uploaded(Stored):
    partial: list[Omission] = Field([], description="What could not be read of the file. Absent if it is whole.")


class DocumentText(Stored):
    text: str
    next_start: int | None = Field(None, description="Absent at the end.")


class Sources(BaseModel):
    sources: list[str]
    owners: list[Scope]
    total: int
    next_cursor: str | None


class Folders(BaseModel):
    folders: list[str]


class SkippedFile(Stored):
    owner: Scope
    reason: SkipReason | None
    detail: str
    ocr: bool = Field(description="OCR is installed, and may read what is missing.")


class SkippedFiles(BaseModel):
    files: list[SkippedFile]


class Facts(BaseModel):
    facts: list[Fact]
    histories: list[list[str]] = Field(
        default=[], description="With `history`: the ids of each fact's versions, oldest first."
    )


class ProfileLines(BaseModel):
    lines: list[Citation] = Field(description="Each line is a `quote`, and the rest says where it was said.")


class Users(BaseModel):
    users: list[str]


class Groups(BaseModel):
    groups: list[str]


class Sessions(BaseModel):
    sessions: list[str]


class StoredMessage(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    id: str
    turn: str
    position: int
    role: Role
    name: str | None
    content: str = Field(validation_alias="text")
    time: datetime
    metadata: dict[str, Any]
    citations: list[Citation]
    tool_calls: list[ToolCall]
    tool_call_id: str | None
    standings: list[Standing] = Field([], description="With `check`: that of each citation today.")


class Messages(BaseModel):
    messages: list[StoredMessage]


class NewTitle(Body):
    title: str | None = Field(description="Null goes back to the first question.")


class Titled(BaseModel):
    title: str | None = Field(description="The one that was given, or else the start of the first question.")


class Transcript(Messages, Titled):
    next_cursor: int | None


class Sent(BaseModel):
    role: Role
    content: str


@dataclass(frozen=True, kw_only=True)
class ChatReply(Answer):
    usage: Usage = field(default_factory=Usage)
    sent: list[Sent] | None = None
    """With `show_request`, where there is a model."""
