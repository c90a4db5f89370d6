"""Table rows as lines that carry their header, so that any one row makes sense alone."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, zip_longest

from memory_rag.text.outline import shortened

Row = Sequence[str]

_LOOKAHEAD = 50
_MAX_LABEL_CHARS = 120
_MAX_HEADER_CELL_CHARS = 300  # Surveys have whole questions for headers.
_NUMBER = re.compile(r"[-+−(]?[$€£¥]? ?[-−]?[.,]?\d[\d\s.,:/'’TZ+-]*+(?:[eE][-+]?\d+)?[%$€£¥)]?")
_ADDRESS = re.compile(r"https?://\S+|[^@\s]++@\S+")
_PERIOD = re.compile(r"(?:19|20)\d\d(?:[-/]\d\d){0,2}")


def row_lines(rows: Iterable[Row], header_rows: int | None = None) -> Iterator[str]:
    """One line for each row, such as "Name: Aster | Price: 40"; an empty one for an empty row.

    Without `header_rows` the header is looked for, below any titles, and again after each empty row.
    """
    cleaned = ([" ".join(cell.split()) for cell in row] for row in rows)
    head = list(islice(cleaned, _LOOKAHEAD))
    first, stop = _find_header(head) if header_rows is None else (0, header_rows)
    yield from map(_unlabelled, head[:stop])
    header = _labels(head[first:stop])
    last: Row = []
    after_gap = False
    for row in chain(head[stop:], cleaned):
        if header_rows is None and after_gap and _starts_another_table(row, last):
            header = _labels([row])
            yield _unlabelled(row)
        elif header and _filled(row) == 1 and after_gap:
            yield _unlabelled(row)  # The next table's title, or a note below this one.
        else:
            yield _labelled(row, header)
        if _filled(row) > 1:
            last, after_gap = row, False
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
        if _filled(row) < 2 or (_filled(row) < usual and below and _is_preamble(row, below[0], usual)):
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


def _starts_another_table(row: Row, last: Row) -> bool:
    """Words only, with some where the table above had a number."""
    if _filled(row) < 2 or any(_is_value(cell) or len(cell) > _MAX_LABEL_CHARS for cell in row):
        return False
    under_numbers = [cell for cell, above in zip_longest(row, last, fillvalue="") if _is_value(above)]
    return any(len(cell) > 3 for cell in under_numbers) or (bool(under_numbers) and _filled(row) != _filled(last))


def _is_value(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell) or _ADDRESS.fullmatch(cell))


def _filled(row: Row) -> int:
    return len(row) - row.count("")


def _labels(header_rows: Sequence[Row]) -> list[str]:
    columns = zip_longest(*header_rows, fillvalue="")
    return [shortened(" ".join(dict.fromkeys(column)), _MAX_LABEL_CHARS).rstrip(":") for column in columns]


def _labelled(row: Row, header: Row) -> str:
    labels = chain(header, [""] * (len(row) - len(header)))
    return " | ".join(f"{label}: {cell}" if label else cell for cell, label in zip(row, labels, strict=False) if cell)


def _unlabelled(row: Row) -> str:
    return " | ".join(dict.fromkeys(filter(None, row)))
