"""The system prompt: fixed instructions, and providers that are asked anew for each call."""

import inspect
import json
import threading
from collections.abc import Callable, Iterator, Mapping, MutableMapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from typing import Any, Protocol, runtime_checkable
from zoneinfo import ZoneInfo

from memory_rag.checks import MAX_MESSAGE_CHARS, checked_name, checked_text
from memory_rag.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Prompt:
    """A system prompt in three parts, each a text or a list of points."""

    background: str | Sequence[str] = ()
    steps: str | Sequence[str] = ()
    output_instructions: str | Sequence[str] = ()

    def __post_init__(self) -> None:
        for name, part in vars(self).items():
            if not isinstance(part, Sequence) or not all(isinstance(point, str) for point in part):
                raise InputError(f"Prompt's {name} must be text or a list of texts.")

    def __str__(self) -> str:
        parts = {"Background": self.background, "Steps": self.steps, "Output instructions": self.output_instructions}
        return "\n\n".join(
            titled(title, part if isinstance(part, str) else "\n".join(f"- {point}" for point in part))
            for title, part in parts.items()
            if part
        )


@runtime_checkable
class ContextProvider(Protocol):
    """Live text for the system prompt. It is never stored, and an empty one is left out."""

    @property
    def title(self) -> str: ...

    def get_info(self) -> str | None: ...


Provider = ContextProvider | Callable[[], str | None]


class CurrentTime:
    """Tells the model the date and time, to the minute."""

    title = "Current time"

    def __init__(self, timezone: str | tzinfo = UTC) -> None:
        try:
            self._zone = timezone if isinstance(timezone, tzinfo) else ZoneInfo(timezone)
        except (KeyError, OSError, TypeError, ValueError):
            raise InputError(f'{timezone!r} is not a known time zone. Use a name such as "Europe/Paris".') from None

    def get_info(self) -> str:
        return datetime.now(self._zone).strftime("%A %Y-%m-%d %H:%M %Z")


class SharedState(MutableMapping[str, Any]):
    """A dict that every agent which holds it sees in its prompt: a user's profile, a session, a task's progress."""

    def __init__(self, title: str, values: Mapping[str, Any] | None = None) -> None:
        self.title = checked_name(title, "title")
        self._values = dict(values or {})
        self._lock = threading.Lock()

    def get_info(self) -> str:
        with self._lock:
            items = list(self._values.items())
        return "\n".join(f"- {_one_line(key)}: {_one_line(value)}" for key, value in items)

    def __getitem__(self, key: str) -> Any:
        return self._values[key]

    def __setitem__(self, key: str, value: Any) -> None:
        with self._lock:
            self._values[key] = value

    def __delitem__(self, key: str) -> None:
        with self._lock:
            del self._values[key]

    def __iter__(self) -> Iterator[str]:
        with self._lock:
            return iter(list(self._values))

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return f"SharedState({self.title!r}, {self._values!r})"


def _one_line(value: object) -> str:
    """A value that cannot pose as another entry or heading."""
    return (
        value if isinstance(value, str) and value.isprintable() else json.dumps(value, ensure_ascii=False, default=str)
    )


def title_of(provider: Provider) -> str:
    """A provider's own title, or one made of a function's name."""
    if isinstance(provider, ContextProvider) and not isinstance(provider, type):
        return checked_name(provider.title, "A provider's title")
    if not callable(provider) or isinstance(provider, type):
        raise InputError(f"A provider is a function, or an object with a title and get_info(), not {provider!r:.80}.")
    name = getattr(provider, "__name__", "")
    return name.replace("_", " ").strip().capitalize() if name.isidentifier() else "Context"


def provided(provider: Provider) -> str:
    """What `provider` says now, under its title."""
    info = provider.get_info() if isinstance(provider, ContextProvider) else provider()
    title = title_of(provider)
    if inspect.iscoroutine(info):
        info.close()
        raise InputError(f"The provider {title!r} is async. Make it a plain function: arun calls it in a thread.")
    text = "" if info is None else checked_text(info, f"What the provider {title!r} returns", MAX_MESSAGE_CHARS)
    return titled(title, text) if text.strip() else ""


def titled(title: str, text: str) -> str:
    return f"# {title}\n{text.strip()}"
