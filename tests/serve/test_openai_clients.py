"""The endpoint with clients as they are: their ids, their chores, their options, and their impatience."""

import asyncio
import json
import subprocess
import sys
import threading

import httpx2
import openai
import pytest

from memory_rag.serve.answering import Upstream
from memory_rag.testing import ScriptedModel, failure

ROUTES = [
    ("/v1/chat/completions", {"messages": [{"role": "user", "content": "What is my door code?"}]}),
    ("/sessions/s/chat", {"message": "What is my door code?"}),
]


def ask(client, text, **options):
    return client.post("/v1/chat/completions", json={"messages": [{"role": "user", "content": text}], **options})


def test_callers_with_different_safety_identifiers_stay_apart(serve, memory):
    model = ScriptedModel(default="Noted.")
    served = serve(model)
    ask(served.admin, "My door code is 48213.", safety_identifier="ann")
    ask(served.admin, "What is my door code?", safety_identifier="bo")
    assert "48213" not in json.dumps(model.requests[1])
    assert memory.search("48213", user="ann")
    assert ask(served.dana, "I grow apricots.", safety_identifier="f3a9c1").status_code == 200
    assert memory.search("apricots", user="dana")


def test_a_clients_chore_is_relayed_with_no_recall_and_is_not_remembered(serve, shop):
    model = ScriptedModel("Kettle prices")
    chore = "### Task:\nGenerate a title.\n### Chat History:\nHow much does the Aster kettle cost?"
    assert ask(serve(model).dana, chore).json()["choices"][0]["message"]["content"] == "Kettle prices"
    assert (model.requests[0]["messages"], shop.conversations(user="dana")) == (
        [{"role": "user", "content": chore}],
        [],
    )


def test_current_options_pass_and_a_vendors_own_only_when_allowed(serve):
    model = ScriptedModel(default="OK.")
    options = {"prompt_cache_options": {"ttl": "30m"}, "thinking": {"type": "enabled"}}
    assert "--pass-option" in ask(serve(model).dana, "Hi", **options).json()["error"]["message"]
    assert ask(serve(model, pass_options=["thinking"]).dana, "Hi", **options).status_code == 200
    assert options.items() <= model.requests[0].items()


def test_a_servers_quirk_is_mended_but_a_clients_mistake_is_not(serve):
    def picky(request):
        if "max_tokens" in request:
            return failure("Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.", status=400)
        return failure("Invalid type for 'temperature'.", status=400) if request.get("temperature") == "x" else "OK."

    model = ScriptedModel(default=picky)
    served = serve(model)
    assert ask(served.omar, "Hi", temperature="x").status_code == 400
    assert ask(served.dana, "Hi", max_tokens=9, temperature=0).status_code == 200
    assert (model.requests[-1]["max_completion_tokens"], model.requests[-1]["temperature"]) == (9, 0)


def test_a_request_that_overflows_with_its_passages_goes_again_without(serve, shop):
    model = ScriptedModel(failure("Too long", status=400, code="context_length_exceeded"), "I cannot say.")
    answer = ask(serve(model).dana, "How much does the Aster kettle cost?").json()
    assert (len(model.requests[1]["messages"]), "did not fit" in answer["warnings"][0]) == (1, True)


@pytest.mark.parametrize(("route", "body"), ROUTES)
def test_what_is_forgotten_while_the_model_writes_is_not_stored(serve, memory, route, body):
    memory.remember("Dana's door code is 48213.", user="dana")
    model = ScriptedModel(lambda request: memory.forget(user="dana") and "It is 48213 [1].")
    assert "48213" in serve(model).dana.post(route, json=body).text
    assert memory.conversations(user="dana") == []


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(("route", "body"), ROUTES)
def test_the_models_request_is_closed_when_the_caller_hangs_up(serve, memory, route, body, stream):
    asked, cancelled = threading.Event(), threading.Event()

    async def silent(request):
        asked.set()
        try:
            await asyncio.sleep(60)
        finally:
            cancelled.set()

    http = httpx2.AsyncClient(transport=httpx2.MockTransport(silent))
    client = openai.AsyncOpenAI(base_url="http://scripted.invalid/v1", api_key="none", http_client=http)
    served = serve(Upstream("m", client, context_length=8000))

    async def hang_up():
        async with httpx2.AsyncClient(base_url=served.url, headers=served.headers("dana"), verify=False) as caller:
            call = asyncio.create_task(caller.post(route, json=body | {"stream": stream}, timeout=60))
            await asyncio.to_thread(asked.wait, 60)
            call.cancel()

    asyncio.run(hang_up())
    assert cancelled.wait(30)
    assert memory.conversations(user="dana") == []


def test_first_requests_find_the_clients_parts_imported():
    code = """
import sys
from memory_rag.models.openai_client import async_twin, connect
from memory_rag.serve.answering import Upstream
client = Upstream("m", async_twin(connect("http://localhost:1/v1", None))).connection.client
before = set(sys.modules)
client.chat.completions
print(set(sys.modules) - before)
"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
