"""Importing what another product remembers: chat exports, coding agents' transcripts and mem0's memories."""

import logging
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from itertools import islice
from pathlib import Path

import ijson
import zstandard

from memory_rag.chat.projects import session_name
from memory_rag.chat.transcript import MessageLog
from memory_rag.chat.wire import checked_messages
from memory_rag.checks import MAX_MESSAGE_CHARS, storable
from memory_rag.errors import InputError
from memory_rag.maintenance.history import chats, transcripts
from memory_rag.maintenance.history.chats import Chat, Said
from memory_rag.maintenance.history.records import File, Record, files_in
from memory_rag.messages import Message
from memory_rag.people import facts, recognition
from memory_rag.people.sessions import DurableTranscript
from memory_rag.progress import progress_bar
from memory_rag.records import Counts, content_hash
from memory_rag.store import scopes
from memory_rag.store.ledger import parts, tombstones
from memory_rag.store.writer import Writer
from memory_rag.text.secrets import masked

_BATCH, _BATCH_CHARS = 200, 2_000_000
_MEM0_PAGES = (20, 100)  # How many memories mem0's get_all gives by default, now and before version 2.
_TITLE_CHARS = 200
_SNIFFED_LINES = 200  # A transcript's first message comes within this many lines.
_DAMAGE = (ijson.JSONError, UnicodeError, zipfile.BadZipFile, zlib.error, zstandard.ZstdError, EOFError, RuntimeError)
_MALFORMED = (AttributeError, KeyError, TypeError, ValueError, OverflowError)
_UUID = re.compile(r"[0-9a-f-]{36}")
_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_KNOWN = "memory-rag, ChatGPT or Claude, a coding agent's JSONL transcript, or mem0's memories as JSON"

FORGOTTEN = "things that were forgotten here, which restore=True (--restore) brings back"

log = logging.getLogger(__name__)


def import_history(writer: Writer, path: Path, user: str | None, *, restore: bool, progress: bool) -> Counts:
    """Each kind of thing that is skipped is logged as a warning, with its number."""
    job = _Import(writer, user, restore)
    try:
        files, done = files_in(path, job.skip), 0
        with progress_bar("Importing", sum(file.size for file in files), "byte", progress) as bar:
            bar.unit, bar.unit_scale = "B", True
            for file in files:
                job.add(file, file.records(job.skip, lambda position: bar.update(done + position - bar.n)))  # noqa: B023
                done += file.size
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except _DAMAGE as error:
        kept = f" The {job.counts['messages']:,} messages before that are imported." * bool(job.counts["messages"])
        raise InputError(
            f"{path} is damaged, encrypted or cut short ({str(error).partition(chr(10))[0][:100]}).{kept} "
            "Download it again and repeat the import: nothing is stored twice."
        ) from error
    if not job.recognised:
        raise InputError(f"{path} is not an export of {_KNOWN}, or holds nothing.")
    for what, count in job.skipped.most_common():
        log.warning("Skipped %s: %s", what, f"{count:,}")
    if missing := job.missing_memories():
        log.warning("%s Fetch the other pages, or call get_all with a higher top_k, and import those too.", missing)
    return Counts(**job.counts)


