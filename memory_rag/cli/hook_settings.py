"""`hook --install` and `hook --uninstall`: the hook's entries in Claude Code's settings."""

import argparse
import codecs
import difflib
import json
import os
import re
import shlex
import sys
from collections.abc import Sequence
from typing import Any

from memory_rag.checks import expanded
from memory_rag.cli.output import note, show
from memory_rag.durable import replacing
from memory_rag.errors import InputError
from memory_rag.text import json_edits

_OURS = re.compile(r"""memory[-_]rag(?:\.exe)?['"]? hook\b""")


def add_options(parser: argparse.ArgumentParser) -> None:
    change = parser.add_mutually_exclusive_group()
    change.add_argument("--install", action="store_true", help="add the hook, with these options, to Claude Code")
    change.add_argument("--uninstall", action="store_true", help="take it out again")
    parser.add_argument("--settings", metavar="FILE", help="the file to change (default: ~/.claude/settings.json)")
    parser.add_argument("--yes", action="store_true", help="change it without asking")


def change(arguments: argparse.Namespace, events: Sequence[str], options: Sequence[str]) -> int:
    """Show the change, and make it once the user agrees. `options` are those that the installed hook gets."""
    default = expanded(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude") / "settings.json"
    path = (expanded(arguments.settings) if arguments.settings else default).resolve()
    data = path.read_bytes() if path.exists() else b""
    # With -P, a module in the project's folder cannot stand in for one of ours.
    command = shlex.join([sys.executable, "-P", "-m", "memory_rag", "hook", *options])
    try:
        old = data.decode("utf-8-sig")
        new = _edited(old if old.strip() else "{}\n", command, events if arguments.install else ())
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not a settings file in JSON ({error}). It is unchanged.") from None
    if json.loads(new) == json.loads(old.strip() or "{}"):
        show(f"Nothing to change: the hook is {'already' if arguments.install else 'not'} in {path}.")
        return 0
    show("\n".join(difflib.unified_diff(old.splitlines(), new.splitlines(), str(path), str(path), lineterm="")))
    if not (arguments.yes or _agrees()):
        note("Nothing was changed. --yes makes the change without asking.")
        return 1
    if data != (path.read_bytes() if path.exists() else b""):
        raise InputError(f"{path} was changed by another program meanwhile. Run the command again.")
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path, keep_mode=True) as file:
        file.write(codecs.BOM_UTF8 * data.startswith(codecs.BOM_UTF8) + new.encode())
    show(f"{'Installed' if arguments.install else 'Removed'}. It takes effect in new sessions.")
    return 0


def _edited(text: str, command: str, events: Sequence[str]) -> str:
    """The settings with `command` as our only hook, on these events."""
    ours = _ours(json.loads(text))
    if sorted((place[1], found) for place, found in ours) == sorted((event, command) for event in events):
        return text
    while ours := _ours(settings := json.loads(text)):
        _, event, group, _, _ = place = ours[0][0]
        # What held only our hook goes with it: its group, its event, and "hooks" itself.
        sizes = (len(settings["hooks"][event][group]["hooks"]), len(settings["hooks"][event]), len(settings["hooks"]))
        length = next((length for length, size in zip((5, 3, 2), sizes, strict=True) if size > 1), 1)
        text = json_edits.removed(text, place[:length])
    for event in events:
        if "hooks" not in json.loads(text):
            text = json_edits.added(text, [], "hooks", {})
        entry = {"hooks": [{"type": "command", "command": command}]}
        if event in json.loads(text)["hooks"]:
            text = json_edits.added(text, ["hooks", event], None, entry)
        else:
            text = json_edits.added(text, ["hooks"], event, [entry])
    return text


def _ours(settings: Any) -> list[tuple[tuple[str, str, int, str, int], str]]:
    """The place and the command of each of our hooks."""
    if not all(isinstance(groups, list) for groups in settings.get("hooks", {}).values()):
        raise ValueError("each event under hooks must be a list")
    return [
        (("hooks", event, at, "hooks", number), hook["command"])
        for event, groups in settings.get("hooks", {}).items()
        for at, group in enumerate(groups)
        for number, hook in enumerate(group.get("hooks", ()))
        if _OURS.search(hook.get("command", ""))
    ]


def _agrees() -> bool:
    note("Make this change? [y/N]")
    return sys.stdin.readline().strip().lower() in ("y", "yes")
