"""Which rows of a table are its header, decided in the same way for every format.

A reader gives rows of cells, with what the file shows of them: `MERGED` and `STRONG`. A wrong label is worse than none,
so a table whose header is in doubt has none.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import pairwise, zip_longest
from statistics import median

Row = Sequence[str]

MERGED = "\ufddf"
"""Stands in a cell that is merged with the one on its left."""
STRONG = "\ufdde"
"""Starts a cell that is bold, or that the file marks as a header cell."""
LOOKAHEAD = 50
"""The rows that `find_header` needs."""
PERIOD = re.compile(r"(?:19|20)\d\d(?:[-/]\d\d){0,2}")

_DATE = re.compile(rf"{PERIOD.pattern}(?: ?- ?\d{{4}})?|\d\d?[-./]\d\d?[-./](?:19|20)?\d\d|\d\d/\d\d")
_MAX_COLUMNS = 200  # More tell nothing new, and take long.
_MAX_HEADER_ROWS = 8
_MAX_TITLE_BLOCK_ROWS = 8
_MAX_HEADER_CELL_CHARS = 300  # Surveys have whole questions for headers.
_NUMBER = re.compile(r"[-+−–(]?[$€£¥]? ?[-−(]?[.,]?\d[\d\s.,:/'’TZ+-]*+(?:[eE][-+]?\d+)?[%$€£¥)]{0,2}")
_QUANTITY = re.compile(r"[<>~≤≥$€£¥]* ?\d")
_ADDRESS = re.compile(r"https?://\S+|[^@\s]++@\S+")
_PLACEHOLDERS = {"-", "–", "—", "?", "na", "n/a", "#n/a", "nan", "null", "none", "unknown", "pending", "tbd", "free"}
_SENTENCE_ENDS = tuple(".?!。？！")


def find_header(rows: Sequence[Row], *, is_sheet: bool = False) -> range:
    """The rows that are the header, below any title block. The range is empty if there is no clear one.

    In a sheet or a CSV file two columns of words usually have a header. In a document they are names and values.
    """
    top = _Top([row[:_MAX_COLUMNS] for row in rows[:LOOKAHEAD]])
    candidates = top.candidates()
    first = header = next(candidates, range(0))
    for later in candidates:
        if top.has_body(first, later):
            break
        if top.evidence(first, later) > 1:
            first = header = later
        elif top.is_rival(first, later):
            header = range(0)
    return header if header and top.is_header(header, is_sheet) else range(0)


class _Top:
    """A table's first rows, all of one length."""

    def __init__(self, rows: Sequence[Row]) -> None:
        width = max(map(len, rows), default=0)
        self._rows = [[*cleaned(row), *[""] * (width - len(row))] for row in rows]
        marks = list(map(_marks, rows))
        self._figures = cache(lambda start: _figure_columns(self._below(start)))
        is_telling = not all(map(all, marks))
        self._strong = [is_telling and bool(row) and all(row[1:] if len(row) > 2 else row) for row in marks]
        # Names with their values beside them: "Site:, East depot".
        self._keyed = [
            filled(row) > 1 and ((mark[0] and not mark[1]) or (row[0].endswith(":") and not row[1].endswith(":")))
            for row, mark in zip(self._rows, marks, strict=True)
        ]

    def candidates(self) -> Iterator[range]:
        """Each row that is too full for a title or a note, with the rows that go on with its labels."""
        widths = Counter(width for row in self._rows if (width := filled(row)) > 1)
        usual, stop = max(widths, key=lambda width: (widths[width], width), default=0), 0
        for at, row in enumerate(self._rows if widths else ()):
            if at >= stop and any(row) and (below := self._below(at + 1)):
                heads_second = usual == 2 and not row[0] and row[1] and below[0][0] and is_value(below[0][1])
                is_short = filled(row) < 2 or (filled(row) < usual and _is_note(row, below[0], usual))
                heads_all = self._strong[at] and not row[0] and set(row[2:]) == {MERGED}
                if heads_second or heads_all or not is_short or self._names_groups(at):
                    stop = at + 1
                    while stop - at < _MAX_HEADER_ROWS and (self._names_groups(stop - 1) or self._is_stacked(stop - 1)):
                        stop += 1
                    yield range(at, stop)

    def has_body(self, first: range, later: range) -> bool:
        """Whether the rows from `first` to `later` are a table of their own, and not a title block."""
        own = self._between(first, later)
        is_closed = self._strong[first.start] and self._follows_gap(later)
        if len(own) >= _MAX_TITLE_BLOCK_ROWS:
            return True
        if not own or self._keyed[first.start] or (self._is_wider(first, later) and not is_closed):
            return False
        figures = _figure_columns(own)
        has_figures = bool(figures) and (len(own) > 1 or {*figures} <= {*self._figures(later.stop)})
        return self._strong[first.start] or has_figures

    def is_rival(self, first: range, later: range) -> bool:
        """Whether `later` could be the header as well as `first`."""
        own, row = self._between(first, later), self._rows[later.start]
        is_cased_alike = len({cell[0].islower() for cell in row if cell[:1].isalpha()}) == 1
        if not (is_cased_alike and self.evidence(first, later)) or not all(map(_is_labels, own)):
            return False
        could_be_pairs = filled(row) % 2 == 0 and 0 < len(own) < min(4, len(self._below(later.stop)))
        return self.figures_named(later) + bool(own) > 1 or (could_be_pairs and self._follows_gap(later))

    def evidence(self, first: range, later: range) -> int:
        """How many signs there are that `later` is the header, and what stands above it a title block."""
        is_second = len(self._below(first.start)) - len(self._below(later.start)) == 1
        if not self._has_labels(later[-1]) or self._is_like_data(later[-1]):
            return 0
        if self._figures(later.stop) not in ([], [0]) and not self.figures_named(later):
            return 0
        return (
            self._strong[later.start] * (2 if is_second else 1)
            + self._follows_gap(later)
            + bool(self.figures_named(later))
            + self._is_wider(first, later)
            + (self._keyed[first.start] and not self._keyed[later.start])
        )

    def figures_named(self, header: range) -> int:
        """How many different names `header` gives to the columns of figures below it; 0 unless it names them all."""
        names = [
            " ".join(self._rows[at][column] for at in header).strip()
            for column in self._figures(header.stop)
            if column or self._rows[header[-1]][0]
        ]
        is_named = all(names) and self._has_labels(header[-1]) and not self._is_like_data(header[-1])
        return len(set(names)) if is_named else 0

    def is_header(self, header: range, is_sheet: bool) -> bool:
        row, below = self._rows[header.start], self._below(header.stop)
        if any(len(cell) > _MAX_HEADER_CELL_CHARS for cell in row) or _is_sentences(row, below):
            return False
        if len(header) > 1:
            return True
        if self._strong[header.start]:  # A total is bold too, but then so are other rows with figures.
            return self._has_labels(header.start) or (not any(self._strong[header.stop :]) and _is_scale(row, below))
        is_short = filled(row) < 3 and any(column and not row[column] for column in self._figures(header.stop))
        if is_short or (self._keyed[header.start] and self.figures_named(header) < 2):
            return False
        if len(row) == 2 and row[0] and not is_sheet:
            is_list = len(below) > 1 and all(_is_figure(other[1]) for other in below if other[1])
            return is_list and bool(self.figures_named(header))
        return _looks_like_labels(row, below, bool(self.figures_named(header)))

    def _below(self, start: int) -> list[list[str]]:
        return [row for row in self._rows[start:] if any(row)]

    def _between(self, first: range, later: range) -> list[list[str]]:
        return [row for row in self._rows[first.stop : later.start] if filled(row) > 1]

    def _follows_gap(self, header: range) -> bool:
        """In a double-spaced file a gap means nothing."""
        return not any(self._rows[header.start - 1]) and any(self._rows[header.stop])

    def _has_labels(self, at: int) -> bool:
        """A row that is set apart may have a few labels that look like values, such as "21/20"."""
        row = self._rows[at]
        values = sum(not _is_labels([cell]) for cell in row)
        return not values or (self._strong[at] and 2 * values < filled(row) - 1)

    def _is_wider(self, first: range, later: range) -> bool:
        """Whether `later` names a column, other than the first, that is empty in the rows from `first` on."""
        above = self._rows[first.start : later.start]
        return any(
            name
            and name != MERGED
            and all(not row[column] or row[1 : column + 1] == [MERGED] * column for row in above)
            for column, name in enumerate(self._rows[later[-1]])
            if column and _is_labels(self._rows[later[-1]])
        )

    def _is_like_data(self, at: int) -> bool:
        """Whether a row has a quantity, a word that only stands for one, or a cell that recurs in its column."""
        row = self._rows[at]
        others = [other for other in self._below(at + 1) if other != row]  # Long exports repeat their header.
        figures = self._figures(at + 1)
        # Several words above figures say more than a remark that every row has.
        telling = figures if len({row[column] for column in figures} - {""}) > 1 else range(len(row))
        return not self._strong[at] and any(
            cell.lower() in _PLACEHOLDERS
            or (_QUANTITY.match(cell) and not _DATE.match(cell))
            or (cell and cell != MERGED and any(other[column] == cell for other in others))
            for column, cell in enumerate(row)
            if column in telling
        )

    def _pair(self, at: int) -> tuple[Row, Row, list[list[str]]] | None:
        """A row, the next, and those below, if the two could be rows of one header."""
        below = self._below(at + 2)
        if not below or self._keyed[at] or not any(under := self._rows[at + 1]):
            return None
        top = self._rows[at]
        is_plainer = self._strong[at] and not self._strong[at + 1] and under[0] not in ("", top[0])
        has_labels = self._has_labels(at + 1) or (self._strong[at + 1] and MERGED in top)
        return (top, under, below) if _is_labels(top) and has_labels and not is_plainer else None

    def _names_groups(self, at: int) -> bool:
        """Whether a row names groups of columns, as in "Region, 2023, , 2024,", and the next the columns in each."""
        if not (pair := self._pair(at)):
            return False
        top, under, _ = pair
        joined = [n for n in range(2, len(top)) if top[n] in ("", MERGED, top[n - 1]) and any(top[1:n])]
        grouped = [n for n in joined if under[n] and under[n - 1]]
        figures = self._figures(at + 2)
        # A banner runs across the rows' own labels and their figures alike.
        if not grouped or (top[0] and (filled(top) == 1 or (top[1] == MERGED and figures[:1] == [1]))):
            return False
        alone = [n for n in range(1, len(top)) if not {n, n + 1} & {*joined} and MERGED not in top[n : n + 2]]
        if any(top[n] and under[n] not in ("", top[n]) for n in alone):
            return False
        shares_corner = under[0] in ("", top[0]) or not top[0]
        if not shares_corner and (not figures or self._is_like_data(at + 1)):
            return self._strong[at + 1] and MERGED in top
        if MERGED in top:
            return all(under[n] and under[n] != under[n - 1] for n in joined if top[n] == MERGED)
        # Where no merge is recorded, as in CSV, a gap in the header may be just that: figures must follow the labels.
        if shares_corner:
            return bool({*grouped, *(n - 1 for n in grouped)} & {*figures})
        return not (any(map(is_value, under)) or _is_note(top, under, filled(under)))

    def _is_stacked(self, at: int) -> bool:
        """Whether the next row ends the labels that a row begins: "Opening" above "balance"."""
        if not (pair := self._pair(at)) or self._is_like_data(at + 1):
            return False
        top, under, below = pair
        figures = self._figures(at + 2)
        names = [under[column] for column in figures if under[column]]
        is_covered = all(upper not in ("", MERGED) for upper, lower in zip(top[1:], under[1:], strict=True) if lower)
        if self._strong[at + 1]:
            goes_on = under[0] in ("", top[0]) or _goes_on(under[0], top[0])
            return self._strong[at] and (goes_on or (is_covered and filled(under) > 1))
        if not names:
            return False
        if all(name[0] in "([" for name in names) or (under[0] and _goes_on(under[0], below[-1][0])):
            return True
        if under[0] in ("", top[0]):
            return (is_covered or not top[0]) and (len(names) > 1 or len(names) == filled(under[1:]))
        # Data seldom has different words in so many columns of figures, and only labels in two rows may repeat.
        repeats = len(set(names)) < len(names) or len(set(top)) < len(top)
        return is_covered and len(names) + repeats > 3 and len(set(names)) > 1 and any(map(is_value, below[0]))


