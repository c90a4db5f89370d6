"""Assembles the text and sections of a converted document."""

from collections.abc import Iterable
from dataclasses import replace

from memory_rag.checks import storable
from memory_rag.ingest.readers.limits import check_text_length
from memory_rag.text.layout import MAX_TITLE_CHARS, Document, Headings, Layout, Section, Table, shortened
from memory_rag.text.tables import Row, row_lines

_INVISIBLE = {0xAD: None, 0xFEFF: None, 0x200B: None, 0xA0: " ", 0x0B: "\n", 0x0D: None}


class Builder:
    """Paragraphs with a blank line between them, each under the heading and at the place last named."""

    def __init__(self) -> None:
        self._paragraphs: list[str] = []
        self._length = 0
        self._sections: list[Section] = []
        self._tables: list[Table] = []
        self._headings = Headings()
        self._place = Section(0)
        self._moved = False

    def page(self, number: int) -> None:
        """Headings run on from page to page."""
        self._move(replace(self._place, page=number))

    def restart(self, *, slide: int | None = None, sheet: str | None = None) -> None:
        """Leave all headings behind, for a new slide or sheet, or for what follows the body."""
        self._headings = Headings()
        self._move(Section(0, slide=slide, sheet=shortened(storable(sheet), MAX_TITLE_CHARS) if sheet else None))

    def enter(self, level: int, title: str) -> None:
        """Put what follows under a heading, without writing its title."""
        path = self._headings.enter(level, storable(title).translate(_INVISIBLE))
        self._move(replace(self._place, heading=path))

    def heading(self, level: int, title: str) -> None:
        if title := " ".join(title.translate(_INVISIBLE).split()):
            self.enter(level, title)
            self.paragraph(title)

    def paragraph(self, text: str) -> None:
        self._write(text.translate(_INVISIBLE).strip("\n").rstrip())

    def lines(self, lines: Iterable[str]) -> None:
        """A paragraph of rows, refused as soon as it is too long: rows that repeat their header can grow a lot."""
        kept, length = [], self._length
        for line in filter(None, lines):
            kept.append(line)
            length += len(line) + 1
            check_text_length(length)
        self.paragraph("\n".join(kept))

    def table(self, rows: Iterable[Row], header_rows: int | None = None) -> None:
        """Without `header_rows`, the header is looked for."""
        self.lines(row_lines(rows, header_rows))

    def embed(self, document: Document, under: str | None = None) -> None:
        """Another document with its own sections and tables. Its headings hang below `under`."""
        if not document.text.strip():
            return
        start = self._write(document.text)
        for section in document.layout.sections:
            heading = " > ".join(filter(None, (under, section.heading))) or None
            self._place = replace(section, start=start + section.start, heading=heading)
            self._begin(self._place)
        self._tables += [
            Table(start + table.start, start + table.end, table.header) for table in document.layout.tables
        ]

    def document(self) -> Document:
        return Document("\n\n".join(self._paragraphs), Layout(tuple(self._sections), tuple(self._tables)))

    def _move(self, place: Section) -> None:
        self._place, self._moved = place, True

    def _write(self, text: str) -> int:
        start = self._length
        if text:
            if self._moved:
                self._begin(replace(self._place, start=start))
            check_text_length(start + len(text))
            self._paragraphs.append(text)
            self._length += len(text) + 2
        return start

    def _begin(self, section: Section) -> None:
        if self._sections and self._sections[-1].start == section.start:
            self._sections.pop()
        self._sections.append(section)
        self._moved = False
