"""A Chroma server of the test's own, killed and started again under each kind of ledger."""

import random
import shutil
import uuid

import pytest

from benchmarks import servers
from benchmarks.faults.audit import MODES, ask, asking_chroma
from benchmarks.faults.entries import PASSAGE_SIZE, HashEmbedder, new_words, text_of
from benchmarks.faults.tally import Tally
from memory_rag import Memory, StoreError
from memory_rag.store.indexes import chroma, vector_server

BEFORE, DURING, AFTER = (new_words(random.Random(seed), 400) for seed in range(3))


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setattr(vector_server, "RETRY_SECONDS", -1_000)
    monkeypatch.setattr(vector_server, "_REFRESH_SECONDS", 0)
    with servers.chroma(tmp_path) as running:
        yield running


@pytest.fixture(params=["embedded", "postgres"])
def ledger(request, tmp_path):
    return request.getfixturevalue("new_database")() if request.param == "postgres" else tmp_path / "store"


@pytest.fixture
def memory(ledger, server):
    with Memory(ledger, embedder=HashEmbedder(), chroma=server.url, passage_size=PASSAGE_SIZE) as opened:
        opened.add(text_of(*BEFORE), source="before")
        yield opened


def assert_found(memory, words):
    """Returns how many answers came from Chroma."""
    tally = Tally()
    with asking_chroma(tally):
        for word in words[::80]:
            ask(memory, tally, word, None, MODES, present=True)
    assert tally.problems == []
    return tally.counts["by Chroma"]


def on_server(server):
    import chromadb

    client = chromadb.HttpClient(server.url, settings=chromadb.Settings(anonymized_telemetry=False))
    return sum(len(collection.get(include=[])["ids"]) for collection in client.list_collections())


def test_an_outage_loses_nothing_and_the_server_catches_up(memory, server, tmp_path):
    assert assert_found(memory, BEFORE)

    server.kill()
    memory.add(text_of(*DURING), source="during")
    memory.remember("The gate code is 5521.")
    with asking_chroma(Tally()):
        hits = memory.search(DURING[0])
        assert DURING[0] in hits[0].text
        assert "unavailable" in hits.degraded
        assert "keyword only" in hits.degraded
        assert "keyword only" in memory.context("gate code").degraded
        with pytest.raises(StoreError, match=r"Chroma server.*hybrid"):
            memory.search(DURING[0], mode="vector")
    assert "unavailable" in memory.doctor().problems[0]
    assert memory.search(DURING[0], mode="vector").degraded is None  # So few vectors are scored without Chroma.

    server.start()
    assert assert_found(memory, BEFORE + DURING)
    memory.add(text_of(AFTER[0]), source="after")
    assert on_server(server) == 801

    server.kill()
    shutil.rmtree(tmp_path / "chroma")
    server.start()
    assert_found(memory, BEFORE + DURING)
    memory.add(text_of(*AFTER[:2]), source="after")
    assert on_server(server) == 802
    assert assert_found(memory, BEFORE + DURING)
    assert memory.doctor().problems == []


def test_compacting_during_an_outage_says_that_the_vectors_remain(memory, server):
    server.kill()
    with pytest.raises(StoreError, match=r"text is erased.*Compact again"):
        memory.forget(source="before", compact=True)
    assert memory.search(BEFORE[0]) == []
    server.start()
    memory.compact()
    assert on_server(server) == 0


def test_forgetting_during_an_outage_tells_the_truth_and_ends_by_itself(memory, server):
    memory.remember("Likes tea.", user="dana")
    server.kill()
    forgotten = memory.forget(user="dana")
    assert (forgotten.facts, forgotten.pending, memory.users()) == (1, None, [])
    assert "when the server is next reached" in memory.forget(source="before").pending
    server.start()
    memory.add(text_of(*DURING), source="after")
    assert on_server(server) == len(DURING)


def test_collections_are_listed_page_by_page(chroma_url, monkeypatch):
    monkeypatch.setattr(chroma, "_PAGE", 2)
    monkeypatch.setenv("http_proxy", "socks5://127.0.0.1:9")
    monkeypatch.setenv("no_proxy", "")
    client = chroma.server_client(chroma.Server.at(chroma_url))
    names = {f"paged-{uuid.uuid4().hex}" for _ in range(5)}
    for name in names:
        chroma.collection(client, name, embedded=False)
    assert names <= set(chroma.collection_names(client))
