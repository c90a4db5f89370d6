"""The lines of a text that match a pattern, in time linear in the text."""

import re
import time
import unicodedata
from bisect import bisect_left
from collections.abc import Iterator

from memory_rag.checks import checked_text
from memory_rag.errors import InputError
from memory_rag.text.chunking import Span

MAX_PATTERN_CHARS = 1_000
REGEX_SECONDS = 10.0
LONGEST_LINE = 1_000

_BLOCK = 16_000  # The characters that are tested in one call, which cannot be interrupted.
_AFTER_MATCH = 300


class LinePattern:
    """Ignores letter case. The engine is Rust's regex, which pydantic brings: Python's own can take for ever."""

    def __init__(self, pattern: object, *, regex: bool) -> None:
        from pydantic_core import SchemaError, SchemaValidator, core_schema

        typed = checked_text(pattern, "The pattern", MAX_PATTERN_CHARS)
        if not typed.strip() or "\n" in typed:
            raise InputError("The pattern must be one line of text, and not empty.")
        spellings = {typed, unicodedata.normalize("NFC", typed), unicodedata.normalize("NFD", typed)}
        expression = typed if regex else "|".join(map(re.escape, spellings))
        try:
            schema = core_schema.str_schema(pattern=f"(?imR){expression}", regex_engine="rust-regex")
            self._matches = SchemaValidator(schema).isinstance_python
        except SchemaError as error:
            cause = str(error).splitlines()[-1].strip().removeprefix("error: ").removeprefix("SchemaError: ")
            raise InputError(f"{typed!r:.80} cannot be used as a regular expression: {cause}") from None
        self._seconds_left = REGEX_SECONDS if regex else float("inf")

    def lines(self, text: str) -> list[Span]:
        """The span of each matching line."""
        found: list[Span] = []
        done = 0
        for start, end in _blocks(text):
            began, start = time.thread_time(), max(start, done)
            if start < end and self._matches(block := text[start:end]):
                for line in block.split("\n"):
                    if self._matches(line) and line.strip():
                        found.append((start, start + len(line)))
                    start += len(line) + 1
                if found and found[-1][1] == end:  # The line may go on in the next block.
                    done = text.find("\n", end) + 1 or len(text)
            self._spend(time.thread_time() - began)
        return found

    def shown(self, text: str, span: Span) -> Span:
        """A matching line without the white space around it. Of a long one, the stretch around its first match."""
        line, start = text[slice(*span)], span[0]
        if len(line) > LONGEST_LINE:
            began = time.thread_time()
            match_end = bisect_left(range(len(line)), True, key=lambda length: self._matches(line[:length]))
            self._spend(time.thread_time() - began)
            first = max(0, min(match_end + _AFTER_MATCH, len(line)) - LONGEST_LINE)
            line, start = line[first : first + LONGEST_LINE], start + first
        start += len(line) - len(line.lstrip())
        return start, start + len(line.strip())

    def _spend(self, seconds: float) -> None:
        self._seconds_left -= seconds
        if self._seconds_left < 0:
            raise InputError(
                f"The regular expression was stopped after {REGEX_SECONDS:g} s. Simplify it, or search fewer sources."
            )


def _blocks(text: str) -> Iterator[Span]:
    """Runs of whole lines. A line that is longer than a block is cut into blocks that overlap."""
    start = 0
    while len(text) - start > _BLOCK:
        cut = text.rfind("\n", start, start + _BLOCK) + 1
        yield start, cut or start + _BLOCK
        start = cut or start + _BLOCK - MAX_PATTERN_CHARS
    yield start, len(text)
