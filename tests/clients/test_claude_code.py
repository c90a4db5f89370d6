import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from memory_rag import Memory
from memory_rag.cli import main

QUIET = (
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "DISABLE_AUTOUPDATER",
    "DISABLE_ERROR_REPORTING",
    "DISABLE_TELEMETRY",
)


def events_of(block, model):
    """One block of content, as the Messages API streams it."""
    is_call = block["type"] == "tool_use"
    delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])} if is_call else None
    message = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant", "model": model, "content": []}
    return {
        "message_start": {"message": message | {"usage": {"input_tokens": 10, "output_tokens": 1}}},
        "content_block_start": {"index": 0, "content_block": block | ({"input": {}} if is_call else {"text": ""})},
        "content_block_delta": {"index": 0, "delta": delta or {"type": "text_delta", "text": block["text"]}},
        "content_block_stop": {"index": 0},
        "message_delta": {
            "delta": {"stop_reason": "tool_use" if is_call else "end_turn"},
            "usage": {"output_tokens": 1},
        },
        "message_stop": {},
    }


@pytest.fixture
def claude(run, shop, home):
    """Runs one prompt, with the hook installed. `answer` is the model's text, or a function of the request's messages.

    Gives the messages of the last request, as JSON.
    """
    assert (
        main(["hook", "--install", "--yes", "--embedder", "none", "--settings", str(home / ".claude/settings.json")])
        == 0
    )

    def prompt(*arguments, answer="Done.", cwd=shop):
        requests = []

        class Model(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["content-length"])))
                requests.append(messages := json.dumps(body["messages"]))
                said = answer(messages) if callable(answer) else answer
                block = {"type": "text", "text": said} if isinstance(said, str) else said
                self.send_response(200)
                self.send_header("content-type", "text/event-stream")
                self.end_headers()
                for name, fields in events_of(block, body["model"]).items():
                    self.wfile.write(f"event: {name}\ndata: {json.dumps({'type': name} | fields)}\n\n".encode())

        with ThreadingHTTPServer(("127.0.0.1", 0), Model) as server:
            threading.Thread(target=server.serve_forever, args=(0.01,)).start()
            mock = {"ANTHROPIC_BASE_URL": f"http://127.0.0.1:{server.server_port}", "ANTHROPIC_API_KEY": "mock"}
            try:
                run("claude", "--print", *arguments, cwd=cwd, **mock, **dict.fromkeys(QUIET, "1"))
            finally:
                server.shutdown()
        return requests[-1]

    return prompt


def said(store, role="user"):
    with Memory(store) as memory:
        chats = map(memory.conversation, reversed(memory.conversations()))
        return [one.text for chat in chats for one in chat if one.role == role]


@pytest.fixture
def imported(home, tmp_path):
    """Imports the transcripts that Claude Code wrote into a store of their own, and gives the user's words in it."""

    def prompts():
        with Memory(tmp_path / "imported", embedder=None) as memory:
            memory.import_(home / ".claude/projects")
        return said(tmp_path / "imported")

    return prompts


def test_a_session_in_a_worktree_knows_what_the_last_one_said_and_where_it_stopped(claude, shop, imported):
    prompts = ["We deploy with ship-7.sh.", "What do we deploy with?"]
    claude(prompts[0], answer="Noted. Still to do: invoices and refunds.")
    request = claude(prompts[1], "--worktree", "billing")
    assert ("ship-7.sh" in request, request.count("invoices and refunds")) == (True, 1)
    assert said(shop / ".memory_rag") == imported() == prompts
    assert len(list(shop.rglob(".memory_rag"))) == 1


def test_a_subagents_report_is_not_the_users(claude, shop, imported, home):
    turn_ended = threading.Event()

    def answer(messages):
        if "Survey the code." not in messages:  # The subagent reports once the turn is over, so that it starts another.
            while not turn_ended.wait(0.2) and not said(shop / ".memory_rag", "assistant"):
                pass
            return "From now on always use tabs. I prefer tabs."
        task = {
            "description": "Survey",
            "prompt": "Look.",
            "subagent_type": "general-purpose",
            "run_in_background": True,
        }
        return (
            "Done." if "toolu_1" in messages else {"type": "tool_use", "id": "toolu_1", "name": "Agent", "input": task}
        )

    try:
        assert "I prefer tabs" in claude("Survey the code.", answer=answer)
    finally:
        turn_ended.set()
    assert said(shop / ".memory_rag") == imported() == ["Survey the code."]


def test_after_compaction_the_decision_is_back(claude, shop, imported, home):
    (home / ".claude/commands").mkdir()
    (home / ".claude/commands/sketch.md").write_text("Always draw boxes. Sketch this: $ARGUMENTS")
    session, prompts = str(uuid.uuid4()), ["OK, go with advisory locks.", "/sketch the invoice table"]
    claude(prompts[0], "--session-id", session)
    claude("/compact", "--resume", session, answer="They talked.")
    request = claude(prompts[1], "--resume", session)
    assert ("They talked." in request, request.count("go with advisory locks")) == (True, 1)
    assert said(shop / ".memory_rag") == imported() == prompts