def _marks(row: Row) -> list[bool]:
    """Whether each filled cell is `STRONG`. A sheet does not tell that of a number, so years go with their row."""
    cells = [(cell, text) for cell, text in zip(row, cleaned(row), strict=True) if text not in ("", MERGED)]
    years = [text for _, text in cells if text.isdecimal() and PERIOD.fullmatch(text)]
    is_set_apart = len(years) > 1 and STRONG in "".join(row)
    return [STRONG in cell or (is_set_apart and text in years) for cell, text in cells]


def _goes_on(cell: str, other: str) -> bool:
    """Whether `cell` reads as the end of a label, unlike the `other` cell of its column."""
    return (cell[0] in "([" and other[:1] != cell[0]) or (cell[0].islower() and not other[:1].islower())


def _figure_columns(rows: Sequence[Row]) -> list[int]:
    """The columns that hold more figures than words."""
    columns = ([cell for cell in column if cell not in ("", MERGED)] for column in zip(*rows, strict=True))
    return [at for at, cells in enumerate(columns) if 2 * sum(map(_is_figure, cells)) > len(cells)]


def _is_figure(cell: str) -> bool:
    return is_value(cell) or cell.lower() in _PLACEHOLDERS


def _is_labels(row: Row) -> bool:
    return all(_DATE.fullmatch(cell) or not is_value(cell) for cell in row)


