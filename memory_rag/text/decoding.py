"""Bytes to text, in the encodings that people's files really have."""

import codecs
import re

from memory_rag.checks import storable
from memory_rag.text.layout import UnreadableError

# UTF-32 first: its little-endian mark begins with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
# Left to choose among all its encodings, the detector picks obscure ones for short texts.
_COMMON = "cp1250 cp1251 cp1252 cp1253 cp1254 cp1255 cp1256 cp1257 cp874 koi8_r cp866 gb18030 big5 cp932 euc_jp cp949"
# Files that declare the first are commonly written in the second, which extends it.
_SUPERSETS = {"iso8859-1": "cp1252", "gb2312": "gb18030", "gbk": "gb18030", "shift_jis": "cp932", "euc_kr": "cp949"}
_SAMPLE = 65_536

_CONTROL = re.compile("[\0-\x07\x0e-\x1a\x1c-\x1e\x7f]")  # Backspace and escape occur in logs.
_HIGH_BYTE = re.compile(rb"[\x80-\xff]")
_HIGH_RUN = re.compile(rb"[\x80-\xff]{4,}")
_KANA = re.compile("[\u3041-\u30ff]")
_DECLARATION = re.compile(
    rb"""(?:<meta\s[^<>]{0,200}?charset|<\?xml\s[^<>]{0,200}?encoding|\A(?:#.*\n)?#.{0,80}?coding)"""
    rb"""\s{0,9}[=:]\s{0,9}["']?([\w.-]{2,40})""",
    re.IGNORECASE,
)


def decode(data: bytes, encoding: str | None = None) -> str:
    """The storable text of a file. `encoding` is for files that have no byte-order mark and are not valid UTF-8.

    Raises UnreadableError for binary data.
    """
    text = _unicode(data)
    if text is None:
        _refuse_binary(_sample(data.decode("latin-1")), tolerance=0.02)
        text = _as_told(data, encoding) if encoding else _guess(data)
    text = text.lstrip("\ufeff").rstrip("\0\x1a")  # Padding, and the end-of-file mark of DOS.
    _refuse_binary(_sample(text), tolerance=0.1)
    return storable(text)


def declared_encoding(data: bytes) -> str | None:
    """The legacy encoding that a meta tag, an XML declaration or a coding comment names."""
    match = _DECLARATION.search(data[:4096])
    return legacy_encoding(match[1].decode()) if match else None


def legacy_encoding(label: str) -> str | None:
    """The codec for a file's own label, or None for an unknown label and for those that `decode` checks by itself."""
    try:
        name = codecs.lookup(label.lower().replace("windows-874", "cp874")).name
        if b"<a b>".decode(name, "replace") != "<a b>" or "escape" in name:
            return None
    except (LookupError, ValueError):
        return None
    return None if name.startswith(("utf", "ascii")) else _SUPERSETS.get(name, name)


def _unicode(data: bytes) -> str | None:
    """The text, where the bytes themselves settle the encoding."""
    for mark, name in _MARKS:
        if data.startswith(mark) and not _is_noise(text := data.decode(name, "replace")):
            return text
    if name_without_mark := _utf_16(data[:_SAMPLE]):
        return data.decode(name_without_mark, "replace")
    if b"\x1b$B" in data and (japanese := _strict(data, "iso2022_jp_ext")):
        return japanese
    return _strict(data, "utf-8")


def _utf_16(head: bytes) -> str | None:
    """UTF-16 has its NULs in every other byte: in all Latin letters, or at least in spaces and line ends."""
    for name, high, low in (("utf-16-le", head[1::2], head[::2]), ("utf-16-be", head[::2], head[1::2])):
        nuls = high.count(0)
        if nuls >= 2 and low.count(0) * 4 < nuls:
            text = head.decode(name, "replace")
            gaps = text.count(" ") + text.count("\n")
            latin = nuls * 2 > len(high)
            if (latin or gaps >= max(2, head.count(b" ") / 2)) and not _is_noise(text):
                return name
    return None


def _as_told(data: bytes, encoding: str) -> str:
    try:
        text = data.decode(encoding, "replace")
    except (LookupError, ValueError):
        raise UnreadableError("unreadable", f"{encoding!r} is not a text encoding. Name one such as cp1250.") from None
    if _is_noise(text):
        raise UnreadableError("damaged", f"The file is not {encoding} text. Name its encoding, or save it as UTF-8.")
    return text


def _guess(data: bytes) -> str:
    first = _HIGH_BYTE.search(data)
    start = max(0, first.start() - 200) if first else 0  # A long ASCII opening says nothing.
    sample = data[start : start + _SAMPLE]
    if len(data) > start + _SAMPLE:
        sample = sample.rpartition(b"\n")[0] or sample  # Half a character would rule out the right encoding.
    for name in ("utf-8", "cp1252", "cp932"):
        if _plausible(sample, name):
            return data.decode(name, "replace")

    from charset_normalizer import from_bytes

    best = from_bytes(sample, cp_isolation=_COMMON.split(), preemptive_behaviour=False).best()
    if best is None:
        raise UnreadableError(
            "unsupported", "The file is binary, or in an unusual encoding. Name its encoding, or save it as UTF-8."
        )
    return data.decode(best.encoding, "replace")


def _plausible(sample: bytes, name: str) -> bool:
    text = sample.decode(name, "replace")
    errors = text.count("\ufffd")
    high = len(_HIGH_BYTE.findall(sample))
    if name == "utf-8":  # UTF-8 that was cut short, or has a stray byte.
        return len(text) - len(text.encode("ascii", "ignore")) - errors >= 3 * errors
    if name == "cp1252":  # Accents stand alone among plain letters; other scripts come in runs.
        in_runs = sum(len(run) for run in _HIGH_RUN.findall(sample) if len(set(run)) > 1)
        return errors * 20 <= high and in_runs * 5 <= high and high <= max(2, 0.3 * len(sample))
    return errors * 100 <= high and len(_KANA.findall(text)) * 40 >= high


def _strict(data: bytes, name: str) -> str | None:
    try:
        return data.decode(name)
    except UnicodeDecodeError:
        return None


def _sample(text: str) -> str:
    """Characters from all over the text."""
    return text[:: len(text) // _SAMPLE | 1]


def _is_noise(text: str) -> bool:
    """Whether the text is what a wrong decoding gives: invalid, unassigned and private characters."""
    sample = _sample(text)
    wrong = sum(char == "\ufffd" or (char > "\xff" and not char.isprintable()) for char in sample)
    return wrong > max(4, len(sample) / 10)


def _refuse_binary(sample: str, tolerance: float) -> None:
    if len(_CONTROL.findall(sample)) > max(3, tolerance * len(sample)):
        raise UnreadableError("unsupported", "The file holds binary data, not text. Export its text, or exclude it.")
