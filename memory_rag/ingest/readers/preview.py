"""What a file shows that its text lacks: a page as a picture with a quotation's place on it, or a slide's notes.

This runs in the parser process, like the readers.
"""

import base64
import io
import re
from collections.abc import Sequence
from contextlib import closing
from difflib import SequenceMatcher
from typing import TYPE_CHECKING, Any
from unicodedata import normalize

from memory_rag.ingest.readers.formats import ZIP, format_of, has_ocr
from memory_rag.ingest.readers.limits import MAX_PIXELS, check_limit

if TYPE_CHECKING:
    from PIL.Image import Image

Box = tuple[float, float, float, float]
"""Left, top, right and bottom, as shares of the page's width and height."""
Letters = list[tuple[str, Box]]

_LONGEST_SIDE = 1600  # In pixels.
_SHORTEST_MATCH, _MOST_LETTERS = 8, 20_000
_LABEL = re.compile(r"(?:^|(?<=\| ))[^|\n]*?: ", re.MULTILINE)


def preview(data: bytes, name: str, number: int, quote: str, before: str) -> dict[str, Any]:
    """Of the page or slide with this number. `before` is the page's text up to the quotation."""
    kind = format_of(data, name)
    if kind == "office":
        from memory_rag.ingest.readers.office import package, slides

        return {"notes": slides.notes_of(package.unpack(data), number)} if data.startswith(ZIP) else {}
    if kind not in ("pdf", "image"):
        return {}
    image, count, letters = _pdf_page(data, number) if kind == "pdf" else _frame(data, number)
    marks = _marks(letters, quote, before)
    if quote and not marks and has_ocr() and len(letters) < len(_plain(quote + before)):
        marks = _marks(_scanned_letters(image), quote, before)
    image.save(picture := io.BytesIO(), "WEBP", quality=88, method=0)
    return {"picture": base64.b64encode(picture.getvalue()).decode(), "count": count, "marks": marks}


def _pdf_page(data: bytes, number: int) -> tuple["Image", int, Letters]:
    import pypdfium2 as pdfium
    import pypdfium2.raw as raw

    with closing(pdfium.PdfDocument(data)) as pdf:
        pdf.init_forms()
        with closing(pdf[min(number, len(pdf)) - 1]) as page, closing(page.get_textpage()) as text:
            bitmap = page.render(scale=_LONGEST_SIDE / max(page.get_size()))
            to_bitmap, letters = bitmap.get_posconv(page).to_bitmap, Letters()
            for at in range(min(text.count_chars(), _MOST_LETTERS)):
                left, bottom, right, top = text.get_charbox(at, loose=True)
                xs, ys = zip(to_bitmap(left, top), to_bitmap(right, bottom), strict=True)
                box = (min(xs) / bitmap.width, min(ys) / bitmap.height, max(xs) / bitmap.width, max(ys) / bitmap.height)
                letters += [(letter, box) for letter in _plain(chr(raw.FPDFText_GetUnicode(text, at)))]
            return bitmap.to_pil().convert("RGB"), len(pdf), letters


def _frame(data: bytes, number: int) -> tuple["Image", int, Letters]:
    from PIL import Image, ImageOps

    file = Image.open(io.BytesIO(data), formats=("PNG", "JPEG", "TIFF", "BMP", "WEBP", "GIF"))
    count = getattr(file, "n_frames", 1) if file.format == "TIFF" else 1
    file.seek(min(number, count) - 1)
    check_limit(file.width * file.height, MAX_PIXELS, "pixels")
    image = ImageOps.exif_transpose(file).convert("RGBA")
    image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    return image, count, []


def _scanned_letters(image: "Image") -> Letters:
    """OCR places whole lines, so each letter gets an equal share of its line."""
    from memory_rag.ingest.readers.pages.ocr import lines_of

    letters = Letters()
    for text, _, corners in lines_of(image):
        xs, ys = [x / image.width for x, _ in corners], [y / image.height for _, y in corners]
        step = (max(xs) - min(xs)) / max(len(text), 1)
        for at, sign in enumerate(text):
            box = (min(xs) + at * step, min(ys), min(xs) + (at + 1) * step, max(ys))
            letters += [(letter, box) for letter in _plain(sign)]
    return letters


def _plain(text: str) -> str:
    """Letters and digits alone, since the stored text has other spaces, hyphens and ligatures than the page."""
    return "".join(filter(str.isalnum, normalize("NFKD", text).casefold()))


def _marks(letters: Letters, quote: str, before: str) -> list[Box]:
    """A box for each line of the quotation."""
    marks = list[Box]()
    for at in _matched("".join(letter for letter, _ in letters), quote, before):
        box, last = letters[at][1], marks[-1] if marks else None
        if last and last[1] < (box[1] + box[3]) / 2 < last[3]:
            marks[-1] = (min(last[0], box[0]), min(last[1], box[1]), max(last[2], box[2]), max(last[3], box[3]))
        else:
            marks.append(box)
    return marks


def _matched(page: str, quote: str, before: str) -> Sequence[int]:
    """The places in `page` of the quotation's letters."""
    wanted = _plain(quote)
    # A table's row is stored with its column labels, which the page has elsewhere.
    for words in filter(None, (wanted, _plain(_LABEL.sub("", quote)))):
        if starts := [found.start() for found in re.finditer(re.escape(words), page)]:
            start = starts[min(_plain(before).count(wanted), len(starts) - 1)]  # It may stand on the page twice.
            return range(start, start + len(words))
    blocks = SequenceMatcher(None, wanted, page, autojunk=False).get_matching_blocks()
    places = [at for one in blocks if one.size >= _SHORTEST_MATCH for at in range(one.b, one.b + one.size)]
    return places if 2 * len(places) >= len(wanted) else []