def _is_note(row: Row, following: Row, usual: int) -> bool:
    """Whether a short row is a note such as "Exported, 2024-05-03" and not a header with some cells missing."""
    if filled(row) * 2 <= usual or not _is_labels(row) or sum(map(is_value, row)) == 1:
        return True
    return filled(following) >= usual and row[0].endswith(":")


def _looks_like_labels(row: Row, below: list[list[str]], names_figures: bool) -> bool:
    """Whether a row that nothing sets apart differs from those below it as a header does."""
    if values := [cell for cell in row if is_value(cell)]:
        # Only years or dates that are close together can head columns, and then the next row does not have them too.
        if not _is_labels(row) or sum(bool(_DATE.fullmatch(cell)) for cell in below[0]) >= len(values):
            return False
        years = sorted(int(year) for cell in values for year in re.findall(r"\d{4}", cell)[:1])
        has_more = len(values) > 1 or not row[0] or (names_figures and len(_figure_columns(below)) > 1)
        return has_more and all(later - year <= 10 for year, later in pairwise(years))
    others = [other for other in below if other != row]
    columns = [[other[at] for other in others if other[at]] for at in range(len(row))]
    pairs = [(cell, column) for cell, column in zip(row, columns, strict=True) if cell not in ("", MERGED) and column]
    if any(cell in column or _is_code_like(cell, column) for cell, column in pairs):
        return False
    if (figures := _figure_columns(below)) and all(
        not row[at] or (_is_figure(row[at]) and not row[at].istitle()) for at in figures if at
    ):
        return figures == [0]  # A row of data that lacks its figures.
    # Labels are short, or, as a survey's questions, much longer than the answers.
    return not pairs or not all(
        len(cell.split()) > 3 and 0.4 < len(cell) / median(map(len, column)) < 2.5 for cell, column in pairs
    )


