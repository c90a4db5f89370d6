"""The JSONL transcripts of coding agents: Claude Code's, Codex's, and others with a role and content on each line."""

from collections.abc import Callable, Iterator
from pathlib import PurePosixPath

from memory_rag.chat.projects import project_of, session_name
from memory_rag.checks import storable
from memory_rag.maintenance.history.chats import OTHER_BRANCH, TOOLS, Chat, Said, branch, moment, words_in
from memory_rag.maintenance.history.records import File, Record, Skip, ignore
from memory_rag.people.reach import REDACTED
from memory_rag.records import content_hash
from memory_rag.text.inserted import typed
from memory_rag.text.secrets import MASK, masked

_NOT_SPOKEN = ("isMeta", "isSidechain", "isCompactSummary", "isApiErrorMessage")
_TITLES = ("summary", "aiTitle", "customTitle")


def is_entry(record: Record) -> bool:
    """A "part" is from one of our own exports that has lost its first line, and may be anyone's."""
    return _message_of(record).get("role") is not None and record.get("type") != "part"


def is_subagents(file: File) -> bool:
    """In the rollout of one of Codex's subagents, the "user" is the agent that started it."""
    opening = next(file.records(), {})
    source = opening.get("type") == "session_meta" and opening["payload"].get("source")
    return isinstance(source, dict) and "subagent" in source


def transcript(file: File, skip: Skip, records: Iterator[Record]) -> Chat:
    """The file is read twice, the second time as `records`, so that none of its text has to be held."""
    about: Record = {}
    parents, prompts, dropped, leaf = {}, [], set[object](), None
    for number, record in enumerate(file.records()):
        payload = record["payload"] if isinstance(record.get("payload"), dict) else {}
        opening = (
            payload if record.get("type") == "session_meta" else record if not (number or is_entry(record)) else {}
        )
        known = {"id": record.get("sessionId") or opening.get("id"), "cwd": record.get("cwd") or opening.get("cwd")}
        about = {key: value for key, value in known.items() if value} | about
        about |= {key: record[key] for key in _TITLES if isinstance(record.get(key), str)}
        if isinstance(key := record.get("uuid"), str) and not record.get("isSidechain"):
            parents[key], leaf = record.get("parentUuid") or record.get("logicalParentUuid"), key
        if _is_prompt(record):
            prompts.append((number, key))
        elif payload.get("type") == "thread_rolled_back" and (undone := prompts[len(prompts) - payload["num_turns"] :]):
            dropped.update(range(undone[0][0], number))
            del prompts[-len(undone) :]
    live, edited = set(branch(parents, leaf)), {key for _, key in prompts}
    abandoned = set()
    for key, parent in parents.items():  # Parallel tool calls fork too, so only a prompt starts a dead branch.
        if key not in live and (parent in abandoned or (parent in live and key in edited)):
            abandoned.add(key)
    name, project = str(about.get("id") or PurePosixPath(file.name).stem), about.get("cwd") and project_of(about["cwd"])
    title = next((about[key] for key in reversed(_TITLES) if key in about), session_name(project or "", name))
    return Chat(name, title, None, spoken(records, dropped | abandoned, skip), project, has_id="id" in about)


def distinct_id(file: File, name: str, stored_text: Callable[[str, str], str | None]) -> str:
    """An id for a transcript that has none, which stays the same when the file grows or moves.

    It is made of the file's name, its first message, and each message in which it departs from a stored namesake.
    `stored_text` takes a chat's id and a message's.
    """

    def compared(chat_id: str) -> Iterator[tuple[Said, bool]]:
        for said in spoken(file.records(), set(), ignore):
            if (text := stored_text(chat_id, said.id)) not in (None, REDACTED):
                yield said, _is_stored_as(said.text, text or "")

    if {same for _, same in compared(name)} == {True}:  # Older stores know a file by its name alone.
        return name
    telling = next(spoken(file.records(), set(), ignore), None)
    while telling:
        name = content_hash(f"{name} {telling.id} {telling.time} {telling.text}")
        telling = next((said for said, same in compared(name) if not same), None)
    return name


def _is_stored_as(text: str, stored: str) -> bool:
    """Releases mask different secrets, so texts are compared only up to the first mask."""
    if (text := storable(text)) == stored or (text := masked(text)) == stored:
        return True
    shared = min((one.index(MASK) for one in (text, stored) if MASK in one), default=None)
    return shared is not None and text[:shared] == stored[:shared]


def spoken(records: Iterator[Record], dropped: set[object], skip: Skip) -> Iterator[Said]:
    queued, last = set[object](), ""
    for number, record in enumerate(records):
        role, key = _message_of(record).get("role"), str(record.get("uuid") or number)
        if role not in ("user", "assistant") or _is_programs(record):
            if role or record.get("type") == "response_item":
                skip(TOOLS)
        elif text := _words(record, skip):
            # A prompt that waited in the queue, or followed a command, may be written again when it is sent.
            is_repeat = key in queued or (role == "user" and last.startswith("/") and last.partition(" ")[2] == text)
            queued.add(_queued(record).get("source_uuid"))
            if key in dropped or number in dropped:
                skip(OTHER_BRANCH)
            elif not is_repeat:
                yield Said(key, role, last := text, moment(record.get("timestamp")))


def _message_of(record: Record) -> Record:
    if queued := _queued(record):
        return {"role": "user", "content": queued.get("prompt")}
    if str(record.get("type")).startswith("api-request"):  # Claude Code's copies of what it sent to the model.
        return {}
    inner = record.get("payload") if record.get("type") == "response_item" else record.get("message")
    return {"role": record.get("role")} | inner if isinstance(inner, dict) else record


def _queued(record: Record) -> Record:
    """What came in while Claude Code was at work, if the record holds that."""
    attached = record.get("attachment")
    return attached if isinstance(attached, dict) and attached.get("type") == "queued_command" else {}


def _is_programs(record: Record) -> bool:
    """Whether Claude Code marks the record as its own, or as a subagent's or another session's."""
    about = record | _queued(record)
    sender = origin.get("kind") if isinstance(origin := about.get("origin"), dict) else None
    is_typed = sender in (None, "human") and about.get("commandMode") in (None, "prompt")
    return any(map(about.get, _NOT_SPOKEN)) or (_message_of(record).get("role") == "user" and not is_typed)


def _words(record: Record, skip: Skip) -> str:
    message = _message_of(record)
    if message.get("role") != "user":
        return words_in(message.get("content"), skip).strip()
    blocks = content if isinstance(content := message.get("content"), list) else [content or ""]
    # Newer versions of Codex say whose each block is.
    kinds = (message.get("internal_chat_message_metadata_passthrough") or {}).get("content_item_kinds") or ()
    if len(kinds) == len(blocks):
        blocks = [block for block, kind in zip(blocks, kinds, strict=True) if kind.startswith(("user.", "unknown"))]
    return "\n\n".join(filter(None, (typed(words_in([block], skip)) for block in blocks)))


def _is_prompt(record: Record) -> bool:
    is_users = _message_of(record).get("role") == "user" and not _is_programs(record)
    return is_users and bool(_words(record, ignore))
