"""Rewrites an XLSX package so that its cells say what Excel shows, and cuts very long sheets into slices."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from lxml import etree

from memory_rag.ingest.readers.marks import Look, Script, address_after, aside, comment, marked
from memory_rag.ingest.readers.office.package import (
    Element,
    Parts,
    attribute,
    editing,
    is_on,
    pack,
    parsed,
    related,
    sibling,
)
from memory_rag.text.headers import STRONG

SLICE_END = "slice-end-4b8f02e6a7c1"

_BOOK, _STRINGS = "xl/workbook.xml", "xl/sharedStrings.xml"
_SLICE_TAGS = 600_000  # anydoc refuses a part of two million nodes, and a node takes a tag or lies between two.
_HEADER_CELLS = 2_000  # Bold type only matters for finding the header.
_SHEET_DATA = re.compile(rb"<(\w+:|)sheetData\s*>")
_END_ROW = b'<:row><:c t="inlineStr"><:is><:t>%s</:t></:is></:c></:row>' % SLICE_END.encode()
_NEEDS_REWRITING = re.compile(rb"[<:](?:rPr|f)[ >]|hidden=")
_NOT_ZERO = re.compile(rb"[/:]f>\s*<(?:\w+:)?v>(?!0?<)")
_SCRIPTS: dict[str, Script] = {"superscript": "super", "subscript": "sub"}
_LINK_FORMULA = re.compile(r'HYPERLINK\("([^"]+)"\s*[,;)]', re.I)


def unsaved_formulas(count: int) -> str:
    return (
        f"It has formulas with no saved result ({count:,}), which are stored as formulas. "
        "Open the file in a spreadsheet program and save it."
    )


class Workbook:
    """A comment goes into a new cell at the end of its row. Where that cell is not shown, `comments` still has it."""

    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        book, files = parsed(parts, _BOOK), related(parts, _BOOK, "worksheet")
        shown = [sheet for sheet in book.iter("{*}sheet") if sheet.get("state", "visible") == "visible"]
        self.first_sheet = shown[0].get("name") if shown else None
        self._sheets = [name for sheet in shown if (name := files.get(attribute(sheet, "id"), "")) in parts]
        self._comments = {name: dict(_comments(parts, name)) for name in self._sheets}
        self.comments = [text for comments in self._comments.values() for text in comments.values()]
        self.unsaved = 0
        """The formulas without a result in the slices so far."""
        styles = parsed(parts, "xl/styles.xml")
        fonts = {str(at): font for at, font in enumerate(styles.iterfind("{*}fonts/{*}font"))}
        formats = enumerate(style.get("fontId", "0") for style in styles.iterfind("{*}cellXfs/{*}xf"))
        used = {str(at): fonts[font] for at, font in formats if font in fonts}
        self._looks = {
            at: replace(_look(font), script=None) for at, font in used.items() if marked("x", _look(font)) != "x"
        }
        self._bold = {at for at, font in used.items() if is_on(font.find("{*}b"))}
        with editing(parts, _STRINGS) as strings:
            self._strings = [_rewrite_string(item) for item in strings.iterfind("{*}si")]
        # Some libraries write 0 as every formula's result, and ask the program that opens the file to work them out.
        recalculated = attribute(book.find("{*}calcPr"), "fullCalcOnLoad") in ("1", "true")
        has_zeros = recalculated and not any(_NOT_ZERO.search(parts[name]) for name in self._sheets)
        self._no_result = ("", "0") if has_zeros else ("",)

    def slices(self) -> Iterator[bytes]:
        """The package as one file, or, if it has too many cells for anydoc, as several that each hold some rows."""
        parts = self._parts
        if sum(sheet.count(b"<") for name, sheet in parts.items() if name.startswith("xl/worksheets/")) <= _SLICE_TAGS:
            yield pack(parts | {name: self._rewritten(name, parts[name], self._frame(name)) for name in self._sheets})
            return
        emptied = parts | {name: _cut(sheet)[0] for name, sheet in parts.items() if name.startswith("xl/worksheets/")}
        for name in self._sheets:
            frame = self._frame(name)
            for piece in _cut(parts[name])[1]:
                yield pack(emptied | {name: self._rewritten(name, piece, frame)})
        yield pack(emptied)

    def _frame(self, name: str) -> Element:
        """All of a sheet but its rows."""
        sheet = self._parts[name]
        opening = _SHEET_DATA.search(sheet)
        bare = sheet[: opening.end()] + sheet[sheet.rfind(b"</%ssheetData>" % opening[1]) :] if opening else sheet
        return parsed({name: bare}, name)

    def _rewritten(self, name: str, sheet: bytes, frame: Element) -> bytes:
        addresses, comments = related(self._parts, name, "hyperlink"), self._comments[name]
        links = {
            attribute(link, "ref").partition(":")[0]: addresses.get(attribute(link, "id"), "")
            for link in frame.iter("{*}hyperlink")
        }
        is_plain = not (links or comments or self._looks or _NEEDS_REWRITING.search(sheet))
        if is_plain and not self._bold:
            return sheet
        tables = (self._parts.get(table, b"") for table in related(self._parts, name, "table").values())
        is_filtered = frame.find("{*}autoFilter") is not None or any(b"filterColumn" in table for table in tables)
        by_row: dict[str, list[str]] = {}
        for place, text in comments.items():
            by_row.setdefault(place.lstrip("ABCDEFGHIJKLMNOPQRSTUVWXYZ"), []).append(aside(text))
        piece = {name: sheet}
        with editing(piece, name) as root:
            for line in root.iter("{*}row", "{*}col"):
                # A filter or a folded group is a passing view, which a click undoes.
                if line.get("outlineLevel", "0") != "0" or (is_filtered and line.tag.endswith("row")):
                    line.set("hidden", "0")
            for cell in islice(root.iter("{*}c"), _HEADER_CELLS if is_plain else None):
                self._rewrite_cell(cell, links.get(cell.get("r", ""), ""))
            for row in root.iter("{*}row") if by_row else ():
                if asides := by_row.get(row.get("r", "")):
                    _set_text(etree.SubElement(row, sibling(row, "c")), "".join(asides))
        return piece[name]

    def _rewrite_cell(self, cell: Element, address: str) -> None:
        kind, look = cell.get("t"), self._looks.get(cell.get("s", "0"))
        formula, inline = cell.find("{*}f"), cell.find("{*}is")
        strong = STRONG * (cell.get("s") in self._bold)
        if formula is None and inline is None and not (look or address or strong):
            return
        value = cell.findtext("{*}v") or ""
        if formula is not None:
            address = link[1] if (link := _LINK_FORMULA.match(formula.text or "")) else address
            if value in self._no_result and (kind != "str" or value):
                self.unsaved += 1
                kind, value = "str", f"={formula.text or '(as in the cell before)'}"
                _set_text(cell, value)
        has_runs = False
        if inline is not None:
            value, has_runs = _rewrite_string(inline)
        elif kind == "s" and value.isdecimal() and int(value) < len(self._strings):
            value, has_runs = self._strings[int(value)]
        look = Look() if has_runs or look is None else look  # Runs have fonts of their own.
        if look.hidden or (kind in ("s", "str", "inlineStr") and (address or strong or look != Look())):
            text = marked(value, look)
            _set_text(cell, strong + text + address_after(text, address))


def _look(font: Element) -> Look:
    name = attribute(font.find("{*}name"), "val") or attribute(font.find("{*}rFont"), "val")
    return Look(is_on(font.find("{*}strike")), _SCRIPTS.get(attribute(font.find("{*}vertAlign"), "val")), name)


def _rewrite_string(item: Element) -> tuple[str, bool]:
    """Its text, and whether that is made of runs which all have their own font."""
    fonts = [(run.find("{*}rPr"), run.find("{*}t")) for run in item.iterfind("{*}r")]
    for font, text in fonts:
        if font is not None and text is not None:
            text.text = marked(text.text or "", _look(font))
    texts = (text.text or "" for path in ("{*}t", "{*}r/{*}t") for text in item.iterfind(path))
    return "".join(texts), any(font is not None for font, _ in fonts)


def _set_text(cell: Element, text: str) -> None:
    del cell[:]
    cell.set("t", "inlineStr")
    etree.SubElement(etree.SubElement(cell, sibling(cell, "is")), sibling(cell, "t")).text = text


def _comments(parts: Parts, sheet: str) -> Iterator[tuple[str, str]]:
    """By cell. Excel keeps a copy of each threaded comment here too, after a notice and under a made-up author."""
    for root in (parsed(parts, name) for name in related(parts, sheet, "comments").values()):
        authors = {str(at): author.text or "" for at, author in enumerate(root.iter("{*}author"))}
        for note in root.iter("{*}comment"):
            text = "".join(piece.text or "" for piece in note.iter("{*}t"))
            author = authors.get(attribute(note, "authorId"), "")
            if author.startswith("tc="):
                author, text = "", text.partition("linkid=870924")[2].strip().removeprefix("Comment:") or text
            if text := comment(text.removeprefix(f"{author}:"), author):
                yield attribute(note, "ref"), text


def _cut(sheet: bytes) -> tuple[bytes, Iterator[bytes]]:
    """The sheet without its rows, and the sheet with each run of its rows.

    A run ends with SLICE_END in column A. anydoc drops empty columns on the left, which would shift some runs.
    """
    opening = _SHEET_DATA.search(sheet)
    if opening is None:
        return sheet, iter(())
    prefix, head = opening[1], sheet[: opening.end()]
    tail = b"</%ssheetData></%sworksheet>" % (prefix, prefix)
    row_end, stop = b"</%srow>" % prefix, sheet.rfind(b"</%ssheetData>" % prefix)
    step = len(sheet) * _SLICE_TAGS // sheet.count(b"<") // 2

    def runs() -> Iterator[bytes]:
        start = len(head)
        while start < stop:
            found = sheet.find(row_end, start + step, stop)
            end = stop if found < 0 else found + len(row_end)
            yield head + sheet[start:end] + _END_ROW.replace(b":", prefix) + tail
            start = end

    return head + tail, runs()
