import asyncio
import inspect
import threading

import pytest

from memory_rag import Agent, AsyncMemory, InputError, Memory, StoreError
from memory_rag.testing import ScriptedModel
from tests.embedders import Counting


class Held(Counting):
    """Embeds only once it is told to go on."""

    def __init__(self):
        super().__init__()
        self.begun, self.go = threading.Event(), threading.Event()

    def embed_documents(self, texts):
        self.begun.set()
        assert self.go.wait(60)
        return super().embed_documents(texts)


def test_it_has_every_method_of_memory_with_the_same_signature():
    for name, method in vars(Memory).items():
        if not name.startswith("_"):
            assert inspect.iscoroutinefunction(getattr(AsyncMemory, name)), name
            assert inspect.signature(getattr(AsyncMemory, name)) == inspect.signature(method), name
    assert list(inspect.signature(AsyncMemory).parameters) == list(inspect.signature(Memory).parameters)


def test_calls_run_side_by_side_and_errors_come_through(place):
    async def main():
        async with AsyncMemory(place, embedder=None) as memory:
            await asyncio.gather(*(memory.add(f"Door {n} is green.", source=str(n)) for n in range(8)))
            await memory.run((await memory.conversation("s")).add, "user", "My door is red.")
            assert len(await memory.search("door", k=20)) == 9
            reply = await Agent("m", client=ScriptedModel("OK.").client, memory=memory).arun("Which door is red?")
            assert reply.passages
            with pytest.raises(InputError, match="k must"):
                await memory.search("door", k=0)
        with pytest.raises(StoreError, match="closed"):
            await memory.search("door")

    asyncio.run(main())


def test_the_loop_runs_during_a_call_and_a_cancelled_one_ends_whole(place):
    embedder = Held()

    async def main():
        async with AsyncMemory(place, embedder=embedder) as memory:
            adding = asyncio.create_task(memory.add("The shop closes at 17.", source="hours"))
            assert await asyncio.to_thread(embedder.begun.wait, 60)
            adding.cancel()
            with pytest.raises(asyncio.CancelledError):
                await adding
            asyncio.get_running_loop().call_later(0.05, embedder.go.set)

    asyncio.run(main())
    with Memory(place, embedder=embedder) as memory:
        assert memory.read("hours") == "The shop closes at 17."
        assert memory.doctor().problems == []
