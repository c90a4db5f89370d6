"""Which reader a file gets, from its name and its first bytes."""

import re
from typing import Literal

from memory_rag.text.layout import UnreadableError

Format = Literal["text", "code", "markdown", "table", "json", "notebook", "html", "mail", "pdf", "office"]

_EXTENSIONS: dict[Format, str] = {
    "text": "txt text rst rest",
    "markdown": "md markdown mdown mkd mdx qmd rmd",
    "table": "csv tsv tab psv",
    "json": "json jsonl ndjson jsonc json5 geojson jsonld",
    "notebook": "ipynb",
    "html": "html htm xhtml",
    "mail": "eml mht mhtml",
    "pdf": "pdf",
    "office": "doc docx docm dotx odt rtf epub ppt pps pptx pptm ppsx odp xls xlsx xlsm xlsb ods",
    "code": """
        adoc asciidoc org tex bib srt vtt log out diff patch po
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
_PICTURES_AND_ARCHIVES = {"png", "jpg", "jpeg", "gif", "svg", "zip", "gz", "exe"}
_ROTATED_LOG = re.compile(r"\.log\.[\d-]+$")

# Exports that Word and Excel open without complaint although they are plain text.
_TEXT_IN_DISGUISE: dict[str, Format] = {"doc": "text", "rtf": "text", "xls": "table"}

ZIP = b"PK\x03\x04"
OLE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
_PDF = re.compile(rb"%PDF-\d\.\d[ \t]*[\r\n%]")
_HTML = re.compile(rb"(?:<\?xml[^>]*>\s*|<!--.*?-->\s*){0,3}<(?:!doctype\s+html|html[\s>])", re.I | re.S)
_MAIL_HEADERS = re.compile(rb"(?:[A-Za-z][\w-]*:.*\n(?:[ \t].*\n)*)+")


def supported(name: str) -> bool:
    """Whether a file of this name is worth opening."""
    return _by_name(name) is not None


def extension_of(name: str) -> str:
    stem, _, extension = _base_name(name).rpartition(".")
    return extension if stem else ""


def format_of(data: bytes, name: str) -> Format:
    """The content decides where it is recognisable, since people rename files. Otherwise the name does."""
    named, extension = _by_name(name), extension_of(name)
    head = data[:4096].removeprefix(b"\xef\xbb\xbf").lstrip()
    if _PDF.match(head) or (named == "pdf" and b"%PDF-" in head):
        return "pdf"
    if head.startswith((ZIP, OLE, b"{\\rtf")):
        return "office"
    if named != "code" and (marked := _marked_up(head, named)):
        return marked
    if named is None:
        raise UnreadableError("unsupported", f"There is no reader for .{extension} files. Export it as PDF or text.")
    if named in ("pdf", "office"):
        if extension in _TEXT_IN_DISGUISE and b"\0\0" not in head:
            return _TEXT_IN_DISGUISE[extension]
        raise UnreadableError("damaged", f"The content is not that of a .{extension} file. Save or download it again.")
    return named


def _marked_up(head: bytes, named: Format | None) -> Format | None:
    if named != "markdown" and (_HTML.match(head) or (named == "office" and head.lower().startswith(b"<table"))):
        return "html"
    headers = _MAIL_HEADERS.match(head)
    return "mail" if headers and b"mime-version:" in headers[0].lower() else None


def _base_name(name: str) -> str:
    return name.replace("\\", "/").rpartition("/")[2].lower()


def _by_name(name: str) -> Format | None:
    base, extension = _base_name(name), extension_of(name)
    if extension in _BY_EXTENSION:
        return _BY_EXTENSION[extension]
    if extension in _PICTURES_AND_ARCHIVES:
        return None
    stem = base.partition(".")[0]
    if stem in _CODE_NAMES or _ROTATED_LOG.search(base):
        return "code"
    return "text" if stem in _PROSE_NAMES or not extension else None
