"""Stores of any size, of real and generated text with synthetic vectors. They are kept for the next run."""

import json
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.speed import ours, texts
from benchmarks.speed.runner import CACHE
from benchmarks.speed.synthetic import SyntheticVectors
from benchmarks.speed.workloads import Workloads
from memory_rag import Memory, Message

USERS = 100
"""Each has 30 messages, in a store of any size."""


class StandIn(ours.StandIn):
    """It does not count tokens either, since that is the model's work too."""

    def __init__(self, workloads: Workloads) -> None:
        assert workloads.scale.large.real_vectors
        super().__init__(SyntheticVectors(np.load(workloads.scale.large.real_vectors)))

    def fits(self, text: str) -> bool:
        return True


def store_of(workloads: Workloads, size: int) -> Path:
    """It has somewhat more passages than `size`."""
    store = CACHE / "scale" / str(size)
    if not store.exists():
        store.parent.mkdir(parents=True, exist_ok=True)
        store.with_suffix(".json").write_text(json.dumps(_build(store, workloads, size)))
    return store


def _build(store: Path, workloads: Workloads, passages: int) -> float:
    """Returns the seconds that the ingest took for each passage."""
    files = sorted(workloads.scale.large.folder.rglob("*.txt"))
    real = [file.read_text(encoding="utf-8") for file in files]
    # Generated text gives fewer passages than is reckoned.
    pieces, _ = texts.corpus(real, texts.generated(real), passages * 21 // 20)
    shutil.rmtree(draft := store.with_suffix(".partial"), ignore_errors=True)
    with tempfile.TemporaryDirectory() as folder, Memory(draft, embedder=StandIn(workloads)) as memory:
        for number, piece in enumerate(pieces):
            Path(folder, f"{number:06}.txt").write_text(piece, encoding="utf-8")
        began = time.perf_counter()
        embedded = memory.ingest(folder, name="corpus").embedded
        seconds = time.perf_counter() - began
        for user, turns in list(workloads.chats.users.items())[:USERS]:
            memory.conversation("chat", user=user).extend(Message("user", turn["text"]) for turn in turns)
    shutil.rmtree(store, ignore_errors=True)
    draft.rename(store)
    return seconds / embedded
