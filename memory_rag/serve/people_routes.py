"""Who is calling, users and groups, facts, exporting and forgetting; and the state of the server."""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request
from starlette.background import BackgroundTask
from starlette.responses import FileResponse

from memory_rag.errors import InputError
from memory_rag.language.sentences import sentences
from memory_rag.language.words import content_terms
from memory_rag.memory import backend_of
from memory_rag.people import facts, forgetting, sessions
from memory_rag.people.selection import Selection
from memory_rag.records import Citation, Context, Fact, Forgotten, Hit, Status
from memory_rag.retrieval.dialogue import CUT
from memory_rag.serve import shapes
from memory_rag.serve.dependencies import Groups, How, Owner, Store, User, Who, only_admin
from memory_rag.serve.tokens import ADMIN, Caller, remove_one

_PREVIEW_CHARS, _WHOLE_PROFILE = 300, 100_000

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


@router.get("/profile/lines", tags=["people"])
def profile_lines(memory: Store, user: User, groups: Groups) -> shapes.ProfileLines:
    """The whole profile: each fact, and each sentence as `statement` in POST /forget takes it."""
    hits = memory.profile(user=user, groups=groups, max_tokens=_WHOLE_PROFILE).hits
    return shapes.ProfileLines(lines=[replace(Citation.of(hit), quote=line) for hit in hits for line in _lines(hit)])


def _lines(hit: Hit) -> list[str]:
    if hit.kind == "fact":
        return [hit.text]
    said = hit.text.replace(CUT, forgetting.REMOVED).split(forgetting.REMOVED)
    return [line.strip() for text in said for line in sentences(text) if content_terms(line)]


@router.get("/facts", tags=["facts"], response_model_exclude_unset=True)
def list_facts(
    memory: Store, owner: Owner, history: bool = False, as_of: str | None = None, topic: str | None = None
) -> shapes.Facts:
    """The facts that are current, or were at `as_of`. `history` adds past and future ones."""
    found = memory.facts(**owner, history=history, as_of=as_of, topic=topic)
    if not history:
        return shapes.Facts(facts=found)
    return shapes.Facts(facts=found, histories=facts.histories(backend_of(memory).store, **owner))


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
    selectors = _selectors(body, owner, caller)
    if body.seal is None or body.dry_run:
        return memory.forget(**selectors, compact=body.compact, dry_run=body.dry_run)
    forgotten = backend_of(memory).eraser.forget(Selection(**selectors), erase=body.compact is None, seal=body.seal)
    if body.compact:
        memory.compact()
    return forgotten


@router.post("/forget/preview", tags=["forget"])
def preview(
    body: shapes.Selectors,
    memory: Store,
    owner: Owner,
    caller: Who,
    limit: Annotated[int, Query(ge=1, le=100_000)] = 50,
) -> shapes.Preview:
    """What would be forgotten: the counts, and the start of the first `limit` things. It changes nothing."""
    selection = Selection(**_selectors(body, owner, caller))
    counts, changes, edited = forgetting.preview(backend_of(memory).writer, selection)

    def is_readable(scope: str) -> bool:
        return caller == ADMIN or scope in (selection.scope, f"user:{caller.bound_to}")

    deleted = [one for one in changes.deleted if is_readable(one.source.scope)][:limit]
    edited = [(one, after) for one, after in edited if is_readable(one.source.scope)][:limit]
    titles = sessions.titles_of(backend_of(memory).store, [*deleted, *(one for one, _ in edited)])
    return shapes.Preview(
        counts=counts,
        first=[
            shapes.Thing(
                kind=one.source.kind,
                source=one.source.name,
                title=titles.get(one.source),
                text=one.text[:_PREVIEW_CHARS],
            )
            for one in deleted
        ],
        edits=[
            shapes.Edit(
                kind=one.source.kind,
                source=one.source.name,
                title=titles.get(one.source),
                **_around_change(one.text, after),
            )
            for one, after in edited
        ],
        titles=changes.titles,
        questions=changes.questions,
        seal=changes.seal(),
    )


def _around_change(text: str, after: str) -> dict[str, str]:
    first = next((at for at, (old, new) in enumerate(zip(text, after, strict=False)) if old != new), 0)
    start = max(first - _PREVIEW_CHARS // 3, 0)
    return {"text": text[start : start + _PREVIEW_CHARS], "after": after[start : start + _PREVIEW_CHARS]}


@router.post("/prune", tags=["forget"])
def prune(body: shapes.PruneRequest, memory: Store, user: User) -> Forgotten:
    """Erase a user's messages from before a time. An admin who names no user erases every user's."""
    return memory.prune(until=body.until, user=user, dry_run=body.dry_run)


def _selectors(body: shapes.Selectors, owner: dict[str, Any], caller: Caller) -> dict[str, Any]:
    selectors = body.model_dump(exclude={"everything", "dry_run", "compact", "seal"}, exclude_none=True)
    if body.everything == bool(selectors):
        raise InputError(
            'Give source, session, fact, message, containing or statement; or "everything": true for the whole user.'
        )
    if body.everything and not any(owner.values()):
        raise InputError('"everything" erases one user or group. Name them: /forget?user=NAME')
    if body.everything and "group" in owner:
        only_admin(caller)
    return selectors | owner
