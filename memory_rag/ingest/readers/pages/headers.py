"""The lines of a table's header on a page, and the label that they give each column."""

import re

from memory_rag.ingest.readers.pages import grid
from memory_rag.ingest.readers.pages.grid import Column, column_of, columns_met, has_figure, is_walled, walled_row
from memory_rag.ingest.readers.pages.spans import Box, Page, Row, Span, gap_below
from memory_rag.text.headers import MERGED, PERIOD, STRONG, find_header

_ENDS_A_LABEL = re.compile(r"[a-z(\[]")
_SAMPLE_ROWS = 10
_WRAPPED = 1.5  # In multiples of the font's size: the lines of one cell are closer than this, and rows seldom are.


def header_lines(rows: list[Row], walls: list[Box]) -> range:
    """The lines that `find_header` takes for the header, from a first draft of the table's cells.

    A plain header above words is found later, when the lines of wrapped cells have been joined.
    """
    first = next((at for at, row in enumerate(rows) if has_figure(row)), 0)
    if not first and not any(all(cell.bold for cell in row) for row in rows):
        return range(0)
    rows = rows[: first + _SAMPLE_ROWS]
    columns = grid.columns_of(rows[first:], rows[:first])
    draft: list[list[str]] = []
    lines: list[int] = []  # The line on which each row of the draft starts.
    for at, row in enumerate(rows if len(columns) > 1 else ()):
        cells = [cell.text for cell in row] if len(row) == len(columns) else walled_row(row, columns, walls)
        cells = [STRONG * any(cell.bold and cell.text in text for cell in row) + text for text in cells]
        if at and _is_wrapped(rows, at, first, columns):
            draft[-1] = list(map(grid.stacked, draft[-1], cells))
        else:
            gap: list[list[str]] = [[]] if at and _stands_apart(rows, at - 1) else []
            draft += [*gap, cells]
            lines += [at] * (len(gap) + 1)
    head = range(lines[found.start], lines[found.stop]) if (found := find_header(draft)) else range(0)
    return range(0) if any(has_figure(rows[at]) for at in head) else head


def _is_wrapped(rows: list[Row], at: int, first_figure: int, columns: list[Column]) -> bool:
    """Whether a line above the figures goes on with the cells of the line before, as it has no label of its own."""
    row, gap = rows[at], gap_below(rows, at - 1)
    has_label = column_of(row[0], columns) == 0 and not (row[0].text[0].islower() or row[0].text.endswith(")"))
    is_first_label = len(row) > 1 and all(column_of(above[0], columns) for above in rows[:at])
    is_plainer = len(row) > 1 and rows[at - 1][-1].bold and not row[-1].bold
    is_close = gap < 0.9 or (gap < _WRAPPED and (is_first_label or not has_label))
    return at < first_figure and is_close and not is_plainer


def _stands_apart(rows: list[Row], at: int) -> bool:
    """Whether a line is in larger type than the next, or further from it than the rows below are from each other."""
    below = [gap_below(rows, other) for other in range(at + 1, min(at + 5, len(rows) - 1))]
    return rows[at][-1].size > 1.12 * rows[at + 1][-1].size or gap_below(rows, at) > 1.2 * max([_WRAPPED, *below])


def labels_of(head: range, columns: list[Column], page: Page, walls: list[Box]) -> tuple[list[str], int]:
    """The label of each column, and how many lines at the top give none.

    From the lowest line up, so that each knows the labels below it. A line that the header does not need counts only
    if it is clear which columns it names: it may be a banner or a title.
    """
    rows, labels = page.rows, [""] * len(columns)
    for at in reversed(range(head.stop)):
        row = rows[at]
        corner = [cell.text for cell in row if cell.left < columns[0][1] and cell.right < columns[1][0]]
        is_needed = len(set(labels[1:]) - {""}) < len(labels) - 1
        is_at_edges = len(row) == 2 < len(columns) and column_of(row[1], columns) == len(columns) - 1
        is_apart = is_at_edges or gap_below(rows, at) > _WRAPPED or is_walled(columns[0], columns[1], walls)
        is_banner = ((corner and labels[0]) or len(columns) == 2) and is_apart
        if at < head.start and not is_needed and (is_banner or _stands_apart(rows, at)):
            return labels, at + 1
        corner = corner or [cell.text for cell in row[:1] if len(row) == len(columns)]
        if MERGED in (named := walled_row(row, columns, walls)):
            if named[1] == MERGED and at < head.start:  # It runs across the rows' labels and their values alike.
                return labels, at + 1
            named = [next(text for text in named[end::-1] if text != MERGED) for end in range(len(named))]
        elif len(row) - len(corner) == len(columns) - 1:  # Labels are often centred, and figures flush right.
            named = [" ".join(corner), *(cell.text for cell in row[len(corner) :])]
        elif any(labels[1:]) and not is_walled(columns[-2], columns[-1], walls):
            under = [cell for line in rows[at + 1 : head.stop] for cell in line]
            if not (spanned := _spanned(row[len(corner) :], columns, labels, page, under)):
                return labels, at + 1
            named = [" ".join(corner), *spanned[1:]]
        labels = [f"{upper}\n{lower}".strip() for upper, lower in zip(named, labels, strict=True)]
    return labels, 0


