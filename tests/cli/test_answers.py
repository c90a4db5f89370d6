import io
import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from memory_rag import Memory
from memory_rag.cli import main

SAMPLES = Path(__file__).parents[2] / "knowledge_base"
ESCAPE = "\x1b]0;owned\x07\x1b[2J"


@pytest.fixture
def run(place, capsys, monkeypatch):
    """Runs a command on the test's store, with `typed` as the lines of its input."""

    def run(*arguments, typed=()):
        monkeypatch.setattr("sys.stdin", io.StringIO("".join(f"{line}\n" for line in typed)))
        status = main([*map(str, arguments), "--store", place])
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def shop(place, folder):
    (folder / "hours.md").write_text("# Hours\n\nThe shop closes at 17.\n")
    (folder / "aster.md").write_text("Aster costs $79.\n\nAster has a warranty of two years.\n")
    (folder / "birch.md").write_text("Birch costs $129.\n\nBirch has a warranty of three years.\n")
    with Memory(place, embedder=None) as memory:
        memory.ingest(folder)
        yield memory


@pytest.fixture
def server(monkeypatch):
    """A chat server that gives the `.answers` in turn, where a number is an error's status, and keeps `.requests`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send(200, json.dumps({"data": [{"id": "tiny", "context_length": 3000}]}))

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            served.requests.append(body["messages"])
            served.last_body = body
            answer = served.answers.pop(0)
            if isinstance(answer, int):
                self.send(answer, json.dumps({"error": {"message": f"No.\n{ESCAPE}"}}))
            elif body.get("stream"):
                choices = [*({"delta": {"content": letter}} for letter in answer), {"finish_reason": served.finish}]
                self.send(200, "".join(f"data: {json.dumps({'choices': [one]})}\n\n" for one in choices))
            else:
                self.send(200, json.dumps({"choices": [{"message": {"content": answer}, "finish_reason": "stop"}]}))

        def send(self, status, text):
            self.send_response(status)
            self.send_header("Content-Type", "text/event-stream" if text.startswith("data:") else "application/json")
            self.end_headers()
            self.wfile.write(text.encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as served:
        served.answers, served.requests, served.finish = [], [], "stop"
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{served.server_port}/v1")
        monkeypatch.setenv("MEMORY_RAG_MODEL", "tiny")
        threading.Thread(target=served.serve_forever, args=(0.01,)).start()
        yield served
        served.shutdown()


def said(request):
    return [message["content"] for message in request if message["role"] != "system"]


def test_one_command_quotes_the_sample_folder_with_no_model_and_no_key(run):
    status, out, err = run("ask", "How long is the refund window?", "--docs", SAMPLES)
    quotation, sources, notice = out.split("\n\n")
    assert status == 0
    assert quotation.startswith('"The refund window is 30 days from the day of delivery.')
    assert '" [1]' in quotation
    assert sources.startswith("Sources:\n[1] knowledge_base/returns.md (Returns and refunds > Refund window, lines ")
    assert "these are quotations" in notice
    assert "13 added" in err


def test_quotations_come_as_json_too(run, shop):
    answer = json.loads(run("ask", "When does the shop close?", "--json")[1])
    assert (answer["text"], answer["quoted"]) == ('"The shop closes at 17." [1]', True)
    assert [(one["number"], one["source"]) for one in answer["citations"]] == [(1, "docs/hours.md")]


def test_with_nothing_relevant_ask_says_so_and_calls_no_model(run, shop, server, monkeypatch):
    assert run("ask", "What is the capital of Mongolia?") == (0, "Nothing relevant was found.\n", "")
    assert server.requests == []
    monkeypatch.delenv("MEMORY_RAG_MODEL")
    assert run("ask", "What is the capital of Mongolia?") == (0, "Nothing relevant was found.\n", "")


def test_a_written_answer_lists_its_sources_and_the_marks_that_cite_nothing(run, shop, server):
    server.answers = ["At 17 [1], or never [9]."]
    _, out, _ = run("ask", "When does the shop close?")
    assert out.startswith("At 17 [1], or never [9].\n\nSources:\n[1] docs/hours.md (Hours, lines ")
    assert out.endswith("\n\nThese marks cite no source: [9]\n")
    assert "The shop closes at 17." in server.requests[0][0]["content"]
    assert shop.conversations() == []


def test_a_written_answer_shows_its_quotes_and_what_they_do_not_support(run, shop, server):
    server.answers = ["It closes at 19 [1]."]
    out = run("ask", "When does the shop close?")[1]
    assert '\n    "The shop closes at 17."\n' in out
    assert out.endswith("lack a number, date or name in:\n- It closes at 19 [1].\n")


def test_an_uncited_answer_is_not_given_citations(run, shop, server):
    server.answers = ["At 17.", "At 17."]
    assert "Sources:" not in (out := run("ask", "When does the shop close?")[1])
    assert "The model cited nothing. It was given these passages:\n- docs/hours.md" in out
    answer = json.loads(run("ask", "When does the shop close?", "--json")[1])
    assert (answer["text"], answer["quoted"], answer["citations"]) == ("At 17.", False, [])


def test_an_answer_that_was_cut_off_is_marked(run, shop, server):
    server.answers, server.finish = ["At"], "length"
    assert "cut off" in run("ask", "When does the shop close?")[2]


def test_ask_reads_only_the_documents_of_its_user(run, shop):
    shop.add("The safe opens with 4471.", source="safe", user="dana")
    assert "4471" in run("ask", "What opens the safe?", "--user", "dana")[1]
    assert "4471" not in run("ask", "What opens the safe?", "--user", "eli")[1]


@pytest.mark.parametrize("command", [["ask", "When does the shop close?"], ["chat"]])
def test_a_missing_key_or_a_wrong_path_gives_one_clear_line(run, shop, command, tmp_path):
    for options, expected in (
        (["--model", "gpt-5-mini"], "Set OPENAI_API_KEY"),
        (["--docs", tmp_path / "nowhere"], "nowhere"),
    ):
        status, out, err = run(*command, *options)
        assert (status, out, err.count("\n")) == (1, "", 1)
        assert expected in err


def test_a_dead_server_gives_one_clear_line(run, shop, monkeypatch):
    with socket.socket() as bound:  # It never listens, and nothing else can take its port.
        bound.bind(("127.0.0.1", 0))
        monkeypatch.setenv("OPENAI_BASE_URL", url := f"http://127.0.0.1:{bound.getsockname()[1]}/v1")
        status, out, err = run("ask", "When does the shop close?", "--model", "tiny")
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert f"{url} cannot be reached" in err


def test_ask_without_a_store_says_how_to_make_one_and_makes_none(tmp_path, capsys):
    assert main(["ask", "Anything?", "--store", str(tmp_path / "none")]) == 1
    assert "memory-rag ingest" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("arguments", [[" "], ["Why?", "--context-length", "900"], ["Why?", "--memory-tokens", "0"]])
def test_wrong_usage_exits_with_2(run, arguments):
    with pytest.raises(SystemExit, match="2"):
        run("ask", *arguments)


def test_escapes_in_a_document_an_answer_or_an_error_are_printed_as_text(run, shop, server, monkeypatch):
    shop.add(f"The gate {ESCAPE} opens at noon.", source="gate\u202e")
    server.answers = [f"At noon {ESCAPE} [1].", 400]
    written = run("chat", typed=["When does the gate open?", "/sources", "And on Sunday?"])
    monkeypatch.delenv("MEMORY_RAG_MODEL")
    for _, out, err in (written, run("ask", "When does the gate open?")):
        assert r"\x1b[2J" in out
        assert not {"\x1b", "\x07", "\u202e"} & set(out + err)


def test_a_session_resumes_by_its_name_and_only_for_its_user(run, shop, server):
    server.answers = ["Hello.", "Alex.", "Who knows."]
    assert "Started s1." in run("chat", "--session", "s1", "--user", "alex", typed=["I am Alex."])[2]
    _, out, err = run("chat", "--session", "s1", "--user", "alex", typed=["Who am I?"])
    assert (out, err.partition(". ")[0]) == ("Alex.\n\n", "Resumed s1 with 2 messages")
    assert said(server.requests[1]) == ["I am Alex.", "Hello.", "Who am I?"]
    run("chat", "--session", "s1", "--user", "eli", typed=["Who am I?"])
    assert "Alex" not in str(server.requests[2])


def test_what_was_said_is_quoted_in_a_new_session_and_not_for_another_user(run, shop):
    run("chat", "--user", "dana", typed=["My bicycle is called Marigold."])
    assert "Marigold" in run("chat", "--user", "dana", typed=["What is my bicycle called?"])[1]
    assert "Marigold" not in run("chat", "--user", "eli", typed=["What is my bicycle called?"])[1]
    assert len(shop.conversations(user="dana")) == 2


def test_with_no_model_a_follow_up_keeps_its_subject_and_a_question_never_answers_itself(run, shop):
    _, out, _ = run("chat", typed=["what does Birch cost", "and the warranty?", "what does Birch cost"])
    firsts = [answer.splitlines()[0] for answer in out.split("--model NAME.\n\n")[:3]]
    assert firsts == ['"Birch costs $129." [1]', '"Birch has a warranty of three years." [1]', firsts[0]]
    assert "what does" not in out


def test_undo_and_clear_change_the_store_and_the_next_request(run, shop, server):
    server.answers = ["A.", "B.", "C.", "D."]
    typed = ["/undo", "One.", "Two.", "/undo", "Three.", "/clear", "Four."]
    status, out, _ = run("chat", "--session", "s", typed=typed)
    assert (status, out.splitlines()[0]) == (0, "There is nothing to undo.")
    assert [said(request) for request in server.requests[2:]] == [["One.", "A.", "Three."], ["Four."]]
    assert [message.text for message in shop.conversation("s")] == ["Four.", "D."]


def test_tokens_and_sources_describe_the_last_answer(run, shop, server):
    server.answers = ["At 17 [1]."]
    typed = ["/tokens", "When does the shop close?", "/tokens", "/sources", "/undo", "/sources"]
    before, _, after = run("chat", typed=typed)[1].partition("The last request: ")
    assert before.startswith("The next request, before your message: ")
    assert " of 3,000 tokens " in after
    assert "    The shop closes at 17.\n" in after
    assert after.endswith("There are no passages to show.\n")


def test_context_length_and_memory_tokens_bound_the_request(run, shop, server):
    server.answers = ["Hm."]
    options = ["--context-length", 700, "--memory-tokens", 35]
    assert " of 700 tokens " in run("chat", *options, typed=["Which warranty?", "/tokens"])[1]
    assert server.requests[0][0]["content"].count("has a warranty") == 1


def test_model_options_are_sent_with_their_types(run, shop, server):
    server.answers = ["At 17."]
    options = ["--model-option", "temperature=0.0", "--model-option", "reasoning_effort=low"]
    run("ask", "When does the shop close?", *options)
    assert (server.last_body["temperature"], server.last_body["reasoning_effort"]) == (0, "low")


def test_a_failed_answer_or_an_unknown_command_does_not_end_the_chat(run, shop, server):
    server.answers = [400, "Fine."]
    status, out, err = run("chat", "--session", "s", typed=["One.", "/nope", "/etc/hosts is what?", "/exit", "Unread."])
    assert status == 1
    assert "answered 400" in err
    assert "There is no command /nope" in out
    assert [message.text for message in shop.conversation("s")] == ["/etc/hosts is what?", "Fine."]
