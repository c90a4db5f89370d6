import json
import random
import shutil
import subprocess
import sys
import threading

import pytest

from benchmarks.faults.entries import PASSAGE_SIZE, HashEmbedder, new_words, text_of
from benchmarks.scale.recall import NOTES, lopsided
from memory_rag import Memory
from memory_rag.maintenance import drafting
from memory_rag.memory import backend_of
from memory_rag.retrieval import bm25, nearest
from memory_rag.store.indexes import chroma, keyword_index, sketch
from memory_rag.store.indexes.arrays import NO_ROWS
from memory_rag.store.indexes.index_folder import _checksum_of
from memory_rag.store.indexes.vector_index import VectorIndex

WORDS = new_words(random.Random(0), 4_200)


@pytest.fixture(autouse=True)
def _no_scope_is_small(monkeypatch):
    monkeypatch.setattr(nearest, "SMALL", 0)


@pytest.fixture
def large(tmp_path):
    with Memory(tmp_path, embedder=HashEmbedder(), passage_size=PASSAGE_SIZE) as memory:
        memory.add(text_of(*WORDS), source="many")
        yield memory


def cut_short(folder):
    """As a kill in the middle of a write leaves an index."""
    fields = json.loads((folder / "state.json").read_text()) | {"dirty": True}
    del fields["checksum"]
    (folder / "state.json").write_text(json.dumps(fields | {"checksum": _checksum_of(fields)}))


@pytest.mark.parametrize("with_chroma", [True, False])
def test_distinct_notes_are_found_among_thousands_that_are_alike(memory, monkeypatch, with_chroma):
    monkeypatch.setattr(VectorIndex, "is_ready", lambda _: with_chroma)
    lopsided(memory, random.Random(0), 2_400)
    for source, (_, *questions) in NOTES.items():
        assert [memory.search(one, mode="vector")[0].source for one in questions] == [source] * len(questions)
    assert memory.doctor().recall >= 0.95


def test_chroma_is_loaded_in_the_background_once_a_process_keeps_searching(large, tmp_path, monkeypatch):
    large.close()
    ask, threads, go_on = chroma.nearest, [], threading.Event()
    monkeypatch.setattr(
        chroma, "nearest", lambda *given: (go_on.wait(30), threads.append(threading.current_thread()), ask(*given))[2]
    )
    with Memory(tmp_path, embedder=HashEmbedder()) as memory:
        assert all(word in memory.search(word, mode="vector")[0].text for word in WORDS[:20])
        assert threads == []
        go_on.set()
        backend_of(memory).store.embedded._opening.result()
        assert WORDS[20] in memory.search(WORDS[20], mode="vector")[0].text
    assert [one is threading.current_thread() for one in threads] == [False, True]


