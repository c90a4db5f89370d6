"""Rewrites a PPTX package so that it reads as it is shown: slide by slide, and each from top to bottom."""

import re

from lxml import etree

from memory_rag.ingest.readers.limits import MAX_PAGES, check_limit
from memory_rag.ingest.readers.marks import Look, comment, marked
from memory_rag.ingest.readers.office.package import Element, Parts, attribute, editing, local, parsed, related, sibling

SLIDE_BREAK = "slide-break-7c1e9a54d0b3"
"""The whole text of a slide that is put before each slide, since anydoc does not tell where slides begin."""

_DECK, _DECK_LINKS = "ppt/presentation.xml", "ppt/_rels/presentation.xml.rels"
_WITH_TEXT = re.compile(r"ppt/(?:slides|notesSlides|diagrams)/[^/]+\.xml")
_SLIDE_ID = re.compile(rb"<(\w+:)?sldId\s[^<>]*?(\w+):id=[^<>]*>")
_OFFICE = "http://schemas.openxmlformats.org"
_NAMESPACES = f'xmlns:p="{_OFFICE}/presentationml/2006/main" xmlns:a="{_OFFICE}/drawingml/2006/main"'
_SHAPE = f"<p:sp {_NAMESPACES}><p:txBody><a:p><a:r><a:t>{SLIDE_BREAK}</a:t></a:r></a:p></p:txBody></p:sp>"
_SHAPES = ("sp", "pic", "graphicFrame", "grpSp", "cxnSp", "AlternateContent")
_SAME_HEIGHT = 150_000  # In EMU: 4 mm.

Position = tuple[float, float]


def rewrite(parts: Parts) -> None:
    if _DECK not in parts or _DECK_LINKS not in parts:
        return
    _mark_slides(parts)
    people = (person for name in ("commentAuthors", "authors") for person in parsed(parts, f"ppt/{name}.xml"))
    authors = {attribute(person, "id"): attribute(person, "name") for person in people}
    for name in filter(_WITH_TEXT.fullmatch, list(parts)):
        with editing(parts, name) as root:
            _rewrite_runs(root)
            if local(root) == "sld" and (tree := root.find("{*}cSld/{*}spTree")) is not None:
                _arrange(tree, _templates(parts, name))
                tree.extend(map(_shape, _comments(parts, name, authors)))
                if root.get("show") in ("0", "false"):
                    tree.clear()
                    parts.pop(name.replace("slides/", "slides/_rels/") + ".rels", None)  # With its notes.


def notes_of(parts: Parts, number: int) -> str:
    """The speaker's notes of the slide with this number."""
    names = related(parts, _DECK, "slide")
    listed = list(parsed(parts, _DECK).iterfind("{*}sldIdLst/{*}sldId"))[number - 1 : number]
    slides = [names[str(value)] for one in listed for value in one.values() if value in names]
    pages = (parsed(parts, name) for slide in slides for name in related(parts, slide, "notesSlide").values())
    shapes = (one for page in pages for one in page.iter("{*}sp") if attribute(_placeholder(one), "type") == "body")
    return "\n".join(
        "".join(run.text or "" for run in line.iter("{*}t")) for one in shapes for line in one.iter("{*}p")
    )


def in_reading_order(shapes: list[tuple[Position, Element]], same_height: float) -> list[Element]:
    """Shapes, each with its top and left edge, from top to bottom; those at one height from left to right."""
    keyed, row_top = [], float("-inf")
    for (top, left), shape in sorted(shapes, key=lambda pair: pair[0]):
        row_top = row_top if top - row_top <= same_height else top
        keyed.append(((row_top, left), shape))
    return [shape for _, shape in sorted(keyed, key=lambda pair: pair[0])]


def _mark_slides(parts: Parts) -> None:
    parts[_DECK], slides = _SLIDE_ID.subn(rb'<\1sldId id="1" \2:id="%s"/>\g<0>' % SLIDE_BREAK.encode(), parts[_DECK])
    check_limit(slides, MAX_PAGES, "slides")
    with editing(parts, _DECK_LINKS) as links:
        kind = f"{_OFFICE}/officeDocument/2006/relationships/slide"
        etree.SubElement(
            links, sibling(links, "Relationship"), Id=SLIDE_BREAK, Type=kind, Target=f"slides/{SLIDE_BREAK}.xml"
        )
    slide = f"<p:sld {_NAMESPACES}><p:cSld><p:spTree>{_SHAPE}</p:spTree></p:cSld></p:sld>"
    parts[f"ppt/slides/{SLIDE_BREAK}.xml"] = slide.encode()


def _rewrite_runs(root: Element) -> None:
    for run in root.iter("{*}r"):
        style, text = run.find("{*}rPr"), run.find("{*}t")
        if style is not None and text is not None and text.text:
            shift = float(style.get("baseline", "0").rstrip("%"))
            is_private = "\uf020" <= text.text[0] <= "\uf0ff"
            font = attribute(style.find("{*}sym" if is_private else "{*}latin"), "typeface")
            struck = style.get("strike", "noStrike") != "noStrike"
            text.text = marked(text.text, Look(struck, "super" if shift > 0 else "sub" if shift else None, font))


def _templates(parts: Parts, slide: str) -> list[Element]:
    """The placeholders of the slide's layout and then of its master, which place those that are not placed."""
    layouts = related(parts, slide, "slideLayout").values()
    masters = (master for layout in layouts for master in related(parts, layout, "slideMaster").values())
    return [shape for name in (*layouts, *masters) for shape in parsed(parts, name).iter("{*}sp")]


def _arrange(group: Element, templates: list[Element]) -> None:
    shapes = [shape for shape in group if local(shape) in _SHAPES]
    for shape in shapes:
        group.remove(shape)
        if local(shape) == "grpSp":
            _arrange(shape, templates)
    shapes = [shape for shape in shapes if attribute(shape.find("*/{*}cNvPr"), "hidden") not in ("1", "true")]
    if any(map(_own_position, shapes)):  # Else the layout's own order is right, also for columns with headings.
        shapes = in_reading_order([(_position(shape, templates), shape) for shape in shapes], _SAME_HEIGHT)
    group.extend(sorted(shapes, key=lambda shape: attribute(_placeholder(shape), "type") not in ("title", "ctrTitle")))


def _position(shape: Element, templates: list[Element]) -> Position:
    own = _placeholder(shape)
    keys = [] if own is None else [("idx", own.get("idx")), ("type", own.get("type", "body"))]
    models = (other for key, value in keys for other in templates if attribute(_placeholder(other), key) == value)
    return next(filter(None, map(_own_position, (shape, *models))), (1e12, 0))


def _own_position(shape: Element) -> Position | None:
    corner = shape.find(".//{*}xfrm/{*}off")
    return None if corner is None else (float(corner.get("y", "0")), float(corner.get("x", "0")))


def _placeholder(shape: Element) -> Element | None:
    return shape.find("*/{*}nvPr/{*}ph")


def _comments(parts: Parts, slide: str, authors: dict[str, str]) -> list[str]:
    roots = (parsed(parts, name) for name in related(parts, slide, "comments").values())
    return [
        comment(
            " ".join(text.text or "" for path in ("{*}text", "{*}txBody//{*}t") for text in note.iterfind(path)),
            authors.get(attribute(note, "authorId")),
        )
        for root in roots
        for note in root.iter("{*}cm", "{*}reply")
    ]


def _shape(text: str) -> Element:
    shape = etree.fromstring(_SHAPE)
    next(shape.iter("{*}t")).text = text
    return shape
