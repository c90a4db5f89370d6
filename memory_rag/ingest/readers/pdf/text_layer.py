"""The words that a PDF's page shows, from its characters."""

import ctypes
import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress, pairwise, repeat
from typing import NamedTuple

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from memory_rag.ingest.readers.marks import Look, marked, spelled_out
from memory_rag.ingest.readers.pages.direction import RIGHT_TO_LEFT
from memory_rag.ingest.readers.pages.spans import Box, Span
from memory_rag.ingest.readers.pdf.drawings import Colour, Drawings, Frame, fill_colour
from memory_rag.ingest.readers.pdf.strikes import closed_up, crosses, striking
from memory_rag.ingest.readers.pdf.turned import Turned

UNKNOWN = "\ufffd"
_WORD = re.compile(r"\S+")
_UNPRINTABLE = re.compile("[\0-\x08\x0e-\x1f\x7f-\x9f\ue000-\uf01f\uf100-\uf8ff\ufdd0-\ufdef\ufffd-\uffff]")
_LATIN_WORD = re.compile(r"\b[A-Za-z][a-z]*[aeiou][a-z]*\b")
_LINE_END_HYPHEN = re.compile("[\x02\ufffe]")  # As PDFium writes it, and also a character that it does not know.
_PLAIN = {code: unicodedata.normalize("NFKC", chr(code)) for code in range(0xFB00, 0xFB07)}
_ACCENTS = dict(
    zip(
        "`´ˆ^˜~¯˘˙¨˚˝ˇ¸˛",
        "\u0300\u0301\u0302\u0302\u0303\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327\u0328",
        strict=True,
    )
)
_ACCENT = re.compile(f"[{re.escape(''.join(_ACCENTS))}\u05b0-\u05bd\u05c1\u05c2\u064b-\u0652]")  # And vowel marks.
_BOLD = re.compile(rb"bold|black|heavy|demi|-medi(?!um)|cmbx|sfbx", re.I)
_FIXED = re.compile(rb"courier|mono(?!type)|consol|menlo|monaco|code(?!c)|typewriter|cmtt|sftt|nimbusmon", re.I)
_CODED = {
    "symbol": re.compile(rb"(?:^|\+)(?:Open|Standard)?Symbol(?!a)"),
    "wingdings": re.compile(rb"Wingdings(?!.?\d)"),
}
_PROBES = 50
_UNCHECKED = ctypes.CFUNCTYPE(ctypes.c_int)  # Halves the cost of a call that is made for each character.


class _Style(NamedTuple):
    size: float
    angle: int
    bold: bool
    fixed: bool
    font: str
    face: int
    colour: Colour | None
    invisible: bool


