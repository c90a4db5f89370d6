"""Where a conversation keeps its messages."""

from collections.abc import Sequence
from typing import Protocol

from memory_rag.messages import Message, Summary


class Transcript(Protocol):
    """An ordered log of messages with a summary. Each method is atomic and safe between threads."""

    def append(self, messages: Sequence[Message], *, skip_known: bool = False, recall: bool = True) -> list[Message]:
        """Store messages that have their id, turn and time, and return those stored, with their positions.

        `skip_known` leaves out what `unseen` does. `recall=False` keeps these messages out of search.
        """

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

    def save_summary(self, summary: Summary, *, previous: Summary | None, recall: bool = True) -> bool:
        """Store `summary`, unless the stored one is no longer `previous` or its last message has gone."""
