"""Rewrites an RTF file so that its text says what is shown."""

import re
from dataclasses import dataclass, field, replace

from memory_rag.ingest.readers.marks import Look, Script, marks_of

# A stretch of text keeps the escapes within it, so that \u and the character that stands in for it stay together.
_TOKEN = re.compile(
    rb"(?P<text>(?:[^\\{}\r\n]++|\\'..|\\u-?\d+ ?|\\[\\{}~_]|(?<=[^\n])[\r\n]++(?=\\'))++)"
    rb"|(?P<note>\{\\\*\\(?:atnauthor|annotation)\b ?)"
    rb"|\\(?P<word>[a-zA-Z]+)(?P<number>-?\d{1,10})? ?|\\.|[{}]",
    re.S,
)
_FONT = re.compile(rb"\\f(\d+)\\[^;{}]{0,200}?(?:\{[^{}]*\} ?)*(Symbol|Wingdings(?: 2)?)(?:\{[^{}]*\})*;")
_NOT_TEXT = frozenset(b"fonttbl colortbl stylesheet pict objdata fldinst listtable listtext info".split())
_SCRIPTS: dict[bytes, Script | None] = {b"super": "super", b"sub": "sub", b"nosupersub": None}
_HIDING = {b"v", b"deleted", b"strike", b"striked"}


@dataclass(frozen=True)
class _Group:
    look: Look = field(default_factory=Look)
    hiding: frozenset[bytes] = frozenset()
    is_text: bool = True
    closing: bytes = b""


def rewrite(data: bytes) -> bytes:
    if re.search(rb"\\bin\d", data):  # Raw bytes follow, which cannot be told from control words.
        data = _without_binary(data)
    return _TOKEN.sub(_Rewriter(data), data)


class _Rewriter:
    def __init__(self, data: bytes) -> None:
        self._fonts = {int(number): name.decode() for number, name in _FONT.findall(data[:200_000])}
        self._groups = [_Group()]
        self._has_author = False

    def __call__(self, token: re.Match[bytes]) -> bytes:
        group = self._groups[-1]
        if token["text"]:
            before, after = marks_of(group.look)
            if group.is_text and (group.hiding or before):
                return b"{}" if group.hiding else _escaped(before) + token[0] + _escaped(after)
        elif token["note"]:
            return self._comment(token[0])
        elif token["word"]:
            self._groups[-1] = self._after(group, token["word"], int(token["number"] or 1))
        elif token[0] == b"\\*":
            self._groups[-1] = replace(group, is_text=False)
        elif token[0] == b"{":
            self._groups.append(replace(group, closing=b""))
        elif token[0] == b"}" and len(self._groups) > 1:
            return self._groups.pop().closing + b"}"
        return token[0]

    def _comment(self, opening: bytes) -> bytes:
        """The groups that hold a comment's author and text become ordinary text."""
        if b"atnauthor" in opening:
            self._groups.append(_Group())
            self._has_author = True
            return rb"{\plain  (Comment by "
        self._groups.append(_Group(closing=b") "))
        lead, self._has_author = b": " if self._has_author else b" (Comment: ", False
        return rb"{\plain " + lead

    def _after(self, group: _Group, word: bytes, number: int) -> _Group:
        if word in _HIDING:
            return replace(group, hiding=group.hiding | {word} if number else group.hiding - {word})
        if word in _NOT_TEXT:
            return replace(group, is_text=False)
        if word in (b"plain", b"footnote", b"shptxt"):
            return _Group(is_text=group.is_text or word == b"shptxt", closing=group.closing)
        if word == b"f":
            return replace(group, look=replace(group.look, font=self._fonts.get(number, "")))
        if word in _SCRIPTS:
            return replace(group, look=replace(group.look, script=_SCRIPTS[word] if number else None))
        return group


def _escaped(marks: str) -> bytes:
    return rb"{\uc0%s }" % b"".join(rb"\u%d" % (ord(mark) - 65536) for mark in marks)


def _without_binary(data: bytes) -> bytes:
    kept, position = [], 0
    for found in re.finditer(rb"\\bin(\d{1,10}) ?", data):
        if found.start() >= position:
            kept.append(data[position : found.start()])
            position = found.end() + int(found[1])
    return b"".join(kept) + data[position:]
