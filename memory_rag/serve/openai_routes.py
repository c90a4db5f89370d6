"""The OpenAI-compatible routes, which pass a request on as a chat completion, whole or chunk by chunk."""

import time
import uuid
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Annotated, Any

from fastapi import APIRouter, Header, Query, Request, Response
from starlette.concurrency import run_in_threadpool

from memory_rag.agent.effects import END, Emit, Read, Steps, adrive, aresult_of, blocking
from memory_rag.agent.model import ServerOverflowError
from memory_rag.agent.model import request as completion_request
from memory_rag.chat.conversation import log_of
from memory_rag.errors import InputError, ModelError
from memory_rag.memory import backend_of
from memory_rag.models.chat_assembly import Assembler
from memory_rag.serve.answering import Upstream
from memory_rag.serve.dependencies import Groups, How, Store, Who
from memory_rag.serve.exchange import Exchange
from memory_rag.serve.openai_shapes import CompletionRequest, ListedModel, ModelList, OpenAIRequest
from memory_rag.serve.replies import DOCUMENTED, EventStream, as_json, event_of, while_connected
from memory_rag.serve.responses_history import history
from memory_rag.serve.responses_reply import Reply
from memory_rag.serve.responses_request import ResponseRequest
from memory_rag.serve.tokens import ADMIN, Caller

Json = dict[str, Any]

QUOTING = "memory-rag"
"""The model's name when there is none."""
DONE = "data: [DONE]\n\n"

_NOT_A_COMPLETION = "The model's server did not send a chat completion. Check OPENAI_BASE_URL, which ends in /v1."

router = APIRouter(prefix="/v1", tags=["OpenAI"])


@router.get("/models")
async def list_models(how: How, _: Who) -> ModelList:
    """The one model that answers."""
    return ModelList(data=[ListedModel(id=how.upstream.name if how.upstream else QUOTING)])


@router.get("/models/{model:path}")
async def get_model(model: str, _: Who) -> ListedModel:
    """Any name is taken, as in a chat completion."""
    return ListedModel(id=model)


Named = Annotated[str | None, Query(description="For clients that cannot set `user` in the body.")]
Session = Annotated[str, Header(description="The session that the exchange is stored in.")]


@router.post("/chat/completions", responses=DOCUMENTED)
async def create_completion(
    body: CompletionRequest,
    request: Request,
    memory: Store,
    how: How,
    caller: Who,
    groups: Groups,
    user: Named = None,
    x_memory_session: Session = "default",
) -> Response:
    """A chat completion that draws on the memory and adds to it. The response also has `citations`."""
    user = _acting_for(caller, user, body)
    exchange = await run_in_threadpool(Exchange, body, memory, how, user=user, groups=groups, session=x_memory_session)
    if body.stream:
        return await while_connected(request, EventStream.of(_as_events(_chunks(exchange, how.upstream, body))))
    return _json(await while_connected(request, _completion(exchange, how.upstream, body)))


@router.post("/responses", responses=DOCUMENTED)
async def create_response(
    body: ResponseRequest,
    request: Request,
    memory: Store,
    how: How,
    caller: Who,
    groups: Groups,
    user: Named = None,
    x_memory_session: Session = "default",
) -> Response:
    """The same in the form of the Responses API. The model's server needs only chat completions."""
    user = _acting_for(caller, user, body)

    def prepared() -> tuple[CompletionRequest, Exchange, Reply]:
        stored = memory.conversation(x_memory_session, user=user)
        mark, items = log_of(stored).transcript.mark(), how.recent.resolved(body.items, backend_of(memory), stored)
        chat, tools = body.as_completion(history(stored, body.previous_response_id), items)

        def keep(output: list[Json]) -> None:
            how.recent.keep(user, mark, [] if body.store is False else output)

        reply = Reply(body, how.upstream.name if how.upstream else QUOTING, tools, keep)
        ids = {"response": reply.id, "previous_response": body.previous_response_id}
        exchange = Exchange(chat, memory, how, user=user, groups=groups, session=x_memory_session, metadata=ids)
        return chat, exchange, reply

    chat, exchange, reply = await run_in_threadpool(prepared)
    if body.stream:
        chunks = _chunks(exchange, how.upstream, chat, {"stream_options": {"include_usage": True}})
        return await while_connected(request, EventStream.of(reply.events(chunks)))
    return _json(reply.whole(await while_connected(request, _completion(exchange, how.upstream, chat))))


