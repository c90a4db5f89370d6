"""What anydoc needs help with in workbooks: a lone sheet's name, filtered rows and very long sheets."""

import io
import re
from collections.abc import Iterator
from xml.etree import ElementTree

from memory_rag.ingest.readers.package import Parts, elements, pack

SLICE_END = "slice-end-4b8f02e6a7c1"

_SLICE_TAGS = 600_000  # anydoc refuses a part of two million nodes, and a node takes a tag or lies between two.
_WORKSHEET = re.compile(r"xl/worksheets/[^/]+\.xml")
_SHEET_DATA = re.compile(rb"<(\w+:|)sheetData\s*>")
_HIDDEN_ROW = re.compile(rb"""(<(?:\w+:)?row\b[^<>]*?)\shidden=["'](?:1|true)["']""")
_END_ROW = b'<:row><:c t="inlineStr"><:is><:t>%s</:t></:is></:c></:row>' % SLICE_END.encode()
# An XLS BOUNDSHEET record for a visible worksheet: size, offset, two flags, name length, whether the name is UTF-16.
_XLS_SHEET = re.compile(rb"\x85\x00(.)\x00....\x00\x00([\x01-\x1f])([\x00\x01])", re.S)


def first_sheet(parts: Parts, data: bytes) -> str | None:
    """The name of the first visible sheet of an XLSX or ODS package, or else of the XLS file `data`."""
    if "xl/workbook.xml" in parts:
        sheets = elements(parts["xl/workbook.xml"], "sheet")
        return next((sheet.get("name") for sheet in sheets if sheet.get("state", "visible") == "visible"), None)
    if "content.xml" in parts:
        for _, element in ElementTree.iterparse(io.BytesIO(parts["content.xml"]), ("start",)):
            if element.tag.endswith("}table"):
                return str(element.get(element.tag.removesuffix("table") + "name", ""))
    for record in _XLS_SHEET.finditer(data):
        wide = record[3][0]
        size = record[2][0] << wide
        if record[1][0] == 8 + size:
            return data[record.end() : record.end() + size].decode("utf-16-le" if wide else "latin-1", "replace")
    return None


def slices(parts: Parts) -> Iterator[bytes]:
    """The package as one file, or, if it has too many cells for anydoc, as several that each hold some of its rows.

    Rows that a filter hides are shown: a filter is a passing view, not a statement about the data.
    """
    names = sorted(filter(_WORKSHEET.fullmatch, parts), key=lambda name: (len(name), name))
    sheets = {
        name: _HIDDEN_ROW.sub(rb"\1", parts[name]) if b"hidden=" in parts[name] else parts[name] for name in names
    }
    if sum(sheet.count(b"<") for sheet in sheets.values()) <= _SLICE_TAGS:
        yield pack(parts | sheets)
        return
    emptied = parts | {name: _cut(sheet)[0] for name, sheet in sheets.items()}
    for name, sheet in sheets.items():
        for piece in _cut(sheet)[1]:
            yield pack(emptied | {name: piece})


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
