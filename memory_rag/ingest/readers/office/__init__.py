"""Word processor files, slides, workbooks and books.

anydoc parses them all, but drops formatting that changes what the text says, and comments. So each file is first
rewritten to say that in its text, by the module for its format.
"""

import re
from collections.abc import Iterable
from itertools import chain

import anydoc

from memory_rag.ingest.readers.formats import OLE, ZIP
from memory_rag.ingest.readers.marks import Look, marks_of
from memory_rag.ingest.readers.office import binary, opendocument, package, rtf, sheets, slides, word
from memory_rag.ingest.readers.office.blocks import Writer
from memory_rag.text.layout import Document, UnreadableError

_ENCRYPTED_STREAM = "EncryptedPackage".encode("utf-16-le")
_CONTROL_PART = re.compile(r"/(?:activeX|ctrlProps)/")
_CONTROL_FIELD = re.compile(rb"CONTROL Forms\.|FORM(?:DROPDOWN|CHECKBOX)")
_SCRIPT_ELEMENT = re.compile(rb"<(su[pb])(?:\s[^<>]*)?>(.{0,400}?)</\1>", re.S)


def read_office(data: bytes, name: str) -> Document:
    if data.startswith(ZIP):
        parts = package.unpack(data)
        writer, has_controls = _read_package(parts, name), any(map(_CONTROL_PART.search, parts))
    else:
        is_rtf, has_controls = not data.startswith(OLE), bool(_CONTROL_FIELD.search(data.replace(b"\0", b"")))
        writer = _write([rtf.rewrite(data[data.find(b"{\\rtf") :])], name) if is_rtf else _read_binary(data, name)
    if has_controls:
        writer.builder.omit("What was entered in its form controls is not read. Export it as PDF.")
    return writer.builder.document()


def _read_binary(data: bytes, name: str) -> Writer:
    kind = anydoc.format_from_bytes(data)
    if kind is None and _ENCRYPTED_STREAM in data:
        raise package.needs_password()
    data, omissions = binary.rewrite(data) if kind else (data, [])
    writer = _write([data], name, binary.first_sheet(data) if kind == "xlsx" else None)
    for omission in omissions:
        writer.builder.omit(omission)
    return writer


def _read_package(parts: package.Parts, name: str) -> Writer:
    if "xl/workbook.xml" in parts:
        book = sheets.Workbook(parts)
        writer = _write(book.slices(), name, book.first_sheet)
        writer.closing(comment for comment in book.comments if comment not in writer.asides)
        unsaved = book.unsaved
    else:
        unsaved = opendocument.rewrite(parts) if "content.xml" in parts else 0
        word.rewrite(parts)
        slides.rewrite(parts)
        _rewrite_chapters(parts)
        writer = _write([package.pack(parts)], name, opendocument.first_sheet(parts))
        writer.closing(word.margin_lines(parts))
    if unsaved:
        writer.builder.omit(sheets.unsaved_formulas(unsaved))
    return writer


def _rewrite_chapters(parts: package.Parts) -> None:
    def with_marks(element: re.Match[bytes]) -> bytes:
        before, after = marks_of(Look(script="super" if element[1] == b"sup" else "sub"))
        return element[0] if b"<a" in element[2] else before.encode() + element[0] + after.encode()

    for name in parts:
        if name.endswith(("html", ".htm")):
            parts[name] = _SCRIPT_ELEMENT.sub(with_marks, parts[name])


def _write(files: Iterable[bytes], name: str, first_sheet: str | None = None) -> Writer:
    """Only a long workbook comes as several files."""
    parsed = (_parse(file, name) for file in files)
    kind, source = next(parsed)
    writer = Writer(source.notes, kind)
    if kind in ("xlsx", "ods"):
        writer.sheets(chain(source.blocks, (block for _, more in parsed for block in more.blocks)), first_sheet)
    else:
        writer.blocks(source.blocks)
        writer.closing([])
    return writer


def _parse(data: bytes, name: str) -> tuple[str, anydoc.Document]:
    """Only `to_document` is used: unlike anydoc's Markdown functions, it has no way to upload a file."""
    kind = anydoc.format_from_bytes(data)
    if kind is None and anydoc.format_from_path(name.encode("ascii", "replace").decode()) is None:
        raise UnreadableError("unsupported", "There is no reader for this kind of file. Export it as PDF or text.")
    try:
        return kind or "", anydoc.to_document(data, kind)
    except anydoc.EncryptedError:
        raise package.needs_password() from None
    except anydoc.ResourceLimitError as error:
        raise package.too_complex(error.limit) from None
