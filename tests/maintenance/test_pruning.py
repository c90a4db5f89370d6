import pytest

from memory_rag import Memory, Message, Origin
from memory_rag.maintenance import pruning
from memory_rag.maintenance.compaction import Eraser
from tests.people.test_erasure import traces


def fill(memory):
    memory.add("The shop closes at 17.", source="hours", user="dana", time="2020-01-01")
    memory.remember("Dana is a nurse.", user="dana", time="2020-01-01")
    for user in ("dana", "ben", None):
        old = [Message("user", f"Quillfeather {n}", time=f"2024-01-0{n}") for n in range(1, 6)]
        first, *_ = memory.conversation("old", user=user).extend(old)
        memory.remember("Knows Quillfeather.", user=user, origin=Origin(session="old", message=first.id))
        both = [Message("user", "Quillfeather", time="2024-12-31"), Message("user", "Marram", time="2025-01-01")]
        memory.conversation("both", user=user).extend(both)


def test_old_messages_go_with_what_was_drawn_from_them(notes, place, monkeypatch):
    monkeypatch.setattr(pruning, "_BATCH", 2)
    fill(notes)
    before, preview = notes.status(), notes.prune(until="2025-01-01", dry_run=True)
    assert notes.status() == before
    assert notes.prune(until="2025-01-01") == preview
    assert (preview.messages, preview.sessions, preview.facts, preview.documents) == (18, 3, 3, 0)
    assert [fact.text for fact in notes.facts(user="dana")] == ["Dana is a nurse."]
    assert notes.sources(user="dana") == ["hours"]
    assert [one.text for one in notes.conversation("both", user="ben").page()] == ["Marram"]
    assert not notes.search("Quillfeather", user="dana")
    assert not notes.prune(until="2025-01-01")


def test_one_user_is_pruned_alone(notes):
    fill(notes)
    assert notes.prune(until="2025-01-01", user="ben").messages == 6
    assert notes.search("Quillfeather", user="dana")
    assert notes.search("Quillfeather")


@pytest.mark.parametrize("after", [1, 3])
def test_a_run_that_was_cut_off_can_be_repeated(tmp_path, monkeypatch, after):
    erase, calls = Eraser._erase, []

    def cut_off(self, scope):
        calls.append(scope)
        if len(calls) == after:
            raise KeyboardInterrupt
        return erase(self, scope)

    with Memory(tmp_path, embedder=None) as memory:
        fill(memory)
        with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):  # noqa: PT012
            patched.setattr(Eraser, "_erase", cut_off)
            memory.prune(until="2025-01-01")
        memory.prune(until="2025-01-01")
        assert not traces(tmp_path)
        assert memory.status().messages == 3
