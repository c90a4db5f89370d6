"""Files to text, with the headings, pages, slides and sheets that citations need."""

from typing import Self

from memory_rag.checks import MAX_FILE_BYTES
from memory_rag.ingest.readers.convert import IN_PROCESS, convert
from memory_rag.ingest.readers.formats import format_of, supported
from memory_rag.ingest.readers.limits import check_limit
from memory_rag.ingest.readers.process import ParserProcess
from memory_rag.text.layout import Document, UnreadableError

VERSION = 1
"""Raised whenever a reader's output changes, so that files are read again."""

__all__ = ["VERSION", "Reader", "supported"]


class Reader:
    """Reads files of any supported format. Safe between threads.

    Parsers that could hang or crash run in a child process, which starts with the first file that needs it.
    """

    def __init__(self) -> None:
        self._process = ParserProcess()

    def read(self, data: bytes, name: str, *, encoding: str | None = None) -> Document:
        """The text and layout of the file `name`, whose content is `data`. Raises only UnreadableError.

        `encoding` is for text that has no byte-order mark, is not valid UTF-8 and does not declare its own.
        """
        check_limit(len(data), MAX_FILE_BYTES, "bytes")
        if not data.strip(b"\0\xef\xbb\xbf\xfe\xff"):  # Padding, or a byte-order mark alone.
            raise UnreadableError("no_text", "The file is empty.")
        if format_of(data, name) in IN_PROCESS:
            return convert(data, name, encoding)
        return self._process.convert(data, name, encoding)

    def close(self) -> None:
        """Stop the child process, once any file that it is reading is done."""
        self._process.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
