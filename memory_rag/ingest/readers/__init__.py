"""Files to text, with the headings, pages, slides and sheets that citations need."""

from contextlib import AbstractContextManager
from typing import Any

from memory_rag.checks import MAX_FILE_BYTES
from memory_rag.ingest.readers.convert import IN_PROCESS, convert
from memory_rag.ingest.readers.formats import format_of
from memory_rag.ingest.readers.limits import check_limit
from memory_rag.ingest.readers.process import ParserProcess
from memory_rag.ingest.readers.reading import Reading
from memory_rag.progress import progress_bar
from memory_rag.text.layout import Document
from memory_rag.text.secrets import screened


class Reader(AbstractContextManager["Reader"]):
    """Reads files of any supported format. Safe between threads.

    Parsers that could hang or crash run in a child process, which starts with the first file that needs it.
    """

    def __init__(self) -> None:
        self._process = ParserProcess()
        self._previews = ParserProcess()  # So that a page does not wait for a long upload.

    def read(
        self, data: bytes, name: str, *, encoding: str | None = None, ocr: bool = False, progress: bool = False
    ) -> Document:
        """The text and layout of the file `name`, with its keys masked. Raises only UnreadableError.

        `encoding` is for text that has no byte-order mark, is not valid UTF-8 and does not declare its own.
        `progress` shows a bar for the pages that go through OCR.
        """
        check_limit(len(data), MAX_FILE_BYTES, "bytes")
        if format_of(data, name) in IN_PROCESS:
            return screened(convert(data, name, Reading(encoding)))
        with progress_bar(f"OCR of {name}", 0, "page", progress and ocr) as bar:

            def on_scan(done: int, total: int) -> None:
                bar.total = total
                bar.update(done - bar.n)

            return screened(self._process.convert(data, name, Reading(encoding, ocr, on_scan)))

    def preview(self, data: bytes, name: str, number: int, quote: str, before: str) -> dict[str, Any]:
        """A page's `picture`, `marks` and the `count` of pages, or a slide's `notes`. Raises only UnreadableError."""
        return self._previews.preview(data, name, number, quote, before)

    def close(self) -> None:
        """Stop the child process, once any file that it is reading is done."""
        self._process.close()
        self._previews.close()

    def __exit__(self, *_: object) -> None:
        self.close()
