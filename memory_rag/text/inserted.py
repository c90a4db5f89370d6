"""What coding agents put into the user's turn themselves: reports, reminders and instructions that nobody typed."""

import re

COMPACTION_REQUEST = "You are performing a CONTEXT CHECKPOINT COMPACTION"
"""How Codex starts its request for a summary."""

_WHOLE = (
    COMPACTION_REQUEST,
    "Another language model started to solve this problem",
    "Another Claude session sent a message",
    "This session is being continued from a previous conversation",
    "[SYSTEM NOTIFICATION",
    "# AGENTS.md instructions",
)
# Claude Code joins the words of a tag with hyphens, and Codex with underscores.
_OPENING = re.compile(
    r"<(skill|heartbeat|turn_aborted|user_shell_command|user_action|recommended_plugins|scheduled-task|coordinator-task"
    r"|user-prompt-submit-hook|external-event|(?:agent|teammate|cross-session|non-user)-message"
    r"|(?:local-command|command|bash)-\w{1,20}|(?:ide|codex)_\w{1,20}|(?:environment|startup)_context"
    r"|[\w-]{1,40}[-_](?:notification|reminder|instructions|notice))(?:\s[^<>]{0,1000})?>"
)
_CLOSING = re.compile(r"</([\w-]{1,60})>")
_NOTE = re.compile(
    r"^(?:\[Request interrupted by user[^\]\n]*\]|(?:Full transcript available at|Read the output file to).*)",
    re.MULTILINE,
)
_INDENT = 80
_COMMAND = re.compile(r"<command-name>([^<]*)</command-name>")


def typed(text: str) -> str:
    """The user's own words in a turn. A slash command comes back as it was typed."""
    if (text := text.strip()).startswith(_WHOLE):
        return ""
    if text.startswith("<command-") and (name := _COMMAND.search(text)):
        arguments = text.partition("<command-args>")[2].rpartition("</command-args>")[0].strip()
        is_setting = not name.start() and len(arguments.split()) == 1  # The agent's own, such as "/model haiku".
        return f"{name[1]} {arguments}" if arguments and not is_setting else ""
    kept, at, last_closing = [], 0, {one[1]: one.start() for one in _CLOSING.finditer(text)}
    for tag in _OPENING.finditer(text):
        if tag.start() < at:
            continue
        starts_line = text[max(at, tag.start() - _INDENT) : tag.start()].rstrip(" \t")[-1:] in ("", "\n")
        if not (starts_line or text.endswith(f"</{tag[1]}>")):  # The user speaks of the tag.
            continue
        if last_closing.get(tag[1], 0) >= tag.end():
            kept.append(text[at : tag.start()])
            at = _end_of(text, tag, last_closing[tag[1]])
        elif not tag.start() and text.startswith("\n", tag.end()):  # It was cut short.
            return ""
    return _NOTE.sub("", "".join(kept) + text[at:]).strip()


def _end_of(text: str, tag: re.Match[str], last_closing: int) -> int:
    """An element ends at its last closing tag before the next of its kind, since a report may quote that tag."""
    closing = f"</{tag[1]}>"
    first = text.index(closing, tag.end())
    following = text.find(f"<{tag[1]}", first, last_closing)
    return (last_closing if following < 0 else text.rindex(closing, first, following)) + len(closing)
