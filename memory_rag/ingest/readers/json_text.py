"""JSON, JSON Lines and notebooks."""

import json
import re
from typing import Any

from memory_rag.checks import storable
from memory_rag.ingest.readers.builder import Builder
from memory_rag.ingest.readers.plain import with_newlines
from memory_rag.text.layout import Document, Layout
from memory_rag.text.outline import markdown_layout

_ESCAPE = re.compile(r"(?:\\u[0-9a-fA-F]{4})++|\\.")
_SIMPLE_ESCAPES = {r"\n": " ", r"\r": " ", r"\t": " ", r"\f": " ", r"\b": " ", r"\/": "/"}
_CONTROLS = dict.fromkeys(range(32), " ")
# A string is matched whole, closed or not, so that the punctuation in it is left alone.
_PUNCTUATION = re.compile(r'"(?:[^"\\\n]++|\\.)*+"?|//.*|(\}, ?(?=[{"])|[,:](?=\S))')
_TERMINAL_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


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
