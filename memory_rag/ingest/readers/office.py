"""Word processor files, slides, workbooks and books, from anydoc's document model."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from operator import itemgetter

import anydoc

from memory_rag.ingest.readers import package
from memory_rag.ingest.readers.builder import Builder
from memory_rag.ingest.readers.formats import OLE, ZIP
from memory_rag.text.layout import Document, UnreadableError
from memory_rag.text.tables import row_lines

_ENCRYPTED_STREAM = "EncryptedPackage".encode("utf-16-le")
_PICTURE_NAME = re.compile(r"(?:picture|image|graphic)\s*\d*|.*\.(?:png|jpe?g|gif|svg|emf)", re.I)


def read_office(data: bytes, name: str) -> Document:
    parts: package.Parts = {}
    if data.startswith(ZIP):
        parts = package.unpack(data)
        package.mark_slides(parts)
    files = package.slices(parts) if parts else iter([data if data.startswith(OLE) else data[data.find(b"{\\rtf") :]])
    kind, source = _parse(next(files), name)
    writer = _Writer(source.notes)
    if kind in ("xlsx", "ods"):
        blocks = chain(source.blocks, (block for file in files for block in _parse(file, name)[1].blocks))
        writer.sheets(blocks, package.first_sheet(parts, b"" if parts else data))
    else:
        writer.blocks(source.blocks)
        writer.closing(package.margin_lines(parts))
    return writer.builder.document()


def _parse(data: bytes, name: str) -> tuple[str, anydoc.Document]:
    """Only `to_document` is used: unlike anydoc's Markdown functions, it has no way to upload a file."""
    kind = anydoc.format_from_bytes(data)
    try:
        if kind is None and data.startswith(OLE) and _ENCRYPTED_STREAM in data:
            raise anydoc.EncryptedError
        if kind is None and anydoc.format_from_path(name.encode("ascii", "replace").decode()) is None:
            raise UnreadableError("unsupported", "There is no reader for this kind of file. Export it as PDF or text.")
        return kind or "", anydoc.to_document(data, kind)
    except anydoc.EncryptedError:
        raise UnreadableError("encrypted", "The file needs a password. Save a copy without one.") from None
    except anydoc.ResourceLimitError as error:
        raise UnreadableError(
            "too_large", f"The file is too big or too deeply nested ({error.limit}). Split it, or export it as text."
        ) from None


