"""Text at its place on a page. Lengths are in points, x grows to the right and y downwards."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from memory_rag.ingest.readers.marks import Look, marked, spelled_out

# In multiples of the font's size.
_CELL_GAP = 0.7  # The space of a typewriter font is 0.6.
_NUMBER_GAP = 0.45
_SPACE = 0.17
_WIDEST_SPACE = 5

_CURRENCIES = ("$", "€", "£", "¥")
_CLOSERS = ("%", ")", ")%", "%)")
_FIGURE = re.compile(r"[$€£¥]? ?(?:[-–—−]+|[(+−–-]{0,2}[$€£¥]? ?\(?[.,]?\d[\d., ]*+\)?) ?[%x]?\)?(?: ?[(^*].{0,8})?")
_WORD = re.compile(r"[^\W\d]{3}")
_LEADER = re.compile(r" ?(?:\. ?){5,}")


@dataclass(slots=True)
class Span:
    """A word, a part of one, or several joined."""

    text: str
    left: float
    right: float
    baseline: float
    size: float
    bold: bool = False
    spaced: bool = True
    """Whether the file has a space before it."""
    order: int = 0
    """Its place in the order in which the page was drawn."""
    fixed: bool = False
    """In a typewriter font."""

    @property
    def middle(self) -> float:
        return (self.left + self.right) / 2


Row = list[Span]
"""The cells at one height, from left to right. A line of a paragraph is one cell."""


class Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    def holds(self, x: float, y: float) -> bool:
        return self.left <= x <= self.right and self.top <= y <= self.bottom


@dataclass
class Page:
    number: int
    box: Box
    rows: list[Row] = field(default_factory=list)
    rules: list[Box] = field(default_factory=list)
    """Horizontal lines."""
    walls: list[Box] = field(default_factory=list)
    """Vertical lines."""
    fills: list[Box] = field(default_factory=list)
    """Shaded rectangles."""
    asides: list[str] = field(default_factory=list)
    """Paragraphs outside the flow: comments, and text at another angle."""
    is_scan: bool = False
    """Then its sizes are not those of a font."""


def rows_of(words: Sequence[Span], walls: Sequence[Box] = ()) -> list[Row]:
    """From top to bottom. `words` are in the order of drawing."""
    cells = [joined(cell) for line in lines_of(words) for cell in _cells(line, walls)]
    return list(filter(None, map(_tidied, by_height(cells))))


def by_height(cells: Iterable[Span]) -> list[Row]:
    rows: list[Row] = []
    anchor = Span("", 0, 0, float("-inf"), 0)
    for cell in sorted(cells, key=lambda cell: cell.baseline):
        if cell.baseline - anchor.baseline > _reach(anchor, cell):
            rows.append([])
            anchor = cell
        rows[-1].append(cell)
        anchor = cell if cell.size > anchor.size else anchor
    return [sorted(row, key=lambda cell: cell.left) for row in rows]


def gap_below(rows: Sequence[Row], at: int) -> float:
    """From a row to the next, in multiples of the font's size."""
    return (rows[at + 1][0].baseline - rows[at][0].baseline) / rows[at + 1][0].size


def _reach(upper: Span, lower: Span) -> float:
    """How far apart two baselines of one row can be. A note's mark may be raised far."""
    if upper.size < 0.8 * lower.size and len(upper.text) < 8:
        return min(0.78 * lower.size, 1.3 * upper.size)
    return 0.42 * min(max(upper.size, lower.size), 1.5 * min(upper.size, lower.size))


def joined(spans: Sequence[Span]) -> Span:
    """Spans of one line as one. What is smaller than the rest and off its baseline is a superscript or subscript."""
    if len(spans) == 1:
        return spans[0]
    largest = max(span.size for span in spans)
    main = max(spans, key=lambda span: (span.size > 0.8 * largest, len(span.text)))
    # Smaller type that has words of its own is a caption beside a large figure.
    captions = {span.size for span in spans if span.size < 0.8 * largest and span.spaced and _WORD.match(span.text)}
    pieces = [spans[0].text if spans[0].size in captions else _scripted(spans[0], main)]
    for before, span in pairwise(spans):
        text = span.text if span.baseline == main.baseline or span.size in captions else _scripted(span, main)
        may_touch = (not span.spaced or text != span.text) and (before.size in captions or span.size not in captions)
        pieces += ["" if may_touch and -2 < _gap(before, span) / main.size <= _SPACE else " ", text]
    return Span(
        spelled_out("".join(pieces)),
        min(span.left for span in spans),
        max(span.right for span in spans),
        main.baseline,
        main.size,
        all(span.bold or not any(map(str.isalpha, span.text)) for span in spans) and main.bold,
        spans[0].spaced,
        spans[0].order,
        all(span.fixed for span in spans),
    )


