"""The OpenAI-compatible routes."""

import json
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Annotated

from fastapi import APIRouter, Header, Query, Response
from pydantic_core import to_jsonable_python
from starlette.concurrency import run_in_threadpool

from memory_rag.agent.drivers import Done, adrive, aresult_of
from memory_rag.errors import InputError
from memory_rag.serve import relay
from memory_rag.serve.events import DOCUMENTED, EventStream, event
from memory_rag.serve.exchange import Exchange
from memory_rag.serve.given import How, Store, Who
from memory_rag.serve.openai_shapes import CompletionRequest, ListedModel, ModelList

router = APIRouter(prefix="/v1", tags=["OpenAI"])


@router.get("/models")
async def list_models(how: How, _: Who) -> ModelList:
    """The one model that answers."""
    return ModelList(data=[ListedModel(id=how.upstream.name if how.upstream else relay.QUOTING)])


@router.get("/models/{model:path}")
async def get_model(model: str, _: Who) -> ListedModel:
    """Any name is taken, as in a chat completion."""
    return ListedModel(id=model)


@router.post("/chat/completions", responses=DOCUMENTED)
async def create_completion(
    body: CompletionRequest,
    memory: Store,
    how: How,
    caller: Who,
    user: Annotated[str | None, Query(description="For clients that cannot set `user` in the body.")] = None,
    x_memory_session: Annotated[str, Header(description="The session that the exchange is stored in.")] = "default",
) -> Response:
    """A chat completion that draws on the memory and adds to it. The response also has `citations`."""
    if None not in (user, body.user) and user != body.user:
        raise InputError("The query and the body name different users. Name one.")
    user = caller.acting_for(body.user if user is None else user)
    exchange = await run_in_threadpool(Exchange, body, memory, how, user=user, session=x_memory_session)
    if (upstream := how.upstream) is None:
        response = await run_in_threadpool(relay.quoted, exchange, stream=bool(body.stream))
        return (
            Response(event(response) + relay.DONE, media_type="text/event-stream") if body.stream else _json(response)
        )
    longest_reply = body.max_completion_tokens or body.max_tokens or 0
    budget = await upstream.budget(longest_reply if longest_reply > 0 else None)
    sent = await run_in_threadpool(exchange.prepare, budget, upstream.meter)
    if body.stream:
        return await EventStream.of(_emitted(adrive(relay.streamed(exchange, upstream, sent), upstream.connection)))
    return _json(await aresult_of(relay.whole(exchange, upstream, sent), upstream.connection))


def _json(response: relay.Json) -> Response:
    return Response(json.dumps(response, default=to_jsonable_python), media_type="application/json")


async def _emitted(items: AsyncGenerator[str | Done[None], None]) -> AsyncGenerator[str, None]:
    async with aclosing(items):
        async for item in items:
            if isinstance(item, str):
                yield item
