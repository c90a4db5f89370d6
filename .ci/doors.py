"""Each door remembers in one process and recalls in the next, for its own user alone, until that user is forgotten.

Run it with `remember` and then with `recall`, in an empty folder outside the checkout. A door takes a user's words, and
gives what the model was sent or the caller found.
"""

import asyncio
import json
import subprocess
import sys
from pathlib import Path

import agents
import pydantic_ai
from llama_index.core.memory import Memory as ChatMemory
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from starlette.testclient import TestClient

from memory_rag import Memory
from memory_rag.integrations import langchain, langgraph, llamaindex
from memory_rag.integrations.openai_agents import MemorySession
from memory_rag.integrations.pydantic_ai import MemoryCapability
from memory_rag.serve.answering import Answering, Upstream
from memory_rag.serve.app import create_app
from memory_rag.serve.guard import Access
from memory_rag.testing import ScriptedModel

STEP = sys.argv[1]
TEXT = {"remember": "My gate code is 5521.", "recall": "What is my gate code?"}[STEP]
model = ScriptedModel(default="OK.")


def http(memory: Memory) -> TestClient:
    app = create_app(memory, Access(), Answering(upstream=Upstream("m", model.async_client)))
    return TestClient(app, base_url="http://localhost")


def command(*arguments: str, stdin: object = None) -> str:
    whole = [sys.executable, "-m", "memory_rag", *arguments]
    return subprocess.run(whole, input=json.dumps(stdin), stdout=subprocess.PIPE, text=True, check=True).stdout


def graph_store(memory: Memory, user: str) -> object:
    store = langgraph.MemoryStore(memory, user=user)
    store.put(("notes",), STEP, {"text": TEXT})
    return store.search(("notes",), query=TEXT)


def memory_block(memory: Memory, user: str) -> object:
    block = llamaindex.MemoryBlock(memory=memory, user=user)
    return ChatMemory.from_defaults(session_id=STEP, memory_blocks=[block]).get(input=TEXT)


def agents_session(memory: Memory, user: str) -> object:
    agent = agents.Agent("a", model=agents.OpenAIChatCompletionsModel("m", model.async_client))
    session = MemorySession(memory, STEP, user=user)
    config = agents.RunConfig(call_model_input_filter=session.recall, tracing_disabled=True)
    asyncio.run(agents.Runner.run(agent, TEXT, session=session, run_config=config))
    return model.requests[-1]


def capability(memory: Memory, user: str) -> object:
    chat = OpenAIChatModel("m", provider=OpenAIProvider(openai_client=model.async_client))
    asyncio.run(pydantic_ai.Agent(chat, capabilities=[MemoryCapability(memory, user=user)]).run(TEXT))
    return model.requests[-1]


def hook(memory: Memory, user: str) -> object:
    event = {"hook_event_name": "UserPromptSubmit", "session_id": STEP, "prompt": TEXT}
    return command("hook", "--store", "hook", "--user", user, stdin=event)


def history(memory: Memory, user: str) -> object:
    Path(name := f"{STEP}.jsonl").write_text(json.dumps({"role": "user", "content": TEXT}))
    command("import", name, "--store", "history", "--user", user)
    by_langchain = langchain.MemoryRetriever(memory=memory, user=user).invoke(TEXT)
    by_llamaindex = llamaindex.MemoryRetriever(memory, user=user).retrieve(TEXT)
    assert [one.page_content for one in by_langchain] == [one.text for one in by_llamaindex]
    return by_langchain


def responses(memory: Memory, user: str) -> object:
    http(memory).post("/v1/responses", json={"input": TEXT, "user": user}).raise_for_status()
    return model.requests[-1]


def mcp(memory: Memory, user: str) -> object:
    name, field = ("remember", "text") if STEP == "remember" else ("search", "query")
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name, "arguments": {field: TEXT}}}
    return http(memory).post(f"/mcp?user={user}", json=call).raise_for_status().text


for door in (graph_store, memory_block, agents_session, capability, hook, history, responses, mcp):
    with Memory(door.__name__) as memory:
        assert "5521" in str(door(memory, "dana")) or STEP == "remember", f"{door.__name__} does not recall"
        if STEP == "recall":
            assert "5521" not in str(door(memory, "omar")), f"{door.__name__} leaks"
            memory.forget(user="dana")
            assert "5521" not in str(door(memory, "dana")), f"{door.__name__} does not forget"
            assert all(http(memory).get(path).status_code == 200 for path in ("/", "/web/app.js", "/web/style.css"))
print(f"Every door can {STEP}.")
