"""A document's text with the structure that citations need."""

from dataclasses import dataclass

from memory_rag.errors import InputError
from memory_rag.records import SkipReason


@dataclass(frozen=True)
class Section:
    """A stretch of text from `start` to the next section. Passages do not cross sections."""

    start: int
    heading: str | None = None
    """The path of headings above this text, joined with " > "."""
    page: int | None = None
    slide: int | None = None
    sheet: str | None = None


@dataclass(frozen=True)
class Table:
    """The body rows of a table whose header stands only once in the text."""

    start: int
    end: int
    header: str


@dataclass(frozen=True)
class Layout:
    sections: tuple[Section, ...] = ()
    tables: tuple[Table, ...] = ()
    has_lines: bool = False
    """Whether line N of the text is line N of the file."""


@dataclass(frozen=True)
class Document:
    text: str
    layout: Layout = Layout()


class UnreadableError(InputError):
    """A file gives no text that is worth indexing."""

    def __init__(self, reason: SkipReason, detail: str) -> None:
        super().__init__(reason, detail)
        self.reason: SkipReason = reason
        self.detail = detail

    def __str__(self) -> str:
        return self.detail
