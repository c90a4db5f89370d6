"""Which messages a summary takes in next, and in what pieces."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from memory_rag.chat.meter import Meter
from memory_rag.chat.turns import position_of, starts_turn
from memory_rag.chat.window import RollingSummary
from memory_rag.chat.wire import as_line
from memory_rag.messages import Message


@dataclass(frozen=True)
class Piece:
    text: str
    through: int | None
    """The position that the summary reaches with this piece; None in the middle of a long message."""


def due(unsummarised: Sequence[Message], policy: RollingSummary) -> Sequence[Message]:
    """The oldest messages, in whole turns, that `policy` folds now. The newest turn always stays."""
    excess = len(unsummarised) - policy.after
    if excess <= 0:
        return []
    wanted = math.ceil(excess / policy.fold) * policy.fold
    ends = [at for at in range(1, len(unsummarised)) if starts_turn(unsummarised[at], after=unsummarised[at - 1])]
    return unsummarised[: next((end for end in ends if end >= wanted), max(ends, default=0))]


def pieces(messages: Sequence[Message], room: int, meter: Meter) -> Iterator[Piece]:
    """What the user and the assistant said, `room` tokens at a time. Tool traffic never enters a summary."""
    lines: list[str] = []
    used, through = 0, None
    for message in messages:
        said = message.role in ("user", "assistant") and not message.tool_calls
        line = as_line(message) if said else ""
        if lines and used + meter.text(line) + 1 > room:
            yield Piece("\n".join(lines), through)
            lines, used = [], 0
        while (start := meter.head(line, room - 1) or line[:1]) != line:
            yield Piece(start, None)
            line = line[len(start) :]
        if line:
            lines.append(line)
            used += meter.text(line) + 1
        through = position_of(message)
    if through is not None:
        yield Piece("\n".join(lines), through)
