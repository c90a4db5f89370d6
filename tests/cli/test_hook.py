import io
import json

import pytest

from memory_rag import Memory
from memory_rag.cli import main
from memory_rag.memory import backend_of

KEY = "ghp_" + "a1B2c3" * 6


@pytest.fixture
def hook(tmp_path, monkeypatch, capsys):
    def run(event, *flags, project="shop/src", raw=None, **fields):
        (tmp_path / project).mkdir(parents=True, exist_ok=True)
        (tmp_path / project.split("/")[0] / ".git").mkdir(exist_ok=True)
        given = {"hook_event_name": event, "session_id": "one", "cwd": str(tmp_path / project)} | fields
        monkeypatch.setattr(
            "sys.stdin", io.TextIOWrapper(io.BytesIO(json.dumps(given).encode() if raw is None else raw))
        )
        status = main(["hook", *flags])
        return status, *capsys.readouterr()

    return run


@pytest.mark.parametrize("one_store", [False, True])
def test_an_exchange_is_recalled_in_its_own_project_alone(hook, tmp_path, one_store):
    flags = ["--user", "dana", *(["--store", str(tmp_path / "store")] * one_store)]
    assert hook("UserPromptSubmit", *flags, prompt="We deploy with the script ship-7.sh.") == (0, "", "")
    assert hook("Stop", *flags, last_assistant_message="Deploys run on Tuesdays.") == (0, "", "")
    asked = {"prompt": "How do we deploy?", "session_id": "two"}
    _, printed, _ = hook("UserPromptSubmit", *flags, project="shop", **asked)
    assert "ship-7.sh" in printed
    assert "Tuesdays" in printed
    assert hook("UserPromptSubmit", *flags, project="blog", **asked)[1] == ""
    assert hook("UserPromptSubmit", *flags, "--user", "omar", **asked)[1] == ""
    with Memory(tmp_path / ("store" if one_store else "shop/.memory_rag")) as memory:
        memory.forget(user="dana")
    assert hook("UserPromptSubmit", *flags, **asked)[1] == ""


def test_the_reply_is_read_from_the_transcript_and_stored_once_without_keys(hook, tmp_path):
    lines = [
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "content": [{"type": "text", "text": f"I used {KEY}."}]},
    ]
    (transcript := tmp_path / "one.jsonl").write_text("".join(json.dumps({"message": one}) + "\n" for one in lines))
    hook("UserPromptSubmit", prompt=f"Push with {KEY}", transcript_path=str(tmp_path / "missing.jsonl"))
    for _ in range(2):
        assert hook("Stop", transcript_path=str(transcript))[0] == 0
    store = tmp_path / "shop/.memory_rag"
    assert not any(KEY.encode() in path.read_bytes() for path in store.rglob("*") if path.is_file())
    assert (store / ".gitignore").read_text() == "*\n"
    with Memory(store) as memory:
        assert [one.text for one in memory.conversation("shop one")] == ["Push with [masked]", "I used [masked]."]
    assert hook("UserPromptSubmit", prompt="What did I push with?", transcript_path=str(transcript))[1] == ""


def test_in_a_projects_own_store_other_projects_imported_sessions_are_not_recalled(hook, tmp_path):
    with Memory(tmp_path / "shop/.memory_rag") as memory:
        for project, linter in (("shop", "ruff"), ("blog", "biome")):
            entry = {"cwd": str(tmp_path / project), "role": "user", "content": f"We lint with {linter}."}
            (path := tmp_path / f"{project}.jsonl").write_text(json.dumps(entry))
            memory.import_(path)
    printed = hook("UserPromptSubmit", prompt="What do we lint with?")[1]
    assert ("ruff" in printed, "biome" in printed) == (True, False)


def test_a_session_starts_with_the_profile_and_output_fits_the_agent(hook, tmp_path):
    with Memory(tmp_path / "shop/.memory_rag") as memory:
        memory.remember("Always run the linter first.", pinned=True)
        for number in range(30):
            memory.add(f"Deploy step {number}: " + "check the deploy queue. " * 24, source=f"{number}.md")
    assert "linter" in hook("SessionStart")[1]
    assert (
        5_000
        < len(hook("UserPromptSubmit", "--memory-tokens", "2200", prompt="How to check the deploy queue?")[1])
        < 10_000
    )
    assert hook("PreToolUse") == (0, "", "")


@pytest.mark.parametrize(
    ("flags", "fields"),
    [
        ([], {"raw": b""}),
        ([], {"raw": b"[1]"}),
        ([], {"prompt": None}),
        (["--wrong"], {}),
        (["--user", " "], {}),
        (["--store", "/dev/null/x"], {}),
    ],
)
def test_a_fault_prints_nothing_says_why_and_does_not_block(hook, flags, fields):
    status, printed, said = hook("UserPromptSubmit", *flags, **{"prompt": "Hello"} | fields)
    assert (status, printed, bool(said)) == (1, "", True)


def test_a_locked_store_is_not_waited_for_long(hook, tmp_path, monkeypatch):
    monkeypatch.setattr("memory_rag.cli.hook._LOCK_SECONDS", 0.05)
    with Memory(tmp_path / "shop/.memory_rag", embedder=None) as memory, backend_of(memory).store.ledger.write():
        status, printed, said = hook("UserPromptSubmit", prompt="Hello")
    assert (status, printed, "Waited" in said) == (1, "", True)
