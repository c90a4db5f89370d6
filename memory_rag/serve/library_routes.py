"""Documents as the page shows them: by folder, a page at a time, and as the files that they were."""

from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, Query, Response

from memory_rag.errors import NotFoundError
from memory_rag.ingest import documents, library
from memory_rag.memory import backend_of
from memory_rag.serve import shapes
from memory_rag.serve.dependencies import Groups, Owner, Store, User, Whose

_INERT = {
    "Content-Security-Policy": "default-src 'none'; sandbox",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}

Offset = Annotated[int, Query(ge=0, le=2**30, description="In the document's text.")]

router = APIRouter(tags=["documents"])


@router.get("/library")
def list_folder(
    memory: Store,
    user: User,
    groups: Groups,
    folder: str = "",
    containing: Annotated[str, Query(description="Only names that hold this, in any letter case.")] = "",
    deep: Annotated[bool, Query(description="The documents at any depth, and no folders.")] = False,
    cursor: str = "",
    limit: Annotated[int, Query(ge=1, le=10_000)] = 100,
) -> library.Listing:
    """A folder's subfolders, then its documents with their owner, date, size and status."""
    store = backend_of(memory).store
    return library.listing(
        store, user, groups, folder=folder, containing=containing, deep=deep, cursor=cursor, limit=limit
    )


@router.get("/sections/{source:path}")
def read_section(
    source: str,
    memory: Store,
    user: User,
    groups: Groups,
    owner: Whose = None,
    number: Annotated[int | None, Query(ge=1, le=2**30)] = None,
    start: Offset = 0,
    end: Offset = 0,
) -> library.Section:
    """A page, slide or stretch of a document, by `number` or by `start`. From `start` to `end` is marked on a page."""
    backend = backend_of(memory)
    scope = documents.owner_of(backend.store, source, user, groups, owner)
    return library.section(backend.store, backend.reader, scope, source, number=number, start=start, end=end)


@router.get("/originals/{source:path}", response_class=Response)
def download_original(source: str, memory: Store, user: User, groups: Groups, owner: Whose = None) -> Response:
    """The file that a document was read from, always as a download."""
    store = backend_of(memory).store
    file = library.original(store, documents.owner_of(store, source, user, groups, owner), source)
    if file is None:
        raise NotFoundError(f"The original of {source!r} is not kept, or has changed. GET /documents has its text.")
    saved = {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(source.rpartition('/')[2], safe='')}"}
    return Response(file.data, headers=_INERT | saved, media_type="application/octet-stream")


@router.post("/ocr/{source:path}")
def read_with_ocr(source: str, memory: Store, owner: Owner) -> shapes.Stored:
    """Read a file again with OCR, if its original is kept or lies unchanged in a synced folder."""
    backend = backend_of(memory)
    library.read_with_ocr(
        backend.writer, backend.reader, owner, source, lambda path: memory.ingest(path, ocr=True, **owner)
    )
    return shapes.Stored(source=source)
