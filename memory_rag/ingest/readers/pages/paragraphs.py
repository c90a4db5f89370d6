"""A page's rows as paragraphs and tables, in the order of reading."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import median_low

from memory_rag.ingest.readers.pages.columns import regions, sides_of
from memory_rag.ingest.readers.pages.direction import mirrored, reads_leftwards
from memory_rag.ingest.readers.pages.spans import Page, Row, Span, gap_below, is_figure, joined
from memory_rag.ingest.readers.pages.tables import Table, table_of, table_ranges

_PARAGRAPH_GAP = 1.35  # Times the page's usual distance between lines.
_MARKER = re.compile(
    r"[•·▪◦●○■□☐☑☒✓➢►*†‡–—-]|\[[x ]\]|\^?\(?(?:\d{1,2}(?:\.\d+)*|[a-zA-Z]|[ivx]{1,4})[.)]|\^\w|\[\d+\]|\d+(?:\.\d+)+"
)
_ITEM = re.compile(rf"(?:{_MARKER.pattern}) ")

SOFT_BREAK = "\r"
"""Between the lines of a paragraph where the text only wrapped."""


@dataclass
class Paragraph:
    text: str
    size: float
    """0 in a scan."""
    bold: bool
    lines: int


Block = Paragraph | Table


def blocks_of(page: Page) -> list[Block]:
    blocks: list[Block] = []
    if is_mirrored := reads_leftwards(page.rows):
        page = mirrored(page)
    for region in (region for side in sides_of(page) for region in regions(side, page.rules)):
        rows, done, first = list(map(_with_marker_joined, region)), 0, len(blocks)
        for start, stop in table_ranges(rows):
            if table := table_of(_labels_first(replace(page, rows=rows[start:stop]), is_mirrored)):
                blocks += [*_paragraphs(rows[done : start + table.title_rows], rows), table]
                done = stop
        blocks += _paragraphs(rows[done:], rows)
        if first:
            _run_on(blocks, first)
    return [replace(one, size=0) if page.is_scan and isinstance(one, Paragraph) else one for one in blocks]


def _labels_first(table: Page, is_mirrored: bool) -> Page:
    """A table may run in the other direction than its page. Of two columns, the one with figures comes second."""
    is_leftward = reads_leftwards(table.rows)
    figures = sum(is_figure(row[0].text) - is_figure(row[-1].text) for row in table.rows)
    is_pairs = is_leftward and figures and max(map(len, table.rows)) == 2
    return mirrored(table) if (figures > 0 if is_pairs else is_leftward != is_mirrored) else table


def _run_on(blocks: list[Block], at: int) -> None:
    """Join a sentence that runs from the end of one column to the start of the next."""
    before, after = blocks[at - 1 : at + 1]
    if isinstance(before, Table) or isinstance(after, Table) or before.text[-1] in ".!?:":
        return
    if after.text[0].islower():
        text = before.text + SOFT_BREAK + after.text
        blocks[at - 1 : at + 1] = [replace(before, text=text, lines=before.lines + after.lines)]


def _with_marker_joined(row: Row) -> Row:
    """A list is no table, and neither are the lines of a form."""
    is_item = len(row) == 2 and _MARKER.fullmatch(row[0].text) and any(map(str.isalpha, row[1].text))
    return [joined(row)] if is_item or (len(row) == 2 and row[0].text.endswith(":")) else row


def _paragraphs(rows: list[Row], region: list[Row]) -> Iterator[Paragraph]:
    if not rows:
        return
    lines = list(map(joined, rows))
    right = max(row[-1].right for row in region)
    gaps = [gap_below(region, at) for at, row in enumerate(region[:-1]) if len(row) == 1]
    usual = median_low([gap for gap in gaps if 0.9 < gap < 2.4] or [1.2])
    if usual > 1.8 and min(gaps) < 1.5:  # Short paragraphs, and not double spacing.
        usual = 1.2
    is_prose = sum(line.text[0].islower() for line in lines) > len(lines) / 3
    text, first, count = lines[0].text, lines[0], 1
    for above, line in pairwise(lines):
        wraps = _wraps(above, line, right, is_prose)
        starts_sentence = count > 1 and above.text[-1] in ".!?:。" and line.text[0].isupper()
        runs_on = wraps and (line.text[0].islower() or not above.bold) and above.text[-1] not in ".:"
        if (
            line.baseline - above.baseline > _PARAGRAPH_GAP * usual * max(line.size, above.size)
            or abs(line.size - above.size) > 0.08 * line.size
            or (line.bold != above.bold and not runs_on)
            or (starts_sentence and line.left > above.left + 0.8 * line.size and not _ITEM.match(text))
        ):
            yield Paragraph(text, first.size, first.bold and above.bold, count)
            text, first, count = line.text, line, 1
        else:
            indent = " " * round((line.left - first.left) / (0.6 * line.size)) * line.fixed  # As in a program.
            text, count = text + (SOFT_BREAK if wraps else "\n" + indent) + line.text, count + 1
    yield Paragraph(text, first.size, first.bold and lines[-1].bold, count)


def _wraps(above: Span, line: Span, right: float, is_prose: bool) -> bool:
    """Whether `line` is below `above` only because it did not fit."""
    if above.text.endswith(("-", "\xad")) and line.text[0].isalnum():
        return True
    if (_ITEM.match(line.text) and not line.text.startswith("(")) or (above.fixed and line.fixed):
        return False
    word = min(len(line.text.partition(" ")[0]), 1 if line.text[0] >= "\u3000" else 20) + 2
    is_full = above.right + word * (line.right - line.left) / len(line.text) > right
    is_long = above.right - above.left > (5 if is_prose else 12) * above.size
    return is_long and (is_full or (line.text[0].islower() and len(above.text) >= 40))
