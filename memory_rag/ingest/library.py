"""Documents as people browse them: by folder, and one page, slide, sheet or stretch of text at a time."""

import bisect
import logging
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from memory_rag.checks import checked_name
from memory_rag.errors import NotFoundError
from memory_rag.ingest import documents, roots
from memory_rag.ingest.documents import Groups
from memory_rag.ingest.hidden_secrets import may_hold_secrets
from memory_rag.ingest.readers import Reader
from memory_rag.ingest.readers.preview import Box
from memory_rag.ingest.walk import load
from memory_rag.records import Location
from memory_rag.store import scopes
from memory_rag.store.ledger import files, originals, parts, passages
from memory_rag.store.store import Store
from memory_rag.store.writer import Writer
from memory_rag.text.layout import UnreadableError
from memory_rag.text.secrets import tells_of_masks

_SHORT, _LONG = 8_000, 24_000  # A stretch of text ends at the first heading after so many characters, or at the most.

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Entry:
    source: str
    owner: str
    time: datetime
    size: int
    """The file's bytes or, where there was no file, the text's characters."""
    hash: str | None
    """The first 32 hexadecimal digits of the file's SHA-256."""
    status: Literal["ready", "partial", "outdated"]
    """It is outdated if the file's newest version could not be read."""


@dataclass(frozen=True, kw_only=True)
class Listing:
    folders: dict[str, int]
    """How many documents lie in and under each folder."""
    documents: list[Entry]
    total: int
    """The documents at any depth."""
    next_cursor: str | None


@dataclass(frozen=True, kw_only=True)
class Section:
    """A page, a slide, or a stretch of a sheet or a text."""

    owner: str
    number: int
    count: int
    start: int
    """Where `text` starts in the document."""
    text: str
    page: int | None = None
    slide: int | None = None
    sheet: str | None = None
    headings: list[str] = field(default_factory=list)
    table_header: str | None = None
    """Of a table that began in the section before."""
    notes: str = ""
    """A slide's notes, which are also in `text`."""
    picture: str | None = None
    """The page as WebP, in base64."""
    marks: list[Box] = field(default_factory=list)
    """The quotation's lines on the picture: left, top, right and bottom, as shares of its size."""
    has_original: bool = False


class File(NamedTuple):
    data: bytes
    path: str | None = None
    """Where it lies, if its folder is synced."""


def listing(
    store: Store, user: str | None, groups: Groups, *, folder: str, containing: str, deep: bool, cursor: str, limit: int
) -> Listing:
    """A page of a folder's subfolders and documents, by name. With `deep`, all documents under it and no folders."""
    prefix = f"{folder}/" if folder else ""
    every = documents.listed(store, user, groups)
    found = [one for one in every if one[0].startswith(prefix) and containing.casefold() in one[0].casefold()]
    # A subfolder is keyed with 0, so that it goes before the documents.
    keyed, sizes = dict[str, list[tuple[str, str]]](), Counter[str]()
    for name, scope in found:
        end = -1 if deep else name.find("/", len(prefix) + 1)
        sizes[key := f"1{name}" if end < 0 else f"0{name[:end]}"] += 1
        keyed.setdefault(key, []).extend([(name, scope)] * (end < 0))
    rest = sorted((key for key in keyed if not cursor or _order(key) > _order(cursor)), key=_order)
    page = rest[:limit]
    return Listing(
        folders={key[1:]: sizes[key] for key in page if not keyed[key]},
        documents=_entries(store, [one for key in page for one in keyed[key]]),
        total=len(found),
        next_cursor=page[-1] if len(rest) > limit else None,
    )


def _order(key: str) -> tuple[str, str]:
    return key.casefold(), key


def _entries(store: Store, named: list[tuple[str, str]]) -> list[Entry]:
    entries = []
    with store.ledger.read() as tx:
        for name, scope in named:
            if number := parts.document_id(tx, scope, name):
                (time, length), state = parts.time_and_length(tx, number), files.named(tx, scope, name)
                uploaded, size = originals.described(tx, [number]).get(number), state and state.signature.split(":")[0]
                entry = Entry(
                    source=name,
                    owner=scope,
                    time=time,
                    size=uploaded.size if uploaded else int(size) if size and size.isdecimal() else length,
                    hash=uploaded.hash if uploaded else state.hash if state else None,
                    status="ready" if not (state and state.detail) else "outdated" if state.reason else "partial",
                )
                entries.append(entry)
    return entries


