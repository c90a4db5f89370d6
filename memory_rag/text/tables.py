"""Table rows as lines that carry their header, so that any one row makes sense alone."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, pairwise, zip_longest
from statistics import median

from memory_rag.text.layout import shortened

Row = Sequence[str]

MERGED = "\ufddf"
"""Stands in a cell that is merged with the one on its left."""

_LOOKAHEAD = 50
_MAX_HEADER_ROWS = 4
_MAX_LABEL_CHARS = 120
_MAX_HEADER_CELL_CHARS = 300  # Surveys have whole questions for headers.
_NUMBER = re.compile(r"[-+−(]?[$€£¥]? ?[-−]?[.,]?\d[\d\s.,:/'’TZ+-]*+(?:[eE][-+]?\d+)?[%$€£¥)]?")
_ADDRESS = re.compile(r"https?://\S+|[^@\s]++@\S+")
_PLACEHOLDERS = {"-", "–", "—", "?", "na", "n/a", "#n/a", "nan", "null", "none", "unknown", "pending", "tbd", "free"}
PERIOD = re.compile(r"(?:19|20)\d\d(?:[-/]\d\d){0,2}")
_SENTENCE_ENDS = tuple(".?!。？！")


def row_lines(rows: Iterable[Row], header_rows: int | None = None) -> Iterator[str]:
    """One line for each row, such as "Name: Aster | Price: 40"; an empty one for an empty row.

    Without `header_rows` the header is looked for, below any titles, and again after each empty row.
    """
    cleaned = ([" ".join(cell.split()) for cell in row] for row in rows)
    head = list(islice(cleaned, _LOOKAHEAD))
    first, stop = _find_header(head) if header_rows is None else (0, header_rows)
    if header_rows == 1 and head and _is_sentences(head[0], head[1:]):  # Programs mark a first row by default.
        stop = 0
    stop = _below_subheaders(head, first, stop)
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
        elif not _filled(row):
            after_gap = True


def _find_header(rows: list[list[str]]) -> tuple[int, int]:
    """The range of rows that is the header; an empty range if the table starts with data."""
    widths = Counter(width for row in rows if (width := _filled(row)) > 1)
    if not widths:
        return 0, 0
    usual = max(widths, key=lambda width: (widths[width], width))
    for index, row in enumerate(rows):
        below = [other for other in rows[index + 1 :] if any(other)]
        if _has_subheader(row, rows[index + 1 :]):
            return index, index + 1
        blank_corner = len(row) >= usual == 2 and not row[0] and bool(row[1]) and bool(below and below[0][0])
        is_short = _filled(row) < 2 or (_filled(row) < usual and below and _is_preamble(row, below[0], usual))
        if is_short and not (blank_corner and is_value(below[0][-1])):
            continue
        return (index, index + 1) if below and _is_header(row, below) else (0, 0)
    return 0, 0


def _below_subheaders(rows: list[list[str]], first: int, stop: int) -> int:
    while first < stop < min(first + _MAX_HEADER_ROWS, len(rows)) and _has_subheader(rows[stop - 1], rows[stop:]):
        stop += 1
    return stop


def _has_subheader(row: Row, below: list[list[str]]) -> bool:
    """Whether `row` names groups of columns, as in "Region, 2023, , 2024,", and the next names the columns in each."""
    if len(below) < 2 or _filled(below[0]) < 2 or not (_is_labels(row) and _is_labels(below[0])):
        return False
    under = below[0]
    top = [*row, *[""] * (len(under) - len(row))]
    grouped = [
        column
        for column in range(2, len(under))
        if top[column] in ("", MERGED, top[column - 1]) and any(top[1:column]) and under[column] and under[column - 1]
    ]
    if not grouped or (_filled(row) == 1 and top[0]):  # The second is a title.
        return False
    shares_corner = under[0] in ("", top[0]) or not top[0]
    if MERGED in top:
        names_each = all(under[at] and under[at] != under[at - 1] for at in range(2, len(under)) if top[at] == MERGED)
        is_like_data = under[0] not in ("", top[0]) and any(
            cell in other[1:] for other in below[1:] for cell in under[1:] if cell
        )
        return names_each and not is_like_data and (shares_corner or any(map(is_value, below[1])))
    # Where no merge is recorded, as in CSV, a gap in the header may be just that: numbers must follow the labels.
    has_values = any(is_value(other[column]) for other in below[1:3] for column in grouped if column < len(other))
    heads_values = any(is_value(cell) for cell in below[1][1:]) and _PLACEHOLDERS.isdisjoint(map(str.lower, under))
    return (
        has_values
        if shares_corner
        else heads_values and not (any(map(is_value, under)) or _is_preamble(row, under, _filled(under)))
    )


def _is_labels(row: Row) -> bool:
    return all(PERIOD.fullmatch(cell) or not is_value(cell) for cell in row)


def _is_preamble(row: Row, following: Row, usual: int) -> bool:
    """Whether a short row is a note such as "Exported, 2024-05-03" and not a header with some cells missing."""
    if _filled(row) * 2 <= usual or any(map(is_value, row)):
        return True
    return bool(row[0]) and _filled(following) >= usual and row[0].endswith(":")


def _is_header(row: Row, below: list[list[str]]) -> bool:
    if any(len(cell) > _MAX_HEADER_CELL_CHARS for cell in row):
        return False
    values = [cell for cell in row if is_value(cell)]
    if values:  # Only years or dates can head columns, and then the next row does not have them too.
        periods_below = sum(bool(PERIOD.fullmatch(cell)) for cell in below[0])
        return all(map(PERIOD.fullmatch, values)) and len(values) > 1 and periods_below < len(values)
    others = [other for other in below if other != row]  # Long exports repeat their header.
    columns = [[other[at] for other in others if at < len(other) and other[at]] for at in range(len(row))]
    filled = [(cell, column) for cell, column in zip(row, columns, strict=True) if cell not in ("", MERGED) and column]
    if _is_sentences(row, others) or any(cell in column or _is_code_like(cell, column) for cell, column in filled):
        return False
    # Labels are short, or, as a survey's questions, much longer than the answers.
    return not filled or not all(
        len(cell.split()) > 3 and 0.4 < len(cell) / median(map(len, column)) < 2.5 for cell, column in filled
    )


def _is_sentences(row: Row, below: list[list[str]]) -> bool:
    """Whether `row` has a sentence that ends as most of those below it do."""
    return any(
        2 * sum(other[at].endswith(cell[-1]) for other in below if at < len(other)) > len(below)
        for at, cell in enumerate(row)
        if cell.endswith(_SENTENCE_ENDS) and (len(cell.split()) > 2 or not cell[-1].isascii())
    )


def _is_code_like(cell: str, column: list[str]) -> bool:
    """Whether `cell` differs from all below it only in its digits, as K-100 does from K-25."""
    return any(map(str.isdigit, cell)) and all(_form(other) == _form(cell) for other in column)


def _form(cell: str) -> str:
    return re.sub(r"\d+", "9", cell)


def _starts_another_table(last: Row, row: Row, following: Row) -> bool:
    """Words only, above a row with numbers, where the table before had numbers or other columns."""
    if _filled(row) < 2 or any(map(is_value, row)) or not any(map(is_value, following)):
        return False
    if any(len(cell) > _MAX_LABEL_CHARS or cell.lower() in _PLACEHOLDERS for cell in row):
        return False
    if any(under and not cell for cell, under in zip_longest(row, following, fillvalue="")):
        return False
    return _filled(row) != _filled(last) or any(map(is_value, last))


def is_value(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell) or _ADDRESS.fullmatch(cell) or cell.startswith("="))


def _filled(row: Row) -> int:
    return len(row) - row.count("") - row.count(MERGED)


def _labels(header_rows: Sequence[Row]) -> list[str]:
    width = max(map(len, header_rows), default=0)
    spread = [_spread([*row, *[""] * (width - len(row))], below) for row, below in pairwise([*header_rows, []])]
    columns = zip(*spread, strict=True)
    return [shortened(" ".join(dict.fromkeys(column)), _MAX_LABEL_CHARS).rstrip(":") for column in columns]


def _spread(row: list[str], below: Row) -> list[str]:
    """A header row with the name of each group of columns above all of them."""
    names_groups = MERGED not in row and _filled(below) > 1 and _filled(row[1:]) * 2 <= len(row) - 1
    starts = [column for column, cell in enumerate(row) if column and cell]
    end = starts[-1] + max((b - a for a, b in pairwise(starts)), default=len(row)) if starts else 0
    for column in range(len(row)):
        if row[column] == MERGED or (names_groups and 1 < column < end and not row[column]):
            row[column] = row[column - 1] if column else ""
    return row


def labelled(row: Row, header: Row) -> str:
    """A merged cell stands under each of its labels, unless it starts the row, as "Total" does."""
    labels = chain(header, [""] * (len(row) - len(header)))
    pairs = zip(labels, row, strict=False)
    return " | ".join(
        f"{label}: {cell}" if label else cell for label, cell in (_unmerged(pairs) if MERGED in row else pairs) if cell
    )


def _unmerged(pairs: Iterable[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    last_label = repeated = ""
    for column, (label, cell) in enumerate(pairs):
        if cell != MERGED:
            repeated = cell if column and len(cell) <= _MAX_LABEL_CHARS else ""
            yield label, cell
        elif label and label != last_label:
            yield label, repeated
        last_label = label


def heads(line: str, following: str) -> bool:
    """Whether `line` is a header that `row_lines` wrote: the row below it starts with its first label."""
    return following.startswith(f"{line.partition(' | ')[0]}: ")


def markdown_cells(line: str) -> list[str]:
    return [cell.strip() for cell in line.strip().strip("|").split("|")]


def _heading_line(row: Row) -> str:
    """A title or header, with each merged cell once."""
    return " | ".join(cell for cell in row if cell not in ("", MERGED))