def _acting_for(caller: Caller, in_query: str | None, body: OpenAIRequest) -> str | None:
    if None not in (in_query, body.user) and in_query != body.user:
        raise InputError("The query and the body name different users. Name one.")
    named = body.user if in_query is None else in_query
    # Under a user's token, a client's safety_identifier is its own name for that user.
    return caller.acting_for(body.safety_identifier if named is None and caller == ADMIN else named)


async def _completion(exchange: Exchange, upstream: Upstream | None, body: CompletionRequest) -> Json:
    if upstream is None:
        return await run_in_threadpool(quoted, exchange, stream=False)
    return await aresult_of(whole(exchange, upstream, await _prepared(exchange, upstream, body)), upstream.connection)


async def _chunks(
    exchange: Exchange, upstream: Upstream | None, body: CompletionRequest, options: Json | None = None
) -> AsyncGenerator[str, None]:
    """Each as JSON."""
    if upstream is None:
        yield as_json(await run_in_threadpool(quoted, exchange, stream=True))
        return
    steps = streamed(exchange, upstream, await _prepared(exchange, upstream, body) | (options or {}))
    async with aclosing(adrive(steps, upstream.connection)) as items:
        async for item in items:
            if isinstance(item, str):
                yield item


async def _prepared(exchange: Exchange, upstream: Upstream, body: CompletionRequest) -> Json:
    longest_reply = body.max_completion_tokens or body.max_tokens or 0
    budget = await upstream.budget(longest_reply if longest_reply > 0 else None)
    return await run_in_threadpool(exchange.prepare, upstream, budget)


async def _as_events(chunks: AsyncGenerator[str, None]) -> AsyncGenerator[str, None]:
    async with aclosing(chunks):
        async for chunk in chunks:
            yield event_of(chunk)
    yield DONE


def _json(response: Json) -> Response:
    return Response(as_json(response), media_type="application/json")


def whole(exchange: Exchange, upstream: Upstream, body: Json) -> Steps[Json]:
    assembler = Assembler()
    response = _taken(assembler, (yield from _send(exchange, upstream, body, stream=False)))
    yield from _finish(exchange, assembler, response, "message")
    return response


def streamed(exchange: Exchange, upstream: Upstream, body: Json) -> Steps[None]:
    """The chunk that ends the answer waits until the exchange is stored, and carries the citations."""
    assembler = Assembler()
    ending: list[Json] = []
    chunk: Json = {}
    yield from _send(exchange, upstream, body, stream=True)
    while (received := (yield Read())) is not END:
        chunk = _taken(assembler, received)
        if ending or _first_choice(chunk).get("finish_reason"):
            ending.append(chunk)
        else:
            yield Emit(as_json(chunk))
    ending = ending or [chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": None}]}]
    yield from _finish(exchange, assembler, ending[0], "delta")
    for chunk in ending:
        yield Emit(as_json(chunk))


def quoted(exchange: Exchange, *, stream: bool) -> Json:
    """With no model: a whole completion, or the only chunk of a stream."""
    text, fields = exchange.quote()
    said = {"delta" if stream else "message": {"role": "assistant", "content": text}}
    return {
        "id": f"chatcmpl-{uuid.uuid4().hex}",
        "object": "chat.completion.chunk" if stream else "chat.completion",
        "created": int(time.time()),
        "model": QUOTING,
        "choices": [{"index": 0, **said, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0},
        **fields,
    }


def _send(exchange: Exchange, upstream: Upstream, body: Json, *, stream: bool) -> Steps[Any]:
    def send(mended: Json) -> Steps[Any]:
        return (yield completion_request(mended))

    ours = {"model": upstream.name, "stream": stream}
    try:
        return (yield from upstream.model.mended(body | ours, send, strictly=True))
    except ServerOverflowError:
        if (plain := exchange.without_passages()) is None:
            raise
        return (yield from upstream.model.mended(plain | ours, send, strictly=True))


def _taken(assembler: Assembler, received: Any) -> Json:
    try:
        data: Json = received.to_dict(warnings=False)
        assembler.add(data)
    except (AttributeError, TypeError):
        raise ModelError(_NOT_A_COMPLETION) from None
    return data


def _finish(exchange: Exchange, assembler: Assembler, response: Json, key: str) -> Steps[None]:
    if not assembler.has_choices:
        raise ModelError(_NOT_A_COMPLETION)
    sources, fields = yield from blocking(lambda: exchange.finish(assembler.completion()))
    response.update(fields)
    choice = _first_choice(response)
    said = choice.get(key) or {}
    if sources and isinstance(text := said.get("content") or "", str):
        choice[key] = said | {"content": text + sources}


def _first_choice(response: Json) -> Json:
    return next((choice for choice in response.get("choices") or () if not choice.get("index")), {})
