"""A store as files: moved, copied, restored, damaged, and private."""

import json
import logging
import os
import random
import shutil
import sqlite3
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from benchmarks.faults.audit import MODES, ask, asking_chroma
from benchmarks.faults.entries import PASSAGE_SIZE, HashEmbedder, new_words, text_of
from benchmarks.faults.tally import Tally
from benchmarks.servers import free_port
from memory_rag import Memory, OpenAIEmbedder, StoreError

FIRST, SECOND, THIRD = (new_words(random.Random(seed), 300 + 50 * seed) for seed in range(3))
SECRET = "sk-0123456789-never-stored"


def opened(path):
    return Memory(path, embedder=HashEmbedder(), passage_size=PASSAGE_SIZE)


def add(path, words):
    with opened(path) as memory:
        memory.add(text_of(*words), source=words[0])


def assert_holds(path, present, absent=()):
    tally = Tally()
    with opened(path) as memory, asking_chroma(tally):
        for word in (*present[::40], *absent[::40]):
            ask(memory, tally, word, None, MODES, present=word in present)
    assert tally.problems == []
    return tally.counts["by Chroma"]


@pytest.fixture
def store(tmp_path):
    add(tmp_path / "store", FIRST)
    return tmp_path / "store"


def test_a_moved_store_opens_with_its_indexes(store, tmp_path):
    assert assert_holds(store.rename(tmp_path / "a new place #1?é%20"), FIRST)


def test_a_copy_and_its_original_go_their_own_ways(store, tmp_path):
    copy = shutil.copytree(store, tmp_path / "copy")
    add(store, SECOND)
    add(copy, THIRD)
    assert assert_holds(store, FIRST + SECOND, THIRD)
    assert assert_holds(copy, FIRST + THIRD, SECOND)


def test_the_ledger_alone_is_a_whole_store(store):
    shutil.rmtree(store / "indexes")
    assert_holds(store, FIRST)


def test_a_ledger_restored_under_newer_indexes_does_not_trust_them(store):
    backup = (store / "ledger.sqlite3").read_bytes()
    add(store, SECOND)
    (store / "ledger.sqlite3").write_bytes(backup)
    add(store, THIRD)
    assert assert_holds(store, FIRST + THIRD, SECOND)


def test_indexes_from_another_history_are_not_trusted(store, tmp_path):
    copy = shutil.copytree(store, tmp_path / "copy")
    add(store, SECOND)
    add(copy, THIRD)
    shutil.copy(copy / "ledger.sqlite3", store)
    assert_holds(store, FIRST + THIRD, SECOND)


def test_a_store_that_is_moved_while_open_takes_no_more_writes(store, tmp_path):
    with opened(store) as memory:
        store.rename(tmp_path / "moved")
        with pytest.raises(StoreError, match="moved"):
            memory.add("More.", source="more")
    assert not store.exists()
    assert_holds(tmp_path / "moved", FIRST)


@pytest.mark.parametrize("content", [b"", b"not a database\n" * 1_000, None], ids=["empty", "text", "missing"])
def test_a_damaged_ledger_is_reported_and_not_replaced(store, content):
    ledger = store / "ledger.sqlite3"
    ledger.unlink() if content is None else ledger.write_bytes(content)
    with pytest.raises(StoreError, match=r"damaged.*left as it is.*backup"):
        opened(store)
    assert (ledger.read_bytes() if ledger.exists() else None) == content


def test_another_programs_database_is_not_taken_over(tmp_path):
    with closing(sqlite3.connect(tmp_path / "ledger.sqlite3")) as other:
        other.execute("CREATE TABLE accounts (name)")
    before = (tmp_path / "ledger.sqlite3").read_bytes()
    with pytest.raises(StoreError, match="not a memory_rag ledger"):
        opened(tmp_path)
    assert (tmp_path / "ledger.sqlite3").read_bytes() == before


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such file modes")
def test_every_file_is_private_whatever_the_umask(tmp_path):
    before = os.umask(0)
    try:
        with opened(tmp_path / "store") as memory:
            memory.add(text_of(*FIRST), source="first")
            memory.add(text_of(*SECOND), source="second", user="dana")
            memory.export(tmp_path / "export.jsonl")
            paths = list(tmp_path.rglob("*"))
            assert [path for path in paths if path.stat().st_mode & 0o077] == []
    finally:
        os.umask(before)
    assert {"chroma.sqlite3", "meta.json", "ledger.sqlite3-wal"} <= {path.name for path in paths}


class Embeddings(BaseHTTPRequestHandler):
    """Embeds, until it is asked about a refund: then it quotes the key in its refusal, as real servers do."""

    def do_POST(self):
        texts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
        refusing = "refund" in texts[0]
        reply = {"data": [{"index": at, "embedding": [1, len(text)]} for at, text in enumerate(texts)]}
        body = {"error": {"message": f"Incorrect API key provided: {SECRET}"}} if refusing else reply
        self.send_response(401 if refusing else 200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


@pytest.mark.parametrize("given", ["api_key", "environment"])
def test_no_key_is_stored_exported_or_logged(tmp_path, caplog, monkeypatch, given):
    caplog.set_level(logging.DEBUG, "memory_rag")
    monkeypatch.setenv("OPENAI_API_KEY", SECRET if given == "environment" else "another")
    with ThreadingHTTPServer(("127.0.0.1", 0), Embeddings) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/v1"
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        embedder = OpenAIEmbedder("small", base_url=url, api_key=SECRET if given == "api_key" else None)
        chroma = f"http://token:{SECRET}@127.0.0.1:{free_port()}"
        with Memory(tmp_path / "store", embedder=embedder, chroma=chroma) as memory:
            memory.add("Returns close on 3 May.", source="notice")
            memory.add("A refund takes a week.", source="refund")
            said = [memory.search("refund").degraded, *memory.doctor().problems]
            memory.export(tmp_path / "export.jsonl")
            assert memory.status().waiting == 1
        server.shutdown()
    assert len(said) > 1
    assert SECRET not in caplog.text + " ".join(said)
    assert [path for path in tmp_path.rglob("*") if path.is_file() and SECRET.encode() in path.read_bytes()] == []


@pytest.mark.parametrize("url", ["postgresql://me:{}@127.0.0.1:{}/db", "postgresql://me:{}@127.0.0.1:{}/db?no=such"])
def test_a_database_password_stays_out_of_errors(url):
    pytest.importorskip("psycopg")
    with pytest.raises(Exception, match="PostgreSQL") as raised:
        Memory(url.format(SECRET, free_port()))
    assert SECRET not in f"{raised.value} {raised.value.__cause__}"
