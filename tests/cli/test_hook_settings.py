import io
import json
import shlex

import pytest

from memory_rag.cli import main

THEIRS = {"type": "command", "command": "notify-send 'done ] }'"}
OWN = {
    "model": "opus",
    "hooks": {"Stop": [{"hooks": [THEIRS]}], "PreToolUse": [{"matcher": "Bash", "hooks": [THEIRS]}]},
}


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path))
    return tmp_path / "settings.json"


def commands(file):
    events = json.loads(file.read_bytes())["hooks"].items()
    return {event: [hook["command"] for group in groups for hook in group["hooks"]] for event, groups in events}


@pytest.mark.parametrize(
    "text",
    [
        "{}\n",
        json.dumps(OWN),
        json.dumps(OWN, indent=2) + "\n",
        "\ufeff" + json.dumps(OWN, indent="\t").replace("\n", "\r\n"),
        '{\n    "name" : "Zo\\u00eb é",  "allow": ["a",\n "b"], "n": 1.50\n}',
    ],
)
def test_installing_and_removing_leave_every_other_byte(file, text):
    file.write_bytes(text.encode())
    file.chmod(0o640)
    for _ in range(2):
        assert main(["hook", "--install", "--yes"]) == 0
    ours = {event: sum("memory_rag hook" in one for one in found) for event, found in commands(file).items()}
    assert [ours[event] for event in ("SessionStart", "UserPromptSubmit", "Stop")] == [1, 1, 1]
    assert main(["hook", "--uninstall", "--yes"]) == 0
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (text.encode(), 0o640)


@pytest.mark.parametrize(("typed", "changed"), [("", False), ("n\n", False), ("Y\n", True)])
def test_the_change_is_shown_first_and_made_only_if_agreed(file, monkeypatch, capsys, typed, changed):
    monkeypatch.setattr("sys.stdin", io.StringIO(typed))
    assert (main(["hook", "--install"]), file.exists()) == (int(not changed), changed)
    assert '+    "UserPromptSubmit": [' in capsys.readouterr().out


def test_new_options_replace_a_hook_that_was_pasted_in(file, tmp_path, monkeypatch):
    pasted = {"type": "command", "command": "/home/dana/venv/bin/memory-rag hook"}
    (real := tmp_path / "dotfiles.json").write_text(json.dumps({"hooks": {"Stop": [{"hooks": [pasted, THEIRS]}]}}))
    file.symlink_to(real)
    monkeypatch.chdir(tmp_path)
    assert main(["hook", "--install", "--yes", "--user", "Dana O'Neil", "--store", "all"]) == 0
    theirs, ours = commands(real)["Stop"]
    assert (theirs, file.is_symlink()) == (THEIRS["command"], True)
    assert shlex.split(ours)[-2:] == [f"--store={tmp_path / 'all'}", "--user=Dana O'Neil"]


@pytest.mark.parametrize("text", ['{"a": 1,}', "[]", '{"hooks": []}', '{"hooks": {"Stop": {}}}', '{"hooks": null}'])
def test_a_file_that_is_not_understood_is_left_alone(file, capsys, text):
    file.write_text(text)
    assert (main(["hook", "--install", "--yes", "--settings", str(file)]), file.read_text()) == (1, text)
    assert "is unchanged" in capsys.readouterr().err
