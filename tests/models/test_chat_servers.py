"""The ways in which OpenAI-compatible servers differ."""

import asyncio
import json
import socket
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2
import openai
import pytest
from pydantic import BaseModel

from memory_rag import Agent, ContextWindowError, Conversation, FitContextWindow, Message, ModelError
from memory_rag.testing import ScriptedModel, failure, tool_call


def streamed(*deltas, finish="stop", after=()):
    chunks = [{"choices": [{"index": 0, "delta": {"content": d} if isinstance(d, str) else d}]} for d in deltas]
    chunks += [{"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]}] if finish else []
    return httpx2.Response(200, text="".join(f"data: {json.dumps(chunk)}\n\n" for chunk in [*chunks, *after]))


def whole(message, finish="stop", **more):
    return httpx2.Response(200, json={"choices": [{"index": 0, "message": message, "finish_reason": finish}], **more})


def read(agent):
    stream = agent.stream("Hi")
    return "".join(stream), stream.reply


def echo(text: str):
    return text


@pytest.fixture
def server():
    """A loopback server that answers "Hello." and notes each request's key."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(404)

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            keys.append(self.headers["authorization"])
            self.send_response(200)
            self.send_header("content-type", "text/event-stream" if body.get("stream") else "application/json")
            self.end_headers()
            self.wfile.write((streamed("Hello.") if body.get("stream") else whole({"content": "Hello."})).content)

        def log_message(self, *_):
            pass

    keys = []
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{http.server_port}/v1", keys
        http.shutdown()


def test_one_agent_serves_blocking_calls_and_several_event_loops(server, monkeypatch):
    url, keys = server
    monkeypatch.setenv("OPENAI_BASE_URL", url)
    agent = Agent("local")
    replies = [agent.run("Hi"), read(agent)[1], asyncio.run(agent.arun("Hi")), asyncio.run(agent.astream("Hi").print())]
    assert [reply.text for reply in replies] == ["Hello."] * 4
    assert replies[0].tokens.window == 4096
    with pytest.raises(ContextWindowError, match=r"assumed.*context_length="):
        agent.run("word " * 4000)
    asyncio.run(Agent("local", base_url=url, api_key="secret").arun("Hi"))
    assert keys[-1] == "Bearer secret"


def test_a_missing_key_a_bad_url_and_a_dead_server_each_give_one_clear_line():
    with pytest.raises(ModelError, match="OPENAI_API_KEY"):
        Agent("gpt-5-mini")
    with pytest.raises(ModelError, match=r"http\(s\) URL"):
        Agent("local", base_url="localhost:8080")
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://name:password@127.0.0.1:{unused.getsockname()[1]}/v1"
        with pytest.raises(ModelError, match=r"^The model server at http://127\S+ cannot be reached.*$"):
            Agent("local", client=openai.OpenAI(base_url=url, api_key="x", max_retries=0)).run("Hi")


@pytest.mark.parametrize("status", [400, 401])
def test_an_error_never_holds_the_key(status):
    client = ScriptedModel(failure("Bad key\nsk-secret", status=status)).client.with_options(api_key="sk-secret")
    with pytest.raises(ModelError, match=f"answered {status}") as raised:
        Agent("m", client=client).run("Hi")
    assert "sk-secret" not in str(raised.value)
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    "body",
    [{"html": "<h1>Welcome</h1>"}, {"json": {"choices": []}}, {"json": {"choices": [1]}}, {"text": "data: {\n\n"}],
)
def test_a_200_that_is_no_completion_is_an_error(body, stream):
    agent = Agent("m", client=ScriptedModel(httpx2.Response(200, **body)).client)
    with pytest.raises(ModelError, match="server"):
        read(agent) if stream else agent.run("Hi")


def test_an_error_in_a_200_or_in_the_middle_of_a_stream_is_reported():
    error = {"error": {"message": "Out of credit"}}
    model = ScriptedModel(
        *[httpx2.Response(200, json=error) for _ in range(2)], streamed("Half", finish=None, after=[error])
    )
    agent = Agent("m", client=model.client)
    for attempt in (
        lambda: agent.run("Hi"),
        lambda: asyncio.run(Agent("m", client=model.async_client).arun("Hi")),
        lambda: read(agent),
    ):
        with pytest.raises(ModelError, match="Out of credit"):
            attempt()
    assert len(agent.conversation) == 0


def test_unset_options_are_not_sent():
    model = ScriptedModel("Hi")
    Agent("m", client=model.client, model_options={"seed": 7, "top_p": None, "tool_choice": "auto"}).run("Hi")
    assert model.requests[0].keys() == {"model", "messages", "seed"}


def test_options_that_a_model_refuses_are_mended_once_and_for_all():
    def picky(request):
        for param in ("max_tokens", "temperature", "stream_options"):
            if param in request:
                return failure(f"Unsupported parameter: '{param}'", status=400, param=param)
        return (
            "Hi"
            if request.get("reasoning_effort") == "none"
            else failure("No tools", status=400, param="reasoning_effort")
        )

    model = ScriptedModel(default=picky)
    agent = Agent("m", client=model.client, tools=[echo], model_options={"max_tokens": 50, "temperature": 0})
    assert read(agent)[1].tokens.reserve == 50
    read(agent)
    assert len(model.requests) == 6
    assert model.requests[-1]["max_completion_tokens"] == 50


def test_a_bad_value_is_reported_and_not_mended_away():
    model = ScriptedModel(failure("Invalid 'temperature'", status=400, code="decimal_above_max_value"))
    with pytest.raises(ModelError, match="temperature"):
        Agent("m", client=model.client, model_options={"temperature": 9}).run("Hi")


def test_a_server_without_json_schemas_still_gives_an_output():
    class Count(BaseModel):
        n: int

    model = ScriptedModel(
        default=lambda r: failure("No response_format", status=400) if "response_format" in r else {"n": 1}
    )
    assert Agent("m", client=model.client, output_type=Count).run("Count").output == Count(n=1)


def test_a_template_that_wants_alternating_roles_gets_them():
    model = ScriptedModel(failure("Conversation roles must alternate"), "Hi")
    chat = Conversation([Message("assistant", "Welcome"), Message("user", "One")])
    Agent("m", client=model.client, conversation=chat).run("Two")
    assert [message["role"] for message in model.requests[1]["messages"]] == ["system", "user", "assistant", "user"]
    assert model.requests[1]["messages"][-1]["content"] == "One\n\nTwo"


@pytest.mark.parametrize("indexes", [(0, 0), (None, None), (0, 1)])
def test_two_streamed_calls_stay_two_whatever_their_indexes(indexes):
    deltas = []
    for id, index in zip("ab", indexes, strict=True):
        start = {"index": index, "id": id, "function": {"name": "echo", "arguments": '{"text": '}}
        deltas += [{"tool_calls": [start]}, {"tool_calls": [{"index": index, "function": {"arguments": f'"{id}"}}'}}]}]
    agent = Agent("m", client=ScriptedModel(streamed("Wait.", *deltas), "Done.").client, tools=[echo])
    assert read(agent)[0] == "Wait.\n\nDone."
    assert [(call.id, result.text) for call, result in agent.conversation.tool_calls()] == [("a", "a"), ("b", "b")]


def test_calls_without_ids_and_with_parsed_arguments_are_answered():
    calls = [{"function": {"name": "echo", "arguments": {"text": text}}} for text in "ab"]
    agent = Agent("m", client=ScriptedModel(whole({"tool_calls": calls}), "Done.").client, tools=[echo])
    agent.run("Hi")
    assert [result.text for _, result in agent.conversation.tool_calls()] == ["a", "b"]


@pytest.mark.parametrize(
    ("finish", "reason"), [(None, "interrupted"), ("length", "length"), ("content_filter", "refused")]
)
def test_an_unfinished_answer_is_not_passed_off_as_whole(finish, reason):
    usage = {"choices": [], "usage": {"prompt_tokens": 11, "completion_tokens": 2}}
    _, reply = read(Agent("m", client=ScriptedModel(streamed("Half", finish=finish, after=[usage])).client))
    assert reply.stop_reason == reply.message.metadata["stop_reason"] == reason
    assert (reply.usage.input_tokens, reply.usage.output_tokens) == (11, 2)


@pytest.mark.parametrize(
    ("deltas", "text"),
    [
        ([{"reasoning_content": "Hm"}, {"reasoning": "Hm"}, "Yes ", "sir\n"], "Yes sir"),
        (["\n<th", "ink>Hm</th", "ink>\n", "Yes"], "Yes"),
        (["<think>Never closed"], ""),
        (["<", "b>Yes"], "<b>Yes"),
        (["<"], "<"),
        (["Close it with `</think>`."], "Close it with `</think>`."),
        ([{"content": [{"type": "thinking"}, {"type": "text", "text": "Yes\ud800"}]}], "Yes\ufffd"),
    ],
)
def test_reasoning_is_neither_shown_nor_stored(deltas, text):
    shown, reply = read(Agent("m", client=ScriptedModel(streamed(*deltas)).client))
    assert shown == reply.text == reply.message.text == text


def test_reasoning_with_only_a_closing_tag_is_held_back_once_it_has_been_seen():
    agent = Agent("m", client=ScriptedModel("Hm </think> Yes", "Hm </think> No", "Plain").client)
    assert read(agent)[1].text == "Yes"
    assert [read(agent)[0], read(agent)[0]] == ["No", "Plain"]


@pytest.mark.parametrize(
    ("name", "listed", "options", "size"),
    [
        ("local", [{"id": "other", "meta": {"n_ctx": 2048}}], {}, 2048),
        ("local", [{"id": "other", "max_model_len": 1}, {"id": "local", "max_model_len": 9000}], {}, 9000),
        ("openai/gpt-4o-mini", [], {}, 128_000),
        ("gpt-oss-20b", [{"id": "gpt-oss-20b"}], {}, 4096),
        ("gpt-4o", [], {"context_length": 700}, 700),
        ("local", [], {"window": FitContextWindow(50_000)}, 50_000),
        ("gpt-4", [], {"window": FitContextWindow(50_000)}, 8192),
    ],
)
def test_the_size_of_the_window_is_given_known_listed_or_cautious(name, listed, options, size):
    transport = httpx2.MockTransport(lambda request: httpx2.Response(200, json={"data": listed}))
    client = ScriptedModel().client.with_options(http_client=httpx2.Client(transport=transport))
    assert Agent(name, client=client, **options).tokens().window == size


def test_a_server_that_counts_more_tokens_than_we_do_is_sent_less():
    answer = lambda _: whole({"content": "Hi"}, usage={"prompt_tokens": 1100, "completion_tokens": 1})  # noqa: E731
    chat = Conversation([Message("user", "word " * 20)] * 100)
    agent = Agent("m", client=ScriptedModel(default=answer).client, conversation=chat, context_length=1000)
    assert agent.run("Hi").tokens.total > 700
    assert agent.run("Hi").tokens.total < 520


def test_with_a_small_reserve_an_unknown_tokenizer_gets_a_margin_that_the_task_may_still_use():
    def sent(task, **options):  # "the " is one token to tiktoken and to the estimate alike.
        chat = Conversation([Message("user", "the " * 20)] * 100)
        options |= {"conversation": chat, "context_length": 1000, "model_options": {"max_tokens": 10}}
        return Agent("m", client=ScriptedModel("Hi").client, **options).run(task).tokens.total

    assert 700 < sent("Hi") <= 800
    assert sent("Hi", token_counter=lambda text: len(text.split())) > 950
    assert sent("the " * 850) > 850


def test_a_window_that_is_only_assumed_is_warned_of_once():
    agent = Agent("new-hosted-model", client=ScriptedModel(default="Hi", context_length=0).client)
    assert "context_length=" in agent.run("Hi").warnings[0]
    assert agent.run("Hi").warnings == []


def weather() -> str:
    return "Sunny."


CALL = {"id": "c1", "type": "function", "function": {"name": "weather", "arguments": "{}"}}
SIGNED = CALL | {"extra_content": {"google": {"thought_signature": "c2ln"}}}


@pytest.mark.parametrize("stream", [False, True])
def test_reasoning_and_signatures_go_back_with_their_calls_to_the_model_that_gave_them(stream):
    deltas = [{"reasoning_content": "Look "}, {"reasoning_content": "outside."}, {"tool_calls": [SIGNED]}]
    message = {"reasoning_content": "Look outside.", "tool_calls": [SIGNED]}
    model = ScriptedModel(streamed(*deltas, finish="tool_calls") if stream else whole(message), default="Sunny.")
    agent = Agent("thinker", client=model.client, tools=[weather])
    read(agent) if stream else agent.run("Hi")
    agent.run("And now?")
    Agent("other", client=model.client, conversation=agent.conversation).run("And now?")
    calls = [next(one for one in request["messages"] if "tool_calls" in one) for request in model.requests[1:]]
    assert [(one.get("reasoning_content"), one["tool_calls"]) for one in calls] == [
        *[("Look outside.", [SIGNED])] * 2,
        (None, [CALL]),
    ]


def test_a_server_that_wants_reasoning_on_every_answer_gets_the_field():
    def strict(request):
        lacking = [one for one in request["messages"] if one["role"] == "assistant" and "reasoning_content" not in one]
        refusal = failure("The `reasoning_content` in the thinking mode must be passed back to the API.", status=400)
        return refusal if lacking else "Fine."

    agent = Agent("m", client=ScriptedModel(default=strict).client)
    assert [agent.run("Hi").text for _ in range(2)] == ["Fine.", "Fine."]


@pytest.mark.parametrize(
    ("said", "size"),
    [
        ("The input token count (9000) exceeds the maximum number of tokens allowed (2048).", 2048),
        ("This model's maximum prompt length is 2048 but the request contains 9000 tokens.", 2048),
        ("The input (9000 tokens) is longer than the model's context length (2048 tokens).", 2048),
        ("Your request exceeded model token limit: 2048", 2048),
        ("Range of input length should be [1, 2048]", 2048),
        ("prompt token count of 9000 exceeds the limit of 2048", 128_000),
        ("Please reduce the length of the messages or completion.", 128_000),
        ("litellm.ContextWindowExceededError: too much", 128_000),
    ],
)
def test_the_overflow_errors_of_common_servers_are_recognised(said, size):
    model = ScriptedModel(httpx2.Response(400, json=[{"error": {"message": said}}]), "Fine.")
    chat = Conversation([Message("user", "the " * 20)] * 20)
    reply = Agent("m", client=model.client, conversation=chat).run("Hi")
    assert (reply.text, reply.tokens.window) == ("Fine.", size)


def test_a_server_that_ignores_tool_choice_still_gives_an_answer():
    model = ScriptedModel(default=lambda request: tool_call("weather") if "tools" in request else "Sunny.")
    reply = Agent("m", client=model.client, tools=[weather], max_tool_rounds=1).run("Hi")
    assert (reply.text, reply.stop_reason) == ("Sunny.", "max_tool_rounds")


def test_an_agent_with_its_own_counter_does_not_load_tiktoken():
    code = """
import sys
from memory_rag import Agent, Memory
from memory_rag.cli import main
from memory_rag.testing import ScriptedModel
with Memory("store", embedder=None) as memory:
    assert not memory.context("owls")
    memory.add("Owls hoot.", source="owls")
    assert Agent("m", client=ScriptedModel("Hi").client, memory=memory, token_counter=len).run("Owls?").passages
main(["ask", "Do owls hoot?", "--store", "store"])
sys.exit("tiktoken" in sys.modules)
"""
    with tempfile.TemporaryDirectory() as folder:
        assert subprocess.run([sys.executable, "-c", code], cwd=folder, capture_output=True).returncode == 0
