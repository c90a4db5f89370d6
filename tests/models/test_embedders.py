import importlib.util
import json
import os
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from memory_rag import EmbedderError, InputError, Memory, OpenAIEmbedder, SentenceTransformerEmbedder
from memory_rag.models import minilm, runtime
from memory_rag.models.cross_encoder import cross_encode
from memory_rag.models.minilm import FILES, NAME, MiniLM
from memory_rag.models.openai_client import connect
from memory_rag.models.sentence_bert import SentenceBert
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


def test_the_copy_of_the_model_gives_its_vectors_and_is_never_needed(tmp_path, monkeypatch):
    def vectors(session):
        return minilm._mean_pooled(session, [[101, 7592, 2088, 102], [101, 102]]).tolist()

    model = str(FILES.path("onnx/model.onnx"))
    expected = vectors(runtime.new_session(model, 1))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert vectors(runtime.cached_session(model, "name", 1)) == expected
    assert vectors(runtime.cached_session("not read again", "name", 1)) == expected
    (weights,) = tmp_path.rglob("weights")
    with weights.open("r+b") as file:
        file.seek(60_000_000)
        file.write(bytes(1_000_000))
    assert vectors(runtime.cached_session(model, "name", 1)) == expected
    assert not weights.exists()
    monkeypatch.setenv("XDG_CACHE_HOME", model)  # No folder can be made there.
    assert vectors(runtime.cached_session(model, "name", 1)) == expected


