"""Uses each dependency once: the readers, both indexes, the agent, HTTP and MCP. Run it beside knowledge_base/."""

import asyncio

from mcp import Client
from starlette.testclient import TestClient

from memory_rag import Agent, Memory
from memory_rag.serve.answering import Answering, Upstream
from memory_rag.serve.app import create_app
from memory_rag.serve.guard import Access
from memory_rag.serve.mcp_tools import create_server
from memory_rag.testing import ScriptedModel

QUESTION = "How long is the refund window?"


async def over_mcp(memory: Memory) -> str:
    async with Client(create_server(memory, None, read_only=True)) as client:
        return str(await client.call_tool("search", {"query": QUESTION}))


with Memory() as memory:
    assert memory.ingest("knowledge_base").skipped == []
    assert memory.doctor(repair=True).problems == []
    quoted = memory.ask(QUESTION)
    assert (quoted.stop_reason, quoted.warnings) == ("done", [])
    model = ScriptedModel(default="30 days [1].")
    agent = Agent("m", client=model.client, memory=memory, session="s")
    assert agent.run(QUESTION).citations[0].source == "knowledge_base/returns.md"
    app = create_app(memory, Access(), Answering(upstream=Upstream("m", model.async_client)))
    http = TestClient(app, base_url="http://localhost")
    assert http.post("/v1/chat/completions", json={"messages": [{"role": "user", "content": QUESTION}]}).json()[
        "citations"
    ]
    assert http.post("/documents", files={"file": ("note.txt", b"Owls hoot.")}).status_code == 200
    assert "30 days" in asyncio.run(over_mcp(memory))
print("These versions work.")
