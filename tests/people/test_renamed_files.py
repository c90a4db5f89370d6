"""Forgetting a file reaches the answers that drew on it, whatever a sync has made of its name meanwhile."""

import pytest

from memory_rag import Agent, Memory
from memory_rag.answer.turn import quoted_turn
from memory_rag.memory import backend_of
from memory_rag.people.reach import REDACTED
from memory_rag.testing import ScriptedModel
from tests.compatibility.released import restore

QUESTION, SAID = "What is the parrot called?", "The parrot is called Zyxqwvt."
TEXT = f"{SAID}\n\nIt eats seeds and sleeps at noon.\n\nA neighbour feeds it in August.\n"


@pytest.fixture(params=["quoted", "written"])
def chat(request, notes, folder):
    """Its last message is an answer from docs/pets/bird.txt."""
    (folder / "pets").mkdir()
    (folder / "pets/bird.txt").write_text(TEXT)
    (folder / "owls.txt").write_text("Owls hoot.")
    notes.ingest(folder)
    chat = notes.conversation("chat", user="dana")
    if request.param == "quoted":
        quoted_turn(backend_of(notes), chat, QUESTION, user="dana", groups=[], max_tokens=500)
    else:
        Agent("scripted", client=ScriptedModel(f"{SAID} [1]").client, memory=notes, conversation=chat).run(QUESTION)
    assert SAID in chat.last.text
    return chat


def sync(memory, folder, files):
    for name, text in files.items():
        (folder / name).unlink() if text is None else (folder / name).write_text(text)
    memory.ingest(folder)


@pytest.mark.parametrize(("text", "standing"), [(TEXT, "intact"), (TEXT.replace("August", "July"), "changed")])
def test_a_citation_follows_a_renamed_file(notes, folder, chat, text, standing):
    sync(notes, folder, {"pets/bird.txt": None, "parrot.txt": text, "bats.txt": "Bats squeak."})
    (citation,) = chat.last.citations
    assert (citation.source, notes.check(citation, user="dana")) == ("docs/parrot.txt", standing)
    assert notes.forget(source="docs/bats.txt").changed == 0


def test_a_new_file_that_shares_a_line_is_no_rename(notes, folder, chat):
    sync(notes, folder, {"pets/bird.txt": None, "cat.txt": "A neighbour feeds it in August."})
    assert chat.last.citations[0].source == "docs/pets/bird.txt"
    for name in ("docs/cat.txt", "docs/pet", "docs/pets/bird"):
        assert notes.forget(source=name).changed == 0
    assert notes.forget(source="docs/pets/bird.txt", user="omar").changed == 0


GONE = {"pets/bird.txt": None}
HISTORIES = {
    "renamed": ([GONE | {"new.txt": TEXT}], "docs/new.txt"),
    "renamed and edited": ([GONE | {"new.txt": f"{TEXT}It is green."}], "docs/new.txt"),
    "renamed, then rewritten": ([GONE | {"new.txt": TEXT}, {"new.txt": "It has flown."}], "docs/new.txt"),
    "renamed twice": ([GONE | {"b.txt": TEXT}, {"b.txt": None, "new.txt": TEXT}], "docs/new.txt"),
    "renamed, then deleted": ([GONE | {"new.txt": TEXT}, {"new.txt": None}], "docs/new.txt"),
    "copied, then deleted": ([{"new.txt": TEXT}, GONE], "docs/new.txt"),
    "back under another name": ([GONE, {"new.txt": TEXT}], "docs/new.txt"),
    "back under its own name": ([GONE, {"pets/bird.txt": "It has flown."}], "docs/pets/bird.txt"),
    "deleted": ([GONE], "docs/pets/bird.txt"),
    "deleted from a subfolder": ([GONE], "docs/pets/"),
    "deleted from a folder": ([GONE], "docs"),
}


@pytest.mark.parametrize(("syncs", "name"), HISTORIES.values(), ids=HISTORIES)
def test_forgetting_a_file_erases_its_words_from_answers(notes, folder, chat, tmp_path, syncs, name):
    for files in syncs:
        sync(notes, folder, files)
    notes.export(tmp_path / "all.jsonl")
    with Memory(embedder=None) as copy:
        copy.import_(tmp_path / "all.jsonl")
        for memory in (notes, copy):
            assert memory.forget(source=name).changed == 1
            assert memory.conversation("chat", user="dana").last.text == REDACTED
            assert not memory.forget(source=name)


def test_an_answer_that_outlasted_its_file_can_itself_be_forgotten(notes, folder, chat):
    sync(notes, folder, GONE)
    assert notes.forget(user="dana").messages == 2
    assert not notes.forget(source="docs/pets/bird.txt")


@pytest.mark.parametrize("name", ["rota.txt", "renamed.txt"])
def test_an_answer_that_lost_its_link_in_format_4_is_reached(place, name):
    unlink = "DELETE FROM derived WHERE part_id IN (SELECT id FROM parts WHERE withheld = 1)"
    restore(4, place, unlink, "UPDATE sources SET name = 'renamed.txt' WHERE name = 'rota.txt'")  # As a sync left it.
    with Memory(place) as memory:
        assert "Eli waters" in memory.conversation("rota", user="eli").last.text
        memory.forget(user="eli", source=name)
        assert memory.conversation("rota", user="eli").last.text == REDACTED
