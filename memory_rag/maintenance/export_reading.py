"""Reading an export, and refusing one that is damaged. Nothing that the file names is opened or run."""

import base64
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, BinaryIO, Literal

import numpy as np
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from memory_rag import checks
from memory_rag.chat.wire import checked_message
from memory_rag.errors import InputError
from memory_rag.ingest.roots import file_hash
from memory_rag.maintenance.exporting import FORMAT, VERSION
from memory_rag.people.facts import digest
from memory_rag.people.sessions import as_message
from memory_rag.records import Kind, SkipReason
from memory_rag.retrieval import cases
from memory_rag.store import scopes
from memory_rag.store.ledger import passages, vectors
from memory_rag.store.ledger.files import FileState, Root, file_from_json, root_from_json
from memory_rag.store.ledger.originals import Original
from memory_rag.store.ledger.parts import SUMMARY_POSITION, UNRECALLED, Part, Source
from memory_rag.text.chunking import Passage

_MAX_LINE_BYTES = 12 * checks.MAX_DOCUMENT_CHARS + 1_000_000  # JSON may spell a character in 12 bytes.
_COPIED = ("position", "text", "uid", "role", "speaker", "turn", "metadata", "payload", "withheld", "learned")
_ROLES: dict[Kind, set[str | None]] = {
    "document": {None},
    "fact": {None},
    "message": {"system", "user", "assistant", "tool", "summary"},
}


def _scope(scope: str) -> str:
    if scope not in (scopes.SHARED, scopes.LOCAL) and scope not in (
        scopes.personal(scope.removeprefix(scopes.USER)),
        scopes.of_group(scope.removeprefix(scopes.GROUP)),
    ):
        raise ValueError("a scope is shared, local, user:NAME or group:NAME")
    return scope


Name = Annotated[str, AfterValidator(lambda name: checks.checked_name(name, "A name"))]
Text = Annotated[str, AfterValidator(checks.storable)]
Time = Annotated[str, AfterValidator(lambda time: checks.checked_time(time).isoformat())]
Scope = Annotated[str, AfterValidator(_scope)]
Number = Annotated[int, Field(ge=0, lt=2**53)]
Hash = Annotated[str, Field(pattern="^[0-9a-f]{1,64}$")]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")


class EmbedderLine(_Strict):
    name: Name
    recipe: dict[str, str | float]
    size: Annotated[int, Field(gt=0)] | None


class Header(_Strict):
    type: str
    version: int
    embedder: EmbedderLine | None
    passage_size: Annotated[int, Field(ge=checks.MIN_PASSAGE_SIZE)]


class _SourceLine(_Strict):
    type: Literal["source"]
    scope: Scope
    kind: Kind
    name: Name
    last_position: Number
    recalled: bool = True
    title: Name | None = None


class _PartLine(_Strict):
    type: Literal["part"]
    position: Number
    text: Annotated[Text, Field(max_length=checks.MAX_DOCUMENT_CHARS)]
    time: Time
    uid: Name | None = None
    role: str | None = None
    speaker: Name | None = None
    turn: Name | None = None
    superseded_at: Time | None = None
    digest: str | None = None
    metadata: Annotated[dict[str, Any], AfterValidator(checks.checked_metadata)]
    payload: dict[str, Any]
    withheld: bool = False
    learned: bool = False
    expires: Time | None = None


class _PassageLine(_Strict):
    type: Literal["passage"]
    start: Number
    end: Number
    lines: tuple[Number, Number] | None = None
    page: Number | None = None
    slide: Number | None = None
    sheet: Text | None = None
    heading: Text | None = None
    time: Time | None = None
    table_header: Text | None = None
    title: Text | None = None
    vector: str | None = None


class _OriginalLine(_Strict):
    type: Literal["original"]
    size: Number
    hash: Hash
    data: str | None = None

    def checked(self) -> Original:
        data = None if self.data is None else base64.b64decode(self.data, validate=True)
        if data is not None and (
            file_hash(data) != self.hash or not self.size == len(data) <= checks.MAX_ORIGINAL_BYTES
        ):
            raise ValueError("the file does not have its size and hash")
        return Original(self.size, self.hash, data)


