"""Running work in a helper thread while the caller goes on."""

import functools
import os
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import TypeVar

Result = TypeVar("Result")


@contextmanager
def in_parallel(work: Callable[[], Result], *, worthwhile: bool) -> Iterator[Callable[[], Result]]:
    """Gives a function for the work's result, which does the work itself if no thread has begun it.

    The work does not outlive the block.
    """
    outcome: Future[Result] = Future()

    def run() -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(work())
            except BaseException as error:  # noqa: BLE001  (raised again in the caller's thread)
                outcome.set_exception(error)

    if worthwhile:
        in_background(run)
    try:
        yield lambda: work() if outcome.cancel() else outcome.result()
    finally:
        if not outcome.cancel():
            outcome.exception()


def in_background(work: Callable[[], Result]) -> Future[Result] | None:
    """None if no thread can be had: the process is at its limit, or Python is shutting down."""
    with suppress(RuntimeError):
        return _helpers(os.getpid()).submit(work)
    return None


@functools.cache
def _helpers(process: int) -> ThreadPoolExecutor:
    """Kept, since starting a thread costs half of what it saves. Threads do not survive a fork."""
    return ThreadPoolExecutor(thread_name_prefix="memory-rag")
