"""Child processes. Every store is opened in one, so that a crash in native code is counted and not suffered."""

import logging
import multiprocessing
import threading
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, Generic, TypeVar

from tqdm import tqdm

Result = TypeVar("Result")

PATIENCE_SECONDS = 300.0

# Children are forked from a server that has imported the libraries and has never opened a store.
CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(["chromadb", "tantivy", "memory_rag.memory", "benchmarks.faults.audit"])


class ChildFailedError(Exception):
    """A child crashed, hung or raised."""


class Child(Generic[Result]):
    def __init__(self, job: Callable[..., Result], *arguments: Any) -> None:
        self._answer, theirs = CONTEXT.Pipe(duplex=False)
        self.process = CONTEXT.Process(target=_run, args=(theirs, job, arguments))
        self.process.start()
        theirs.close()
        self.pid = self.process.pid or 0

    def has_ended(self, wait: float = 0) -> bool:
        return self._answer.poll(wait)

    def result(self, wait: float = PATIENCE_SECONDS) -> Result:
        try:
            if not self.has_ended(wait):
                raise ChildFailedError(f"the process hung for {wait:g} s")
            result, failure = self._answer.recv()
        except EOFError:
            self.process.join()
            raise ChildFailedError(f"the process died with status {self.process.exitcode}") from None
        finally:
            self.stop()
        if failure:
            raise ChildFailedError(failure)
        return result  # type: ignore[no-any-return]

    def stop(self) -> None:
        self.process.kill()
        self.process.join()
        self._answer.close()


def isolated(job: Callable[..., Result], *arguments: Any) -> Result:
    return Child(job, *arguments).result()


def _run(answer: Connection, job: Callable[..., object], arguments: tuple[Any, ...]) -> None:
    logging.getLogger("memory_rag").setLevel(logging.ERROR)  # Its warnings are about the faults that we cause.
    tqdm.set_lock(threading.RLock())  # Its usual lock is a semaphore, which a killed process leaves behind.
    try:
        answer.send((job(*arguments), None))
    except Exception:  # noqa: BLE001  (raised again in the parent)
        answer.send((None, traceback.format_exc()))
