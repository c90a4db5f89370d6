"""A search sees the store as it was at one moment, whatever is written and searched meanwhile."""

import random
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from benchmarks.faults.entries import PASSAGE_SIZE, HashEmbedder, new_words, text_of
from memory_rag import Memory
from memory_rag.memory import backend_of
from memory_rag.retrieval import nearest, search
from memory_rag.store.indexes.catalog import Catalog
from memory_rag.store.scopes import SHARED
from memory_rag.store.store import Store

WORD, *OTHERS = new_words(random.Random(0), 200)
MOMENTS = {
    "before its catalog": (Store, "_sweep_if_due"),
    "before its keyword index": (Store, "_snapshot"),
    "before its candidates": (search, "gather"),
}


def test_a_slow_search_holds_neither_searches_nor_writes(notes, monkeypatch):
    notes.add("Owls hoot.", source="owls")
    inside, released = threading.Event(), threading.Event()

    def slowly(ranking):
        if not inside.is_set():
            inside.set()
            assert released.wait(30)
        return ranking

    monkeypatch.setattr(search, "STEPS", [slowly])
    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(notes.context, "owls")
        assert inside.wait(30)
        notes.add("Owls sleep.", source="owls")
        assert [hit.text for hit in notes.search("owls")] == ["Owls sleep."]
        released.set()
        assert [hit.text for hit in slow.result().hits] == ["Owls hoot."]


def test_searches_beside_edits_and_removals_see_whole_versions(place):
    def read(_):
        for _ in range(60):
            texts = {hit.text for hit in memory.context("crate", user="dana").hits if hit.kind == "document"}
            assert len({text.split()[-1] for text in texts}) == 1

    with Memory(place, embedder=HashEmbedder()) as memory, ThreadPoolExecutor(4) as pool:
        memory.add("# A\n\ncrate 0", source="note")
        reading, version = [pool.submit(read, number) for number in range(4)], 0
        while not all(one.done() for one in reading):
            version += 1
            memory.add("".join(f"# {name}\n\ncrate {version}\n\n" for name in "ABC"), source="note")
            said = memory.conversation("chat", user="dana").add("user", f"My crate {version}")
            assert version % 2 or memory.forget(user="dana", message=said.id)
        assert [one.result() for one in reading] == [None] * 4


@pytest.mark.parametrize("moment", MOMENTS)
@pytest.mark.parametrize("indexed", [False, True], ids=["unindexed", "indexed"])
@pytest.mark.parametrize("options", [{"mode": "keyword"}, {"mode": "vector"}, {"where": {"is": "note"}}], ids=str)
def test_a_search_that_an_edit_overtakes_finds_one_version(place, monkeypatch, moment, indexed, options):
    def write(version):
        memory.add(f"{version} {WORD}", source="note", metadata={"is": "note"})
        store = backend_of(memory).store
        store.follow(store.indexes(SHARED), due_only=not indexed)

    def overtaken(*arguments):
        setattr(*MOMENTS[moment], go_on)
        write("New")
        assert moment == "before its keyword index" or found() == [f"New {WORD}"]
        return go_on(*arguments)

    def found():
        return [hit.text for hit in memory.search(WORD, **options) if hit.source == "note"]

    go_on = getattr(*MOMENTS[moment])
    monkeypatch.setattr(nearest, "NARROW", 10 if indexed else 1_000)
    monkeypatch.setattr(nearest, "SMALL", 0)
    for name in ("_BESIDE_CHROMA", "_IN_DOUBT", "_ALONE"):
        monkeypatch.setattr(nearest, name, (5, 5))
    with Memory(place, embedder=HashEmbedder(), passage_size=PASSAGE_SIZE) as memory:
        memory.add(text_of(*OTHERS), source="others")
        write("Old")
        monkeypatch.setattr(*MOMENTS[moment], overtaken)
        assert found() in ([f"Old {WORD}"], [f"New {WORD}"])


def test_a_search_ends_when_the_ledger_has_gone_back_behind_its_open_index(tmp_path):
    with Memory(tmp_path, embedder=None) as memory, closing(sqlite3.connect(":memory:")) as backup:
        store = backend_of(memory).store
        memory.add("crate 1", source="note")
        with store.ledger.read() as tx:
            tx.connection.backup(backup)
        memory.add("crate 2", source="note")
        store.follow(store.indexes(SHARED))
        store.keywords(SHARED).snapshot()
        with closing(sqlite3.connect(tmp_path / "ledger.sqlite3")) as ledger:
            backup.backup(ledger)
        assert [hit.text for hit in memory.search("crate")] == ["crate 1"]


def test_a_catalog_that_another_search_takes_away_is_read_once(notes, monkeypatch):
    def taken_away(catalog):
        for followed in (store._shared, *store._private.values()):
            if followed.catalog is catalog and not followed.lock._is_owned():
                followed.catalog = None
        return True

    store = backend_of(notes).store
    notes.add("Owls hoot.", source="owls")
    notes.add("Owls sleep.", source="mine", user="dana")
    monkeypatch.setattr(Catalog, "__bool__", taken_away, raising=False)
    assert [len(notes.search("owls", user=user)) for user in ("dana", "dana", "lee")] == [2, 2, 1]
    notes.search("owls", user="dana")
    notes.forget(user="lee")
    assert len(notes.search("owls", user="dana")) == 2
