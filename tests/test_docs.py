"""The manual is held against the product: its examples run, its commands parse, and its links lead somewhere."""

import json
import re
import shlex
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from memory_rag.cli import build_parser
from memory_rag.testing import ScriptedModel

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    found = re.findall(rf"(<!-- not run: .+ -->\n)?```{language}\n((?s:.*?))```", page.read_text())
    return [code for exempt, code in found if not exempt]


@pytest.fixture
def chat_server(monkeypatch):
    model = ScriptedModel(default="OK [1]")

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            answer = model.client.chat.completions.with_raw_response.create(**body).http_response
            self.send_response(200)
            self.send_header("content-type", answer.headers["content-type"])
            self.end_headers()
            self.wfile.write(answer.read())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{server.server_port}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", "none")  # The frameworks want one.
        yield
        server.shutdown()


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_the_examples_of_a_page_run_in_order(page, tmp_path, chat_server):
    shutil.copytree(ROOT / "knowledge_base", tmp_path / "knowledge_base")
    (tmp_path / "examples.py").write_text("\n".join(blocks(page, "python")))
    done = subprocess.run([sys.executable, "examples.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_every_command_in_the_manual_parses_and_every_command_is_in_it():
    scripts = "".join(code for page in PAGES for code in blocks(page, "sh")).replace("\\\n", " ")
    lines = re.findall(r"^(?:\w+=\S+ )*memory-rag (.*?)(?: &)?$", scripts, re.MULTILINE)
    assert len(lines) > 15
    for line in lines:
        build_parser().parse_args(shlex.split(line, comments=True))
    listed = (ROOT / "docs" / "cli.md").read_text()
    commands = re.findall(r"^    (\w+) ", build_parser().format_help(), re.MULTILINE)
    assert "search" in commands
    assert [name for name in commands if f"`{name}" not in listed] == []


def test_links_lead_to_pages_and_headings():
    def anchors(page):
        titles = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}

    def leads_somewhere(page, name, anchor):
        target = page.parent / name if name else page
        return target.is_file() and (not anchor or anchor in anchors(target))

    links = [(page, *link) for page in PAGES for link in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text())]
    assert [link for link in links if not leads_somewhere(*link)] == []
    from_readme = {ROOT / name for page, name, _ in links if page == PAGES[0]}
    assert set(PAGES[1:]) <= from_readme
