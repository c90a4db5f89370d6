import asyncio
import json
import os
import re
import signal
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2
import pytest
from mcp import Client, StdioServerParameters

from memory_rag import Memory
from memory_rag.cli import main
from memory_rag.text.tokens import NO_VOCABULARY

COMMAND = [sys.executable, "-m", "memory_rag"]
TOKEN = "dana-0123456789abcdef"


@pytest.fixture(autouse=True)
def _no_tokens(monkeypatch):
    monkeypatch.delenv("MEMORY_RAG_TOKENS", raising=False)


@contextmanager
def serving(*options):
    command = [*COMMAND, "serve", "--port", "0", "--embedder", "none", *map(str, options)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process, re.search(r"http://127\.0\.0\.1:\d+", process.stderr.readline())[0]
        finally:
            process.kill()


@pytest.fixture
def slow_model(monkeypatch):
    """A model server that answers only once `.go` is set."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.seen = dict(self.headers), json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.asked.set()
            server.go.wait(60)
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(b'{"choices": [{"message": {"role": "assistant", "content": "At 17 [1]."}}]}')

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.go = threading.Event(), threading.Event()
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{server.server_port}/v1")
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        yield server
        server.go.set()
        server.shutdown()


def test_sigterm_lets_a_request_finish_and_no_token_is_logged_or_sent_on(place, tmp_path, slow_model):
    (tmp_path / "tokens").write_text(f"{TOKEN} user:dana\n")
    options = ["--store", place, "--tokens", tmp_path / "tokens", "--model", "slow", "--context-length", 4096]
    options += ["--show-sources", "--allow-host", "memory.example", "--allow-origin", "http://localhost:3000/"]
    headers = {"Authorization": f"Bearer {TOKEN}", "Host": "memory.example", "Origin": "http://localhost:3000"}
    with serving(*options) as (process, url), httpx2.Client(base_url=url, headers=headers, timeout=60) as client:
        assert httpx2.get(f"{url}/facts?token={TOKEN}", timeout=60).status_code == 401
        client.put("/documents/hours", json={"text": "The shop closes at 17."})

        def stop_meanwhile():
            slow_model.asked.wait(60)
            process.terminate()
            threading.Timer(0.5, slow_model.go.set).start()

        threading.Thread(target=stop_meanwhile).start()
        asked = {"messages": [{"role": "user", "content": "When does the shop close?"}]}
        answer = client.post("/v1/chat/completions", json=asked).json()
        assert answer["choices"][0]["message"]["content"] == "At 17 [1].\n\nSources:\n[1] hours (line 1)"
        output, log = process.communicate(timeout=60)
    assert (output, log.replace(f"memory-rag: warning: {NO_VOCABULARY}\n", ""), process.returncode) == ("", "", 0)
    assert slow_model.seen[1]["model"] == "slow"
    assert TOKEN not in str(slow_model.seen)
    with Memory(place) as memory:
        assert len(memory.conversation("default", user="dana")) == 2


def test_on_loopback_it_needs_no_token_and_ctrl_c_ends_it_cleanly(place):
    with serving("--store", place, "--max-body-mb", 1) as (process, url):
        assert httpx2.get(f"{url}/status", timeout=60).json()["embedder"] is None
        assert httpx2.put(f"{url}/documents/a", json={"text": "a" * 1_000_000}).status_code == 413
        process.send_signal(signal.SIGINT)
        assert (process.communicate(timeout=60), process.returncode) == (("", ""), 0)


def test_a_replica_continues_where_a_killed_one_stopped(new_database, tmp_path, monkeypatch):
    options = ["--store", new_database()]
    with serving(*options) as (first, a):
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "another-machine"))
        with serving(*options) as (_, b), httpx2.Client(params={"user": "dana"}, timeout=60) as client:
            assert client.post(f"{b}/search", json={"query": "Birch"}).json()["hits"] == []
            client.put(f"{a}/documents/aster", json={"text": "The Aster kettle has a warranty of one year."})
            client.put(f"{a}/documents/birch", json={"text": "The Birch kettle has a warranty of three years."})
            client.post(f"{a}/sessions/shop/chat", json={"message": "Is there a Birch?"})
            first.kill()
            answer = client.post(f"{b}/sessions/shop/chat", json={"message": "and the warranty?"}).json()
            assert answer["citations"][0]["source"] == "birch"
            assert len(client.get(f"{b}/sessions/shop/messages").json()["messages"]) == 4


@pytest.mark.parametrize("options", [["--host", "0.0.0.0"], ["--allow-host", "memory.example"]])
def test_other_machines_are_not_served_without_tokens(tmp_path, capsys, options):
    assert main(["serve", "--store", str(tmp_path / "store"), "--port", "0", *options]) == 1
    assert "needs tokens" in capsys.readouterr().err
    assert not (tmp_path / "store").exists()


def test_a_port_in_use_is_explained(tmp_path, capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert main(["serve", "--store", str(tmp_path), "--port", str(taken.getsockname()[1])]) == 1
    assert "another --host or --port" in capsys.readouterr().err


def test_a_token_given_in_place_of_its_file_is_refused_and_not_echoed(tmp_path, capsys):
    assert main(["serve", "--store", str(tmp_path), "--tokens", TOKEN]) == 1
    assert TOKEN not in capsys.readouterr().err


@pytest.mark.parametrize("options", [["--port", "70000"], ["--allow-origin", "*"], ["--context-length", "9"]])
def test_wrong_usage_exits_with_2(options):
    with pytest.raises(SystemExit, match="2"):
        main(["serve", *options])


@pytest.mark.parametrize(("command", "module"), [("serve", "fastapi"), ("mcp", "mcp")])
def test_a_missing_extra_prints_its_install_command(monkeypatch, capsys, command, module):
    monkeypatch.setitem(sys.modules, module, None)
    assert main([command]) == 1
    assert f'pip install ".[{command}]"' in capsys.readouterr().err


def test_the_official_client_runs_every_tool_and_sees_an_ingest_beside_it(place, folder):
    with Memory(place) as memory:
        memory.conversation("hobbies", user="dana").add("user", "I keep bees.")
    (folder / "gate.md").write_text("The gate code is 5521.")
    options = [*COMMAND[1:], "mcp", "--store", place, "--user", "dana"]

    async def session():
        async with Client(StdioServerParameters(command=COMMAND[0], args=options, env=dict(os.environ))) as client:
            unused = {tool.name for tool in (await client.list_tools()).tools}

            async def call(tool, **arguments):
                unused.discard(tool)
                return (await client.call_tool(tool, arguments)).structured_content

            assert (await call("search", query="gate code", kinds=["document"]))["hits"] == []
            subprocess.run([*COMMAND, "ingest", folder, "--store", place], check=True, capture_output=True)
            hit = (await call("search", query="gate code"))["hits"][0]
            assert "5521" in (await call("read_document", source=hit["source"], start=hit["start"]))["text"]
            assert (await call("read_conversation", session="hobbies"))["messages"][0]["text"] == "I keep bees."
            assert "5521" in (await call("ask", question="What is the gate code?"))["text"]
            assert (await call("grep", pattern="5521"))["total"] == 1
            fact = await call("remember", text="Lives in Lyon.")
            assert (await call("list_facts"))["facts"] == [fact]
            assert [hit["text"] for hit in (await call("profile"))["hits"]] == ["Lives in Lyon.", "I keep bees."]
            assert (await call("forget", fact=fact["id"]))["facts"] == 1
            assert not unused

    asyncio.run(session())


def test_read_only_mcp_does_not_create_a_store(tmp_path, capsys):
    assert main(["mcp", "--store", str(tmp_path / "store"), "--read-only"]) == 1
    assert "There is no store" in capsys.readouterr().err


def test_a_server_erases_what_is_older_than_it_keeps(tmp_path):
    with Memory(tmp_path / "store", embedder=None) as memory:
        memory.conversation("s", user="dana").add("user", "Long ago.", time="2020-01-01")
        memory.conversation("s", user="dana").add("user", "Just now.")
    with serving("--store", tmp_path / "store", "--keep-days", 30) as (process, url):
        assert "were erased: 1." in process.stderr.readline()
        assert httpx2.get(f"{url}/status", trust_env=False).json()["messages"] == 1
