"""Which reader a file gets, from its name and its first bytes."""

import re
from functools import cache
from importlib.util import find_spec
from typing import Literal, get_args

from memory_rag.text.layout import UnreadableError
from memory_rag.text.secrets import is_secret_content, is_secret_name

Format = Literal[
    "text", "code", "markdown", "table", "json", "notebook", "subtitles",
    "html", "mail", "mailbox", "outlook", "archive", "pdf", "image", "office",
]  # fmt: skip

VERSIONS: dict[Format, int] = dict.fromkeys(get_args(Format), 1) | {
    "markdown": 2,
    "mail": 2,
    **dict.fromkeys(("table", "html", "pdf", "office"), 3),
}
"""Raise a format's number when its reader's output changes: the next ingest then reads those files again."""

OCR_ADVICE = "ingest with ocr=True (--ocr), after `pip install '.[ocr]'`."

_EXTENSIONS: dict[Format, str] = {
    "text": "txt text rst rest",
    "markdown": "md markdown mdown mkd mdx qmd rmd",
    "table": "csv tsv tab psv",
    "json": "json jsonl ndjson jsonc json5 geojson jsonld",
    "notebook": "ipynb",
    "html": "html htm xhtml",
    "mail": "eml mht mhtml",
    "mailbox": "mbox mbx",
    "outlook": "msg",
    "archive": "zip",
    "subtitles": "srt vtt",
    "pdf": "pdf",
    "image": "png jpg jpeg tif tiff bmp webp gif",
    "office": "doc docx docm dotx odt rtf epub ppt pps pptx pptm ppsx odp xls xlsx xlsm xlsb ods",
    "code": """
        adoc asciidoc org tex bib log out diff patch po
        yaml yml toml ini cfg conf config cnf properties xml xsd xsl plist tf tfvars hcl nix service
        py pyi pyx js mjs cjs jsx ts mts tsx vue svelte astro css scss sass less java kt kts scala groovy gradle
        c h cc cpp cxx hh hpp hxx cu cs fs vb go rs zig swift m mm dart rb erb php pl pm lua r jl sql graphql gql proto
        sh bash zsh fish ps1 psm1 bat cmd ex exs erl hs ml clj cljs lisp el scm nim sol f f90 pas asm s v sv vhd
        cmake mk dockerfile j2 jinja
    """,
}
_BY_EXTENSION = {extension: kind for kind, names in _EXTENSIONS.items() for extension in names.split()}
_PROSE_NAMES = {"readme", "license", "licence", "copying", "notice", "changelog", "changes", "authors", "todo"}
_CODE_NAMES = {"makefile", "dockerfile", "containerfile", "jenkinsfile", "gemfile", "rakefile", "justfile"}
_NEVER_TEXT = {"svg", "gz", "exe"}
_SELF_CONTAINED = {"text", "code", "markdown", "table", "json", "notebook", "subtitles", "html", "office"}
_ROTATED_LOG = re.compile(r"\.log\.[\d-]+$")

# Exports that Word and Excel open without complaint although they are plain text.
_TEXT_IN_DISGUISE: dict[str, Format] = {"doc": "text", "rtf": "text", "xls": "table"}

ZIP = b"PK\x03\x04"
OLE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
_PDF = re.compile(rb"%PDF-\d\.\d[ \t]*[\r\n%]")
_HTML = re.compile(rb"(?:<\?xml[^>]*>\s*|<!--.*?-->\s*){0,3}<(?:!doctype\s+html|html[\s>])", re.I | re.S)
MAILBOX_BREAK = re.compile(rb"^From \S+ .{0,80}\d:\d\d.{0,80}\n(?=[\w-]+:)", re.M)
_OUTLOOK_STREAM = "__substg1.0_".encode("utf-16-le")
_PACKAGE_START = re.compile(rb"\[Content_Types\]\.xml|_rels/|docProps/|mimetype")
_MAIL_HEADERS = re.compile(rb"(?:[A-Za-z][\w-]*:.*\n(?:[ \t].*\n)*)+")


