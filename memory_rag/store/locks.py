"""Locks between threads and processes. The system frees one when its holder dies."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

from memory_rag.errors import StoreError

WAIT_SECONDS = 60.0
_POLL_SECONDS = 0.002


class BusyError(StoreError):
    """Another thread or process held a lock for the whole wait."""


def this_process() -> str:
    # The arguments are left out: they may hold a key or a user's text.
    return f"process {os.getpid()} ({Path(sys.argv[0]).name if sys.argv and sys.argv[0] else 'python'})"


class Lock:
    def __init__(self, path: Path, guards: str) -> None:
        self._guards = guards
        self._holder = path.with_suffix(".holder")
        self._threads = threading.Lock()
        self._file = filelock.FileLock(path.with_suffix(".lock"), mode=0o600, thread_local=False)

    @contextmanager
    def held(self, wait: float | None = None) -> Iterator[None]:
        wait = WAIT_SECONDS if wait is None else wait
        deadline = time.monotonic() + wait
        if not self._threads.acquire(timeout=wait):
            raise self._busy(wait)
        try:
            try:
                self._file.acquire(timeout=max(0.0, deadline - time.monotonic()), poll_interval=_POLL_SECONDS)
            except filelock.Timeout:
                raise self._busy(wait) from None
            self._sign()
            yield
        finally:
            self._file.release(force=True)
            self._threads.release()

    def _sign(self) -> None:
        with suppress(OSError):  # A full disk must not keep anyone from the lock.
            descriptor = os.open(self._holder, os.O_WRONLY | os.O_CREAT, 0o600)
            try:
                os.write(descriptor, this_process().encode(errors="replace").ljust(120)[:120])
            finally:
                os.close(descriptor)

    def _busy(self, wait: float) -> BusyError:
        try:
            holder = self._holder.read_text(errors="replace").strip()
        except OSError:
            holder = "another process"
        return BusyError(f"Waited {wait:g} s for {self._guards}, held by {holder}. Let it finish, or stop it.")
