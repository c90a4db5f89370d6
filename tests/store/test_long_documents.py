"""A long document is stored in pieces, which nothing outside the ledger may notice."""

import random

import pytest

from memory_rag import Citation, Memory
from memory_rag.memory import backend_of
from memory_rag.store.ledger import pieces
from tests.embedders import Counting

LINES = [
    f"Entry {n} of the harbour log: crate w{n}x went to pier {n % 7}, {'and so on ' * (n % 9)}fine."
    for n in range(4_000)
]
TEXT = "\n\n".join(LINES)


def passage_ids(memory):
    with backend_of(memory).store.ledger.read() as tx:
        return {number for (number,) in tx.rows("SELECT id FROM passages")}


def seen(memory, words):
    found = [hit for word in words for hit in [*memory.search(word, k=1), *memory.context(word).hits[:1]]]
    return [(hit.text, hit.location) for hit in found]


def test_a_small_edit_keeps_nearly_every_passage(notes):
    notes.add(TEXT, source="log")
    before = passage_ids(notes)
    notes.add(TEXT.replace("w20x went", "w20x was sent at once"), source="log")
    assert 0 < len(before - passage_ids(notes)) <= pieces.MOST < len(before) / 2


def test_after_any_edits_it_reads_as_if_stored_whole(notes, monkeypatch):
    draw, lines = random.Random(0), list(LINES)
    for round_ in range(6):
        at = draw.choice([0, draw.randrange(len(lines)), len(lines) - 1])
        lines[at : at + draw.choice([0, 1, 400])] = [f"New line n{round_}x."] * draw.choice([0, 1, 3])
        text, words = "\n\n".join(lines), [f"n{round_}x", *(f"w{draw.randrange(4_000)}x" for _ in range(12))]
        words += [line.split()[6] for line in lines[max(at - 9, 0) : at + 9] if "crate" in line]
        notes.add(text, source="log")
        with monkeypatch.context() as patch, Memory(embedder=None) as whole:
            patch.setattr(pieces, "LONG", 10**9)
            whole.add(text, source="log")
            assert notes.read("log") == text
            assert seen(notes, words) == seen(whole, words)


@pytest.mark.parametrize("added", [5, 3_000])
def test_a_citation_follows_its_text_however_far_it_moves(notes, added):
    notes.add(TEXT, source="log")
    citation = Citation.of(notes.search("w3000x")[0])
    longer = "".join(
        f"# Foreword {n}\n\nIt is put in front of all the entries, and moves them.\n\n" for n in range(added)
    )
    notes.add(longer + TEXT, source="log")
    assert notes.check(citation) == "intact"
    notes.add(longer + TEXT.replace("w3000x", "w3000y"), source="log")
    assert notes.check(citation) == "changed"


def test_new_metadata_and_a_new_time_hold_for_all_of_it(notes):
    notes.add(TEXT, source="log", metadata={"year": 1})
    assert notes.search("w3000x", where={"year": 1})
    notes.add(TEXT, source="log", metadata={"year": 2}, time="2020-01-01")
    assert not notes.search("w3000x", where={"year": 1})
    assert notes.search("w3000x", where={"year": 2}, until="2021-01-01")
    notes.add(TEXT + "\n\nMore.", source="log", metadata={"year": 2})
    assert not notes.search("w3000x", until="2021-01-01")


def test_it_is_exported_imported_shortened_and_forgotten(place, tmp_path):
    with Memory(place, embedder=Counting()) as memory, Memory(embedder=(embedder := Counting())) as copy:
        memory.add(TEXT, source="log")
        memory.add(edited := TEXT.replace("w20x went", "w20x flew"), source="log")
        memory.export(tmp_path / "export.jsonl")
        embedder.broken = True
        copy.import_(tmp_path / "export.jsonl")
        assert (copy.read("log"), copy.status()) == (edited, memory.status())
        memory.add("Short now.", source="log")
        assert (memory.read("log"), memory.status().passages) == ("Short now.", 1)
        memory.add(TEXT, source="log")
        assert memory.forget(source="log").documents == 1
        assert (memory.status().passages, memory.doctor().problems) == (0, [])


def test_why_finds_a_phrase_and_a_name_among_many_passages(notes):
    notes.add(
        "".join(f"# Part {n}\n\nCrate w{n}x went to the pier.\n\n" for n in range(2_500)), source="logs/Harbour_log.md"
    )
    assert notes.why("w77x", "crate W77X went").stage == "found"
    assert notes.why("w77x", "harbour_log.md").stage == "found"
    assert notes.why("w77x", "w77x went", kinds=["fact"]).stage == "filtered_out"
    assert notes.why("w77x", "w77x stayed").stage == "never_stored"
