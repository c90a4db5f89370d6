"""Rewrites an OpenDocument text, spreadsheet or presentation so that its text says what is shown."""

import re

from lxml import etree

from memory_rag.ingest.readers.limits import MAX_PAGES, check_limit
from memory_rag.ingest.readers.marks import Look, Script, aside, comment, marked
from memory_rag.ingest.readers.office.package import Element, Parts, attribute, editing, local, parsed
from memory_rag.ingest.readers.office.slides import SLIDE_BREAK, in_reading_order
from memory_rag.text.headers import STRONG

_ODF = "{urn:oasis:names:tc:opendocument:xmlns:%s:1.0}%s"
_CENTIMETRES = {"cm": 1, "mm": 0.1, "in": 2.54, "pt": 2.54 / 72}
_LENGTH = re.compile(r"(-?\d*\.?\d+)(cm|mm|in|pt)")
_SAME_HEIGHT = 0.4
_STATES = ("current-state", "current-selected", "state", "selected")
_HIDING = {"display": ("none", "false"), "visibility": ("hidden",)}


def rewrite(parts: Parts) -> int:
    """Returns the number of formulas that have no saved result."""
    with editing(parts, "content.xml") as root:
        styles = _Styles(parsed(parts, "styles.xml"), root)
        for table in root.iterfind("{*}body/{*}spreadsheet/{*}table"):
            _apply_columns(table)
        _fill_in_controls(root)
        for note in reversed(list(root.iter("{*}annotation"))):
            _move_comment(note)
        unsaved = [cell for cell in root.iter("{*}table-cell") if attribute(cell, "formula") and _has_no_result(cell)]
        for cell in unsaved:
            _as_text(cell).append(_paragraph(attribute(cell, "formula").removeprefix("of:")))
        for body in root.iterfind("{*}body"):
            _mark(body, Look(), styles)
        pages = root.findall("{*}body/{*}presentation/{*}page")
        check_limit(len(pages), MAX_PAGES, "slides")
        for page in pages:
            page[:] = in_reading_order([(_position(shape), shape) for shape in page], _SAME_HEIGHT)
            page.addprevious(before := etree.Element(page.tag))
            before.append(_frame(SLIDE_BREAK))
    return len(unsaved)


def first_sheet(parts: Parts) -> str | None:
    if b"spreadsheet" not in parts.get("mimetype", b""):
        return None
    tables = parsed(parts, "content.xml").iterfind("{*}body/{*}spreadsheet/{*}table")
    return next((attribute(table, "name") for table in tables if len(table)), None)


class _Styles:
    def __init__(self, *roots: Element) -> None:
        self._styles = {attribute(style, "name"): style for root in roots for style in root.iter("{*}style")}
        faces = (face for root in roots for face in root.iter("{*}font-face"))
        self._fonts = {attribute(face, "name"): attribute(face, "font-family") for face in faces}
        self._known: dict[str, dict[str, str]] = {}

    def hides(self, element: Element) -> bool:
        found = self.of(attribute(element, "style-name"))
        return any(found.get(key) in values or attribute(element, key) in values for key, values in _HIDING.items())

    def look(self, element: Element, outer: Look) -> Look:
        found = self.of(attribute(element, "style-name"))
        if not found:
            return outer
        struck = found.get("text-line-through-style")
        return Look(
            outer.hidden if struck is None else struck != "none",
            _script(found["text-position"]) if "text-position" in found else outer.script,
            (self._fonts.get(found.get("font-name", "")) or found.get("font-family") or outer.font).strip("'"),
        )

    def of(self, name: str) -> dict[str, str]:
        if name not in self._known:
            self._known[name] = {}  # Ends a chain that leads back to itself.
            if name and (style := self._styles.get(name)) is not None:
                own = {str(key).rpartition("}")[2]: str(value) for group in style for key, value in group.items()}
                self._known[name] = self.of(attribute(style, "parent-style-name")) | own
        return self._known[name]


def _script(position: str) -> Script | None:
    if position.startswith(("sub", "-")):
        return "sub"
    return None if re.match(r"0*(?:\.0*)?%", position) else "super"


def _mark(element: Element, outer: Look, styles: _Styles) -> None:
    tag = local(element)
    if styles.hides(element) or tag == "hidden-text" or (tag == "table-row" and _is_collapsed(element)):
        _empty(element)
        return
    # A note or a text box does not take the look of the place where it is anchored.
    look = Look(outer.hidden) if tag in ("note", "text-box") else styles.look(element, outer)
    if look.hidden and tag == "table-cell":
        _as_text(element)
    for child in element:
        _mark(child, look, styles)
    if (
        tag == "table-cell"
        and len(element)
        and styles.of(attribute(element, "style-name")).get("font-weight") == "bold"
    ):
        element[0].text = STRONG + (element[0].text or "")
    if look != Look() and tag in ("p", "h", "span", "a"):
        element.text = marked(element.text or "", look)
        for child in element:
            child.tail = marked(child.tail or "", look)


