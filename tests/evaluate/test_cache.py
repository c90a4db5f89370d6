import hashlib
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from memory_rag import EmbedderError, InputError, Memory, MemoryRagError, StoreError
from memory_rag.evaluate import Config, evaluate, load, stores
from memory_rag.retrieval import signals


def run(dataset, embedder, *, cache=None, **options):
    configs = [Config(embedder=embedder, **options)]
    return evaluate(dataset, configs=configs, metrics=["ndcg@10", "context_tokens"], cache=cache).results[0]


def passages(embedder):
    return [text for text in embedder.documents if "closes" in text or "refund" in text or "Fact" in text]


def built(cache):
    return {path.parent: path.stat().st_mtime_ns for path in cache.glob("stores/*/*/complete")}


def test_a_second_run_embeds_its_queries_but_no_passage_and_builds_nothing(dataset, words, cache):
    first, second = words(), words()
    result, before = run(dataset, first), built(cache)
    assert run(dataset, second) == result
    assert (len(passages(first)), passages(second), built(cache)) == (3, [], before)
    assert {one.text for one in dataset.questions} <= set(second.queries)


def test_vectors_are_kept_by_embedder_and_sha1_of_the_text(dataset, words, cache):
    embedder = words()
    run(dataset, embedder)
    text = passages(embedder)[0]
    with closing(sqlite3.connect(cache / "embeddings.sqlite")) as db:
        sql = "SELECT vector FROM vectors WHERE embedder = 'words' AND sha1 = ?"
        (kept,) = db.execute(sql, [hashlib.sha1(text.encode()).hexdigest()]).fetchone()
    vector = embedder.embed_query(text)
    assert np.frombuffer(kept, np.float32) == pytest.approx(vector / np.linalg.norm(vector))


def test_an_edited_file_replaces_the_store_and_only_its_passage_is_embedded(dataset, shop, words, cache):
    run(dataset, words())
    (shop / "returns.md").write_text("The refund window is 30 days, or 60 in winter.")
    result = run(dataset, embedder := words())
    assert passages(embedder) == [result.questions[0].top[0].text] == [(shop / "returns.md").read_text()]
    assert len(built(cache)) == 1


def test_changed_writing_code_rebuilds_the_store(dataset, cache, monkeypatch):
    run(dataset, None)
    before = built(cache)
    monkeypatch.setattr(stores, "code_version", lambda parts: "the next release")
    run(dataset, None)
    assert len(built(cache)) == 1
    assert built(cache).keys() != before.keys()


def test_a_change_to_ranking_shows_at_once_over_the_cached_store(dataset, words, cache, monkeypatch):
    result, before = run(dataset, words()), built(cache)
    real = signals._signals
    monkeypatch.setattr(signals, "_signals", lambda *given: {key: -value for key, value in real(*given).items()})
    assert run(dataset, words()).mean("ndcg@10") < result.mean("ndcg@10")
    assert built(cache) == before


def test_stores_are_shared_by_modes_but_not_by_passage_sizes_or_namesakes(dataset, words, cache):
    run(dataset, words())
    run(dataset, words(), mode="vector")
    assert len(built(cache)) == 1
    run(dataset, words(), passage_size=50)
    run(dataset, namesake := words(size=32))
    assert (len(built(cache)), len(passages(namesake))) == (3, 3)


def test_the_embedders_optional_members_act_as_they_do_without_the_cache(dataset, shop, words):
    class Picky(words):
        name, min_similarity, unrelated_similarity = "picky", 0.01, 0.0

        def fits(self, text):
            return len(text) < 35

    result = run(dataset, Picky(), mode="vector")
    with Memory(embedder=Picky()) as memory:
        memory.ingest(shop)
        for one in result.questions:
            assert [hit.text for hit in one.top] == [h.text for h in memory.search(one.question, k=3, mode="vector")]
    assert max(len(hit.text) for one in result.questions for hit in one.top) < 35
    Picky.min_similarity = 0.999
    assert run(dataset, Picky(), mode="vector").mean("context_tokens") < result.mean("context_tokens")


def test_a_failed_embedder_stops_the_run_and_the_next_one_goes_on_from_there(write, words):
    rows = [
        {"context": f"Fact number {n}.", "question": f"number {n}", "answers": [{"text": str(n)}]} for n in range(6)
    ]
    dataset = load(write("facts.jsonl", rows))
    with pytest.raises(EmbedderError, match="went away"):
        run(dataset, words(fail_on="number 4"))
    resumed = run(dataset, embedder := words())
    assert passages(embedder) == ["Fact number 4.", "Fact number 5."]
    assert resumed == run(dataset, words(), cache=False)


def test_a_search_that_fell_back_to_keywords_is_not_reported_as_hybrid(dataset, words):
    class Mute(words):
        def embed_query(self, text):
            raise ConnectionError("the server went away")

    with pytest.raises(MemoryRagError, match=r"would mislead.*went away"):
        run(dataset, Mute())


def test_without_a_cache_nothing_is_kept(dataset, cache):
    assert run(dataset, None, cache=False).mean("ndcg@10") > 0
    assert not cache.exists()


def test_an_unusable_cache_is_named(dataset, shop, words, write):
    with pytest.raises(InputError, match="among the documents"):
        run(dataset, None, cache=shop / "cache")
    with pytest.raises(StoreError, match=r"embeddings\.sqlite.*delete it"):
        run(dataset, words(), cache=write("broken/embeddings.sqlite", "not a database " * 99).parent)
