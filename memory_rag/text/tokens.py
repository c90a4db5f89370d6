"""Token counts: tiktoken's where its vocabulary can be had, else a cautious estimate."""

import functools
import logging
import re
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import tiktoken

TokenCounter = Callable[[str], int]

_ENCODING = "cl100k_base"
NO_VOCABULARY = "tiktoken's vocabulary is not cached and could not be downloaded; token counts are estimates."
_LOAD_SECONDS = 4.0
_SLICE = 20_000  # Byte-pair encoding is quadratic in the length of an unbroken run.
_PIECE = re.compile(r" ?[A-Za-z][a-z]{0,2}|[\x00-\x7f]")

log = logging.getLogger(__name__)
_loading = threading.Lock()


def count_tokens(text: str) -> int:
    """How many tokens `text` takes. Special tokens such as <|endoftext|> count as plain text."""
    with _loading:
        vocabulary = _vocabulary()
    if vocabulary is None:
        return estimate_tokens(text)
    return sum(len(vocabulary.encode_ordinary(text[at : at + _SLICE])) for at in range(0, len(text), _SLICE))


def estimate_tokens(text: str) -> int:
    """A count that errs high: a token for three letters, for each digit or mark, and for each non-ASCII byte."""
    rest, pieces = _PIECE.subn("", text)
    return pieces + len(rest.encode("utf-8", "replace"))


@functools.cache
def _vocabulary() -> "tiktoken.Encoding | None":
    import tiktoken

    loaded: list[tiktoken.Encoding] = []

    def load() -> None:
        try:
            loaded.append(tiktoken.get_encoding(_ENCODING))
        except (OSError, ValueError) as error:
            log.debug("tiktoken could not load %s: %s", _ENCODING, error)

    # tiktoken downloads with no timeout. A slow download goes on behind us and fills its cache for the next run.
    loader = threading.Thread(target=load, daemon=True)
    loader.start()
    loader.join(_LOAD_SECONDS)
    if loaded:
        return loaded[0]
    log.warning(NO_VOCABULARY)
    return None
