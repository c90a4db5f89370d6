"""Documents that are handed over one at a time, and reading any document back."""

import logging
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from memory_rag.checks import (
    MAX_DOCUMENT_CHARS,
    MAX_FILE_BYTES,
    checked_metadata,
    checked_name,
    checked_text,
    checked_time,
)
from memory_rag.errors import InputError, NotFoundError
from memory_rag.ingest.readers import Reader
from memory_rag.ingest.readers.convert import dated
from memory_rag.ingest.readers.markdown import read_markdown
from memory_rag.records import Omission, SkipReason
from memory_rag.store.ledger import files, parts
from memory_rag.store.ledger.transactions import Ledger
from memory_rag.store.writer import Write, Writer
from memory_rag.text.chunking import Passage
from memory_rag.text.layout import Document, UnreadableError
from memory_rag.text.secrets import screened

log = logging.getLogger(__name__)


def add(
    writer: Writer, reader: Reader, scope: str, content: object, source: object, metadata: object, time: object
) -> list[Omission]:
    """Store a text or a file's bytes. Returns what could not be read of it, which is also logged."""
    name, given = checked_name(source, "source"), checked_metadata(metadata)
    moment = None if time is None else checked_time(time)
    document = _as_document(reader, content, name)
    cut, fields = writer.cut(document, time=moment), metadata_of(document, given)
    if not cut:
        raise InputError(f"There is no text to add for {name!r}. To remove a document, use forget(source=).")
    with writer.writing(scope, cut) as write:
        if not is_stored(write, name, document.text, cut, fields):
            files.keep_out(write.tx, scope, name)  # A sync must not put the file back in its place.
            files.drop_files(write.tx, scope, [name])
            write.put_document(name, document.text, cut, moment or document.time or datetime.now(UTC), fields)
    if detail := " ".join(document.omissions):
        log.warning("%s was added, but not whole: %s", name, detail)
    return [Omission(source=name, detail=detail)] if detail else []


def upload(
    writer: Writer, reader: Reader, scope: str, content: bytes, source: str, metadata: object, time: object
) -> list[Omission]:
    """`add`, keeping a note of a file that is skipped or read in part, as `ingest` does. Nobody may be watching."""

    def note(reason: SkipReason | None, detail: str) -> None:
        with writer.store.ledger.write() as tx:
            if not (reason and parts.document_id(tx, scope, source)):  # A failed replacement changes nothing.
                files.save_file(
                    tx, scope, files.FileState(source, "", f"{len(content)}:", reason=reason, detail=detail)
                )

    try:
        partial = add(writer, reader, scope, content, source, metadata, time)
    except InputError as error:
        if isinstance(error.__cause__, UnreadableError):
            note(error.__cause__.reason, error.__cause__.detail)
        raise
    for omission in partial:
        note(None, omission.detail)
    return partial


def metadata_of(document: Document, given: dict[str, Any]) -> dict[str, Any]:
    """What the caller gives goes before the document's own, which gives way if both are too much to store."""
    try:
        return checked_metadata(document.metadata | given) if document.metadata else given
    except InputError:
        log.warning("Front matter is left out of a document's metadata, which would be too large.")
        return given


def is_stored(write: Write, name: str, text: str, cut: Sequence[Passage], metadata: dict[str, Any]) -> bool:
    source = parts.find_source(write.tx, write.scope, "document", name)
    old = source and parts.at_position(write.tx, source, 1)
    return bool(old and (old.text, old.metadata) == (text, metadata) and write.passages_of(old) == cut)


def _as_document(reader: Reader, content: object, name: str) -> Document:
    if not isinstance(content, bytes):
        return screened(dated(read_markdown(checked_text(content, "A document", MAX_DOCUMENT_CHARS)), name))
    try:
        if len(content) > MAX_FILE_BYTES:
            raise UnreadableError("too_large", f"It has {len(content):,} bytes; the limit is {MAX_FILE_BYTES:,}.")
        return reader.read(content, name)
    except UnreadableError as error:
        raise InputError(f"{name} was not added ({error.reason}): {error.detail}") from error


def owners(ledger: Ledger, readable: tuple[str, ...]) -> dict[str, str]:
    """For each document's name, the first of the scopes that has one so called."""
    with ledger.read() as tx:
        return {source.name: scope for scope in reversed(readable) for source in parts.sources(tx, scope, "document")}


def read(ledger: Ledger, name: str, readable: tuple[str, ...], start: int = 0, length: int | None = None) -> str:
    with ledger.read() as tx:
        for scope in readable:
            if number := parts.document_id(tx, scope, name):
                return parts.excerpt(tx, number, start, start + (length or 2**30 - 1))
    raise NotFoundError(f"There is no document named {name!r}. Give the whole name, as a search shows it.")
