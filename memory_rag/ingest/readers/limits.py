"""How much one file may cost. The limits on a file's bytes and on its text are in `checks`."""

from memory_rag.checks import MAX_DOCUMENT_CHARS
from memory_rag.text.layout import UnreadableError

MAX_UNPACKED_BYTES = 500_000_000
MAX_PARTS = 50_000
MAX_PAGES = 20_000
MAX_HTML_DEPTH = 5_000
MAX_NESTING = 10
MAX_PIXELS = 150_000_000
MAX_COLUMNS = 20_000
MAX_PARSER_BYTES = 4_000_000_000
PARSE_SECONDS = 60.0
SCAN_SECONDS = 120.0
PARSE_SECONDS_PER_MB = 5.0


def check_limit(amount: int, limit: int, unit: str) -> None:
    if amount > limit:
        raise UnreadableError("too_large", f"The file has more than {limit:,} {unit}. Split it, or exclude it.")


def check_text_length(characters: int) -> None:
    check_limit(characters, MAX_DOCUMENT_CHARS, "characters of text")


def parse_seconds(size: int) -> float:
    return PARSE_SECONDS + PARSE_SECONDS_PER_MB * size / 1e6
