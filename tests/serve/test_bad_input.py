"""Input that no route can use gets a clear refusal, or is mended. It never fails the server."""

import json

import pytest

from memory_rag.testing import ScriptedModel

FUNCTION = {"name": "f", "description": "d", "parameters": {"type": "object"}}
QUERY = {"query": "refunds", "sources": ["a"], "where": {"a": "b", "c": {"$gt": "d"}}, "since": "2020-01-01"}
FACT = {"text": "Tea.", "topics": ["a"], "time": "2020-01-01", "expires": "2999-01-01"}
CITED = {"number": 1, "source": "returns.md", "hash": "a", "location": {"start": 0, "end": 5, "heading": "a"}}
CALL = {"name": "search", "arguments": {"query": "refunds", "sources": ["a"]}}
REQUESTS = [
    ("POST /search", QUERY | {"signals": True}),
    ("POST /context", QUERY),
    ("POST /why", QUERY | {"expected": "30 days"}),
    ("POST /why", {"query": "refunds", "expected": "30 days"}),
    ("POST /cases", {"query": "refunds", "expected": "30 days"}),
    ("POST /check", CITED | {"text": "a"}),
    ("POST /check", CITED | {"kind": "fact", "id": "a"}),
    ("POST /check", CITED | {"group": "ops"}),
    ("PUT /documents/a", {"text": "Owls.", "metadata": {"a": "b"}, "time": "2020-01-01"}),
    ("POST /facts", FACT | {"key": "a"}),
    ("PUT /facts/a", FACT),
    *(
        (f"POST {path}", {selector: "a"})
        for path in ("/forget", "/forget/preview")
        for selector in ("source", "session", "fact", "message", "containing")
    ),
    (
        "POST /sessions/a/messages",
        {"messages": [{"role": "user", "content": "a", "name": "a", "metadata": {"a": "b"}}]},
    ),
    ("POST /sessions/a/messages", {"messages": [{"role": "user", "content": "a", "id": "a"}]}),
    ("POST /sessions/a/chat", {"message": "refunds", "sources": ["a"], "where": {"a": "b"}, "show_request": True}),
    ("POST /sessions/a/chat", {"message": "refunds", "sources": ["returns.md"], "stream": True, "show_request": True}),
    ("POST /mcp", {"jsonrpc": "2.0", "id": "a", "method": "tools/call", "params": CALL}),
    (
        "POST /v1/chat/completions",
        {"model": "a", "user": "a", "stop": ["a"], "tools": [{"type": "function", "function": FUNCTION}]}
        | {"messages": [{"role": "user", "content": [{"type": "text", "text": "a"}], "name": "a"}]},
    ),
    *(
        (
            "POST /v1/responses",
            {"input": [{"role": "user", "content": [{"type": "input_text", "text": "a"}]}], "stream": stream}
            | {"model": "a", "instructions": "a", "metadata": {"a": "b"}, "reasoning": {"effort": "low"}}
            | {"text": {"format": {"type": "json_schema", "name": "a"}}, "tools": [{"type": "function", **FUNCTION}]},
        )
        for stream in (False, True)
    ),
    ("POST /v1/responses", {"input": "a", "previous_response_id": "a"}),
]


def spoilt(value, bad):
    """Copies of `value`, each with `bad` in the place of one key or value."""
    yield bad
    if isinstance(value, list):
        yield from ([one] for one in spoilt(value[0], bad))
    for key, inner in value.items() if isinstance(value, dict) else ():
        yield from (value | {key: one} for one in spoilt(inner, bad))
        if isinstance(bad, str):
            yield {bad if name == key else name: one for name, one in value.items()}


@pytest.mark.parametrize("with_model", [False, True])
@pytest.mark.parametrize("bad", ["a\ud800", "a\0", ["json_object"], 10**30], ids=["surrogate", "NUL", "list", "number"])
def test_no_field_of_any_route_fails_the_server(serve, notes, bad, with_model):
    notes.add("Refunds are given within 30 days.", source="returns.md")
    served = serve(ScriptedModel(default="30 days [1].") if with_model else None, store=notes)
    headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    failed = []
    for route, body in REQUESTS:
        for one in spoilt(body, bad) if not with_model or "/chat" in route or "/v1" in route else ():
            if served.admin.request(*route.split(), content=json.dumps(one), headers=headers).status_code >= 500:
                failed.append(f"{route} {json.dumps(one)}")
    assert not failed, "\n".join(failed)


@pytest.mark.parametrize("form", ["json_object", "ab", ["json_object"], 1, {"type": 1}, {"name": "a"}])
def test_a_format_that_is_no_object_with_a_type_is_refused(served, form):
    response = served.dana.post("/v1/responses", json={"input": "Hello", "text": {"format": form}})
    assert response.status_code == 400
    assert "text.format must be an object" in response.text


def test_a_lone_surrogate_in_a_citation_is_named(served):
    body = json.dumps(CITED | {"source": "\ud800"})
    response = served.dana.post("/check", content=body, headers={"Content-Type": "application/json"})
    assert response.status_code == 400
    assert "lone surrogate" in response.text
