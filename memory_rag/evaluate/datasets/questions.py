"""The user's own questions, in JSONL or in CSV as spreadsheets save it: reading them, and adding one."""

import codecs
import csv
import io
import json
import logging
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from memory_rag.checks import checked_path, storable
from memory_rag.durable import replacing
from memory_rag.errors import InputError
from memory_rag.evaluate.datasets.dataset import Expectation, Question
from memory_rag.evaluate.datasets.files import extension, read_records, read_text
from memory_rag.ingest.readers.delimited import delimiter_of
from memory_rag.ingest.readers.plain import encoding_of

# Where a spreadsheet could see a cell start: it may split at another delimiter than ours, or at a line break.
_FORMULA = re.compile(r"""(?:\A|(?<=[,;\t|\r\n]))(')?(?=['"\s]*[=+\-@＝＋－＠])""")

_JSON = (".jsonl", ".ndjson", ".json")
_SHEETS = (".csv", ".tsv", ".txt")
_HEADINGS = {
    "question": "question query queries",
    "source": "source doc document file filename",
    "phrase": "phrase quote evidence",
    "answer": "answer",
    "category": "category categories",
    "id": "id questionid",
    "user": "user",
    "page": "page pageno pagenumber slide",
    "earlier": "earlier earlierturn history",
    "start": "start",
    "end": "end",
}
_COLUMNS = {heading: column for column, headings in _HEADINGS.items() for heading in headings.split()}
_NO_ANSWER = re.compile(r"\W*(?:none|no[ _-]?answer|unanswerable|not answerable)\W*", re.IGNORECASE)
_NEEDED = 'a column "question", and "source" or "phrase"'

Row = dict[str, list[str]]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Sheet:
    path: Path
    text: str
    delimiter: str
    header: list[str]
    header_line: int
    """The last line of the header, counted from 1."""

    @classmethod
    def find(cls, path: Path, text: str, is_header: Callable[[list[str]], bool]) -> "Sheet | None":
        """The sheet below the first row that is a header, if any is."""
        delimiter = delimiter_of(text, extension(path).lstrip("."))
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        with suppress(csv.Error):
            if header := next(filter(is_header, reader), None):
                return cls(path, text, delimiter, header, reader.line_num)
        return None

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """The rows below the header that hold anything, each with its first line."""
        lines = io.StringIO(self.text).readlines()[self.header_line :]
        unpadded = io.StringIO(self._without_padding("".join(lines)))
        reader = csv.reader(unpadded, delimiter=self.delimiter, skipinitialspace=True, strict=True)
        line = self.header_line + 1
        try:
            for row in reader:
                cells = [_unguarded(cell.strip()) for cell in row]
                if any(cells[len(self.header) :]):
                    raise InputError(
                        f"{self.path}, line {line}: there are more cells than columns. "
                        f"Put quotes around a cell that holds {self.delimiter!r}."
                    )
                if any(cells):
                    yield line, cells
                line = self.header_line + reader.line_num + 1
        except csv.Error as error:
            raise InputError(f"{self.path}, line {line}: a quote is not closed or not doubled ({error}).") from None

    def _without_padding(self, text: str) -> str:
        """People type spaces after a quoted cell, which the csv module refuses."""
        edge = re.escape(self.delimiter) + r"\n"
        return re.sub(rf'(?<![^{edge}])( *"(?:[^"]++|"")*+") *+(?![^{edge}])', r"\1", text)

    def extended(self, columns: Sequence[str], row: Sequence[str]) -> str:
        """The text with more columns in its header, and one more row."""
        lines = self.text.removesuffix("\n").split("\n")
        lines[self.header_line - 1] += "".join(self.delimiter + column for column in columns)
        written = io.StringIO()
        csv.writer(written, delimiter=self.delimiter, lineterminator="\n").writerow(map(_guarded, row))
        return "\n".join([*lines, written.getvalue()])