def _is_scale(row: Row, below: list[list[str]]) -> bool:
    """Whether a row's figures rise, as sizes or ages do, and are no totals of the figures below them."""

    def size(cell: str) -> int:
        return int("".join(filter(str.isdecimal, cell))[:18] or 0)

    figures = {at: size(cell) for at, cell in enumerate(row) if at and is_value(cell)}
    is_total = all(figure >= sum(size(other[at]) for other in below) for at, figure in figures.items())
    return not row[0] or (all(a < b for a, b in pairwise(figures.values())) and not is_total)


def _is_sentences(row: Row, below: list[list[str]]) -> bool:
    """Whether `row` has a sentence that ends as most of those below it do."""
    return any(
        2 * sum(other[at].endswith(cell[-1]) for other in below) > len(below)
        for at, cell in enumerate(row)
        if cell.endswith(_SENTENCE_ENDS) and (len(cell.split()) > 2 or not cell[-1].isascii())
    )


def _is_code_like(cell: str, column: list[str]) -> bool:
    """Whether `cell` has the digits or the punctuation of all below it, as K-100 has of K-25, and 'a', of 'b',."""
    if cell[-1] in ",;":
        return all(other[-1] in ",;" for other in column[:-1] or column)
    return any(map(str.isdigit, cell)) and all(_form(other) == _form(cell) for other in column)


def _form(cell: str) -> str:
    return re.sub(r"\d+", "9", cell)


def starts_another_table(last: Row, row: Row, following: Row) -> bool:
    """Words only, above a row with numbers, where the table before had numbers or other columns."""
    if filled(row) < 2 or any(map(is_value, row)) or not any(map(is_value, following)):
        return False
    if any(len(cell) > _MAX_HEADER_CELL_CHARS or cell.lower() in _PLACEHOLDERS for cell in row):
        return False
    if any(under and not cell for cell, under in zip_longest(row, following, fillvalue="")):
        return False
    return filled(row) != filled(last) or any(map(is_value, last))


def is_value(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell) or _ADDRESS.fullmatch(cell) or cell.startswith("="))


def filled(row: Row) -> int:
    return len(row) - row.count("") - row.count(MERGED)


def cleaned(row: Row) -> list[str]:
    return [" ".join(cell.replace(STRONG, "").split()) for cell in row]
