"""Putting one request together so that it fits: one system message, the history, and the current turn."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice, takewhile

from memory_rag.agent.model import REQUEST_OVERHEAD, Budget
from memory_rag.agent.prompt import provided
from memory_rag.agent.reply import TokenReport
from memory_rag.agent.settings import Settings
from memory_rag.answer.citations import without_marks
from memory_rag.answer.recall import Recalled
from memory_rag.answer.section import FRAME, NOTHING_RELEVANT, Numbering, dated, fenced, section
from memory_rag.chat.conversation import for_model, log_of
from memory_rag.chat.meter import MESSAGE_OVERHEAD
from memory_rag.chat.turns import position_of, steps, turns_backwards, well_formed
from memory_rag.chat.window import Trimmer, first_task, tool_cap
from memory_rag.errors import ContextWindowError
from memory_rag.messages import Message, ToolCall
from memory_rag.models.chat_assembly import is_json
from memory_rag.records import Hit

_SEARCHED_FOR_FIRST = 16

_GAP = "\n\n"
_HISTORY_SHARE = 0.4  # Of the free room, what retrieval leaves to a history that needs it.
_PASSAGES_SHARE = 1 / 3  # What a growing turn leaves to the passages.
_SHORTEST_SUMMARY = 48


class History:
    """The current turn and the turns before it. With no `task`, the newest stored turn is the current one."""

    def __init__(self, settings: Settings, task: Message | None) -> None:
        self._name, self._user_name = settings.name, settings.user_name
        conversation, window = for_model(settings.conversation), settings.window
        self.summary = log_of(conversation).transcript.summary() if window.summary else None
        turns = turns_backwards(log_of(conversation).backwards())
        self.turn = [task] if task is not None else next(turns, [])
        watermark = self.summary.through if self.summary else -1
        unsummarised = takewhile(lambda turn: position_of(turn[-1]) > watermark, turns)
        self._unread = islice(unsummarised, window.last.count if window.last else None)
        self._read: list[tuple[list[Message], list[Message]]] = []
        first = first_task(conversation.page(limit=_SEARCHED_FOR_FIRST)) if window.fit.keep_first else []
        self.first = self.view([one for one in first if all(one.id != held.id for held in self.turn)])

    def earlier(self) -> Iterator[list[Message]]:
        """The turns before the current one as the model sees them, newest first."""
        return (viewed for _, viewed in self._turns())

    def turn_before(self) -> list[Message]:
        """As it is stored."""
        return next((stored for stored, _ in self._turns()), [])

    def last(self, turns: int) -> list[Message]:
        """The last `turns` earlier turns as the model sees them, oldest first."""
        return [message for turn in reversed([*islice(self.earlier(), turns)]) for message in turn]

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
            message = replace(message, content=without_marks(message.content))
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


@dataclass(frozen=True)
class Request:
    messages: list[Message]
    passages: dict[int, Hit]
    held: frozenset[str]
    """The ids of the conversation's messages that it holds."""
    tokens: TokenReport


