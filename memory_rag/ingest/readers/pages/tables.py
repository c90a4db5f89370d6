"""Tables, found by cells that stand below each other with gaps between them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby, pairwise
from statistics import median

from memory_rag.ingest.readers.pages.spans import Box, Page, Row, Span, is_figure
from memory_rag.text.tables import MERGED, PERIOD, heads, row_lines

_MAX_LONE_ROWS = 6
_MAX_HEADER_ROWS = 8
_OPEN_ENDED = re.compile(r"(?:[,&/(-]|\b(?:and|or|of|to|for|from|in|on|the|by|with|net))$")

Column = tuple[float, float]


@dataclass
class Table:
    header: list[str]
    """A label for each column. Empty if none was found."""
    rows: list[list[str]]
    columns: list[Column]
    has_figures: bool

    def go_on_from(self, earlier: "Table") -> bool:
        """If this is more of `earlier`, whose header it lacks, take that over."""
        first, second, *_ = *row_lines(earlier.rows[:20]), ""
        has_plain_header = not earlier.has_figures and len(earlier.columns) > 2 and heads(first, second)
        model = earlier.header or (earlier.rows[0] if has_plain_header else [])
        if not model or self.rows[0] == model or self.has_figures != earlier.has_figures:
            return False
        if not self.header and len(self.columns) == len(model):
            self.header = model
            return True
        above = [
            [at for at, old in enumerate(earlier.columns) if at and abs(old[1] - new[1]) < 4] for new in self.columns
        ]
        own = self.header or [""] * len(self.columns)
        if (
            self.has_figures
            and (lacking := [at for at in range(1, len(own)) if not own[at]])
            and all(above[at] for at in lacking)
        ):
            self.header = [model[above[at][0]] if at in lacking else label for at, label in enumerate(own)]
            return True
        return False


def table_ranges(rows: list[Row]) -> Iterator[tuple[int, int]]:
    start = floor = 0
    while start < len(rows):
        stop = _end(rows, start) if len(rows[start]) > 1 else start
        if sum(len(row) > 1 for row in rows[start:stop]) < 2:
            start += 1
            continue
        edge = _second_column(rows[start:stop])
        highest = max(floor, start - 3)
        while start > highest and _heads(rows[start - 1], rows[start], edge):
            start -= 1
        yield start, stop
        start = floor = stop


def _second_column(rows: list[Row]) -> float:
    """Where the values start, to the right of the rows' own labels."""
    margin = min(row[0].left for row in rows)
    seconds = sorted(row[1].left if row[0].left < margin + 40 else row[0].left for row in rows if len(row) > 1)
    return seconds[len(seconds) // 4]


def _heads(row: Row, below: Row, edge: float) -> bool:
    """Whether a row with one cell names the columns below it, as "Years ended June 30" does."""
    return (
        row[0].left > edge - 30
        and len(row[0].text) < 70
        and row[0].text[-1] not in ".:"
        and below[0].baseline - row[0].baseline < 2.2 * row[0].size
    )


def _end(rows: list[Row], start: int) -> int:
    """Rows of one cell belong to a table if they keep to a column: they are subheadings, or wrapped lines."""
    stop, last_wide, has_figures = start + 1, rows[start], _has_figure(rows[start])
    for at in range(start + 1, len(rows)):
        row, size = rows[at], rows[at][0].size
        gap = (row[0].baseline - rows[at - 1][0].baseline) / size
        if gap > 4 or at - stop > _MAX_LONE_ROWS or _straddles(row, last_wide):
            break
        if has_figures and _is_new_header(row, last_wide):
            break
        if len(row) > 1:
            stop, last_wide, has_figures = at + 1, row, has_figures or _has_figure(row)
        elif at == stop and (row[0].left > last_wide[0].right or row[0].text[0].islower()) and gap < 1.6:
            stop = at + 1
        elif (
            size > (1.15 if has_figures or gap > 1.8 else 1.35) * last_wide[0].size
        ):  # A header is often in small print.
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
    if _has_figure(row) or not _has_figure(last) or any(PERIOD.fullmatch(cell.text[-4:]) for cell in last[1:]):
        return False
    has_years = len(row) > 1 and any(PERIOD.fullmatch(cell.text[-4:]) for cell in row[1:])
    lacks_label = row[0].left > last[0].right + 20 and row[0].right > last[1].left - 60 and row[0].text[0].isupper()
    is_apart = row[0].baseline - last[0].baseline > 1.9 * row[0].size
    return is_apart and (has_years or lacks_label or (len(row) > 2 and row[-1].bold))


def _has_figure(row: Row) -> bool:
    return any(is_figure(cell.text) and not PERIOD.match(cell.text) for cell in row[1:])


def table_of(rows: list[Row], page: Page) -> Table | None:
    """None if the cells do not line up."""
    if not _line_up([row for row in rows if len(row) > 1]):
        return None
    head = _header_height(rows)
    columns = _columns(rows[head:], rows[:head])
    if len(columns) < 2:
        return None
    walls = [wall for wall in page.walls if wall.top < rows[-1][0].baseline and wall.bottom > rows[0][0].baseline]
    body = _logical_rows(rows[head:], columns, page, walls)
    has_figures = 2 * sum(map(_has_figure, rows[head:])) >= sum(len(row) > 1 for row in rows[head:])
    return Table(_header(rows[:head], columns, page, walls) if head else [], body, columns, has_figures)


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
    return 2 * sum(aligned) >= len(aligned) or 2 * sum(is_figure(cell.text) for row in rows for cell in row[1:]) >= len(
        aligned
    )


def _header_height(rows: list[Row]) -> int:
    """The rows above the first figure; in a table of words, those in bold."""
    first = next((at for at, row in enumerate(rows) if _has_figure(row)), len(rows))
    bold = next((at for at, row in enumerate(rows) if not all(cell.bold for cell in row)), 0)
    edge = _second_column(rows)
    margin = min(row[0].left for row in rows)
    labelled = [at for at, row in enumerate(rows[:first]) if len(row) > 1 and row[0].left < margin + 40]
    if first == len(rows) or first > _MAX_HEADER_ROWS:
        first = bold if bold <= _MAX_HEADER_ROWS else 0
    elif len(labelled) > 1 and labelled[1] >= bold and _is_data(rows[labelled[1]]):
        first = bold or labelled[1] * (len(rows[labelled[0]]) > 2)
    while (
        first
        and len(rows[first - 1]) == 1
        and rows[first - 1][0].left < edge - 30
        and (first < 2 or not rows[first - 1][0].text.endswith(")"))
    ):
        first -= 1
    return first


def _is_data(row: Row) -> bool:
    """Whether a row with a label of its own, but without figures, is more than a header's second line."""
    return (
        row[0].text[0].isupper()
        and not row[0].text.isupper()
        and not any(PERIOD.search(cell.text[-4:]) for cell in row[1:])
    )


def _columns(body: list[Row], header: list[Row]) -> list[Column]:
    """Full rows settle the columns. A cell of another row widens the one it meets, unless it meets several."""
    columns: list[Column] = []
    rows = sorted((row for row in body if len(row) > 1), key=len, reverse=True)
    for row in rows:
        for cell in row:
            met = _met(cell, columns)
            if not met:
                columns = sorted([*columns, (cell.left, cell.right)])
            elif len(met) == 1:
                columns[met[0]] = min(columns[met[0]][0], cell.left), max(columns[met[0]][1], cell.right)
    lowest = max(reversed(header), key=len, default=[])
    columns = _merged(columns, rows, lowest)
    if columns and sum(cell.left > columns[0][1] for cell in lowest) >= len(columns):  # Some columns are empty.
        columns = sorted([*columns, *((cell.left, cell.right) for cell in lowest if not _met(cell, columns))])
    return columns


def _merged(columns: list[Column], rows: list[Row], labels: Row) -> list[Column]:
    """Neighbours are one column if no row fills both, and they are close or stand under one label."""
    merged = columns[:1]
    for column in columns[1:]:
        pair = [merged[-1], column]
        is_shared = any(all(any(_met(cell, [one]) for cell in row) for one in pair) for row in rows)
        names = sum(bool(_met(cell, [(pair[0][0], column[1])])) for cell in labels)
        if not is_shared and names < 2 and (column[0] - pair[0][1] < 12 or (names and len(merged) > 1)):
            merged[-1] = pair[0][0], column[1]
        else:
            merged.append(column)
    return merged


def _met(cell: Span, columns: Sequence[Column]) -> list[int]:
    return [at for at, (left, right) in enumerate(columns) if left < cell.right and cell.left < right]


def _column_of(cell: Span, columns: Sequence[Column]) -> int:
    met = _met(cell, columns)
    distances = [max(left - cell.right, cell.left - right) for left, right in columns]
    return 0 if met[:1] == [0] else distances.index(min(distances))


def _placed(row: Row, columns: Sequence[Column]) -> list[str]:
    cells = [""] * len(columns)
    for cell in row:
        at = _column_of(cell, columns)
        cells[at] = f"{cells[at]} {cell.text}".strip()
    return cells


def _walled(row: Row, columns: Sequence[Column], walls: Sequence[Box]) -> list[str]:
    """A row of a table that is drawn with lines, in which a cell has all the columns between two of those."""
    cells, height = _placed(row, columns), row[0].baseline - 0.3 * row[0].size
    xs = [wall.left for wall in walls if wall.top < height < wall.bottom]
    rooms = [sum(x < (left + right) / 2 for x in xs) for left, right in columns]
    for _, run in groupby(range(len(columns)), rooms.__getitem__) if len(set(rooms)) > 1 else ():
        first, *rest = run
        filled = [cells[at] for at in (first, *rest) if cells[at]]
        # A line must part those columns elsewhere: some tables have one only after their first column.
        if len(filled) == 1 and all(_is_walled(columns[at - 1], columns[at], walls) for at in rest):
            cells[first : first + len(rest) + 1] = [*filled, *[MERGED] * len(rest)]
    return cells


def _is_walled(one: Column, other: Column, walls: Sequence[Box]) -> bool:
    return any(sum(one) / 2 < wall.left < sum(other) / 2 for wall in walls)


def _logical_rows(rows: list[Row], columns: list[Column], page: Page, walls: list[Box]) -> list[list[str]]:
    """The lines of wrapped cells, joined. In a grid, a merged cell is repeated down its rows."""
    heights = [row[0].baseline - 0.3 * row[0].size for row in rows]
    gaps = [(below[0].baseline - above[0].baseline) / below[0].size for above, below in pairwise(rows)]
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
    is_grid = any(ruled) and _is_walled(columns[0], columns[1], walls) and 4 * sum(map(bool, ruled)) >= len(ruled) - 8
    starts = [gap for gap, row in zip(gaps, rows[1:], strict=True) if len(row) > 1 and _column_of(row[0], columns) == 0]
    row_gap = sorted(starts)[len(starts) * 2 // 3] if starts else 0
    lines = [_walled(row, columns, walls) for row in rows]
    joined, open_above = lines[:1], [set[int]()]
    for line, height, gap, rules in zip(lines[1:], heights[1:], gaps, ruled, strict=True):
        above = joined[-1]
        clashes = any(is_figure(a) and is_figure(b) for a, b in zip(above, line, strict=True))
        is_tight = gap < 0.8 or gap < min(1.4, 0.8 * row_gap)
        is_tight &= gap < 0.8 or any(line[1:]) or not (any(map(is_figure, above)) and line[0][:1].isupper())
        if (
            rules
            or clashes
            or not (is_tight or (is_grid and _is_within(height, walls)) or (gap < 1.7 and _continues(above, line)))
        ):
            joined.append(line)
            open_above.append(set(range(len(columns))) - rules if is_grid and rules else set())
        else:
            joined[-1] = [
                MERGED if MERGED in pair else "\n".join(filter(None, pair)) for pair in zip(above, line, strict=True)
            ]
    for at in range(len(columns)) if is_grid else ():
        _fill_merged(joined, at, [at not in columns_open for columns_open in open_above])
    return joined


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
        return (
            bool(line[0])
            and not above[0].endswith(":")
            and (line[0][0].islower() or bool(_OPEN_ENDED.search(above[0])))
        )
    pairs = [(a, b) for a, b in zip(above, line, strict=True) if b]
    if not all(a and not is_figure(a) for a, _ in pairs):
        return False
    if not line[0]:
        return (
            (all(" " in a and len(a) > 15 for a, _ in pairs) and len(pairs) < len(line) - 1)
            or all(b[0].islower() and " " in a for a, b in pairs)
            or len(line) == 2
        )
    return all((b[0].islower() and a[0].isupper() and " " in a) or _OPEN_ENDED.search(a) for a, b in pairs)


def _header(rows: list[Row], columns: list[Column], page: Page, walls: list[Box]) -> list[str]:
    """From the lowest row up, so that each knows the labels below it."""
    labels = [""] * len(columns)
    for row in reversed(rows):
        corner = [cell.text for cell in row if cell.left < columns[0][1] and cell.right < columns[1][0]]
        if len(row) - len(corner) == len(columns) - 1:  # Labels are often centred, and figures flush right.
            named = [" ".join(corner), *(cell.text for cell in row[len(corner) :])]
        elif MERGED in (named := _walled(row, columns, walls)):
            named = list(accumulate(named, _or_left))
        elif any(labels[1:]) and not _is_walled(columns[-2], columns[-1], walls):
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
            spanned = _around(cell, nearest, middles) if len(_met(cell, columns)) != 1 else []
            has_years = all(PERIOD.search(label) for label in below[1:])
            is_about_all = has_years or (
                (spanned or PERIOD.search(cell.text)) and _is_centred(cell, list(values), middles)
            )
            spanned = nearest if len(cells) == 1 and is_about_all else spanned
        for at in spanned or [max(_column_of(cell, columns), 1)]:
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