class _Options(_Strict):
    include: list[str] = []
    exclude: list[str] = []
    metadata: dict[str, Any] = {}
    encoding: str | None = None
    ocr: bool = False


class _Root(_Strict):
    name: Name
    path: str
    whole: bool
    identity: str
    include: list[str]
    exclude: list[str]
    metadata: dict[str, Any]
    encoding: str | None
    subfolders: dict[str, _Options] = {}
    ocr: bool = False


class _RootLine(_Strict):
    type: Literal["root"]
    scope: Scope
    root: _Root


class _File(_Strict):
    name: Name
    root: str
    signature: str
    hash: str
    pipeline: str
    metadata: dict[str, Any]
    encoding: str | None
    reason: SkipReason | None
    detail: str
    options: _Options = _Options()


class _FileLine(_Strict):
    type: Literal["file"]
    file: _File


class ForgottenLine(_Strict):
    type: Literal["forgotten"]
    salt: Hash
    owner: Hash
    digests: list[Hash]


class _EndLine(_Strict):
    type: Literal["end"]
    records: int


class _FactMetadata(_Strict):
    key: Name | None = None
    topics: list[Name] = []


class _Origin(_Strict):
    session: str
    message: str


class _FactPayload(_Strict):
    origin: _Origin | None = None
    pinned: bool = False
    also_from: list[_Origin] = []
    restated: list[Annotated[int, Field(gt=-6.2e16, lt=2.5e17, strict=True)]] = []


class _SummaryPayload(_Strict):
    through: Annotated[Number, Field(strict=True)]


_Line = _SourceLine | _PartLine | _OriginalLine | _PassageLine | _RootLine | _FileLine | ForgottenLine | _EndLine
_LINE: TypeAdapter[_Line] = TypeAdapter(Annotated[_Line, Field(discriminator="type")])


@dataclass
class ReadSource:
    source: Source
    last_position: int
    recalled: bool
    title: str | None = None
    original: Original | None = None
    parts: list[tuple[Part, list[Passage]]] = field(default_factory=list)
    vectors: dict[str, bytes] = field(default_factory=dict)


@dataclass
class ReadRoot:
    scope: str
    root: Root
    files: list[FileState] = field(default_factory=list)


Item = ReadSource | ReadRoot | ForgottenLine


