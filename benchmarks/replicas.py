"""Two replicas on one PostgreSQL and one Chroma server, under load and faults, beside one embedded server.

Run `python -m benchmarks.replicas [--seconds 60] [--clients 32]`. It starts every server itself, on loopback.
Each client is a user who writes, finds that write on the other replica, then searches by meaning with the words of
a neighbour's newest write. One replica is killed and started again, and then Chroma. At the end every acknowledged
write is looked for on each replica, and `doctor` checks the indexes.
Exits with 1 on any loss, leak, stale read or error.
"""

import argparse
import itertools
import os
import random
import re
import secrets
import signal
import statistics
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import httpx2
from huggingface_hub.constants import HF_HOME

from benchmarks import servers
from benchmarks.servers import Service
from memory_rag import Memory
from memory_rag.cli.options import positive
from memory_rag.cli.output import note
from memory_rag.retrieval.nearest import NARROW

PARTS = ("lid", "spout", "base", "handle", "filter", "switch", "cord", "gauge", "hinge", "seal")
TROUBLES = ("leaks", "rattles", "overheats", "sticks", "cracks", "rusts", "hums", "flickers")
CURES = ("descale it", "tighten the screw", "replace the gasket", "dry it overnight", "update the firmware")
FAILURES = ("lost", "leaked", "stale", "errors")
DAMAGE = "problems that doctor finds"
OWNER = re.compile(r"\bu(\d+)w\d+\b")
RECOVERY_SECONDS = 60


class Run:
    """What the clients of one set-up share."""

    def __init__(self, services: Sequence[Service], tokens: Sequence[str]) -> None:
        self.services = services
        self.killed: Service | None = None
        self.stop = threading.Event()
        self.counts: Counter[str] = Counter()
        self.seconds: dict[str, list[float]] = {"write": [], "search": []}
        self.clients = [Client(self, number, token) for number, token in enumerate(tokens)]
        self._lock = threading.Lock()

    def count(self, what: str, detail: str = "") -> None:
        with self._lock:
            self.counts[what] += 1
            if what in FAILURES and self.counts[what] <= 5:
                note(f"{what}: {detail}")

    def each(self, work: Callable[["Client"], None], meanwhile: Callable[[], None] = lambda: None) -> None:
        with ThreadPoolExecutor(len(self.clients)) as pool:
            running = [pool.submit(work, client) for client in self.clients]
            try:
                meanwhile()
            finally:
                self.stop.set()
        for future in running:
            future.result()


class Client:
    def __init__(self, run: Run, number: int, token: str) -> None:
        self._run, self._number, self._random = run, number, random.Random(number)
        self.http = servers.client(headers={"Authorization": f"Bearer {token}"}, timeout=120)
        self.acknowledged: list[str] = []

    def work(self) -> None:
        run = self._run
        for step in itertools.count(self._number):
            if run.stop.is_set():
                return
            here, other = (run.services[(step + offset) % len(run.services)] for offset in (0, 1))
            mark = f"u{self._number}w{step}"
            if self._write(here, mark, step):
                self.acknowledged.append(mark)
                found = self._finds(other, mark, "search")
                if found is not None:
                    run.count("read back at once" if found else "stale", f"{mark} at {other.url}")
            neighbour = run.clients[self._number - 1].acknowledged[-1:]
            self.search(other, " ".join([self._trouble(), *neighbour]), "search")

    def search(self, service: Service, query: str, timed: str | None) -> dict[str, Any] | None:
        body = self._send(service, "POST", "/search", {"query": query}, timed)
        if body and body["degraded"] and timed:
            self._run.count("degraded searches")
        return body

    def audit(self) -> None:
        for mark in self.acknowledged:
            if not all(self._finds(service, mark, None) for service in self._run.services):
                self._run.count("lost", mark)
        for service, path in itertools.product(self._run.services, ("/facts", "/documents", "/sessions/log/messages")):
            self._send(service, "GET", path, None, None)

    def _write(self, service: Service, mark: str, step: int) -> bool:
        text = f"Ticket {mark}: {self._trouble()}."
        method, path, body = (
            ("POST", "/facts", {"text": text}),
            ("PUT", f"/documents/{mark}", {"text": text}),
            ("POST", "/sessions/log/messages", {"messages": [{"role": "user", "content": text}]}),
        )[step % 3]
        return self._send(service, method, path, body, "write") is not None

    def _finds(self, service: Service, mark: str, timed: str | None) -> bool | None:
        body = self._send(service, "POST", "/search", {"query": mark, "mode": "keyword"}, timed)
        return None if body is None else any(f"{mark}:" in hit["text"] for hit in body["hits"])

    def _send(self, service: Service, method: str, path: str, body: object, timed: str | None) -> dict[str, Any] | None:
        """The response, which is checked for other users' marks; None if there was none, or an error."""
        run, started = self._run, time.perf_counter()
        was_down = run.killed is service
        try:
            response = self.http.request(method, service.url + path, json=body)
        except httpx2.TransportError as error:
            expected = was_down or run.killed is service
            run.count("unanswered by the killed replica" if expected else "errors", f"{path}: {error!r}")
            return None
        if any(int(owner) != self._number for owner in OWNER.findall(response.text)):
            run.count("leaked", f"user {self._number} got {response.text[:300]}")
        if not response.is_success:
            run.count("errors", f"{path}: {response.status_code} {response.text[:300]}")
            return None
        if timed:
            run.seconds[timed].append(time.perf_counter() - started)
        return dict(response.json())

    def _trouble(self) -> str:
        return f"the {self._random.choice(PARTS)} {self._random.choice(TROUBLES)}"


