"""A reply as it is written. The turn is recorded when the stream ends; one that is closed early records nothing."""

from collections.abc import AsyncGenerator, AsyncIterator, Generator, Iterator
from contextlib import AbstractAsyncContextManager, AbstractContextManager

from memory_rag.agent.effects import Done
from memory_rag.agent.reply import Reply
from memory_rag.errors import MemoryRagError
from memory_rag.text.render import printable


class _Stream:
    _reply: Reply | None = None

    @property
    def reply(self) -> Reply:
        """The whole reply, once the stream has been read to its end."""
        if self._reply is None:
            raise MemoryRagError("The stream has no reply: it has not been read to its end.")
        return self._reply


class ReplyStream(_Stream, Iterator[str], AbstractContextManager["ReplyStream"]):
    """Pieces of text to iterate over, then `.reply`."""

    def __init__(self, items: Generator[str | Done[Reply], None, None]) -> None:
        self._items = items

    def __next__(self) -> str:
        while isinstance(item := next(self._items), Done):
            self._reply = item.value
        return item

    def print(self) -> Reply:
        """Write the text to stdout as it arrives, with terminal escapes spelled out, and return the reply."""
        with self:
            for text in self:
                print(printable(text), end="", flush=True)
        print(flush=True)
        return self.reply

    def close(self) -> None:
        self._items.close()

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncReplyStream(_Stream, AsyncIterator[str], AbstractAsyncContextManager["AsyncReplyStream"]):
    """Pieces of text to iterate over with `async for`, then `.reply`."""

    def __init__(self, items: AsyncGenerator[str | Done[Reply], None]) -> None:
        self._items = items

    async def __anext__(self) -> str:
        while isinstance(item := await anext(self._items), Done):
            self._reply = item.value
        return item

    async def print(self) -> Reply:
        """Write the text to stdout as it arrives, with terminal escapes spelled out, and return the reply."""
        async with self:
            async for text in self:
                print(printable(text), end="", flush=True)
        print(flush=True)
        return self.reply

    async def aclose(self) -> None:
        await self._items.aclose()

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()
