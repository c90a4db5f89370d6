"""The columns and rows of a table, from where its cells stand."""

import re
from collections.abc import Sequence
from itertools import groupby, pairwise

from memory_rag.ingest.readers.pages.spans import Box, Page, Row, Span, gap_below, is_figure
from memory_rag.text.headers import MERGED, PERIOD

Column = tuple[float, float]
_OPEN_ENDED = re.compile(r"(?:[,&/(-]|\b(?:and|or|of|to|for|from|in|on|the|by|with|net))$")


def columns_of(body: list[Row], header: list[Row]) -> list[Column]:
    """Full rows settle the columns. A cell of another row widens the one it meets, unless it meets several."""
    columns: list[Column] = []
    rows = sorted((row for row in body if len(row) > 1), key=len, reverse=True)
    for row in rows:
        for cell in row:
            met = columns_met(cell, columns)
            if not met:
                columns = sorted([*columns, (cell.left, cell.right)])
            elif len(met) == 1:
                columns[met[0]] = min(columns[met[0]][0], cell.left), max(columns[met[0]][1], cell.right)
    lowest = max(reversed(header), key=len, default=[])
    columns = _merged(columns, rows, lowest)
    named = [cell for cell in lowest if columns and cell.left > columns[0][1] and column_of(cell, columns)]
    if max(len(named), len(lowest) - 1) >= len(columns) > 0:  # Some columns are empty.
        columns = sorted([*columns, *((cell.left, cell.right) for cell in lowest if not columns_met(cell, columns))])
    return columns


def _merged(columns: list[Column], rows: list[Row], labels: Row) -> list[Column]:
    """Neighbours are one column if no row fills both, and they are close or stand under one label."""
    merged = columns[:1]
    for column in columns[1:]:
        pair = [merged[-1], column]
        is_shared = any(all(any(columns_met(cell, [one]) for cell in row) for one in pair) for row in rows)
        names = sum(bool(columns_met(cell, [(pair[0][0], column[1])])) for cell in labels)
        if not is_shared and names < 2 and (column[0] - pair[0][1] < 12 or (names and len(merged) > 1)):
            merged[-1] = pair[0][0], column[1]
        else:
            merged.append(column)
    return merged


def columns_met(cell: Span, columns: Sequence[Column]) -> list[int]:
    return [at for at, (left, right) in enumerate(columns) if left < cell.right and cell.left < right]


def column_of(cell: Span, columns: Sequence[Column]) -> int:
    met = columns_met(cell, columns)
    distances = [max(left - cell.right, cell.left - right) for left, right in columns]
    return 0 if met[:1] == [0] else distances.index(min(distances))


def walled_row(row: Row, columns: Sequence[Column], walls: Sequence[Box]) -> list[str]:
    """A row's text by column. In a table that is drawn with lines, a cell has all the columns between two of those."""
    cells, height = [""] * len(columns), row[0].baseline - 0.3 * row[0].size
    xs = [wall.left for wall in walls if wall.top < height < wall.bottom]
    rooms = [sum(x < (left + right) / 2 for x in xs) for left, right in columns]
    for cell in row:
        room = sum(x < cell.middle for x in xs)
        at = rooms.index(room) if rooms.count(room) == 1 else column_of(cell, columns)
        cells[at] = f"{cells[at]} {cell.text}".strip()
    for _, run in groupby(range(len(columns)), rooms.__getitem__) if xs else ():
        first, *rest = run
        filled = [cells[at] for at in (first, *rest) if cells[at]]
        # A line must part those columns elsewhere: some tables have one only after their first column.
        if len(filled) == 1 and all(is_walled(columns[at - 1], columns[at], walls) for at in rest):
            cells[first : first + len(rest) + 1] = [*filled, *[MERGED] * len(rest)]
    return cells


def is_walled(one: Column, other: Column, walls: Sequence[Box]) -> bool:
    return any(sum(one) / 2 < wall.left < sum(other) / 2 for wall in walls)


