"""Erasure is proved on the bytes of the store's folder, not by asking the store."""

import os
import random
import shutil
import sqlite3
import threading
from contextlib import closing

import numpy as np
import pytest
import tantivy

from benchmarks.faults.audit import asking_chroma
from benchmarks.faults.tally import Tally
from memory_rag import Citation, Memory, Message, Origin, StoreError
from memory_rag.maintenance import compaction, drafting
from memory_rag.memory import backend_of
from memory_rag.store import locks
from memory_rag.store.ledger import epochs, gaps
from tests.embedders import Counting

SECRET = "zyxqwvt"
TEXT = f"The parrot is called {SECRET}."


def traces(store):
    data = b"".join(path.read_bytes() for path in store.rglob("*") if path.is_file())
    found = {"text"} if SECRET.encode() in data else set()
    # Chroma normalises a vector again, which changes its last bits, so compare each number's leading byte.
    vector = Counting().embed_query(TEXT)
    leading = (vector / np.linalg.norm(vector)).astype("<f4").tobytes()[3::4]
    if any(leading in data[shift::4] for shift in range(4)):
        found.add("vector")
    for meta in store.rglob("meta.json"):  # tantivy compresses its terms.
        if any(
            SECRET in term for term, _ in tantivy.Index.open(str(meta.parent)).searcher().terms_with_prefix("terms", "")
        ):
            found.add("term")
    return found


def a_user(memory):
    memory.conversation("chat", user="dana").add("user", TEXT, metadata={"note": SECRET})
    memory.remember(TEXT, user="dana", key=SECRET)
    memory.add(TEXT, source=f"{SECRET}.txt", user="dana")
    return lambda: memory.forget(user="dana")


def a_group(memory):
    memory.remember(TEXT, group=SECRET, key=SECRET)
    memory.add(TEXT, source=f"{SECRET}.txt", group=SECRET)
    return lambda: memory.forget(group=SECRET)


def a_phrase_in_a_profile(memory):
    memory.conversation("chat", user="dana").add("user", f"I live in Lyon. {TEXT}")
    memory.remember(TEXT, user="dana")
    assert SECRET in memory.profile(user="dana").text
    return lambda: memory.forget(user="dana", containing=SECRET.upper())


def a_session(memory):
    memory.conversation(SECRET).add("user", TEXT)
    return lambda: memory.forget(session=SECRET)


def a_fact(memory):
    said = memory.conversation("chat", user="dana").add("user", TEXT)
    fact = memory.remember(TEXT, user="dana", origin=Origin(session="chat", message=said.id))
    return lambda: memory.forget(user="dana", fact=fact.id)


def a_cited_document(memory):
    memory.add(TEXT, source="vault")
    memory.conversation("chat", user="omar").extend(
        [Message("assistant", TEXT, citations=[Citation.of(memory.search(SECRET)[0])])]
    )
    return lambda: memory.forget(source="vault")


def an_earlier_version(memory):
    memory.add(TEXT, source="vault")
    return lambda: (memory.add("It has changed.", source="vault"), memory.compact())


@pytest.mark.parametrize(
    "store_secret", [a_user, a_group, a_phrase_in_a_profile, a_session, a_fact, a_cited_document, an_earlier_version]
)
def test_no_text_term_or_vector_is_left_when_the_call_returns(tmp_path, store_secret):
    filler = "".join(f"# h{n}\n\nowl w{n}\n\n" for n in range(2_100))
    with Memory(tmp_path, embedder=Counting()) as memory:
        erase = store_secret(memory)
        for owner in ({}, {"user": "eli"}):  # Enough to write both indexes, and for Chroma to flush.
            memory.add(filler, source="filler", **owner)
        memory.doctor(repair=True)  # The small scopes get their indexes too.
        with Memory(tmp_path, embedder=Counting()) as other:
            assert traces(tmp_path) == {"text", "term", "vector"}
            erase()
            assert traces(tmp_path) == set()
            assert other.search("h7 h7 w7", user="eli", mode="vector")[0].text.endswith("w7")
    assert traces(tmp_path) == set()


def stored_bytes(store):
    return b"".join(path.read_bytes() for path in store.rglob("*") if path.is_file())


def a_crowd(memory):
    draw = random.Random(1)
    for number in range(1_500):
        user = f"name{draw.randrange(60):02}x"
        memory.conversation(f"{user}-{draw.random()}", user=user).add(
            "user", f"{user} " * draw.randrange(1, 40) + str(number)
        )
    return draw.sample(memory.users(), 40)


def test_no_stale_copy_of_a_row_is_left_between_the_rows_of_others(tmp_path, monkeypatch):
    def left(store, users):
        with Memory(store) as memory:
            return [user for user in users if memory.forget(user=user) and user.encode() in stored_bytes(store)]

    with Memory(tmp_path / "store", embedder=None) as memory:
        users = a_crowd(memory)
    control = shutil.copytree(tmp_path / "store", tmp_path / "control")
    unmarked = shutil.copytree(tmp_path / "store", tmp_path / "unmarked")
    (unmarked / "ledger.gaps").unlink()  # As after a kill, or in a store of an earlier format.
    assert left(tmp_path / "store", users) == left(unmarked, users) == []
    with Memory(tmp_path / "store") as memory:
        assert (memory.doctor().problems, len(memory.users())) == ([], 20)
    monkeypatch.setattr(gaps.Gaps, "zero", lambda *arguments: None)
    assert left(control, users)


