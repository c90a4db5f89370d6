"""Tables, found by cells that stand below each other with gaps between them."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from statistics import median

from memory_rag.ingest.readers.pages.grid import columns_of, has_figure, logical_rows, second_column
from memory_rag.ingest.readers.pages.headers import header_lines, labels_of
from memory_rag.ingest.readers.pages.spans import Page, Row, Span, gap_below, is_figure
from memory_rag.text.headers import PERIOD, find_header

_MAX_LONE_ROWS = 6


@dataclass
class Table:
    header: list[str]
    """A label for each column. Empty if none was found."""
    rows: list[list[str]]
    has_figures: bool
    title_rows: int
    """How many of the lines that it was made from stand above its header, and are no part of it."""

    def go_on_from(self, earlier: "Table") -> bool:
        """If this is more of `earlier`, whose header it lacks, take that over."""
        has_plain_header = not earlier.has_figures and find_header(earlier.rows) == range(1)
        model = earlier.header or (earlier.rows[0] if has_plain_header else [])
        is_alike = len(self.rows[0]) == len(model) and self.has_figures == earlier.has_figures
        if goes_on := is_alike and not self.header and self.rows[0] != model:
            self.header = model
        return goes_on


def table_ranges(rows: list[Row]) -> Iterator[tuple[int, int]]:
    start = floor = 0
    while start < len(rows):
        stop = _end(rows, start) if len(rows[start]) > 1 else start
        if sum(len(row) > 1 for row in rows[start:stop]) < 2:
            start += 1
            continue
        edge = second_column(rows[start:stop])
        highest = max(floor, start - 3)
        while start > highest and _heads(rows, start - 1, edge):
            start -= 1
        yield start, stop
        start = floor = stop


def _heads(rows: list[Row], at: int, edge: float) -> bool:
    """Whether a row with one cell names the columns below it, as "Years ended June 30" does."""
    cell = rows[at][0]
    return cell.left > edge - 30 and len(cell.text) < 70 and cell.text[-1] not in ".:" and gap_below(rows, at) < 2.2


def _end(rows: list[Row], start: int) -> int:
    """Rows of one cell belong to a table if they keep to a column: they are subheadings, or wrapped lines."""
    stop, last_wide, has_figures = start + 1, rows[start], has_figure(rows[start])
    for at in range(start + 1, len(rows)):
        row, size, gap = rows[at], rows[at][0].size, gap_below(rows, at - 1)
        if gap > 4 or at - stop > _MAX_LONE_ROWS or _straddles(row, last_wide):
            break
        if has_figures and _is_new_header(row, last_wide):
            break
        if len(row) > 1:
            stop, last_wide, has_figures = at + 1, row, has_figures or has_figure(row)
        elif at == stop and (row[0].left > last_wide[0].right or row[0].text[0].islower()) and gap < 1.6:
            stop = at + 1
        elif size > (1.15 if has_figures or gap > 1.8 else 1.35) * last_wide[0].size:  # Headers may be small.
            break
    return stop


def _straddles(row: Row, model: Row) -> bool:
    """Whether `row` runs across the gaps of `model`, as a line of prose does."""
    cell = row[0]
    covered = sum(cell.left < other.right and other.left < cell.right for other in model)
    starts_left = cell.left < model[0].left - 40 or cell.left < model[0].right
    reaches = cell.right > (model[1].middle if cell.left > model[0].left - 40 else model[0].middle)
    return starts_left and reaches and (len(row) == 1 or covered > 2) and len(cell.text) > 25


def _is_new_header(row: Row, last: Row) -> bool:
    """Whether, after `last` with its figures and a gap, `row` has labels above the figures' columns."""
    if has_figure(row) or not has_figure(last) or any(PERIOD.fullmatch(cell.text[-4:]) for cell in last[1:]):
        return False
    has_years = len(row) > 1 and any(PERIOD.fullmatch(cell.text[-4:]) for cell in row[1:])
    lacks_label = row[0].left > last[0].right + 20 and row[0].right > last[1].left - 60 and row[0].text[0].isupper()
    is_apart = row[0].baseline - last[0].baseline > 1.9 * row[0].size
    return is_apart and (has_years or lacks_label or (len(row) > 2 and row[-1].bold))


def table_of(page: Page) -> Table | None:
    """The table of all the rows of `page`. None if the cells do not line up, or only as those of a listing do."""
    rows = page.rows
    if not _line_up([row for row in rows if len(row) > 1]):
        return None
    walls = [wall for wall in page.walls if wall.top < rows[-1][0].baseline and wall.bottom > rows[0][0].baseline]
    head = header_lines(rows, walls)
    columns = columns_of(rows[head.stop :], rows[head.start : head.stop])
    has_figures = 2 * sum(map(has_figure, rows[head.stop :])) >= sum(len(row) > 1 for row in rows[head.stop :])
    is_listing = all(cell.fixed for row in rows for cell in row) and not (head and (has_figures or rows[0][0].bold))
    if len(columns) < 2 or is_listing:
        return None
    labels, title_rows = labels_of(head, columns, page, walls) if head else ([], 0)
    return Table(labels, logical_rows(rows[head.stop :], columns, page, walls), has_figures, title_rows)


def _line_up(rows: list[Row]) -> bool:
    """The words of narrow justified lines stand apart too, but close, and not below each other."""
    gaps = [(cell.left - last.right) / cell.size for row in rows for last, cell in pairwise(row)]
    if median(gaps) > 6:
        return True

    def is_aligned(cell: Span, row: Row, others: list[Row]) -> bool:
        edges = ("left", "middle") if cell is row[-1] and not is_figure(cell.text) else ("left", "middle", "right")
        near = (other for line in others if line is not row for other in line[1:])
        return any(
            abs(getattr(cell, edge) - getattr(other, edge)) < 0.3 * cell.size for other in near for edge in edges
        )

    aligned = [is_aligned(cell, row, rows[max(at - 3, 0) : at + 4]) for at, row in enumerate(rows) for cell in row[1:]]
    figures = sum(is_figure(cell.text) for row in rows for cell in row[1:])
    return 2 * max(sum(aligned), figures) >= len(aligned)
