"""CSV and its relatives, with each row on the line where it starts in the file."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice, tee

from memory_rag.ingest.readers.limits import MAX_COLUMNS, check_limit, check_text_length
from memory_rag.text.layout import Document, Layout
from memory_rag.text.tables import row_lines

_DELIMITERS = "\t;,|"  # In a tie the earlier wins: semicolon files have commas in their numbers.
_EXCEL_HINT = re.compile(r'\A"?sep=(.)"?[,;\t]*(?=\n)', re.I)
_SAMPLE_CHARS = 200_000
_SAMPLE_ROWS = 100


def read_delimited(text: str, extension: str) -> Document:
    rows, originals = tee(_rows(_EXCEL_HINT.sub("", text), delimiter_of(text, extension)))
    lines, length = [], 0
    for line, cells in zip(row_lines(rows, is_sheet=True), originals, strict=True):
        check_limit(len(cells), MAX_COLUMNS, "columns")
        lines.append(line + "\n" * "".join(cells).count("\n"))  # Later rows stay on their lines.
        length += len(lines[-1]) + 1
        check_text_length(length)
    return Document("\n".join(lines), Layout(has_lines=True))


def delimiter_of(text: str, extension: str) -> str:
    """The one that Excel's hint names, or that cuts the largest share of the rows into the same number of cells."""
    if hint := _EXCEL_HINT.match(text):
        return hint[1]
    sample = text[:_SAMPLE_CHARS]

    def evenness(delimiter: str) -> tuple[float, bool]:
        widths = Counter(map(len, islice(_rows(sample, delimiter), _SAMPLE_ROWS)))
        rows = max((count for width, count in widths.items() if width > 1), default=0)
        # A few commas in a list of names do not make it a table.
        is_table = rows * 3 >= widths[1] or (delimiter == "\t" and extension != "csv")
        return (rows / widths.total() if rows and is_table else 0), delimiter in sample.partition("\n")[0]

    scores = {delimiter: evenness(delimiter) for delimiter in _DELIMITERS}
    best = max(scores, key=scores.__getitem__)
    return best if scores[best][0] else "\t"


def _rows(text: str, delimiter: str) -> Iterator[list[str]]:
    """The rows, each cut off just past the limit on columns.

    The csv module will not do: its limit on a cell's size is global, and one stray quote swallows the rest of a file.
    """
    mark = re.escape(delimiter)
    cell = re.compile(rf' *+"((?:[^"]++|"")*+)" *+(?={mark}|\n|\Z)|([^{mark}\n]*+)')
    position = 0
    while position < len(text):
        end = text.find("\n", position)
        end = len(text) if end < 0 else end
        line = text[position:end]
        if '"' in line:
            row, end = _quoted_row(text, position, cell)
        else:
            row = line.split(delimiter, MAX_COLUMNS)
        yield row if any(row) and not re.fullmatch(r"```\w*", line) else []  # A chat puts a fence around a table.
        position = end + 1


def _quoted_row(text: str, position: int, cell: re.Pattern[str]) -> tuple[list[str], int]:
    """The row at `position`, and where it ends."""
    row: list[str] = []
    while len(row) <= MAX_COLUMNS and (match := cell.match(text, position)):
        row.append(match[2] if match[1] is None else match[1].replace('""', '"'))
        position = match.end() + 1
        if text[match.end() : position] in ("\n", ""):
            break
    return row, position - 1
