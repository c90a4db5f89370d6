"""Which of a table's rows are its header, and the label that they give each column."""

from itertools import accumulate, takewhile

from memory_rag.ingest.readers.pages.grid import (
    Column,
    column_of,
    columns_met,
    has_figure,
    is_walled,
    second_column,
    walled_row,
)
from memory_rag.ingest.readers.pages.spans import Box, Page, Row, Span
from memory_rag.text.tables import MERGED, PERIOD

_MAX_HEADER_ROWS = 8


def header_height(rows: list[Row]) -> int:
    """The rows above the first figure; in a table of words, those in bold."""
    first = next((at for at, row in enumerate(rows) if has_figure(row)), len(rows))
    bold = next((at for at, row in enumerate(rows) if not all(cell.bold for cell in row)), 0)
    edge = second_column(rows)
    margin = min(row[0].left for row in rows)
    labelled = [at for at, row in enumerate(rows[:first]) if len(row) > 1 and row[0].left < margin + 40]
    if first == len(rows) or first > _MAX_HEADER_ROWS:
        first = bold if bold <= _MAX_HEADER_ROWS else 0
    elif len(labelled) > 1 and labelled[1] >= bold and _is_data(rows[labelled[1]], rows[labelled[0]]):
        first = bold or labelled[1] * (len(rows[labelled[0]]) > 2)
    while (
        first
        and len(rows[first - 1]) == 1
        and rows[first - 1][0].left < edge - 30
        and (first < 2 or not rows[first - 1][0].text.endswith(")"))
    ):
        first -= 1
    return first


def _is_data(row: Row, header: Row) -> bool:
    """Whether a row with a label of its own, but without figures, is more than a header's second line."""
    return (
        len(row) <= len(header)
        and row[0].text[0].isupper()
        and not row[0].text.isupper()
        and not any(PERIOD.search(cell.text[-4:]) for cell in row[1:])
    )


def header_of(rows: list[Row], columns: list[Column], page: Page, walls: list[Box]) -> list[str]:
    """From the lowest row up, so that each knows the labels below it."""
    labels = [""] * len(columns)
    for row in reversed(rows):
        corner = [
            cell.text for cell in takewhile(lambda one: one.left < columns[0][1] and one.right < columns[1][0], row)
        ]
        if len(row) - len(corner) == len(columns) - 1:  # Labels are often centred, and figures flush right.
            named = [" ".join(corner), *(cell.text for cell in row[len(corner) :])]
        elif MERGED in (named := walled_row(row, columns, walls)):
            named = list(accumulate(named, _or_left))
        elif any(labels[1:]) and not is_walled(columns[-2], columns[-1], walls):
            named = [" ".join(corner), *_spanned(row[len(corner) :], columns, labels, page)[1:]]
        labels = [f"{upper}\n{lower}".strip() for upper, lower in zip(named, labels, strict=True)]
    return labels


def _or_left(left: str, cell: str) -> str:
    return left if cell == MERGED else cell


def _spanned(cells: Row, columns: list[Column], below: list[str], page: Page) -> list[str]:
    """A header row in which a cell may name several columns: those that its underline spans, or that it is nearest."""
    named, values = [""] * len(columns), range(1, len(columns))
    middles = [(left + right) / 2 for left, right in columns]
    period = len(values) // len(cells) if cells else 0
    repeats = sum(one == other for one, other in zip(below[1:], below[1 + period :], strict=False))
    is_regular = period > 1 and period * len(cells) == len(values) and 2 * repeats > len(values) - period
    if is_regular and len({cell.text for cell in cells}) > 1:
        return ["", *(cell.text for cell in cells for _ in range(period))]
    for cell in cells:
        left, right = _underline(cell, page)
        spanned = [at for at in values if left - 2 < middles[at] < right + 2]
        if (left, right) == (cell.left, cell.right) or any(
            left < other.middle < right for other in cells if other is not cell
        ):
            nearest = [at for at in values if min(cells, key=lambda other: abs(other.middle - middles[at])) is cell]
            spanned = _around(cell, nearest, middles) if len(columns_met(cell, columns)) != 1 else []
            has_years = all(PERIOD.search(label) for label in below[1:])
            is_about_all = has_years or (
                (spanned or PERIOD.search(cell.text)) and _is_centred(cell, list(values), middles)
            )
            spanned = nearest if len(cells) == 1 and is_about_all else spanned
        for at in spanned or [max(column_of(cell, columns), 1)]:
            named[at] = f"{named[at]} {cell.text}".strip()
    return named


def _is_centred(cell: Span, group: list[int], middles: list[float]) -> bool:
    first, last = middles[group[0]], middles[group[-1]]
    return abs(cell.middle - (first + last) / 2) <= (last - first) / 4 + cell.size


def _around(cell: Span, nearest: list[int], middles: list[float]) -> list[int]:
    """The widest run of the columns that has `cell` above its middle."""
    runs = [nearest[a:b] for a in range(len(nearest)) for b in range(a + 1, len(nearest) + 1)]
    centred = [run for run in runs if abs((middles[run[0]] + middles[run[-1]]) / 2 - cell.middle) < 2 * cell.size]
    return max(centred, key=len, default=[])


def _underline(cell: Span, page: Page) -> Column:
    """How far the line under a cell reaches, which may be drawn in pieces. Without one, the cell's own extent."""
    pieces = sorted(rule for rule in page.rules if 0 < rule.top - cell.baseline < 0.9 * cell.size)
    left, right = cell.left, float("-inf")
    for piece in pieces:
        if piece.left > right + 1.5:
            if right > cell.middle:
                break
            left = piece.left
        right = max(right, piece.right)
    return (
        (left, right)
        if left < cell.middle < right and right - left > cell.right - cell.left + 2
        else (cell.left, cell.right)
    )