@pytest.mark.parametrize(
    ("setting", "searches"), [("", 20), ("nearest.SMALL = 0", 3), ("nearest.SMALL = vector_index._MOST_BYTES = 0", 20)]
)
def test_a_small_store_a_few_searches_or_a_huge_store_do_not_import_chroma(large, tmp_path, setting, searches):
    program = f"""
import sys
from benchmarks.faults.entries import HashEmbedder
from memory_rag import Memory
from memory_rag.retrieval import nearest
from memory_rag.store.indexes import vector_index
{setting}
with Memory(sys.argv[1], embedder=HashEmbedder()) as memory:
    print(all(word in memory.search(word, mode="vector")[0].text for word in {WORDS[:searches]}))
print("chromadb" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", program, tmp_path]).split() == [b"True", b"False"]


def test_doctor_notices_when_vector_search_misses(large, monkeypatch):
    assert large.doctor().recall > 0.9
    search = nearest._from_chroma
    monkeypatch.setattr(nearest, "_from_sketch", lambda *arguments: NO_ROWS)
    monkeypatch.setattr(nearest, "_from_chroma", lambda *arguments: search(*arguments)[5:])
    assert "of the closest passages" in large.doctor().problems[0]


def test_vectors_that_are_not_held_in_memory_are_read_from_the_ledger(large, tmp_path, monkeypatch):
    shutil.rmtree(tmp_path / "indexes" / "vector-shared")
    monkeypatch.setattr(sketch, "_WHOLE_BYTES", 10_000)
    assert all(word in large.search(word, mode="vector")[0].text for word in WORDS[::400])


def test_after_a_kill_a_small_write_does_not_pay_for_the_rebuild(large, tmp_path, monkeypatch):
    cut_short(tmp_path / "indexes" / "vector-shared")
    apply, sizes = chroma.apply, []
    monkeypatch.setattr(chroma, "apply", lambda *given: (sizes.append(len(given[1].added)), apply(*given)))
    for word in new_words(random.Random(1), 70):
        large.add(text_of(word), source=word)
        assert word in large.search(word, mode="vector")[0].text
    assert 0 < sum(sizes) <= 1_024
    assert large.doctor().problems == []


def test_a_keyword_index_whose_commit_landed_unacknowledged_is_kept(large, tmp_path):
    folder, more = tmp_path / "indexes" / "keyword-shared", new_words(random.Random(1), 300)
    before = (folder / "state.json").read_bytes()
    large.add(text_of(*more), source="more")
    expected = large.search(more[0], mode="keyword")
    (folder / "state.json").write_bytes(before)
    cut_short(folder)
    for mend in (False, True):
        with Memory(tmp_path, embedder=HashEmbedder()) as memory:
            assert not mend or memory.doctor().problems == []
            assert memory.search(more[0], mode="keyword") == expected
    assert json.loads((folder / "state.json").read_text())["directory"] == json.loads(before)["directory"]


def test_common_words_still_count_for_the_rows_that_rare_ones_find(notes, monkeypatch):
    for number in range(40):
        text = f"Kettle {number} {'is red' if number == 7 else 'boils'} {'zinc' if number < 9 else 'iron'}."
        notes.add(text, source=f"{number}")
        notes.add(f"A red lid, number {number}.", source=f"lid {number}")
    expected = notes.search("red zinc kettle")
    monkeypatch.setattr(bm25, "_LEADING", 10)
    monkeypatch.setattr(bm25, "_ENOUGH", 5)
    assert notes.search("red zinc kettle") == expected
    assert expected[0].source == "7"


def test_the_list_of_common_terms_changes_no_result(tmp_path, monkeypatch):
    def filled(store):
        with Memory(store, embedder=None) as memory:
            for name, count in (("a", 300), ("b", 300), ("a", 280), ("c", 260), ("d", 5)):
                memory.add(
                    "".join(f"# {name}{n}\n\n{'owl ' * (n % 3)}bat w{n % 7}x\n\n" for n in range(count)), source=name
                )
        with Memory(store) as memory:
            return memory.search("owl w3x bat", k=900), memory.doctor().problems

    plain = filled(tmp_path / "plain")
    for name, value in {"_LARGE": 1, "_COMMON": 50, "_SHARE": 1}.items():
        monkeypatch.setattr(keyword_index, name, value)
    assert filled(tmp_path / "listed") == plain
    assert [len(list((tmp_path / name).rglob("common-*"))) for name in ("plain", "listed")] == [0, 2]


def test_compaction_builds_a_large_vector_index_in_another_process(place, monkeypatch):
    with Memory(place, embedder=HashEmbedder(), passage_size=PASSAGE_SIZE) as memory:
        words = new_words(random.Random(0), 300)
        memory.add(text_of(*words), source="kept")
        memory.add("Gone.", source="gone")
        memory.forget(source="gone")
        monkeypatch.setattr(drafting, "_WORTH_A_PROCESS", 1)
        monkeypatch.setattr(chroma, "apply", lambda *_: pytest.fail("Chroma was written in this process"))
        memory.compact()
        assert (backend_of(memory).store.embedded.state().added, memory.doctor().problems) == (300, [])
