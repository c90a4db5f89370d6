"""anydoc's document model as text."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby, tee
from operator import itemgetter

import anydoc

from memory_rag.ingest.readers.builder import Builder
from memory_rag.ingest.readers.marks import Look, address_after, marked, spelled_out, without_asides
from memory_rag.ingest.readers.office.sheets import SLICE_END
from memory_rag.ingest.readers.office.slides import SLIDE_BREAK
from memory_rag.text.headers import LOOKAHEAD, MERGED, STRONG
from memory_rag.text.tables import row_lines

_PICTURE_NAME = re.compile(r"(?:picture|image|graphic)\s*\d*|.*\.(?:png|jpe?g|gif|svg|emf)", re.I)
_PLAIN, _STRUCK = Look(), Look(hidden=True)


class Writer:
    def __init__(self, notes: list[anydoc.Note], kind: str) -> None:
        self.builder = Builder()
        self.asides: set[str] = set()
        """The comments that have been written beside their rows."""
        self._kind = kind
        self._notes = {note.id: note for note in notes}
        self._numbers = {note.id: number for number, note in enumerate(notes, 1)}
        self._cited: list[str] = []
        self._slide = 0

    def sheets(self, blocks: Iterable[anydoc.Block], first_name: str | None) -> None:
        for name, tables in groupby(self._named_tables(blocks, first_name), key=itemgetter(0)):
            rows = (row for _, table in tables for row in self._rows(table) if row[:1] != [SLICE_END])
            cells, notes = tee([without_asides(cell) for cell in row] for row in rows)
            lines = row_lines(([text for text, _ in row] for row in cells), is_sheet=True)
            self.builder.restart(sheet=name)
            self.builder.lines(self._with_asides(line, row) for line, row in zip(lines, notes, strict=True))

    def _with_asides(self, line: str, row: list[tuple[str, list[str]]]) -> str:
        asides = [text for _, texts in row for text in texts]
        self.asides.update(asides)
        return " ".join([line, *asides]).strip()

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
            elif (text := "\n".join(self._lines([block]))) == SLIDE_BREAK:
                self._slide += 1
                self.builder.restart(slide=self._slide)
            else:
                self.builder.paragraph(text)
            self._write_cited_notes()

    def closing(self, lines: Iterable[str]) -> None:
        """Notes that nothing refers to, then `lines`, such as headers and footers, under no heading."""
        self.builder.restart()
        self._cited += self._notes
        self._write_cited_notes()
        self.builder.lines(lines)

    def _write_cited_notes(self) -> None:
        """A note follows the paragraph that cites it, so that they are found together."""
        while self._cited:
            cited, self._cited = self._cited, []
            for key in cited:
                if note := self._notes.pop(key, None):
                    self.builder.paragraph(f"(Note {self._numbers[key]}) {' '.join(self._lines(note.blocks))}")

    def _table(self, table: anydoc.Table) -> None:
        grid = table.grid
        if table.kind == "layout" or len(grid) < 2 or max(map(len, grid)) < 2:
            for row in grid:
                for slot in row:
                    if slot.cell is not None:
                        self.blocks(slot.cell.blocks)
        else:
            self.builder.table(self._rows(table))

    def _rows(self, table: anydoc.Table) -> list[list[str]]:
        """A merged cell is repeated down its rows."""
        rows: list[list[str]] = []
        marked_rows = table.header_rows if table.header_rows > 1 else 0  # One row may be only anydoc's guess.
        for slots in table.grid:
            row: list[str] = []
            rows.append(row)
            for column, slot in enumerate(slots):
                if (cell := slot.cell) is not None:
                    is_strong = len(rows) <= LOOKAHEAD and (len(rows) <= marked_rows or self._is_bold(cell.blocks))
                    row.append(STRONG * is_strong + " ".join(self._lines(cell.blocks)))
                elif slot.origin_col == column:
                    row.append(rows[slot.origin_row or 0][slot.origin_col or 0])
                else:
                    row.append(MERGED)
        return rows

    def _is_bold(self, blocks: list[anydoc.Block]) -> bool:
        runs = [piece for block in blocks for piece in block.content or [] if (piece.text or "").strip()]
        return self._kind != "doc" and bool(runs) and all(run.style and run.style.bold for run in runs)

    def _lines(self, blocks: list[anydoc.Block]) -> Iterator[str]:
        """Blocks as bare lines, for places that have no sections: list items, cells and notes."""
        for block in blocks:
            if (content := block.content) is not None:
                yield self._inline(content).strip()
            elif block.list is not None:
                yield from self._list(block.list)
            elif block.table is not None:
                yield from row_lines(self._rows(block.table))
            else:
                yield from self._lines(block.blocks) if block.blocks else [block.text or ""]

    def _list(self, listing: anydoc.List) -> Iterator[str]:
        for number, item in enumerate(listing.items, listing.start):
            if lines := list(filter(None, self._lines(item.blocks))):
                yield f"{item.marker_label or _marker(listing.marker, number)} {lines[0]}"
                yield from (f"  {line}" for line in lines[1:])

    def _inline(self, content: list[anydoc.Inline] | None) -> str:
        return spelled_out("".join(map(self._piece, content or [])))

    def _piece(self, piece: anydoc.Inline) -> str:
        match piece.kind:
            case "link":
                text, target = self._inline(piece.content), piece.target
                is_outside = target and target.kind != "anchor" and (target.kind == "external" or self._kind != "epub")
                return text + (address_after(text, target.value) if target and is_outside else "")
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
                return marked(piece.text or "", self._look(piece.style)) if piece.style else piece.text or ""

    def _look(self, style: anydoc.Style) -> Look:
        if self._kind == "doc":  # See `binary`.
            return Look(style.strike, "super" if style.bold else "sub" if style.italic else None)
        return _STRUCK if style.strike else _PLAIN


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