class Export:
    """An open export. `items` may be read more than once."""

    def __init__(self, file: BinaryIO, path: Path) -> None:
        self._file, self._path = file, path
        try:
            first = json.loads(file.readline(100_000))
        except (ValueError, RecursionError):
            first = None
        if not isinstance(first, dict) or first.get("type") != FORMAT:
            way = "Unpack it first." if path.suffix == ".gz" else "Make one with: memory-rag export FILE"
            raise InputError(f"{path} is not a memory_rag export. {way}")
        if isinstance(first.get("version"), int) and first["version"] > VERSION:
            raise InputError(
                f"{path} is from a newer release (version {first['version']}). Upgrade memory_rag to import it."
            )
        try:
            self.header = Header.model_validate(first)
        except ValidationError as error:
            raise self._damaged(1, error) from None
        self._start = file.tell()

    def items(self) -> Iterator[Item]:
        self._file.seek(self._start)
        item: Item | None = None
        records = 1
        while raw := self._file.readline(_MAX_LINE_BYTES):
            if not raw.strip():
                continue
            try:
                line = _LINE.validate_python(json.loads(raw))
                following = self._take(line, item)
            except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
                raise self._damaged(records + 1, error) from None
            if item is not None and following is not item:
                yield item
            if isinstance(line, _EndLine):
                if line.records != records or self._file.read(4_096).strip():
                    raise self._damaged(records + 1, ValueError("lines have been added or removed"))
                return
            item, records = following, records + 1
        raise InputError(f"{self._path} is cut short after line {records:,}. Nothing was imported.")

    def _take(self, line: _Line, item: Item | None) -> Item | None:
        """The item that the line starts or belongs to."""
        match line, item:
            case _SourceLine(), _:
                return _source(line)
            case _RootLine(), _:
                return ReadRoot(line.scope, root_from_json(line.root.model_dump(exclude_unset=True)))
            case _PartLine(), ReadSource():
                item.parts.append((_part(line, item), []))
                if self.header.version == 1:  # There, the last message says whether its session is recalled.
                    item.recalled = not line.payload.get(UNRECALLED)
            case _PassageLine(), ReadSource(parts=[*_, _]):
                self._add_passage(line, item)
            case _OriginalLine(), ReadSource(source=Source(kind="document"), parts=[_]):
                item.original = line.checked()
            case _FileLine(), ReadRoot() if line.file.root == item.root.name:
                item.files.append(file_from_json(line.file.model_dump(exclude_unset=True)))
            case ForgottenLine(), _:
                return line
            case _EndLine(), _:
                return None
            case _:
                raise ValueError(f"a {line.type} line is out of place")
        return item

    def _add_passage(self, line: _PassageLine, item: ReadSource) -> None:
        part, cut = item.parts[-1]
        after = cut[-1].location.end if cut else 0
        if not after <= line.start < line.end <= len(part.text) or part.role in ("system", "tool"):
            raise ValueError("the passage does not belong to the text before it")
        if part.is_replaced():  # Since the export was made.
            return
        place = line.model_dump(exclude_none=True)
        cut.append(passages.passage_from_json(part.text[line.start : line.end], line.start, line.end, place))
        if line.vector is not None:
            data = base64.b64decode(line.vector, validate=True)
            size = self.header.embedder and self.header.embedder.size
            if not size or len(data) != 4 * size or not (np.abs(vectors.to_matrix([data])) <= 1.01).all():
                raise ValueError("the vector is not one of the embedder's")
            item.vectors[passages.embed_hash(cut[-1])] = data

    def _damaged(self, number: int, error: Exception) -> InputError:
        cause = str(error)
        if isinstance(error, ValidationError):
            first = error.errors()[0]
            cause = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
        return InputError(f"Line {number:,} of {self._path} is damaged ({cause[:200]}). Nothing was imported.")


def _source(line: _SourceLine) -> ReadSource:
    if (
        (line.scope == scopes.LOCAL and line.name != cases.NAME)
        if line.kind == "document"
        else (line.scope == scopes.SHARED or (line.kind == "message" and scopes.group_of(line.scope)))
    ):
        raise ValueError(f"a {line.kind} cannot be {line.scope}")
    return ReadSource(Source(0, line.scope, line.kind, line.name), line.last_position, line.recalled, line.title)


def _part(line: _PartLine, item: ReadSource) -> Part:
    kind = item.source.kind
    part = Part(
        source=item.source,
        id=0,
        time=checks.checked_time(line.time),
        superseded_at=checks.checked_time(line.superseded_at) if line.superseded_at and kind == "fact" else None,
        digest=digest(line.text) if kind == "fact" else None,
        expires=checks.checked_time(line.expires) if line.expires and kind == "fact" else None,
        **{name: getattr(line, name) for name in _COPIED},
    )
    if item.parts and part.position <= item.parts[-1][0].position:
        raise ValueError("the parts are out of order")
    placed = (
        part.position == 1 if kind == "document" else (part.position == SUMMARY_POSITION) == (part.role == "summary")
    )
    if not placed or part.role not in _ROLES[kind] or (part.uid is None) != (kind == "document"):
        raise ValueError(f"it is not a part of a {kind}")
    if kind == "fact":
        _FactMetadata.model_validate(part.metadata)
        if _FactPayload.model_validate(part.payload).origin is None and "origin" in part.payload:
            raise ValueError("the origin is empty")
    elif part.role == "summary":
        _SummaryPayload.model_validate(part.payload)
    elif kind == "message":
        message = checked_message(as_message(part))
        if (message.id, message.role, message.turn) != (part.uid, part.role, part.turn) or not (
            message.turn and message.time
        ):
            raise ValueError("the message lacks its turn or time")
    return part
