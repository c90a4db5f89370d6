"""Search, documents, facts, forgetting and status."""

import bisect
import json
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Form, Query, UploadFile

from memory_rag.errors import InputError
from memory_rag.ingest import documents
from memory_rag.memory import backend_of
from memory_rag.records import Context, Counts, Fact, Status
from memory_rag.serve import shapes
from memory_rag.serve.dependencies import Groups, Owner, Store, User, Who, check_form, only_admin
from memory_rag.serve.tokens import ADMIN, remove_one
from memory_rag.store.scopes import for_documents

router = APIRouter()


@router.get("/health", tags=["server"])
def health(memory: Store) -> shapes.Health:
    """Answers 200 while the ledger can be read. It needs no token."""
    memory.conversation("health").page(limit=1)
    return shapes.Health()


@router.get("/status", tags=["server"], dependencies=[Depends(only_admin)])
def status(memory: Store) -> Status:
    """What the store holds, over all users. For admins."""
    return memory.status()


@router.get("/users", tags=["people"], dependencies=[Depends(only_admin)])
def list_users(memory: Store) -> shapes.Users:
    """The users who have anything stored. For admins."""
    return shapes.Users(users=memory.users())


@router.get("/groups", tags=["people"])
def list_groups(memory: Store, caller: Who) -> shapes.Groups:
    """For an admin, the groups that have anything stored; for a user, those of their token."""
    return shapes.Groups(groups=memory.groups() if caller == ADMIN else sorted(caller.groups))


@router.get("/profile", tags=["people"])
def profile(
    memory: Store, user: User, groups: Groups, max_tokens: Annotated[int, Query(ge=0, le=100_000)] = 1000
) -> Context:
    """Who this is: pinned facts, standing instructions, current facts, and what they have said of themself."""
    return memory.profile(user=user, groups=groups, max_tokens=max_tokens)


@router.post("/search", tags=["search"])
def search(body: shapes.SearchRequest, memory: Store, user: User, groups: Groups) -> shapes.Found:
    """The best passages. `degraded` says why, if the search had to do without vectors."""
    hits = memory.search(**dict(body), user=user, groups=groups)
    return shapes.Found(hits=hits, degraded=hits.degraded)


@router.post("/context", tags=["search"])
def context(body: shapes.ContextRequest, memory: Store, user: User, groups: Groups) -> Context:
    """The relevant passages, numbered and labelled for a prompt. It may be empty."""
    return memory.context(**dict(body), user=user, groups=groups)


@router.get("/documents", tags=["documents"])
def list_documents(
    memory: Store, user: User, groups: Groups, cursor: str = "", limit: Annotated[int, Query(ge=1, le=10_000)] = 1000
) -> shapes.Sources:
    """The names of the user's documents and the shared ones, in order."""
    names = memory.sources(user=user, groups=groups)
    rest = names[bisect.bisect_right(names, cursor) :]
    return shapes.Sources(sources=rest[:limit], next_cursor=rest[limit - 1] if len(rest) > limit else None)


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
    name, backend, scope = source or file.filename or "", backend_of(memory), for_documents(**owner)
    partial = documents.add(backend.writer, backend.reader, scope, file.file.read(), name, _parsed(metadata), time)
    return shapes.Uploaded(source=name, partial=partial)


@router.put("/documents/{source:path}", tags=["documents"])
def put_document(source: str, body: shapes.NewDocument, memory: Store, owner: Owner) -> shapes.Stored:
    """Store a text, in place of any document of that name. With no user it is shared."""
    memory.add(body.text, source=source, **owner, metadata=body.metadata, time=body.time)
    return shapes.Stored(source=source)


@router.get("/documents/{source:path}", tags=["documents"])
def read_document(source: str, memory: Store, user: User, groups: Groups) -> shapes.DocumentText:
    """A document's whole text. `source` is a name in the store, never a path on the server."""
    return shapes.DocumentText(source=source, text=memory.read(source, user=user, groups=groups))


@router.delete("/documents/{source:path}", tags=["documents"])
def delete_document(source: str, memory: Store, owner: Owner) -> Counts:
    """Remove one document."""
    return remove_one(memory, source=source, **owner)


@router.get("/facts", tags=["facts"])
def list_facts(
    memory: Store, owner: Owner, history: bool = False, as_of: str | None = None, topic: str | None = None
) -> shapes.Facts:
    """The facts that are current, or were at `as_of`. `history` adds the superseded."""
    return shapes.Facts(facts=memory.facts(**owner, history=history, as_of=as_of, topic=topic))


@router.post("/facts", tags=["facts"])
def remember(body: shapes.NewFact, memory: Store, owner: Owner) -> Fact:
    """Store a fact, once. It supersedes the one with the same key."""
    return memory.remember(**body.model_dump(exclude_unset=True), **owner)


@router.put("/facts/{id}", tags=["facts"])
def update_fact(id: str, body: shapes.FactVersion, memory: Store, owner: Owner) -> Fact:
    """Give a fact a new version. With the same text, only its topics, pin and expiry change."""
    return memory.update_fact(id, **body.model_dump(exclude_unset=True), **owner)


@router.delete("/facts/{id}", tags=["facts"])
def delete_fact(id: str, memory: Store, owner: Owner) -> Counts:
    """Remove a fact. A current one takes its history along."""
    return remove_one(memory, fact=id, **owner)


@router.post("/forget", tags=["forget"])
def forget(body: shapes.ForgetRequest, memory: Store, owner: Owner, caller: Who) -> Counts:
    """Remove what matches every selector, and all that was derived from it."""
    selectors = body.model_dump(include={"source", "session", "fact", "message", "containing"}, exclude_none=True)
    if body.everything == bool(selectors):
        raise InputError('Give source, session, fact, message or containing; or "everything": true for the whole user.')
    if body.everything and not any(owner.values()):
        raise InputError('"everything" erases one user or group. Name them: /forget?user=NAME')
    if body.everything and "group" in owner:
        only_admin(caller)
    return memory.forget(**selectors, **owner, compact=body.compact, dry_run=body.dry_run)


def _parsed(metadata: str | None) -> Any:
    try:
        return None if metadata is None else json.loads(metadata)
    except (ValueError, RecursionError):
        raise InputError('metadata must be a JSON object, such as {"team": "ops"}.') from None
