"""What anydoc needs help with in the zip packages of Office, OpenDocument and EPUB files.

That is their size, slide numbers, headers and footers, a lone sheet's name, filtered rows and very long sheets.
"""

import io
import re
import zipfile
from collections.abc import Iterator
from xml.etree import ElementTree

from memory_rag.ingest.readers.limits import MAX_PAGES, MAX_PARTS, MAX_UNPACKED_BYTES, check_limit
from memory_rag.text.layout import UnreadableError

Parts = dict[str, bytes]

SLIDE_BREAK = "slide-break-7c1e9a54d0b3"

_MEDIA = re.compile(r"\.(?:png|jpe?g|gif|bmp|tiff?|webp|[ew]mf|wdp|mp[34]|m4[av]|mov|avi|wmv|wav|[ot]tf|woff2?)$", re.I)
_MARGINS = re.compile(r"word/(?:header|footer)\d*\.xml")
_SLIDE_ID = re.compile(rb"<(\w+:)?sldId\s[^<>]*?(\w+):id=[^<>]*>")
_RELATIONSHIPS_END = re.compile(rb"</(\w+:)?Relationships>")
_OFFICE = "http://schemas.openxmlformats.org"
_BREAK_SLIDE = (
    f'<p:sld xmlns:p="{_OFFICE}/presentationml/2006/main" xmlns:a="{_OFFICE}/drawingml/2006/main">'
    f"<p:cSld><p:spTree><p:sp><p:txBody><a:p><a:r><a:t>{SLIDE_BREAK}</a:t></a:r></a:p></p:txBody></p:sp>"
    "</p:spTree></p:cSld></p:sld>"
)
_BREAK_RELATIONSHIP = (
    f'Relationship Id="{SLIDE_BREAK}" Type="{_OFFICE}/officeDocument/2006/relationships/slide" '
    f'Target="slides/{SLIDE_BREAK}.xml"/>'
)

SLICE_END = "slice-end-4b8f02e6a7c1"

_SLICE_TAGS = 600_000  # anydoc refuses a part of two million nodes, and a node takes a tag or lies between two.
_WORKSHEET = re.compile(r"xl/worksheets/[^/]+\.xml")
_SHEET_DATA = re.compile(rb"<(\w+:|)sheetData\s*>")
_HIDDEN_ROW = re.compile(rb"""(<(?:\w+:)?row\b[^<>]*?)\shidden=["'](?:1|true)["']""")
_END_ROW = b'<:row><:c t="inlineStr"><:is><:t>%s</:t></:is></:c></:row>' % SLICE_END.encode()
# An XLS BOUNDSHEET record for a visible worksheet: size, offset, two flags, name length, whether the name is UTF-16.
_XLS_SHEET = re.compile(rb"\x85\x00(.)\x00....\x00\x00([\x01-\x1f])([\x00\x01])", re.S)


def unpack(data: bytes) -> Parts:
    """The parts by name. Pictures, sound and fonts are left empty, so they cost nothing and count for no limit."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        entries = archive.infolist()
        if not {"[Content_Types].xml", "mimetype", "META-INF/container.xml"} & set(archive.namelist()):
            raise UnreadableError("unsupported", "The file is a zip archive, not a document. Unpack it first.")
        check_limit(len(entries), MAX_PARTS, "parts")
        wanted = [entry for entry in entries if not _MEDIA.search(entry.filename)]
        check_limit(sum(entry.file_size for entry in wanted), MAX_UNPACKED_BYTES, "bytes when unpacked")
        if any(entry.flag_bits & 1 for entry in wanted):
            raise UnreadableError("encrypted", "The file needs a password. Save a copy without one.")
        parts = dict.fromkeys(archive.namelist(), b"")
        for entry in wanted:
            with archive.open(entry) as part:
                parts[entry.filename] = part.read(entry.file_size)  # Bounded, should the stated size be a lie.
    if re.search(rb"""URI=["'][^"']*\.x?html?["']""", parts.get("META-INF/encryption.xml", b"")):
        raise UnreadableError("encrypted", "The book is protected by DRM. Use a copy without it.")
    return parts


def pack(parts: Parts) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def mark_slides(parts: Parts) -> None:
    """Put a slide that says SLIDE_BREAK before each slide, since anydoc does not tell where slides begin."""
    deck, links = "ppt/presentation.xml", "ppt/_rels/presentation.xml.rels"
    if deck not in parts or links not in parts:
        return
    mark = SLIDE_BREAK.encode()
    parts[deck], slides = _SLIDE_ID.subn(rb'<\1sldId id="1" \2:id="%s"/>\g<0>' % mark, parts[deck])
    check_limit(slides, MAX_PAGES, "slides")
    parts[links] = _RELATIONSHIPS_END.sub(rb"<\1%s\g<0>" % _BREAK_RELATIONSHIP.encode(), parts[links])
    parts[f"ppt/slides/{SLIDE_BREAK}.xml"] = _BREAK_SLIDE.encode()


def margin_lines(parts: Parts) -> list[str]:
    """The distinct lines of a Word document's headers and footers, without bare page numbers."""
    lines = []
    for name in sorted(filter(_MARGINS.fullmatch, parts), reverse=True):
        try:
            lines += [" ".join("".join(_runs(line)).split()) for line in elements(parts[name], "p")]
        except ElementTree.ParseError:
            continue  # The body is worth having without it.
    return [line for line in dict.fromkeys(lines) if any(map(str.isalpha, line))]


def elements(xml: bytes, tag: str) -> list[ElementTree.Element]:
    return ElementTree.fromstring(xml).findall(f".//{{*}}{tag}")


def _runs(element: ElementTree.Element) -> Iterator[str]:
    """A paragraph's own text. Those of a text box within it are found by themselves."""
    for child in element:
        tag = child.tag.rpartition("}")[2]
        if tag == "t":
            yield child.text or ""
        elif tag in ("tab", "ptab", "br"):
            yield " "
        elif tag != "p":
            yield from _runs(child)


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