def test_erasing_a_user_leaves_the_indexes_of_others_as_they_are(tmp_path):
    with Memory(tmp_path, embedder=Counting()) as memory:
        for owner in ({}, {"group": "team"}, {"user": "dana"}):
            for word in ("owl", SECRET if "user" in owner else "bat"):
                memory.add("".join(f"# h{n}\n\n{word} w{n}\n\n" for n in range(300)), source="edited", **owner)
        before = {path: path.read_bytes() for path in tmp_path.glob("indexes/*/state.json")}
        tags = [epochs.tag(backend_of(memory).store.ledger.store_id, scope) for scope in ("group:team", "user:dana")]
        memory.forget(user="dana")
        after = {path: path.read_bytes() for path in tmp_path.glob("indexes/*/state.json")}
        assert (len(before), len(after)) == (4, 1 + len(set(map(epochs.bucket, tags))))
        assert after.items() <= before.items()
        assert traces(tmp_path) == set()


def test_searches_and_writes_go_on_while_compact_builds(tmp_path, monkeypatch):
    with Memory(tmp_path, embedder=Counting()) as memory, Memory(tmp_path, embedder=Counting()) as other:
        erase = an_earlier_version(memory)
        memory.add("".join(f"# h{n}\n\nowl w{n}\n\n" for n in range(2_100)), source="filler")
        head_start, found = drafting.head_start, []

        def meanwhile(store):
            head_start(store)
            other.add("Bats sleep by day.", source="bats")
            with asking_chroma(tally := Tally()):
                found.append((other.search("bats sleep")[0].source, tally.counts["by Chroma"]))

        monkeypatch.setattr(drafting, "head_start", meanwhile)
        erase()
        assert found == [("bats", 1)]
        assert (traces(tmp_path), memory.search("bats")[0].source, memory.doctor().problems) == (set(), "bats", [])


def test_a_replica_drops_its_index_of_an_erased_user(new_database, tmp_path, monkeypatch):
    url = new_database()
    with Memory(url, embedder=None) as one:
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "other"))
        with Memory(url) as other:
            other.add("".join(f"# h{n}\n\n{SECRET}\n\n" for n in range(300)), source="long", user="dana")
            assert "term" in traces(tmp_path / "other")
            one.forget(user="dana")
            other.search("anything", user="eli")
            assert traces(tmp_path / "other") == set()


@pytest.mark.parametrize("setting", ["auto_vacuum = FULL", "auto_vacuum = INCREMENTAL", "journal_mode = DELETE"])
def test_a_ledger_with_another_layout_is_erased_through_sqlite_alone(tmp_path, monkeypatch, setting):
    with Memory(tmp_path, embedder=None) as memory:
        users = a_crowd(memory)[:5]
    with closing(sqlite3.connect(tmp_path / "ledger.sqlite3", isolation_level=None)) as ledger:
        ledger.executescript(f"PRAGMA {setting}; VACUUM")
    monkeypatch.setattr(gaps.Gaps, "zero", lambda *arguments: pytest.fail("The file was written directly."))
    with Memory(tmp_path) as memory:
        assert [user for user in users if memory.forget(user=user) and user.encode() in stored_bytes(tmp_path)] == []
        memory.compact()
        assert (memory.doctor().problems, len(memory.users())) == ([], 55)


@pytest.mark.parametrize(("offset", "value", "pages"), [(20, 8, 0), (55, 3, 0), (16, 16, 0), (0, 0, 0), (20, 0, 1)])
def test_each_assumption_about_the_layout_is_checked(tmp_path, offset, value, pages):
    Memory(tmp_path, embedder=None).close()
    with (tmp_path / "ledger.sqlite3").open("r+b", buffering=0) as ledger:
        count = len(ledger.read()) // 8192
        assert gaps.has_expected_layout(ledger, 8192, count)
        ledger.seek(offset)
        ledger.write(bytes([value]))
        assert not gaps.has_expected_layout(ledger, 8192, count + pages)


@pytest.fixture
def large(tmp_path, monkeypatch):
    """A store whose shared indexes count as large, and hold the secret."""
    monkeypatch.setattr(compaction, "LARGE", 100)
    with Memory(tmp_path, embedder=Counting()) as memory:
        memory.add(TEXT, source="vault")
        memory.add("".join(f"# h{n}\n\nowl w{n}\n\n" for n in range(300)), source="filler")
        yield memory


def test_large_shared_indexes_are_rebuilt_with_no_further_call(large, tmp_path, monkeypatch):
    go_on = threading.Event()
    monkeypatch.setattr(drafting, "head_start", lambda store: go_on.wait(60))
    assert "rebuilt" in large.forget(source="vault").pending
    assert ("text" in traces(tmp_path), large.search(SECRET, mode="keyword")) == (False, [])
    go_on.set()
    large.close()
    assert traces(tmp_path) == set()


def test_forget_fails_if_large_indexes_cannot_be_written(large, tmp_path, monkeypatch):
    opened, indexes = locks._open, tmp_path / "indexes"

    def refuse(path):
        if path.parent == indexes:
            raise PermissionError(13, "Permission denied")
        return opened(path)

    with monkeypatch.context() as read_only:  # Root could write to a folder of any mode.
        read_only.setattr(os, "access", lambda path, mode: path != indexes)
        read_only.setattr(locks, "_open", refuse)
        with pytest.raises(StoreError, match=r"indexes.*Permission denied.*is on the disk"):
            large.forget(source="vault")
    large.compact()
    assert traces(tmp_path) == set()


def test_the_next_process_finishes_an_erasure_that_was_killed(large, tmp_path, monkeypatch):
    monkeypatch.setattr(compaction.Eraser, "_later", lambda self: None)
    large.forget(source="vault")
    large.close()
    assert "term" in traces(tmp_path)
    with Memory(tmp_path, embedder=Counting()) as memory:
        assert (traces(tmp_path), memory.search("w7")[0].source) == (set(), "filler")
