"""The versioned form in which a conversation is dumped, and its JSON and YAML files."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from memory_rag.chat.turns import position_of
from memory_rag.chat.wire import checked_messages
from memory_rag.checks import MAX_MESSAGE_CHARS, checked_count, checked_text
from memory_rag.durable import replacing
from memory_rag.errors import InputError
from memory_rag.messages import Message, Summary, message_to_json

FORMAT = "memory_rag.conversation"
VERSION = 1


def dumped(messages: Sequence[Message], summary: Summary | None) -> dict[str, Any]:
    data = {"format": FORMAT, "version": VERSION, "messages": [message_to_json(message) for message in messages]}
    if summary is not None:
        covered = sum(position_of(message) <= summary.through for message in messages)
        data["summary"] = {"text": summary.text, "through": covered}
    independent: dict[str, Any] = json.loads(json.dumps(data))
    return independent


def parsed(data: object) -> tuple[list[Message], Summary | None]:
    """The checked messages of a dump, and its summary, whose `through` counts the messages that it covers."""
    if not isinstance(data, Mapping) or data.get("format") != FORMAT or not isinstance(data.get("messages"), list):
        raise InputError("This is not a saved conversation. For a plain list of messages, use Conversation.extend.")
    if not isinstance(data.get("version"), int):
        raise InputError(f"The saved conversation's version must be a number, not {data.get('version')!r:.80}.")
    if data.get("version") != VERSION:
        raise InputError(
            f"The conversation was saved in version {data.get('version')!r} of the format, "
            f"and this release reads version {VERSION}. Upgrade memory_rag."
        )
    messages = checked_messages(data["messages"])
    ids = [message.id for message in messages if message.id is not None]
    if len(set(ids)) < len(ids):
        raise InputError("Two messages of the saved conversation have the same id.")
    match data.get("summary"):
        case None:
            return messages, None
        case {"text": text, "through": through} if checked_count(through, "summary.through", 0) <= len(messages):
            return messages, Summary(text=checked_text(text, "summary.text", MAX_MESSAGE_CHARS), through=through)
    raise InputError("The saved summary needs its text, and in `through` a count of messages that the file holds.")


def write(path: Path, data: Mapping[str, Any]) -> None:
    """Replace the file whole, or leave it as it was."""
    if _is_yaml(path):
        import yaml

        # PyYAML turns a bare U+0085 into a space, so text that holds one is written in escapes.
        text = yaml.safe_dump(data, allow_unicode="\\u0085" not in json.dumps(data), sort_keys=False)
    else:
        text = json.dumps(data, ensure_ascii=False, indent=2) + "\n"
    try:
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        with replacing(target) as file:
            file.write(text.encode())
    except OSError as error:
        raise InputError(f"Cannot save the conversation to {path}: {error.strerror}.") from None


def read(path: Path) -> object:
    parse = _parse_yaml if _is_yaml(path) else json.loads
    try:
        return parse(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged: {' '.join(str(error).split())}") from None


def _parse_yaml(text: str) -> object:
    import yaml

    try:
        if any(isinstance(token, yaml.AliasToken) for token in yaml.scan(text)):
            raise ValueError("aliases are not allowed, as a few of them can expand without bound.")
        return yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise ValueError(str(error)) from None


def _is_yaml(path: Path) -> bool:
    if path.suffix.lower() not in (".json", ".yaml", ".yml"):
        raise InputError(f"{str(path)!r:.120} must end in .json, .yaml or .yml.")
    return path.suffix.lower() != ".json"
