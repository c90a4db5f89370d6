"""What a reader sees of a web page, without its navigation, scripts and styles."""

import re
from collections import Counter
from collections.abc import Iterator

from selectolax.lexbor import LexborHTMLParser, LexborNode

from memory_rag.ingest.readers.builder import Builder
from memory_rag.ingest.readers.limits import MAX_COLUMNS, MAX_HTML_DEPTH, check_limit
from memory_rag.ingest.readers.marks import spelled_out
from memory_rag.ingest.readers.plain import with_newlines, without_blobs
from memory_rag.ingest.readers.styles import apply_styles
from memory_rag.text.headers import MERGED, STRONG
from memory_rag.text.layout import Document


def _names(names: str) -> frozenset[str]:
    return frozenset(names.split())


_UNSEEN = _names("head title script style noscript template svg canvas iframe object select nav dialog rp annotation")
_CHROME_ROLES = _names("navigation banner contentinfo search menu menubar toolbar dialog")
_CHROME_CLASSES = _names(
    "navbar nav navigation breadcrumb breadcrumbs dropdown-menu skip-link cookie-banner headerlink "
    "navbox mw-editsection mw-jump-link mw-portlet"
)
_HEADINGS = _names("h1 h2 h3 h4 h5 h6")
_CONTAINERS = _names("div section article main aside header footer blockquote ul ol dl table figure fieldset center")
_BLOCKS = _CONTAINERS | _HEADINGS | _names("p pre hr address form details summary figcaption caption legend tr td th")
_LINES = _names("br li dt dd")
_CONTAINER_TAG = re.compile(rf"<(/?)({'|'.join(sorted(_CONTAINERS))}|pre)[\s>]", re.I)
_SPACE = re.compile(r"\s+")


def read_html(html: str) -> Document:
    _check_depth(html)
    tree = LexborHTMLParser(html)
    apply_styles(tree)
    title = tree.css_first("head > title")
    page = _Page()
    if tree.body is not None:
        page.write(_content(tree.body))
    body = page.builder.document()
    name = " ".join(title.text().split()) if title is not None else ""
    if not name or not body.text or body.text.startswith(name):
        return body
    builder = Builder()
    builder.heading(1, name)
    builder.embed(body)
    return builder.document()


def _check_depth(html: str) -> None:
    """Parsing takes time in the square of the depth, so the depth is estimated beforehand."""
    unclosed: Counter[str] = Counter()
    depth = 0
    for tag in _CONTAINER_TAG.finditer(html):
        name = tag[2].lower()
        step = -min(1, unclosed[name]) if tag[1] else 1
        unclosed[name] += step
        depth += step
        check_limit(depth, MAX_HTML_DEPTH, "levels of nesting")


def _content(body: LexborNode) -> LexborNode:
    """The page's main element if it has just one, or else the body."""
    mains = body.css("main") or body.css("[role=main]")
    return mains[0] if len(mains) == 1 and mains[0].text(strip=True) else body


def _is_chrome(node: LexborNode, tag: str) -> bool:
    if tag in _UNSEEN:
        return True
    if tag in ("header", "footer") and node.parent is not None and node.parent.tag == "body":
        return node.css_first("a") is not None and node.css_first("h1") is None
    attributes = node.attributes
    if not attributes or tag == "body":
        return False
    return (
        attributes.get("role") in _CHROME_ROLES
        or not _CHROME_CLASSES.isdisjoint((attributes.get("class") or "").split())
        or attributes.get("id") in ("nav", "navbar", "navigation")
        or "hidden" in attributes
    )


def _walk(root: LexborNode, whole: frozenset[str] = frozenset()) -> Iterator[tuple[LexborNode, str, bool]]:
    """Each visible node below `root` with its tag, on opening (True) and closing. Tags in `whole` are not entered."""
    stack = [(root, "", root.iter(include_text=True))]
    while stack:
        node = next(stack[-1][2], None)
        if node is None:
            closed, tag, _ = stack.pop()
            yield closed, tag, False
        elif node.is_text_node:
            yield node, "#text", True
        elif node.is_element_node and not _is_chrome(node, tag := node.tag or ""):
            yield node, tag, True
            if tag not in whole or (tag == "table" and _is_layout(node)):
                stack.append((node, tag, node.iter(include_text=True)))


def _flat(root: LexborNode, *, verbatim: bool = False) -> str:
    """All visible text below `root`, with its blocks kept apart: by line breaks if `verbatim`."""
    pieces = []
    separator = "\n" if verbatim else " "
    for node, tag, opening in _walk(root):
        if tag == "#text":
            pieces.append(node.text_content or "")
        elif tag == "img" and opening:
            pieces.append(node.attributes.get("alt") or "")
        elif tag in (_LINES if opening else _BLOCKS):
            pieces.append(separator)
        elif tag in _BLOCKS and not verbatim:
            pieces.append(" ")
    return spelled_out("".join(pieces))


