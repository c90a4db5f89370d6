"""The context window: which messages a request holds. The conversation itself is never trimmed."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from itertools import takewhile

from memory_rag.chat.meter import Meter
from memory_rag.chat.turns import steps, turns_backwards, well_formed
from memory_rag.chat.wire import checked_messages
from memory_rag.checks import checked_count, checked_name
from memory_rag.errors import ContextWindowError, InputError
from memory_rag.messages import Message
from memory_rag.text.tokens import TokenCounter

_SHORTEST_RESULT = 48
_LARGEST_DEFAULT_RESERVE = 8192


@dataclass(frozen=True)
class LastTurns:
    """Replay at most the last `count` turns before the current one. 0 replays none."""

    count: int

    def __post_init__(self) -> None:
        checked_count(self.count, "LastTurns' count", 0)


@dataclass(frozen=True, kw_only=True)
class RollingSummary:
    """Past `after` unsummarised messages, fold the oldest `fold` into a summary that is sent in their place."""

    after: int = 20
    fold: int = 10
    max_tokens: int = 400
    """The longest that the summary may grow."""
    prompt: str | None = None
    """What to tell the model in place of the default instructions."""
    model: str | None = None
    """Another model on the agent's server."""

    def __post_init__(self) -> None:
        checked_count(self.max_tokens, "RollingSummary's max_tokens", 16)
        if checked_count(self.fold, "RollingSummary's fold") > checked_count(self.after, "RollingSummary's after"):
            raise InputError(f"RollingSummary cannot fold {self.fold} of {self.after} messages. Lower fold=.")
        for what in ("prompt", "model"):
            if getattr(self, what) is not None:
                checked_name(getattr(self, what), f"RollingSummary's {what}", 100_000)


@dataclass(frozen=True)
class FitContextWindow:
    """Drop the oldest whole turns until the request and a reserve for the reply fit. Every agent has one.

    >>> len(FitContextWindow(30, 0).fit([Message("user", "word " * 50), Message("user", "And now?")]))
    1
    """

    max_tokens: int | None = None
    """For request and reply together. By default the model's window, which it never exceeds."""
    reserve_tokens: int | None = None
    """Kept free for the reply. By default a quarter of the window, and at most 8,192."""
    _: KW_ONLY
    keep_first: bool = False
    """Also keep the conversation's first task."""
    max_tool_tokens: int | None = None
    """A longer tool result is cut, with a mark. By default a quarter of the window."""

    def __post_init__(self) -> None:
        for what, minimum in (("max_tokens", 1), ("reserve_tokens", 0), ("max_tool_tokens", 16)):
            if getattr(self, what) is not None:
                checked_count(getattr(self, what), f"FitContextWindow's {what}", minimum)
        if self.max_tokens is not None and (self.reserve_tokens or 0) >= self.max_tokens:
            raise InputError(
                "FitContextWindow's reserve_tokens leaves no room for a request. Keep it below max_tokens."
            )

    def fit(self, messages: Iterable[Message], *, token_counter: TokenCounter | None = None) -> list[Message]:
        """Truncate by hand: the leading system messages, the last turn, and as many turns before it as fit."""
        if self.max_tokens is None:
            raise InputError("To truncate by hand, give the size: FitContextWindow(max_tokens).")
        meter, checked = Meter(token_counter), checked_messages(messages)
        system = list(takewhile(lambda message: message.role == "system", checked))
        turns = [kept for turn in turns_backwards(reversed(checked[len(system) :])) if (kept := well_formed(turn))]
        first = first_task(turns[-1]) if self.keep_first and len(turns) > 1 else []
        room = self.max_tokens - reserve(self, self.max_tokens) - meter.messages(system + first)
        trimmer = Trimmer(meter, tool_cap(self, self.max_tokens))
        current = trimmer.current_turn(turns[0] if turns else [], room)
        return system + trimmer.history(turns[1:], room - meter.messages(current), first) + current


Strategy = LastTurns | RollingSummary | FitContextWindow


@dataclass(frozen=True)
class Strategies:
    """At most one strategy of each kind."""

    fit: FitContextWindow
    last: LastTurns | None
    summary: RollingSummary | None

    @classmethod
    def of(cls, window: Strategy | Sequence[Strategy] | None) -> "Strategies":
        given = [] if window is None else list(window) if isinstance(window, list | tuple) else [window]
        if not all(isinstance(one, Strategy) for one in given) or len({type(one) for one in given}) < len(given):
            raise InputError("window takes FitContextWindow, LastTurns or RollingSummary, or a list with one of each.")
        return cls(
            fit=next((one for one in given if isinstance(one, FitContextWindow)), FitContextWindow()),
            last=next((one for one in given if isinstance(one, LastTurns)), None),
            summary=next((one for one in given if isinstance(one, RollingSummary)), None),
        )


def reserve(fit: FitContextWindow, size: int) -> int:
    return min(size // 4, _LARGEST_DEFAULT_RESERVE) if fit.reserve_tokens is None else fit.reserve_tokens


def tool_cap(fit: FitContextWindow, size: int) -> int:
    return fit.max_tool_tokens or max(size // 4, _SHORTEST_RESULT)


def first_task(messages: Iterable[Message]) -> list[Message]:
    return [message for message in messages if message.role == "user"][:1]


@dataclass(frozen=True)
class Trimmer:
    """Fits well-formed turns into a number of tokens."""

    meter: Meter
    tool_cap: int
    is_needed: Callable[[Message], bool] = lambda _: False
    """Which messages in the middle of the current turn must stay."""

    def current_turn(self, turn: list[Message], room: int) -> list[Message]:
        """Fit the current turn: shorten its tool results, then drop its middle, but never its task."""
        cap = self.tool_cap
        while self.meter.messages(fitted := self._capped(turn, cap)) > room and cap > _SHORTEST_RESULT:
            cap = max(cap * 3 // 4, _SHORTEST_RESULT)
        parts = steps(fitted)
        task = next((at for at, step in enumerate(parts) if step[0].role == "user"), None)
        needed, dropped = self.meter.messages(fitted), set()
        for at, step in enumerate(parts[:-1]):
            if needed > room and at != task and not self.is_needed(step[0]):
                needed -= self.meter.messages(step)
                dropped.add(at)
        if needed > room:
            raise ContextWindowError(
                f"The newest message takes {needed:,} tokens, and only {max(room, 0):,} are left beside the system "
                "prompt, the tools and the reserve for the reply. Shorten it, or raise the size of the window."
            )
        return [message for at, step in enumerate(parts) if at not in dropped for message in step]

    def history(self, newest_first: Iterable[list[Message]], room: int, first: list[Message]) -> list[Message]:
        """The `first` task, whose tokens are already counted, and the newest whole turns that fit."""
        kept: list[list[Message]] = []
        for turn in newest_first:
            holds_first = any(one is task or (task.id and one.id == task.id) for task in first for one in turn)
            fitted = self._capped(turn, self.tool_cap)
            room -= self.meter.messages(fitted) - (self.meter.messages(first) if holds_first else 0)
            if room < 0:
                break
            kept.append(fitted)
            first = [] if holds_first else first
        return first + [message for turn in reversed(kept) for message in turn]

    def _capped(self, turn: list[Message], cap: int) -> list[Message]:
        return [self._cut(message, cap) if message.role == "tool" else message for message in turn]

    def _cut(self, result: Message, cap: int) -> Message:
        text = self.meter.cut(result.text, cap)
        return result if text == result.text else replace(result, content=text)
