"""Sessions: chat whose history the server keeps, and transcripts."""

from collections.abc import AsyncGenerator
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request
from starlette.concurrency import run_in_threadpool

from memory_rag.agent.agent import Agent
from memory_rag.agent.streams import AsyncReplyStream
from memory_rag.answer.recall import Retrieval
from memory_rag.answer.turn import quoted_turn
from memory_rag.errors import InputError
from memory_rag.messages import Message
from memory_rag.serve import shapes
from memory_rag.serve.dependencies import Groups, How, Store, User
from memory_rag.serve.responses import DOCUMENTED, EventStream, event, while_connected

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
    cursor: Annotated[int | None, Query(ge=0, lt=2**53, description="The `next_cursor` of the page before.")] = None,
    limit: Annotated[int, Query(ge=1, le=500)] = 50,
    order: Literal["oldest", "newest"] = "oldest",
) -> shapes.Transcript:
    """One page of the transcript, from its oldest message on or from its newest back."""
    chat = memory.conversation(session, user=user)
    if order == "oldest":
        found = chat.page(after=cursor, limit=limit + 1)
    else:
        found = chat.page(before=cursor, limit=limit + 1, newest=True)[::-1]
    next_cursor = found[limit - 1].position if len(found) > limit else None
    return shapes.Transcript(messages=_shaped(found[:limit]), next_cursor=next_cursor)


@router.post("/sessions/{session:path}/messages")
def add_messages(session: str, body: shapes.NewMessages, memory: Store, user: User) -> shapes.Messages:
    """Record what was said elsewhere, all of it or none, and return the messages that were new."""
    said = [message.model_dump(exclude_none=True) for message in body.messages]
    return shapes.Messages(messages=_shaped(memory.conversation(session, user=user).extend(said)))


@router.post("/sessions/{session:path}/chat", response_model=shapes.Answer, responses=DOCUMENTED)
async def chat(
    session: str, body: shapes.ChatRequest, request: Request, memory: Store, user: User, groups: Groups, how: How
) -> shapes.Answer | EventStream:
    """Answer a message from the newest history and the memory. A stream has `text` events, then `answer` or `error`."""
    if not body.message.strip():
        raise InputError("message must not be empty.")
    options = Retrieval(profile_tokens=how.profile_tokens, sources=body.sources, where=body.where)
    if how.upstream is None:
        history = await run_in_threadpool(memory.conversation, session, user=user)
        quoted = await run_in_threadpool(
            quoted_turn,
            memory,
            history,
            body.message,
            user=user,
            groups=groups,
            max_tokens=how.memory_tokens,
            options=options,
        )
        answer = shapes.Answer.model_validate(quoted)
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
    if body.stream:
        return await while_connected(request, EventStream.of(_as_written(agent.astream(body.message))))
    return shapes.Answer.model_validate(await while_connected(request, agent.arun(body.message)))


async def _at_once(answer: shapes.Answer) -> AsyncGenerator[str, None]:
    yield event({"text": answer.text}, "text")
    yield event(answer, "answer")


async def _as_written(stream: AsyncReplyStream) -> AsyncGenerator[str, None]:
    async with stream:
        async for text in stream:
            yield event({"text": text}, "text")
    yield event(shapes.Answer.model_validate(stream.reply), "answer")


def _shaped(messages: list[Message]) -> list[shapes.StoredMessage]:
    return [shapes.StoredMessage.model_validate(message) for message in messages]
