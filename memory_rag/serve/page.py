"""The page's files. They hold no data, so they need no token."""

from pathlib import Path

from fastapi import APIRouter
from starlette.exceptions import HTTPException
from starlette.responses import FileResponse

_FOLDER = Path(__file__).parent.parent / "web"
_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_FILES = {path.relative_to(_FOLDER).as_posix(): path for path in _FOLDER.rglob("*") if path.suffix in _TYPES}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'",
    "Cache-Control": "no-cache",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}

PATHS = ("/", "/docs", *(f"/web/{name}" for name in _FILES))

router = APIRouter(tags=["page"])


@router.get("/", response_class=FileResponse)
def page() -> FileResponse:
    """A page to ask, see and correct."""
    return file("index.html")


@router.get("/docs", include_in_schema=False)
def reference() -> FileResponse:
    return file("reference.html")


@router.get("/web/{name:path}", include_in_schema=False)
def file(name: str) -> FileResponse:
    if name not in _FILES:
        raise HTTPException(404, "The page has no such file.")
    return FileResponse(_FILES[name], headers=_HEADERS, media_type=_TYPES[_FILES[name].suffix])
