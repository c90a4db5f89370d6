import gzip
import json
import uuid
import zipfile
from datetime import UTC, datetime

import pytest
import zstandard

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
@pytest.mark.parametrize("packing", ["utf-8", "utf-8-sig", "utf-16", "zip", "folder", "zst", "gz"])
def test_the_live_branch_comes_with_its_title_and_time_once(notes, tmp_path, caplog, kind, packing):
    (name, text), path = FILES[kind], tmp_path / "download"
    if packing == "zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(f"export/{name}", text)
            archive.writestr("user.json", "{}")
    elif packing in ("zst", "gz"):
        path.mkdir()
        compress, data = {"zst": zstandard.compress, "gz": gzip.compress}[packing], text.encode()
        (path / f"{name}.{packing}").write_bytes(compress(data[:50]) + compress(data[50:]))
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
        (zstandard.FRAME_HEADER + b"\xff" * 30, "damaged"),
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


def prompts(memory):
    return [one.text for name in memory.conversations() for one in memory.conversation(name) if one.role == "user"]


def test_each_prompt_of_a_claude_code_session_and_its_fork_comes_once(notes, tmp_path):
    def user(content, **fields):
        return {"type": "user", "message": {"role": "user", "content": content}} | fields

    def queued(prompt, **fields):
        return {"type": "attachment", "attachment": {"type": "queued_command", "prompt": prompt} | fields}

    def command(name, arguments):
        return user(f"<command-name>/{name}</command-name>\n  <command-args>{arguments}</command-args>")

    records = [
        {"type": "queue-operation", "content": "Add invoices."},
        user("Add invoices."),
        user("Add invoices.", type="api-request-blob"),
        queued("And refunds.", commandMode="prompt", source_uuid="sent later"),
        queued([{"type": "text", "text": "And <b>credits</b>."}]),
        queued("Always use tabs.", commandMode="task-notification"),
        user("And refunds.", uuid="sent later"),
        user("Always use tabs.", origin={"kind": "peer"}),
        command("plan", "split the <Order> table"),
        user("split the <Order> table"),
        user(
            "<command-message>fix</command-message>\n<command-name>/fix</command-name>\n<command-args>12</command-args>"
        ),
        command("model", "haiku"),
        command("clear", ""),
    ]
    records = [{"uuid": str(uuid.UUID(int=at)), "timestamp": WHEN.isoformat()} | one for at, one in enumerate(records)]
    for name, more in (("a", []), ("b", [user("Try it with views.")])):
        (tmp_path / f"{name}.jsonl").write_text(as_lines(one | {"sessionId": name} for one in records + more))
    for _ in range(2):
        notes.import_(tmp_path)
    typed = ["Add invoices.", "And refunds.", "And <b>credits</b>.", "/plan split the <Order> table", "/fix 12"]
    assert sorted(prompts(notes)) == sorted([*typed, "Try it with views."])


def test_what_codex_and_its_subagents_say_in_the_users_turn_is_not_the_users(notes, tmp_path, caplog):
    def user(*texts, **kinds):
        content = [{"type": "input_text", "text": text} for text in texts]
        message = {"role": "user", "content": content, "internal_chat_message_metadata_passthrough": kinds}
        return {"type": "response_item", "payload": message}

    own = [
        {"type": "session_meta", "payload": {"id": "a", "source": "cli"}},
        user("# AGENTS.md instructions for /shop\nBe brief.", "Use $tidy."),
        user("<skill>\n<name>tidy</name>\nAlways use tabs.\n</skill>"),
        user("A goal in a new form.", "Go on.", content_item_kinds=["goals.objective", "user.text"]),
    ]
    spawned = [{"type": "session_meta", "payload": {"id": "b", "source": {"subagent": "review"}}}, user("Never push.")]
    (tmp_path / "a.jsonl").write_text(as_lines(own))
    (tmp_path / "b.jsonl").write_text(as_lines(spawned))
    notes.import_(tmp_path)
    assert (prompts(notes), "subagents' transcripts: 1" in caplog.text) == (["Use $tidy.", "Go on."], True)


def test_a_voice_note_is_read_or_reported(notes, tmp_path, caplog):
    chat = claude()
    chat["chat_messages"][0]["content"] = [
        {"type": "voice_note", "title": "Hobby", "text": SAID[0]},
        {"type": "voice_note"},
    ]
    (path := tmp_path / "conversations.json").write_text(json.dumps([chat]))
    notes.import_(path)
    assert (prompts(notes), "attached files and pictures: 1" in caplog.text) == ([SAID[0]], True)


@pytest.mark.parametrize("given", ["manifest-1.json", "."])
def test_a_claude_manifest_leads_to_its_archives_and_names_those_that_are_missing(notes, tmp_path, caplog, given):
    names = ["projects-000.zip", "conversations-000.zip", "conversations-001.zip"]
    listed = [{"export_url": "https://example.invalid/once", "filename": name} for name in names]
    (folder := tmp_path / "export").mkdir()
    (folder / "manifest-1.json").write_text(json.dumps({"version": "1.0", "data_files": listed}, indent=2))
    with pytest.raises(InputError, match=r"only links. Download conversations-000\.zip, conversations-001\.zip"):
        notes.import_(folder / given)
    with zipfile.ZipFile(folder / names[1], "w") as archive:
        archive.writestr("conversations.json", json.dumps([claude()]))
    assert notes.import_(folder / given) == Counts(sessions=1, messages=2)
    assert "conversations-001.zip, which the manifest lists" in caplog.text


@pytest.mark.parametrize(
    ("pages", "said"),
    [
        ([(2, {"count": 57, "next": "?page=2"})], "only 2 of 57"),
        ([(2, {"count": 57, "next": None, "previous": "?page=28"})], "only 2 of 57"),
        ([(2, {"next": "?page=2"})], "not the last page"),
        ([(20, {})], "more may exist"),
        ([(20, {"count": 20, "next": None})], None),
        ([(2, {"count": 3, "next": "?page=2"}), (1, {"count": 3, "next": None})], None),
        ([(19, {})], None),
    ],
)
def test_part_of_mem0s_memories_says_that_more_exist(notes, tmp_path, caplog, pages, said):
    for at, (size, about) in enumerate(pages):
        results = [{"memory": f"Owns boat {at}-{number}"} for number in range(size)]
        (tmp_path / f"mem0-{at}.json").write_text(json.dumps({"results": results} | about))
    notes.import_(tmp_path)
    assert said in caplog.text if said else "mem0" not in caplog.text


def test_a_memory_holds_all_through_its_expiration_date(notes, tmp_path):
    ends = {"Trial": "2030-01-31", "Pass": "2030-01-31T12:00:00Z", "Name": "9999-12-31"}
    memories = [{"memory": text, "expiration_date": end} for text, end in ends.items()]
    (path := tmp_path / "mem0.json").write_text(json.dumps(memories))
    notes.import_(path)
    assert [[one.text for one in notes.facts(as_of=time)] for time in ("2030-01-31T23:59", "2030-02-01")] == [
        ["Trial", "Name"],
        ["Name"],
    ]
