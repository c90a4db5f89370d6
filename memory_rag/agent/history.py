"""The conversation as one agent sees it during one run, read from the newest message only as far as needed."""

import json
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, takewhile

from memory_rag.agent.citations import rewritten
from memory_rag.agent.output import strings_in
from memory_rag.agent.settings import Settings
from memory_rag.chat.turns import position_of, steps, turns_backwards, well_formed
from memory_rag.chat.window import first_task
from memory_rag.messages import Message, ToolCall
from memory_rag.models.chat_assembly import is_json

_SEARCHED_FOR_FIRST = 16


class History:
    """The turn in hand and the turns before it. With no `task`, the newest stored turn is the one in hand."""

    def __init__(self, settings: Settings, task: Message | None) -> None:
        self._name, self._user_name = settings.name, settings.user_name
        conversation, window = settings.conversation, settings.window
        self.summary = conversation._transcript.summary() if window.summary else None
        turns = turns_backwards(conversation._backwards())
        self.turn = [task] if task is not None else next(turns, [])
        watermark = self.summary.through if self.summary else -1
        unsummarised = takewhile(lambda turn: position_of(turn[-1]) > watermark, turns)
        self._unread = islice(unsummarised, window.last.count if window.last else None)
        self._read: list[tuple[list[Message], list[Message]]] = []
        first = first_task(conversation.page(limit=_SEARCHED_FOR_FIRST)) if window.fit.keep_first else []
        self.first = self.view([one for one in first if all(one.id != held.id for held in self.turn)])

    def earlier(self) -> Iterator[list[Message]]:
        """The turns before the one in hand as the model sees them, newest first."""
        return (viewed for _, viewed in self._turns())

    def inputs(self, turns: int) -> list[Message]:
        """What others said to this agent in the last `turns` earlier turns, oldest first."""
        recent = [stored for stored, _ in islice(self._turns(), turns)]
        return [message for turn in reversed(recent) for message in turn if self.is_input(message)]

    def is_input(self, message: Message) -> bool:
        return message.role == "user" or (self._from_another(message) and not message.tool_calls)

    def view(self, turn: list[Message]) -> list[Message]:
        """A valid turn in which other agents speak as named users, and their tool traffic is left out."""
        own = [step for step in steps(turn) if not (self._from_another(step[0]) and step[0].tool_calls)]
        return [self._seen(message) for message in well_formed(one for step in own for one in step)]

    def _turns(self) -> Iterator[tuple[list[Message], list[Message]]]:
        yield from self._read
        for turn in self._unread:
            self._read.append((turn, self.view(turn)))
            yield self._read[-1]

    def _from_another(self, message: Message) -> bool:
        return message.role == "assistant" and message.name not in (None, self._name)

    def _seen(self, message: Message) -> Message:
        if message.citations and isinstance(message.content, str):
            # Its numbers belonged to another run's passages, and would now point at the wrong ones.
            message = replace(message, content=rewritten(message.content, lambda _: "") or message.content)
        if self.is_input(message) and message.name and (message.role, message.name) != ("user", self._user_name):
            text = f"{message.name}: {message.text}"
            message = replace(message, role="user", content=(text, *message.media) if message.media else text)
        if message.name or message.tool_calls:
            message = replace(message, name=None, tool_calls=tuple(map(_parsable, message.tool_calls)))
        return message


def _parsable(call: ToolCall) -> ToolCall:
    """Servers parse the arguments of old calls too, and fail on a model's broken JSON."""
    if is_json(call.arguments):
        return call
    return replace(call, arguments=json.dumps({"unparsed": call.arguments} if call.arguments else {}))


def words_of(message: Message) -> str:
    """What to search for: the text, or the values of structured content."""
    return "\n".join(strings_in(message.content)) if isinstance(message.content, dict) else message.text
