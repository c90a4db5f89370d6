"""Erasure is proved on the bytes of the store's folder, not by asking the store."""

import numpy as np
import pytest
import tantivy

from memory_rag import Citation, Memory, Message
from tests.embedders import Counting

SECRET = "zyxqwvt"
TEXT = f"The password is {SECRET}."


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
    return lambda: memory.forget(user="dana", containing=SECRET.upper(), compact=True)


def a_session(memory):
    memory.conversation(SECRET).add("user", TEXT)
    return lambda: (memory.forget(session=SECRET), memory.compact())


def a_fact(memory):
    fact = memory.remember(TEXT, user="dana")
    return lambda: memory.forget(user="dana", fact=fact.id, compact=True)


def a_cited_document(memory):
    memory.add(TEXT, source="vault")
    memory.conversation("chat").extend([Message("assistant", TEXT, citations=[Citation.of(memory.search(SECRET)[0])])])
    return lambda: memory.forget(source="vault", compact=True)


def an_earlier_version(memory):
    memory.add(TEXT, source="vault")
    return lambda: (memory.add("It has changed.", source="vault"), memory.compact())


@pytest.mark.parametrize(
    "store_secret", [a_user, a_group, a_phrase_in_a_profile, a_session, a_fact, a_cited_document, an_earlier_version]
)
def test_no_text_term_or_vector_is_left_after_compact(tmp_path, store_secret):
    filler = "".join(f"# h{n}\n\nowl w{n}\n\n" for n in range(2_100))
    with Memory(tmp_path, embedder=Counting()) as memory:
        erase = store_secret(memory)
        for user in (None, "eli"):  # Enough to write both indexes, and for Chroma to flush.
            memory.add(filler, source="filler", user=user)
        with Memory(tmp_path, embedder=Counting()) as other:
            assert traces(tmp_path) == {"text", "term", "vector"}
            erase()
            assert traces(tmp_path) == set()
            assert other.search("h7 h7 w7", user="eli", mode="vector")[0].text.endswith("w7")
    assert traces(tmp_path) == set()
