import json
import os

import httpx2
import openai
import pytest

from memory_rag.serve.answering import Upstream
from memory_rag.testing import ScriptedModel, failure, tool_call

REFUND = "How long is the refund window?"
TOOLS = [{"type": "function", "function": {"name": "order", "parameters": {"type": "object", "properties": {}}}}]


def user(text):
    return {"role": "user", "content": text}


def ask(client, messages, *, stream=False, **options):
    """The text and the cited sources, as a client reads them."""
    response = client.chat.completions.create(model="any", messages=messages, stream=stream, **options)
    if not stream:
        return response.choices[0].message.content, [one["source"] for one in response.citations]
    chunks = [chunk for chunk in response if chunk.choices]
    text = "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
    return text, [one["source"] for one in chunks[-1].citations]


def stored(memory, session="default", user="dana"):
    return [message.text for message in memory.conversation(session, user=user)]


both_ways = pytest.mark.parametrize("stream", [False, True])


@both_ways
def test_the_system_prompt_and_options_pass_through_and_the_answer_is_cited(serve, shop, stream):
    model = ScriptedModel("It is 30 days [1].")
    messages = [{"role": "system", "content": "Be brief."}, user(REFUND)]
    answer = ask(serve(model).openai(), messages, stream=stream, temperature=0.2, user="dana")
    assert answer == ("It is 30 days [1].", ["returns.md"])
    (sent,) = model.requests
    system, question = sent.pop("messages")
    assert system["content"].startswith("Be brief.\n\n")
    assert "<passages>\n[1] returns.md" in system["content"]
    assert (question, sent) == (user(REFUND), {"model": "scripted", "stream": stream, "temperature": 0.2})
    assert stored(shop) == [REFUND, "It is 30 days [1]."]


def test_what_was_said_is_recalled_later_and_by_that_user_only(serve, memory):
    model = ScriptedModel(default="Noted.")
    served = serve(model)
    ask(served.openai("admin"), [user("My cat is called Biscuit.")], user="dana")
    ask(served.openai("dana"), [user("What is my cat called?")])
    ask(served.openai("admin", default_query={"user": "omar"}), [user("What is my cat called?")])
    assert ["Biscuit" in json.dumps(request) for request in model.requests[1:]] == [True, False]
    with pytest.raises(openai.PermissionDeniedError):
        ask(served.openai("omar"), [user("What is my cat called?")], user="dana")


@both_ways
def test_history_that_is_sent_again_is_neither_stored_nor_recalled_twice(serve, memory, stream):
    model = ScriptedModel(default="Noted.")
    client, history = serve(model).openai(default_headers={"X-Memory-Session": "pets"}), []
    for text in ("My cat is called Biscuit.", "Yes.", "Yes.", "What is my cat called?"):
        history.append(user(text))
        for _ in ("the request", "its retry"):
            answer, _ = ask(client, history, stream=stream)
        history.append({"role": "assistant", "content": answer})
    assert stored(memory, "pets") == [message["content"] for message in history]
    assert json.dumps(model.requests[-1]).count("Biscuit") == 1


def test_the_same_words_in_a_later_chat_are_stored_again(serve, memory):
    client, said = serve(ScriptedModel(default="Noted.")).openai(), ["I like tea.", "I like coffee.", "I like tea."]
    for text in said:
        ask(client, [user(text)])
    assert stored(memory)[::2] == said


def test_a_forgotten_session_does_not_come_back_with_the_history(serve, memory):
    client, history = serve(ScriptedModel(default="Noted.")).openai(), [user("My PIN is 4417.")]
    ask(client, history)
    memory.forget(session="default", user="dana")
    ask(client, [*history, {"role": "assistant", "content": "Noted."}, user("Thanks.")])
    assert stored(memory) == ["Thanks.", "Noted."]


@both_ways
def test_the_clients_tools_pass_through_and_the_turn_is_stored_once(serve, shop, stream):
    call = tool_call("order", number=7)
    model = ScriptedModel(call, "You have 12 days left [1].")
    client = serve(model).openai()
    request = {"model": "any", "messages": [user(REFUND)], "tools": TOOLS}
    if stream:
        with client.chat.completions.stream(**request) as events:
            choice = events.get_final_completion().choices[0]
    else:
        choice = client.chat.completions.create(**request).choices[0]
    assert (choice.finish_reason, choice.message.tool_calls[0].function.arguments) == ("tool_calls", call.arguments)
    result = {"role": "tool", "tool_call_id": call.id, "content": "Delivered 18 days ago."}
    assert ask(client, [user(REFUND), choice.message, result], stream=stream, tools=TOOLS)[1] == ["returns.md"]
    assert model.requests[1]["tools"] == TOOLS
    assert model.requests[1]["messages"][-2]["tool_calls"][0]["id"] == call.id
    assert model.requests[1]["messages"][-1] == result
    assert stored(shop) == [REFUND, "You have 12 days left [1]."]


@both_ways
def test_sources_can_be_listed_in_the_text_and_old_marks_do_not_reach_the_model(serve, shop, stream):
    model = ScriptedModel("65 euros [1].", "Three years [1].")
    client, first = serve(model, show_sources=True).openai(), user("What does Birch cost?")
    text, _ = ask(client, [first], stream=stream)
    assert text == "65 euros [1].\n\nSources:\n[1] birch-price.md (line 1)"
    _, sources = ask(client, [first, {"role": "assistant", "content": text}, user("and the warranty?")])
    assert sources == ["birch-warranty.md"]
    assert model.requests[1]["messages"][2]["content"] == "65 euros."


