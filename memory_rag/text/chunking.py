"""Cutting text into passages that follow its structure and stay put when it is edited.

The text is cut into sentences, and neighbours are then joined while they fit: within a paragraph first, and
otherwise in an order drawn from their content. Filling passages from left to right instead would let one
inserted sentence shift, and so re-embed, everything after it.
"""

import re
import zlib
from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise

from memory_rag.records import Location
from memory_rag.text.layout import Document, Section

Span = tuple[int, int]
Fits = Callable[[str], bool]

VERSION = 1
DEFAULT_PASSAGE_SIZE = 600

SENTENCE_END = re.compile(
    r"[.!?؟।][\"'”’)\]]{0,3}(?=\s+[^\sa-z])|[。！？][”」』）]?|\n(?=[^\S\n]{0,16}(?:[-*+|•]|\d{1,3}[.)]) )"
)
"""A closing mark before anything but a small letter, or the line break before a list item or a table row."""

_PARAGRAPH = re.compile(r"\n[^\S\n]*\n")
_FINER = (re.compile(r"\n"), re.compile(r"[,;:](?=\s)|[，；、،]"), re.compile(r"\s+"))
_CUTS = (_PARAGRAPH, SENTENCE_END, *_FINER)


@dataclass(frozen=True)
class Passage:
    text: str
    location: Location
    table_header: str | None = None
    title: str | None = None
    """A file's name or a fact's key. It is indexed but not embedded, so that renaming costs no embedding."""

    @property
    def embedded_text(self) -> str:
        """What is embedded: the text under its heading and table header."""
        return _under(self.location.heading, self.table_header, self.text)

    @property
    def indexed_text(self) -> str:
        return _under(self.title, None, self.embedded_text)


def chunk(document: Document, size: int, fits: Fits) -> list[Passage]:
    """Passages of at most `size` characters whose embedded text `fits`. They cover all but white space."""
    text, layout = document.text, document.layout
    table_starts = [table.start for table in layout.tables]

    def header_at(position: int) -> str | None:
        index = bisect_right(table_starts, position) - 1
        return layout.tables[index].header if index >= 0 and position < layout.tables[index].end else None

    def fitted(span: Span, limit: int, heading: str | None) -> Iterator[Span]:
        for start, end in spans(text, span, limit):
            # Below a floor the heading is what overflows, and smaller passages would not help.
            if end - start <= 40 or fits(_under(heading, header_at(start), text[start:end])):
                yield start, end
            else:
                yield from fitted((start, end), (end - start) * 3 // 4, heading)

    passages = []
    line, counted = 1, 0
    for section, whole in _sections(document):
        for start, end in fitted(whole, size, section.heading):
            line, counted = line + text.count("\n", counted, start), start
            location = Location(
                start=start,
                end=end,
                lines=(line, line + text.count("\n", start, end)) if layout.has_lines else None,
                page=section.page,
                slide=section.slide,
                sheet=section.sheet,
                heading=section.heading,
                time=section.time or document.time,
            )
            passages.append(Passage(text[start:end], location, header_at(start)))
    return passages


def spans(text: str, within: Span, size: int) -> list[Span]:
    """Trimmed spans of at most `size` characters that cover `within`."""
    units = list(_units(text, within, size, 0))
    # A run of joined units is known by its ends: `first[i]` for its last unit, `last[i]` for its first.
    first, last = list(range(len(units))), list(range(len(units)))

    def order(right: int) -> tuple[int, int]:
        start, end, level = units[right]
        return -level, zlib.crc32(text[max(units[right - 1][0], start - 24) : min(end, start + 24)].encode())

    for right in sorted(range(1, len(units)), key=order):
        head, tail = first[right - 1], last[right]
        if units[tail][1] - units[head][0] <= size:
            first[tail], last[head] = head, tail
    joined, head = [], 0
    while head < len(units):
        joined.append((units[head][0], units[last[head]][1]))
        head = last[head] + 1
    return joined


def _units(text: str, span: Span, size: int, depth: int, level: int = 0) -> Iterator[tuple[int, int, int]]:
    """The pieces that fit, each with the depth of the cut before it: 0 for a paragraph, more for finer cuts."""
    start, end = _trimmed(text, span)
    if start == end:
        return
    if end - start <= size and depth > 0:
        yield start, end, level
    elif depth == len(_CUTS):
        yield from ((at, min(at + size, end), level if at == start else depth) for at in range(start, end, size))
    else:
        cuts = [start, *(found.end() for found in _CUTS[depth].finditer(text, start, end)), end]
        for index, piece in enumerate(pairwise(cuts)):
            yield from _units(text, piece, size, depth + 1, depth if index else level)


def _trimmed(text: str, span: Span) -> Span:
    piece = text[span[0] : span[1]].lstrip()
    start = span[1] - len(piece)
    return start, start + len(piece.rstrip())


def _sections(document: Document) -> Iterator[tuple[Section, Span]]:
    """Each section with its span. A heading with nothing under it joins the subsection that follows."""
    sections = list(document.layout.sections)
    if not sections or sections[0].start > 0:
        sections.insert(0, Section(0))
    start = 0
    for section, following in pairwise([*sections, Section(len(document.text))]):
        if not _is_bare_heading(document.text, section, following):
            yield section, (start, following.start)
            start = following.start


def _is_bare_heading(text: str, section: Section, following: Section) -> bool:
    if not (section.heading and (following.heading or "").startswith(f"{section.heading} > ")):
        return False
    same_place = (section.page, section.slide, section.sheet) == (following.page, following.slide, following.sheet)
    return same_place and text[section.start : following.start].strip("#=-~^* \n") in section.heading


def _under(heading: str | None, table_header: str | None, text: str) -> str:
    return "\n".join(part for part in (heading, table_header, text) if part)
