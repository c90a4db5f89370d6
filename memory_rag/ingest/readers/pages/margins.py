"""Dropping running headers, running footers and page numbers."""

import re
from collections.abc import Sequence
from itertools import pairwise
from statistics import median, median_low

from memory_rag.ingest.readers.pages.spans import Page, Row

_MARGIN = 0.13  # Of the page's height.
_MARGIN_ROWS = 3
_NEIGHBOURS = 4
_NUMBER = re.compile(r"\d{1,9}")
_COUNTER = re.compile(r"(?:^|(?<=[|·•–—-] )|(?<=page )|(?<=seite ))\d+|\d+(?=\W*$| [|·•–—-]| ?(?:of|von|/))", re.I)
_PAGE_NUMBER = re.compile(
    r"[-–— ]*(?:(?:page|seite|p\.) ?)?(?:[A-Z]-)?(\d{1,4}|[ivx]{1,5})(?: ?(?:of|von|/) ?\d+)?[-–— ]*", re.I
)


def drop_margins(pages: Sequence[Page]) -> None:
    """What stands apart at a page's top or bottom goes if nearby pages have it too, or if it is the page's number."""
    usual = median([row[0].size for page in pages for row in page.rows] or [0])
    needed = 2 if len(pages) > 3 else 1
    for side in (1, -1):
        edges = [_edge(page, side) for page in pages]
        for index, page in enumerate(pages):
            nearby = range(max(index - _NEIGHBOURS, 0), min(index + _NEIGHBOURS + 1, len(pages)))
            for row in edges[index]:
                alike = [
                    at for at in nearby if at != index and any(_is_alike(row, other, at - index) for other in edges[at])
                ]
                if row[0].size > 1.15 * usual:  # A title, unless it only repeats one.
                    goes = any(_text(other) == _text(row) for at in alike if at < index for other in edges[at])
                else:
                    goes = len(alike) >= needed or _is_number_of(row, page)
                if goes:
                    page.rows.remove(row)


def _edge(page: Page, side: int) -> list[Row]:
    """The outermost rows at the top (1) or the bottom (-1), as far as a gap parts them from the rest."""
    rows, height = page.rows[::side][: _MARGIN_ROWS + 1], page.box.bottom - page.box.top
    if len(rows) == 1:
        return rows if _are_numbers(rows) else []
    border = page.box.top if side > 0 else page.box.bottom
    usual_gap = median_low([below[0].baseline - above[0].baseline for above, below in pairwise(page.rows)] or [0])
    apart = 0
    for count, (row, following) in enumerate(pairwise(rows), 1):
        # A web page that was printed has its page number where its text ends.
        is_foot = side < 0 and count == 1 and _PAGE_NUMBER.fullmatch(row[-1].text)
        if len(row) > 3 or not (is_foot or abs(row[0].baseline - border) < _MARGIN * height):
            break
        gap = abs(following[0].baseline - row[0].baseline) / row[0].size
        if gap < 2.8 and len(following) == len(row) > 1 and _are_aligned(row, following):
            break  # The rows of a table.
        if gap > 1.7 and (gap * row[0].size > 1.25 * usual_gap or len(page.rows) == 2 or _are_numbers([row])):
            apart = count
    return rows[:apart]


def _are_aligned(row: Row, other: Row) -> bool:
    return all(a.left < b.right and b.left < a.right for a, b in zip(row, other, strict=True))


def _text(row: Row) -> str:
    return " ".join(cell.text for cell in row)


def _are_numbers(rows: list[Row]) -> bool:
    return all(_PAGE_NUMBER.fullmatch(_text(row)) for row in rows)


def _is_number_of(row: Row, page: Page) -> bool:
    found = _PAGE_NUMBER.fullmatch(_text(row))
    return bool(
        found and (found[1] == str(page.number) or found[1].islower() or (found[0][0].isalpha() and len(found[0]) > 5))
    )


def _is_alike(row: Row, other: Row, pages_on: int) -> bool:
    """The same text, but for a number that counts the pages and stands where a page's number does."""
    mine, theirs = ([_COUNTER.sub("", cell.text) for cell in cells] for cells in (row, other))
    if sorted(filter(None, mine)) != sorted(filter(None, theirs)):  # Facing pages swap their sides.
        return False
    numbers = ([int(number) for cell in cells for number in _NUMBER.findall(cell.text)] for cells in (row, other))
    pairs = zip(*map(sorted, numbers), strict=False)
    return all(a == b or (b - a == pages_on and (a < 1000 or _are_numbers([row]))) for a, b in pairs)