def test_store_false_reads_and_adds_nothing(serve, shop):
    assert ask(serve(ScriptedModel("30 days [1].")).openai(), [user(REFUND)], store=False)[1] == ["returns.md"]
    assert stored(shop) == []


def test_passages_give_way_to_the_clients_own_messages(serve, shop):
    model = ScriptedModel("I do not know.", context_length=600)
    messages = [{"role": "system", "content": "word " * 400}, user(REFUND)]
    response = serve(model).openai().chat.completions.create(model="any", messages=messages)
    assert model.requests[0]["messages"] == messages
    assert "no room" in response.warnings[0]


def test_memory_tokens_bounds_the_passages(serve, shop):
    model = ScriptedModel(default="Hm.")
    for tokens in (2000, 30):
        ask(serve(model, memory_tokens=tokens).openai(), [user("Which kettle has a warranty?")], store=False)
    assert ["\n[2] " in request["messages"][0]["content"] for request in model.requests] == [True, False]


def test_an_inline_image_passes_and_nothing_can_name_a_url(serve):
    model = ScriptedModel("A dot.")
    served = serve(model)

    def picture(url):
        return [user([{"type": "text", "text": "What is it?"}, {"type": "image_url", "image_url": {"url": url}}])]

    for messages, options in (
        (picture(f"{served.url}/health"), {}),
        ([user("Hi")], {"extra_body": {"api_base": served.url}}),
        ([user("Hi")], {"tools": [{"type": "mcp", "server_url": served.url}]}),
    ):
        with pytest.raises(openai.BadRequestError):
            ask(served.openai(), messages, **options)
    ask(served.openai(), picture("data:image/png;base64,AAAA"))
    assert [request["messages"] for request in model.requests] == [picture("data:image/png;base64,AAAA")]


@both_ways
@pytest.mark.parametrize(
    ("line", "status", "code"),
    [
        (lambda _: failure("maximum context length is 4096", status=400), 400, "context_length_exceeded"),
        (lambda _: failure("slow down", status=429), 429, "model_refused"),
        (lambda _: failure("bad key", status=401), 502, "model_failed"),
        (lambda _: httpx2.Response(200, html="<p>Sign in</p>"), 502, "model_failed"),
    ],
)
def test_the_models_errors_reach_the_client_and_nothing_is_stored(serve, memory, stream, line, status, code):
    with pytest.raises(openai.APIStatusError) as caught:
        ask(serve(ScriptedModel(line)).openai(), [user("Hi")], stream=stream)
    assert (caught.value.status_code, caught.value.code) == (status, code)
    assert stored(memory) == []


def test_a_stream_that_breaks_off_is_not_stored_as_an_answer(serve, memory, streaming):
    model = ScriptedModel(streaming("It is").response, streaming("It", {"error": {"message": "no memory"}}).response)
    client = serve(model).openai()
    *_, last = client.chat.completions.create(model="any", messages=[user("Hi")], stream=True)
    assert "broke off" in last.warnings[0]
    with pytest.raises(openai.APIError, match="no memory"):
        ask(client, [user("Hello")], stream=True)
    assert stored(memory) == ["Hi"]


def test_chunks_arrive_as_they_come_and_leaving_stops_the_model(serve, memory, streaming):
    upstream = streaming("It is", endless=True)
    client = serve(ScriptedModel(upstream.response)).openai()
    with client.chat.completions.create(model="any", messages=[user("Hi")], stream=True) as chunks:
        assert next(chunks).choices[0].delta.content == "It is"
    assert upstream.closed.wait(60)
    assert stored(memory) == []


@both_ways
def test_with_no_model_the_sources_are_quoted(served, shop, stream):
    assert [model.id for model in served.openai().models.list()] == ["memory-rag"]
    assert served.openai().models.retrieve("memory-rag").id == "memory-rag"
    answer = ask(served.openai(), [user(REFUND)], stream=stream)
    assert answer == ('"Refunds are given within 30 days of delivery." [1]', ["returns.md"])
    ask(served.openai(), [user(REFUND)], stream=stream)  # A retry.
    ask(served.openai(), [user("What does the Aster cost?")], stream=stream, store=False)
    assert stored(shop) == [REFUND, answer[0]]
    assert shop.grep("30 days", user="dana", kinds=["message"]) == []
    assert "30 days" not in str(shop.conversation("default", user="dana").to_openai())
    shop.forget(source="returns.md")
    assert "30 days" not in str(stored(shop))


def test_a_real_model_cites_and_remembers(serve, shop):
    url = os.environ.get("MEMORY_RAG_TEST_LLM") or pytest.skip("MEMORY_RAG_TEST_LLM names no chat server")
    client = serve(Upstream("smollm2", openai.AsyncOpenAI(base_url=url, api_key="none"))).openai()

    def say(session, *messages, **options):
        return ask(client, messages, temperature=0, extra_headers={"X-Memory-Session": session}, **options)

    # Left to itself, a model this small is barely likelier to cite than not. One example settles it.
    example = [user("Who makes the kettles?"), {"role": "assistant", "content": "According to [1], Aster makes them."}]
    text, sources = say("shop", *example, user(REFUND), max_tokens=30)
    assert ("30" in text, sources) == (True, ["returns.md"]), text
    say("pets", user("My cat is called Biscuit."), max_tokens=10)
    text, _ = say("later", *example, user("What is my cat called?"), max_tokens=30, stream=True)
    assert "Biscuit" in text
