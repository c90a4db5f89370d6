"""What a PDF's page has besides text: lines, which part cells and strike words, and what lies behind the text."""

import ctypes
import math
from collections.abc import Callable, Iterator
from typing import Any

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from memory_rag.ingest.readers.pages.spans import Box

Colour = tuple[int, int, int, int]

_THIN = 3.2  # Points, with the stroke on both sides.
_WHITE = (255, 255, 255, 255)
_MAX_FORM_DEPTH = 8
_MAX_SHAPES = 5_000  # More make a map or a chart, whose lines mean nothing to the text.


class Frame:
    """Turns the PDF's coordinates into those in which text at `angle` degrees runs to the right, and y downwards."""

    def __init__(self, angle: int) -> None:
        self.angle = angle
        self._cos, self._sin = round(math.cos(math.radians(angle))), round(math.sin(math.radians(angle)))

    def point(self, x: float, y: float) -> tuple[float, float]:
        return x * self._cos + y * self._sin, x * self._sin - y * self._cos

    def box(self, left: float, bottom: float, right: float, top: float) -> Box:
        if not self.angle and left <= right and bottom <= top:  # The usual case, which is worth its speed.
            return Box(left, -top, right, -bottom)
        (x0, y0), (x1, y1) = self.point(left, bottom), self.point(right, top)
        return Box(min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1))


def fill_colour(getter: Callable[..., int], *of: object) -> Colour | None:
    red, green, blue, alpha = channels = [ctypes.c_uint() for _ in range(4)]
    return (red.value, green.value, blue.value, alpha.value) if getter(*of, *channels) else None


class Drawings:
    def __init__(self, page: pdfium.PdfPage, frame: Frame, box: Box) -> None:
        self.box = box
        self.rules: list[Box] = []
        self.walls: list[Box] = []
        self.fills: list[Box] = []
        self.curves = 0
        self.picture_share = 0.0
        """Of the page's area."""
        self._backdrops: list[tuple[Box, Colour | None]] = []  # None stands for many colours.
        self._bars: list[tuple[Box, Colour]] = []
        edges = [ctypes.c_float() for _ in range(4)]
        for shape, kind, matrix in _shapes(page.raw, raw.FPDFPage_CountObjects, raw.FPDFPage_GetObject, None, 0):
            raw.FPDFPageObj_GetBounds(shape, *edges)
            bounds = [edge.value for edge in edges]
            place = frame.box(*(matrix.on_rect(*bounds) if matrix else bounds))
            if kind == raw.FPDF_PAGEOBJ_PATH:
                self._path(shape, place)
            else:
                self._backdrops.append((place, None))
                self.picture_share += (kind == raw.FPDF_PAGEOBJ_IMAGE) * _area(place) / max(_area(box), 1)
        if len(self.rules) + len(self.walls) > _MAX_SHAPES:
            self.rules, self.walls = [], []

    def hides(self, colour: Colour, x: float, y: float, size: float) -> bool:
        """Whether text of this colour cannot be seen at this place: white on white, or black under a black bar."""
        if not colour[3] or not self.box.holds(x, y):
            return True
        if _is_alike(colour, _WHITE):
            return all(behind and _is_alike(behind, _WHITE) for box, behind in self._backdrops if box.holds(x, y))
        for box, bar in self._bars:
            is_over = box.holds(x, y) and 0.7 * size < box.bottom - box.top < 2 * size
            if is_over and _is_alike(colour, bar) and self._is_uppermost(box, x, y):
                return True
        return False

    def _is_uppermost(self, bar: Box, x: float, y: float) -> bool:
        return next(box for box, _ in reversed(self._backdrops) if box.holds(x, y)) == bar

    def _path(self, shape: Any, box: Box) -> None:
        width, height = box.right - box.left, box.bottom - box.top
        if min(width, height) <= _THIN:
            if width > height:
                self.rules.append(box._replace(top=(box.top + box.bottom) / 2))
            elif height > _THIN:
                self.walls.append(box._replace(left=(box.left + box.right) / 2))
            return
        fill, stroke = ctypes.c_int(), ctypes.c_int()
        raw.FPDFPath_GetDrawMode(shape, fill, stroke)
        is_rectangle = raw.FPDFPath_CountSegments(shape) <= 6
        self.curves += not is_rectangle
        if fill.value:
            colour = fill_colour(raw.FPDFPageObj_GetFillColor, shape)
            self._backdrops.append((box, colour))
            self.fills += [box] * is_rectangle
            if is_rectangle and colour and colour[3] == 255 and max(colour[:3]) < 40 and len(self._bars) < 200:
                self._bars.append((box, colour))
        if stroke.value and is_rectangle:
            self.rules += [box._replace(bottom=box.top), box._replace(top=box.bottom)]
            self.walls += [box._replace(right=box.left, left=box.left + 0.5), box._replace(left=box.right - 0.5)]


def _shapes(
    parent: Any, count: Callable[..., int], get: Callable[..., Any], matrix: pdfium.PdfMatrix | None, depth: int
) -> Iterator[tuple[Any, int, pdfium.PdfMatrix | None]]:
    """All but text, each with its type and the matrix of the forms that it lies in."""
    for index in range(count(parent)):
        kind = raw.FPDFPageObj_GetType(shape := get(parent, index))
        if kind == raw.FPDF_PAGEOBJ_FORM and depth < _MAX_FORM_DEPTH:
            raw.FPDFPageObj_GetMatrix(shape, own := raw.FS_MATRIX())
            inner = pdfium.PdfMatrix.from_raw(own).multiply(matrix or pdfium.PdfMatrix())
            yield from _shapes(shape, raw.FPDFFormObj_CountObjects, raw.FPDFFormObj_GetObject, inner, depth + 1)
        elif kind != raw.FPDF_PAGEOBJ_TEXT:
            yield shape, kind, matrix


def _area(box: Box) -> float:
    return (box.right - box.left) * (box.bottom - box.top)


def _is_alike(one: Colour, other: Colour) -> bool:
    return abs(one[0] - other[0]) + abs(one[1] - other[1]) + abs(one[2] - other[2]) < 12
