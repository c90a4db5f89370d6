"""Pages as one document: words mended, tables under their captions, and all under its headings."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain, pairwise, takewhile
from unicodedata import normalize

from memory_rag.ingest.readers.builder import CAPTION, Builder
from memory_rag.ingest.readers.pages.margins import drop_margins
from memory_rag.ingest.readers.pages.paragraphs import SOFT_BREAK, Block, Paragraph, blocks_of
from memory_rag.ingest.readers.pages.spans import Page, lines_of
from memory_rag.ingest.readers.pages.tables import Table
from memory_rag.text.layout import MAX_TITLE_CHARS, Document

Bookmark = tuple[int, str]
Style = tuple[float, bool]

_WORD = re.compile(r"[^\W\d]+(?:-[^\W\d]+)*")
_BROKEN_WORD = re.compile(rf"(?<!\w)(\w++)([-\xad]){SOFT_BREAK}(\w*)")
_TWO_WORDS = re.compile(r"\b([A-Za-z]+) (?=([A-Za-z]+))")
_UNSPACED_BREAK = re.compile(
    f"(?<=\\w[–—]){SOFT_BREAK}|(?<=[\u3000-\u9fff\uff00-\uffef]){SOFT_BREAK}(?=[\u3000-\u9fff\uff00-\uffef])"
)
_NUMBERED = re.compile(r"\d\d?((?:\.\d+)*)\.? ")
_SENTENCE_START = re.compile(r"(?<=[a-z)]{2}\.) (?=[A-Z])")
_UNITS = re.compile(r"\(.*\)$|.*\b(?:millions?|thousands|billions|ended)\b", re.I)
_DIVISIONS = ("part", "chapter", "item", "note")
_PATH_CHARS = 140  # A report's outer headings are long, say little, and would crowd each passage's vector.
_BELOW_BOOKMARKS = 100
_MAX_BOOKMARKS_A_PAGE = 50


def document_of(pages: Sequence[Page], bookmarks: Mapping[int, list[Bookmark]], omissions: Iterable[str]) -> Document:
    """`bookmarks` are levels and titles by page number."""
    builder = Builder(_PATH_CHARS)
    for omission in omissions:
        builder.omit(omission)
    drop_margins(pages)
    blocks = [_checked(blocks_of(page), page) for page in pages]
    _carry_over(blocks)
    writer = _Writer(builder, blocks)
    asides = Counter(aside for page in pages for aside in set(page.asides))
    for page, mine in zip(pages, blocks, strict=True):
        builder.page(page.number)
        writer.page(mine, bookmarks.get(page.number, [])[:_MAX_BOOKMARKS_A_PAGE])
        for aside in page.asides:
            builder.paragraph(aside if asides[aside] < max(3, len(pages) // 2) else "")  # Else it is a watermark.
    return builder.document()


def _checked(blocks: list[Block], page: Page) -> list[Block]:
    """The blocks, or, if they lack one of the page's characters, its plain text in the order of drawing."""
    lines = lines_of(sorted(chain(*page.rows), key=lambda cell: cell.order))
    plain = "\n".join(" ".join(cell.text for cell in line) for line in lines)
    texts = ([block.text] if isinstance(block, Paragraph) else chain(block.header, *block.rows) for block in blocks)
    drawn, kept = (Counter("".join(normalize("NFKD", text).split())) for text in (plain, "".join(chain(*texts))))
    return blocks if drawn <= kept else [Paragraph(plain, 0, False, plain.count("\n") + 1)]


def _carry_over(pages: list[list[Block]]) -> None:
    """A word that a page break splits is finished on the page where it starts."""
    for above, below in pairwise(pages):
        last, first = above[-1] if above else None, below[0] if below else None
        if not (isinstance(last, Paragraph) and isinstance(first, Paragraph)):
            continue
        if last.text.endswith("-") and first.text[:1].islower():
            rest, *more = first.text.split(maxsplit=1)
            last.text, first.text = last.text + SOFT_BREAK + rest, "".join(more)


