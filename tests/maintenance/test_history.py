import json
import zipfile
from datetime import UTC, datetime

import pytest

from memory_rag import InputError, Message
from memory_rag.records import Counts, content_hash

WHEN = datetime(2024, 3, 5, 12, tzinfo=UTC)
SAID = ["I keep bees.", "How many hives? \N{HONEYBEE}"]
KEY = "ghp_" + "a1B2c3" * 6


def chatgpt(number="c1"):
    def node(parent, role, *parts, kind="text", **fields):
        content = {"content_type": kind, "parts": list(parts)}
        return {
            "parent": parent,
            "message": {"author": {"role": role}, "content": content, "create_time": None, **fields},
        }

    marked = SAID[1].replace("hives", '\ue200entity\ue202["thing","hives",0]\ue201')
    mapping = {
        "root": {"parent": None, "message": None},
        "old": node("root", "user", "I keep wasps.", create_time=1.0),
        "new": node("root", "user", {"content_type": "image_asset_pointer"}, SAID[0], kind="multimodal_text"),
        "call": node("new", "assistant", "search(wasps)", recipient="web"),
        "tool": node("call", "tool", "wasps"),
        "last": node("tool", "assistant", marked + " \ue200cite\ue202turn0search1\ue201", recipient="all"),
    }
    return {"id": number, "title": "Bees", "create_time": WHEN.timestamp(), "current_node": "last", "mapping": mapping}


def claude():
    def message(name, parent, sender, *content):
        fields = {
            "uuid": name,
            "parent_message_uuid": parent,
            "sender": sender,
            "created_at": "2024-03-05T12:00:00.000Z",
        }
        return fields | {
            "text": "wasps",
            "content": [{"type": "text", "text": one} if isinstance(one, str) else one for one in content],
        }

    messages = [
        message("a", "0", "human", SAID[0]),
        message("b", "a", "assistant", "Or wasps?"),
        message("c", "a", "assistant", {"type": "tool_result", "content": "wasps"}, SAID[1]),
    ]
    return {"uuid": "c1", "name": "Bees", "chat_messages": messages}


def claude_code():
    def entry(name, parent, role, content, **fields):
        about = {"type": role, "uuid": name, "parentUuid": parent, "sessionId": "s1", "cwd": "/srv/shop"}
        return about | {"timestamp": WHEN.isoformat(), "message": {"role": role, "content": content}} | fields

    return [
        {"type": "summary", "summary": "Bees"},
        entry("a", None, "user", "<command-name>wasps</command-name>"),
        entry("b", "a", "user", "I keep wasps."),
        entry("c", "b", "assistant", [{"type": "text", "text": "Wasps!"}]),
        entry("d", "a", "user", f"<system-reminder>wasps</system-reminder>{SAID[0]}"),
        entry("e", "d", "user", [{"type": "tool_result", "content": "wasps"}]),
        entry("f", None, "user", "wasps", isSidechain=True),
        entry("g", "e", "assistant", [{"type": "thinking", "thinking": "wasps"}, {"type": "text", "text": SAID[1]}]),
    ]


def codex():
    def said(role, text):
        return "response_item", {"type": "message", "role": role, "content": [{"type": "input_text", "text": text}]}

    lines = [
        ("session_meta", {"id": "Bees"}),
        said("developer", "wasps"),
        said("user", "<environment_context>wasps</environment_context>"),
        said("user", "I keep wasps."),
        ("event_msg", {"type": "thread_rolled_back", "num_turns": 1}),
        said("user", SAID[0]),
        ("event_msg", {"type": "user_message", "message": SAID[0]}),
        ("response_item", {"type": "function_call_output", "output": "wasps"}),
        said("assistant", SAID[1]),
    ]
    return [{"timestamp": WHEN.isoformat(), "type": kind, "payload": payload} for kind, payload in lines]


def as_lines(records):
    return "".join(json.dumps(record) + "\r\n\r\n" for record in records)


FILES = {
    "chatgpt": ("conversations-000.json", json.dumps([chatgpt()])),
    "one chat": ("conversations.json", json.dumps(chatgpt(), indent=1, ensure_ascii=False)),
    "claude": ("conversations.json", json.dumps([claude()], indent=2)),
    "claude code": ("s1.jsonl", as_lines(claude_code())),
    "codex": ("rollout.jsonl", as_lines(codex())),
}


@pytest.mark.parametrize("kind", FILES)
@pytest.mark.parametrize("packing", ["utf-8", "utf-8-sig", "utf-16", "zip", "folder"])
def test_the_live_branch_comes_with_its_title_and_time_once(notes, tmp_path, caplog, kind, packing):
    (name, text), path = FILES[kind], tmp_path / "download"
    if packing == "zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(f"export/{name}", text)
            archive.writestr("user.json", "{}")
    elif packing == "folder":
        path.mkdir()
        (path / name).write_text(text, "utf-8")
    else:
        path.write_bytes(text.encode(packing))
    assert notes.import_(path, user="dana") == Counts(sessions=1, messages=2)
    assert [(one.text, one.time) for one in notes.conversation("Bees", user="dana")] == [(said, WHEN) for said in SAID]
    assert "edited away: " in caplog.text
    assert "tool output" in caplog.text
    assert not notes.import_(path, user="dana")
    assert notes.search("bees", user="dana")
    assert notes.search("bees") == notes.search("wasps", user="dana") == []


