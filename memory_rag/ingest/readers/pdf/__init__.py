"""A PDF, page by page: from its text layer, or by OCR where it has none."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from itertools import groupby, islice

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from memory_rag.ingest.readers.formats import OCR_ADVICE, has_ocr
from memory_rag.ingest.readers.limits import MAX_PAGES, check_limit
from memory_rag.ingest.readers.pages.direction import in_logical_order
from memory_rag.ingest.readers.pages.spans import Page, rows_of
from memory_rag.ingest.readers.pages.writing import Bookmark, document_of
from memory_rag.ingest.readers.pdf.annotations import Annotations
from memory_rag.ingest.readers.pdf.drawings import Drawings, Frame
from memory_rag.ingest.readers.pdf.text_layer import UNKNOWN, TextLayer
from memory_rag.ingest.readers.pdf.turned import placed_labels
from memory_rag.ingest.readers.reading import Reading
from memory_rag.text.layout import Document, UnreadableError

_SCANNED, _GARBLED, _BROKEN = "Scanned text", "A garbled text layer", "Damaged content"
_STAMP_CHARS = 80  # A scan may carry this much real text: a page number, a title, the scanner's name.
_SCAN_SHARE = 0.3
_OUTLINED_LETTERS = 50


def read_pdf(data: bytes, reading: Reading) -> Document:
    pages: list[Page] = []
    lacking: dict[int, str] = {}
    with closing(_open(data)) as pdf:
        check_limit(len(pdf), MAX_PAGES, "pages")
        pdf.init_forms()
        for number in range(1, len(pdf) + 1):
            page, trouble = _page(pdf, number)
            pages += [page] if page else []
            lacking |= {number: trouble} if trouble else {}
        if reading.ocr and has_ocr():
            _scan(pdf, pages, lacking, reading)
        return document_of(pages, _bookmarks(pdf), _omissions(pdf, pages, lacking))


def _omissions(pdf: pdfium.PdfDocument, pages: list[Page], lacking: dict[int, str]) -> Iterator[str]:
    if pdf.get_formtype() == raw.FORMTYPE_XFA_FULL:
        yield "Its XFA form is not read. Print it to a new PDF in Adobe Reader."
    if files := pdf.count_attachments():
        yield f"The files attached to it ({files:,}) are not read. Save them into the folder."
    if numbers := [page.number for page in pages if UNKNOWN in _text(page) + "".join(page.asides)]:
        yield f"Characters on {_listed(numbers)} have no meaning in their font, and are stored as {UNKNOWN}."
    for trouble in dict.fromkeys(lacking.values()):
        numbers = [number for number in lacking if lacking[number] == trouble]
        advice = "Save or download the file again." if trouble == _BROKEN else f"For OCR, {OCR_ADVICE}"
        yield f"{trouble} on {_listed(numbers)} is not read. {advice}"


def _open(data: bytes) -> pdfium.PdfDocument:
    try:
        return pdfium.PdfDocument(data)
    except pdfium.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise UnreadableError("encrypted", "The PDF needs a password. Save a copy without one.") from None
        raise


def _page(pdf: pdfium.PdfDocument, number: int) -> tuple[Page | None, str | None]:
    """The page as its text layer has it, and what keeps that from being all of it."""
    try:
        with closing(pdf[number - 1]) as source, closing(source.get_textpage()) as text:
            layer = TextLayer(text, source.get_rotation())
            frame = Frame(layer.angle)
            page = Page(number, frame.box(*source.get_bbox()))
            if layer.is_garbled():
                return page, _GARBLED
            drawings, notes = Drawings(source, frame, page.box), Annotations(pdf, source, frame)
            words, turned = layer.words(frame, drawings, notes.strikes)
    except pdfium.PdfiumError:
        return None, _BROKEN
    if layer.has_right_to_left:
        words = list(in_logical_order(words, drawings.walls))
    words, turned_texts = placed_labels(notes.placed_among(words), turned)
    page.rows = rows_of(words, drawings.walls)
    page.rules, page.walls, page.fills = drawings.rules, drawings.walls, drawings.fills
    page.asides = [*turned_texts, *notes.comments]
    length = sum(len(word.text) for word in words)
    is_pictured = drawings.picture_share > (_SCAN_SHARE if length else 0.01) or (
        not length and drawings.curves > _OUTLINED_LETTERS
    )
    return page, _SCANNED if is_pictured and length < _STAMP_CHARS and not layer.is_from_ocr else None


def _scan(pdf: pdfium.PdfDocument, pages: list[Page], lacking: dict[int, str], reading: Reading) -> None:
    """Put the pages that lack text through OCR, and take them off that list."""
    wanted = [at for at, page in enumerate(pages) if page.number in lacking]
    for done, at in enumerate(wanted):
        from memory_rag.ingest.readers.pages.ocr import LONGEST_SIDE, scanned_page

        reading.on_scan(done, len(wanted))
        old = pages[at]
        with closing(pdf[old.number - 1]) as source:
            new = scanned_page(source.render(scale=LONGEST_SIDE / max(source.get_size())).to_pil(), old.number)
        if len(_text(new)) > len(_text(old)):
            pages[at], new.asides = new, old.asides
        if lacking.pop(old.number) == _GARBLED and not new.rows:
            lacking[old.number] = _BROKEN


def _text(page: Page) -> str:
    return "".join(cell.text for row in page.rows for cell in row)


def _listed(numbers: list[int]) -> str:
    """Such as "pages 2, 5-7"."""
    runs = [[number for _, number in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])]
    listed = ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 2 else ", ".join(map(str, run)) for run in runs)
    return f"page{'s' * (len(numbers) > 1)} {listed}"


def _bookmarks(pdf: pdfium.PdfDocument) -> dict[int, list[Bookmark]]:
    """Levels and titles by page number."""
    found: dict[int, list[Bookmark]] = defaultdict(list)
    for bookmark in islice(pdf.get_toc(), MAX_PAGES):
        try:
            target, title = bookmark.get_dest(), bookmark.get_title()
        except (pdfium.PdfiumError, UnicodeError):
            continue
        if target is not None and (index := target.get_index()) is not None:
            found[index + 1].append((bookmark.level, title))
    return found
