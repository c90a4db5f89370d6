"""Documents that are handed over one at a time, and reading any document back."""

from datetime import UTC, datetime
from typing import Any

from memory_rag.checks import MAX_DOCUMENT_CHARS, MAX_FILE_BYTES, checked_text
from memory_rag.errors import InputError, NotFoundError
from memory_rag.ingest.readers import Reader
from memory_rag.store.ledger import files, parts
from memory_rag.store.ledger.transactions import Ledger
from memory_rag.store.writer import Writer
from memory_rag.text.layout import Document, UnreadableError, markdown_layout


def as_document(reader: Reader, content: object, name: str) -> Document:
    if not isinstance(content, bytes):
        text = checked_text(content, "A document", MAX_DOCUMENT_CHARS)
        return Document(text, markdown_layout(text))
    try:
        if len(content) > MAX_FILE_BYTES:
            raise UnreadableError("too_large", f"It has {len(content):,} bytes; the limit is {MAX_FILE_BYTES:,}.")
        return reader.read(content, name)
    except UnreadableError as error:
        raise InputError(f"{name} was not added ({error.reason}): {error.detail}") from error


def add(
    writer: Writer, scope: str, name: str, document: Document, time: datetime | None, metadata: dict[str, Any]
) -> None:
    cut = writer.cut(document, time=time)
    if not cut:
        raise InputError(f"There is no text to add for {name!r}. To remove a document, use forget(source=).")
    with writer.writing(scope, cut) as write:
        source = parts.find_source(write.tx, scope, "document", name)
        old = source and parts.at_position(write.tx, source, 1)
        if not (old and (old.text, old.metadata) == (document.text, metadata) and write.passages_of(old) == cut):
            files.drop_files(write.tx, scope, [name])
            write.put_document(name, document.text, cut, time or datetime.now(UTC), metadata)


def names(ledger: Ledger, readable: tuple[str, ...]) -> list[str]:
    with ledger.read() as tx:
        return sorted({source.name for scope in readable for source in parts.sources(tx, scope, "document")})


def read(ledger: Ledger, name: str, readable: tuple[str, ...]) -> str:
    with ledger.read() as tx:
        for scope in readable:
            source = parts.find_source(tx, scope, "document", name)
            if source and (part := parts.at_position(tx, source, 1)):
                return part.text
    raise NotFoundError(f"There is no document named {name!r}. Give the whole name, as a search shows it.")