class _Writer:
    def __init__(self, builder: Builder, pages: list[list[Block]]) -> None:
        self._builder = builder
        paragraphs = [block for blocks in pages for block in blocks if isinstance(block, Paragraph)]
        self._words = Counter(
            word for one in paragraphs for word in _WORD.findall(_BROKEN_WORD.sub(" ", one.text).lower())
        )
        breaks = [(start, end) for one in paragraphs for start, _, end in _BROKEN_WORD.findall(one.text)]
        # Browsers and word processors mostly break a line only at a hyphen that was there.
        self._splits_words = 20 * sum((start + end).lower() in self._words for start, end in breaks) > len(breaks)
        styles: Counter[Style] = Counter()
        for paragraph in paragraphs:
            styles[round(paragraph.size, 1), paragraph.bold] += len(paragraph.text) if paragraph.size else 0
        self._body = styles.most_common(1)[0][0] if styles else (0, False)
        # The many sizes of a title page would stay above all that follows.
        later = {round(block.size) for blocks in pages[1:] for block in blocks if isinstance(block, Paragraph)}
        self._sizes = later if len(pages) > 3 else None
        self._last_table: tuple[Table, str] | None = None  # With its caption, while it may still go on.

    def page(self, blocks: list[Block], bookmarks: list[Bookmark]) -> None:
        """A bookmark takes effect at the paragraph that shows its title, or else as early as it can."""
        blocks = [piece for block in blocks for piece in _cut_at(block, {_key(title) for _, title in bookmarks})]
        keys = [_key(block.text.partition("\n")[0]) if isinstance(block, Paragraph) else "" for block in blocks]
        starts: dict[int, list[Bookmark]] = {}
        titled, at = set(), 0
        for level, title in bookmarks:
            if (key := _key(title)) and key in keys[at:]:
                titled.add(at := keys.index(key, at))
            starts.setdefault(at, []).append((level, title))
        for at, block in enumerate(blocks or [Paragraph("", 0, False, 0)]):
            for bookmark in starts.get(at, ()):
                self._builder.enter(*bookmark)
            if isinstance(block, Table):
                self._table(block, blocks[max(at - 3, 0) : at], blocks[at + 1 : at + 2])
            elif at not in titled and (rank := self._level(block)):
                self._builder.heading(rank, _TWO_WORDS.sub(self._unsplit, self._mended(block.text)))
                self._last_table = None
            else:
                self._builder.paragraph(self._mended(block.text))
                if len(block.text) > 80 or (self._last_table and not self._last_table[0].has_figures):
                    self._last_table = None

    def _level(self, paragraph: Paragraph) -> int | None:
        """That of a heading: short, and larger or bolder than the body. Larger ones rank higher."""
        text, (size, bold) = paragraph.text, self._body
        is_larger = paragraph.size > 1.14 * size
        stands_out = is_larger or (paragraph.bold and not bold and paragraph.size > 0.95 * size)
        if not stands_out or len(text) > MAX_TITLE_CHARS or paragraph.lines > 3 or sum(map(str.isalpha, text)) < 2:
            return None
        is_caption = CAPTION.match(text) and not text.isupper()
        if is_caption or text[0].islower() or text[0] in "(•" or text[-1] in (",;" if is_larger else ",;:"):
            return None
        points = round(paragraph.size) if self._sizes is None or round(paragraph.size) in self._sizes else 0
        return _BELOW_BOOKMARKS + 10 * (1000 - min(points, 999)) + _depth(text)

    def _table(self, table: Table, before: list[Block], after: list[Block]) -> None:
        caption = self._caption(before, after)
        if self._last_table and (table.go_on_from(self._last_table[0]) or not (before or caption)):
            caption = self._last_table[1]
        self._last_table = table, caption
        header = [self._cell(label) for label in table.header]
        if header and table.has_figures:
            header, shared = _without_shared(header)
            self._builder.paragraph(shared)
            caption = f"{caption} {shared}".strip()
        rows = [[self._cell(cell) for cell in row] for row in table.rows]
        self._builder.table([header, *rows] if header else rows, range(1) if header else None, caption)

    def _caption(self, before: list[Block], after: list[Block]) -> str:
        """A paragraph that says it is one, or else the short lines or the last sentence above the table."""
        for block in (*before[-1:], *after):
            if isinstance(block, Paragraph) and CAPTION.match(block.text):
                return self._mended(block.text)
        lines: list[str] = []
        for block in reversed(before):
            if isinstance(block, Table) or (self._level(block) and not _UNITS.match(block.text)):
                break
            text = self._mended(block.text)
            last = _SENTENCE_START.split(text)[-1]
            if text.endswith(":") or (len(text) < 200 and block.lines <= 3 and not text.endswith(".")):
                lines.insert(0, last)
            if last != text or text.endswith((".", ":")):
                break
        return " ".join(lines)

    def _cell(self, text: str) -> str:
        return self._mended(text.replace("\n", SOFT_BREAK))

    def _mended(self, text: str) -> str:
        if SOFT_BREAK not in text:
            return text
        return _UNSPACED_BREAK.sub("", _BROKEN_WORD.sub(self._joined, text)).replace(SOFT_BREAK, " ")

    def _unsplit(self, pair: re.Match[str]) -> str:
        """A link's target in the middle of a heading often leaves a space there: "Balance Shee t"."""
        start, end = pair[1].lower(), pair[2].lower()
        is_split = (
            self._words[start + end] > 2 * min(self._words[start], self._words[end])
            and pair[1][-1].isupper() == pair[2][0].isupper()
        )
        return pair[1] if is_split else pair[0]

    def _joined(self, broken: re.Match[str]) -> str:
        """The hyphen stays where the rest of the document shows it to belong to the word."""
        start, hyphen, end = broken.groups()
        whole, hyphenated = start + end, f"{start}-{end}"
        if hyphen == "\xad":
            return whole
        if whole.lower() in self._words and hyphenated.lower() not in self._words:
            return whole
        if end in ("and", "or", "und", "oder"):
            return f"{start}- {end}"
        known = [len(half) > 2 and half.lower() in self._words for half in (start, end)]
        is_likely = not self._splits_words and any(known) and min(len(start), len(end)) > 3
        is_compound = hyphenated.lower() in self._words or all(known) or is_likely
        return whole if end[:1].islower() and start[-1].isalpha() and not is_compound else hyphenated


