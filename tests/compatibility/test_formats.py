"""What a released version stored opens whole. The files under formats/ never change."""

from datetime import UTC, datetime

import pytest

from memory_rag import Conversation, Memory
from memory_rag.ingest import library
from memory_rag.memory import backend_of
from memory_rag.people import sessions
from memory_rag.people.reach import REDACTED
from memory_rag.store.ledger import schema
from tests.compatibility.released import FORMATS, restore
from tests.compatibility.sample import FILES, FORGOTTEN, LONG, UPLOAD, write_files


@pytest.fixture(params=sorted(FORMATS.iterdir()), ids=lambda path: path.name)
def released(request):
    return request.param


def check_conversation(chat):
    said, call, result, _, answer = chat.messages
    assert (said.text, said.name, said.metadata) == ("I keep bees.", "Dana", {"channel": "web"})
    assert (said.time, said.media[0].data) == (datetime(2023, 5, 8, 8, tzinfo=UTC), b"\x89PNG")
    assert (call.tool_calls[0].name, result.tool_call_id, result.text) == ("hives", "c1", "3")
    assert said.turn == result.turn != answer.turn
    assert (answer.text, answer.citations[0].source) == ("At 17 [1].", "notes/hours.md")
    assert chat.summary == "Dana is a beekeeper."


def check_store(memory, tmp_path, released):
    pinned = [(fact.text, fact.pinned, fact.expires.year) for fact in memory.facts(group="ops")]
    assert pinned == ([] if released.name == "1" else [("Deploy on Mondays.", True, 2999)])
    if int(released.name) >= 3:
        assert memory.read("log", groups=["ops"]) == LONG
        assert memory.search("p59x", groups=["ops"], mode="keyword")[0].location.lines == (60, 60)
    if int(released.name) >= 4:
        memory.conversation("gone", user="dana").extend([FORGOTTEN])
        assert "gone" not in memory.conversations(user="dana")
        store = backend_of(memory).store
        assert library.original(store, "user:eli", "rota.txt").data == UPLOAD
        assert sessions.title_of(store, "eli", "rota") == "Plants"
        assert "Eli waters" in memory.conversation("rota", user="eli").last.text
    if int(released.name) >= 5:
        assert "on Fridays" in memory.conversation("bins", user="eli").last.text
        assert memory.forget(user="eli", source="chores/bins.txt").changed == 1
        assert memory.conversation("bins", user="eli").last.text == REDACTED
    assert (memory.status().waiting, memory.doctor().problems) == (0, [])
    assert memory.sources(user="omar") == ["gate", "notes/hours.md", "notes/parts.csv"]
    assert memory.read("notes/hours.md") == FILES["hours.md"]
    (hit,) = memory.search("opening times", k=1, mode="vector", where={"team": "ops"})
    assert (hit.location.heading, hit.location.lines) == ("Hours", (1, 3))
    assert "litre" in memory.search("茶壶", mode="keyword")[0].text
    assert [bool(memory.search("5521", mode="keyword", user=user)) for user in ("omar", "dana")] == [True, False]

    chat = memory.conversation("support", user="dana")
    check_conversation(chat)
    assert memory.check(chat.last.citations[0], user="dana") == "intact"
    assert memory.conversation("quiet").last.text == "Off the record."
    assert memory.search("record", mode="keyword") == []

    assert "I keep bees." in memory.profile(user="dana").text
    lyon, porto, bees = memory.facts(user="dana", history=True)
    assert (lyon.superseded_at, porto.key, porto.superseded_at, bees.topics) == (porto.time, "home", None, ("hobby",))
    assert memory.forget(user="dana", session="support").facts == 1

    write_files(tmp_path / "notes")
    report = memory.ingest(tmp_path / "notes")
    assert (report.added, report.removed, len(report.skipped)) == ([], [], 1)


def test_every_format_has_its_sample():
    assert {path.name for path in FORMATS.iterdir()} == {str(number + 1) for number in range(len(schema.MIGRATIONS))}


def test_a_store_opens(released, place, tmp_path):
    restore(released.name, place)
    with Memory(place) as memory:
        check_store(memory, tmp_path, released)


def test_an_export_imports(released, memory, tmp_path):
    memory.import_(released / "export.jsonl")
    check_store(memory, tmp_path, released)


@pytest.mark.parametrize("name", ["conversation.json", "conversation.yaml"])
def test_a_saved_conversation_loads(released, name):
    chat = Conversation()
    chat.load(released / name)
    check_conversation(chat)
