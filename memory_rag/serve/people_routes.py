"""Who is calling, users and groups, facts, exporting and forgetting; and the state of the server."""

import tempfile
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request
from starlette.background import BackgroundTask
from starlette.responses import FileResponse

from memory_rag.errors import InputError
from memory_rag.memory import backend_of
from memory_rag.people import forgetting
from memory_rag.people.selection import Selection
from memory_rag.records import Context, Fact, Forgotten, Status
from memory_rag.serve import shapes
from memory_rag.serve.dependencies import Groups, How, Owner, Store, User, Who, only_admin
from memory_rag.serve.tokens import ADMIN, Caller, remove_one

_PREVIEWED, _PREVIEW_CHARS = 50, 300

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


@router.get("/me", tags=["people"])
def me(caller: Who, how: How) -> shapes.Me:
    """The token's user, or null for an admin, and the model that answers, or null where answers are quotations."""
    return shapes.Me(user=caller.bound_to, model=how.upstream.name if how.upstream else None)


@router.get("/users", tags=["people"], dependencies=[Depends(only_admin)])
def list_users(memory: Store) -> shapes.Users:
    """The users who have anything stored. For admins."""
    return shapes.Users(users=memory.users())


@router.get("/groups", tags=["people"])
def list_groups(request: Request, memory: Store, caller: Who, user: User) -> shapes.Groups:
    """A user's groups, as the tokens name them. For an admin who names no user, those that have anything stored."""
    if caller == ADMIN and user is not None:
        tokens = request.app.state.tokens
        return shapes.Groups(groups=tokens.groups_of(user) if tokens else [])
    return shapes.Groups(groups=memory.groups() if caller == ADMIN else sorted(caller.groups))


@router.get("/profile", tags=["people"])
def profile(
    memory: Store, user: User, groups: Groups, max_tokens: Annotated[int, Query(ge=0, le=100_000)] = 20_000
) -> Context:
    """All that is known of a user, private matters too. For a model, use POST /context with `profile_tokens`."""
    return memory.profile(user=user, groups=groups, max_tokens=max_tokens)


@router.get("/facts", tags=["facts"])
def list_facts(
    memory: Store, owner: Owner, history: bool = False, as_of: str | None = None, topic: str | None = None
) -> shapes.Facts:
    """The facts that are current, or were at `as_of`. `history` adds past and future ones."""
    return shapes.Facts(facts=memory.facts(**owner, history=history, as_of=as_of, topic=topic))


@router.post("/facts", tags=["facts"])
def remember(body: shapes.NewFact, memory: Store, owner: Owner) -> Fact:
    """Store a fact, once. It supersedes the one with the same key."""
    return memory.remember(**body.model_dump(exclude_unset=True), **owner)


@router.put("/facts/{id}", tags=["facts"])
def update_fact(id: str, body: shapes.FactVersion, memory: Store, owner: Owner) -> Fact:
    """Give a fact a new version. With the same text, only its topics, pin and expiry change. A replaced one: 409."""
    return memory.update_fact(id, **body.model_dump(exclude_unset=True), **owner)


@router.delete("/facts/{id}", tags=["facts"])
def delete_fact(id: str, memory: Store, owner: Owner) -> Forgotten:
    """Remove a fact. A current one takes its history along."""
    return remove_one(memory, fact=id, **owner)


@router.get("/export", tags=["people"], response_class=FileResponse)
def export(memory: Store, owner: Owner) -> FileResponse:
    """All that a user or a group has, as `memory-rag export` writes it. An admin who names neither gets everything."""
    scratch = tempfile.TemporaryDirectory(prefix="memory-rag-")
    memory.export(path := Path(scratch.name, "memory.jsonl"), **owner)
    return FileResponse(
        path, media_type="application/jsonl", filename=path.name, background=BackgroundTask(scratch.cleanup)
    )


@router.post("/forget", tags=["forget"])
def forget(body: shapes.ForgetRequest, memory: Store, owner: Owner, caller: Who) -> Forgotten:
    """Remove what matches every selector, and all that was derived from it."""
    return memory.forget(**_selectors(body, owner, caller), compact=body.compact, dry_run=body.dry_run)


@router.post("/forget/preview", tags=["forget"])
def preview(body: shapes.Selectors, memory: Store, owner: Owner, caller: Who) -> shapes.Preview:
    """What would be forgotten: the counts, and the start of the first 50 things. It changes nothing."""
    selection = Selection(**_selectors(body, owner, caller))
    counts, doomed = forgetting.preview(backend_of(memory).writer, selection)
    first = list({part.id: part for part in doomed}.values())[:_PREVIEWED]
    things = [
        shapes.Thing(kind=one.source.kind, source=one.source.name, text=one.text[:_PREVIEW_CHARS]) for one in first
    ]
    return shapes.Preview(counts=counts, first=things)


@router.post("/prune", tags=["forget"])
def prune(body: shapes.PruneRequest, memory: Store, user: User) -> Forgotten:
    """Erase a user's messages from before a time. An admin who names no user erases every user's."""
    return memory.prune(until=body.until, user=user, dry_run=body.dry_run)


def _selectors(body: shapes.Selectors, owner: dict[str, Any], caller: Caller) -> dict[str, Any]:
    selectors = body.model_dump(exclude={"everything", "dry_run", "compact"}, exclude_none=True)
    if body.everything == bool(selectors):
        raise InputError(
            'Give source, session, fact, message, containing or statement; or "everything": true for the whole user.'
        )
    if body.everything and not any(owner.values()):
        raise InputError('"everything" erases one user or group. Name them: /forget?user=NAME')
    if body.everything and "group" in owner:
        only_admin(caller)
    return selectors | owner
