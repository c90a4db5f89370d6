"""Documents: listing, reading, storing and removing them, and the files that could not be read."""

import bisect
import json
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Form, Query, UploadFile

from memory_rag.checks import checked_name
from memory_rag.errors import InputError
from memory_rag.ingest import documents
from memory_rag.memory import backend_of
from memory_rag.records import Counts
from memory_rag.serve import shapes
from memory_rag.serve.dependencies import Groups, Owner, Store, User, check_form
from memory_rag.serve.tokens import remove_one
from memory_rag.store import scopes
from memory_rag.store.ledger import files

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
    """The names of the user's documents and the shared ones, in order."""
    owners = documents.owners(backend_of(memory).store.ledger, scopes.readable(user, groups))
    names = sorted(name for name in owners if containing.casefold() in name.casefold())
    rest = names[bisect.bisect_right(names, cursor) :]
    return shapes.Sources(
        sources=rest[:limit],
        owners=[owners[name] for name in rest[:limit]],
        total=len(names),
        next_cursor=rest[limit - 1] if len(rest) > limit else None,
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
    with backend_of(memory).store.ledger.read() as tx:
        found = [(scope, file) for scope in scopes.readable(user, groups) for file in files.not_read_whole(tx, scope)]
    listed = [
        shapes.SkippedFile(source=one.name, owner=scope, reason=one.reason, detail=one.detail) for scope, one in found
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
) -> shapes.Uploaded:
    """Store a file, in place of any document of that name. With no user it is shared."""
    name, backend, scope = source or file.filename or "", backend_of(memory), scopes.for_documents(**owner)
    partial = documents.upload(backend.writer, backend.reader, scope, file.file.read(), name, _parsed(metadata), time)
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
    start: Annotated[int, Query(ge=0, le=2**30)] = 0,
    limit: Annotated[int | None, Query(ge=1, le=2**30, description="How many characters; by default all.")] = None,
) -> shapes.DocumentText:
    """A document's text. `source` is a name in the store, never a path on the server."""
    ledger, readable = backend_of(memory).store.ledger, scopes.readable(user, groups)
    text = documents.read(ledger, checked_name(source, "source"), readable, start, limit and limit + 1)
    goes_on = limit is not None and len(text) > limit
    return shapes.DocumentText(source=source, text=text[:limit], next_start=start + len(text) - 1 if goes_on else None)


@router.delete("/documents/{source:path}", tags=["documents"])
def delete_document(source: str, memory: Store, owner: Owner) -> Counts:
    """Remove one document."""
    return remove_one(memory, source=source, **owner)


def _parsed(metadata: str | None) -> Any:
    try:
        return None if metadata is None else json.loads(metadata)
    except (ValueError, RecursionError):
        raise InputError('metadata must be a JSON object, such as {"team": "ops"}.') from None
