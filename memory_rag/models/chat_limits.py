"""How large a model's context window is, and how a server says that a request was too large for it."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from memory_rag.models.openai_client import RefusalError

CAUTIOUS_WINDOW = 4096  # Ollama's default. It drops what does not fit, and says nothing.

# Hosted models only, first match wins: an open model's window depends on how its server was started.
_KNOWN = (
    (r"gpt-5(\.\d+)?-chat", 128_000),
    (r"gpt-5", 272_000),
    (r"gpt-4\.1", 1_000_000),
    (r"(chat)?gpt-4o|gpt-4-turbo|gpt-4\.5|gpt-4-(1106|0125)|o1-(mini|preview)", 128_000),
    (r"gpt-4\b", 8192),
    (r"gpt-3\.5-turbo", 16_385),
    (r"o[134]\b|claude-", 200_000),
    (r"gemini-.*(pro|flash)", 1_000_000),
)
_SIZE_FIELDS = ("max_model_len", "context_length", "context_window", "max_context_length")
_OVERFLOW = re.compile(
    r"context_length_exceeded|exceed_context_size|maximum context length|(prompt|input) is too long"
    r"|exceeds? (the )?[\w' ]{0,30}context (size|length|window)|context (size|length|window) [\w ]{0,20}exceeded",
    re.IGNORECASE,
)
_STATED_SIZE = re.compile(r"(?:'n_ctx': |maximum context length is |tokens > )(\d{3,})")


def known_window(model: str) -> int | None:
    name = model.lower().removeprefix("ft:").rpartition("/")[2]
    return next((size for pattern, size in _KNOWN if re.match(pattern, name)), None)


def listed_window(model: str, listing: Sequence[Mapping[str, Any]]) -> int | None:
    """The size in a server's /models. A server of one model answers to any name."""
    for entry in listing:
        if entry.get("id") == model or len(listing) == 1:
            meta = entry.get("meta")
            sizes = [meta.get("n_ctx") if isinstance(meta, Mapping) else None, *map(entry.get, _SIZE_FIELDS)]
            return next((size for size in sizes if isinstance(size, int) and size > 0), None)
    return None


def is_overflow(refusal: RefusalError) -> bool:
    return refusal.status != 429 and _OVERFLOW.search(str(refusal.error)) is not None


def stated_window(refusal: RefusalError) -> int | None:
    """The size that a server named when it reported an overflow."""
    found = _STATED_SIZE.search(str(refusal.error))
    return int(found[1]) if found else None
