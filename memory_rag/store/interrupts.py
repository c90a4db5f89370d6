"""Context managers that let go of what they hold wherever Ctrl-C strikes.

An interrupt inside contextlib's own `__enter__` or `__exit__` leaves the generator suspended, with its lock and
transaction, for as long as the traceback lives. In a notebook that is until the next error.
"""

import functools
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, ParamSpec, TypeVar, cast

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")


def interruptible(steps: Callable[Arguments, Iterator[Value]]) -> Callable[Arguments, AbstractContextManager[Value]]:
    """`contextlib.contextmanager`, for use in a `with` statement only."""
    manager = contextmanager(steps)

    @functools.wraps(steps)
    def start(*arguments: Arguments.args, **options: Arguments.kwargs) -> AbstractContextManager[Value]:
        return cast(AbstractContextManager[Value], _Block(manager(*arguments, **options)))

    return start


class _Block:
    def __init__(self, manager: Any) -> None:
        self._manager = manager
        self._watch: object = None

    def __enter__(self) -> Any:
        return self._manager.__enter__()

    @property
    def __exit__(self) -> Callable[..., Any]:
        # Only the `with` statement refers to `leave`, and no frame does, so it dies when the statement is left.
        leave, generator = functools.partial(self._leave), self._manager.gen
        self._watch = weakref.ref(leave, lambda _: generator.close())
        return leave

    def _leave(self, *error: object) -> Any:
        handled = self._manager.__exit__(*error)
        self._watch = None
        return handled