def test_a_later_export_adds_what_is_new_and_equal_titles_stay_apart(notes, tmp_path, caplog):
    (path := tmp_path / "conversations.json").write_text(json.dumps([chatgpt()]))
    notes.import_(path)
    longer = chatgpt() | {"title": "Renamed", "current_node": "more"}
    longer["mapping"]["more"] = {
        "parent": "last",
        "message": {"author": {"role": "user"}, "content": {"parts": ["Two \udc1d."]}},
    }
    path.write_text(json.dumps([longer, {"mapping": 3}, None, chatgpt("c2")]))
    assert notes.import_(path) == Counts(sessions=1, messages=3)
    assert (len(notes.conversation("Bees")), len(notes.conversations())) == (3, 2)
    assert "could not be read: 1" in caplog.text


def test_keys_in_a_transcript_are_masked_and_a_broken_line_is_reported(notes, tmp_path, caplog):
    (path := tmp_path / "s.jsonl").write_text(
        json.dumps({"role": "user", "content": f"Use {KEY}"}) + '\n{"role": "assi'
    )
    notes.import_(path)
    assert (notes.conversation("s").last.text, "not JSON: 1" in caplog.text) == ("Use [masked]", True)


@pytest.mark.parametrize("wrap", [lambda items: items, lambda items: {"count": 2, "results": items}])
def test_mem0s_memories_become_facts_of_their_own_users(notes, tmp_path, wrap):
    dana = {
        "memory": "Keeps bees",
        "user_id": "dana",
        "created_at": "2024-03-05T04:00:00-08:00",
        "categories": ["hobby"],
    }
    (path := tmp_path / "all.json").write_text(json.dumps(wrap([dana, {"memory": "Has a boat", "user_id": "omar"}])))
    with pytest.raises(InputError, match="2 users"):
        notes.import_(path, user="eli")
    assert (notes.import_(path, user="dana").facts, notes.import_(path).facts, notes.import_(path).facts) == (1, 1, 0)
    assert [(one.text, one.time, one.topics) for one in notes.facts(user="dana")] == [("Keeps bees", WHEN, ("hobby",))]
    assert [one.text for one in notes.facts(user="omar")] == ["Has a boat"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not an export"),
        (b"a,b\n1,2", "not an export"),
        (b"PK\3\4", "damaged"),
        (json.dumps([chatgpt()] * 2)[:-90].encode(), "cut short"),
    ],
)
def test_a_file_that_cannot_be_read_names_the_cause(notes, tmp_path, content, cause):
    (path := tmp_path / "file.json").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        notes.import_(path)


def test_our_own_export_takes_no_user(notes, tmp_path):
    notes.export(tmp_path / "export.jsonl")
    with pytest.raises(InputError, match="Leave the user out"):
        notes.import_(tmp_path / "export.jsonl", user="dana")


def write_chat(path, texts):
    path.parent.mkdir(exist_ok=True)
    path.write_text(as_lines({"role": ("user", "assistant")[at % 2], "content": one} for at, one in enumerate(texts)))
    return path


def sessions(memory):
    return sorted([one.text for one in memory.conversation(name)] for name in memory.conversations())


@pytest.mark.parametrize("together", [False, True])
@pytest.mark.parametrize("home", [["Bees?", "Yes.", "Hives?", "Two."], ["Hi", "Hello.", "Bees?", "Yes."], ["Bees?"]])
def test_transcripts_of_one_name_are_separate_sessions(notes, tmp_path, home, together):
    (tmp_path / "all").mkdir()
    work = ["Hi", "Good morning."]
    for more in ([], [], ["And then?"], []):
        work, home = [*work, *more], [*home, *more]
        paths = [write_chat(tmp_path / "all/work/chat.jsonl", work), write_chat(tmp_path / "all/home/chat.jsonl", home)]
        for path in [tmp_path / "all"] if together else paths:
            notes.import_(path)
        assert sessions(notes) == sorted([work, home])
    assert not notes.import_(paths[0].rename(tmp_path / "chat.jsonl"))


def test_a_transcript_that_an_older_version_imported_goes_on(notes, tmp_path):
    texts = ["Use DB_PASSWORD=swordfish", "Done.", "Thanks."]
    notes.conversation("chat").extend(
        Message(("user", "assistant")[at], text, id=content_hash(f"chat {at}"), metadata={"imported": True})
        for at, text in enumerate(texts[:2])
    )
    assert notes.import_(write_chat(tmp_path / "work/chat.jsonl", texts)) == Counts(messages=1)
    assert notes.import_(write_chat(tmp_path / "home/chat.jsonl", SAID)) == Counts(sessions=1, messages=2)
    assert sessions(notes) == sorted([texts, SAID])


@pytest.mark.parametrize("record", [chatgpt(), claude(), {"memory": SAID[0]}], ids=["chatgpt", "claude", "mem0"])
def test_keys_are_masked_in_every_kind_of_export(notes, tmp_path, record):
    (path := tmp_path / "all.json").write_text(json.dumps([record]).replace("bees", KEY).replace("Bees", KEY))
    assert notes.import_(path)
    assert not notes.import_(path)
    notes.export(export := tmp_path / "export.jsonl")
    assert (KEY in export.read_text(), "I keep [masked]." in export.read_text()) == (False, True)