class _Import:
    def __init__(self, writer: Writer, user: str | None, restore: bool) -> None:
        self._restore = restore
        self._writer, self._user, self._scope = writer, user, scopes.personal(user)
        self.counts, self.skipped, self.recognised = Counter[str](), Counter[str](), False
        self._pages: list[Record] = []
        """What each of mem0's files says of itself, with the number of memories `held` in it."""
        self._imported: dict[str, str] = {}
        """The transcript that each message came in, by a hash of the message."""

    def missing_memories(self) -> str:
        held = sum(page["held"] for page in self._pages)
        total = max((page["count"] for page in self._pages if isinstance(page.get("count"), int)), default=0)
        if total > held:
            return f"This is only {held:,} of {total:,} memories: more exist in mem0."
        if self._pages and all(page.get("next") for page in self._pages):
            return "This is not the last page of the memories: more exist in mem0."
        is_default = held in _MEM0_PAGES and len(self._pages) == 1 and not self._pages[0].keys() & {"count", "next"}
        return f"These are just as many memories as mem0 gives by default, {held}: more may exist." * is_default

    def skip(self, what: str) -> None:
        self.skipped[what] += 1

    def add(self, file: File, records: Iterator[Record]) -> None:
        for record in islice(file.records(), _SNIFFED_LINES):
            if record.keys() & {"mapping", "chat_messages"}:
                self._add_chats(records)
            elif isinstance(record.get("memory"), str):
                self._add_memories(file, records)
            elif transcripts.is_entry(record):
                self._add_transcript(file, records)
            else:
                continue
            self.recognised = True
            return
        self.skip("files in an unknown format")

    def _add_chats(self, records: Iterable[Record]) -> None:
        for record in records:
            try:
                chat = chats.chat_of(record, self.skip)
            except _MALFORMED:
                chat = None
            if chat is None:
                self.skip("conversations that could not be read")
            else:
                self._add_chat(chat)

    def _add_transcript(self, file: File, records: Iterator[Record]) -> None:
        try:
            chat = transcripts.transcript(file, self.skip, records)
            with self._writer.store.ledger.read() as tx:
                source = parts.find_source(tx, self._scope, "message", session_name(chat.project or "", chat.id))
                first = parts.of_source(tx, source, after=0, limit=1) if source else []
            if first and "imported" not in first[0].metadata:
                self.skip("sessions that the hook has stored")
            elif transcripts.is_subagents(file):
                self.skip("subagents' transcripts")
            elif chat.has_id:
                self._add_chat(chat._replace(said=(said for said in chat.said if self._is_first(chat, said))))
            else:
                self._add_chat(chat._replace(id=transcripts.distinct_id(file, chat.id, self._stored_text)))
        except (UnicodeError, ijson.JSONError):
            raise
        except _MALFORMED:
            self.skip("transcripts that could not be read to their end")

    def _is_first(self, chat: Chat, said: Said) -> bool:
        """A forked session starts with a copy of the one that it came from, in which messages keep their ids."""
        digest = content_hash(f"{said.id} {said.time} {said.text}")
        return not _UUID.fullmatch(said.id) or self._imported.setdefault(digest, chat.id) == chat.id

    def _stored_text(self, chat_id: str, said_id: str) -> str | None:
        with self._writer.store.ledger.read() as tx:
            found = parts.with_uids(tx, self._scope, "message", [content_hash(f"{chat_id} {said_id}")])
        return found[0].text if found else None

    def _add_chat(self, chat: Chat) -> None:
        session = None
        for batch in filter(None, (self._unless_forgotten(chat, batch) for batch in self._batches(chat))):
            with self._writer.store.ledger.read() as tx:
                known = parts.with_uids(tx, self._scope, "message", [message.id or "" for message in batch])
                if not (session := session or next((part.source.name for part in known), None)):
                    title = " ".join(masked(storable(str(chat.title))).split())[:_TITLE_CHARS] or "Untitled"
                    taken = parts.find_source(tx, self._scope, "message", title)
                    session = f"{title} ({content_hash(chat.id)[:8]})" if taken else title
                    self.counts["sessions"] += 1
            stored = {part.uid for part in known}
            if new := checked_messages(message for message in batch if message.id not in stored):
                transcript = DurableTranscript(self._writer, session, self._scope)
                messages = MessageLog(transcript, None, recall=transcript.was_recalled())
                self.counts["messages"] += len(messages.append(new, imported=True))

    def _unless_forgotten(self, chat: Chat, batch: list[Message]) -> list[Message]:
        if self._restore:
            return batch
        transcript = DurableTranscript(self._writer, "", self._scope)
        texts = [] if chat.has_id else transcript.forgotten_in(batch)  # Such a chat's ids depend on what is stored.
        kept = [one for one in transcript.without_forgotten(batch) if " ".join(one.text.split()) not in texts]
        self.skipped.update([FORGOTTEN] * (len(batch) - len(kept)))
        return kept

    def _batches(self, chat: Chat) -> Iterator[list[Message]]:
        batch, size, time = list[Message](), 0, chat.time
        metadata = {"imported": True} | ({"project_folder": chat.project} if chat.project else {})
        for said in (said._replace(text=masked(said.text)) for said in chat.said if said.text.strip()):
            time = said.time or time
            if len(said.text) > MAX_MESSAGE_CHARS:
                self.skip(f"messages of over {MAX_MESSAGE_CHARS:,} characters")
                continue
            message = Message("user" if said.role == "user" else "assistant", said.text, time=time, metadata=metadata)
            batch.append(replace(message, id=content_hash(f"{chat.id} {said.id}")))
            if len(batch) == _BATCH or (size := size + len(said.text)) > _BATCH_CHARS:
                yield batch
                batch, size = [], 0
        if batch:
            yield batch

    def _add_memories(self, file: File, records: Iterable[Record]) -> None:
        """With no user given, each goes to its own. Of several users' memories, a user gets only theirs."""
        owners = {str(record["user_id"]) for record in file.records() if record.get("user_id")}
        if self._user and len(owners) > 1 and self._user not in owners:
            raise InputError(
                f"{file.name} holds the memories of {len(owners):,} users, such as {min(owners)!r}. "
                "Name one of them, or none to give each their own."
            )
        self._pages.append(page := file.envelope() | {"held": 0})
        for record in records:
            page["held"] += 1
            owner = str(record["user_id"]) if record.get("user_id") else None
            if self._user and len(owners) > 1 and owner != self._user:
                self.skip("other users' memories")
                continue
            try:
                self._add_memory(scopes.personal(self._user or owner), record)
            except _MALFORMED:
                self.skip("memories that could not be read")

    def _add_memory(self, scope: str, record: Record) -> None:
        time = chats.moment(record.get("updated_at") or record.get("created_at")) or datetime.now(UTC)
        expires = chats.moment(record.get("expiration_date"))
        if expires and _DAY.fullmatch(str(record["expiration_date"])):  # It holds all through that day.
            expires += timedelta(days=expires.date() < date.max)
        time = min(time, expires - timedelta(seconds=1)) if expires else time
        statement = facts.Statement.checked(record["memory"], record.get("categories"), time, None, expires=expires)
        texts = {statement.text, masked(statement.text)}  # An older store may hold it unmasked.
        statement = replace(statement, text=masked(statement.text))
        with self._writer.store.ledger.read() as tx:
            known = any(parts.facts(tx, scope, facts.digest(text)) for text in texts)
            is_forgotten = tombstones.among(tx, scope, [recognition.fact_key(facts.digest(text)) for text in texts])
        if is_forgotten and not (known or self._restore):
            self.skip(FORGOTTEN)
        elif not known:
            facts.remember(self._writer, scope, statement, None)
            self.counts["facts"] += 1