class TextLayer:
    def __init__(self, text: pdfium.PdfTextPage, rotation: int) -> None:
        self._page, self._text, count = text, text.raw, text.count_chars()
        whole = text.get_text_range(errors="replace") if count else ""
        if len(whole) != count:  # Characters without a meaning were left out, or some take two places.
            whole = "".join(chr(min(raw.FPDFText_GetUnicode(self._text, at), 0x10FFFF)) for at in range(count))
        self._chars = _LINE_END_HYPHEN.sub(
            lambda mark: "-" if raw.FPDFText_IsHyphen(self._text, mark.start()) else mark[0], whole
        )
        self.has_right_to_left = bool(RIGHT_TO_LEFT.search(whole))
        self._styles: dict[int, _Style] = {}
        self._fonts: dict[int, tuple[bool, bool, str]] = {}
        self._probes = [at for at in range(0, count, count // _PROBES + 1) if not whole[at].isspace()]
        styles = [style for at in self._probes if (style := self._style(at))]
        angles = Counter(style.angle for style in styles if style.angle % 90 == 0)
        angles[rotation] *= 4  # An upright table of figures may have fewer characters than its turned labels.
        self.angle = angles.most_common(1)[0][0] if angles else 0
        """That of most of the text."""
        self.is_from_ocr = 2 * sum(style.invisible for style in styles) > len(styles)
        """Whether most of the text is invisible, as OCR programs lay it over a scan."""

    def is_garbled(self) -> bool:
        """Fonts without a map to Unicode give glyph numbers, which show as control codes or as a cipher."""
        visible = len("".join(self._chars.split()))
        if len(_UNPRINTABLE.findall(self._chars)) > visible * 0.3:
            return True
        unmapped = sum(raw.FPDFText_HasUnicodeMapError(self._text, at) == 1 for at in self._probes)
        # Old TeX fonts have no map either, but their glyph numbers are ASCII.
        return unmapped > len(self._probes) / 2 and sum(map(len, _LATIN_WORD.findall(self._chars))) < visible * 0.3

    def words(self, frame: Frame, drawings: Drawings, strikes: Sequence[Box]) -> tuple[list[Span], list[Turned]]:
        """The visible words at the page's angle, in the order of drawing, and those at other angles."""
        chars = self._with_accents_joined() if _ACCENT.search(self._chars) else list(self._chars)
        self._mark_unmapped(chars)
        words: list[Span] = []
        ranges: list[range] = []
        turned: list[Turned] = []
        x, y, end = ctypes.c_double(), ctypes.c_double(), 0
        for start, stop, edges in self._runs(chars):
            style, before, end = self._style(start), "".join(chars[end:start]), stop
            spaced = bool(before.strip("\r\n"))  # PDFium also breaks the line at a superscript.
            text = _spelled("".join(chars[start:stop]), style.font) if style else ""
            if not style or not text or style.size < 1 or (style.invisible and drawings.picture_share < 0.1):
                continue
            raw.FPDFText_GetCharOrigin(self._text, start, x, y)
            box, (left, baseline) = frame.box(*edges), frame.point(x.value, y.value)
            middle = (box.left + box.right) / 2, (box.top + box.bottom) / 2
            if style.colour and not style.invisible and drawings.hides(style.colour, *middle, style.size):
                continue
            word = Span(text, box.left, box.right, baseline, style.size, style.bold, spaced, len(words), style.fixed)
            if style.angle == frame.angle:
                words.append(word)
                ranges.append(range(start, stop))
            else:
                turned.append((replace(word, left=left, spaced=bool(before)), box, style.angle - frame.angle))
        if lines := [*strikes, *striking(drawings.rules, words)]:
            for word, indexes in zip(words, ranges, strict=True):
                if through := [line for line in lines if crosses(line, word)]:
                    word.text = _spelled(
                        "".join(chars[at] for at in indexes if not self._is_under(at, through, frame)), ""
                    )
            words = closed_up(words)
        return _laid_down(words), turned

    def _mark_unmapped(self, chars: list[str]) -> None:
        """PDFium gives a glyph's code where neither its font's map nor its name tells what it means.

        The code is trusted in a font of known symbols, and in one whose codes spell words, as those of old TeX do.
        """
        doubtful = {found.start() for found in _UNPRINTABLE.finditer(self._chars)}
        places, is_unmapped = range(len(chars)), ctypes.cast(raw.FPDFText_HasUnicodeMapError, _UNCHECKED)
        doubtful.update(compress(places, map(is_unmapped, repeat(self._text), places)))
        styles = {at: style for at in sorted(doubtful) if chars[at] not in ("", " ") and (style := self._style(at))}
        spelled: dict[int, str] = defaultdict(str)
        for at, style in styles.items():
            spelled[style.face] += " " * (at - 1 not in styles) + chars[at]
        trusted = {face for face, text in spelled.items() if any(len(word) > 2 for word in _LATIN_WORD.findall(text))}
        for at, style in styles.items():
            if _UNPRINTABLE.match(chars[at]) or not (style.font or style.face in trusted):
                chars[at] = "−" if style.size and self._is_bar(at, style.size) else UNKNOWN

    def _is_bar(self, at: int, size: float) -> bool:
        """Whether a glyph has the shape of a minus sign: thin, as wide as a digit, and at half its height."""
        left, bottom, right, top = (edge / size for edge in self._page.get_charbox(at))
        raw.FPDFText_GetCharOrigin(self._text, at, ctypes.c_double(), y := ctypes.c_double())
        return bool(0 < top - bottom < 0.12 and 0.4 < right - left < 0.8 and 0.15 < bottom - y.value / size < 0.4)

    def _runs(self, chars: list[str]) -> Iterator[tuple[int, int, tuple[float, float, float, float]]]:
        """Words, cut where the font or the baseline changes, each with its left, bottom, right and top."""
        measure, result = ctypes.cast(raw.FPDFText_GetLooseCharBox, _UNCHECKED), ctypes.byref(rect := raw.FS_RECTF())
        for word in _WORD.finditer("".join([char[:1] or "\0" for char in chars])):
            start, left, bottom, right, top = -1, 0.0, 0.0, 0.0, 0.0
            is_by_glyph = self.has_right_to_left and RIGHT_TO_LEFT.search(word[0])
            for at in range(*word.span()):
                if not chars[at]:
                    continue
                measure(self._text, at, result)
                is_next = rect.left == left if is_by_glyph else left <= rect.left < right + (top - bottom) / 8
                if start >= 0 and is_next and rect.top == top and rect.bottom == bottom:
                    right = rect.right
                    continue
                if start >= 0:
                    yield start, at, (left, bottom, right, top)
                start, left, bottom, right, top = at, rect.left, rect.bottom, rect.right, rect.top
            if start >= 0:
                yield start, word.end(), (left, bottom, right, top)

    def _style(self, at: int) -> _Style | None:
        shape = raw.FPDFText_GetTextObject(self._text, at)
        if not shape:
            return None
        key = ctypes.addressof(shape.contents)
        if key not in self._styles:
            raw.FPDFText_GetMatrix(self._text, at, matrix := raw.FS_MATRIX())
            size = raw.FPDFText_GetFontSize(self._text, at)
            angle = math.degrees(math.atan2(matrix.b, matrix.a)) + 180 * (size < 0)
            nearest = round(angle / 90) * 90
            mode = raw.FPDFTextObj_GetTextRenderMode(shape)
            font = raw.FPDFTextObj_GetFont(shape)
            if (known := ctypes.addressof(font.contents)) not in self._fonts:
                raw.FPDFFont_GetBaseFontName(font, name := ctypes.create_string_buffer(200), 200)
                coded = next((font for font, names in _CODED.items() if names.search(name.value)), "")
                self._fonts[known] = bool(_BOLD.search(name.value)), bool(_FIXED.search(name.value)), coded
            is_bold, is_fixed, coded = self._fonts[known]
            self._styles[key] = _Style(
                abs(size) * math.hypot(matrix.c, matrix.d),
                (nearest if abs(angle - nearest) < 10 else round(angle)) % 360,
                is_bold or mode == raw.FPDF_TEXTRENDERMODE_FILL_STROKE,
                is_fixed,
                coded,
                known,
                fill_colour(raw.FPDFPageObj_GetFillColor, shape) if mode == raw.FPDF_TEXTRENDERMODE_FILL else None,
                mode == raw.FPDF_TEXTRENDERMODE_INVISIBLE,
            )
        return self._styles[key]

    def _box(self, at: int, frame: Frame) -> Box:
        raw.FPDFText_GetLooseCharBox(self._text, at, rect := raw.FS_RECTF())
        return frame.box(rect.left, rect.bottom, rect.right, rect.top)

    def _with_accents_joined(self) -> list[str]:
        """TeX draws an accent apart from its letter. The letter gets it, and the accent's own place is left empty."""
        chars, frame = list(self._chars), Frame(self.angle)
        for found in _ACCENT.finditer(self._chars):
            at, accent = found.start(), self._box(found.start(), frame)
            x, y = (accent.left + accent.right) / 2, (accent.top + accent.bottom) / 2
            nearby = sorted(range(max(at - 30, 0), min(at + 4, len(chars))), key=lambda other: abs(other - at - 0.1))
            letters = (other for other in nearby if chars[other][:1].isalpha() and chars[other] not in _ACCENTS)
            if (under := next((other for other in letters if self._box(other, frame).holds(x, y)), None)) is not None:
                letter = chars[under].replace("ı", "i") + _ACCENTS.get(found[0], found[0])
                chars[under] = unicodedata.normalize("NFC", letter)
                chars[at] = ""
        return chars

    def _is_under(self, at: int, lines: list[Box], frame: Frame) -> bool:
        box = self._box(at, frame)
        return any(line.left < (box.left + box.right) / 2 < line.right for line in lines)


def _spelled(text: str, font: str) -> str:
    if text.isascii() and not font and text.isprintable():
        return text
    whole = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    # A font of symbols has no Latin letters. Its other characters have been given their meaning already.
    look = Look(font=font if font == "wingdings" or (whole.isascii() and whole.isalpha()) else "")
    return spelled_out(marked(_UNPRINTABLE.sub(UNKNOWN, whole).translate(_PLAIN), look))


def _laid_down(words: list[Span]) -> list[Span]:
    """Chinese or Japanese that runs downwards, with its columns as lines."""
    downwards = sum(
        word.text >= "\u3000" and abs(word.left - above.left) < 1 and word.baseline > above.baseline
        for above, word in pairwise(words)
        if len(word.text) == 1
    )
    if not downwards > 0.6 * len(words) > 5:
        return words
    laid: list[Span] = []
    for word in words:
        goes_on = bool(laid) and 0 < word.baseline - laid[-1].right < 3 * word.size  # A full stop stands off centre.
        height = laid[-1].baseline if goes_on else -word.right
        laid.append(replace(word, left=word.baseline - word.size, right=word.baseline, baseline=height, spaced=False))
    return laid
