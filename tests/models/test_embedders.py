import importlib.util
import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from memory_rag import EmbedderError, InputError, Memory, OpenAIEmbedder, SentenceTransformerEmbedder
from memory_rag.models.minilm import NAME, MiniLM
from tests.embedders import Counting

needs_extra = pytest.mark.skipif(
    not importlib.util.find_spec("sentence_transformers"), reason="the sentence-transformers extra is not installed"
)

NO_NETWORK = """
import sys
def refuse(event, args):
    if event in ("socket.connect", "socket.getaddrinfo"):
        print("NETWORK", args, flush=True)
        raise OSError("no network")
sys.addaudithook(refuse)
from memory_rag import Memory
"""


def run(code, *arguments):
    command = [sys.executable, "-c", NO_NETWORK + code, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@needs_extra
def test_onnx_gives_the_vectors_of_sentence_transformers():
    texts = ["Hello.", "", "Crème brûlée 本店 ERR_CONN_42", "long " * 600, *(f"note {'x ' * n}" for n in range(40))]
    theirs = SentenceTransformerEmbedder(NAME).embed_documents(texts)
    assert np.allclose(MiniLM().embed_documents(texts), theirs, atol=1e-4)
    assert np.allclose(MiniLM().embed_query(texts[2]), theirs[2], atol=1e-4)


@pytest.mark.parametrize("name", [NAME, pytest.param("intfloat/e5-small-v2", marks=needs_extra)])
def test_a_store_reopens_with_its_model_and_without_the_network(tmp_path, name):
    with Memory(tmp_path, embedder=name) as memory:
        memory.add("Customers get their money back within thirty days.", source="refunds")
        memory.add("The kettle holds one litre.", source="size")
        assert memory.context("What is the capital of Mongolia?").hits == []
    code = "m = Memory(sys.argv[1]); print(m.status().embedder, m.search('refund policy', mode='vector')[0].source)"
    assert run(code, tmp_path) == f"{name} refunds\n"


def test_keyword_only_loads_no_model():
    code = """
with Memory(embedder=None) as m:
    m.add("Owls hoot.", source="owls")
    print(m.search("owl")[0].source, {"onnxruntime", "tokenizers", "huggingface_hub", "chromadb"} & set(sys.modules))
"""
    assert run(code) == "owls set()\n"


def test_syncing_an_unchanged_folder_loads_no_model(tmp_path, folder):
    (folder / "a.md").write_text("Apples.")
    with Memory(tmp_path / "store") as memory:
        memory.ingest(folder)
    code = "print(Memory(sys.argv[1]).ingest(sys.argv[2]).unchanged, {'onnxruntime', 'chromadb'} & set(sys.modules))"
    assert run(code, tmp_path / "store", folder) == "['docs/a.md'] set()\n"


@needs_extra
def test_a_models_prefixes_are_used_and_a_folder_serves_as_a_model(tmp_path):
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer("intfloat/e5-small-v2")
    ours = SentenceTransformerEmbedder("intfloat/e5-small-v2")
    assert np.allclose(ours.embed_query("owl"), model.encode("query: owl"), atol=1e-5)
    assert np.allclose(ours.embed_documents(["owl"])[0], model.encode("passage: owl"), atol=1e-5)
    model.prompts = {"query": "ask: ", "document": "tell: "}
    model.save(str(tmp_path / "saved"))
    saved = SentenceTransformerEmbedder(tmp_path / "saved")
    assert np.allclose(saved.embed_query("owl"), model.encode("ask: owl"), atol=1e-5)


@pytest.mark.parametrize("other", [Counting("second"), Counting("second", size=32), NAME])
def test_another_embedder_is_refused_and_nothing_is_lost(place, other):
    with Memory(place, embedder=Counting("first")) as memory:
        memory.add("Owls hoot.", source="owls")
    with pytest.raises(EmbedderError, match=r"built with first, not (second|.*MiniLM).*reembed"):
        Memory(place, embedder=other)
    with Memory(place, embedder=Counting("first")) as memory:
        assert memory.search("owls", mode="vector")[0].source == "owls"


def test_without_your_own_embedder_its_store_is_searched_by_keyword_and_says_so(place):
    with Memory(place, embedder=Counting()) as memory:
        memory.add("Owls hoot.", source="owls")
    with Memory(place) as memory:
        hits = memory.search("owls")
    assert (hits[0].source, "your own embedder" in hits.degraded) == ("owls", True)


def test_an_object_that_is_no_embedder_is_refused():
    with pytest.raises(InputError, match="embed_documents"):
        Memory(embedder=len)


@pytest.fixture
def endpoint():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            server.requests.append((self.headers["authorization"], body))
            data = [{"index": n, "embedding": Counting().embed_query(t).tolist()} for n, t in enumerate(body["input"])]
            self.send_response(200)
            self.send_header("content-type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"data": data[::-1]}).encode())

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_an_endpoint_is_recorded_without_its_key(tmp_path, endpoint, monkeypatch):
    with Memory(tmp_path, embedder=OpenAIEmbedder("tiny", base_url=endpoint.url, api_key="sk-first")) as memory:
        memory.add("# A\n\nOwls hoot.\n\n# B\n\nPumps hum.", source="sounds")
    monkeypatch.setenv("OPENAI_API_KEY", "sk-second")
    with Memory(tmp_path) as memory:
        assert memory.search("pumps hum", mode="vector")[0].text.endswith("Pumps hum.")
    assert [endpoint.requests[at][0] for at in (0, -1)] == ["Bearer sk-first", "Bearer sk-second"]
    assert not any(b"sk-" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


def test_requests_stay_within_an_endpoints_limits(endpoint):
    texts = ["", "é" * 9_000, *["a"] * 100]
    assert len(OpenAIEmbedder("tiny", base_url=endpoint.url).embed_documents(texts)) == len(texts)
    sent = [text for _, body in endpoint.requests for text in body["input"]]
    assert all(0 < len(text.encode()) <= 8_192 for text in sent)
