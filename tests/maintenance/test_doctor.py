import pytest

from memory_rag.store.indexes import chroma


@pytest.mark.parametrize("pattern", ["vector-shared/*/*/data_level0.bin", "keyword-shared/*/*.term"])
def test_a_damaged_index_is_found_and_rebuilt_with_no_embedding(full, embedder, tmp_path, pattern):
    assert full.doctor().problems == []
    for path in tmp_path.rglob(pattern):
        path.write_bytes(bytes(path.stat().st_size))
    (problem,) = full.doctor().problems
    assert f"shared {pattern.partition('-')[0]} index" in problem
    embedder.broken = True
    diagnosis = full.doctor(repair=True)
    assert diagnosis.repaired
    assert diagnosis.problems == []
    assert full.search("closes", mode="keyword")[0].source == "docs/hours.md"


def test_an_index_with_whole_files_that_finds_nothing_is_caught_by_queries(full, monkeypatch):
    monkeypatch.setattr(chroma, "nearest", lambda *arguments: [])
    assert "by their own vectors" in full.doctor().problems[0]
