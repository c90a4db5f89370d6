"""What the loop asks its driver to do. The loop itself never waits, so one loop serves sync and async callers."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Block:
    """Run work that may take a while, such as reading the store, and send back its result."""

    work: Callable[[], Any]


@dataclass(frozen=True)
class Send:
    """Make a request with the OpenAI client, and send back the response. The driver keeps a stream open for `Read`."""

    request: Callable[[Any], Any]
    stream: bool = False


@dataclass(frozen=True)
class Read:
    """Send back the next chunk of the open stream, or `END`."""


@dataclass(frozen=True)
class Invoke:
    """Run tools side by side, and send back the result of each, or the exception that it raised."""

    calls: Sequence[Callable[[], Any]]


@dataclass(frozen=True)
class Emit:
    """Hand text to the reader of a stream."""

    text: str


END = object()

Effect = Block | Send | Read | Invoke | Emit
Steps = Generator[Effect, Any, T]


def blocking(work: Callable[[], T]) -> Steps[T]:
    result: T = yield Block(work)
    return result
