"""The zip packages of Office, OpenDocument and EPUB: their size, and what anydoc leaves out of them."""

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
