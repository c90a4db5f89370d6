"""What a caller may hand to the store, and what happens just past that."""

from functools import reduce

import pytest

from benchmarks.faults.entries import HashEmbedder
from memory_rag import InputError, Memory, checks

ODD = "kettle a\0b \ud800 c\udfff"
MENDED = "kettle a\ufffdb \ufffd c\ufffd"


@pytest.fixture
def memory(place):
    with Memory(place, embedder=HashEmbedder()) as opened:
        yield opened


def nested(depth):
    return reduce(lambda inner, _: {"a": inner}, range(depth), 1)


PAST_A_LIMIT = {
    "document": lambda m: m.add("x" * (checks.MAX_DOCUMENT_CHARS + 1), source="big"),
    "message": lambda m: m.conversation("s").add("user", "x" * (checks.MAX_MESSAGE_CHARS + 1)),
    "fact": lambda m: m.remember("x" * (checks.MAX_FACT_CHARS + 1)),
    "query": lambda m: m.search("x" * (checks.MAX_QUERY_CHARS + 1)),
    "context query": lambda m: m.context("x" * (checks.MAX_QUERY_CHARS + 1)),
    "source": lambda m: m.add("Text.", source="x" * (checks.MAX_NAME_CHARS + 1)),
    "wide source": lambda m: m.add("Text.", source="茶" * (checks.MAX_NAME_BYTES // 3 + 1)),
    "session": lambda m: m.conversation("x" * (checks.MAX_NAME_CHARS + 1)),
    "user": lambda m: m.remember("Text.", user="x" * (checks.MAX_USER_CHARS + 1)),
    "metadata": lambda m: m.add("Text.", source="a", metadata={"a": "x" * checks.MAX_METADATA_BYTES}),
    "message metadata": lambda m: m.conversation("s").add("user", "Hi", metadata={"a": "é" * 40_000}),
    "nesting": lambda m: m.add("Text.", source="a", metadata=nested(5_000)),
}


@pytest.mark.parametrize("what", PAST_A_LIMIT)
def test_past_a_limit_the_refusal_names_it_and_nothing_is_stored(memory, what):
    with pytest.raises(InputError, match=r"limit is [\d,]+|more than \d+ levels") as raised:
        PAST_A_LIMIT[what](memory)
    assert len(str(raised.value)) < 200
    assert memory.status().passages == 0


def test_the_longest_names_fit_in_the_widest_characters(memory):
    name, user = (
        "".join(chr(0x20000 + at * 7_919 % 40_000) for at in range(size))
        for size in (checks.MAX_NAME_BYTES // 4, checks.MAX_USER_CHARS)
    )
    memory.add("A kettle.", source=name, user=user)
    memory.conversation(name, user=user).add("user", "My kettle.")
    memory.remember("Has a kettle.", key=name, user=user)
    assert [hit.source for hit in memory.search("kettle", user=user)] == [name] * 3


def test_input_at_the_limits_is_taken(memory):
    metadata = nested(checks.MAX_METADATA_DEPTH) | {"b": "x" * (checks.MAX_METADATA_BYTES - 1_000)}
    memory.add("A kettle.", source="note", metadata=metadata)
    memory.remember("y " * (checks.MAX_FACT_CHARS // 2))
    memory.conversation("s").add("system", "z" * checks.MAX_MESSAGE_CHARS)
    query = " ".join(["kettle", *(f"w{number}" for number in range(20_000))])[: checks.MAX_QUERY_CHARS]
    assert memory.search(query, mode="keyword")[0].metadata == metadata
    assert len(memory.conversation("s").last.text) == checks.MAX_MESSAGE_CHARS


@pytest.mark.parametrize("value", [float("nan"), b"bytes", {1: "a"}, 10**5_000], ids=["nan", "bytes", "key", "huge"])
def test_metadata_that_json_cannot_carry_is_refused(memory, value):
    with pytest.raises(InputError, match="metadata"):
        memory.add("Text.", source="note", metadata={"a": value})


def test_nuls_and_lone_surrogates_in_text_become_replacement_characters(memory, tmp_path):
    memory.add(ODD, source="note", metadata={ODD: ODD})
    memory.conversation("s").add("user", ODD, metadata={ODD: ODD})
    memory.remember(ODD)
    assert [hit.text for hit in memory.search(ODD)] == [MENDED] * 3
    assert [hit.metadata for hit in memory.search(ODD, where={MENDED: MENDED})] == [{MENDED: MENDED}] * 2
    assert memory.export(tmp_path / "all.jsonl").messages == 1


@pytest.mark.parametrize("name", ["a\0b", "a\ud800"], ids=["nul", "surrogate"])
def test_nuls_and_lone_surrogates_in_names_are_refused_so_that_two_never_become_one(memory, name):
    for call in (
        lambda: memory.add("Text.", source=name),
        lambda: memory.search("text", user=name),
        lambda: memory.conversation(name),
        lambda: memory.remember("Text.", key=name),
        lambda: memory.forget(session=name),
    ):
        with pytest.raises(InputError, match="NUL or a lone surrogate"):
            call()