def original(store: Store, scope: str, name: str, *, unread: bool = False) -> File | None:
    """The file that a document was read from. With `unread`, also one that was skipped or has secrets."""
    with store.ledger.read() as tx:
        number, state = parts.document_id(tx, scope, name), files.named(tx, scope, name)
        if number and (kept := originals.of_part(tx, number)) and kept.data is not None:
            return File(kept.data)
        root = state and next((one for _, one in files.roots(tx, scope) if one.name == state.root), None)
    if not (state and root) or (not unread and (state.reason or not number or tells_of_masks(state.detail))):
        return None
    path = root.path + name.removeprefix(root.name)
    try:
        loaded = load(path)
        if unread and not state.hash:  # A picture is skipped by its name, and so has no hash.
            return File(loaded.data, path) if state.signature and loaded.signature == state.signature else None
        is_same = roots.file_hash(loaded.data) == state.hash
        return File(loaded.data, path) if is_same and (unread or _has_no_secrets(path, state.hash)) else None
    except (UnreadableError, ValueError):
        return None


@lru_cache(maxsize=1024)
def _has_no_secrets(path: str, digest: str) -> bool:
    """Each version of a file is screened once, and not for each page that is turned. The cache holds no bytes."""
    data = load(path).data
    return roots.file_hash(data) == digest and not may_hold_secrets(data)


def section(
    store: Store, reader: Reader, scope: str, name: str, *, number: int | None, start: int = 0, end: int = 0
) -> Section:
    """The section with this number, or else the one that holds `start`. From there to `end` is a quotation."""
    with store.ledger.read() as tx:
        if not (part_id := parts.document_id(tx, scope, name)):
            raise NotFoundError(f"There is no document named {name!r}.")
        runs = _runs(passages.places(tx, part_id)) or [[(Location(), None)]]
        starts = [0, *(run[0][0].start for run in runs[1:]), parts.time_and_length(tx, part_id)[1]]
        # Pages and slides go by their own numbers, since some have no text.
        own = [run[0][0].page or run[0][0].slide or 0 for run in runs]
        numbers = own if all(own) and own == sorted(set(own)) else list(range(1, len(runs) + 1))
        number = number or numbers[min(bisect.bisect_right(starts, start), len(runs)) - 1]
        at = numbers.index(number) if number in numbers else None
        first, text = (0, "") if at is None else (starts[at], parts.excerpt(tx, part_id, starts[at], starts[at + 1]))
    place, header = runs[at or 0][0]
    page, slide = (place.page, place.slide) if at is not None else (place.page and number, place.slide and number)
    file, shown = original(store, scope, name), {}
    if file and (page or slide):
        before, quote = text[: max(start - first, 0)], text[max(start - first, 0) : max(end - first, 0)]
        try:
            shown = reader.preview(file.data, name, page or slide or 1, quote, before)
        except UnreadableError as error:
            log.warning("A page is shown as text: %s", error)
    if number > (count := max(numbers[-1], shown.get("count", 0))):
        raise NotFoundError(f"{name} ends at {count:,}.")
    titles = (title for one, _ in runs[at or 0] for title in (one.heading or "").split(" > ") if title)
    return Section(
        owner=scope,
        number=number,
        count=count,
        start=first,
        text=text,
        page=page,
        slide=slide,
        sheet=place.sheet,
        headings=list(dict.fromkeys(titles)),
        table_header=header,
        has_original=file is not None,
        notes=shown.get("notes", ""),
        picture=shown.get("picture"),
        marks=[tuple(box) for box in shown.get("marks", ())],
    )


def _runs(places: list[tuple[Location, str | None]]) -> list[list[tuple[Location, str | None]]]:
    """The passages of each section."""
    runs = list[list[tuple[Location, str | None]]]()
    for place, header in places:
        if runs and not _starts_section(runs[-1][0][0], runs[-1][-1][0], place):
            runs[-1].append((place, header))
        else:
            runs.append([(place, header)])
    return runs


def _starts_section(first: Location, last: Location, place: Location) -> bool:
    if (place.page, place.sheet) != (first.page, first.sheet) or place.slide not in (None, first.slide):
        return True
    most = _LONG if place.heading == last.heading else _SHORT
    return not (first.page or first.slide) and place.start - first.start > most


def read_with_ocr(
    writer: Writer, reader: Reader, owner: dict[str, Any], name: str, ingest: Callable[[str], object]
) -> None:
    """`ingest` is given the path of a file whose folder is synced."""
    scope = scopes.for_documents(**owner)
    file = original(writer.store, scope, checked_name(name, "source"), unread=True)
    if file is None:
        raise NotFoundError(f"The original of {name!r} is not kept, or has changed. Upload it with ocr=true.")
    if file.path:
        ingest(file.path)
        return
    with writer.store.ledger.read() as tx:
        old = parts.document(tx, scope, name)
    documents.upload(writer, reader, owner, file.data, name, old and old.metadata, old and old.time, ocr=True)
