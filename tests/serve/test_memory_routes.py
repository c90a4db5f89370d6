import json
import socket
from pathlib import Path

import numpy as np
import pytest

from memory_rag import Memory, MemoryRagError

SAMPLES = Path(__file__).parents[2] / "knowledge_base"


class Noise:
    """Embeds thousands of passages in no time."""

    def embed_documents(self, texts):
        return np.random.default_rng(0).normal(size=(len(texts), 8))

    def embed_query(self, text):
        return np.ones(8)


def found(client, query, **options):
    return [hit["source"] for hit in client.post("/search", json={"query": query, **options}).json()["hits"]]


def test_search_and_context_give_what_the_library_gives(served, shop):
    body = served.dana.post("/search", json={"query": "refund window", "k": 2}).json()
    assert [hit["text"] for hit in body["hits"]] == [hit.text for hit in shop.search("refund window", k=2)]
    assert body["degraded"] is None
    context = served.dana.post("/context", json={"query": "refund window", "max_tokens": 100}).json()
    assert context["text"] == shop.context("refund window", max_tokens=100).text
    assert context["hits"][0]["source"] == "returns.md"


@pytest.mark.parametrize("question", ["How long is the refund window?", "Who approves a refund in Norway?"])
def test_ask_gives_what_the_library_gives(served, shop, question):
    shop.add("The refund window is 9 days, and Omar approves a refund in Norway.", source="notes", user="omar")
    body, answer = served.dana.post("/ask", json={"question": question}).json(), shop.ask(question, user="dana")
    assert (body["text"], body["stop_reason"]) == (answer.text, answer.stop_reason)
    assert [(one["source"], one["quote"]) for one in body["citations"]] == [("returns.md", answer.citations[0].quote)]


def test_an_uploaded_pdf_is_found_by_page_and_metadata_then_deleted(served):
    file = {"file": ("guide.pdf", (SAMPLES / "user-guide.pdf").read_bytes())}
    form = {"metadata": json.dumps({"team": "ops"}), "time": "2024-05-03"}
    assert served.dana.post("/documents", files=file, data=form).json() == {"source": "guide.pdf"}
    hit = served.dana.post("/search", json={"query": "kettle", "where": {"team": "ops"}}).json()["hits"][0]
    assert hit["location"]["page"] >= 1
    assert found(served.dana, "kettle", where={"team": "sales"}) == []
    assert found(served.dana, "kettle", since="2024-06-01") == []
    assert hit["text"] in served.dana.get("/documents/guide.pdf").json()["text"]
    assert served.dana.delete("/documents/guide.pdf").json()["documents"] == 1
    assert served.dana.delete("/documents/guide.pdf").status_code == 404
    assert found(served.dana, "kettle") == []


def test_an_upload_that_is_not_read_whole_says_what_is_missing(served):
    answer = served.dana.post("/documents", files={"file": ("a.md", b"---\ntitle: [\n---\nApples.")}).json()
    assert [(file["source"], "front matter" in file["detail"]) for file in answer["partial"]] == [("a.md", True)]


def test_a_file_that_cannot_be_read_is_refused_with_the_cause(served):
    response = served.dana.post("/documents", files={"file": ("broken.pdf", b"%PDF-1.4 nothing more")})
    assert response.status_code == 400
    assert "broken.pdf was not added (damaged)" in response.json()["error"]["message"]


def test_documents_are_listed_in_pages(served, shop):
    names, cursor = [], ""
    while cursor is not None:
        page = served.dana.get("/documents", params={"cursor": cursor, "limit": 2}).json()
        names, cursor = names + page["sources"], page["next_cursor"]
    assert names == shop.sources()


def test_a_name_is_never_read_as_a_path_on_the_server(served, tmp_path):
    secret = tmp_path / "secret.txt"
    secret.write_text("The vault code is 9911.")
    assert served.admin.get(f"/documents/{secret}").status_code == 404
    served.admin.post("/documents", files={"file": ("a.txt", b"Only this.")}, data={"source": str(secret)})
    assert served.admin.get(f"/documents/{secret}").json()["text"] == "Only this."
    assert secret.read_text() == "The vault code is 9911."


