"""Runs workers one at a time, and keeps the stores that they build."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from benchmarks.peers.environment import Environment
from benchmarks.speed.protocol import OURS, Result
from benchmarks.speed.versions import installed
from benchmarks.speed.workloads import Corpus, Sizes, Workloads, fingerprint, settling

ROOT = Path(__file__).resolve().parents[2]
CACHE = ROOT / "benchmarks" / ".cache"


class WorkerError(Exception):
    pass


class Runner:
    """Without `peers` only our side runs, and it reuses earlier stores unless it is timed making them."""

    def __init__(self, workloads: Workloads, sizes: Sizes, cache: Path, peers: Environment | None) -> None:
        self.workloads, self.sizes, self._cache, self._peers = workloads, sizes, cache, peers
        self.peer_versions = installed(peers.python) if peers else {}
        self._built: dict[Path, Result] = {}
        self._searched: dict[tuple[str, Corpus], Result] = {}

    def sides(self, peers: Sequence[str]) -> list[str]:
        return [OURS, *peers] if self._peers else [OURS]

    def run(self, side: str, task: str, store: Path, real_vectors: Path | None = None, **arguments: object) -> Result:
        """The result of one job in a fresh process, with the moment of its launch and how long it lived."""
        print(f"  {side}: {task} {store.name}", file=sys.stderr)
        job = {"side": side, "task": task, "store": store, "real_vectors": real_vectors, "arguments": arguments}
        peers = None if side == OURS else self._peers
        with self.scratch() as scratch:
            files = scratch / "job.json", scratch / "result.json"
            files[0].write_text(json.dumps(job, default=str))
            command = [peers.python if peers else sys.executable, "-m", "benchmarks.speed.worker", *files]
            os.sync()  # So that this job's fsync does not wait for the last job's files.
            launched = time.monotonic()
            done = subprocess.run(
                list(map(str, command)), cwd=ROOT, env=peers.variables if peers else None, capture_output=True
            )
            lived = time.monotonic() - launched
            if done.returncode:
                cause = done.stderr.decode(errors="replace")[-4_000:]
                raise WorkerError(f"{side} failed in the task {task}, with the status {done.returncode}:\n{cause}")
            result: Result = json.loads(files[1].read_text())
        return result | {"launched_at": launched, "process_seconds": lived}

    def ingested(self, side: str, corpus: Corpus) -> Result:
        """A first ingest that was timed in this run."""
        store = self._place(side, corpus.folder.name, corpus.real_vectors)
        if store not in self._built:
            self._build(side, "ingest", store, corpus.real_vectors, folder=corpus.folder)
        return self._built[store]

    def store(self, side: str, corpus: Corpus) -> Path:
        store = self._place(side, corpus.folder.name, corpus.real_vectors)
        if not self._is_usable(side, store):
            self.ingested(side, corpus)
        return store

    def searched(self, side: str, corpus: Corpus) -> Result:
        """One process's first result and its warm searches. Several rows read the same run."""
        if (side, corpus) not in self._searched:
            store, warm_up, pause = self.store(side, corpus), self.sizes.warm_up, settling(self.sizes.passages)
            result = self.run(side, "search", store, questions=corpus.questions, warm_up=warm_up, pause=pause)
            self._searched[side, corpus] = result
        return self._searched[side, corpus]

    def filled(self, side: str) -> Path:
        users, vectors = self.workloads.chats.users, self.workloads.chat_vectors
        store = self._place(side, f"users-{fingerprint(users)}", vectors)
        if not self._is_usable(side, store):
            self._build(side, "fill", store, vectors, users=users)
        return store

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        # Beside the stores, because the usual temporary folder may be in RAM.
        with tempfile.TemporaryDirectory(prefix="scratch-", dir=self._cache) as folder:
            yield Path(folder)

    def _place(self, side: str, content: str, real_vectors: Path | None) -> Path:
        made_with = fingerprint([real_vectors and real_vectors.name, None if side == OURS else self.peer_versions])
        return self._cache / "stores" / side.replace(" ", "-") / f"{content}-{made_with}"

    def _is_usable(self, side: str, store: Path) -> bool:
        # Our code changes without a new version number, so a comparison never trusts an old store of ours.
        if side == OURS and self._peers:
            return store in self._built
        return store.exists() and store.with_suffix(".complete").exists()

    def _build(self, side: str, task: str, store: Path, real_vectors: Path | None, **arguments: object) -> None:
        store.parent.mkdir(parents=True, exist_ok=True)
        store.with_suffix(".complete").unlink(missing_ok=True)
        shutil.rmtree(store, ignore_errors=True)
        self._built[store] = self.run(side, task, store, real_vectors, **arguments)
        store.with_suffix(".complete").touch()
