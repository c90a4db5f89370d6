"""Cutting a passage into the paragraphs, lists and table rows that read well when they are quoted alone."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from memory_rag.records import Hit
from memory_rag.text.questions import MARKS

_SENTENCE_END = re.compile(
    r"(?<=[.!?])(?<!\bal\.)(?<!\bFig\.)(?<!\bvs\.)(?<!\be\.g\.)(?<!\bi\.e\.)(?<!\b[A-Z]\.)(?<!^\d\.)(?<![.:] \d\.)"
    r"\s+(?=[^\sa-z])|(?<=[。！？])"
)
_BULLET = re.compile(r"[-*+>•] ")
_STEP = re.compile(r"\d{1,2}[.)] ")
_FIELD = re.compile(r"[\w .()-]{1,40}: ")
_RECORD = re.compile(r"\{.*\},?")
_HEADING = re.compile(r"#{1,6} .*")
_RULE = re.compile(r"[-=~|:\[\]{}, ]*")
_BARE_TITLE = re.compile(r"\w[^.,;:|。]{0,40}(?<![!！])")
_WRAPPED_FROM = 50
_LONGEST_SENTENCE = 500


@dataclass(frozen=True)
class Paragraph:
    title: str
    """The heading or question that it stands under."""
    sentences: tuple[str, ...]


def paragraphs(hit: Hit) -> Iterator[Paragraph]:
    """Headings and questions answer nothing, so they only give a title to what follows."""
    title = heading = (hit.location.heading or "").rpartition(" > ")[2]
    blocks = _blocks(hit)
    for at, block in enumerate(blocks, 1):
        may_be_title = at < len(blocks) and (at == 1 or hit.location.page)
        if block == heading or _HEADING.fullmatch(block) or (may_be_title and _BARE_TITLE.fullmatch(block)):
            title = block.lstrip("# ")
            continue
        sentences = [piece for one in _SENTENCE_END.split(block) for piece in _within_length(one) if piece]
        while sentences and sentences[0].endswith(MARKS):
            title = sentences.pop(0)
        if sentences:
            yield Paragraph(title, tuple(sentences))


def _blocks(hit: Hit) -> list[str]:
    """Each on one line. Numbered steps stay together, and so does an item with what is indented under it."""
    blocks: list[str] = []
    header = _cells(hit.table_header or "")
    previous, depth = "", 0
    lines = hit.text.splitlines()
    for raw, following in zip(lines, [*lines[1:], ""], strict=False):
        line, indent = " ".join(raw.split()), len(raw) - len(raw.lstrip())
        if _RULE.fullmatch(line):
            previous = ""
        elif " | " in line or _RECORD.fullmatch(line):
            cells, previous = _cells(line), ""
            if _is_header(cells, following):
                header = cells
            else:
                blocks.append(_row(cells, header) if " | " in line else line.rstrip(","))
        else:
            if previous and indent > depth and _BULLET.match(blocks[-1]):
                is_item = (_FIELD.match(f"{line} ") or _BULLET.match(line)) and not previous.endswith((":", "."))
                blocks[-1] += f"{';' if is_item else ''} {_unbulleted(line)}"
            elif previous and _continues(blocks[-1], previous, line):
                blocks[-1] += f" {line}"
            else:
                blocks.append(line)
                depth = indent
            previous = "" if _HEADING.fullmatch(line) else line
    return [_unbulleted(block) for block in blocks]


def _unbulleted(line: str) -> str:
    return line[2:] if _BULLET.match(line) else line


def _continues(block: str, previous: str, line: str) -> bool:
    if _STEP.match(line):
        return bool(_STEP.match(block))
    if _BULLET.match(line) or (_FIELD.match(line) and not (line[0].islower() and len(previous) >= _WRAPPED_FROM)):
        return False
    is_heading = previous.endswith(".") and _BARE_TITLE.fullmatch(line)
    return not is_heading and (len(previous) >= _WRAPPED_FROM or line[0].islower())


def _cells(row: str) -> list[str]:
    return [cell.strip() for cell in row.strip().strip("|").split("|")]


def _is_header(cells: list[str], following: str) -> bool:
    """Markdown rules off its header, and the rows of a sheet repeat the names in theirs."""
    return ("|" in following and bool(_RULE.fullmatch(following))) or following.startswith(f"{cells[0]}: ")


def _row(cells: list[str], header: list[str]) -> str:
    if len(cells) != len(header):
        return " | ".join(cells)
    named = zip(header, cells, strict=True)
    return " | ".join(cell if not name or cell.startswith(f"{name}: ") else f"{name}: {cell}" for name, cell in named)


def _within_length(text: str) -> Iterator[str]:
    while len(text) > _LONGEST_SENTENCE:
        cut = text.rfind(" ", _LONGEST_SENTENCE // 2, _LONGEST_SENTENCE) + 1 or _LONGEST_SENTENCE
        yield text[:cut].rstrip()
        text = text[cut:]
    yield text
