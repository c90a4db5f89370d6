"""The short-term memory: an ordered list of messages, in RAM or written through to a store."""

import copy
import os
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from memory_rag.chat import saving
from memory_rag.chat.transcript import MessageLog, RamTranscript
from memory_rag.chat.turns import calls_with_results, stamped, steps, turns_backwards, well_formed
from memory_rag.chat.wire import as_line, checked_message, checked_messages, to_openai
from memory_rag.checks import MAX_QUERY_CHARS, When, checked_count, checked_name, checked_text, expanded
from memory_rag.errors import InputError, NotFoundError
from memory_rag.messages import ContentLike, Message, Role, ToolCall


class Conversation:
    """Messages grouped in turns. `Conversation()` lives in RAM; `Memory.conversation` gives a durable one.

    >>> chat = Conversation(max_messages=50)
    >>> chat.add("user", "I keep bees.", name="Dana").text
    'I keep bees.'

    `max_messages` bounds the buffer: what `messages` holds and an agent replays. In RAM older messages are let go. A
    durable transcript keeps them, for `page`, `search`, `dump` and recall.
    """

    def __init__(
        self, messages: Iterable[Message | Mapping[str, Any]] = (), *, max_messages: int | None = None
    ) -> None:
        self._log = MessageLog(RamTranscript(max_messages), max_messages)
        self.extend(messages)

    @property
    def session(self) -> str | None:
        """The name under which it is stored; None in RAM."""
        return self._log.session

    @property
    def user(self) -> str | None:
        return self._log.user

    @property
    def max_messages(self) -> int | None:
        return self._log.max_messages

    # Writing

    def add(
        self,
        role: Role,
        content: ContentLike = "",
        *,
        name: str | None = None,
        time: When | None = None,
        metadata: dict[str, Any] | None = None,
        tool_calls: Sequence[ToolCall] = (),
        tool_call_id: str | None = None,
    ) -> Message:
        """Append one message and return it as stored. A user message starts a new turn."""
        extras = {} if metadata is None else metadata
        message = Message(
            role, content, name=name, time=time, metadata=extras, tool_calls=tool_calls, tool_call_id=tool_call_id
        )
        return self._log.append([checked_message(message)])[0]

    def extend(self, messages: Iterable[Message | Mapping[str, Any]]) -> list[Message]:
        """Append all of `messages` or none, and return those stored. Dicts may be ours or OpenAI's.

        Messages that carry their own time or id are stored once, however often they are imported, and not again
        once they have been forgotten.
        """
        checked = checked_messages(messages)
        if imported := any(message.id or message.time for message in checked):
            checked = self._log.transcript.without_forgotten(checked)
        return self._log.append(checked, imported=imported)

    def start_turn(self) -> str:
        """Make the next message the first of a new turn, whatever its role, and return that turn's id."""
        return self._log.start_turn()

    def delete_turn(self, turn: str | None = None) -> int:
        """Remove a turn, by default the last (undo), and return how many messages went."""
        if turn is None:
            if (last := self.last) is None:
                raise NotFoundError("The conversation is empty: there is no turn to delete.")
            turn = last.turn
        removed = self._log.transcript.delete_turn(checked_name(turn, "turn"))
        if not removed:
            raise NotFoundError(f"The conversation has no turn {turn!r}.")
        return removed

    def clear(self) -> None:
        """Remove every message and the summary, from the store too."""
        self._log.replace([])

    # Reading

    @property
    def messages(self) -> list[Message]:
        """The most recent messages, up to `max_messages` if that is set, oldest first."""
        return self._log.buffer()

    @property
    def last(self) -> Message | None:
        return self._log.last()

    @property
    def turn(self) -> str | None:
        """The id of the current turn."""
        return self._log.turn()

    @property
    def summary(self) -> str | None:
        """What an agent has summarised of this conversation so far."""
        return summary.text if (summary := self._log.transcript.summary()) else None

    def last_turns(self, count: int) -> list[Message]:
        """The messages of the newest `count` turns."""
        turns = list(islice(turns_backwards(self._log.backwards()), checked_count(count, "count", 0)))
        return [message for turn in reversed(turns) for message in turn]

    def pairs(self) -> list[tuple[Message, Message]]:
        """Each answered user message with the last answer of its turn."""
        found = []
        for turn in turns_backwards(self._log.backwards()):
            asked = [message for message in turn if message.role == "user"]
            answers = [message for message in turn if message.role == "assistant" and not message.tool_calls]
            if asked and answers:
                found.append((asked[0], answers[-1]))
        return found[::-1]

    def tool_calls(self, *, limit: int = 10) -> list[tuple[ToolCall, Message | None]]:
        """The newest `limit` tool calls, oldest first, each with its result if it has one."""
        checked_count(limit, "limit")
        found: list[tuple[ToolCall, Message | None]] = []
        for turn in turns_backwards(self._log.backwards(whole=True)):
            found[:0] = [pair for step in steps(turn) for pair in calls_with_results(step)]
            if len(found) >= limit:
                break
        return found[-limit:]

    def search(self, keywords: str, *, limit: int | None = None) -> list[Message]:
        """The newest `limit` messages that hold every one of the keywords in any letter case, oldest first."""
        wanted = _folded(checked_text(keywords, "keywords", MAX_QUERY_CHARS)).split()
        texts = ((message, _folded(message.text)) for message in self._log.backwards(whole=True))
        found = (message for message, text in texts if wanted and all(word in text for word in wanted))
        return list(islice(found, None if limit is None else checked_count(limit, "limit")))[::-1]

    def page(
        self, *, after: int | None = None, before: int | None = None, limit: int = 50, newest: bool = False
    ) -> list[Message]:
        """Messages strictly between two `position`s, oldest first: the first `limit`, or the last if `newest`."""
        return self._log.transcript.page(
            after=None if after is None else checked_count(after, "after", 0),
            before=None if before is None else checked_count(before, "before", 0),
            limit=checked_count(limit, "limit"),
            newest=newest,
        )

    def __len__(self) -> int:
        return self._log.transcript.count() if self._log.max_messages is None else len(self.messages)

    def __iter__(self) -> Iterator[Message]:
        return iter(self.messages)

    def __repr__(self) -> str:
        return "<Conversation in RAM>" if self._log.session is None else f"<Conversation {self._log.session!r}>"

    # Exporting and saving

    def to_text(self) -> str:
        return "\n".join(as_line(message) for message in self.messages)

    def to_dicts(self) -> list[dict[str, Any]]:
        """The buffer as JSON-ready dicts with every field, which `extend` takes back."""
        dicts: list[dict[str, Any]] = saving.dumped(self.messages, None)["messages"]
        return dicts

    def to_openai(self) -> list[dict[str, Any]]:
        """The buffer as valid chat-completion messages: a call with no result, or the reverse, is left out."""
        return [to_openai(message) for message in well_formed(for_model(self).messages)]

    def copy(self) -> "Conversation":
        """An independent branch in RAM."""
        branch = Conversation(max_messages=self._log.max_messages)
        branch.load(self.dump())
        return branch

    def dump(self) -> dict[str, Any]:
        """The whole transcript and its summary as versioned, JSON-ready data."""
        summary = self._log.transcript.summary()
        return saving.dumped(self._log.transcript.page(), summary)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `dump()` to a .json, .yaml or .yml file, atomically."""
        saving.write(expanded(path), self.dump())

    def load(self, source: Mapping[str, Any] | str | os.PathLike[str]) -> None:
        """Replace the content with a dump or a saved file. Nothing changes unless all of it is valid."""
        if isinstance(source, str) and source.lstrip().startswith("{"):
            raise InputError("load takes a path or the dict that dump() gave. Parse JSON text with json.loads first.")
        data = saving.read(expanded(source)) if isinstance(source, str | os.PathLike) else source
        messages, summary = saving.parsed(data)
        complete = stamped(messages, turn=None, started=False, imported=False)
        self._log.replace(complete, summary)


def log_of(conversation: Conversation) -> MessageLog:
    """What the layers above use of a conversation beyond its public API."""
    return conversation._log


def for_model(conversation: Conversation) -> Conversation:
    """A view for reading, without the turns that hold something forgotten."""
    log = copy.copy(conversation._log)
    log.transcript = log.transcript.for_model()
    return conversation_over(log)


def conversation_over(log: MessageLog) -> Conversation:
    conversation = Conversation()
    conversation._log = log
    return conversation


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()