def _is_layout(table: LexborNode) -> bool:
    """Whether a table only positions its content, as in old pages and in mail."""
    if table.attributes.get("role") in ("presentation", "none"):
        return True
    widest = 0
    for node, tag, opening in _walk(table):
        if opening and (tag == "table" or tag in _HEADINGS or tag == "pre"):
            return True
        if opening and tag == "tr":
            widest = max(widest, len(_cells(node)))
    return widest < 2


def _cells(row: LexborNode) -> list[LexborNode]:
    return [cell for cell in row.iter() if cell.tag in ("td", "th")]


def _span(cell: LexborNode, name: str) -> int:
    value = (cell.attributes.get(name) or "").strip()
    return min(max(int(value), 1), 1000) if value.isdecimal() and len(value) < 9 else 1


def _cell_text(cell: LexborNode) -> str:
    group = cell.parent.parent if cell.parent is not None else None
    bold = "".join(node.text(strip=True) for node in cell.css("b, strong"))
    is_header = cell.tag == "th" or (group is not None and group.tag == "thead")
    return STRONG * (is_header or bool(bold and bold == cell.text(strip=True))) + _flat(cell)


def _grid(table: LexborNode) -> Iterator[list[str]]:
    """A merged cell is repeated down its rows."""
    rows = (_cells(node) for node, tag, _ in _walk(table, _names("tr")) if tag == "tr")
    hanging: dict[int, tuple[int, str]] = {}  # By column: the last row that a cell covers, and its text.
    for index, cells in enumerate(rows):
        row: list[str] = []
        for cell in [*cells, None]:
            while (above := hanging.get(len(row))) and above[0] >= index:
                row.append(above[1])
            if cell is not None:
                text, last = _cell_text(cell), index + _span(cell, "rowspan") - 1
                for step in range(_span(cell, "colspan")):
                    hanging[len(row)] = (last, MERGED if step else text)
                    row.append(hanging[len(row)][1])
                check_limit(len(row), MAX_COLUMNS, "columns")
        yield row


class _Page:
    def __init__(self) -> None:
        self.builder = Builder()
        self._pieces: list[str] = []
        self._lists: list[int | None] = []  # For each open list, the next number; None for bullets.
        self._marker = ""

    def write(self, root: LexborNode) -> None:
        for node, tag, opening in _walk(root, _HEADINGS | {"pre", "table"}):
            if tag == "#text":
                self._text(node.text_content or "")
            elif tag in _BLOCKS:
                self._end_paragraph()
                self._block(node, tag, opening)
            elif tag in _LINES and opening:
                self._pieces.append("\n")
                self._marker = self._next_marker() if tag == "li" else self._marker
            elif tag == "img" and opening:
                self._text(f" {node.attributes.get('alt') or ''} ")
            elif tag == "button":
                self._pieces.append(" ")
        self._end_paragraph()

    def _text(self, text: str) -> None:
        if self._marker and text.strip():
            text, self._marker = self._marker + text, ""
        self._pieces.append(_SPACE.sub(" ", text))

    def _block(self, node: LexborNode, tag: str, opening: bool) -> None:
        if not opening:
            if tag in ("ul", "ol"):
                self._lists.pop()
                self._marker = ""
        elif tag in _HEADINGS:
            self.builder.heading(int(tag[1]), _flat(node))
        elif tag == "pre":
            self.builder.paragraph(without_blobs(with_newlines(_flat(node, verbatim=True))))
        elif tag in ("ul", "ol"):
            self._lists.append(_span(node, "start") if tag == "ol" else None)
        elif tag == "table" and not _is_layout(node):
            captions = [" ".join(_flat(child).split()) for child in node.iter() if child.tag == "caption"]
            self.builder.lines(captions)
            self.builder.table(_grid(node), caption=" ".join(captions) or None)

    def _next_marker(self) -> str:
        number = self._lists[-1] if self._lists else None
        if number is None:
            return "- "
        self._lists[-1] = number + 1
        return f"{number}. "

    def _end_paragraph(self) -> None:
        if self._pieces:
            lines = "\n".join(" ".join(line.split()) for line in spelled_out("".join(self._pieces)).split("\n"))
            self._pieces = []
            for paragraph in without_blobs(lines).split("\n\n"):
                self.builder.paragraph(paragraph)
