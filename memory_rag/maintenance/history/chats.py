"""The conversations in ChatGPT's and Claude's data exports."""

import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from typing import Any, NamedTuple

from memory_rag.checks import checked_time
from memory_rag.maintenance.history.records import Record, Skip

OTHER_BRANCH = "messages on a branch that was edited away"
TOOLS = "tool calls, tool output, reasoning and system messages"
ATTACHMENTS = "attached files and pictures"

_ENTITY = re.compile('\ue200\\w*entity\ue202\\["[^"]*", ?"([^"]*)"[^\ue201]*\ue201')  # Shown as its name.
_CITATION = re.compile(" ?(?:\ue200\\w+\ue202[^\ue201]*\ue201|【\\d[\\d:]*†[^】]*】)")
_WORDS = ("text", "transcription", "voice_note")  # How the types of the blocks that hold words end.
_MILLISECONDS = 1e11


class Said(NamedTuple):
    id: str
    role: str
    text: str
    time: datetime | None


class Chat(NamedTuple):
    id: str
    title: str
    time: datetime | None
    said: Iterable[Said]
    project: str | None = None
    has_id: bool = True
    """False if `id` is only a file's name, which other files may have too."""


def chat_of(record: Record, skip: Skip) -> Chat | None:
    """None if the record is no conversation of either product."""
    if "mapping" in record:
        number = (
            record.get("conversation_id") or record.get("id") or f"{record.get('title')} {record.get('create_time')}"
        )
        return Chat(
            str(number), record.get("title") or "", moment(record.get("create_time")), list(_chatgpt(record, skip))
        )
    if "chat_messages" in record:
        number = record.get("uuid") or f"{record.get('name')} {record.get('created_at')}"
        return Chat(
            str(number), record.get("name") or "", moment(record.get("created_at")), list(_claude(record, skip))
        )
    return None


def moment(value: object) -> datetime | None:
    if isinstance(value, int | float) and value:
        return datetime.fromtimestamp(value / 1000 if value > _MILLISECONDS else value, UTC)
    return checked_time(value) if value else None


def branch(parents: Mapping[Any, Any], leaf: object) -> list[Any]:
    """The way from the root to a leaf."""
    way: dict[Any, None] = {}
    while leaf in parents and leaf not in way:
        way[leaf], leaf = None, parents[leaf]
    return list(way)[::-1]


def words_in(content: object, skip: Skip) -> str:
    """The text of a message whose content is a string or a list of typed blocks."""
    texts = []
    blocks: list[Any] = content if isinstance(content, list) else [content or ""]
    for block in blocks:
        if isinstance(block, str):
            texts.append(block)
        elif (kind := block.get("type") or block.get("content_type") or "").endswith(_WORDS):
            texts.append(block.get("text") or "")
            if kind == "voice_note" and not texts[-1]:
                skip(ATTACHMENTS)
        else:
            skip(ATTACHMENTS if re.search("image|asset|document|file|audio", kind) else TOOLS)
    return "\n\n".join(filter(None, texts))


def _chatgpt(record: Record, skip: Skip) -> Iterator[Said]:
    nodes = record["mapping"] or {}
    messages = {key: node["message"] for key, node in nodes.items() if node.get("message")}
    leaf = record.get("current_node")
    if leaf not in nodes:
        leaf = max(reversed(messages), key=lambda key: messages[key].get("create_time") or 0, default=None)
    live = [key for key in branch({key: node.get("parent") for key, node in nodes.items()}, leaf) if key in messages]
    for _ in messages.keys() - {*live}:
        skip(OTHER_BRANCH)
    for key in live:
        message, content = messages[key], messages[key].get("content") or {}
        role, hidden = (
            message["author"]["role"],
            (message.get("metadata") or {}).get("is_visually_hidden_from_conversation"),
        )
        is_text = content.get("content_type", "text") in ("text", "multimodal_text")
        if role in ("user", "assistant") and is_text and not hidden and message.get("recipient") in (None, "all"):
            text = _CITATION.sub("", _ENTITY.sub(r"\1", words_in(content.get("parts"), skip)))
            yield Said(key, role, text, moment(message.get("create_time")))
        else:
            skip(TOOLS)


def _claude(record: Record, skip: Skip) -> Iterator[Said]:
    messages = {message.get("uuid") or str(at): message for at, message in enumerate(record["chat_messages"] or ())}
    live, parents = list(messages), {key: message.get("parent_message_uuid") for key, message in messages.items()}
    if any(parent in messages for parent in parents.values()):
        newest = max(reversed(messages), key=lambda key: messages[key].get("created_at") or "")
        live = branch(parents, leaf if (leaf := record.get("current_leaf_message_uuid")) in messages else newest)
    for _ in messages.keys() - {*live}:
        skip(OTHER_BRANCH)
    for key in live:
        message = messages[key]
        for _ in message.get("attachments") or message.get("files") or ():
            skip(ATTACHMENTS)
        role = "assistant" if message["sender"] == "assistant" else "user"
        yield Said(
            key, role, words_in(message.get("content") or message.get("text"), skip), moment(message.get("created_at"))
        )