def _spanned(cells: Row, columns: list[Column], below: list[str], page: Page, under: Row) -> list[str]:
    """The labels of a line whose cells may span columns: by underline, shading or centring. Empty if in doubt."""
    named, values = [""] * len(columns), range(1, len(columns))
    middles = [(left + right) / 2 for left, right in columns]
    period = len(values) // len(cells) if cells else 0
    repeats = sum(one == other for one, other in zip(below[1:], below[1 + period :], strict=False))
    is_regular = period > 1 and period * len(cells) == len(values) and 2 * repeats > len(values) - period
    if is_regular and len({cell.text for cell in cells}) > 1:
        return ["", *(cell.text for cell in cells for _ in range(period))]
    for cell in cells:
        extents = (
            [at for at in values if left - 2 < middles[at] < right + 2]
            for left, right in _extents(cell, page)
            if left > middles[0] and not any(left < other.middle < right for other in cells if other is not cell)
        )
        own = max(column_of(cell, columns), 1)
        if not (spanned := next(filter(None, extents), [])):
            nearest = [at for at in values if min(cells, key=lambda other: abs(other.middle - middles[at])) is cell]
            gaps = (other.baseline - cell.baseline for other in under if column_of(other, columns) == own)
            is_own = min(gaps, default=0) < _WRAPPED * cell.size or _ENDS_A_LABEL.match(below[own])
            is_single = is_own and len(columns_met(cell, columns)) < 2 and not PERIOD.fullmatch(below[own])
            spanned = [own] if is_single else _around(cell, nearest, columns, under)
            if len(cells) == 1 and all(PERIOD.search(label) for label in below[1:]):
                spanned = nearest
            whole = [(page.box.left, page.box.right), *_extents(cell, page)]
            is_title = len(cells) == 1 and any(abs(sum(extent) / 2 - cell.middle) < 1 for extent in whole)
            if not is_own and (is_title or not spanned):
                return []
        for at in spanned or [own]:
            named[at] = f"{named[at]} {cell.text}".strip()
    return named


def _around(cell: Span, nearest: list[int], columns: list[Column], labels: Row) -> list[int]:
    """The run of two columns or more that has `cell` above its middle, if there is just one."""
    middles = {}
    for at in nearest:
        (left, right), gap = columns[at], columns[at][0] - columns[at - 1][1] - cell.size
        label = min(labels, key=lambda one: abs(one.middle - (left + right) / 2))
        side = (abs(label.left - left) < 1) - (abs(label.right - right) < 1)  # Flush text leaves room on one side.
        middles[at] = (left + right + side * gap) / 2 if side or column_of(label, columns) != at else label.middle
    runs = [nearest[a:b] for a in range(len(nearest)) for b in range(a + 2, len(nearest) + 1)]
    centred = [run for run in runs if abs((middles[run[0]] + middles[run[-1]]) / 2 - cell.middle) < 1.5 * cell.size]
    offset = (one for one in labels if abs(one.middle - cell.middle) > 1)
    is_flush = any(min(abs(one.left - cell.left), abs(one.right - cell.right)) < 0.5 for one in offset)
    centred = [nearest] if nearest in centred and len(nearest) < len(columns) - 1 else centred  # Others bound it.
    return centred[0] if len(centred) == 1 and not is_flush else []


def _extents(cell: Span, page: Page) -> list[Column]:
    """How far the line under a cell reaches, which may be drawn in pieces, and the shading behind it."""
    pieces = sorted(rule for rule in page.rules if 0 < rule.top - cell.baseline < 0.9 * cell.size)
    left, right = cell.left, float("-inf")
    for piece in pieces:
        if piece.left > right + 1.5:
            if right > cell.middle:
                break
            left = piece.left
        right = max(right, piece.right)
    fills = [(fill.left, fill.right) for fill in reversed(page.fills) if fill.holds(cell.middle, cell.baseline - 2)]
    return [(a, b) for a, b in [(left, right), *fills] if a < cell.middle < b and b - a > cell.right - cell.left + 2]
