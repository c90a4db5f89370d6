"""Where a conversation keeps its messages, and the log through which it and an agent read and write them."""

import threading
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Protocol

from memory_rag.chat.turns import new_id, newest_whole, position_of, stamped
from memory_rag.checks import checked_count
from memory_rag.messages import Message, Summary, unseen

_FIRST_PAGE = 32
_LARGEST_PAGE = 1024


class Transcript(Protocol):
    """An ordered log of messages with a summary. Each method is atomic and safe between threads."""

    def append(
        self, messages: Sequence[Message], *, skip_known: bool = False, recall: bool = True, since: int | None = None
    ) -> list[Message]:
        """Store messages that have their id, turn and time, and return those stored, with their positions.

        `skip_known` leaves out what `unseen` does. `recall=False` keeps these messages out of search. `since` is the
        `mark` at which their turn began: what has been forgotten after it is not stored again.
        """

    def mark(self) -> int:
        """The current change number, to pass as `since`."""

    def for_model(self) -> "Transcript":
        """The same log without the messages that are withheld from models."""

    def forgotten_in(self, history: Sequence[Message]) -> list[str]:
        """The texts of the messages in a client's history that have been forgotten here."""

    def without_forgotten(self, messages: Sequence[Message]) -> list[Message]:
        """Messages that are being imported, less those that were stored with that id or time and then forgotten."""

    def replace(self, messages: Sequence[Message], summary: Summary | None = None, *, recall: bool = True) -> None:
        """Swap the whole log for `messages`. Here `summary.through` counts how many of them it covers."""

    def count(self) -> int: ...

    def page(
        self, *, after: int | None = None, before: int | None = None, limit: int | None = None, newest: bool = False
    ) -> list[Message]:
        """Messages strictly between two positions, oldest first: the first `limit`, or the last if `newest`."""

    def delete_turn(self, turn: str) -> int:
        """Remove a turn, and the summary if it covers any of it. Returns how many messages went."""

    def summary(self) -> Summary | None: ...

    def save_summary(self, summary: Summary, *, previous: Summary | None, since: int, recall: bool = True) -> bool:
        """Store `summary`, unless the stored one is no longer `previous` or a message was removed after `since`."""


class RamTranscript:
    """A `Transcript` in a list, which drops the messages beyond `max_messages`. It is not searchable."""

    def __init__(self, max_messages: int | None = None) -> None:
        self._max_messages = max_messages
        self._messages: list[Message] = []
        self._summary: Summary | None = None
        self._last_position = self._removals = 0
        self._lock = threading.RLock()

    def mark(self) -> int:
        return self._removals

    def for_model(self) -> "RamTranscript":
        return self

    def forgotten_in(self, history: Sequence[Message]) -> list[str]:
        return []

    def without_forgotten(self, messages: Sequence[Message]) -> list[Message]:
        return list(messages)

    def append(
        self, messages: Sequence[Message], *, skip_known: bool = False, recall: bool = True, since: int | None = None
    ) -> list[Message]:
        with self._lock:
            fresh = unseen(messages, self._messages) if skip_known else messages
            stored = [replace(message, position=at) for at, message in enumerate(fresh, self._last_position + 1)]
            self._last_position += len(stored)
            self._messages += stored
            if self._max_messages is not None and len(self._messages) > self._max_messages:
                self._messages = newest_whole(self._messages, self._max_messages)
            return stored

    def replace(self, messages: Sequence[Message], summary: Summary | None = None, *, recall: bool = True) -> None:
        with self._lock:
            self._summary = summary and replace(summary, through=self._last_position + summary.through)
            self._messages = []
            self._removals += 1
            self.append(messages)

    def count(self) -> int:
        return len(self._messages)

    def page(
        self, *, after: int | None = None, before: int | None = None, limit: int | None = None, newest: bool = False
    ) -> list[Message]:
        with self._lock:
            start = 0 if after is None else bisect_right(self._messages, after, key=position_of)
            stop = len(self._messages) if before is None else bisect_left(self._messages, before, key=position_of)
            if limit is not None:
                start, stop = (max(start, stop - limit), stop) if newest else (start, min(stop, start + limit))
            return self._messages[start:stop]

    def delete_turn(self, turn: str) -> int:
        with self._lock:
            gone = [message for message in self._messages if message.turn == turn]
            self._messages = [message for message in self._messages if message.turn != turn]
            self._removals += 1
            if gone and self._summary and position_of(gone[0]) <= self._summary.through:
                self._summary = None
            return len(gone)

    def summary(self) -> Summary | None:
        return self._summary

    def save_summary(self, summary: Summary, *, previous: Summary | None, since: int, recall: bool = True) -> bool:
        with self._lock:
            if (self._summary, self._removals) != (previous, since) or not self.page(
                after=summary.through - 1, before=summary.through + 1
            ):
                return False
            self._summary = summary
            return True


class MessageLog:
    """The state of a `Conversation`: its transcript, the limit on its buffer, and the current turn."""

    def __init__(
        self,
        transcript: Transcript,
        max_messages: int | None,
        *,
        recall: bool = True,
        session: str | None = None,
        user: str | None = None,
    ) -> None:
        self.transcript, self.recall, self.session, self.user = transcript, recall, session, user
        self.max_messages = None if max_messages is None else checked_count(max_messages, "max_messages")
        self.started_turn: str | None = None
        self._writing = threading.Lock()

    def start_turn(self) -> str:
        with self._writing:
            self.started_turn = new_id()
            return self.started_turn

    def append(self, checked: Sequence[Message], *, imported: bool = False, since: int | None = None) -> list[Message]:
        """Store messages, and return them as stored. Those that are `imported` are stored only once."""
        if not checked:
            return []
        with self._writing:
            joins = checked[0].role != "user" and checked[0].turn is None
            turn = self.turn() if joins else self.started_turn
            complete = stamped(checked, turn=turn, started=self.started_turn is not None, imported=imported)
            stored = self.transcript.append(complete, skip_known=imported, recall=self.recall, since=since)
            self.started_turn = None
        return stored

    def replace(self, messages: Sequence[Message], summary: Summary | None = None) -> None:
        self.transcript.replace(messages, summary, recall=self.recall)
        self.started_turn = None

    def last(self) -> Message | None:
        return next(iter(self.transcript.page(limit=1, newest=True)), None)

    def turn(self) -> str | None:
        return self.started_turn or (last.turn if (last := self.last()) else None)

    def buffer(self) -> list[Message]:
        if self.max_messages is None:
            return self.transcript.page()
        newest = self.transcript.page(limit=self.max_messages + 1, newest=True)
        return newest_whole(newest, self.max_messages) if len(newest) > self.max_messages else newest

    def backwards(self, *, whole: bool = False) -> Iterator[Message]:
        """The buffer, or the `whole` transcript, newest first, read in growing pages only as far as it is used."""
        if self.max_messages is not None and not whole:
            yield from reversed(self.buffer())
            return
        before, size = None, _FIRST_PAGE
        while True:
            page = self.transcript.page(before=before, limit=size, newest=True)
            yield from reversed(page)
            if len(page) < size:
                return
            before, size = page[0].position, min(2 * size, _LARGEST_PAGE)
