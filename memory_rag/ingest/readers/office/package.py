"""The zip packages of Office, OpenDocument and EPUB files, and the XML in them."""

import io
import posixpath
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager

from lxml import etree

from memory_rag.ingest.readers.limits import MAX_PARTS, MAX_UNPACKED_BYTES, check_limit
from memory_rag.text.layout import UnreadableError

Parts = dict[str, bytes]
Element = etree._Element

_MEDIA = re.compile(r"\.(?:png|jpe?g|gif|bmp|tiff?|webp|[ew]mf|wdp|mp[34]|m4[av]|mov|avi|wmv|wav|[ot]tf|woff2?)$", re.I)
_MAX_TAGS = 4_000_000  # anydoc refuses a part of two million nodes.
_PARSER = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True, huge_tree=True)


def needs_password() -> UnreadableError:
    return UnreadableError("encrypted", "The file needs a password. Save a copy without one.")


def too_complex(limit: str) -> UnreadableError:
    return UnreadableError(
        "too_large", f"The file is too big or too deeply nested ({limit}). Split it, or export it as text."
    )


def unpack(data: bytes) -> Parts:
    """The parts by name. Pictures, sound and fonts are left empty, so they cost nothing and count for no limit."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        entries = archive.infolist()
        if not {"[Content_Types].xml", "mimetype", "META-INF/container.xml"} & set(archive.namelist()):
            raise UnreadableError("unsupported", "The file is a zip archive, not a document. Name it .zip.")
        check_limit(len(entries), MAX_PARTS, "parts")
        wanted = [entry for entry in entries if not _MEDIA.search(entry.filename)]
        check_limit(sum(entry.file_size for entry in wanted), MAX_UNPACKED_BYTES, "bytes when unpacked")
        if any(entry.flag_bits & 1 for entry in wanted):
            raise needs_password()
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


def parsed(parts: Parts, name: str) -> Element:
    """An empty element if the part is missing, malformed or too large. Whether that matters is for anydoc to say."""
    data = parts.get(name, b"")
    try:
        return etree.fromstring(data if data.count(b"<") <= _MAX_TAGS else b"", _PARSER)
    except etree.XMLSyntaxError:
        return etree.Element("missing")


@contextmanager
def editing(parts: Parts, name: str) -> Iterator[Element]:
    root = parsed(parts, name)
    yield root
    if root.tag != "missing":
        parts[name] = etree.tostring(root, encoding="utf-8")


def related(parts: Parts, name: str, kind: str) -> dict[str, str]:
    """The parts or outside addresses of one kind that a part refers to, by the id that it uses for them."""
    folder, base = posixpath.split(name)
    return {
        attribute(link, "Id"): attribute(link, "Target")
        if link.get("TargetMode") == "External"
        else posixpath.normpath(posixpath.join(folder, attribute(link, "Target"))).lstrip("/")
        for link in parsed(parts, f"{folder}/_rels/{base}.rels")
        if attribute(link, "Type").endswith(f"/{kind}")
    }


# Namespaces differ between the editions of a format, so elements and attributes go by their local names.


def local(element: Element) -> str:
    return str(element.tag).rpartition("}")[2]


def sibling(element: Element, name: str) -> str:
    """The tag `name` in the namespace of `element`."""
    return element.tag.removesuffix(local(element)) + name


def attribute(element: Element | None, *names: str) -> str:
    """The first of these that the element has."""
    pairs = [] if element is None else element.items()
    return next((str(value) for name in names for key, value in pairs if str(key).rpartition("}")[2] == name), "")


def is_on(switch: Element | None) -> bool:
    return switch is not None and attribute(switch, "val") not in ("0", "false", "off")