class _Writer:
    def __init__(self, notes: list[anydoc.Note]) -> None:
        self.builder = Builder()
        self._notes = {note.id: note for note in notes}
        self._numbers = {note.id: number for number, note in enumerate(notes, 1)}
        self._cited: list[str] = []
        self._slide = 0

    def sheets(self, blocks: Iterable[anydoc.Block], first_name: str | None) -> None:
        for name, tables in groupby(self._named_tables(blocks, first_name), key=itemgetter(0)):
            rows = (row for _, table in tables for row in self._rows(table, 0))
            self.builder.restart(sheet=name)
            self.builder.table(row for row in rows if row[:1] != [package.SLICE_END])

    def _named_tables(
        self, blocks: Iterable[anydoc.Block], name: str | None
    ) -> Iterator[tuple[str | None, anydoc.Table]]:
        """anydoc heads each sheet with its name, unless there is only one."""
        for block in blocks:
            if block.kind == "heading":
                name = self._inline(block.content)
            elif block.table is not None:
                yield name, block.table

    def blocks(self, blocks: list[anydoc.Block]) -> None:
        for block in blocks:
            if block.kind == "heading":
                self.builder.heading(block.level or 1, self._inline(block.content))
            elif block.table is not None:
                self._table(block.table)
            elif block.blocks is not None:
                self.blocks(block.blocks)
            elif (text := "\n".join(self._lines([block]))) == package.SLIDE_BREAK:
                self._slide += 1
                self.builder.restart(slide=self._slide)
            else:
                self.builder.paragraph(text)
            self._write_cited_notes()

    def closing(self, margins: list[str]) -> None:
        """Notes that nothing refers to, then headers and footers, which belong under no heading."""
        self.builder.restart()
        self._cited += self._notes
        self._write_cited_notes()
        self.builder.lines(margins)

    def _write_cited_notes(self) -> None:
        """A note follows the paragraph that cites it, so that they are found together."""
        while self._cited:
            cited, self._cited = self._cited, []
            for key in cited:
                if note := self._notes.pop(key, None):
                    self.builder.paragraph(f"(Note {self._numbers[key]}) {' '.join(self._lines(note.blocks))}")

    def _table(self, table: anydoc.Table) -> None:
        grid = table.grid
        if table.kind == "layout" or len(grid) < 2 or len(grid[0]) < 2:
            for row in grid:
                for slot in row:
                    if slot.cell is not None:
                        self.blocks(slot.cell.blocks)
        else:
            self.builder.table(*self._headed(table))

    def _headed(self, table: anydoc.Table) -> tuple[list[list[str]], int | None]:
        """The rows, and how many are the header. Two columns with no marked header are most often names and values."""
        rows = self._rows(table, table.header_rows)
        return rows, table.header_rows or (None if rows and len(rows[0]) > 2 else 0)

    def _rows(self, table: anydoc.Table, header_rows: int) -> list[list[str]]:
        """A merged cell is repeated down its rows, and across its columns only in the header."""
        rows: list[list[str]] = []
        for index, slots in enumerate(table.grid):
            row: list[str] = []
            rows.append(row)
            for column, slot in enumerate(slots):
                if (cell := slot.cell) is not None:
                    row.append(" ".join(self._lines(cell.blocks)))
                elif slot.origin_col == column or index < header_rows:
                    row.append(rows[slot.origin_row or 0][slot.origin_col or 0])
                else:
                    row.append("")
        return rows

    def _lines(self, blocks: list[anydoc.Block]) -> Iterator[str]:
        """Blocks as bare lines, for places that have no sections: list items, cells and notes."""
        for block in blocks:
            if (content := block.content) is not None:
                yield self._inline(content).strip()
            elif block.list is not None:
                yield from self._list(block.list)
            elif block.table is not None:
                yield from row_lines(*self._headed(block.table))
            else:
                yield from self._lines(block.blocks) if block.blocks else [block.text or ""]

    def _list(self, listing: anydoc.List) -> Iterator[str]:
        for number, item in enumerate(listing.items, listing.start):
            if lines := list(filter(None, self._lines(item.blocks))):
                yield f"{item.marker_label or _marker(listing.marker, number)} {lines[0]}"
                yield from (f"  {line}" for line in lines[1:])

    def _inline(self, content: list[anydoc.Inline] | None) -> str:
        return "".join(map(self._piece, content or []))

    def _piece(self, piece: anydoc.Inline) -> str:
        match piece.kind:
            case "link":
                return self._inline(piece.content)
            case "line_break":
                return "\n"
            case "image":
                return f" {piece.alt} " if piece.alt and not _PICTURE_NAME.fullmatch(piece.alt) else ""
            case "checkbox":
                return "[x] " if piece.checked else "[ ] "
            case "note_ref" if piece.note_id in self._numbers:
                self._cited.append(piece.note_id)
                return f" (note {self._numbers[piece.note_id]})"  # "[1]" would read as a citation mark in a prompt.
            case _:
                return piece.text or ""


def _marker(style: str, number: int) -> str:
    """People refer to clauses by their marks: "see (c)"."""
    if style == "bullet":
        return "-"
    mark = str(number)
    if style.endswith("alpha") and 1 <= number <= 26:
        mark = chr(ord("a") + number - 1)
    elif style.endswith("roman") and 1 <= number < 40:
        mark = "x" * (number // 10) + ("", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix")[number % 10]
    return f"{mark.upper() if style.startswith('upper') else mark}."
