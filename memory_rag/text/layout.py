"""A document's text with the structure that citations need, and finding it in Markdown and reStructuredText."""

import re
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from memory_rag.errors import InputError
from memory_rag.records import SkipReason

MAX_TITLE_CHARS = 120
MAX_PATH_CHARS = 300
MAX_HEADER_CHARS = 400

FRONT_MATTER = re.compile(
    r"\ufeff?(?:---[ \t\r]*\n(?![ \t\r]*\n).*?^(?:---|\.\.\.)|\+\+\+\r?\n.*?^\+\+\+)[ \t\r]*$", re.S | re.M
)
_MARKED_LINE = re.compile(r"^\ufeff?([ \t]*+)((?:[#`~=|:-]|<!--).*)", re.M)
_ATX = re.compile(r"(#{1,6})(?:\s|$)")
_FENCE = re.compile(r"`{3,}+(?!.*`)|~{3,}")
_UNDERLINE = re.compile(r"=++|--++")
_TABLE_RULE = re.compile(r"\|?[ \t]*+:?-++:?[ \t]*+(?:\|[ \t]*+:?-++:?[ \t]*+)*+\|?")
_TABLE_ROWS = re.compile(r"(?:\n(?![ \t]*+(?:#{1,6} |```|~~~))[^|\n]*+\|.*+)*+")
_NOT_A_TITLE = re.compile(r"    |\t| *(?:[-*+] |[>|<]|[-*_=\s]*+$)")
_LINK = re.compile(r"!?\[([^\[\]]*)\]\([^()]*\)")
_DECORATION = re.compile(r"\*\*|`|\{#[\w-]+\}|</?(?:a|b|i|em|img|span|code|strong|br)\b[^<>]*>")
_ADORNMENT = re.compile(r"""^([=\-~^"'`#*+.:_])\1++[ \t\r]*+$""", re.M)


@dataclass(frozen=True)
class Section:
    """A stretch of text from `start` to the next section. Passages do not cross sections."""

    start: int
    heading: str | None = None
    """The path of headings above this text, joined with " > "."""
    page: int | None = None
    slide: int | None = None
    sheet: str | None = None
    time: datetime | None = None
    """Where parts of a document have their own dates, as the messages of a mailbox do."""


@dataclass(frozen=True)
class Table:
    """The body rows of a table whose header or caption stands only once in the text."""

    start: int
    end: int
    header: str


@dataclass(frozen=True)
class Layout:
    sections: tuple[Section, ...] = ()
    tables: tuple[Table, ...] = ()
    has_lines: bool = False
    """Whether line N of the text is line N of the file."""


@dataclass(frozen=True)
class Document:
    text: str
    layout: Layout = Layout()
    omissions: tuple[str, ...] = ()
    """A sentence on each thing in the file that could not be read."""
    time: datetime | None = None
    """When it was written, by its own account."""
    metadata: dict[str, Any] = field(default_factory=dict)


class UnreadableError(InputError):
    """A file gives no text that is worth indexing."""

    def __init__(self, reason: SkipReason, detail: str) -> None:
        super().__init__(reason, detail)
        self.reason: SkipReason = reason
        self.detail = detail

    def __str__(self) -> str:
        return self.detail


