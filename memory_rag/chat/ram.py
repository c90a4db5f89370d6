"""The transcript of a conversation that has no store."""

import threading
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import replace

from memory_rag.chat.turns import newest_whole, position_of
from memory_rag.messages import Message, Summary, unseen


class RamTranscript:
    """A `Transcript` in a list, which lets go of the messages beyond `max_messages`. Nothing here is ever recalled."""

    def __init__(self, max_messages: int | None = None) -> None:
        self._max_messages = max_messages
        self._messages: list[Message] = []
        self._summary: Summary | None = None
        self._last_position = 0
        self._lock = threading.RLock()

    def append(self, messages: Sequence[Message], *, skip_known: bool = False, recall: bool = True) -> list[Message]:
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
            if gone and self._summary and position_of(gone[0]) <= self._summary.through:
                self._summary = None
            return len(gone)

    def summary(self) -> Summary | None:
        return self._summary

    def save_summary(self, summary: Summary, *, previous: Summary | None, recall: bool = True) -> bool:
        with self._lock:
            if self._summary != previous or not self.page(after=summary.through - 1, before=summary.through + 1):
                return False
            self._summary = summary
            return True
