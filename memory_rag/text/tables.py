"""Table rows as lines that carry their header, so that any one row makes sense alone."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, pairwise

from memory_rag.text.headers import LOOKAHEAD, MERGED, Row, cleaned, filled, find_header, starts_another_table
from memory_rag.text.layout import shortened

_MAX_LABEL_CHARS = 120


def row_lines(rows: Iterable[Row], header: range | None = None, *, is_sheet: bool = False) -> Iterator[str]:
    """One line for each row, such as "Name: Aster | Price: 40"; an empty one for an empty row.

    `header` is the result of `find_header`, if the caller has it already. Without it the header is looked for, and
    again after each empty row.
    """
    rows = iter(rows)
    head = list(islice(rows, LOOKAHEAD))
    found = find_header(head, is_sheet=is_sheet) if header is None else header
    header_rows = [cleaned(head[at]) for at in found]
    yield from (labelled(cleaned(row), []) for row in head[: found.start])
    yield from map(_heading_line, header_rows)
    labels = _labels(header_rows)
    last: Row = []
    run, after_gap = 0, False  # Rows since the gap before: in a double-spaced file a gap means nothing.
    for row, following in pairwise(map(cleaned, chain(head[found.stop :], rows, [[]]))):
        if header is None and after_gap and run > 1 and starts_another_table(last, row, following):
            labels = _labels([row])
            yield _heading_line(row)
        else:
            is_title = after_gap and filled(row) == 1
            yield labelled(row, [] if is_title else labels)
        if filled(row) > 1:
            last, run, after_gap = row, 1 if after_gap else run + 1, False
        elif not filled(row):
            after_gap = True


def _labels(header_rows: Sequence[Row]) -> list[str]:
    width = max(map(len, header_rows), default=0)
    spread = [_spread([*row, *[""] * (width - len(row))], below) for row, below in pairwise([*header_rows, []])]
    columns = zip(*spread, strict=True)
    return [shortened(" ".join(dict.fromkeys(column)), _MAX_LABEL_CHARS).rstrip(":") for column in columns]


def _spread(row: list[str], below: Row) -> list[str]:
    """A header row with the name of each group of columns above all of them."""
    names_groups = MERGED not in row and filled(below) > 1 and filled(row[1:]) * 2 <= len(row) - 1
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
