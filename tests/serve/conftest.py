import asyncio
import json
import threading
from contextlib import ExitStack

import httpx2
import openai
import pytest

from memory_rag.serve import app
from memory_rag.serve.answering import Answering, Upstream
from memory_rag.serve.app import create_app
from memory_rag.serve.guard import Access
from memory_rag.serve.tokens import Tokens


def token_of(who):
    return f"{who}-0123456789abcdef"


class Served:
    """A running server, with a client for each token."""

    def __init__(self, url, cleanup):
        self.url, self._cleanup = url, cleanup
        self.admin, self.dana, self.omar = (self._client(self.headers(who)) for who in ("admin", "dana", "omar"))
        self.anonymous = self._client({})

    def headers(self, who):
        return {"Authorization": f"Bearer {token_of(who)}"}

    def openai(self, who="dana", **options):
        client = openai.OpenAI(base_url=f"{self.url}/v1", api_key=token_of(who), max_retries=0, **options)
        return self._cleanup.enter_context(client)

    def _client(self, headers):
        # Plain HTTP needs no certificates, which take long to load.
        return self._cleanup.enter_context(httpx2.Client(base_url=self.url, headers=headers, timeout=120, verify=False))


@pytest.fixture
def serve(memory):
    """Starts real servers on loopback. `model` is a ScriptedModel or an Upstream; `access` holds Access's fields."""
    callers = {"admin": "admin", "dana": "user:dana groups:ops,hr", "omar": "user:omar"}
    tokens = Tokens("\n".join(f"{token_of(who)} {rights}" for who, rights in callers.items()), "a test")

    def start(model=None, *, store=memory, access=None, **answering):
        if model is not None and not isinstance(model, Upstream):
            model = Upstream("scripted", model.async_client)
        rules = Access(**{"tokens": tokens} | (access or {}))
        listener = cleanup.enter_context(app.listen("127.0.0.1", 0, rules))
        url = app.url_of(listener)
        server = app.server_for(create_app(store, rules, Answering(upstream=model, **answering)))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        cleanup.callback(thread.join)
        cleanup.callback(setattr, server, "should_exit", True)
        return Served(url, cleanup)

    with ExitStack() as cleanup:
        yield start


@pytest.fixture
def served(serve):
    return serve()


@pytest.fixture
def shop(memory):
    memory.add("Refunds are given within 30 days of delivery.", source="returns.md")
    memory.add("The Aster kettle costs 40 euros.", source="aster-price.md")
    memory.add("The Aster kettle has a warranty of one year.", source="aster-warranty.md")
    memory.add("The Birch kettle costs 65 euros.", source="birch-price.md")
    memory.add("The Birch kettle has a warranty of three years.", source="birch-warranty.md")
    return memory


@pytest.fixture
def streaming():
    """Makes a model's raw stream of these chunks, which notes in `.closed` that its reader let go."""

    class Chunks(httpx2.AsyncByteStream):
        def __init__(self, chunks, endless):
            self._chunks, self._endless, self.closed = chunks, endless, threading.Event()
            self.response = httpx2.Response(200, stream=self, headers={"content-type": "text/event-stream"})

        async def __aiter__(self):
            for chunk in self._chunks:
                yield f"data: {json.dumps(chunk)}\n\n".encode()
            if self._endless:
                await asyncio.Event().wait()

        async def aclose(self):
            self.closed.set()

    def make(*pieces, endless=False):
        chunks = [{"choices": [{"index": 0, "delta": {"content": p}}]} if isinstance(p, str) else p for p in pieces]
        return Chunks(chunks, endless)

    return make
