"""`Memory` for asyncio: the same methods, each run in a worker thread."""

import asyncio
import functools
import threading
from collections.abc import Callable, Coroutine
from os import PathLike
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from memory_rag.errors import InputError, StoreError
from memory_rag.memory import Memory
from memory_rag.models import embedder_specs
from memory_rag.store.embedding import Unset

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def _awaitable(
    method: Callable[Concatenate[Memory, Arguments], Result],
) -> Callable[Concatenate["AsyncMemory", Arguments], Coroutine[Any, Any, Result]]:
    @functools.wraps(method)
    async def call(self: "AsyncMemory", /, *arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        return await self.run(lambda: method(self.sync, *arguments, **options))

    return call


class AsyncMemory:
    """It takes the arguments of `Memory`, or an open `Memory`. The store is opened on first use.

    A call that is cancelled once it has begun still runs to its end, so the store stays whole. `close` waits for it.
    """

    def __init__(
        self,
        path: str | PathLike[str] | Memory | None = None,
        *,
        embedder: embedder_specs.Choice | Unset = Unset.RECORDED,
        chroma: str | None = None,
        passage_size: int | None = None,
    ) -> None:
        if isinstance(path, Memory) and (embedder, chroma, passage_size) != (Unset.RECORDED, None, None):
            raise InputError("An open Memory has its embedder, chroma and passage_size already.")
        self._memory = path if isinstance(path, Memory) else None
        place = None if isinstance(path, Memory) else path
        self._open = functools.partial(Memory, place, embedder=embedder, chroma=chroma, passage_size=passage_size)
        self._opening, self._idle = threading.Lock(), threading.Condition()
        self._running, self._closed = 0, False

    @property
    def sync(self) -> Memory:
        """The `Memory` behind it, for an `Agent` or an adapter. This blocks if the store is not open yet."""
        if self._memory is None:
            with self._opening:
                self._memory = self._memory or self._open()
        return self._memory

    async def run(
        self, work: Callable[Arguments, Result], /, *arguments: Arguments.args, **options: Arguments.kwargs
    ) -> Result:
        """Do any other blocking work on the store, such as a conversation's `add`."""

        def counted() -> Result:
            with self._idle:
                if self._closed:
                    raise StoreError("This memory is closed.")
                self._running += 1
            try:
                return work(*arguments, **options)
            finally:
                with self._idle:
                    self._running -= 1
                    self._idle.notify_all()

        return await asyncio.to_thread(counted)

    async def close(self) -> None:
        await asyncio.shield(asyncio.to_thread(self._close))

    def _close(self) -> None:
        with self._idle:
            self._closed = True
            self._idle.wait_for(lambda: not self._running)
        if self._memory is not None:
            self._memory.close()

    async def __aenter__(self) -> Self:
        await self.run(lambda: self.sync)
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.close()

    ingest = _awaitable(Memory.ingest)
    add = _awaitable(Memory.add)
    sources = _awaitable(Memory.sources)
    read = _awaitable(Memory.read)
    search = _awaitable(Memory.search)
    grep = _awaitable(Memory.grep)
    ask = _awaitable(Memory.ask)
    context = _awaitable(Memory.context)
    why = _awaitable(Memory.why)
    check = _awaitable(Memory.check)
    profile = _awaitable(Memory.profile)
    users = _awaitable(Memory.users)
    groups = _awaitable(Memory.groups)
    conversation = _awaitable(Memory.conversation)
    conversations = _awaitable(Memory.conversations)
    remember = _awaitable(Memory.remember)
    update_fact = _awaitable(Memory.update_fact)
    facts = _awaitable(Memory.facts)
    forget = _awaitable(Memory.forget)
    prune = _awaitable(Memory.prune)
    compact = _awaitable(Memory.compact)
    status = _awaitable(Memory.status)
    doctor = _awaitable(Memory.doctor)
    reembed = _awaitable(Memory.reembed)
    export = _awaitable(Memory.export)
    import_ = _awaitable(Memory.import_)