def shortened(text: str, limit: int) -> str:
    """`text` on one line of at most `limit` characters."""
    line = " ".join(text[: 4 * limit].split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


class Headings:
    """The headings above the current place in a document."""

    def __init__(self, path_chars: int = MAX_PATH_CHARS) -> None:
        self._path_chars = path_chars
        self._open: list[tuple[int, str]] = []

    def enter(self, level: int, title: str) -> str | None:
        """Pass a heading, and give the path to the text under it. A long path loses its outer headings."""
        while self._open and self._open[-1][0] >= level:
            self._open.pop()
        if title := shortened(title, MAX_TITLE_CHARS):
            self._open.append((level, title))
        path = ""
        for _, outer in reversed(self._open):
            longer = f"{outer} > {path}" if path else outer
            if len(longer) > self._path_chars:
                break
            path = longer
        return path or None


def markdown_layout(text: str) -> Layout:
    """The sections and pipe tables of Markdown. A section starts at its heading line."""
    headings = Headings()
    sections: list[Section] = []
    tables: list[Table] = []
    front_matter = FRONT_MATTER.match(text)
    position = front_matter.end() if front_matter else 0
    while match := _MARKED_LINE.search(text, position):
        used, position = position, match.end()
        line, start = match[2].rstrip(), match.start()
        if fence := _FENCE.match(line):
            position = _fence_end(text, position, fence[0])
        elif line.startswith("<!--"):
            end = text.find("-->", start)
            position = len(text) if end < 0 else max(position, end)
        elif "|" in line and _TABLE_RULE.fullmatch(line):
            if table := _table(text, start, position):
                tables.append(table)
                position = table.end
        elif len(match[1].expandtabs(4)) > 3:
            continue
        elif marks := _ATX.match(line):
            sections.append(Section(start, headings.enter(len(marks[1]), _atx_title(line[marks.end() :]))))
        elif _UNDERLINE.fullmatch(line):
            above, title = _line_above(text, start)
            if above >= used and not _NOT_A_TITLE.match(title) and _opens_block(text, above, used):
                sections.append(Section(above, headings.enter(1 if line[0] == "=" else 2, _plain(title))))
    return Layout(tuple(sections), tuple(tables), has_lines=True)


def rst_layout(text: str) -> Layout:
    """The sections of reStructuredText, or of plain text with underlined titles. Styles rank by first use."""
    headings = Headings()
    sections: list[Section] = []
    levels: dict[tuple[str, bool], int] = {}
    used = 0
    for match in _ADORNMENT.finditer(text):
        start, title = _line_above(text, match.start())
        rule = match[0].rstrip()
        if start < used or not any(map(str.isalnum, title)) or len(rule) < min(len(title.strip()), 4):
            continue
        above, overline = _line_above(text, start)
        overlined = above >= used and overline.rstrip() == rule
        if overlined or (not title[0].isspace() and _opens_block(text, start, used) and rule != "```"):
            level = levels.setdefault((match[1], overlined), len(levels))
            sections.append(Section(above if overlined else start, headings.enter(level, title.replace("``", ""))))
            used = match.end()
    return Layout(tuple(sections), has_lines=True)


def _line_above(text: str, start: int) -> tuple[int, str]:
    """The offset and text of the line before the one at `start`."""
    end = max(start - 1, 0)
    above = text.rfind("\n", 0, end) + 1
    return above, text[above:end]


def _opens_block(text: str, start: int, used: int) -> bool:
    """Whether the line at `start` stands alone. A rule under a longer paragraph is a rule, not an underline."""
    above, line = _line_above(text, start)
    return not line.strip() or (above < used and not line.lstrip().startswith("- ")) or line.startswith(".. _")


def _fence_end(text: str, position: int, fence: str) -> int:
    for match in _MARKED_LINE.finditer(text, position):
        line = match[2].rstrip()
        if line.startswith(fence) and not line.strip(fence[0]):
            return match.end()
    return len(text)


def _table(text: str, rule_start: int, rule_end: int) -> Table | None:
    _, header = _line_above(text, rule_start)
    rows = _TABLE_ROWS.match(text, rule_end)
    if "|" not in header or not rows or rows.end() == rule_end:
        return None
    return Table(rule_end + 1, rows.end(), shortened(header, MAX_HEADER_CHARS))


def _atx_title(rest: str) -> str:
    bare = rest.rstrip("#")
    return _plain(bare if not bare or bare[-1] in " \t" else rest)  # "C#" keeps its sign.


def _plain(title: str) -> str:
    return _DECORATION.sub("", _LINK.sub(r"\1", title.lstrip("\ufeff")[: 8 * MAX_TITLE_CHARS]))