@pytest.mark.parametrize("name", [NAME, "intfloat/e5-small-v2"])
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
            self.send_response(200 if len(data) <= server.limit else 400)
            self.send_header("content-type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"data": data[::-1]}).encode())

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.limit = 2_048
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_an_endpoint_is_recorded_without_its_key(tmp_path, endpoint, monkeypatch):
    with Memory(tmp_path, embedder=OpenAIEmbedder("tiny", base_url=endpoint.url, api_key="sk-first")) as memory:
        memory.add("# A\n\nOwls hoot.\n\n# B\n\nPumps hum.", source="sounds")
    monkeypatch.setenv("OPENAI_API_KEY", "sk-second")
    monkeypatch.setenv("OPENAI_BASE_URL", f"{endpoint.url}/")
    with Memory(tmp_path) as memory:
        assert memory.search("pumps hum", mode="vector")[0].text.endswith("Pumps hum.")
    assert [endpoint.requests[at][0] for at in (0, -1)] == ["Bearer sk-first", "Bearer sk-second"]
    assert not any(b"sk-" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


@pytest.mark.parametrize("named", [None, "{}/other", "{}0"])
def test_nothing_goes_to_a_server_that_only_the_store_names(tmp_path, endpoint, monkeypatch, named):
    with Memory(tmp_path, embedder=OpenAIEmbedder("tiny", base_url=endpoint.url)) as memory:
        memory.add("Owls hoot.", source="owls")
    endpoint.requests.clear()
    monkeypatch.setenv("OPENAI_BASE_URL", (named or "").format(endpoint.url))
    with Memory(tmp_path) as memory:
        memory.remember("I keep owls.")
        memory.profile()
        hits = memory.search("owls")
        assert (len(hits), endpoint.requests) == (2, [])
        assert f"export MEMORY_RAG_EMBEDDER_URL={endpoint.url}`" in hits.degraded
        monkeypatch.setenv("MEMORY_RAG_EMBEDDER_URL", endpoint.url)
        assert memory.search("owls").degraded is None


@pytest.mark.parametrize(
    ("name", "text"),
    [("custom.py", ""), ("modules.json", '[{"type": "them/code--custom.Model"}]'), ("modules.json", "{")],
)
def test_a_recorded_model_that_brings_code_is_not_loaded(tmp_path, folder, name, text):
    (folder / name).write_text(text)
    Memory(tmp_path / "store", embedder=folder).close()
    with Memory(tmp_path / "store") as memory:
        memory.add("Owls hoot.", source="owls")
        assert "would run code of its own" in memory.search("owls").degraded


def test_requests_stay_within_an_endpoints_limits(endpoint):
    texts = ["", "é" * 9_000, *["a"] * 100]
    assert len(OpenAIEmbedder("tiny", base_url=endpoint.url).embed_documents(texts)) == len(texts)
    sent = [text for _, body in endpoint.requests for text in body["input"]]
    assert all(0 < len(text.encode()) <= 8_192 for text in sent)


def test_a_servers_smaller_batch_limit_is_met(endpoint):
    endpoint.limit, texts = 10, [f"note {n}" for n in range(70)]
    vectors = OpenAIEmbedder("tiny", base_url=endpoint.url).embed_documents(texts)
    assert np.allclose(vectors, Counting().embed_documents(texts))


def test_a_cards_prefixes_are_applied_except_in_a_store_that_was_built_without(tmp_path, endpoint, monkeypatch):
    monkeypatch.setenv("MEMORY_RAG_EMBEDDER_URL", endpoint.url)

    def sent(place, **options):
        with Memory(place, **options) as memory:
            memory.add(f"Owls hoot {len(endpoint.requests)} times.", source="owls")
            endpoint.requests.clear()
            memory.search("owls")
        return endpoint.requests[0][1]["input"]

    def nomic():
        return OpenAIEmbedder("nomic-embed-text:v1.5", base_url=endpoint.url)

    assert sent(tmp_path / "new", embedder=nomic()) == sent(tmp_path / "new") == ["search_query: owls"]
    released = nomic()
    released.query_prefix = released.passage_prefix = None
    assert sent(tmp_path / "old", embedder=released) == sent(tmp_path / "old") == ["owls"]
    assert sent(tmp_path / "old", embedder=nomic()) == ["owls"]


@pytest.mark.parametrize("scheme", ["socks5", "socks", "http"])
def test_a_server_on_this_machine_is_not_reached_through_a_proxy(endpoint, monkeypatch, scheme):
    with socket.create_server(("127.0.0.1", 0)) as closed:
        proxy = f"{scheme}://127.0.0.1:{closed.getsockname()[1]}"
    for name in ("all_proxy", "http_proxy", "https_proxy"):
        monkeypatch.setenv(name, proxy)
    monkeypatch.setenv("no_proxy", "")
    assert OpenAIEmbedder("tiny", base_url=endpoint.url).embed_query("owl")
    assert connect("https://models.invalid/v1", "key").api_key == "key"


def test_the_default_model_does_not_follow_a_new_upload(tmp_path):
    snapshot = FILES.path("tokenizer.json").parent
    cache = tmp_path / snapshot.parents[1].name
    (cache / "snapshots").mkdir(parents=True)
    (cache / "snapshots" / snapshot.name).symlink_to(snapshot)
    (cache / "refs").mkdir()
    (cache / "refs" / "main").write_text("0" * 40)
    MiniLM().embed_query("The model is downloaded by now.")
    code = f"import os; os.environ['HF_HUB_CACHE'] = {str(tmp_path)!r}; m = Memory(); m.add('Owls.', source='a')"
    assert run(f"{code}; print(m.status().waiting)") == "0\n"


def test_threads_follow_the_containers_limit():
    code = "from memory_rag.models.embedder import cores; print(cores())"
    limited = os.environ | {"LOKY_MAX_CPU_COUNT": "1"}  # Read beside the cgroup's quota, which a test cannot set.
    assert subprocess.run([sys.executable, "-c", code], env=limited, capture_output=True).stdout == b"1\n"


def test_a_users_env_file_is_never_read(tmp_path):
    (tmp_path / ".env").write_bytes("CAFÉ=1".encode("utf-16"))
    code = """
import os
os.chdir(sys.argv[1])
sys.addaudithook(lambda event, args: event == "open" and str(args[0]).endswith(".env") and print("READ"))
with Memory("store") as memory:
    memory.add("Owls hoot.", source="owls")
    print(memory.doctor(repair=True).problems)
"""
    MiniLM().embed_query("The model is downloaded by now.")
    assert run(code, tmp_path) == "[]\n"


@needs_extra
def test_static_and_bfloat16_models_work(tmp_path):
    import torch
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import StaticEmbedding
    from tokenizers import Tokenizer

    static = StaticEmbedding(Tokenizer.from_file(str(FILES.path("tokenizer.json"))), embedding_dim=64)
    SentenceTransformer(modules=[static]).save(str(tmp_path / "static"))
    with Memory(embedder=tmp_path / "static") as memory:
        memory.add("Owls hoot at night. " * 60, source="owls")
        assert (memory.search("owls hoot", mode="vector")[0].source, memory.search("owls").degraded) == ("owls", None)
    SentenceTransformer(NAME).to(torch.bfloat16).save(str(tmp_path / "half"))
    vector = SentenceTransformerEmbedder(tmp_path / "half", device="cpu").embed_query("owl")
    assert (vector.view(np.uint32) & 0xFFFF).any()  # In bfloat16 the lower half of each number is zero.


@needs_extra
@pytest.mark.parametrize(
    ("name", "expected"),
    [("ibm-granite/granite-embedding-small-english-r2", True), ("paraphrase-multilingual-MiniLM-L12-v2", False)],
)
def test_whether_a_model_reads_only_english_is_measured(name, expected):
    assert SentenceTransformerEmbedder(name).english_only == expected


@needs_extra
@pytest.mark.parametrize(
    "name", ["sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", "intfloat/e5-small-v2"]
)
def test_the_bert_runner_gives_the_vectors_of_sentence_transformers(name):
    texts = ["Hello.", "", " Crème  BRÛLÉE 本店 ERR_CONN_42\n", "long " * 600, *(f"note {'x ' * n}" for n in range(30))]
    theirs = SentenceTransformerEmbedder(name, passage_prefix="").embed_documents(texts)
    assert np.allclose(SentenceBert(name).embed(texts, ""), theirs, atol=1e-4)


@needs_extra
def test_the_bert_runner_reads_a_saved_folder_with_its_pooling_prompts_and_16_bit_weights(tmp_path):
    import torch
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Pooling

    model = SentenceTransformer(modules=[SentenceTransformer(NAME)[0], Pooling(384, "cls")], prompts={"query": "ask: "})
    model.to(torch.bfloat16).save(str(tmp_path))
    ours = SentenceBert(str(tmp_path))
    theirs = SentenceTransformerEmbedder(tmp_path, device="cpu").embed_query("owl")
    assert np.allclose(ours.embed(["owl"], ours.prompts["query"])[0], theirs, atol=1e-4)


def test_another_architecture_names_the_extra(tmp_path, monkeypatch):
    (tmp_path / "config.json").write_text('{"model_type": "mpnet"}')
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(EmbedderError, match=r"pip install .*sentence-transformers"):
        SentenceTransformerEmbedder(tmp_path).embed_query("owl")


def test_the_cross_encoder_gives_the_scores_on_its_model_card():
    texts = [
        "Berlin had a population of 3,520,031 registered inhabitants in an area of 891.82 square kilometers.",
        "Berlin is well known for its museums.",
    ]
    assert cross_encode("How many people live in Berlin?", texts) == pytest.approx([8.607, -4.320], abs=0.01)
