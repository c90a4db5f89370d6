"""Grouping messages into turns, and keeping tool calls with their results."""

import uuid
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from memory_rag.messages import Message, ToolCall
from memory_rag.records import content_hash


def new_id() -> str:
    return uuid.uuid4().hex


def position_of(message: Message) -> int:
    return message.position or 0


def stamped(messages: Sequence[Message], *, turn: str | None, started: bool, imported: bool) -> list[Message]:
    """The messages with an id, a turn and a time each.

    A user message starts a turn, unless `turn` was `started` just for it; the others join the turn in progress.
    The turns of `imported` messages are named after what they say, so that a longer export of one chat continues them.
    """
    now = datetime.now(UTC)
    repeats: Counter[str] = Counter()
    result = []
    for message in messages:
        if message.turn is not None:
            turn = message.turn
        elif turn is None or (message.role == "user" and not started):
            said = f"{message.id} {message.time} {message.name} {message.text}"
            repeats[said] += 1
            turn = content_hash(f"{repeats[said]} {said}") if imported and (message.id or message.time) else new_id()
        started = False
        result.append(replace(message, id=message.id or new_id(), turn=turn, time=message.time or now))
    return result


def newest_whole(messages: Sequence[Message], limit: int) -> list[Message]:
    """The last `limit` messages, less any tool results at their start, whose call is cut off."""
    start = max(0, len(messages) - limit)
    while start < len(messages) and messages[start].role == "tool":
        start += 1
    return list(messages[start:])


def turns_backwards(newest_first: Iterable[Message]) -> Iterator[list[Message]]:
    """Whole turns, the newest first, each in its own order. A tool result stays with the message before it."""
    turn: list[Message] = []
    for message in newest_first:
        if turn and starts_turn(turn[-1], after=message):
            yield turn[::-1]
            turn = []
        turn.append(message)
    if turn:
        yield turn[::-1]


def starts_turn(message: Message, *, after: Message) -> bool:
    if message.role == "tool":
        return False
    return message.role == "user" if message.turn is None else message.turn != after.turn


def steps(messages: Iterable[Message]) -> list[list[Message]]:
    """Group each message with the tool results after it. A request keeps or drops such a group whole."""
    found: list[list[Message]] = []
    for message in messages:
        if message.role == "tool" and found:
            found[-1].append(message)
        else:
            found.append([message])
    return found


def calls_with_results(step: Sequence[Message]) -> list[tuple[ToolCall, Message | None]]:
    """The calls of one step, each id once, with their results."""
    results = {message.tool_call_id: message for message in reversed(step[1:])}
    calls = {call.id: call for call in step[0].tool_calls}
    return [(call, results.get(call.id)) for call in calls.values()]


def well_formed(messages: Iterable[Message]) -> list[Message]:
    """The messages without what servers refuse: calls with no result, results with no call, empty messages."""
    kept: list[Message] = []
    for step in steps(messages):
        head = step[0]
        answered = {call: result for call, result in calls_with_results(step) if result is not None}
        if len(answered) != len(head.tool_calls):
            head = replace(head, tool_calls=tuple(answered))
        if head.role != "tool" and (answered or head.text.strip() or head.media):
            kept += [head, *answered.values()]
    return kept
