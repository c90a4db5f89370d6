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
