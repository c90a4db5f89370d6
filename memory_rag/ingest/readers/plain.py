"""Formats that are text already: decoding them, and making JSON, notebooks and CSV readable."""

import json
import re
from typing import Any

import chardet

from memory_rag.checks import storable
from memory_rag.ingest.readers.builder import Builder
from memory_rag.ingest.readers.limits import check_text_length
from memory_rag.text.layout import Document, Layout, UnreadableError, markdown_layout

_BASE64_LINE = re.compile(r"^[A-Za-z0-9+/]{60,}+={0,2}$", re.M)
_BASE64_RUN = re.compile(r"(?<![A-Za-z0-9+/])[A-Za-z0-9+/]{1000,}+={0,2}")
_ARMOUR = re.compile(r"\A\s*-----BEGIN [A-Z0-9 ]+-----\n.*\n-----END [A-Z0-9 ]+-----\s*\Z", re.S)
_SAMPLE = 200_000
_ERAS = chardet.EncodingEra.MODERN_WEB | chardet.EncodingEra.LEGACY_ISO  # Old pages declare ISO-8859 encodings.
_RARE = tuple(f"iso8859-{part}" for part in (3, 4, 10, 14, 15, 16))  # Short Western texts would pass for these.
_CERTAIN = 0.95  # chardet's confidence in a byte-order mark or a declaration.
_TERMINAL_CODES = re.compile(
    rb"\x1b(?:\[[0-9;?]*[A-Za-z]|\])|[\x07\x08\x1a]"
)  # Logs are full of them, and are text all the same.

_ESCAPE = re.compile(r"(?:\\u[0-9a-fA-F]{4})++|\\.")
_SIMPLE_ESCAPES = {r"\n": " ", r"\r": " ", r"\t": " ", r"\f": " ", r"\b": " ", r"\/": "/"}
_CONTROLS = dict.fromkeys(range(32), " ")
# A string is matched whole, closed or not, so that the punctuation in it is left alone.
_PUNCTUATION = re.compile(r'"(?:[^"\\\n]++|\\.)*+"?|//.*|(\}, ?(?=[{"])|[,:](?=\S))')
_TERMINAL_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


def encoding_of(data: bytes, named: str | None = None) -> str:
    """`named` is for files that are not Unicode and do not declare their encoding. Binary data is refused."""
    data = _TERMINAL_CODES.sub(lambda code: b" " * len(code[0]), data)  # Of equal length, as UTF-16 needs.
    found = chardet.detect(
        data, max_bytes=len(data) or 1, encoding_era=_ERAS, exclude_encodings=_RARE, prefer_superset=True
    )
    if found["encoding"] is None:
        raise UnreadableError("unsupported", "The file holds binary data, not text. Export its text, or exclude it.")
    settled = found["confidence"] >= _CERTAIN or found["encoding"].lower().startswith("utf")
    return named if named and not settled else found["encoding"]


def decode(data: bytes, named: str | None = None) -> str:
    encoding = encoding_of(data, named)
    try:
        return storable(data.decode(encoding, "strict" if encoding == named else "replace").rstrip("\x1a"))
    except (LookupError, ValueError):
        raise UnreadableError(
            "damaged", f"The file is not {named} text. Name its encoding, or save it as UTF-8."
        ) from None


def plain_text(data: bytes, encoding: str | None) -> str:
    """The text of a file, line for line, without any long base64 run such as an embedded picture."""
    text = decode(data, encoding)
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


def read_json(text: str) -> Document:
    """The text with its escapes spelled out and air after its punctuation.

    It is never parsed, so comments, a cut-off end and any depth of nesting are fine, and numbers keep their spelling.
    """
    minified = "\n" not in text.strip()

    def aired(token: re.Match[str]) -> str:
        if not token[1]:
            return token[0]
        return token[1].rstrip() + ("\n" if minified and token[1][0] == "}" else " ")

    readable = _ESCAPE.sub(_unescaped, _PUNCTUATION.sub(aired, text))
    return Document(readable, Layout(has_lines=readable.count("\n") == text.count("\n")))


def _unescaped(escape: re.Match[str]) -> str:
    if len(escape[0]) == 2:
        return _SIMPLE_ESCAPES.get(escape[0], escape[0])
    return str(json.loads(f'"{escape[0]}"')).translate(_CONTROLS)


def read_notebook(text: str) -> Document:
    """The cells and their text output, as Markdown."""
    notebook = json.loads(text)
    if not isinstance(notebook, dict) or not {"cells", "worksheets"} & notebook.keys():
        return read_json(text)
    builder = Builder()
    for sheet in notebook.get("worksheets") or [notebook]:
        for cell in sheet.get("cells", []):
            source = _joined(cell.get("source") or cell.get("input"))
            if cell.get("cell_type") == "markdown":
                builder.embed(Document(source, markdown_layout(source)))
            else:
                builder.paragraph(source)
            for output in cell.get("outputs") or []:
                builder.paragraph(_TERMINAL_COLOUR.sub("", _output_text(output)))
    return builder.document()


def _output_text(output: dict[str, Any]) -> str:
    if "ename" in output:
        return f"{output['ename']}: {output.get('evalue', '')}"
    shown = output.get("data") or {}
    if any(kind.startswith("image/") for kind in shown):
        return ""  # Its text is a stand-in such as "<Figure size 640x480>".
    return _joined(output.get("text") or shown.get("text/markdown") or shown.get("text/plain"))


def _joined(lines: str | list[str] | None) -> str:
    return with_newlines(storable("".join(lines or "")))
