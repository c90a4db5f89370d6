"""Sessions: chat whose history the server keeps, and transcripts."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from functools import partial
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request
from starlette.concurrency import run_in_threadpool

from memory_rag.agent.agent import Agent
from memory_rag.agent.reply import Reply, answer_of
from memory_rag.agent.streams import AsyncReplyStream
from memory_rag.answer.recall import Retrieval
from memory_rag.answer.review import doubts, reviewed
from memory_rag.answer.turn import ASKED_IN, quoted_turn
from memory_rag.chat.wire import readable
from memory_rag.checks import checked_name
from memory_rag.errors import InputError, NotFoundError
from memory_rag.memory import backend_of
from memory_rag.messages import Message
from memory_rag.people.sessions import add_metadata, find_message, set_title, title_of
from memory_rag.records import Answer
from memory_rag.serve import shapes
from memory_rag.serve.dependencies import Groups, How, Store, User
from memory_rag.serve.folders import within
from memory_rag.serve.replies import DOCUMENTED, EventStream, event, while_connected

router = APIRouter(tags=["sessions"])


@router.get("/sessions")
def list_sessions(memory: Store, user: User) -> shapes.Sessions:
    """The user's sessions, the most recent first."""
    return shapes.Sessions(sessions=memory.conversations(user=user))


@router.get("/sessions/{session:path}/messages")
def read_transcript(
    session: str,
    memory: Store,
    user: User,
    groups: Groups,
    cursor: Annotated[int | None, Query(ge=0, lt=2**53, description="The `next_cursor` of the page before.")] = None,
    limit: Annotated[int, Query(ge=1, le=500)] = 50,
    order: Literal["oldest", "newest"] = "oldest",
    check: Annotated[bool, Query(description="Hold each citation against its source as it is today.")] = False,
) -> shapes.Transcript:
    """One page of the transcript, from its oldest message on or from its newest back."""
    chat = memory.conversation(session, user=user)
    if order == "oldest":
        found = chat.page(after=cursor, limit=limit + 1)
    else:
        found = chat.page(before=cursor, limit=limit + 1, newest=True)[::-1]
    next_cursor = found[limit - 1].position if len(found) > limit else None
    store, messages = backend_of(memory).store, _shaped(found[:limit])
    for message, shaped in zip(found, messages if check else [], strict=False):
        checked = reviewed(store, message, user, groups)
        shaped.citations, shaped.standings = [one for one, _ in checked], [standing for _, standing in checked]
    return shapes.Transcript(messages=messages, next_cursor=next_cursor, title=title_of(store, user, session))


@router.put("/sessions/{session:path}/title")
def rename(session: str, body: shapes.NewTitle, memory: Store, user: User) -> shapes.Titled:
    """Give a session a title. Its name stays."""
    store, name = backend_of(memory).store, checked_name(session, "session")
    set_title(store, user, name, None if body.title is None else checked_name(body.title, "title"))
    return shapes.Titled(title=title_of(store, user, name))


@router.post("/sessions/{session:path}/messages")
def add_messages(session: str, body: shapes.NewMessages, memory: Store, user: User) -> shapes.Messages:
    """Record what was said elsewhere, all of it or none, and return the messages that were new."""
    said = [message.model_dump(exclude_none=True) for message in body.messages]
    return shapes.Messages(messages=_shaped(memory.conversation(session, user=user).extend(said)))


@router.post("/sessions/{session:path}/chat", response_model=shapes.ChatReply, responses=DOCUMENTED)
async def chat(
    session: str, body: shapes.ChatRequest, request: Request, memory: Store, user: User, groups: Groups, how: How
) -> shapes.ChatReply | EventStream:
    """Answer a message from the newest history and the memory. A stream has `text` events, then `answer` or `error`."""
    if not body.message.strip():
        raise InputError("message must not be empty.")
    options = Retrieval(profile_tokens=how.profile_tokens, sources=body.sources, where=within(body.folder, body.where))
    noted = {"folder": body.folder} if body.folder else {}
    if how.upstream is None:
        history = await run_in_threadpool(memory.conversation, session, user=user)
        quoted = await run_in_threadpool(
            _quoting(memory, user, groups, how), history, body.message, options=options, metadata=noted
        )
        answer = shapes.ChatReply(**vars(quoted))
        return await EventStream.of(_at_once(answer)) if body.stream else answer
    budget = await how.upstream.budget()
    agent = Agent(
        how.upstream.name,
        client=how.upstream.connection.client,
        context_length=None if budget.assumed else budget.window,
        memory=memory,
        memory_tokens=how.memory_tokens,
        retrieval=options,
        user=user,
        groups=groups,
        session=session,
    )

    async def finish(reply: Reply) -> shapes.ChatReply:
        if reply.message.id and (metadata := noted | doubts(reply, reply.message)):
            await run_in_threadpool(add_metadata, backend_of(memory).store, user, reply.message.id, metadata)
        return _answer(reply, body)

    if body.stream:
        return await while_connected(request, EventStream.of(_as_written(agent.astream(body.message), finish)))
    return await finish(await while_connected(request, agent.arun(body.message)))


@router.get("/sessions/{session:path}/quotations")
def quotations(
    session: str, position: Annotated[int, Query(ge=1, lt=2**53)], memory: Store, user: User, groups: Groups, how: How
) -> shapes.ChatReply:
    """Today's quotations for the question at a position of the transcript. Nothing is stored."""
    chat = memory.conversation(session, user=user)
    asked = next((one for one in chat.page(after=position - 1, limit=1) if one.position == position), None)
    if asked is None:
        raise NotFoundError(f"The session has no message at position {position}.")
    options = Retrieval(sources=asked.metadata.get(ASKED_IN))
    found = _quoting(memory, user, groups, how)(chat, asked.text, options=options, before=position)
    return shapes.ChatReply(**vars(found))


@router.get("/messages/{id:path}")
def read_message(id: str, memory: Store, user: User) -> shapes.StoredMessage:
    """One message of any of the user's sessions, such as a fact's `origin`."""
    if message := find_message(backend_of(memory).store, user, checked_name(id, "id")):
        return shapes.StoredMessage.model_validate(message)
    raise NotFoundError(f"There is no message with the id {id!r}.")


def _quoting(memory: Store, user: User, groups: Groups, how: How) -> partial[Answer]:
    return partial(quoted_turn, backend_of(memory), user=user, groups=groups, max_tokens=how.memory_tokens)


def _answer(reply: Reply, body: shapes.ChatRequest) -> shapes.ChatReply:
    sent = [shapes.Sent(role=message.role, content=readable(message)) for message in reply.request]
    return shapes.ChatReply(**vars(answer_of(reply)), usage=reply.usage, sent=sent if body.show_request else None)


async def _at_once(answer: shapes.ChatReply) -> AsyncGenerator[str, None]:
    yield event({"text": answer.text}, "text")
    yield event(answer, "answer")


async def _as_written(
    stream: AsyncReplyStream, finish: Callable[[Reply], Awaitable[shapes.ChatReply]]
) -> AsyncGenerator[str, None]:
    async with stream:
        async for text in stream:
            yield event({"text": text}, "text")
    yield event(await finish(stream.reply), "answer")


def _shaped(messages: list[Message]) -> list[shapes.StoredMessage]:
    return [shapes.StoredMessage.model_validate(message) for message in messages]
