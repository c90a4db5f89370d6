"""Hands a file to its format's reader, in whichever process this is, and checks what comes back."""

import contextlib
import re
from dataclasses import replace
from datetime import UTC, datetime

from memory_rag.checks import storable
from memory_rag.ingest.readers.archive import read_archive
from memory_rag.ingest.readers.delimited import read_delimited
from memory_rag.ingest.readers.formats import Format, base_name, extension_of, format_of, refusal_of
from memory_rag.ingest.readers.limits import check_text_length
from memory_rag.ingest.readers.markdown import read_markdown
from memory_rag.ingest.readers.plain import decode, plain_text, read_json, read_notebook
from memory_rag.ingest.readers.reading import Reading
from memory_rag.ingest.readers.subtitles import read_subtitles
from memory_rag.text.layout import Document, Layout, UnreadableError, rst_layout, shortened

IN_PROCESS: frozenset[Format] = frozenset({"text", "code", "markdown", "table", "json", "notebook", "subtitles"})

_DATE_IN_NAME = re.compile(r"(?:^|(?<![\da-z])(?=\d{4}\D))((?:19|20)\d\d)([-_.]?)(\d\d)\2(\d\d)(?![\da-su-z])")


def convert(data: bytes, name: str, reading: Reading) -> Document:
    """The file as a document with some storable text."""
    try:
        kind = format_of(data, name)
        if kind in IN_PROCESS:
            document = _read_text(kind, plain_text(data, reading.encoding), name)
        else:
            document = _parse(kind, data, name, reading)
    except UnreadableError:
        raise
    except MemoryError:
        raise UnreadableError("too_large", "Reading the file takes too much memory. Split it, or exclude it.") from None
    except RecursionError:
        raise UnreadableError("too_large", "The file is nested too deeply. Export it as PDF or text.") from None
    except ImportError as error:
        raise UnreadableError("unreadable", f"A parser cannot be loaded ({error}). Reinstall memory-rag.") from None
    except Exception as error:  # Parsers raise all kinds on bad input, and one file must not stop a run.
        cause = storable(shortened(str(error), 200)) or type(error).__name__
        raise UnreadableError("damaged", f"The file cannot be parsed ({cause}). Save or download it again.") from error
    check_text_length(len(document.text))
    if not document.text.strip():
        advice = " ".join(document.omissions) or "If it holds pictures of text, export it as PDF and ingest with OCR."
        raise UnreadableError("no_text", f"The file holds no text. {advice}")
    return dated(replace(document, text=storable(document.text)), name)


def dated(document: Document, name: str) -> Document:
    """A document that does not say when it was written takes the date in its name, if there is just one."""
    dates = _DATE_IN_NAME.findall(base_name(name))
    if document.time is None and len(dates) == 1:
        year, _, month, day = dates[0]
        with contextlib.suppress(ValueError):
            return replace(document, time=datetime(int(year), int(month), int(day), tzinfo=UTC))
    return document


def _read_text(kind: Format, text: str, name: str) -> Document:
    match kind:
        case "markdown":
            return read_markdown(text)
        case "text":
            return Document(text, rst_layout(text))
        case "table":
            return read_delimited(text, extension_of(name))
        case "json":
            return read_json(text)
        case "notebook":
            return read_notebook(text)
        case "subtitles":
            return read_subtitles(text)
        case _:
            return Document(text, Layout(has_lines=True))


def _parse(kind: Format, data: bytes, name: str, reading: Reading) -> Document:
    """Each parser loads on first use, so that native code stays out of the caller's process."""
    match kind:
        case "pdf":
            from memory_rag.ingest.readers.pdf import read_pdf

            return read_pdf(data, reading)
        case "image":
            if refusal := refusal_of(name, ocr=reading.ocr):
                raise refusal
            from memory_rag.ingest.readers.pages.ocr import read_image

            return read_image(data, reading)
        case "html":
            from memory_rag.ingest.readers.webpage import read_html

            return read_html(decode(data, reading.encoding))
        case "mail" | "mailbox" | "outlook":
            from memory_rag.ingest.readers.mail import read_mail

            return read_mail(kind, data, reading, convert)
        case "archive":
            return read_archive(data, reading, convert)
        case _:
            from memory_rag.ingest.readers.office import read_office

            return read_office(data, name)
