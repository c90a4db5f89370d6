"""The text in pictures, by RapidOCR, whose models come in its wheel. Only loaded where the `ocr` extra is installed."""

import io
import math
import os
import re
from dataclasses import replace
from functools import cache
from statistics import mean, median

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError
from rapidocr import RapidOCR

from memory_rag.ingest.readers.limits import MAX_PAGES, MAX_PIXELS, check_limit
from memory_rag.ingest.readers.pages.spans import Box, Page, Span, rows_of
from memory_rag.ingest.readers.pages.writing import document_of
from memory_rag.ingest.readers.reading import Reading
from memory_rag.text.layout import Document, UnreadableError

LONGEST_SIDE = 2000
"""In pixels. RapidOCR scales larger pictures down to this."""

_UPRIGHT_SCORE = 0.85
_LEAST_SCORE = 0.5
_POINTS_A_LINE = 10
_STRAY_DOLLAR = re.compile(r"(?:(\(?\d[\d,.]*\)?) ?)?[S$]")

Line = tuple[str, float, list[list[float]]]
"""Text, its score, and its corners clockwise from the top left."""


def read_image(data: bytes, reading: Reading) -> Document:
    Image.MAX_IMAGE_PIXELS = None  # Checked below, with a clearer message.
    pages = []
    try:
        image = Image.open(io.BytesIO(data), formats=("PNG", "JPEG", "TIFF", "BMP", "WEBP", "GIF"))
    except UnidentifiedImageError:
        raise UnreadableError("damaged", "The content is not that of a picture. Save or download it again.") from None
    count = getattr(image, "n_frames", 1) if image.format == "TIFF" else 1
    check_limit(count, MAX_PAGES, "pages")
    for index in range(count):
        image.seek(index)
        check_limit(image.width * image.height, MAX_PIXELS, "pixels")
        reading.on_scan(index, count)
        pages.append(scanned_page(ImageOps.exif_transpose(image), index + 1))
    if not any(page.rows for page in pages):
        raise UnreadableError("no_text", "OCR finds no text in the picture.")
    return document_of(pages, {}, [])


def scanned_page(image: Image.Image, number: int) -> Page:
    """The page may be askew, on its side or upside down."""
    image = _on_white(image)
    lines = _lines(image)
    for angle in (90, 180) if _is_sideways(lines) else (180,):
        if lines and _score(lines) < _UPRIGHT_SCORE:
            turned = _lines(other := image.rotate(angle, expand=True))
            image, lines = (other, turned) if angle == 90 or _score(turned) > _score(lines) else (image, lines)
    lines = [line for line in lines if line[1] >= _LEAST_SCORE and line[0].strip()]
    if not lines:
        return Page(number, Box(0, 0, 1, 1))
    # A line's box tells little of its font, so all count as one size, to which the page is scaled.
    scale = 1.25 * _POINTS_A_LINE / median(math.dist(corners[0], corners[3]) for _, _, corners in lines)
    longest = sorted((corners for _, _, corners in lines), key=lambda corners: corners[0][0] - corners[1][0])[:15]
    skew = median(math.atan2(right[1] - left[1], right[0] - left[0]) for left, right, *_ in longest)
    level = scale * np.array([[math.cos(skew), -math.sin(skew)], [math.sin(skew), math.cos(skew)]])
    has_dollars = any("$" in text or (text[0] != "S" and _STRAY_DOLLAR.fullmatch(text)) for text, _, _ in lines)
    spans = []
    for text, _, corners in lines:
        xs, ys = (np.array(corners) @ level).T
        span = Span(text.strip(), xs.min() + 2, xs.max() - 2, ys.mean() + 3, _POINTS_A_LINE)
        spans += _dollar_apart(span) if has_dollars else [span]
    rows = rows_of(sorted(spans, key=lambda span: span.baseline))
    for order, cell in enumerate(cell for row in rows for cell in row):
        cell.order = order
    return Page(number, Box(0, 0, image.width * scale, image.height * scale), rows, is_scan=True)


def lines_of(image: Image.Image) -> list[Line]:
    """The lines as they lie on a picture of at most `LONGEST_SIDE`."""
    return _lines(_on_white(image))


def _dollar_apart(span: Span) -> list[Span]:
    """In accounts a dollar sign stands far from its amount, and is often read as an S, or with the amount before."""
    if not (found := _STRAY_DOLLAR.fullmatch(span.text)):
        return [span]
    sign = replace(span, text="$", left=span.right - span.size / 2)
    return [replace(span, text=found[1], right=sign.left - span.size), sign] if found[1] else [sign]


def _on_white(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # 16 bits of grey, which a plain conversion would clip to white.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    image = image.convert("RGBA")
    image.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")


def _lines(image: Image.Image) -> list[Line]:
    found = _engine()(image)
    if not getattr(found, "txts", None):
        return []
    return list(zip(found.txts, found.scores, found.boxes.tolist(), strict=True))


def _is_sideways(lines: list[Line]) -> bool:
    return sum(len(text) * (1 if math.dist(a, d) > math.dist(a, b) else -1) for text, _, (a, b, _, d) in lines) > 0


def _score(lines: list[Line]) -> float:
    """RapidOCR reads a line that runs downwards, but then the lines come in the wrong order."""
    return mean(score for _, score, _ in lines) / (2 if _is_sideways(lines) else 1) if lines else 0


@cache
def _engine() -> RapidOCR:
    threads = min(4, len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)
    return RapidOCR(
        params={
            "Global.log_level": "critical",
            "Global.text_score": 0.0,
            "Global.use_cls": False,  # It turns single lines over, also some that were upright.
            "EngineConfig.onnxruntime.intra_op_num_threads": threads,
        }
    )