def logical_rows(rows: list[Row], columns: list[Column], page: Page, walls: list[Box]) -> list[list[str]]:
    """The lines of wrapped cells, joined. In a grid, a merged cell is repeated down its rows."""
    heights = [row[0].baseline - 0.3 * row[0].size for row in rows]
    gaps = [gap_below(rows, at) for at in range(len(rows) - 1)]
    # For each gap between lines, the columns in which a rule runs through it.
    ruled = [
        {
            at
            for rule in page.rules
            if above < rule.top < below
            for at, column in enumerate(columns)
            if rule.left < sum(column) / 2 < rule.right
        }
        for above, below in pairwise(heights)
    ]
    is_grid = any(ruled) and is_walled(columns[0], columns[1], walls) and 4 * sum(map(bool, ruled)) >= len(ruled) - 8
    starts = [gap for gap, row in zip(gaps, rows[1:], strict=True) if len(row) > 1 and column_of(row[0], columns) == 0]
    row_gap = sorted(starts)[len(starts) * 2 // 3] if starts else 0
    lines = [walled_row(row, columns, walls) for row in rows]
    joined, open_above = lines[:1], [set[int]()]
    for line, height, gap, rules in zip(lines[1:], heights[1:], gaps, ruled, strict=True):
        above = joined[-1]
        clashes = any(is_figure(a) and is_figure(b) for a, b in zip(above, line, strict=True))
        is_tight = gap < 0.8 or gap < min(1.4, 0.8 * row_gap)
        is_tight &= gap < 0.8 or any(line[1:]) or not (any(map(is_figure, above)) and line[0][:1].isupper())
        goes_on = is_tight or (is_grid and _is_within(height, walls)) or (gap < 1.7 and _continues(above, line))
        if rules or clashes or not goes_on:
            joined.append(line)
            open_above.append(set(range(len(columns))) - rules if is_grid and rules else set())
        else:
            joined[-1] = list(map(stacked, above, line))
    for at in range(len(columns)) if is_grid else ():
        _fill_merged(joined, at, [at not in columns_open for columns_open in open_above])
    return joined


def stacked(upper: str, lower: str) -> str:
    return "\n".join(text for text in (upper, lower) if text not in ("", MERGED)) or upper or lower


def _is_within(height: float, walls: Sequence[Box]) -> bool:
    return any(wall.top < height < wall.bottom for wall in walls)


def _fill_merged(rows: list[list[str]], column: int, starts_a_cell: list[bool]) -> None:
    for start, stop in pairwise([*(at for at, starts in enumerate(starts_a_cell) if starts), len(rows)]):
        texts = [row[column] for row in rows[start:stop] if row[column]]
        if len(texts) == 1 or not any(text == MERGED or is_figure(text) for text in texts):
            for row in rows[start:stop]:
                row[column] = "\n".join(texts)


def _continues(above: list[str], line: list[str]) -> bool:
    if not any(above[1:]):  # A label whose figures stand on its last line.
        is_open = line[0][:1].islower() or bool(line[0] and _OPEN_ENDED.search(above[0]))
        return is_open and not above[0].endswith(":")
    pairs = [(a, b) for a, b in zip(above, line, strict=True) if b]
    if not all(a and not is_figure(a) for a, _ in pairs):
        return False
    if not line[0]:
        return (
            (all(" " in a and len(a) > 15 for a, _ in pairs) and len(pairs) < len(line) - 1)
            or all(b[0].islower() and " " in a for a, b in pairs)
            or len(line) == 2
        )
    return all(" " in a and ((b[0].islower() and a[0].isupper()) or _OPEN_ENDED.search(a)) for a, b in pairs)


def has_figure(row: Row) -> bool:
    return any(is_figure(cell.text) and not PERIOD.match(cell.text) for cell in row[1:])


def second_column(rows: list[Row]) -> float:
    """Where the values start, to the right of the rows' own labels."""
    margin = min(row[0].left for row in rows)
    seconds = sorted(row[1].left if row[0].left < margin + 40 else row[0].left for row in rows if len(row) > 1)
    return seconds[len(seconds) // 4]
