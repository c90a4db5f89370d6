"""Locks between threads and processes, and blocks that let go of them wherever Ctrl-C strikes.

To hold a lock is to have its file open. The system closes it when its holder dies, and closing a file runs no Python
code, so no interrupt can skip the release.
"""

import functools
import os
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from io import FileIO
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, cast

import filelock

from memory_rag.errors import StoreError

WAIT_SECONDS = 60.0
_POLL_SECONDS = 0.002
_NEXT_POLL_SECONDS = 0.0005
_YIELD_SECONDS = 0.25
_SIGNATURE_BYTES = 120

_files: set[weakref.ref[FileIO]] = set()
opening = threading.RLock()
"""Held while the set of open files changes, and over a fork."""

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")


class BusyError(StoreError):
    """Another thread or process held a lock for the whole wait."""


def this_process() -> str:
    # The arguments are left out: they may hold a key or a user's text.
    return f"process {os.getpid()} ({Path(sys.argv[0]).name if sys.argv and sys.argv[0] else 'python'})"


class Lock:
    def __init__(self, path: Path, guards: str) -> None:
        self._guards = guards
        self._path, self._queue = path.with_suffix(".lock"), path.with_suffix(".queue")

    def held(self, wait: float | None = None) -> AbstractContextManager[object]:
        """Take the lock now, until the end of the `with` statement that this is called in."""
        file = None
        try:
            file = _open(self._path)
            self._take(file, WAIT_SECONDS if wait is None else wait)
            with suppress(OSError):  # A full disk must not keep anyone from the lock.
                file.write(f" {this_process()}".encode(errors="replace").ljust(_SIGNATURE_BYTES)[:_SIGNATURE_BYTES])
            return file
        except BaseException as error:
            if file is not None:
                file.close()
            if isinstance(error, OSError):
                raise StoreError(f"Cannot lock {self._guards} with {self._path}: {error.strerror or error}.") from error
            raise

    def _take(self, file: FileIO, wait: float) -> None:
        """Whoever has the queue file is next, or a busy holder would take the lock again before any waiter woke."""
        start, is_next = time.monotonic(), False
        with _open(self._queue) as queue:
            while True:
                waited = time.monotonic() - start
                is_next = is_next or filelock.lock_descriptor(queue.fileno(), blocking=False)
                # The next in line is not waited for long: it may have been suspended.
                if (is_next or waited > _YIELD_SECONDS) and filelock.lock_descriptor(file.fileno(), blocking=False):
                    return
                if waited >= wait:
                    raise BusyError(
                        f"Waited {wait:g} s for {self._guards}, held by {_holder(file)}. Let it finish, or stop it."
                    )
                time.sleep(_NEXT_POLL_SECONDS if is_next else _POLL_SECONDS)


def _holder(file: FileIO) -> str:
    file.seek(1)  # Windows lets nobody read the locked byte.
    return file.read(_SIGNATURE_BYTES).decode(errors="replace").strip() or "another process"


def _open(path: Path) -> FileIO:
    with opening:
        file = FileIO(path, "r+", opener=lambda name, flags: os.open(name, flags | os.O_CREAT, 0o600))
        _files.add(weakref.ref(file, _files.discard))
    return file


def _close_in_child() -> None:
    """A child's copy of a file would keep the lock after the parent had let go."""
    for reference in list(_files):
        if (file := reference()) is not None:
            file.close()
    opening.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=opening.acquire, after_in_parent=opening.release, after_in_child=_close_in_child)


def interruptible(steps: Callable[Arguments, Iterator[Value]]) -> Callable[Arguments, AbstractContextManager[Value]]:
    """`contextlib.contextmanager`, for use in a `with` statement only.

    An interrupt inside contextlib's own `__enter__` or `__exit__` would leave the generator suspended, with its lock
    and transaction, for as long as the traceback lives. In a notebook that is until the next error.
    """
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
