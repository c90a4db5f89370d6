"""What one caller's slow requests cost the others, on a real server in a process of its own."""

import itertools
import socket
import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import httpx2

from benchmarks.faults.processes import CONTEXT
from benchmarks.scale.costs import ms
from benchmarks.scale.stores import USERS, StandIn
from benchmarks.speed.table import p95
from benchmarks.speed.workloads import Workloads
from memory_rag import Memory
from memory_rag.serve import app
from memory_rag.serve.answering import Answering
from memory_rag.serve.guard import Access


def beside_slow_requests(store: Path, workloads: Workloads) -> dict[str, float]:
    """One client searches while another sends one slow request after another."""
    questions, users = workloads.scale.large.questions[:100], itertools.cycle(list(workloads.chats.users)[:USERS])
    with app.listen("127.0.0.1", 0, Access()) as listener:
        server = CONTEXT.Process(target=_serve, args=(listener, store, workloads))
        server.start()
        try:
            with httpx2.Client(base_url=app.url_of(listener), timeout=120) as http:

                def post(path: str, **body: object) -> None:
                    http.post(path, json=body).raise_for_status()

                def searches() -> float:
                    return p95([ms(partial(post, "/search", query=one)) for one in questions]) / 1e3

                searches()
                return {
                    "alone": searches(),
                    "beside `why`": _beside(searches, lambda: post("/why", query="Who won?", expected="the kernel")),
                    "beside erasures": _beside(searches, lambda: post(f"/forget?user={next(users)}", everything=True)),
                }
        finally:
            server.terminate()
            server.join()


def writes_beside_compaction(store: Path, workloads: Workloads) -> tuple[float, float]:
    """The seconds that `compact` takes after a shared document has gone, and that the slowest write takes meanwhile."""
    with Memory(store, embedder=StandIn(workloads)) as memory:
        memory.forget(source=memory.sources()[0])
        chat, waits = memory.conversation("chat", user="writer"), list[float]()

        def write() -> None:
            waits.append(ms(lambda: chat.add("user", f"Message {len(waits)}")))
            time.sleep(0.2)

        write()
        return _beside(lambda: ms(memory.compact), write) / 1e3, max(waits[1:]) / 1e3


def _beside(measure: Callable[[], float], slow: Callable[[], None]) -> float:
    done = threading.Event()

    def keep_busy() -> None:
        while not done.is_set():
            slow()

    (thread := threading.Thread(target=keep_busy)).start()
    try:
        return measure()
    finally:
        done.set()
        thread.join()


def _serve(listener: socket.socket, store: Path, workloads: Workloads) -> None:
    with Memory(store, embedder=StandIn(workloads)) as memory:
        app.server_for(app.create_app(memory, Access(), Answering())).run([listener])