def _empty(element: Element) -> Element:
    element.text = None
    del element[:]
    return element


def _is_collapsed(line: Element) -> bool:
    """Hidden by hand. A filter or a folded group is a passing view, which a click undoes."""
    return attribute(line, "visibility") == "collapse" and not any(
        local(group).endswith("-group") for group in line.iterancestors()
    )


def _apply_columns(table: Element) -> None:
    """Give each cell with content the style and the visibility of its column."""
    columns = [
        (_is_collapsed(column), attribute(column, "default-cell-style-name"))
        for column in table.iter("{*}table-column")
        for _ in range(min(_repeats(column), 1024))
    ]
    for row in table.iter("{*}table-row"):
        at = 0
        for cell in row:
            if len(cell) and at < len(columns):
                hidden, style = columns[at]
                if hidden and _repeats(cell) == 1:
                    _empty(_as_text(cell))
                elif not attribute(cell, "style-name"):
                    cell.set(_ODF % ("table", "style-name"), style)
            at += _repeats(cell)


def _repeats(element: Element) -> int:
    return int(attribute(element, "number-columns-repeated") or 1)


def _has_no_result(cell: Element) -> bool:
    return not len(cell) and not attribute(cell, "value-type")


def _as_text(cell: Element) -> Element:
    """So that the cell's paragraphs are read, and not its value."""
    cell.set(_ODF % ("office", "value-type"), "string")
    cell.attrib.pop(_ODF % ("office", "string-value"), "")
    return cell


def _fill_in_controls(root: Element) -> None:
    """A form's values are kept apart from the text, which only says where each control is drawn."""
    controls = {attribute(one, "id"): one for form in root.iter("{*}form") for one in form}
    for shape in list(root.iter("{*}control")):
        if (control := controls.get(attribute(shape, "control"))) is not None and (value := _entered(control)):
            if next(shape.iterancestors("{*}p", "{*}h"), None) is None:
                shape.addnext(_frame(f"{attribute(control, 'name')}: {value}"))
            else:
                _empty(shape).tag, shape.text = _ODF % ("text", "span"), value


def _entered(control: Element) -> str:
    chosen = [one for one in control.iter() if attribute(one, *_STATES) in ("checked", "true")]
    if local(control) in ("checkbox", "radio"):
        return f"[{'x' if chosen else ' '}] {attribute(control, 'label')} "
    texts = [attribute(option, "label") for option in chosen] or map(_text, control.iter("{*}p"))
    is_secret = local(control) == "password" or attribute(control, "echo-char")
    return "" if is_secret else " ".join(texts) or attribute(control, "current-value", "value", "label")


def _text(element: Element) -> str:
    return "".join(map(str, element.itertext()))


def _move_comment(note: Element) -> None:
    """Out of the sentence that it is anchored in, to a paragraph of its own."""
    said = " ".join(map(_text, note.iter("{*}p")))
    text, parent = comment(said, note.findtext("{*}creator")), note.getparent()
    _empty(note).tag = _ODF % ("text", "span")
    if (paragraph := next(note.iterancestors("{*}p", "{*}h"), None)) is not None:
        paragraph.addnext(_paragraph(text))
    elif parent is not None and local(parent) == "table-cell":
        _as_text(parent).append(_paragraph(aside(text)))
    elif parent is not None:
        parent.append(_frame(text))


def _position(shape: Element) -> tuple[float, float]:
    """Its top and left edge in centimetres. The title comes first, and what has no place, such as the notes, last."""
    if attribute(shape, "class") == "title":
        return -1e6, 0
    inner = [] if local(shape) == "notes" else shape.iter("{*}*")
    corners = ((_LENGTH.match(attribute(part, "y")), _LENGTH.match(attribute(part, "x"))) for part in inner)
    places = [(float(y[1]) * _CENTIMETRES[y[2]], float(x[1]) * _CENTIMETRES[x[2]]) for y, x in corners if y and x]
    return min(places, default=(1e6, 0))


def _paragraph(text: str) -> Element:
    paragraph = etree.Element(_ODF % ("text", "p"))
    paragraph.text = text
    return paragraph


def _frame(text: str) -> Element:
    frame = etree.Element(_ODF % ("drawing", "frame"))
    etree.SubElement(frame, _ODF % ("drawing", "text-box")).append(_paragraph(text))
    return frame
