"""Which messages a summary takes in next, and in what pieces."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from memory_rag.chat.meter import Meter
from memory_rag.chat.turns import position_of, starts_turn
from memory_rag.chat.window import RollingSummary
from memory_rag.chat.wire import as_line
from memory_rag.messages import Message, rests_on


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
    """What the user and the assistant said, `room` tokens at a time."""
    lines: list[str] = []
    used, through = 0, None
    for message in messages:
        line = _line(message)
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


def _line(message: Message) -> str:
    """A summary is recalled later, so it takes in no tool traffic, and no document's words that could go stale."""
    if message.role not in ("user", "assistant") or message.tool_calls:
        return ""
    if documents := dict.fromkeys(one.source for one in rests_on(message) if one.kind == "document"):
        return as_line(replace(message, content=f"(answered from {', '.join(documents)})"))
    return as_line(message)
