import os
import random
import shutil

import numpy as np
import pytest

from benchmarks.faults.entries import PASSAGE_SIZE, HashEmbedder, new_words, text_of
from memory_rag import Memory
from memory_rag.memory import backend_of
from memory_rag.retrieval import nearest
from memory_rag.store.indexes import saved_catalog
from memory_rag.store.ledger import passages
from tests.embedders import Counting

FIRST, SECOND, LATER = (new_words(random.Random(seed), count) for seed, count in enumerate((300, 300, 5)))


def opened(place):
    return Memory(place, embedder=HashEmbedder(), passage_size=PASSAGE_SIZE)


def results(place):
    with opened(place) as memory:
        asked = [*FIRST[::60], *SECOND[::60], *LATER]
        return [(memory.search(word, mode="vector"), memory.search(word), memory.context(word).text) for word in asked]


@pytest.fixture
def saved(place, monkeypatch):
    """The folder of the saved catalog."""
    monkeypatch.setattr(saved_catalog, "WORTH_SAVING", 200)
    for name in ("SMALL", "NARROW"):
        monkeypatch.setattr(nearest, name, 0)
    with opened(place) as memory:
        memory.add(text_of(*FIRST), source="first")
        memory.add(text_of(*SECOND), source="second")
        return backend_of(memory).store.index_folder / "catalog-shared"


def test_a_new_process_reads_only_the_later_changes_and_finds_the_same(place, saved, monkeypatch):
    with opened(place) as memory:
        memory.add(text_of(*LATER), source="later")
        memory.add(text_of(*FIRST[1:]), source="first")
        memory.add(text_of(*LATER[1:]), source="later")
        memory.doctor(repair=True)
        memory.add(text_of(*LATER[2:]), source="later")
    rows, read = passages.catalog_rows, []
    monkeypatch.setattr(passages, "catalog_rows", lambda *given: (read.extend(page := rows(*given)), page)[1])
    found = results(place)
    assert 0 < len(read) < 200
    assert not any(LATER[0] in hit.text for _, hits, _ in found for hit in hits)
    shutil.rmtree(saved)
    monkeypatch.setattr(saved_catalog, "WORTH_SAVING", 10**6)
    assert results(place) == found


@pytest.mark.parametrize("damage", [lambda data: data[:-9], lambda data: data[:-9] + b"\xff" * 9, lambda data: b""])
def test_a_damaged_copy_is_not_used_and_doctor_writes_it_again(place, saved, damage):
    expected = results(place)
    (file,) = saved.rglob("ids.npy")
    file.write_bytes(damage(file.read_bytes()))
    assert results(place) == expected
    with opened(place) as memory:
        assert "catalog" in memory.doctor().problems[0]
        assert memory.doctor(repair=True).problems == []


def test_the_signs_of_an_erased_document_leave_the_disk(place, saved):
    with opened(place) as memory:
        memory.forget(source="first")
        memory.compact()
    assert [np.load(file).shape[1] for file in saved.rglob("signs.npy")] == [len(SECOND)]


def test_it_follows_a_change_of_embedder(place, saved):
    with opened(place) as memory:
        memory.reembed(Counting())
    with Memory(place, embedder=Counting()) as memory:
        assert FIRST[7] in memory.search(FIRST[7])[0].text
        assert memory.doctor().problems == []


def test_a_reader_that_may_not_write_uses_it(place, saved, monkeypatch):
    expected = results(place)
    before = {file: file.read_bytes() for file in saved.rglob("*.*")}
    monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK)
    monkeypatch.setattr(
        passages, "catalog_rows", lambda tx, scope, *_: pytest.fail("read") if scope == "shared" else []
    )
    assert results(place) == expected
    assert {file: file.read_bytes() for file in saved.rglob("*.*")} == before
