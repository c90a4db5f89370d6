"""CSV as spreadsheets save it: any delimiter and encoding, and perhaps a title above the header."""

import codecs
import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from memory_rag.errors import InputError

_DELIMITERS = ",;\t|"
_MARKS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
_ENCODINGS = ("utf-8", "utf-16-le", "utf-16-be", "cp1252", "cp1250", "cp1251", "cp932", "gb18030", "cp949", "mac-roman")
_FORMULA = re.compile(r"'*[=+\-@]")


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
        """The sheet under the delimiter that gives the earliest header, if any does."""
        found = []
        for delimiter in _DELIMITERS:
            reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
            try:
                if header := next(filter(is_header, reader), None):
                    found.append(cls(path, text, delimiter, header, reader.line_num))
            except csv.Error:
                continue
        return min(found, key=lambda sheet: sheet.header_line, default=None)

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


def encoded_like(original: bytes, was: str, text: str) -> bytes:
    """`text` in the encoding and line ends of `original`, whose text `was`; in UTF-8 if that cannot hold it."""
    mark = next((mark for mark in _MARKS if original.startswith(mark)), b"")
    for encoding in (_MARKS[mark],) if mark else _ENCODINGS:
        try:
            old = original.removeprefix(mark).decode(encoding)
            if re.sub(r"\r\n?", "\n", old) == was:
                ending = re.search(r"\r\n|\r|\n", old)
                return mark + text.replace("\n", ending[0] if ending else "\n").encode(encoding)
        except UnicodeError:
            continue
    return codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode()


def _guarded(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def _unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