def _scripted(span: Span, main: Span) -> str:
    rise = (main.baseline - span.baseline) / main.size
    is_smaller = span.size < 0.9 * main.size
    if rise > (0.15 if is_smaller else 0.28):
        return marked(span.text, Look(script="super"))
    return marked(span.text, Look(script="sub")) if is_smaller and rise < -0.07 else span.text


def _gap(one: Span, other: Span) -> float:
    return max(other.left - one.right, one.left - other.right)


def lines_of(words: Sequence[Span]) -> Iterator[list[Span]]:
    line: list[Span] = []
    for word in words:
        last = line[-1] if line else word
        if word.baseline == last.baseline and word.size == last.size:
            line.append(word)
            continue
        if len(line) == 1 and len(last.text) == 1 and last.size > 2 * word.size and 0 <= _gap(last, word) < word.size:
            line[0] = last = replace(last, baseline=word.baseline, size=word.size, right=word.left)  # A drop cap.
        is_beside = word.left > last.right and 0 < last.baseline - word.baseline < last.size
        if is_beside and len(line) < 3 and last.size > 2 * word.size and _WORD.match(word.text):
            line = [last := replace(one, baseline=word.baseline) for one in line]  # A large figure leads its caption.
        small, large = sorted((word.size, last.size))
        # A raised or lowered word follows the last. One that lies above or below it starts a line.
        is_stacked = min(word.right, last.right) - max(word.left, last.left) > 0.6 * small
        if abs(word.baseline - last.baseline) > min(0.62 * large, small * (0.7 if is_stacked else 1.4)):
            yield line
            line = []
        line.append(word)
    if line:
        yield line


def _cells(line: list[Span], walls: Sequence[Box]) -> Iterator[list[Span]]:
    gaps = [_gap(*pair) / max(pair[0].size, pair[1].size) for pair in pairwise(line)]
    space = _stretched_space(line, [gap for gap in gaps if gap > _SPACE])
    height = line[0].baseline - line[0].size / 3
    between = [wall.left for wall in walls if wall.top < height < wall.bottom]
    cell = line[:1]
    for (before, word), gap in zip(pairwise(line), gaps, strict=True):
        if is_figure(before.text):
            limit = max(_NUMBER_GAP if word.text in _CURRENCIES else _CELL_GAP - 0.08, 1.1 * space)
        else:  # TeX stretches the space after a sentence further.
            limit = max(_CELL_GAP, 1.5 * space, min(4 * space, 2.5) if before.text[-1] in ".,;:?!" else 0)
        if gap > limit or (between and any(before.right <= x <= word.left for x in between)):
            yield cell
            cell = []
        cell.append(word)
    yield cell


def _stretched_space(line: list[Span], spaces: list[float]) -> float:
    """The usual space of a line of prose, which is wide if the line is justified. 0 for what may be a table's row."""
    small_words = sum(word.spaced and word.text[0].islower() for word in line) + line[0].text[0].islower()
    if small_words and len(spaces) > 1 and max(spaces) < min(1.08 * min(spaces), _WIDEST_SPACE):
        return max(spaces)
    return min(median(spaces), 1.1) if 2 * small_words >= len(spaces) > 2 else 0


def _tidied(row: Row) -> Row:
    """Joins what was drawn apart but belongs together, such as an amount and its currency sign."""
    tidy: Row = []
    for cell in row:
        cell.text = _LEADER.sub(" ", cell.text).strip()
        last = tidy[-1] if tidy else None
        if not cell.text:
            continue
        if last and (last.text in _CURRENCIES or cell.text in _CLOSERS) and is_figure(last.text + cell.text):
            # The sign may stand at the far side of its column, so the number's place counts.
            tidy[-1] = replace(last if cell.text in _CLOSERS else cell, text=last.text + cell.text)
        elif last and _belongs_to(last, cell):
            tidy[-1] = joined([last, cell])
        else:
            tidy.append(cell)
    return tidy


def _belongs_to(last: Span, cell: Span) -> bool:
    if cell.size < 0.8 * last.size and cell.baseline < last.baseline - 1 and len(cell.text) < 8:  # A note's mark.
        return _gap(last, cell) < 1.5 * last.size
    was_drawn_apart = cell.order - last.order > 1 or cell.size != last.size
    return _gap(last, cell) < (0.3 * last.size if was_drawn_apart else 0)


def is_figure(text: str) -> bool:
    """A number as accounts print it, or the dash that stands for none."""
    return bool(_FIGURE.fullmatch(text))
