"""Documents: listing, reading, storing and removing them, and the files that could not be read."""

import bisect
import json
from operator import itemgetter
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Form, Query, UploadFile

from memory_rag.errors import InputError
from memory_rag.ingest import documents
from memory_rag.ingest.readers.formats import OCR_ADVICE, has_ocr
from memory_rag.memory import backend_of
from memory_rag.records import Forgotten
from memory_rag.serve import shapes
from memory_rag.serve.dependencies import Groups, Owner, Store, User, Whose, check_form
from memory_rag.serve.tokens import remove_one

_FOLDERS = 500

router = APIRouter()


@router.get("/documents", tags=["documents"])
def list_documents(
    memory: Store,
    user: User,
    groups: Groups,
    cursor: str = "",
    limit: Annotated[int, Query(ge=1, le=10_000)] = 1000,
    containing: Annotated[str, Query(description="Only names that hold this, in any letter case.")] = "",
) -> shapes.Sources:
    """The documents of the user, their groups and everyone, by name. Those with one name are on one page."""
    every, name_of = documents.listed(backend_of(memory).store, user, groups), itemgetter(0)
    found = sorted((one for one in every if containing.casefold() in one[0].casefold()), key=name_of)
    rest = found[bisect.bisect_right(found, cursor, key=name_of) :]
    end = bisect.bisect_right(rest, rest[limit - 1][0], key=name_of) if len(rest) > limit else len(rest)
    return shapes.Sources(
        sources=[name for name, _ in rest[:end]],
        owners=[scope for _, scope in rest[:end]],
        total=len(found),
        next_cursor=rest[end - 1][0] if len(rest) > end else None,
    )


@router.get("/folders", tags=["documents"])
def list_folders(memory: Store, user: User, groups: Groups) -> shapes.Folders:
    """The folders in the documents' names: the 500 that are nearest the top."""
    inner = {name.rpartition("/")[0] for name in memory.sources(user=user, groups=groups)}
    found = {name.rsplit("/", up)[0] for name in inner - {""} for up in range(name.count("/") + 1)} - {""}
    return shapes.Folders(folders=sorted(sorted(found, key=lambda name: (name.count("/"), name))[:_FOLDERS]))


@router.get("/skipped", tags=["documents"])
def list_skipped(memory: Store, user: User, groups: Groups) -> shapes.SkippedFiles:
    """The files that were skipped, each with its `reason`, and those that were read in part, with none."""
    found = documents.not_read_whole(backend_of(memory).store, user, groups)
    listed = [
        shapes.SkippedFile(
            source=one.name,
            owner=scope,
            reason=one.reason,
            detail=one.detail,
            ocr=has_ocr() and OCR_ADVICE in one.detail,
        )
        for scope, one in found
    ]
    return shapes.SkippedFiles(files=listed)


@router.post("/documents", tags=["documents"], dependencies=[Depends(check_form)], response_model_exclude_defaults=True)
def upload_document(
    file: UploadFile,
    memory: Store,
    owner: Owner,
    source: Annotated[str | None, Form(description="Its name, with the extension; by default the file's.")] = None,
    metadata: Annotated[str | None, Form(description="A JSON object.")] = None,
    time: Annotated[str | None, Form()] = None,
    ocr: Annotated[bool, Form(description="Read scans and pictures, where the `ocr` extra is installed.")] = False,
) -> shapes.Uploaded:
    """Store a file, in place of any document of that name. With no user it is shared."""
    name, backend = source or file.filename or "", backend_of(memory)
    partial = documents.upload(
        backend.writer, backend.reader, owner, file.file.read(), name, _parsed(metadata), time, ocr=ocr
    )
    return shapes.Uploaded(source=name, partial=partial)


@router.put("/documents/{source:path}", tags=["documents"])
def put_document(source: str, body: shapes.NewDocument, memory: Store, owner: Owner) -> shapes.Stored:
    """Store a text, in place of any document of that name. With no user it is shared."""
    memory.add(body.text, source=source, **owner, metadata=body.metadata, time=body.time)
    return shapes.Stored(source=source)


@router.get("/documents/{source:path}", tags=["documents"], response_model_exclude_none=True)
def read_document(
    source: str,
    memory: Store,
    user: User,
    groups: Groups,
    owner: Whose = None,
    start: Annotated[int, Query(ge=0, le=2**30)] = 0,
    limit: Annotated[int | None, Query(ge=1, le=2**30, description="How many characters; by default all.")] = None,
) -> shapes.DocumentText:
    """A document's text. `source` is a name in the store, never a path on the server."""
    text = documents.read(backend_of(memory).store, source, user, groups, owner, start, limit + 1 if limit else 0)
    goes_on = limit is not None and len(text) > limit
    return shapes.DocumentText(source=source, text=text[:limit], next_start=start + len(text) - 1 if goes_on else None)


@router.delete("/documents/{source:path}", tags=["documents"])
def delete_document(source: str, memory: Store, owner: Owner) -> Forgotten:
    """Remove one document."""
    return remove_one(memory, source=source, **owner)


def _parsed(metadata: str | None) -> Any:
    try:
        return None if metadata is None else json.loads(metadata)
    except (ValueError, RecursionError):
        raise InputError('metadata must be a JSON object, such as {"team": "ops"}.') from None
