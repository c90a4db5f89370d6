"""The text layer of a PDF, page by page, with its bookmarks as headings."""

import ctypes
import re
import statistics
import unicodedata
from collections import defaultdict
from contextlib import closing
from itertools import islice, pairwise

import pypdfium2 as pdfium  # type: ignore[import-untyped]
import pypdfium2.raw as raw  # type: ignore[import-untyped]

from memory_rag.ingest.readers.builder import Builder
from memory_rag.ingest.readers.limits import MAX_PAGES, check_limit
from memory_rag.text.layout import Document, UnreadableError

_BROKEN_WORD = re.compile(r"(?<!\w)(\w*+)[\ufffe\x02](\w*)")
_LIGATURES = {code: unicodedata.normalize("NFKC", chr(code)) for code in range(0xFB00, 0xFB07)}
_UNPRINTABLE = re.compile("[\0-\x08\x0e-\x1f\x7f-\x9f\ue000-\uf8ff\ufffd-\uffff]")
_LATIN_WORD = re.compile(r"\b[A-Za-z][a-z]*[aeiou][a-z]*\b")
_WRAPPED = re.compile(r"(?<=[^\n]{40})\n(?=[a-zß-ÿа-я])")
_PARAGRAPH_GAP = 1.35  # Times the page's usual distance between lines.
_MAX_BOOKMARKS_A_PAGE = 50

Bookmark = tuple[int, str]


def read_pdf(data: bytes) -> Document:
    builder, garbled = Builder(), 0
    with closing(_open(data)) as pdf:
        check_limit(len(pdf), MAX_PAGES, "pages")
        bookmarks = _bookmarks(pdf)
        for index in range(len(pdf)):
            lines = _page_lines(pdf, index)
            garbled += lines is None
            builder.page(index + 1)
            _write_page(builder, lines or [], bookmarks[index])
    document = builder.document()
    if not document.text.strip():
        cause = "text layer is garbled" if garbled else "pages have no text, as in a scan"
        raise UnreadableError("no_text", f"The PDF's {cause}. Run OCR on it first, for example with ocrmypdf.")
    return document


def _open(data: bytes) -> pdfium.PdfDocument:
    try:
        return pdfium.PdfDocument(data)
    except pdfium.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise UnreadableError("encrypted", "The PDF needs a password. Save a copy without one.") from None
        raise


def _bookmarks(pdf: pdfium.PdfDocument) -> dict[int, list[Bookmark]]:
    """Levels and titles by page index."""
    found: dict[int, list[Bookmark]] = defaultdict(list)
    for bookmark in islice(pdf.get_toc(), MAX_PAGES):
        try:
            target, title = bookmark.get_dest(), bookmark.get_title()
        except (pdfium.PdfiumError, UnicodeError):
            continue
        if target is not None and (index := target.get_index()) is not None:
            found[index].append((bookmark.level, title))
    return found


def _page_lines(pdf: pdfium.PdfDocument, index: int) -> list[str] | None:
    """The page's lines, with an empty one between paragraphs. None for a page that is broken or garbled."""
    try:
        with closing(pdf[index]) as page, closing(page.get_textpage()) as layer:
            text = layer.get_text_range(errors="replace")
            if _is_garbled(text, layer):
                return None
            lines = text.split("\r\n")
            gaps = _gaps(lines, layer)
    except pdfium.PdfiumError:
        return None
    usual = statistics.median_low([gap for gap in gaps if gap > 1] or [0])
    spaced = lines[:1]
    for line, gap in zip(lines[1:], gaps, strict=True):
        spaced += ["", line] if gap > usual * _PARAGRAPH_GAP else [line]
    return [line.strip() for line in _mended("\n".join(spaced)).split("\n")]


def _gaps(lines: list[str], layer: pdfium.PdfTextPage) -> list[float]:
    """How far each line after the first lies below the end of the one before."""
    x, y = ctypes.c_double(), ctypes.c_double()

    def baseline(offset: int) -> float:
        raw.FPDFText_GetCharOrigin(layer, raw.FPDFText_GetCharIndexFromTextIndex(layer, offset), x, y)
        return y.value

    spans, offset = [], 0
    for line in lines:
        length = len(line.encode("utf-16-le", "replace")) // 2
        spans.append((baseline(offset), baseline(offset + max(length - 1, 0))))
        offset += length + 2
    return [above[1] - below[0] for above, below in pairwise(spans)]


def _is_garbled(text: str, layer: pdfium.PdfTextPage) -> bool:
    """Fonts without a map to Unicode give glyph numbers, which show as control codes or as a cipher."""
    visible = len("".join(text.split()))
    if len(_UNPRINTABLE.findall(text)) > visible * 0.3:
        return True
    probes = range(0, layer.count_chars(), layer.count_chars() // 50 + 1)
    unmapped = sum(raw.FPDFText_HasUnicodeMapError(layer, index) == 1 for index in probes)
    # Old TeX fonts have no map either, but their glyph numbers are ASCII.
    return unmapped > len(probes) / 2 and sum(map(len, _LATIN_WORD.findall(text))) < visible * 0.3


def _mended(text: str) -> str:
    """Joins words that a line break split. The hyphen stays where the page shows it to belong to the word."""

    def joined(word: re.Match[str]) -> str:
        hyphenated = f"{word[1]}-{word[2]}"
        return hyphenated if not word[2][:1].islower() or hyphenated in nearby else word[1] + word[2]

    nearby = text[:20_000]
    return _UNPRINTABLE.sub("", _BROKEN_WORD.sub(joined, text)).translate(_LIGATURES)


def _write_page(builder: Builder, lines: list[str], bookmarks: list[Bookmark]) -> None:
    """A bookmark takes effect at the line that shows its title, or else as early as it can."""
    keys = [_key(line) for line in lines] if bookmarks else []
    done = 0
    for level, title in bookmarks[:_MAX_BOOKMARKS_A_PAGE]:
        key = _key(title)
        at = next((index for index in range(done, len(keys)) if key and keys[index] == key), done)
        _write_lines(builder, lines[done:at])
        builder.enter(level, title)
        done = at
    _write_lines(builder, lines[done:])


def _write_lines(builder: Builder, lines: list[str]) -> None:
    for paragraph in "\n".join(lines).split("\n\n"):
        builder.paragraph(_WRAPPED.sub(" ", paragraph))


def _key(title: str) -> str:
    """Letters only: a page shows "2.1 Setup" where its bookmark may say "Setup"."""
    return "".join(filter(str.isalpha, title)).casefold()
