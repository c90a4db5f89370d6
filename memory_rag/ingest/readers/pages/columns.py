"""The order in which a page with columns is read."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from statistics import median

from memory_rag.ingest.readers.pages.spans import Box, Page, Row, Span, by_height, gap_below

_CANDIDATES = 8
_TALL = 8  # Rows. A cell of a table seldom has as many.
_MAX_DEPTH = 12


def sides_of(page: Page) -> list[list[Row]]:
    """The rows of a page, or of each half of a wide sheet that has two pages side by side."""
    box, middle = page.box, (page.box.left + page.box.right) / 2
    if box.right - box.left > box.bottom - box.top and all(halves := _sides(page.rows, middle)):
        left, right = halves
        gutter = min(cell.left for cell in right) - max(cell.right for cell in left)
        is_level = {round(cell.baseline) for cell in left} == {round(cell.baseline) for cell in right}
        is_table = is_level and max(map(_prose_share, halves)) < 0.5  # One that was drawn column by column.
        is_drawn_apart = _turns(left, right) < min(5, *(len(by_height(half)) for half in halves)) and not is_table
        runs_on = _prose_share(left) > 0.6 and sum(cell.text[0].islower() for cell in left) > len(left) / 2 > 1
        if gutter > 20 and (is_drawn_apart or (runs_on and not any(r.left < middle < r.right for r in page.rules))):
            return [by_height(left), by_height(right)]
    return [page.rows]


def regions(rows: list[Row], rules: Sequence[Box], depth: int = 0) -> Iterator[list[Row]]:
    """Runs of rows that are each read from top to bottom."""
    bands = [(start, stop, x) for x in _gutters(rows) for start, stop in _bands(rows, x, rules)]
    if not bands or depth > _MAX_DEPTH:
        yield from [rows] if rows else []
        return
    start, stop, x = max(bands, key=lambda band: (band[1] - band[0], -band[2]))
    left, right = _sides(rows[start:stop], x)
    for part in (rows[:start], by_height(left), by_height(right), rows[stop:]):
        yield from regions(part, rules, depth + 1)


def _gutters(rows: list[Row]) -> list[float]:
    """Just left of where several lines start that have other text to their left."""
    margin = min((row[0].left for row in rows), default=0)
    starts = Counter(
        round(cell.left / 3) for row in rows for cell in row if _words(cell) > 1 and cell.left > margin + 60
    )
    return [3 * start - 2.5 for start, count in starts.most_common(_CANDIDATES) if count > 1]


def _bands(rows: list[Row], x: float, rules: Sequence[Box]) -> Iterator[tuple[int, int]]:
    """The runs of rows that are two columns of prose, one on either side of `x`."""
    for is_clear, run in groupby(range(len(rows)), lambda at: not any(cell.left < x < cell.right for cell in rows[at])):
        indexes = list(run)
        if not is_clear or len(indexes) < 2:
            continue
        # A table or a title may stand above or below the columns, with a gap of its own at `x`.
        cuts = [at for at in indexes[1:] if gap_below(rows, at - 1) > 1.9]
        chunks = list(pairwise([indexes[0], *cuts, indexes[-1] + 1]))
        while len(chunks) > 1 and _is_table(rows[slice(*chunks[0])], x):
            del chunks[0]
        while len(chunks) > 1 and _is_table(rows[slice(*chunks[-1])], x):
            del chunks[-1]
        if _are_columns(rows[chunks[0][0] : chunks[-1][1]], x, rules):
            yield chunks[0][0], chunks[-1][1]
        else:
            yield from _drawn_as_columns(rows, indexes, x, rules)


def _drawn_as_columns(rows: list[Row], indexes: list[int], x: float, rules: Sequence[Box]) -> Iterator[tuple[int, int]]:
    """The runs of rows down which the drawing went on the left before it jumped back up to the right."""
    drawn = sorted((cell.order, at, cell.left >= x) for at in indexes for cell in rows[at])
    for (_, bottom, was_right), (_, top, is_right) in pairwise(drawn):
        if is_right and not was_right and bottom - top >= _TALL:
            first, last = rows[top][0], rows[bottom][0]
            crossing = [rule.top for rule in rules if rule.left < x - 3 < rule.right]
            is_boxed = any(0 < first.baseline - y < 2 * first.size for y in crossing) and any(
                0 < y - last.baseline < 1.5 * last.size for y in crossing
            )
            if not is_boxed and _are_columns(rows[top : bottom + 1], x, rules):
                yield top, bottom + 1


def _is_table(rows: list[Row], x: float) -> bool:
    left, right = _sides(rows, x)
    return bool(left and right) and max(map(_prose_share, (left, right))) < 0.5 and _turns(left, right) >= len(rows)


def _are_columns(rows: list[Row], x: float, rules: Sequence[Box]) -> bool:
    left, right = _sides(rows, x)
    if min(sum(_words(cell) > 1 for cell in side) for side in (left, right)) < 2:
        return False
    if all(cell.fixed for cell in (*left, *right)) and _turns(left, right) > 2:  # A program and its comments.
        return False
    top, bottom = rows[0][0].baseline, rows[-1][0].baseline
    if len({round(rule.top) for rule in rules if rule.left < x - 3 < rule.right and top < rule.top < bottom}) > 1:
        return False
    shares, turns = sorted(map(_prose_share, (left, right))), _turns(left, right)
    widths = sorted(max(cell.right for cell in side) - min(cell.left for cell in side) for side in (left, right))
    ends = ((row[0], row[-1]) for row in rows)
    side_by_side = sum(a.left < x <= b.left and abs(a.baseline - b.baseline) < 0.5 for a, b in ends)
    runs_on = all(sum(cell.text[0].islower() for cell in side) > len(side) / 4 for side in (left, right))
    if turns <= 4 and (
        (runs_on and len(rows) >= _TALL) or (shares[0] > 0.3 and side_by_side < 0.6 * min(len(left), len(right)))
    ):
        return True
    if turns <= 2:  # One side was drawn and then the other, as columns are.
        return (
            (runs_on and len(rows) > 2)
            or shares[0] > 0.4
            or (shares[1] > 0.6 and len(rows) > 3 and widths[0] > 0.2 * widths[1])
        )
    # A table is drawn cell by cell. Columns that are drawn line by line are alike, and have sentences that run on.
    by_line = turns >= 1.6 * min(len(left), len(right))
    is_even = median(cell.right - cell.left for cell in left) > 0.5 * (x - min(cell.left for cell in left))
    is_unending = all(sum(cell.text[-1] in ".?!。" for cell in side) < len(side) / 2 for side in (left, right))
    is_prose = shares[0] > 0.6 and (runs_on or (is_unending and len(rows) > _TALL))
    return by_line and is_even and is_prose and widths[0] > 0.45 * widths[1]


def _sides(rows: list[Row], x: float) -> tuple[list[Span], list[Span]]:
    cells = [cell for row in rows for cell in row]
    return [cell for cell in cells if cell.left < x], [cell for cell in cells if cell.left >= x]


def _turns(left: list[Span], right: list[Span]) -> int:
    """How often the drawing went from one side to the other."""
    sides = [side for _, side in sorted([(cell.order, 0) for cell in left] + [(cell.order, 1) for cell in right])]
    return sum(one != other for one, other in pairwise(sides))


def _prose_share(cells: list[Span]) -> float:
    return sum(len(cell.text) for cell in cells if _words(cell) > 3) / sum(
        len(cell.text) + 8 * (_words(cell) <= 3) for cell in cells
    )


def _words(cell: Span) -> float:
    """In scripts without spaces, two characters count as a word."""
    return len(cell.text) / 2 if cell.text[0] >= "\u3000" else cell.text.count(" ") + 1
