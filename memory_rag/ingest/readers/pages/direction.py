"""Text that runs from right to left, as Arabic and Hebrew do."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from memory_rag.ingest.readers.pages.spans import Box, Page, Row, Span, lines_of, rows_of

_LETTERS = "\u0590-\u065f\u066e-\u06ef\u06fa-\u08ff\ufb1d-\ufdcf\ufdf0-\ufdff\ufe70-\ufefc"
RIGHT_TO_LEFT = re.compile(f"[{_LETTERS}]")
_LATIN = rf"[^\W\d{_LETTERS}]"
_NUMBER = r"(?:(?<!\S)[-+−])?[$€£#]?\d+(?:[-.,:/٫٬]\d+)*%?"
_RUNS_RIGHT = re.compile(rf"\d*{_LATIN}(?:[^{_LETTERS}]*[^\W{_LETTERS}])?|{_NUMBER}")
_RUNS_LEFT = re.compile(rf"[{_LETTERS}](?:(?:(?!{_LATIN}).)*[{_LETTERS}])?")
# Some files give a bracket's shape and others its meaning, so the side on which it touches a word decides.
_BACKWARD_BRACKET = re.compile(r"(?<!\S)[)\]»](?=\w)|(?<=\S)[(\[«](?!\w)")
_LIGATURES = {unicodedata.normalize("NFKC", chr(code)) for code in range(0xFB1D, 0xFEFD)}
_MIRRORED = str.maketrans("()[]«»", ")(][»«")


def in_logical_order(glyphs: Sequence[Span], walls: Sequence[Box]) -> Iterator[Span]:
    """A line with such text becomes whole cells. Only the glyphs' places count: files draw them in any order."""
    for line in lines_of(glyphs):
        if not any(RIGHT_TO_LEFT.search(glyph.text) for glyph in line):
            yield from line
            continue
        shown = sorted(line, key=lambda glyph: glyph.middle)
        for before, glyph in pairwise(shown):
            # Some files give a glyph the box of its ink, which leaves gaps within a word.
            is_next = abs(glyph.order - before.order) == 1 and not max(before, glyph, key=lambda one: one.order).spaced
            before.right = glyph.left if is_next and glyph.left - before.right < 0.4 * glyph.size else before.right
        shown = [replace(glyph, text=_as_shown(glyph.text), spaced=False) for glyph in shown]
        cells = [cell for row in rows_of(shown, walls) for cell in row]
        for cell in cells:
            is_leftward = reads_leftwards([[cell]] if any(map(str.isalpha, cell.text)) else [cells])
            text = _reversed(cell.text) if is_leftward else _RUNS_LEFT.sub(lambda run: _reversed(run[0]), cell.text)
            yield replace(cell, text=text, spaced=True)


def _as_shown(glyph: str) -> str:
    """PDFium gives a ligature's letters from left to right, unless the font maps it to one character."""
    is_logical = (glyph in _LIGATURES and glyph[::-1] not in _LIGATURES) or unicodedata.combining(glyph[-1])
    return glyph[::-1] if is_logical else glyph


def _reversed(shown: str) -> str:
    """Numbers and Latin words keep their own direction."""
    text = _RUNS_RIGHT.sub(lambda run: run[0][::-1], shown)[::-1]
    return _BACKWARD_BRACKET.sub(lambda bracket: bracket[0].translate(_MIRRORED), text)


def reads_leftwards(rows: Sequence[Row]) -> bool:
    text = "".join(cell.text for row in rows for cell in row)
    return bool(count := len(RIGHT_TO_LEFT.findall(text))) and count > 0.4 * sum(map(str.isalpha, text))


def mirrored(page: Page) -> Page:
    """The page with left and right swapped, so that what is read first stands on the left."""
    rows = [[replace(cell, left=-cell.right, right=-cell.left) for cell in reversed(row)] for row in page.rows]
    (box,), rules, walls, fills = (
        [box._replace(left=-box.right, right=-box.left) for box in boxes]
        for boxes in ([page.box], page.rules, page.walls, page.fills)
    )
    return replace(page, box=box, rows=rows, rules=rules, walls=walls, fills=fills)