def test_a_fact_is_superseded_and_deleted(served):
    served.dana.post("/facts", json={"text": "Lives in Lyon.", "key": "home", "time": "2020-01-01"})
    porto = served.dana.post("/facts", json={"text": "Lives in Porto.", "key": "home", "topics": ["places"]}).json()

    def facts(**params):
        return [fact["text"] for fact in served.dana.get("/facts", params=params).json()["facts"]]

    assert facts() == facts(topic="places") == ["Lives in Porto."]
    assert facts(as_of="2021-01-01") == ["Lives in Lyon."]
    assert len(facts(history=True)) == 2
    assert served.omar.delete(f"/facts/{porto['id']}").status_code == 404
    assert served.dana.delete(f"/facts/{porto['id']}").json()["facts"] == 2


def test_a_users_token_reaches_only_that_user(served, memory):
    memory.add("Omar's locker code is 4417.", source="locker.md", user="omar")
    memory.remember("Omar's locker is blue.", user="omar")
    memory.conversation("gym", user="omar").add("user", "My locker sticks.")
    memory.remember("The local locker is red.")
    assert found(served.dana, "locker") == []
    assert served.dana.get("/documents/locker.md").status_code == 404
    assert served.dana.get("/sessions/gym/messages").json()["messages"] == []
    assert served.dana.get("/facts").json() == {"facts": []}
    assert served.dana.get("/status").status_code == 403
    assert len(served.admin.post("/search?user=omar", json={"query": "locker"}).json()["hits"]) == 3
    assert served.admin.get("/status").json()["facts"] == 2


def test_every_route_refuses_a_users_token_that_names_another_user(served):
    paths = served.anonymous.get("/openapi.json").json()["paths"]
    bodies = {"/v1/chat/completions": {"messages": [{"role": "user", "content": "Hi"}]}}
    bodies["/v1/responses"] = {"input": "Hi"}
    others = {"/", "/health", "/me", "/metrics", "/status", "/users", "/groups", "/v1/models", "/v1/models/{model}"}
    for path in paths.keys() - others:
        for method in paths[path]:
            url = path.format(source="a", session="a", id="a")
            response = served.dana.request(method, url, params={"user": "omar"}, json=bodies.get(path, {}))
            assert response.status_code == 403, (method, path)
    assert served.dana.get("/status").status_code == served.dana.get("/users").status_code == 403


def test_a_users_token_cannot_change_shared_documents(served, memory, folder):
    (folder / "hours.md").write_text("The shop closes at 17.")
    memory.ingest(folder)
    assert served.dana.delete("/documents/docs/hours.md").status_code == 403
    for body in ({"source": "docs/hours.md"}, {"source": "docs"}, {"everything": True}):
        assert served.dana.post("/forget", json=body).json()["documents"] == 0
    served.dana.put("/documents/docs/hours.md", json={"text": "The shop never closes."})
    assert served.omar.get("/documents/docs/hours.md").json()["text"] == "The shop closes at 17."


def test_only_forget_takes_a_whole_folder(served, memory, folder):
    (folder / "hours.md").write_text("The shop closes at 17.")
    memory.ingest(folder)
    assert served.admin.delete("/documents/docs").status_code == 404
    assert served.admin.delete("/documents/docs/hours.md%0A").status_code == 400
    assert served.admin.post("/forget", json={"source": "docs"}).json()["documents"] == 1


def test_a_whole_user_goes_only_when_that_is_spelt_out(served, memory):
    memory.remember("Keeps bees.", user="dana")
    memory.remember("Keeps goats.", user="omar")
    for body in ({}, {"source": None}, {"sesion": "a"}, {"everything": True, "session": "a"}, {"session": ""}):
        assert served.dana.post("/forget", json=body).status_code == 400
    assert served.admin.post("/forget", json={"everything": True}).status_code == 400
    assert served.dana.post("/forget", json={"everything": True}).json()["facts"] == 1
    assert memory.status().facts == 1


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b'{"query": "a", "k": 0}', "body.k"),
        (b'{"query": "a", "since": "soon"}', "since must be"),
        (b'{"query": "a", "where": {"$or": 1}}', "reserved"),
        (b'{"query": "a", "user": "omar"}', "body.user"),
        (b'{"query": "a", "\\ud800": 1}', "body"),
        (b'{"query": ', "JSON"),
        (b"[" * 100_000, "body"),
    ],
    ids=range(7),
)
def test_bad_input_gets_json_with_the_cause(served, body, cause):
    response = served.dana.post("/search", content=body, headers={"Content-Type": "application/json"})
    assert (response.status_code, response.json()["error"]["code"]) == (400, "invalid_request")
    assert cause in response.json()["error"]["message"]


