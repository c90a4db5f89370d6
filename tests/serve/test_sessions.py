import json

import pytest

from memory_rag.testing import ScriptedModel, failure

QUESTION = {"message": "How long is the refund window?"}


def events(response):
    assert response.headers["content-type"].startswith("text/event-stream")
    blocks = [block.split("\n") for block in response.text.strip().split("\n\n")]
    return [(name.removeprefix("event: "), json.loads(data.removeprefix("data: "))) for name, data in blocks]


def test_an_answer_is_cited_and_the_next_request_has_the_history(serve, shop):
    model = ScriptedModel("It is 30 days [1].", "You are welcome.")
    client = serve(model).dana
    answer = client.post("/sessions/help/desk/chat", json=QUESTION).json()
    assert [one["source"] for one in answer["citations"]] == ["returns.md"]
    shop.conversation("help/desk", user="dana").add("user", "Said through another door.")
    client.post("/sessions/help/desk/chat", json={"message": "Thanks."})
    sent = [message["content"] for message in model.requests[1]["messages"][1:]]
    assert sent == [QUESTION["message"], "It is 30 days.", "Said through another door.", "Thanks."]
    transcript = client.get("/sessions/help/desk/messages").json()["messages"]
    assert transcript[1]["citations"][0]["source"] == "returns.md"
    assert client.get("/sessions").json() == {"sessions": ["help/desk"]}


def test_a_statement_that_its_passage_does_not_support_is_listed(serve, shop):
    answer = serve(ScriptedModel("It is sixty days [1].")).dana.post("/sessions/a/chat", json=QUESTION).json()
    assert answer["unsupported"] == ["It is sixty days [1]."]
    assert "30 days" in answer["citations"][0]["quote"]


def test_a_long_session_sends_its_newest_turns(serve, memory):
    chat = memory.conversation("long", user="dana", remember_exchange=False)
    chat.extend({"role": "user", "content": f"Note number {n} of a great many."} for n in range(300))
    model = ScriptedModel("Noted.", context_length=1000)
    serve(model).dana.post("/sessions/long/chat", json={"message": "And now?"})
    sent = json.dumps(model.requests[0]["messages"])
    assert "number 299 " in sent
    assert "number 0 " not in sent


def test_a_stream_gives_text_then_the_answer(serve, shop):
    client = serve(ScriptedModel("It is 30 days [1].")).dana
    *texts, (last, answer) = events(client.post("/sessions/a/chat", json=QUESTION | {"stream": True}))
    assert len(texts) > 1
    assert "".join(data["text"] for _, data in texts) == answer["text"] == "It is 30 days [1]."
    assert (last, answer["citations"][0]["source"]) == ("answer", "returns.md")
    assert len(shop.conversation("a", user="dana")) == 2


@pytest.mark.parametrize("stream", [False, True])
def test_a_failed_model_gives_502_and_stores_nothing(serve, memory, stream):
    response = serve(ScriptedModel(failure("out of memory"))).dana.post(
        "/sessions/a/chat", json=QUESTION | {"stream": stream}
    )
    assert response.status_code == 502
    assert "out of memory" in response.json()["error"]["message"]
    assert memory.status().messages == 0


def test_a_failure_within_a_stream_is_its_last_event(serve, memory, streaming):
    model = ScriptedModel(streaming("It is", {"error": {"message": "out of memory"}}).response)
    found = events(serve(model).dana.post("/sessions/a/chat", json=QUESTION | {"stream": True}))
    assert [name for name, _ in found] == ["text", "error"]
    assert memory.status().messages == 0


def test_a_client_that_leaves_stops_the_model_and_stores_nothing(serve, memory, streaming):
    upstream = streaming("It is", endless=True)
    client = serve(ScriptedModel(upstream.response)).dana
    with client.stream("POST", "/sessions/a/chat", json=QUESTION | {"stream": True}) as response:
        assert next(response.iter_lines()) == "event: text"
    assert upstream.closed.wait(60)
    assert memory.status().messages == 0


def test_with_no_model_answers_are_quoted_and_follow_the_subject(served, shop):
    def ask(message):
        return served.dana.post("/sessions/a/chat", json={"message": message}).json()

    for _ in range(2):
        assert ask("What does Birch cost?")["text"].startswith('"The Birch kettle costs 65 euros." [1]')
    assert ask("and the warranty?")["citations"][0]["source"] == "birch-warranty.md"
    assert ask("What is the capital of Mongolia?")["stop_reason"] == "nothing_found"
    assert {hit.role for hit in shop.search("kettle", user="dana", kinds=["message"], k=50)} <= {"user"}
    streamed = events(served.dana.post("/sessions/b/chat", json=QUESTION | {"stream": True}))
    assert streamed[-1][1]["citations"][0]["source"] == "returns.md"


@pytest.mark.parametrize("order", ["oldest", "newest"])
def test_pages_give_each_message_once_while_the_session_changes(served, memory, order):
    said = [{"role": "user", "content": str(n), "id": f"m{n}", "time": "2024-05-03"} for n in range(6)]
    assert len(served.dana.post("/sessions/a/messages", json={"messages": said}).json()["messages"]) == 6
    assert served.dana.post("/sessions/a/messages", json={"messages": said}).json()["messages"] == []
    seen, params = [], {"limit": 2, "order": order}
    for more in (True, True, False):
        page = served.dana.get("/sessions/a/messages", params=params).json()
        seen += [message["content"] for message in page["messages"]]
        memory.conversation("a", user="dana").delete_turn(page["messages"][0]["turn"])
        params["cursor"] = page["next_cursor"]
        assert (page["next_cursor"] is not None) == more
    assert "".join(seen) == ("012345" if order == "oldest" else "543210")
