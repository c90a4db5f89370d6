"""Formatting that changes what text says, spelled out in the same way for every format.

A reader passes each run through `marked`, and whole paragraphs through `spelled_out`. In between, the formatting
travels inside the text as Unicode noncharacters, so that it survives a parser that would drop it.
"""

import re
from dataclasses import dataclass
from typing import Literal

Script = Literal["super", "sub"]

_SUPER, _SUB, _ASIDE, _END = "\ufdd0", "\ufdd1", "\ufdd2", "\ufdd3"
_SCRIPTS = {"super": _SUPER, "sub": _SUB}
_FONTS = {"symbol": "\ufdd4", "wingdings": "\ufdd5", "wingdings 2": "\ufdd6"}
_FONT_END = "\ufdd7"

# Adobe's Symbol encoding from 0x20 and from 0xA0, without the pieces of large brackets.
_SYMBOL = dict(
    enumerate(
        " !∀#∃%&∋()∗+,−./0123456789:;<=>?≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_‾αβχδεφγηιϕκλµνοπθρστυϖωξψζ{|}∼",
        0x20,
    )
) | dict(enumerate("€ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…|—↵ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓◊⟨®©™∑", 0xA0))
_TABLES = {
    "symbol": _SYMBOL | {0xF1: "⟩", 0xF2: "∫"},
    "wingdings": dict(zip(b" (*JKLoqx\xa8\xdf\xe0\xe1\xe2\xe8\xfb\xfc\xfd\xfe", " ☎✉☺😐☹☐☐☒☐←→↑↓→✗✓☒☑", strict=True)),
    "wingdings 2": dict(zip(b" OPQRST\xa3", " ✗✓☒☑☒☒☐", strict=True)),
}
_PRIVATE = re.compile("[\uf020-\uf0ff]")  # Where Windows puts the characters of such fonts.
_IN_FONT = re.compile(f"([\ufdd4-\ufdd6])([^\ufdd4-\ufdd7]*+){_FONT_END}")
_SCRIPT = re.compile(f"([{_SUPER}{_SUB}])((?:[^\ufdd0-\ufdd3]++|{_END}\\1)*+){_END}(?=(\\w?))")
_ASIDES = re.compile(f"{_ASIDE}([^{_ASIDE}]*+){_ASIDE}")
_ANY_MARK = re.compile("[\ufdd0\ufdd1\ufdd3-\ufdd7\uf020-\uf0ff]")
_LOWERED = str.maketrans("0123456789+-−=()", "₀₁₂₃₄₅₆₇₈₉₊₋₋₌₍₎")
_ORDINAL = re.compile(r"st|nd|rd|th|e|er|re|ère|ème|nde?|[oa]s?", re.I)
_CLEAR_WHEN_LOWERED = re.compile(r"\W*|TM|SM|(?:[(\[](?:\w{1,3}|\w+ \w+)[)\]][, ]*)+|[⁰¹²³⁴-⁹]+")
_ADDRESS = re.compile(r"(?:https?://|ftp://|mailto:)(?:www\.)?(.+?)/?", re.I)
_MAX_ADDRESS_CHARS = 300  # Longer ones are trackers, and would crowd the text out of its passage.


@dataclass(frozen=True)
class Look:
    hidden: bool = False
    """Hidden, struck through or deleted."""
    script: Script | None = None
    font: str = ""


def marks_of(look: Look) -> tuple[str, str]:
    """What goes before and after text that looks so."""
    script, font = _SCRIPTS.get(look.script or "", ""), _FONTS.get(look.font.lower(), "")
    return script + font, (font and _FONT_END) + (script and _END)


def marked(text: str, look: Look) -> str:
    before, after = marks_of(look)
    return "" if look.hidden else text and before + text + after


def spelled_out(text: str) -> str:
    """Marked text as it is stored: 10^5, H₂O, 50 µg. Unicode's raised digits would be searched as "105"."""
    if not _ANY_MARK.search(text):
        return text
    text = _IN_FONT.sub(_in_font, text)
    text = _PRIVATE.sub(lambda char: _TABLES["symbol"].get(ord(char[0]) & 0xFF, ""), text)
    return _ANY_MARK.sub("", _SCRIPT.sub(_script, text))


def _in_font(run: re.Match[str]) -> str:
    font = next(name for name, mark in _FONTS.items() if mark == run[1])

    def shown(char: str) -> str:
        is_coded = _PRIVATE.match(char) or (" " < char <= "ÿ" and char not in "µ\xa0")
        return _TABLES[font].get(ord(char) & 0xFF, "•") if is_coded else char

    return "".join(map(shown, run[2]))


def _script(run: re.Match[str]) -> str:
    whole = run[2].replace(_END + run[1], "")
    text, before = whole.strip(), run.string[max(run.start() - 1, 0) : run.start()]
    if run[1] == _SUB and not any(map(str.isalpha, text)):
        spelled = text.translate(_LOWERED)
    elif _CLEAR_WHEN_LOWERED.fullmatch(text) and text not in ("+", "-", "−"):
        spelled = f" {text}" if text.isalpha() else text
    elif run[1] == _SUPER and before.isdigit() and _ORDINAL.fullmatch(text):
        spelled = text
    else:
        grouped = f"({text})" if re.search(r"\w[ +−-]\w", text) and text[0] != "(" else text
        spelled = ("^" if run[1] == _SUPER else "_") + grouped + (" " if run[3] and whole.endswith(text) else "")
    return whole.replace(text, spelled, 1)


def address_after(text: str, address: str) -> str:
    """What follows a link's text: its address, unless the text shows that already."""
    short = _ADDRESS.fullmatch(address := address.strip())
    shown = (short[1] if short else address).lower() in text.lower()
    return "" if shown or not text.strip() or len(address) > _MAX_ADDRESS_CHARS else f" ({address})"


def is_absolute(address: str) -> bool:
    return bool(_ADDRESS.fullmatch(address.strip()))


def comment(text: str, author: str | None = None) -> str:
    by = f" by {author.strip()}" if author and author.strip() else ""
    return f"(Comment{by}: {' '.join(text.split())})" if text.strip() else ""


def aside(text: str) -> str:
    """Text in a cell that belongs after the cell's row: in a header it would otherwise label every row."""
    return _ASIDE + text + _ASIDE


def without_asides(text: str) -> tuple[str, list[str]]:
    return (_ASIDES.sub("", text), _ASIDES.findall(text)) if _ASIDE in text else (text, [])