def encoded_like(original: bytes, text: str) -> bytes:
    """`text` in the encoding and line ends of `original`; in UTF-8 if that cannot hold it."""
    encoding = "utf-8" if original.isascii() and b"\0" not in original else encoding_of(original)
    ending = re.search(r"\r\n|\r|\n", original.decode(encoding, "replace"))
    text = text.replace("\n", ending[0] if ending else "\n")
    try:
        return text.encode(encoding)
    except UnicodeError:
        return text.encode("utf-8-sig")


def _guarded(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return _FORMULA.sub(r"'\1", cell)


def _unguarded(cell: str) -> str:
    return _FORMULA.sub("", cell)


def read_questions(path: Path) -> list[Question]:
    questions: list[Question] = []
    unlabelled: list[str] = []
    for number, (place, row) in enumerate(_json_rows(path) if extension(path) in _JSON else _sheet_rows(path), 1):
        cells = [cell for column in ("source", "phrase", "answer") for cell in row.get(column, ())]
        if cells and all(map(_NO_ANSWER.fullmatch, cells)):
            questions.append(replace(_question(place, row, number), answers=(), expectation=None))
        elif not row.keys() & {"source", "phrase"}:
            unlabelled.append(place)
        else:
            questions.append(_question(place, row, number))
    if not questions:
        raise InputError(f"{path} holds no question with its evidence. It needs {_NEEDED}.")
    if unlabelled:
        log.warning(
            'Rows with no source or phrase are left out: %d, the first at %s. Write "none" where there is no answer.',
            len(unlabelled),
            unlabelled[0],
        )
    return questions


def append_question(
    path: Path, question: str, *, user: str | None = None, source: str | None = None, phrase: str | None = None
) -> None:
    """Add a question to a file, which is made if missing and otherwise keeps its encoding, delimiter and columns."""
    path = checked_path(path).resolve()
    cells = {"question": question, "source": source, "phrase": phrase and " ".join(phrase.split()), "user": user}
    row = {column: storable(value) for column, value in cells.items() if value and value.strip()}
    if "question" not in row or not row.keys() & {"source", "phrase"}:
        raise InputError("A saved case needs a question, and a source or a phrase.")
    if path.suffix.lower() not in (*_SHEETS, ".jsonl", ".ndjson"):
        raise InputError(f"Cannot add a question to {path.name}. Name a .csv or .jsonl file.")
    was = read_text(path) if path.exists() else ""
    original = path.read_bytes() if was.strip() else b""
    if extension(path) in _JSON:
        if was.lstrip().startswith("["):
            raise InputError(f"{path} holds a JSON list. Write it with one question on each line, or name a new file.")
        lines = [*([was.removesuffix("\n")] if original else []), json.dumps(row, ensure_ascii=False), ""]
        data = encoded_like(original, "\n".join(lines))
    elif original:
        data = encoded_like(original, _with_row(_sheet(path, was), row))
    else:  # Without the mark, Excel takes UTF-8 for the system's code page.
        header = ("\t" if extension(path) == ".tsv" else ",").join(cells)
        data = codecs.BOM_UTF8 + _with_row(_sheet(path, header), row).encode()
    try:
        with replacing(path, keep_mode=True) as file:
            file.write(data)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Check its folder, and that it is not open.") from None


def _with_row(sheet: Sheet, row: dict[str, str]) -> str:
    columns = [_column(heading) for heading in sheet.header]
    new = [column for column in row if column not in columns]
    left = dict(row)
    return sheet.extended(new, [left.pop(column or "", "") for column in (*columns, *new)])


def _column(heading: str) -> str | None:
    """What a heading such as "Expected Sources" or "Phrase 2" stands for."""
    word = re.sub(r"\(.*\)|[\W\d_]|expected|gold", "", heading.casefold())
    return _COLUMNS.get(word) or _COLUMNS.get(word.removesuffix("s"))


def _is_header(cells: list[str]) -> bool:
    columns = set(map(_column, cells))
    return "question" in columns and bool(columns & {"source", "phrase"})


def _sheet(path: Path, text: str) -> Sheet:
    if sheet := Sheet.find(path, text, _is_header):
        return sheet
    first = text.strip().partition("\n")[0]
    raise InputError(f"{path} has no header with {_NEEDED}. It starts with {first[:80]!r}.")


def _sheet_rows(path: Path) -> Iterator[tuple[str, Row]]:
    sheet = _sheet(path, read_text(path))
    for line, cells in sheet.rows():
        if not _is_header(cells):  # Files that were joined repeat it.
            place = f"{path}, line {line}"
            yield place, _row(place, zip(sheet.header, cells, strict=False), lines_are_items=True)


def _json_rows(path: Path) -> Iterator[tuple[str, Row]]:
    for place, value in read_records(path):
        if not isinstance(value, dict):
            raise InputError(f'{place}: expected an object such as {{"question": "...", "source": "..."}}.')
        yield place, _row(place, value.items(), lines_are_items=False)


def _row(place: str, cells: Iterable[tuple[str, Any]], *, lines_are_items: bool) -> Row:
    row: Row = {}
    for heading, value in cells:
        if (column := _column(heading)) is None:
            continue
        is_split = lines_are_items and column in ("source", "phrase", "earlier")
        for item in value.split("\n") if is_split else value if isinstance(value, list) else [value]:
            if isinstance(item, dict | list | bool):
                raise InputError(f"{place}: {heading} must be text or a list of texts.")
            if item is not None and (text := str(item).strip()):
                row.setdefault(column, []).append(text)
    return row


def _question(place: str, row: Row, number: int) -> Question:
    if "question" not in row:
        raise InputError(f"{place}: there is evidence but no question. Fill it in, or remove the row.")
    if len(row["question"]) > 1:
        raise InputError(f"{place}: there is more than one question. Keep one in each row, in one column.")
    first = {column: values[0] for column, values in row.items()}
    return Question(
        id=first.get("id", f"q{number}"),
        text=first["question"],
        category=unicodedata.normalize("NFC", first.get("category", "")) or None,
        user=first.get("user"),
        answers=tuple(row.get("answer", ())),
        expectation=Expectation(
            place=place,
            sources=tuple(dict.fromkeys(row.get("source", ()))),
            phrases=tuple(dict.fromkeys(row.get("phrase", ()))),
            offsets=_offsets(place, row),
            pages=_pages(place, row),
        ),
        earlier=tuple(row.get("earlier", ())),
    )


def _pages(place: str, row: Row) -> tuple[int, ...]:
    """Written as "3", "3.0", "p. 3, 5" or "3-5"."""
    pages: list[int] = []
    for cell in row.get("page", ()):
        for item in filter(None, re.split(r"\s*(?:[,;\n&]|\band\b)\s*", cell.lower())):
            found = re.fullmatch(r"(?:p[a-z]*\.? ?)?([1-9]\d{0,4})(?:\.0+| ?[-–] ?([1-9]\d{0,4}))?", item)
            if not found or int(found[2] or found[1]) < int(found[1]) or "source" not in row:
                log.warning(
                    "%s: the page %r is left out. Pages need a source, and are written as in 3, 5-7.", place, cell
                )
                return ()
            pages += range(int(found[1]), int(found[2] or found[1]) + 1)
    return tuple(dict.fromkeys(pages))


def _offsets(place: str, row: Row) -> tuple[int, int] | None:
    given = [*row.get("start", ()), *row.get("end", ())]
    if not given:
        return None
    numbers = [int(found[1]) for text in given if (found := re.fullmatch(r"(\d{1,9})(?:[.,]0{1,2})?", text))]
    if len(given) != 2 or len(numbers) != 2 or numbers[0] >= numbers[1] or len(row.get("source", ())) != 1:
        raise InputError(
            f"{place}: start and end must be plain whole numbers, the first the smaller, beside one source. "
            f"They are {' and '.join(map(repr, given))}."
        )
    return numbers[0], numbers[1]
