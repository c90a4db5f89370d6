"""Documents that are handed over one at a time, and reading any document back."""

import logging
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any

from memory_rag.checks import (
    MAX_DOCUMENT_CHARS,
    MAX_FILE_BYTES,
    MAX_ORIGINAL_BYTES,
    checked_metadata,
    checked_name,
    checked_text,
    checked_time,
)
from memory_rag.errors import InputError, NotFoundError
from memory_rag.ingest.hidden_secrets import may_hold_secrets
from memory_rag.ingest.readers import Reader
from memory_rag.ingest.readers.convert import dated
from memory_rag.ingest.readers.markdown import read_markdown
from memory_rag.ingest.roots import file_hash
from memory_rag.records import Citation, Omission, SkipReason
from memory_rag.store import scopes
from memory_rag.store.ledger import derived, files, originals, parts
from memory_rag.store.ledger.transactions import Transaction
from memory_rag.store.store import Store
from memory_rag.store.writer import Write, Writer
from memory_rag.text.chunking import Passage
from memory_rag.text.layout import Document, UnreadableError
from memory_rag.text.secrets import screened, tells_of_masks

Groups = Iterable[str] | None

_AROUND = 3_000  # Characters on each side of a cited passage.

log = logging.getLogger(__name__)


def add(
    writer: Writer,
    reader: Reader,
    scope: str,
    content: object,
    source: object,
    metadata: object,
    time: object,
    *,
    keep: bool = False,
    ocr: bool = False,
) -> list[Omission]:
    """Store a text or a file's bytes, and with `keep` the file too. Returns what could not be read, and logs it."""
    name, given = checked_name(source, "source"), checked_metadata(metadata)
    moment = None if time is None else checked_time(time)
    document = _as_document(reader, content, name, ocr)
    cut, fields = writer.cut(document, time=moment), metadata_of(document, given)
    detail = " ".join(document.omissions)
    if not cut:
        raise InputError(f"There is no text to add for {name!r}. To remove a document, use forget(source=).")
    data = content if keep and isinstance(content, bytes) and not tells_of_masks(detail) else None
    data = None if data is None or len(data) > MAX_ORIGINAL_BYTES or may_hold_secrets(data) else data
    with writer.writing(scope, cut) as write:
        if not is_stored(write, name, document.text, cut, fields):
            files.keep_out(write.tx, scope, name)  # A sync must not put the file back in its place.
            files.drop_files(write.tx, scope, [name])
            write.put_document(name, document.text, cut, moment or document.time or datetime.now(UTC), fields)
        if keep and isinstance(content, bytes) and (number := parts.document_id(write.tx, scope, name)):
            originals.put(write.tx, number, originals.Original(len(content), file_hash(content), data))
    if detail:
        log.warning("%s was added, but not whole: %s", name, detail)
    return [Omission(source=name, detail=detail)] if detail else []


def upload(
    writer: Writer,
    reader: Reader,
    owner: dict[str, Any],
    content: bytes,
    source: str,
    metadata: object,
    time: object,
    *,
    ocr: bool = False,
) -> list[Omission]:
    """`add` for the `user` or `group` in `owner`. It keeps the file, and records one that is not read whole."""
    scope = scopes.for_documents(**owner)

    def note(reason: SkipReason | None, detail: str) -> None:
        with writer.store.ledger.write() as tx:
            if not (reason and parts.document_id(tx, scope, source)):  # A failed replacement changes nothing.
                files.save_file(
                    tx, scope, files.FileState(source, "", f"{len(content)}:", reason=reason, detail=detail)
                )

    try:
        partial = add(writer, reader, scope, content, source, metadata, time, keep=True, ocr=ocr)
    except InputError as error:
        if isinstance(error.__cause__, UnreadableError):
            note(error.__cause__.reason, error.__cause__.detail)
        raise
    for omission in partial:
        note(None, omission.detail)
    return partial