def _cut_at(block: Block, titles: set[str]) -> list[Block]:
    """A paragraph with a new one at each line that shows a bookmark's title."""
    if isinstance(block, Table) or not titles:
        return [block]
    first, *lines = block.text.split("\n")
    texts = [first]
    for line in lines:
        texts[-1:] = [texts[-1], line] if _key(line) in titles - {""} else [f"{texts[-1]}\n{line}"]
    return [replace(block, text=text) for text in texts]


def _without_shared(header: list[str]) -> tuple[list[str], str]:
    """Takes out what is said of the whole table, such as its unit and "Years ended", which would fill every row."""
    corner = header[0] if _UNITS.match(header[0]) or len(header[0]) > 30 else ""
    words = [label.split() for label in header[1:]]
    shared = takewhile(lambda nth: len(set(nth)) == 1, zip(*(label[:-1] for label in words), strict=False))
    count = len(list(shared)) if len(words) > 1 else 0
    count -= bool(count and words[0][count].rstrip(",").isdecimal() and len(words[0][count]) < 4)  # A day's month.
    count = count if count > 2 else 0
    labels = [" ".join(label[count:]) for label in words]
    return ["" if corner else header[0], *labels], " ".join([corner, *words[0][:count]]).strip()


def _depth(title: str) -> int:
    """Ranks headings of one size, from 0 to 9."""
    if (word := title.partition(" ")[0].lower()) in _DIVISIONS:
        return _DIVISIONS.index(word)
    return min(4 + number[1].count("."), 8) if (number := _NUMBERED.match(title)) else 4 if title.isupper() else 9


def _key(title: str) -> str:
    """Letters only: a page shows "2.1 Setup" where its bookmark may say "Setup"."""
    return "".join(filter(str.isalpha, title)).casefold()
