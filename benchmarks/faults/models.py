"""Embedders that fail or return nonsense, and a model download that is cut short."""

import hashlib
import os
import random
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.faults.audit import History, audit, audit_and_mend, build
from benchmarks.faults.entries import HashEmbedder
from benchmarks.faults.processes import isolated
from benchmarks.faults.tally import Tally
from benchmarks.faults.workload import Activity, Planner, Site, State, Step, perform
from memory_rag import EmbedderError, Memory
from memory_rag.models.minilm import FILES

Vectors = NDArray[np.float32]

_MODEL = "onnx/model.onnx"
_ACTIVITIES: tuple[Activity, ...] = ("ingest", "chat", "reembed")


def _raise(vectors: Vectors) -> Vectors:
    raise ConnectionError("the model's server went away")


_FAULTS: dict[str, Callable[[Vectors], Vectors]] = {
    "an exception": _raise,
    "NaN": lambda vectors: vectors * np.nan,
    "the wrong size": lambda vectors: vectors[:, :-1],
    "too few vectors": lambda vectors: vectors[:-1],
}


class _Failing(HashEmbedder):
    """Fails on documents after `calls` good calls."""

    def __init__(self, name: str, fault: str, calls: int) -> None:
        super().__init__(name)
        self._fault, self.calls = _FAULTS[fault], calls

    def embed_documents(self, texts: list[str]) -> Vectors:
        self.calls -= 1
        vectors = super().embed_documents(texts)
        return vectors if self.calls >= 0 else self._fault(vectors)


def run(root: Path, seed: int, quick: bool) -> Iterator[tuple[str, Tally]]:
    site, rng, tally = Site(root, root / "store"), random.Random(seed), Tally()
    state = isolated(build, site, rng.random())
    cases = [(activity, fault) for activity in _ACTIVITIES for fault in _FAULTS]
    for activity, fault in rng.sample(cases, 2) if quick else cases:
        steps = Planner(state, rng).plan(activity, 4)
        outcome, history = isolated(_work_with_failing_embedder, site, state, steps, fault)
        mended, state = isolated(audit_and_mend, site, history, rng.random(), False)
        outcome.add(mended)
        tally.add(outcome, f"{fault} during {activity}")
    yield "failing embedder", tally
    yield "download cut short", _download(root)


def _work_with_failing_embedder(site: Site, state: State, steps: list[Step], fault: str) -> tuple[Tally, History]:
    """A chat write is acknowledged without its vector. An ingest or a conversion raises."""
    tally, history, failing = Tally(), History(state, steps), _Failing("hash-a", fault, 1)
    with Memory(site.store, embedder=failing) as memory:
        for at, step in enumerate(steps):
            try:
                if step.activity == "reembed":
                    memory.reembed(failing := _Failing("hash-b", fault, 1))
                else:
                    perform(memory, site, step)
            except EmbedderError as error:
                tally.expect(failing.name in str(error), f"the error does not name the embedder: {error}")
                history = History(state, steps[:at], step)
                break
    tally.counts["faults"] += failing.calls < 0
    tally.counts["writes"] += sum(len(step.changes) for step in history.done)
    with site.open() as memory:
        audit(memory, history, tally, random.Random(0), embedded=False)
    return tally, history


class _Hub(ThreadingHTTPServer):
    """Serves the default model's real files on loopback. While `cutting`, it drops the model halfway, then refuses."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _HubRequest)
        self.files = {name: FILES.path(name).read_bytes() for name in ("tokenizer.json", _MODEL)}
        self.cutting, self.cuts = True, 0


class _HubRequest(BaseHTTPRequestHandler):
    server: _Hub

    def do_HEAD(self) -> None:
        self._begin()

    def do_GET(self) -> None:
        cut = self.server.cutting and self.path.endswith(_MODEL)
        if cut and self.server.cuts:
            self.send_error(403)
            return
        data = self._begin()
        self.server.cuts += cut
        self.wfile.write(data[: len(data) // 2] if cut else data)

    def _begin(self) -> bytes:
        data = next((data for name, data in self.server.files.items() if self.path.endswith(name)), b"")
        self.send_response(200 if data else 404)
        self.send_header("Content-Length", str(len(data)))
        self.send_header("ETag", f'"{hashlib.sha256(data).hexdigest()}"')
        self.send_header("X-Repo-Commit", self.path.partition("/resolve/")[2][:40])
        self.end_headers()
        return data

    def log_message(self, format: str, *arguments: Any) -> None:
        """Silent."""


def _download(root: Path) -> Tally:
    tally, notes = Tally(), root / "notes"
    notes.mkdir()
    (notes / "hours.txt").write_text("The shop closes at five.")
    with _Hub() as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        env = {key: value for key, value in os.environ.items() if not key.startswith(("HF_", "MEMORY_RAG_"))}
        env |= {"HF_HOME": str(root / "hub"), "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "NO_PROXY": "*"}

        def expect(words: str, *arguments: str) -> None:
            command = [sys.executable, "-m", "memory_rag", *arguments, "--store", str(root / "downloading")]
            done = subprocess.run(command, env=env, capture_output=True, text=True)
            said = done.stdout + done.stderr
            tally.expect(words in said and "Traceback" not in said, f"{arguments[0]} said: {said[-500:]}")
            tally.counts["queries"] += arguments[0] == "search"

        expect("Could not download", "ingest", str(notes))
        expect("closes at five", "search", "shop", "--mode", "keyword")
        hub.cutting = False
        expect("unchanged", "ingest", str(notes))
        # A file that is cut short in the cache itself is downloaded again.
        cached = next((root / "hub").glob(f"**/snapshots/*/{_MODEL}"))
        os.truncate(cached, cached.stat().st_size // 2)
        expect("closes at five", "search", "opening hours", "--mode", "vector")
        hub.shutdown()
    tally.counts["faults"] += hub.cuts + 1
    return tally
