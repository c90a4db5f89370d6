import pytest

from memory_rag import InputError
from memory_rag.serve.tokens import Tokens

TOKEN = "k" * 20


def test_only_health_the_page_and_the_api_description_need_no_token(served):
    paths = served.anonymous.get("/openapi.json").json()["paths"]
    assert served.anonymous.get("/docs").status_code == served.anonymous.get("/health").status_code == 200
    for path in paths.keys() - {"/", "/health"}:
        for method in paths[path]:
            response = served.anonymous.request(method, path.format(source="health", session="a", id="a", model="a"))
            assert (response.status_code, response.headers["www-authenticate"]) == (401, "Bearer")


@pytest.mark.parametrize("header", [b"Bearer", b"Bearer dana", b"Basic dana-0123456789abcdef", b"Bearer \xe9\xff"])
def test_a_wrong_token_is_refused(served, header):
    response = served.anonymous.get("/facts", headers={"Authorization": header})
    assert (response.status_code, response.json()["error"]["code"]) == (401, "unauthorized")


def test_without_tokens_only_loopback_names_are_served(serve):
    client = serve(access={"tokens": None}).anonymous
    for host in ("localhost:8765", "LOCALHOST", "127.0.0.1:1", "[::1]:8765"):
        assert client.get("/status", headers={"Host": host}).status_code == 200
    for host in ("pages.example", "localhost.pages.example", "127.0.0.1.pages.example", "192.0.2.7", "[::1"):
        assert client.get("/status", headers={"Host": host}).status_code in (400, 403)


def test_with_tokens_addresses_and_named_hosts_are_served(serve):
    client = serve(access={"hosts": ["Memory.example"]}).dana
    for host, status in (("memory.example:443", 200), ("192.0.2.7:8765", 200), ("pages.example", 403)):
        assert client.get("/facts", headers={"Host": host}).status_code == status


def test_only_its_own_pages_and_named_origins_may_call(serve, memory):
    served = serve(access={"origins": ["http://localhost:3000"]})
    for origin in ("http://pages.example", "null", "http://localhost:3001"):
        refused = served.dana.post("/facts", json={"text": "Planted."}, headers={"Origin": origin})
        assert "--allow-origin" in refused.json()["error"]["message"]
    assert memory.status().facts == 0
    assert served.dana.get("/facts", headers={"Origin": served.url}).status_code == 200
    page = {"Origin": "http://localhost:3000"}
    asking = page | {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "authorization"}
    assert served.anonymous.options("/facts", headers=asking).status_code == 200
    assert served.dana.get("/facts", headers=page).headers["access-control-allow-origin"] == page["Origin"]


def test_a_large_body_is_refused_whether_or_not_it_says_its_size(serve, memory):
    client = serve(access={"max_body_bytes": 1000}).dana
    text = b'{"text": "' + b"word " * 400 + b'"}'
    form = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a.txt"\r\n\r\n' + text + b"\r\n--b--\r\n"
    for response in (
        client.put("/documents/a", content=text, headers={"Content-Type": "application/json"}),
        client.put("/documents/a", content=iter([text]), headers={"Content-Type": "application/json"}),
        client.post("/documents", content=iter([form]), headers={"Content-Type": "multipart/form-data; boundary=b"}),
    ):
        assert response.status_code == 413
        assert "1,000 bytes" in response.json()["error"]["message"]
    assert memory.status().documents == 0


def test_an_unknown_route_and_a_body_that_is_not_json_get_json_errors(served):
    assert served.dana.get("/nowhere").json()["error"]["code"] == "not_found"
    assert "Content-Type" in served.dana.post("/search", data={"query": "a"}).json()["error"]["message"]


def test_a_token_file_takes_comments_and_names_with_spaces(tmp_path):
    (tmp_path / "tokens").write_bytes(f"# Staff\r\n\r\n{TOKEN} user:Dana Roux\r\n{TOKEN}2 user:admin\r\n".encode())
    tokens = Tokens.configured(tmp_path / "tokens")
    assert [tokens.caller(token).bound_to for token in (TOKEN, f"{TOKEN}2")] == ["Dana Roux", "admin"]
    assert tokens.caller(TOKEN[:-1]) is None


@pytest.mark.parametrize(
    "text", [TOKEN, f"{TOKEN} user:", f"admin {TOKEN}", "kkkk admin", f"{TOKEN} admin;{TOKEN} user:dana", f"# {TOKEN}"]
)
def test_bad_tokens_are_refused_and_not_quoted(monkeypatch, text):
    monkeypatch.setenv("MEMORY_RAG_TOKENS", text)
    with pytest.raises(InputError, match="MEMORY_RAG_TOKENS") as caught:
        Tokens.configured(None)
    assert "kkkk" not in str(caught.value)