def refusal_of(name: str, *, ocr: bool) -> UnreadableError | None:
    """Why a file of this name is not worth opening."""
    if refusal := secret_refusal(name):
        return refusal
    named = _by_name(name)
    if named == "image" and not (ocr and has_ocr()):
        return UnreadableError("unsupported", f"It is a picture. To read its text, {OCR_ADVICE}")
    return None if named else UnreadableError("unsupported", "Files of this type are not read.")


def secret_refusal(name: str, data: bytes = b"") -> UnreadableError | None:
    if is_secret_name(base_name(name)):
        return UnreadableError("secret", "Files of this name hold keys or passwords. If this one has none, rename it.")
    if is_secret_content(data, base_name(name)):
        return UnreadableError("secret", "Its content shows that it is a file of keys.")
    return None


def is_picture(name: str) -> bool:
    return _by_name(name) == "image"


@cache
def has_ocr() -> bool:
    return find_spec("rapidocr") is not None


def reader_of(kind: str, *, ocr: bool) -> str:
    """Names the code that reads a format, such as "pdf:2". `kind` is empty for a file that no reader has taken."""
    versions = {str(name): version for name, version in VERSIONS.items()}
    scans = "+ocr" if ocr and kind not in _SELF_CONTAINED and has_ocr() else ""
    # Mail and archives can hold files of any format, and any new reader may take a file that was refused.
    version = versions.get(kind) if kind in (*_SELF_CONTAINED, "pdf") else sum(versions.values())
    return f"{kind}:{version}{scans}"


def extension_of(name: str) -> str:
    stem, _, extension = base_name(name).rpartition(".")
    return extension if stem else ""


def format_of(data: bytes, name: str) -> Format:
    """The content decides where it is recognisable, since people rename files. Otherwise the name does."""
    if refusal := secret_refusal(name, data):
        raise refusal
    if not data.strip(b"\0\xef\xbb\xbf\xfe\xff"):  # Padding, or a byte-order mark alone.
        raise UnreadableError("no_text", "The file is empty.")
    named, extension = _by_name(name), extension_of(name)
    head = data[:4096].removeprefix(b"\xef\xbb\xbf").lstrip()
    if _PDF.match(head) or (named == "pdf" and b"%PDF-" in head):
        return "pdf"
    if head.startswith((ZIP, OLE, b"{\\rtf")):
        return _packed(data, named)
    if named != "code" and (marked := _marked_up(head, named)):
        return marked
    if named is None:
        raise UnreadableError("unsupported", f"There is no reader for .{extension} files. Export it as PDF or text.")
    if named in ("pdf", "office", "outlook"):
        if extension in _TEXT_IN_DISGUISE and b"\0\0" not in head:
            return _TEXT_IN_DISGUISE[extension]
        raise UnreadableError("damaged", f"The content is not that of a .{extension} file. Save or download it again.")
    return named


def _packed(data: bytes, named: Format | None) -> Format:
    if data.startswith(OLE) and (named == "outlook" or (named != "office" and _OUTLOOK_STREAM in data)):
        return "outlook"
    # The name of a zip file's first part starts at byte 30.
    return "archive" if named == "archive" and not _PACKAGE_START.match(data, 30) else "office"


def _marked_up(head: bytes, named: Format | None) -> Format | None:
    if MAILBOX_BREAK.match(head):
        return "mailbox"
    if named != "markdown" and (_HTML.match(head) or (named == "office" and head.lower().startswith(b"<table"))):
        return "html"
    headers = _MAIL_HEADERS.match(head)
    return "mail" if headers and b"mime-version:" in headers[0].lower() else None


def base_name(name: str) -> str:
    return name.replace("\\", "/").rpartition("/")[2].lower()


def _by_name(name: str) -> Format | None:
    base, extension = base_name(name), extension_of(name)
    if extension in _BY_EXTENSION:
        return _BY_EXTENSION[extension]
    if extension in _NEVER_TEXT:
        return None
    stem = base.partition(".")[0]
    if stem in _CODE_NAMES or _ROTATED_LOG.search(base):
        return "code"
    return "text" if stem in _PROSE_NAMES or not extension else None
