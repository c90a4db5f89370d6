"""Hands a file to its format's reader, in whichever process this is, and checks what comes back."""

from memory_rag.checks import storable
from memory_rag.ingest.readers.delimited import read_delimited
from memory_rag.ingest.readers.formats import Format, extension_of, format_of
from memory_rag.ingest.readers.limits import check_text_length
from memory_rag.ingest.readers.plain import decode, plain_text, read_json, read_notebook
from memory_rag.text.layout import Document, Layout, UnreadableError, markdown_layout, rst_layout, shortened

IN_PROCESS: frozenset[Format] = frozenset({"text", "code", "markdown", "table", "json", "notebook"})


def convert(data: bytes, name: str, encoding: str | None, depth: int = 0) -> Document:
    """The file as a document with some storable text. `depth` counts the messages that it is attached to."""
    try:
        kind = format_of(data, name)
        if kind in IN_PROCESS:
            document = _read_text(kind, plain_text(data, encoding), name)
        else:
            document = _parse(kind, data, name, encoding, depth)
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
        raise UnreadableError("no_text", "The file holds no text. If it holds pictures of text, run OCR on it first.")
    return Document(storable(document.text), document.layout)


def _read_text(kind: Format, text: str, name: str) -> Document:
    match kind:
        case "markdown":
            return Document(text, markdown_layout(text))
        case "text":
            return Document(text, rst_layout(text))
        case "table":
            return read_delimited(text, extension_of(name))
        case "json":
            return read_json(text)
        case "notebook":
            return read_notebook(text)
        case _:
            return Document(text, Layout(has_lines=True))


def _parse(kind: Format, data: bytes, name: str, encoding: str | None, depth: int) -> Document:
    """Each parser loads on first use, so that native code stays out of the caller's process."""
    match kind:
        case "pdf":
            from memory_rag.ingest.readers.pdf import read_pdf

            return read_pdf(data)
        case "html":
            from memory_rag.ingest.readers.webpage import read_html

            return read_html(decode(data, encoding))
        case "mail":
            from memory_rag.ingest.readers.mail import read_mail

            return read_mail(data, encoding, depth, convert)
        case _:
            from memory_rag.ingest.readers.office import read_office

            return read_office(data, name)
