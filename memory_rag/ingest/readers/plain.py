"""What all text formats share: decoding, line ends, and keeping encoded blobs out of the index."""

import re

from memory_rag.ingest.readers.limits import check_text_length
from memory_rag.text.decoding import declared_encoding, decode
from memory_rag.text.layout import UnreadableError

_BASE64_LINE = re.compile(r"^[A-Za-z0-9+/]{60,}+={0,2}$", re.M)
_BASE64_RUN = re.compile(r"(?<![A-Za-z0-9+/])[A-Za-z0-9+/]{1000,}+={0,2}")
_ARMOUR = re.compile(r"\A\s*-----BEGIN [A-Z0-9 ]+-----\n.*\n-----END [A-Z0-9 ]+-----\s*\Z", re.S)
_SAMPLE = 200_000


def plain_text(data: bytes, encoding: str | None, *, may_declare: bool = False) -> str:
    """The text of a file, line for line, without any long base64 run such as an embedded picture."""
    text = decode(data, (declared_encoding(data) if may_declare else None) or encoding)
    check_text_length(len(text))
    text = with_newlines(text)
    if _is_blob(text):
        raise UnreadableError("no_text", "The file holds base64 data, not text. Decode it first, or exclude it.")
    return without_blobs(text)


def with_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def without_blobs(text: str) -> str:
    return _BASE64_RUN.sub(lambda run: "…" if _is_random(run[0]) else run[0], text)


def _is_blob(text: str) -> bool:
    sample = text[:_SAMPLE]
    encoded = "".join(_BASE64_LINE.findall(sample))
    share = 0.3 if _ARMOUR.match(sample) else 0.9
    return len(encoded) > max(100, share * len(sample)) and _is_random(encoded)


def _is_random(run: str) -> bool:
    """Base64 uses most of its alphabet, unlike a gene sequence, a hash or a row of one letter."""
    return len(set(run[:20_000])) > 40
