"""What the page needs of the API, with no browser."""

import pytest

from memory_rag import Citation


def test_the_page_needs_no_token_and_allows_nothing_unsafe(served):
    for path in ("/", "/web/app.js"):
        policy = served.anonymous.get(path).headers["content-security-policy"]
        assert "default-src 'none'" in policy
        assert "unsafe" not in policy
    assert served.admin.get("/web/..%2F__init__.py").status_code == 404
    assert served.admin.post("/cases", json={}, headers={"Origin": "https://example.invalid"}).status_code == 403


def test_a_user_sees_nothing_of_anothers_through_them(served, memory):
    said = memory.conversation("chat", user="dana").add("user", "My zyxword.")
    memory.add("Her zyxword.", source="zyxfolder/note", user="dana")
    served.dana.post("/documents", files={"file": ("zyxfile.pdf", b"%PDF-1.7 nothing")})
    cited = Citation.of(memory.search("her zyxword", user="dana", kinds=["document"])[0])
    citation = {"number": 1, "source": cited.source, "hash": cited.hash, "location": {"start": 0, "end": 12}}
    paths = ["/export", "/folders", "/skipped", "/documents?containing=zyx", f"/messages/{said.id}"]
    bodies = {
        "/check": citation,
        "/forget/preview": {"everything": True},
        "/why": {"query": "a", "expected": "zyxword"},
    }
    for who in ("dana", "omar"):
        http = getattr(served, who)
        answers = [*map(http.get, paths), *(http.post(path, json=body) for path, body in bodies.items())]
        assert ["zyx" in answer.text for answer in answers] == [who == "dana"] * len(answers)
    assert served.omar.get("/sessions/chat/quotations?position=1").status_code == 404
    served.dana.post("/forget", json={"everything": True})
    assert served.dana.get("/skipped").json() == {"files": []}


def test_a_document_is_read_in_pages(served, memory):
    memory.add("0123456789", source="digits")
    assert served.dana.get("/documents/digits?start=2&limit=3").json() == {
        "source": "digits",
        "text": "234",
        "next_start": 5,
    }
    assert served.dana.get("/documents/digits?start=5&limit=5").json() == {"source": "digits", "text": "56789"}


@pytest.mark.parametrize(("tokens", "stage"), [(5, "cut_by_budget"), (2000, "found")])
def test_why_judges_by_the_budget_of_the_servers_answers(serve, shop, tokens, stage):
    asked = {"query": "When are refunds given?", "expected": "within 30 days"}
    assert serve(memory_tokens=tokens).dana.post("/why", json=asked).json()["stage"] == stage


@pytest.mark.parametrize("limit", [1, 2, 3, 5])
def test_documents_with_one_name_are_all_listed_and_read_by_their_owner(serve, notes, limit):
    owners = {"user:dana": {"user": "dana"}, "group:ops": {"group": "ops"}, "shared": {}}
    for name in "ab":
        for scope, owner in (owners | {"user:omar": {"user": "omar"}}).items():
            notes.add(scope, source=name, **owner)
    dana, listed, cursor = serve(store=notes).dana, [], ""
    while cursor is not None:
        page = dana.get("/documents", params={"limit": limit, "cursor": cursor}).json()
        listed += zip(page["sources"], page["owners"], strict=True)
        cursor = page["next_cursor"]
    assert listed == [(name, scope) for name in "ab" for scope in owners]
    assert [dana.get("/documents/a", params={"owner": scope}).json()["text"] for scope in owners] == list(owners)
    assert dana.get("/documents/a?owner=user:omar").status_code == 404


def test_a_users_groups_are_those_of_their_tokens(serve, served, memory):
    memory.remember("Pay is secret.", group="board")
    assert [served.admin.get(f"/groups{query}").json()["groups"] for query in ("", "?user=dana", "?user=omar")] == [
        ["board"],
        ["hr", "ops"],
        [],
    ]
    assert served.omar.get("/groups?user=dana").status_code == 403
    assert serve(access={"tokens": None}).anonymous.get("/groups?user=dana").json() == {"groups": []}


def test_a_change_to_a_replaced_fact_is_a_conflict(served):
    path = f"/facts/{served.dana.post('/facts', json={'text': 'Lyon'}).json()['id']}"
    assert served.dana.put(path, json={"text": "Porto"}).status_code == 200
    refusal = served.dana.put(path, json={"text": "Lyon", "pinned": True})
    assert (refusal.status_code, refusal.json()["error"]["code"]) == (409, "out_of_date")