def metadata_of(document: Document, given: dict[str, Any]) -> dict[str, Any]:
    """The caller's metadata overrides the document's own, which is dropped if both together are too large."""
    try:
        return checked_metadata(document.metadata | given) if document.metadata else given
    except InputError:
        log.warning("Front matter is left out of a document's metadata, which would be too large.")
        return given


def is_stored(write: Write, name: str, text: str, cut: Sequence[Passage], metadata: dict[str, Any]) -> bool:
    old = parts.document(write.tx, write.scope, name)
    return bool(old and (old.text, old.metadata) == (text, metadata) and write.passages_of(old) == cut)


def _as_document(reader: Reader, content: object, name: str, ocr: bool) -> Document:
    if not isinstance(content, bytes):
        return screened(dated(read_markdown(checked_text(content, "A document", MAX_DOCUMENT_CHARS)), name))
    try:
        if len(content) > MAX_FILE_BYTES:
            raise UnreadableError("too_large", f"It has {len(content):,} bytes; the limit is {MAX_FILE_BYTES:,}.")
        return reader.read(content, name, ocr=ocr)
    except UnreadableError as error:
        raise InputError(f"{name} was not added ({error.reason}): {error.detail}") from error


def listed(store: Store, user: str | None, groups: Groups) -> list[tuple[str, str]]:
    """The name and scope of each document that the caller can read."""
    with store.ledger.read() as tx:
        readable = scopes.readable(user, groups)
        return [(source.name, scope) for scope in readable for source in parts.sources(tx, scope, "document")]


def not_read_whole(store: Store, user: str | None, groups: Groups) -> list[tuple[str, files.FileState]]:
    """The caller's files that were skipped or partly read, each with its scope."""
    with store.ledger.read() as tx:
        return [(scope, file) for scope in scopes.readable(user, groups) for file in files.not_read_whole(tx, scope)]


def read(
    store: Store, name: str, user: str | None, groups: Groups, owner: str | None = None, start: int = 0, length: int = 0
) -> str:
    """`length` characters of a document, or all for 0. `owner` is a scope, to choose among documents of one name."""
    with store.ledger.read() as tx:
        return parts.excerpt(tx, _find(tx, name, user, groups, owner)[1], start, start + (length or 2**30 - 1))


def owner_of(store: Store, name: str, user: str | None, groups: Groups, owner: str | None) -> str:
    """The scope of the document that `read` would read."""
    with store.ledger.read() as tx:
        return _find(tx, name, user, groups, owner)[0]


def _find(tx: Transaction, name: str, user: str | None, groups: Groups, owner: str | None) -> tuple[str, int]:
    checked_name(name, "source")
    for scope in scopes.readable(user, groups):
        if owner in (None, scope) and (number := parts.document_id(tx, scope, name)):
            return scope, number
    raise NotFoundError(f"There is no document named {name!r}. Give the whole name, as a search shows it.")


def around(store: Store, citation: Citation, user: str | None, groups: Groups, owner: str | None) -> dict[str, Any]:
    """Whether a cited passage is intact, with the text that is now at its place and on either side."""
    checked_name(citation.source, "source")
    if citation.id:
        checked_name(citation.id, "id")
    readable = [scope for scope in scopes.readable(user, groups) if owner in (None, scope)]
    with store.ledger.read() as tx:
        found = [(scope, *derived.cited(tx, [scope], citation)) for scope in readable]
        present = [(scope, standing, link) for scope, standing, link in found if link]
        if not present:
            return {"standing": "gone"}
        scope, standing, link = min(present, key=lambda one: one[1] != "intact")
        place = min(max(citation.location.start, 0), MAX_DOCUMENT_CHARS)
        start, stop = (link.start, link.stop) if standing == "intact" else (place, place)
        first = max(start - _AROUND, 0)
        text = parts.excerpt(tx, link.from_part_id, first, stop + _AROUND)
    before, cited, after = text[: start - first], text[start - first : stop - first], text[stop - first :]
    return {"standing": standing, "owner": scope, "start": first, "before": before, "text": cited, "after": after}
