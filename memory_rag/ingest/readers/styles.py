"""Changes a web page's tree so that its text says what a browser shows, or shows after a click."""

import re

from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

from memory_rag.ingest.readers.marks import Look, Script, address_after, is_absolute, marks_of

_COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)|<!--|-->|@(?:import|charset)[^;]*;", re.S)
_CSS_PIECE = re.compile(r"([^{}]*+)([{}])")
_DECLARATION = re.compile(
    r"(?<![\w-])(display|visibility|text-decoration|vertical-align|font-size|font-family)(?:-line)?\s*:\s*([^;!]*+)",
    re.I,
)
_TELLING = re.compile(r"display|visibility|line-through|vertical-align\s*:\s*su|symbol\b|wingdings", re.I)
_MAX_SELECTORS = 500
_SCRIPTS: dict[str | None, Script] = {"sup": "super", "super": "super", "sub": "sub"}
_ENTERED = ("text", "number", "date", "time", "email", "tel", "url")
_INLINE = ("span", "b", "strong", "small", "em", "i", "a", "label")
_ZERO = re.compile(r"0+(?:\.0*)?[a-z%]*")
_CONTROLS = ("aria-controls", "data-target", "data-bs-target", "popovertarget", "href", "onclick")
_FOLDING = re.compile(r"accordion|collaps|faq|answer|toggle|spoiler|expand|tab-?(?:pane|content)|read-?more", re.I)
_OPENER = re.compile(r"question|toggle|trigger|accordion(?:$|\s|[-_]*(?:head|title|button))", re.I)


def apply_styles(tree: LexborHTMLParser) -> None:
    """Hidden and struck elements get the `hidden` attribute, folded ones lose it, and other looks become marks."""
    declared = _from_style_sheets(tree)
    unfolded = _unfolded_ids(tree)
    styled = tree.css("body :is([style], [hidden], sup, sub, s, del, strike, font[face])")
    for node, sheet in ({node.mem_id: (node, "") for node in styled} | declared).values():
        attributes = node.attributes
        style = {
            name.lower(): value.strip().lower()
            for name, value in _DECLARATION.findall(f"{sheet};{attributes.get('style') or ''}")
        }
        is_struck = node.tag in ("s", "del", "strike") or "line-through" in style.get("text-decoration", "")
        if is_struck or (_is_invisible(node, style) and not _is_folded(node, unfolded)):
            node.attrs["hidden"] = ""
            continue
        if "hidden" in attributes:
            del node.attrs["hidden"]
        font = (attributes.get("face") or style.get("font-family", "")).partition(",")[0].strip(" '\"")
        script = _SCRIPTS.get(node.tag) or _SCRIPTS.get(style.get("vertical-align"))
        before, after = marks_of(Look(script=script, font=font))
        if style.get("display") in ("block", "flex", "grid") and node.tag in _INLINE:  # As a figure above its caption.
            before, after = f" {before}", f"{after} "
        if before:
            node.insert_before(before)
            node.insert_after(after)
    for link in tree.css("a[href]:not(:is(h1, h2, h3, h4, h5, h6, pre) *)"):
        address = link.attributes.get("href") or ""
        if is_absolute(address) and (shown := address_after(link.text(), address)):
            link.insert_child(shown)
    for field in tree.css("input, select"):
        if "hidden" not in field.attributes and (value := _value(field)):
            field.insert_after(f" {value} ")


def _value(field: LexborNode) -> str | None:
    """What has been entered in a form."""
    if field.tag == "select":
        return ", ".join(option.text(strip=True) for option in field.css("option[selected]"))
    kind = (field.attributes.get("type") or "text").lower()
    if kind in ("checkbox", "radio"):
        is_switch = "name" not in field.attributes and not field.parser.css_first("input[checked]")  # Of a menu.
        return "[x]" if "checked" in field.attributes else None if is_switch else "[ ]"
    return field.attributes.get("value") if kind in _ENTERED else None


def _from_style_sheets(tree: LexborHTMLParser) -> dict[int, tuple[LexborNode, str]]:
    """The declarations that the page's own style sheets give each element, the last rule last.

    Rules for other screens, and for states such as :hover, do not hold.
    """
    rules, depth, selector = [], 0, ""
    for text, brace in _CSS_PIECE.findall(_COMMENT.sub("", "".join(sheet.text() for sheet in tree.css("style")))):
        if brace == "}" and depth == 1 and _TELLING.search(text):
            rules += [(one, text) for one in selector.split(",") if one.strip() and not {":", "@"} & set(one)]
        selector = text if brace == "{" and not depth else selector
        depth = depth + 1 if brace == "{" else max(depth - 1, 0)
    found: dict[int, tuple[LexborNode, str]] = {}
    for one, text in rules[:_MAX_SELECTORS]:
        try:
            nodes = tree.css(one)
        except SelectolaxError:  # A browser passes over it too.
            continue
        for node in nodes:
            found[node.mem_id] = node, f"{found.get(node.mem_id, (node, ''))[1]};{text}"
    # A page that hides all of itself does so until its scripts have loaded.
    return {key: pair for key, pair in found.items() if pair[0].css_first("main, h1, body") is None}


def _is_invisible(node: LexborNode, style: dict[str, str]) -> bool:
    # A font size of nothing also closes the gaps between inner elements that have their own.
    is_tiny = _ZERO.fullmatch(style.get("font-size", "")) and next(node.iter(), None) is None
    return (
        bool(is_tiny)
        or "hidden" in node.attributes
        or style.get("display") == "none"
        or style.get("visibility") == "hidden"
    )


def _unfolded_ids(tree: LexborHTMLParser) -> set[str]:
    """The names in the attributes by which a button or link says what it opens."""
    return {
        name
        for key in _CONTROLS
        for control in tree.css('[href^="#"]' if key == "href" else f"[{key}]")
        for name in re.findall(r"[\w-]+", control.attributes.get(key) or "")
    }


def _is_folded(node: LexborNode, unfolded: set[str]) -> bool:
    attributes = node.attributes
    if attributes.get("id") in unfolded or attributes.get("hidden") == "until-found":
        return True
    if attributes.get("role") in ("tabpanel", "region") or _FOLDING.search(attributes.get("class") or ""):
        return True
    before = node.prev
    while before is not None and not before.is_element_node and not (before.text_content or "").strip():
        before = before.prev
    if before is None or not before.is_element_node or node.tag == "span":
        return False
    opens_it = before.css_first(":is(button, [aria-expanded], [onclick]):not([aria-controls])") is not None
    return (opens_it and len(before.text()) < 300) or bool(_OPENER.search(before.attributes.get("class") or ""))