def fill(memory: Memory, passages: int) -> None:
    """Shared manuals, with a section for each passage."""
    pick = random.Random(0).choice
    sections = [
        f"# Case {number}\n\nIf the {pick(PARTS)} of model {number} {pick(TROUBLES)}, {pick(CURES)}."
        for number in range(passages)
    ]
    for start in range(0, passages, 100):
        memory.add("\n\n".join(sections[start : start + 100]), source=f"manual-{start // 100}.md")
    if memory.status().passages <= NARROW:
        raise SystemExit(f"Chroma is only asked about a scope of over {NARROW:,} passages. Raise --passages.")


def faults(run: Run, chroma: Service, seconds: float) -> None:
    """The load goes on past `seconds` if the machine is too slow to fit both outages in."""
    started = time.monotonic()

    def at(share: float) -> None:
        time.sleep(max(0.0, started + share * seconds - time.monotonic()))

    at(0.2)
    run.killed = run.services[-1]
    run.killed.kill()
    note("Killed a replica.")
    at(0.3)
    run.killed.start()
    run.killed = None
    at(0.6)
    chroma.kill()
    note("The replica is back. Killed Chroma.")
    time.sleep(0.15 * seconds)
    chroma.start()
    at(1)


def measure(run: Run, meanwhile: Callable[[], None]) -> dict[str, str]:
    for service in run.services:
        run.clients[0].search(service, "load the embedder", None)
    note(f"{len(run.clients)} clients start on {' and '.join(service.url for service in run.services)}.")
    started = time.perf_counter()
    run.each(Client.work, meanwhile)
    elapsed = time.perf_counter() - started
    note("Looking for every acknowledged write.")
    run.each(Client.audit)
    deadline = time.monotonic() + RECOVERY_SECONDS
    for service in run.services:
        while (body := run.clients[0].search(service, "the lid leaks", None)) and body["degraded"]:
            if time.monotonic() > deadline:
                run.count("errors", f"{service.url} is still degraded: {body['degraded']}")
                break
            time.sleep(0.5)
    for client in run.clients:
        client.http.close()
    everything = [*run.seconds["write"], *run.seconds["search"]]
    counted = ("read back at once", "unanswered by the killed replica", "degraded searches", *FAILURES)
    return {
        "seconds": f"{elapsed:.0f}",
        "requests answered": f"{len(everything):,}",
        "requests a second": f"{len(everything) / elapsed:.1f}",
        "p95 ms": _p95(everything),
        **{f"p95 ms, {kind}": _p95(times) for kind, times in run.seconds.items()},
        "acknowledged writes": f"{sum(len(client.acknowledged) for client in run.clients):,}",
        **{what: f"{run.counts[what]:,}" for what in counted},
    }


def examine(memory: Memory) -> dict[str, str]:
    """Whether the indexes still find the passages that they claim to hold."""
    problems = memory.doctor().problems
    for problem in problems:
        note(problem)
    return {DAMAGE: str(len(problems))}


def _p95(seconds: list[float]) -> str:
    return f"{1000 * statistics.quantiles(seconds, n=20)[-1]:,.0f}" if len(seconds) > 1 else "-"


def replicated(folder: Path, tokens: list[str], arguments: argparse.Namespace) -> dict[str, str]:
    with ExitStack() as stack:
        database, chroma = stack.enter_context(servers.postgres()), stack.enter_context(servers.chroma(folder))
        with Memory(database, chroma=chroma.url) as memory:
            fill(memory, arguments.passages)
        options = ["--store", database, "--chroma", chroma.url, "--tokens", str(folder / "tokens")]
        run = Run([stack.enter_context(servers.replica(folder, name, options)) for name in ("a", "b")], tokens)
        results = measure(run, lambda: faults(run, chroma, arguments.seconds))
        with Memory(database, chroma=chroma.url) as memory:
            return results | examine(memory)


def embedded(folder: Path, tokens: list[str], arguments: argparse.Namespace) -> dict[str, str]:
    with Memory(folder / "store") as memory:
        fill(memory, arguments.passages)
    options = ["--store", str(folder / "store"), "--tokens", str(folder / "tokens")]
    with servers.replica(folder, "embedded", options) as service:
        results = measure(Run([service], tokens), lambda: time.sleep(arguments.seconds))
        with Memory(folder / "store") as memory:
            return results | examine(memory)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seconds", type=positive, default=60, help="of load on each set-up (default: 60)")
    parser.add_argument("--clients", type=positive, default=32, help="default: 32")
    parser.add_argument("--passages", type=positive, default=3000, help="in the shared documents (default: 3000)")
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the servers are stopped then too.
    tokens = [secrets.token_hex(24) for _ in range(arguments.clients)]
    with tempfile.TemporaryDirectory(prefix="memory-rag-replicas-") as name:
        folder = Path(name)
        os.environ |= {"HF_HOME": HF_HOME, "XDG_CACHE_HOME": str(folder / "cache")}
        (folder / "tokens").write_text("".join(f"{token} user:u{number}\n" for number, token in enumerate(tokens)))
        two, one = replicated(folder, tokens, arguments), embedded(folder, tokens, arguments)
    print("| | Two replicas, with faults | One embedded server |\n|---|---|---|")
    print("\n".join(f"| {row} | {two[row]} | {one[row]} |" for row in two))
    witnessed = ("read back at once", "unanswered by the killed replica", "degraded searches")
    if unseen := [row for row in witnessed if two[row] == "0"]:
        note(f"The run shows nothing, as this is 0: {', '.join(unseen)}. Raise --seconds.")
    return int(bool(unseen) or any(column[row] != "0" for column in (two, one) for row in (*FAILURES, DAMAGE)))


if __name__ == "__main__":
    sys.exit(main())