def test_health_fails_once_the_store_does(served, memory):
    assert served.anonymous.get("/health").json() == {"status": "ok"}
    memory.close()
    response = served.anonymous.get("/health")
    assert (response.status_code, response.json()["error"]["code"]) == (503, "store_failed")


@pytest.mark.parametrize(("error", "shown"), [(MemoryRagError, True), (RuntimeError, False)])
def test_only_our_own_errors_show_their_cause(served, memory, monkeypatch, error, shown):
    def fail():
        raise error("the cause")

    monkeypatch.setattr(memory, "status", fail)
    response = served.admin.get("/status")
    assert (response.status_code, response.json()["error"]["code"]) == (500, "internal_error")
    assert (response.json()["error"]["message"] == "the cause") == shown


def test_responses_say_when_chroma_is_down(serve, tmp_path):
    with socket.socket() as deaf:  # Bound and not listening, so it refuses every connection.
        deaf.bind(("127.0.0.1", 0))
        chroma = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        with Memory(tmp_path / "large", embedder=Noise(), chroma=chroma, passage_size=50) as memory:
            memory.add("\n\n".join(f"Bin {n} holds part number {n} of the kettle." for n in range(2100)), source="bins")
            client = serve(store=memory).dana
            body = client.post("/search", json={"query": "bin 1234"}).json()
            assert "1234" in body["hits"][0]["text"]
            assert "keyword only" in body["degraded"]
            assert "keyword only" in client.post("/context", json={"query": "bin 1234"}).json()["degraded"]
            assert "keyword only" in client.post("/sessions/a/chat", json={"message": "bin 7"}).json()["warnings"][0]
            asked = {"messages": [{"role": "user", "content": "bin 7"}]}
            assert "keyword only" in client.post("/v1/chat/completions", json=asked).json()["warnings"][0]


def test_a_misplaced_user_is_refused_rather_than_sharing_the_upload(served, memory):
    file = {"file": ("diary.txt", b"Private words.")}
    for options, cause in (
        ({"params": {"usr": "dana"}}, "no query parameter 'usr'"),
        ({"params": [("user", "dana"), ("user", "omar")]}, "given 2 times"),
        ({"data": {"user": "dana"}}, "?user=NAME"),
    ):
        response = served.admin.post("/documents", files=file, **options)
        assert (response.status_code, cause in response.json()["error"]["message"]) == (400, True)
    assert memory.status().documents == 0


def test_a_token_reads_and_writes_its_groups_alone(served):
    assert served.dana.put("/documents/rota?group=ops", json={"text": "The locker code is 4417."}).status_code == 200
    assert served.dana.post("/facts?group=ops", json={"text": "Deploy on Mondays.", "pinned": True}).json()["pinned"]
    assert len(found(served.dana, "locker code")) == 2
    assert "Mondays" in served.dana.get("/profile").json()["text"]
    assert found(served.omar, "locker code") == found(served.admin, "locker code") == []
    assert served.omar.post("/search?groups=ops", json={"query": "locker"}).status_code == 403
    assert served.omar.get("/facts?group=ops").status_code == 403
    assert served.dana.post("/forget?group=ops", json={"everything": True}).status_code == 403
    groups = [client.get("/groups").json()["groups"] for client in (served.dana, served.omar, served.admin)]
    assert groups == [["hr", "ops"], [], ["ops"]]
    assert served.admin.post("/forget?group=ops", json={"everything": True}).json()["facts"] == 1


def test_a_user_prunes_only_their_own_messages_and_an_admin_everyones(served, memory):
    for user in ("dana", "omar", "ben"):
        memory.conversation("s", user=user).add("user", "Long ago.", time="2020-01-01")
    assert served.dana.post("/prune?user=omar", json={"until": "2021-01-01"}).status_code == 403
    assert served.dana.post("/prune", json={"until": "2021-01-01"}).json()["messages"] == 1
    assert served.admin.post("/prune", json={"until": "soon"}).status_code in (400, 422)
    assert served.admin.post("/prune", json={"until": "2021-01-01"}).json()["messages"] == 2


def test_one_line_is_forgotten(served, memory):
    memory.conversation("s", user="dana").add("user", "I live in Lyon. I keep bees.")
    assert served.dana.post("/forget", json={"statement": "I live in Lyon."}).json()["changed"] == 1
    assert memory.conversation("s", user="dana").last.text == "[removed] I keep bees."
