"""Rewrites a DOCX package so that its text says what Word shows."""

import re
from collections.abc import Iterator
from dataclasses import replace

from lxml import etree

from memory_rag.ingest.readers.marks import Look, Script, comment, marked, spelled_out
from memory_rag.ingest.readers.office.package import Element, Parts, attribute, editing, is_on, local, parsed, sibling

_STORIES = re.compile(r"word/(?:document|footnotes|endnotes|header|footer)\d*\.xml")
_MARGINS = re.compile(r"word/(?:header|footer)\d*\.xml")
_SCRIPTS: dict[str, Script] = {"superscript": "super", "subscript": "sub"}
_RAISED = 6  # Half points. Less only adjusts the baseline.

Properties = dict[str, Element]


def rewrite(parts: Parts) -> None:
    styles = _Styles(parsed(parts, "word/styles.xml"))
    notes = parsed(parts, "word/comments.xml")
    _rewrite_runs(notes, styles)
    comments = {
        attribute(note, "id"): comment(" ".join(_lines(note)), attribute(note, "author"))
        for note in notes.iterfind("{*}comment")
    }
    for name in filter(_STORIES.fullmatch, list(parts)):
        with editing(parts, name) as root:
            _rewrite_runs(root, styles)
            for reference in reversed(list(root.iter("{*}commentReference"))):
                paragraph = next(reference.iterancestors("{*}p"), None)
                if paragraph is not None and (text := comments.get(attribute(reference, "id"))):
                    paragraph.addnext(_paragraph(paragraph, text))


def margin_lines(parts: Parts) -> list[str]:
    """The distinct lines of the headers and footers, without bare page numbers."""
    names = sorted(filter(_MARGINS.fullmatch, parts), reverse=True)
    lines = (" ".join(line.split()) for name in names for line in _lines(parsed(parts, name)))
    return [line for line in dict.fromkeys(lines) if any(map(str.isalpha, line))]


class _Styles:
    def __init__(self, root: Element) -> None:
        self._styles = {attribute(style, "styleId"): style for style in root.iterfind("{*}style")}
        self._known: dict[str, Properties] = {"": {}}

    def look(self, run: Element) -> Look:
        paragraph = next(run.iterancestors("{*}p"), run)
        found = (
            self._of(attribute(paragraph.find("{*}pPr/{*}pStyle"), "val"))
            | self._of(attribute(run.find("{*}rPr/{*}rStyle"), "val"))
            | _properties(run)
        )
        if not found:
            return Look()
        script = _SCRIPTS.get(attribute(found.get("vertAlign"), "val"))
        shift = attribute(found.get("position"), "val")
        if shift.removeprefix("-").isdecimal() and abs(int(shift)) >= _RAISED:
            # Word also lowers whole phrases that stand beside an equation.
            is_short = len("".join(_runs(run))) <= 3
            script = script or (None if not is_short else "super" if int(shift) > 0 else "sub")
        hidden = any(is_on(found.get(name)) for name in ("vanish", "strike", "dstrike"))
        return Look(hidden, script, attribute(found.get("rFonts"), "ascii"))

    def _of(self, name: str) -> Properties:
        if name not in self._known:
            self._known[name] = {}  # Ends a chain that leads back to itself.
            if (style := self._styles.get(name)) is not None:
                self._known[name] = self._of(attribute(style.find("{*}basedOn"), "val")) | _properties(style)
        return self._known[name]


def _properties(element: Element) -> Properties:
    return {local(child): child for child in element.iterfind("{*}rPr/*")}


def _rewrite_runs(root: Element, styles: _Styles) -> None:
    for run in list(root.iter(sibling(root, "r"))):
        look = styles.look(run)
        for child in list(run):
            if (text := _shown(child, look)) is not None:
                child.addprevious(_text(run, text))
                if local(child) != "fldChar":  # That one starts a field, which must still end.
                    run.remove(child)


def _shown(content: Element, look: Look) -> str | None:
    """The text for one thing in a run, or None if anydoc reads it rightly as it is."""
    match local(content):
        case "t":
            return None if look == Look() else marked(content.text or "", look)
        case "noBreakHyphen":
            return marked("-", look)
        case "sym":
            char = chr(0xF000 | int(attribute(content, "char") or "20", 16) & 0xFF)
            return marked(char, replace(look, font=attribute(content, "font")))
        case "drawing" | "pict" | "AlternateContent" | "footnoteReference" if look.hidden:
            return ""
        case "fldChar" if (box := content.find("{*}ffData/{*}checkBox")) is not None:
            state = next((found for name in ("checked", "default") for found in box.iterfind(f"{{*}}{name}")), None)
            return marked(" [x] " if is_on(state) else " [ ] ", look)
        case "fldChar" if entries := content.findall("{*}ffData/{*}ddList/{*}listEntry"):
            chosen = int(attribute(content.find("{*}ffData/{*}ddList/{*}result"), "val") or 0)
            return marked("".join(attribute(entry, "val") for entry in entries[chosen : chosen + 1]), look)
        case _:
            return None


def _text(near: Element, text: str) -> Element:
    element = etree.Element(sibling(near, "t"), {"{http://www.w3.org/XML/1998/namespace}space": "preserve"})
    element.text = text
    return element


def _paragraph(near: Element, text: str) -> Element:
    paragraph = etree.Element(near.tag)
    etree.SubElement(paragraph, sibling(near, "r")).append(_text(near, text))
    return paragraph


def _lines(root: Element) -> list[str]:
    return [spelled_out("".join(_runs(paragraph))) for paragraph in root.iter("{*}p")]


def _runs(element: Element) -> Iterator[str]:
    """A paragraph's own text. Those of a text box within it are found by themselves."""
    for child in element:
        if (tag := local(child)) == "t":
            yield child.text or ""
        elif tag in ("tab", "ptab", "br"):
            yield " "
        elif tag != "p":
            yield from _runs(child)
