import json

import pytest

from memory_rag import Agent, InputError, Media, ToolCall
from memory_rag.testing import ScriptedModel


def fill(chat):
    chat.add("user", ["no\x85 \u2028 é 蜂\r\n", Media(media_type="image/png", data=b"\0\1")], metadata={"n": [1, None]})
    chat.add("assistant", tool_calls=[ToolCall(id="a", name="look", arguments="{}")])
    chat.add("tool", {"seen": "2024-05-03"}, tool_call_id="a")
    chat.add("assistant", "yes", name="Helper")


@pytest.mark.parametrize("name", ["chat.json", "chat.yaml", "deep/chat.YML"])
def test_a_saved_file_loads_as_it_was(new_chat, tmp_path, name):
    chat, other = new_chat(), new_chat()
    fill(chat)
    other.add("user", "To be replaced")
    chat.save(tmp_path / "saved" / name)
    other.load(str(tmp_path / "saved" / name))
    assert other.messages == chat.messages
    assert not list(tmp_path.glob("saved/**/*.tmp"))


def test_a_dump_keeps_the_summary_and_its_watermark(new_chat):
    chat, other = new_chat(), new_chat()
    fill(chat)
    Agent("m", client=ScriptedModel("They looked.").client, conversation=chat).summarise()
    chat.add("user", "Later")
    fill(other)
    other.load(json.loads(json.dumps(chat.dump())))
    assert other.dump() == chat.dump()
    assert other.dump()["summary"] == {"text": "They looked.", "through": 4}


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"version": 2}, "version 2"),
        ({"format": "other"}, "not a saved conversation"),
        ({"messages": [{"role": "user", "content": "Hi"}, {"role": "king", "content": ""}]}, "Message 2"),
        ({"messages": [{"role": "user", "content": "Hi", "id": "1"}] * 2}, "same id"),
        ({"summary": {"text": "Too far", "through": 9}}, "summary"),
    ],
)
def test_a_bad_dump_changes_nothing(chat, change, reason):
    fill(chat)
    before = chat.dump()
    with pytest.raises(InputError, match=reason):
        chat.load(before | change)
    assert chat.dump() == before


@pytest.mark.parametrize(
    ("name", "text", "reason"),
    [
        ("cut.json", '{"format": "memory_rag.conv', "damaged"),
        ("code.yaml", "!!python/object/apply:os.mkdir [made]", "damaged"),
        ("alias.yaml", "a: &a [1]\nb: [*a, *a]", "aliases"),
        ("chat.txt", "", r"\.json"),
    ],
)
def test_a_bad_file_is_refused_and_nothing_in_it_runs(chat, tmp_path, monkeypatch, name, text, reason):
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=reason):
        chat.load(name)
    assert not (tmp_path / "made").exists()


def test_a_save_that_fails_says_why_and_leaves_nothing_behind(chat, folder):
    (folder / "chat.json").mkdir()
    with pytest.raises(InputError, match="Cannot save"):
        chat.save(folder / "chat.json")
    assert [path.name for path in folder.iterdir()] == ["chat.json"]
