"""What the loop asks for, and the two drivers that carry it out: one that blocks, and one for asyncio.

The loop itself never waits, so one loop serves sync and async callers.
"""

import asyncio
import contextvars
import inspect
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, ExitStack, closing
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from memory_rag.errors import InputError
from memory_rag.models.openai_client import Client, async_twin, explained, is_async

T = TypeVar("T")

_PARALLEL_TOOLS = 16


@dataclass(frozen=True)
class Block:
    """Run work that may take a while, such as reading the store, and send back its result."""

    work: Callable[[], Any]


@dataclass(frozen=True)
class Send:
    """Make a request with the OpenAI client, and send back the response. The driver keeps a stream open for `Read`."""

    request: Callable[[Any], Any]
    stream: bool = False


@dataclass(frozen=True)
class Read:
    """Send back the next chunk of the open stream, or `END`."""


@dataclass(frozen=True)
class Invoke:
    """Run tools side by side, and send back the result of each, or the exception that it raised."""

    calls: Sequence[Callable[[], Any]]


@dataclass(frozen=True)
class Emit:
    """Hand text to the reader of a stream."""

    text: str


END = object()

Effect = Block | Send | Read | Invoke | Emit
Steps = Generator[Effect, Any, T]


def blocking(work: Callable[[], T]) -> Steps[T]:
    result: T = yield Block(work)
    return result


@dataclass(frozen=True)
class Connection:
    client: Client
    ours: bool
    """True if we created the client, so an async run may create an async client with the same settings."""


@dataclass(frozen=True)
class Done(Generic[T]):
    value: T


def drive(steps: Steps[T], connection: Connection) -> Generator[str | Done[T], None, None]:
    """Yield the text that `steps` emits, then its result."""
    with ExitStack() as cleanup:
        cleanup.enter_context(closing(steps))
        performer = _Performer(connection.client, cleanup)
        effect = _advance(steps.send, None)
        while not isinstance(effect, Done):
            if isinstance(effect, Emit):
                yield effect.text
            try:
                result = performer.perform(effect)
            except Exception as error:  # noqa: BLE001  The loop decides what it can recover from.
                effect = _advance(steps.throw, error)
            else:
                effect = _advance(steps.send, result)
    yield effect


async def adrive(steps: Steps[T], connection: Connection) -> AsyncGenerator[str | Done[T], None]:
    """`drive`, without ever blocking the event loop."""
    async with AsyncExitStack() as cleanup:
        cleanup.enter_context(closing(steps))
        client: Any = connection.client
        if connection.ours:
            client = await cleanup.enter_async_context(await asyncio.to_thread(async_twin, client))
        performer = _AsyncPerformer(client, cleanup)
        effect = _advance(steps.send, None)
        while not isinstance(effect, Done):
            if isinstance(effect, Emit):
                yield effect.text
            try:
                result = await performer.perform(effect)
            except Exception as error:  # noqa: BLE001  The loop decides what it can recover from.
                effect = _advance(steps.throw, error)
            else:
                effect = _advance(steps.send, result)
    yield effect


def result_of(steps: Steps[T], connection: Connection) -> T:
    (done,) = [item for item in drive(steps, connection) if isinstance(item, Done)]
    return done.value


async def aresult_of(steps: Steps[T], connection: Connection) -> T:
    (done,) = [item async for item in adrive(steps, connection) if isinstance(item, Done)]
    return done.value


def _advance(resume: Callable[[Any], Effect], value: object) -> Effect | Done[Any]:
    try:
        return resume(value)
    except StopIteration as stop:
        return Done(stop.value)


class _Performer:
    def __init__(self, client: Client, cleanup: ExitStack) -> None:
        self._client, self._cleanup = client, cleanup
        self._stream: Any = None

    def perform(self, effect: Effect) -> Any:
        match effect:
            case Block(work):
                return work()
            case Invoke(calls):
                return _invoke_all(calls)
            case Send(request, stream):
                if is_async(self._client):
                    raise InputError("This agent's client is async. Use arun or astream, or pass an openai.OpenAI.")
                with explained(self._client):
                    response = request(self._client)
                if stream:
                    self._stream = self._cleanup.enter_context(closing(response))
                return response
            case Read():
                with explained(self._client):
                    return next(self._stream, END)
        return None


class _AsyncPerformer:
    def __init__(self, client: Client, cleanup: AsyncExitStack) -> None:
        self._client, self._cleanup = client, cleanup
        self._native = is_async(client)
        self._stream: Any = None

    async def perform(self, effect: Effect) -> Any:
        match effect:
            case Block(work):
                return await asyncio.to_thread(work)
            case Invoke(calls):
                return await asyncio.gather(*map(_ainvoke, calls))
            case Send(request, stream):
                with explained(self._client):
                    response = await self._wait(lambda: request(self._client))
                if stream:
                    self._stream = response
                    self._cleanup.push_async_callback(self._wait, response.close)
                return response
            case Read():
                with explained(self._client):
                    return await self._wait(lambda: (anext if self._native else next)(self._stream, END))
        return None

    def _wait(self, work: Callable[[], Any]) -> Awaitable[Any]:
        waiting: Awaitable[Any] = work() if self._native else asyncio.to_thread(work)
        return waiting


def _invoke_all(calls: Sequence[Callable[[], Any]]) -> list[Any]:
    if len(calls) == 1 and not _in_event_loop():
        return [_invoke(calls[0])]
    pool = ThreadPoolExecutor(_PARALLEL_TOOLS)
    try:
        running = [pool.submit(contextvars.copy_context().run, _invoke, call) for call in calls]
        return [future.result() for future in running]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _invoke(call: Callable[[], Any]) -> Any:
    try:
        result = call()
        return asyncio.run(_awaited(result)) if inspect.isawaitable(result) else result
    except Exception as error:  # noqa: BLE001  A tool's error is the model's to handle.
        return error


async def _ainvoke(call: Callable[[], Any]) -> Any:
    try:
        result = call() if inspect.iscoroutinefunction(call) else await asyncio.to_thread(_caught, call)
        return await result if inspect.isawaitable(result) else result
    except Exception as error:  # noqa: BLE001  A tool's error is the model's to handle.
        return error


def _caught(call: Callable[[], Any]) -> Any:
    try:
        return call()
    except StopIteration as error:  # A future cannot carry this one, and would never finish.
        return error


async def _awaited(awaitable: Awaitable[Any]) -> Any:
    return await awaitable


def _in_event_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
