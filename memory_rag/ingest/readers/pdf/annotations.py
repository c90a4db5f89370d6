"""What is laid over a PDF's page: form fields, links, comments and struck words."""

import ctypes
from collections.abc import Callable
from typing import Any, NamedTuple

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from memory_rag.ingest.readers.marks import address_after, comment, is_absolute
from memory_rag.ingest.readers.pages.spans import Box, Span
from memory_rag.ingest.readers.pdf.drawings import Frame

_UNSEEN = raw.FPDF_ANNOT_FLAG_HIDDEN | raw.FPDF_ANNOT_FLAG_NOVIEW
_TICKED = (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON)
_FILLED = (raw.FPDF_FORMFIELD_TEXTFIELD, raw.FPDF_FORMFIELD_COMBOBOX, raw.FPDF_FORMFIELD_LISTBOX)
_PASSWORD = 1 << 13
_MAX_ANNOTATIONS = 2_000
_LABEL_DISTANCE = 200  # Points.


class _Field(NamedTuple):
    box: Box
    name: str
    value: str
    is_box: bool


class Annotations:
    def __init__(self, pdf: pdfium.PdfDocument, page: pdfium.PdfPage, frame: Frame) -> None:
        self.comments: list[str] = []
        self.strikes: list[Box] = []
        self._fields: list[_Field] = []
        self._links: list[tuple[Box, str]] = []
        self._pdf, self._frame = pdf, frame
        for index in range(min(raw.FPDFPage_GetAnnotCount(page), _MAX_ANNOTATIONS)):
            note = raw.FPDFPage_GetAnnot(page, index)
            if note and not raw.FPDFAnnot_GetFlags(note) & _UNSEEN:
                self._take(note)
            raw.FPDFPage_CloseAnnot(note)

    def placed_among(self, words: list[Span]) -> list[Span]:
        """The words, with each link's address after its text, and each field's value beside its label."""
        for at, (box, address) in enumerate(self._links):
            inside = [word for word in words if box.holds(word.middle, word.baseline - word.size / 3)]
            goes_on = any(
                other == address and abs(later.top - box.bottom) < 8 for later, other in self._links[at + 1 : at + 2]
            )
            if inside and not goes_on:
                text = inside[-1].text.rstrip(".,;:")
                shown = "".join(word.text for word in words if abs(word.baseline - box.bottom) < 3 * word.size)
                inside[-1].text = text + address_after(shown, address) + inside[-1].text[len(text) :]
        labels, taken = list(words), set[int]()
        for field in self._fields:
            words += _place(field, labels, taken)
        return words

    def _take(self, note: Any) -> None:
        kind = raw.FPDFAnnot_GetSubtype(note)
        raw.FPDFAnnot_GetRect(note, rect := raw.FS_RECTF())
        box = self._frame.box(rect.left, rect.bottom, rect.right, rect.top)
        if kind == raw.FPDF_ANNOT_WIDGET:
            self._take_field(note, box)
        elif kind == raw.FPDF_ANNOT_LINK:
            action, address = raw.FPDFLink_GetAction(raw.FPDFAnnot_GetLink(note)), ctypes.create_string_buffer(2000)
            raw.FPDFAction_GetURIPath(self._pdf, action, address, len(address))
            if is_absolute(text := address.value.decode(errors="replace")):
                self._links.append((box, text))
        elif kind != raw.FPDF_ANNOT_POPUP:
            said, author = (_string(raw.FPDFAnnot_GetStringValue, note, key) for key in (b"Contents", b"T"))
            self.comments += filter(None, [comment(said, author)])
        if kind == raw.FPDF_ANNOT_STRIKEOUT:
            lines, corners = [], raw.FS_QUADPOINTSF()
            for index in range(raw.FPDFAnnot_CountAttachmentPoints(note)):
                raw.FPDFAnnot_GetAttachmentPoints(note, index, corners)
                xs, ys = (corners.x1, corners.x2, corners.x3), (corners.y1, corners.y2, corners.y3)
                lines.append(self._frame.box(min(xs), min(ys), max(xs), max(ys)))
            self.strikes += [line._replace(top=(line.top + line.bottom) / 2) for line in lines or [box]]

    def _take_field(self, note: Any, box: Box) -> None:
        form = self._pdf.formenv
        if not form:  # The fields of a form that was merged into another file are often on their own.
            name, value = (_string(raw.FPDFAnnot_GetStringValue, note, key) for key in (b"T", b"V"))
            is_box = _string(raw.FPDFAnnot_GetStringValue, note, b"FT") == "Btn"
            is_ticked = _string(raw.FPDFAnnot_GetStringValue, note, b"AS") not in ("", "Off")
        else:
            kind = raw.FPDFAnnot_GetFormFieldType(form, note)
            is_password = raw.FPDFAnnot_GetFormFieldFlags(form, note) & _PASSWORD
            if kind not in _TICKED and (kind not in _FILLED or is_password):
                return
            shown_name = _string(raw.FPDFAnnot_GetFormFieldAlternateName, form, note)
            name = shown_name or _string(raw.FPDFAnnot_GetFormFieldName, form, note)
            value, is_box, is_ticked = self._value(note), kind in _TICKED, raw.FPDFAnnot_IsChecked(form, note)
        if value := ("[x]" if is_ticked else "[ ]") if is_box else " ".join(value.split()):
            self._fields.append(_Field(box, name, value, is_box))

    def _value(self, note: Any) -> str:
        """A list shows the labels of its chosen options, and stores codes."""
        form = self._pdf.formenv
        options = range(max(raw.FPDFAnnot_GetOptionCount(form, note), 0))
        chosen = [at for at in options if raw.FPDFAnnot_IsOptionSelected(form, note, at)]
        labels = ", ".join(_string(raw.FPDFAnnot_GetOptionLabel, form, note, at) for at in chosen)
        return labels or _string(raw.FPDFAnnot_GetFormFieldValue, form, note)


def _place(field: _Field, words: list[Span], taken: set[int]) -> list[Span]:
    """Adds the field's value to the label beside it. Where there is none, gives it as a word under its own name."""
    box = field.box
    beside = [word for word in words if box.top - 2 < word.baseline - word.size / 3 < min(box.bottom, box.top + 25) + 2]
    before = (word for word in beside if 0 < box.left + 3 - word.right < _LABEL_DISTANCE)
    after = (word for word in beside if -3 < word.left - box.right < 2 * word.size)
    left = max(before, key=lambda word: word.right, default=None)
    right = min(after, key=lambda word: word.left, default=None)
    is_free = left is not None and left.order not in taken
    asks = left and right and is_free and left.text.endswith(":") and box.left - left.right < right.left - box.right
    if field.is_box and right and not asks:
        right.text, right.left = f"{field.value} {right.text}", box.left
    elif left and is_free:
        left.text = f"{left.text.rstrip('_')}{'' if left.text.rstrip('_')[-1:] in ':?' else ':'} {field.value}"
        taken.add(left.order)
    else:
        text = f"{field.name.rstrip(': ')}: {field.value}" if field.name else field.value
        return [Span(text, box.left, box.right, min(box.bottom, box.top + 14) - 3, 10, order=len(words))]
    return []


def _string(getter: Callable[..., int], *of: object) -> str:
    size = getter(*of, None, 0)
    buffer = ctypes.create_string_buffer(size + 2)
    getter(*of, ctypes.cast(buffer, ctypes.POINTER(ctypes.c_ushort)), size)
    return buffer.raw[:size].decode("utf-16-le", "replace").rstrip("\0")
