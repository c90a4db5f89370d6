"""Word, Excel and PowerPoint 97 files, described in [MS-DOC] and [MS-XLS].

They can only be changed in place. What that cannot spell out is reported.
"""

import io
import re
import struct
from collections.abc import Iterator

import olefile

# Word's character properties, each with one byte for its value.
_BOLD, _ITALIC, _STRUCK, _SCRIPT = 0x0835, 0x0836, 0x0837, 0x2A48
_HIDING = (_STRUCK, 0x0800, 0x083C, 0x2A53)  # Also deleted, hidden and struck twice.
_SYMBOL, _FONT_NUMBER = 0x6A09, 0x4A4F
_OPERAND_BYTES = (1, 1, 2, 4, 2, 2, None, 3)
_STYLE_EMPHASIS = re.compile(rb"([\x35\x36]\x08)[\x01\x81]")
_STYLE_HIDING = re.compile(rb"(?:\x3c\x08|\x53\x2a)[\x01\x81]")
_PAGE = 512

_FONT, _NOTE, _LINK, _PASSWORD = 0x0031, 0x001C, 0x01B8, 0x002F
# A BOUNDSHEET record for a visible worksheet: size, offset, two flags, name length, whether the name is UTF-16.
_XLS_SHEET = re.compile(rb"\x85\x00(.)\x00....\x00\x00([\x01-\x1f])([\x00\x01])", re.S)


def rewrite(data: bytes) -> tuple[bytes, list[str]]:
    """The file, and what will be missing from its text."""
    buffer = io.BytesIO(data)
    with olefile.OleFileIO(buffer, write_mode=True) as file:
        if file.exists("WordDocument"):
            lost, newer = _rewrite_word(file), "docx"
        elif file.exists("PowerPoint Document"):
            lost, newer = {"the marking of struck, hidden or raised text", "the shape of tables"}, "pptx"
        else:
            lost, newer = set(_lost_in_workbook(file)) if file.exists("Workbook") else set(), "xlsx"
        data = buffer.getvalue()
    advice = f"In this old format, these are not read: {', '.join(sorted(lost))}. Save it as .{newer}."
    return data, [advice] if lost else []


def first_sheet(data: bytes) -> str | None:
    for record in _XLS_SHEET.finditer(data):
        wide = record[3][0]
        size = record[2][0] << wide
        if record[1][0] == 8 + size:
            return data[record.end() : record.end() + size].decode("utf-16-le" if wide else "latin-1", "replace")
    return None


def _rewrite_word(file: "olefile.OleFileIO[str]") -> set[str]:
    """Of all formatting anydoc reports bold, italic and struck. They are made to mean raised, lowered and hidden."""
    main = bytearray(file.openstream("WordDocument").read())
    version, flags = struct.unpack_from("<H6xH", main, 2)
    if version < 0xC1 or flags & 0x100:  # Older than Word 97, or encrypted: anydoc refuses both.
        return set()
    table_name = "1Table" if flags & 0x200 else "0Table"
    table = bytearray(file.openstream(table_name).read())
    start, size = struct.unpack_from("<II", main, 0xA2)
    styles = _STYLE_EMPHASIS.sub(b"\\1\0", table[start : start + size])
    table[start : start + size] = _STYLE_HIDING.sub(b"\x37\x08\x01", styles)
    lost = {"comments"} if struct.unpack_from("<I", main, 0x5C)[0] else set()
    symbol_fonts = set(_symbol_fonts(main, table))
    for start, end in set(_character_formats(main, table)):
        found = list(_properties(main, start, end))
        is_hidden = any(code in _HIDING and main[at + 2] & 1 for at, code in found)
        script = next((main[at + 2] for at, code in found if code == _SCRIPT), 0)
        for at, code in found:
            if code in _HIDING and is_hidden:
                struct.pack_into("<HB", main, at, _STRUCK, 1)
            elif code in (_BOLD, _ITALIC, _SCRIPT):
                stands_for = _ITALIC if script == 2 else _BOLD
                struct.pack_into("<HB", main, at, stands_for, script > 0)
            elif code == _SYMBOL or (code == _FONT_NUMBER and main[at + 2] in symbol_fonts):
                lost.add("symbols")
    file.write_stream("WordDocument", bytes(main))
    file.write_stream(table_name, bytes(table))
    return lost


def _symbol_fonts(main: bytearray, table: bytearray) -> Iterator[int]:
    at = struct.unpack_from("<I", main, 0x112)[0] + 4
    for number in range(struct.unpack_from("<H", table, at - 4)[0]):
        if table.startswith("Symbol\0".encode("utf-16-le"), at + 40):
            yield number
        at += 1 + table[at]


def _character_formats(main: bytearray, table: bytearray) -> Iterator[tuple[int, int]]:
    """Where each run's list of properties starts and ends."""
    start, size = struct.unpack_from("<II", main, 0xFA)
    count = max(size - 4, 0) // 8
    for number in struct.unpack_from(f"<{count}I", table, start + 4 * (count + 1)):
        page = (number & 0x3FFFFF) * _PAGE
        runs = main[page + _PAGE - 1]
        for offset in filter(None, main[page + 4 * (runs + 1) :][:runs]):
            yield page + 2 * offset + 1, page + 2 * offset + 1 + main[page + 2 * offset]


def _properties(main: bytearray, at: int, end: int) -> Iterator[tuple[int, int]]:
    while at + 2 < end:
        code = int.from_bytes(main[at : at + 2], "little")
        yield at, code
        at += 2 + (_OPERAND_BYTES[code >> 13] or 1 + main[at + 2])


def _lost_in_workbook(file: "olefile.OleFileIO[str]") -> Iterator[str]:
    stream, at = file.openstream("Workbook").read(), 0
    while at + 4 <= len(stream):
        kind, size = struct.unpack_from("<HH", stream, at)
        record, at = stream[at + 4 : at + 4 + size], at + 4 + size
        if kind == _PASSWORD:
            return
        if kind in (_NOTE, _LINK):
            yield "comments" if kind == _NOTE else "link addresses"
        elif kind == _FONT and size > 14 and (record[2] & 8 or record[8] or b"Symbol" in record.replace(b"\0", b"")):
            yield "the marking of struck or raised text and of symbols"
