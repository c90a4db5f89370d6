"""A zip archive, as one document with each file under its path."""

import io
import zipfile
import zlib
from collections.abc import Callable

from memory_rag.checks import MAX_FILE_BYTES
from memory_rag.ingest.ignoring import never_read
from memory_rag.ingest.readers.builder import Builder
from memory_rag.ingest.readers.formats import refusal_of
from memory_rag.ingest.readers.limits import check_limit
from memory_rag.ingest.readers.reading import Reading
from memory_rag.text.layout import Document, UnreadableError

Convert = Callable[[bytes, str, Reading], Document]


def read_archive(data: bytes, reading: Reading, convert: Convert) -> Document:
    builder, inner = Builder(), reading.deeper()
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        entries = [
            entry
            for entry in sorted(archive.infolist(), key=lambda entry: entry.filename)
            if not entry.is_dir() and not any(map(never_read, entry.filename.removeprefix("./").split("/")))
        ]
        if entries and all(entry.flag_bits & 1 for entry in entries):
            raise UnreadableError("encrypted", "The archive needs a password. Unpack it first.")
        wanted = [entry for entry in entries if not refusal_of(entry.filename, ocr=reading.ocr)]
        reading.unpacked.add(len(entries), sum(entry.file_size for entry in wanted))
        for entry in entries:
            try:
                document = convert(_content(archive, entry, reading), entry.filename, inner)
            except UnreadableError as error:
                builder.leave_out(entry.filename, error)
            else:
                builder.attach(entry.filename, document)
    return builder.document()


def _content(archive: zipfile.ZipFile, entry: zipfile.ZipInfo, reading: Reading) -> bytes:
    if refusal := refusal_of(entry.filename, ocr=reading.ocr):
        raise refusal
    if entry.flag_bits & 1:
        raise UnreadableError("encrypted", "It needs a password. Unpack it first.")
    check_limit(entry.file_size, MAX_FILE_BYTES, "bytes")
    try:
        with archive.open(entry) as file:
            return file.read(entry.file_size)  # Bounded, should the stated size be a lie.
    except (zipfile.BadZipFile, zlib.error, NotImplementedError, EOFError, OSError) as error:
        raise UnreadableError("damaged", f"It cannot be unpacked ({error}). Pack the archive again.") from None
