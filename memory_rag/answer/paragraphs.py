"""Cutting a passage into what can be quoted: sentences, rows of a table, and runs of steps."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from memory_rag.language import boilerplate
from memory_rag.language.phrases import phrase_pattern
from memory_rag.language.question import statement_in
from memory_rag.language.sentences import QUESTION_MARKS, sentence_spans
from memory_rag.records import Hit
from memory_rag.text import tables
from memory_rag.text.chunking import spans

_BULLET = re.compile(r"[-*+>•] ")
_STEP = re.compile(r"\d{1,2}[.)] ")
_FIELD = re.compile(r"[\w .()-]{1,40}: ")
_RECORD = re.compile(r"\{.*\},?")
_HEADING = re.compile(r"#{1,6} .*")
_RULE = re.compile(r"[-=~|:\[\]{}, *^+#_.`'\"]*")
_BARE_TITLE = re.compile(r"\w[^.,;:|。]{0,40}(?<![!！])")
_WRAPPED_FROM = 50
_LONGEST_SENTENCE = 500


@dataclass(frozen=True)
class Paragraph:
    title: str
    """The heading or question that it stands under."""
    sentences: tuple[str, ...]
    """Each on one line, with a table's cells named."""
    written: str
    """As it stands in the passage."""

    def as_written(self, words: str) -> str:
        """The stretch of the passage that some of its sentences come from."""
        return found[0] if (found := phrase_pattern(words).search(self.written)) else self.written


def paragraphs(hit: Hit) -> Iterator[Paragraph]:
    """Headings and questions answer nothing, so they only give a title to what follows. Nor does a greeting."""
    title = heading = (hit.location.heading or "").rpartition(" > ")[2]
    blocks, has_body, is_closed = _blocks(hit), False, False
    is_letter = any(boilerplate.is_greeting(block) for block, _ in blocks)
    for at, (block, written) in enumerate(blocks, 1):
        if boilerplate.is_mail_header(block, hit.text) or boilerplate.is_greeting(block):
            title = block.removeprefix("Subject: ") if block.startswith("Subject: ") else title
            is_closed = has_body
            continue
        if is_letter and (is_closed or at == len(blocks)) and boilerplate.is_signature(block, after_closing=is_closed):
            continue
        may_be_title = at < len(blocks) and (at == 1 or hit.location.page) and hit.kind == "document"
        if block == heading or _HEADING.fullmatch(block) or (may_be_title and _BARE_TITLE.fullmatch(block)):
            title = block.lstrip("# ")
            continue
        pieces = [block[a:b] for span in sentence_spans(block) for a, b in spans(block, span, _LONGEST_SENTENCE)]
        pieces = [(hit.role == "user" and statement_in(one)) or one for one in pieces]
        pieces = [one for one in pieces if not boilerplate.is_small_talk(one)]
        while pieces and pieces[0].endswith(QUESTION_MARKS):
            title = pieces.pop(0)
        if pieces:
            has_body, is_closed = True, False
            yield Paragraph(title, tuple(pieces), written)


def _blocks(hit: Hit) -> list[tuple[str, str]]:
    """Each on one line, and as written. Numbered steps stay together, and so does an item with what is under it."""
    blocks: list[str] = []
    places: list[list[int]] = []
    header = tables.markdown_cells(hit.table_header) if hit.table_header and "|" in hit.table_header else []
    previous, depth, end = "", 0, 0
    lines = hit.text.splitlines(keepends=True)
    for raw, following in zip(lines, [*map(str.strip, lines[1:]), ""], strict=False):
        line, indent, start, end = " ".join(raw.split()), len(raw) - len(raw.lstrip()), end, end + len(raw)
        if _RULE.fullmatch(line):
            previous = ""
        elif " | " in line or _RECORD.fullmatch(line):
            previous = ""
            if "|" in following and _RULE.fullmatch(following):  # A table in a Markdown file rules off its header.
                header = tables.markdown_cells(line)
            elif header and " | " in line:
                blocks.append(tables.labelled(tables.markdown_cells(line), header))
            elif not tables.heads(line, following):
                blocks.append(line.rstrip(","))
        else:
            is_wrapped = len(previous) >= _WRAPPED_FROM and not line.startswith(("- ", "* ", "• "))
            if previous and indent > depth and _BULLET.match(blocks[-1]) and is_wrapped:
                blocks[-1] += f" {line}"
            elif previous and indent > depth and _BULLET.match(blocks[-1]):
                is_item = (_FIELD.match(f"{line} ") or _BULLET.match(line)) and not previous.endswith((":", "."))
                blocks[-1] += f"{';' if is_item else ''} {_unbulleted(line)}"
            elif previous and _continues(blocks[-1], previous, line):
                blocks[-1] += f" {line}"
            else:
                blocks.append(line)
                depth = indent
            previous = "" if _HEADING.fullmatch(line) else line
        if len(blocks) > len(places):
            places.append([start, end])
        elif previous:
            places[-1][1] = end
    return [(_unbulleted(block), hit.text[slice(*place)].strip()) for block, place in zip(blocks, places, strict=True)]


def _unbulleted(line: str) -> str:
    return line[2:] if _BULLET.match(line) else line


def _continues(block: str, previous: str, line: str) -> bool:
    if _STEP.match(line):
        return bool(_STEP.match(block))
    if _BULLET.match(line) or (_FIELD.match(line) and not (line[0].islower() and len(previous) >= _WRAPPED_FROM)):
        return False
    is_heading = previous.endswith(".") and _BARE_TITLE.fullmatch(line)
    return not is_heading and (len(previous) >= _WRAPPED_FROM or line[0].islower())