class Composer:
    """When space is short, it drops old turns, then the weakest passages, and then shortens tool results."""

    def __init__(self, settings: Settings, history: History, numbering: Numbering) -> None:
        self._settings, self._history, self._numbering = settings, history, numbering
        self._meter = settings.meter

    def instructions(self) -> str:
        """The system prompt as the providers have it now."""
        parts = [self._settings.prompt, *map(provided, list(self._settings.providers))]
        return _GAP.join(filter(None, parts))

    def room_for_passages(self, instructions: str, turn: list[Message]) -> tuple[int, frozenset[str]]:
        """The tokens that retrieval may fill, and the ids of the messages that the request is sure to hold."""
        trimmer, room = self._trimmer(), self._room(instructions)
        current = self._current_turn(turn, room)
        room -= self._meter.messages(current) + self._cost(FRAME) + self._budget().margin
        wanted = self._settings.recall.max_tokens if self._settings.recall else 0
        left = max(int(room * _HISTORY_SHARE), room - wanted)
        summary = self._cost(self._summary(left))
        kept = trimmer.history(self._history.earlier(), left - summary, self._history.first)
        return room - summary - self._meter.messages(kept) + self._meter.messages(self._history.first), _ids(
            kept + current
        )

    def compose(self, instructions: str, turn: list[Message], hits: Recalled | None, ceiling: int | None) -> Request:
        """`hits` is None where there was no search. Only what cannot be dropped may go over the `ceiling`."""
        most, budget = self._room(instructions), self._budget()
        room = most - max(budget.margin, 0 if ceiling is None else budget.room - ceiling)
        wanted = self._cost(self._context(hits))
        current = self._current_turn(turn, room - min(wanted, int(room * _PASSAGES_SHARE)), room, most)
        room -= self._meter.messages(current)
        while hits is not None and self._cost(self._context(hits)) > room:
            hits = _shorter(hits)
        room -= self._cost(self._context(hits))
        summary = self._summary(room)
        kept = self._trimmer().history(self._history.earlier(), room - self._cost(summary), self._history.first)
        held = _ids(kept + current)
        if hits and any(hits):
            fresh = Recalled(*([hit for hit in some if not self._is_held(hit, held, bool(summary))] for some in hits))
            hits = fresh if any(fresh) else None
        context = self._context(hits)
        tokens = TokenReport(
            system=REQUEST_OVERHEAD + MESSAGE_OVERHEAD + self._meter.text(instructions),
            context=self._cost(context),
            history=self._cost(summary) + self._meter.messages(kept + current),
            tools=self._meter.text(self._settings.tools.schema_text),
            reserve=budget.reserve,
            window=budget.window,
        )
        messages = self._arranged([instructions, summary], context, kept + current)
        return Request(messages, self._numbering.proposed(chain(*hits or ())), held, tokens)

    def _arranged(self, system: list[str], context: str, messages: list[Message]) -> list[Message]:
        # Some chat templates refuse a second system message, so stored ones join the first.
        system[1:1] = [message.text for message in messages if message.role == "system"]
        messages = [message for message in messages if message.role != "system"]
        newest = max((at for at, message in enumerate(messages) if message.role == "user"), default=None)
        if context and newest is not None and self._settings.recall and self._settings.recall.options.beside_message:
            text, media = context + _GAP + messages[newest].text, messages[newest].media
            messages[newest] = replace(messages[newest], content=(text, *media) if media else text)
        else:
            system.append(context)
        text = _GAP.join(filter(None, system))
        return [Message("system", text), *messages] if text else messages

    def _current_turn(self, turn: list[Message], *rooms: int) -> list[Message]:
        """The turn, fitted to the first of `rooms` that can take it."""
        try:
            return self._trimmer().current_turn(turn, rooms[0])
        except ContextWindowError as error:
            if len(rooms) > 1:
                return self._current_turn(turn, *rooms[1:])
            budget = self._budget()
            size = f"{budget.window:,} tokens"
            advice = (
                f"is not known, so {size} are assumed: give it as context_length=" if budget.assumed else f"is {size}"
            )
            raise ContextWindowError(f"{error} The size {advice}.") from None

    def _room(self, instructions: str) -> int:
        fixed = MESSAGE_OVERHEAD + self._meter.text(instructions) + self._meter.text(self._settings.tools.schema_text)
        return self._budget().room - fixed - self._meter.messages(self._history.first)

    def _context(self, hits: Recalled | None) -> str:
        today = self._settings.recall.today() if self._settings.recall else None
        if hits is None:
            return "" if self._settings.recall and self._settings.recall.options.automatic else dated(today)
        return section(self._numbering.proposed(chain(*hits)), today) or f"{dated(today)} {NOTHING_RELEVANT}"

    def _summary(self, room: int) -> str:
        if self._history.summary is None or not self._history.summary.text or room < _SHORTEST_SUMMARY:
            return ""
        text = self._meter.head(self._history.summary.text, room - self._cost(_summary_section("")))
        return _summary_section(text) if text and self._cost(_summary_section(text)) <= room else ""

    def _is_held(self, hit: Hit, held: frozenset[str], has_summary: bool) -> bool:
        if hit.kind != "message" or hit.source != self._settings.conversation.session:
            return False
        return has_summary if hit.role == "summary" else hit.id in held

    def _cost(self, part: str) -> int:
        return self._meter.text(part) + self._meter.text(_GAP) if part else 0

    def _budget(self) -> Budget:
        return self._settings.model.budget(self._settings.window.fit)

    def _trimmer(self) -> Trimmer:
        return Trimmer(self._meter, tool_cap(self._settings.window.fit, self._budget().window), _is_review)


def _shorter(hits: Recalled) -> Recalled | None:
    """Without the last of the passages or of the profile, whichever is the longer."""
    found, profile = (sum(len(hit.text) for hit in some) for some in hits)
    fewer = hits._replace(found=hits.found[:-1]) if found >= profile else hits._replace(profile=hits.profile[:-1])
    return fewer if any(fewer) and fewer != hits else None


def _is_review(message: Message) -> bool:
    """A draft, or the request to improve it: the only messages without an id or a tool call."""
    return message.id is None and not message.tool_calls


def _summary_section(text: str) -> str:
    return f"Earlier in this conversation:\n{fenced('summary', text)}"


def _ids(messages: list[Message]) -> frozenset[str]:
    return frozenset(message.id for message in messages if message.id)
