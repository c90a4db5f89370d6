"""Table rows as lines that carry their header, so that any one row makes sense alone."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, pairwise, zip_longest

from memory_rag.text.layout import shortened

Row = Sequence[str]

_LOOKAHEAD = 50
_MAX_LABEL_CHARS = 120
_MAX_HEADER_CELL_CHARS = 300  # Surveys have whole questions for headers.
_NUMBER = re.compile(r"[-+−(]?[$€£¥]? ?[-−]?[.,]?\d[\d\s.,:/'’TZ+-]*+(?:[eE][-+]?\d+)?[%$€£¥)]?")
_ADDRESS = re.compile(r"https?://\S+|[^@\s]++@\S+")
_PLACEHOLDERS = {"-", "–", "—", "?", "na", "n/a", "#n/a", "nan", "null", "none", "unknown", "pending", "tbd", "free"}
_PERIOD = re.compile(r"(?:19|20)\d\d(?:[-/]\d\d){0,2}")


def row_lines(rows: Iterable[Row], header_rows: int | None = None) -> Iterator[str]:
    """One line for each row, such as "Name: Aster | Price: 40"; an empty one for an empty row.

    Without `header_rows` the header is looked for, below any titles, and again after each empty row.
    """
    cleaned = ([" ".join(cell.split()) for cell in row] for row in rows)
    head = list(islice(cleaned, _LOOKAHEAD))
    first, stop = _find_header(head) if header_rows is None else (0, header_rows)
    yield from (labelled(row, []) for row in head[:first])
    yield from map(_heading_line, head[first:stop])
    header = _labels(head[first:stop])
    last: Row = []
    run, after_gap = 0, False  # Rows since the gap before: in a double-spaced file a gap means nothing.
    for row, following in pairwise(chain(head[stop:], cleaned, [[]])):
        if header_rows is None and after_gap and run > 1 and _starts_another_table(last, row, following):
            header = _labels([row])
            yield _heading_line(row)
        else:
            is_title = after_gap and _filled(row) == 1
            yield labelled(row, [] if is_title else header)
        if _filled(row) > 1:
            last, run, after_gap = row, 1 if after_gap else run + 1, False
        elif not any(row):
            after_gap = True


def _find_header(rows: list[list[str]]) -> tuple[int, int]:
    """The range of rows that is the header; an empty range if the table starts with data."""
    widths = Counter(width for row in rows if (width := _filled(row)) > 1)
    if not widths:
        return 0, 0
    usual = max(widths, key=lambda width: (widths[width], width))
    for index, row in enumerate(rows):
        below = [other for other in rows[index + 1 :] if any(other)]
        blank_corner = len(row) >= usual == 2 and not row[0] and bool(row[1]) and bool(below and below[0][0])
        is_short = _filled(row) < 2 or (_filled(row) < usual and below and _is_preamble(row, below[0], usual))
        if is_short and not (blank_corner and _is_value(below[0][-1])):
            continue
        return (index, index + 1) if below and _is_header(row, below) else (0, 0)
    return 0, 0


def _is_preamble(row: Row, following: Row, usual: int) -> bool:
    """Whether a short row is a note such as "Exported, 2024-05-03" and not a header with some cells missing."""
    if _filled(row) * 2 <= usual or any(map(_is_value, row)):
        return True
    return bool(row[0]) and _filled(following) >= usual and row[0].endswith(":")


def _is_header(row: Row, below: list[list[str]]) -> bool:
    if any(len(cell) > _MAX_HEADER_CELL_CHARS for cell in row):
        return False
    values = [cell for cell in row if _is_value(cell)]
    if values:  # Only years or dates can head columns, and then the next row does not have them too.
        periods_below = sum(bool(_PERIOD.fullmatch(cell)) for cell in below[0])
        return all(map(_PERIOD.fullmatch, values)) and len(values) > 1 and periods_below < len(values)
    others = [other for other in below if other != row]  # Long exports repeat their header.
    return not any(cell and cell == under for other in others for cell, under in zip(row, other, strict=False))


def _starts_another_table(last: Row, row: Row, following: Row) -> bool:
    """Words only, above a row with numbers, where the table before had numbers or other columns."""
    if _filled(row) < 2 or any(map(_is_value, row)) or not any(map(_is_value, following)):
        return False
    if any(len(cell) > _MAX_LABEL_CHARS or cell.lower() in _PLACEHOLDERS for cell in row):
        return False
    if any(under and not cell for cell, under in zip_longest(row, following, fillvalue="")):
        return False
    return _filled(row) != _filled(last) or any(map(_is_value, last))


def _is_value(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell) or _ADDRESS.fullmatch(cell))


def _filled(row: Row) -> int:
    return len(row) - row.count("")


def _labels(header_rows: Sequence[Row]) -> list[str]:
    columns = zip_longest(*header_rows, fillvalue="")
    return [shortened(" ".join(dict.fromkeys(column)), _MAX_LABEL_CHARS).rstrip(":") for column in columns]


def labelled(row: Row, header: Row) -> str:
    labels = chain(header, [""] * (len(row) - len(header)))
    return " | ".join(f"{label}: {cell}" if label else cell for cell, label in zip(row, labels, strict=False) if cell)


def heads(line: str, following: str) -> bool:
    """Whether `line` is a header that `row_lines` wrote: the row below it starts with its first label."""
    return following.startswith(f"{line.partition(' | ')[0]}: ")


def markdown_cells(line: str) -> list[str]:
    return [cell.strip() for cell in line.strip().strip("|").split("|")]


def _heading_line(row: Row) -> str:
    """A title or header, with each merged cell once."""
    return " | ".join(dict.fromkeys(filter(None, row)))
