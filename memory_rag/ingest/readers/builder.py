"""Assembles the text and sections of a converted document."""

import re
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime

from memory_rag.checks import storable
from memory_rag.ingest.readers.limits import check_text_length
from memory_rag.text.headers import STRONG, Row
from memory_rag.text.layout import (
    MAX_PATH_CHARS,
    MAX_TITLE_CHARS,
    Document,
    Headings,
    Layout,
    Section,
    Table,
    UnreadableError,
    shortened,
)
from memory_rag.text.tables import row_lines

_INVISIBLE = {0xAD: None, 0xFEFF: None, 0x200B: None, 0xA0: " ", 0x0B: "\n", 0x0D: None, 0x2011: "-", ord(STRONG): None}
CAPTION = re.compile(
    r"(?:Table|Tab\.|Tabelle|Tableau|Tabla|Tabella|Tabel|Exhibit|Schedule|Таблица|表) ?[A-Z]?[\dIVX]", re.I
)
_MAX_CAPTION_CHARS = 200
_MAX_OMISSIONS = 20


class Builder:
    """Paragraphs with a blank line between them, each under the heading and at the place last named."""

    def __init__(self, path_chars: int = MAX_PATH_CHARS) -> None:
        self._path_chars = path_chars
        self._paragraphs: list[str] = []
        self._length = 0
        self._sections: list[Section] = []
        self._tables: list[Table] = []
        self._headings = Headings(path_chars)
        self._place = Section(0)
        self._moved = False
        self._omissions: list[str] = []

    def page(self, number: int) -> None:
        """Headings run on from page to page."""
        self._move(replace(self._place, page=number))

    def restart(self, *, slide: int | None = None, sheet: str | None = None, time: datetime | None = None) -> None:
        """Leave all headings behind, for a new slide or sheet, or for what follows the body."""
        self._headings = Headings(self._path_chars)
        name = shortened(storable(sheet), MAX_TITLE_CHARS) if sheet else None
        self._move(Section(0, slide=slide, sheet=name, time=time))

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

    def table(self, rows: Iterable[Row], header: range | None = None, caption: str | None = None) -> None:
        """Without `header`, that is looked for. `caption` goes with each passage of the table.

        By default it is the paragraph before, if that starts as captions do or leads up to the table with a colon.
        """
        before, start = self._paragraphs[-1] if self._paragraphs else "", self._length
        if caption is None and len(before) <= _MAX_CAPTION_CHARS and (CAPTION.match(before) or before.endswith(":")):
            caption = before
        self.lines(row_lines(rows, header))
        if caption and self._length > start:
            # With a bar, it would be taken for a row of labels.
            shown = shortened(storable(caption).translate(_INVISIBLE).replace("|", "/"), _MAX_CAPTION_CHARS)
            self._tables.append(Table(start, self._length - 2, shown))

    def attach(self, title: str, document: Document, time: datetime | None = None) -> None:
        """A file that this one contains. `time` is for one that has no date of its own."""
        title = shortened(storable(title), MAX_TITLE_CHARS)
        self.restart(time=document.time or time)
        self.heading(1, title)
        self.embed(document, title)
        self._omissions += [f"{title}: {omission}" for omission in document.omissions]

    def leave_out(self, name: str, error: UnreadableError) -> None:
        self.omit(f"{shortened(name, MAX_TITLE_CHARS)} is not read ({error.reason.replace('_', ' ')}): {error.detail}")

    def omit(self, sentence: str) -> None:
        """Say what could not be read."""
        self._omissions.append(storable(sentence))

    def embed(self, document: Document, under: str | None = None) -> None:
        """Another document with its own sections and tables. Its headings hang below `under`."""
        if not document.text.strip():
            return
        start, time = self._write(document.text), document.time or self._place.time
        for section in document.layout.sections:
            heading = " > ".join(filter(None, (under, section.heading))) or None
            self._place = replace(section, start=start + section.start, heading=heading, time=section.time or time)
            self._begin(self._place)
        self._tables += [
            Table(start + table.start, start + table.end, table.header) for table in document.layout.tables
        ]

    def document(self, time: datetime | None = None) -> Document:
        omissions = self._omissions[:_MAX_OMISSIONS]
        if more := len(self._omissions) - len(omissions):
            omissions.append(f"{more:,} more parts are not read.")
        layout = Layout(tuple(self._sections), tuple(self._tables))
        return Document("\n\n".join(self._paragraphs), layout, tuple(omissions), time)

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
