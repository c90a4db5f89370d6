"""memory_rag as a side of the benchmark, through the public API."""

from pathlib import Path

from benchmarks.speed.protocol import MODEL, PASSAGE_SIZE, Embed, K, Turn
from memory_rag import Memory, Message
from memory_rag.models.embedder import Vectors
from memory_rag.models.minilm import MiniLM

_SESSION = "chat"


class StandIn(MiniLM):
    """The default model in all but the passages' vectors. It keeps the name, so the real one can open the store."""

    def __init__(self, synthetic: Embed) -> None:
        super().__init__()
        self._synthetic = synthetic

    def embed_documents(self, texts: list[str]) -> Vectors:
        vectors: Vectors = self._synthetic(texts)
        return vectors


class Side:
    def __init__(self, store: Path, synthetic: Embed | None) -> None:
        self._memory = Memory(store, embedder=StandIn(synthetic) if synthetic else MODEL, passage_size=PASSAGE_SIZE)

    def ingest(self, folder: Path) -> int:
        report = self._memory.ingest(folder)
        if report.skipped:
            raise RuntimeError(f"Files were skipped, such as {report.skipped[0]}")
        return report.embedded

    def passages(self) -> int:
        return self._memory.status().passages

    def search(self, question: str) -> int:
        return self.recall(None, question)

    def fill(self, users: dict[str, list[Turn]]) -> None:
        for user, turns in users.items():
            messages = [Message("user", turn["text"], name=turn["name"]) for turn in turns]
            self._memory.conversation(_SESSION, user=user).extend(messages)

    def write(self, user: str, turn: Turn) -> None:
        self._memory.conversation(_SESSION, user=user).add("user", turn["text"], name=turn["name"])

    def recall(self, user: str | None, question: str) -> int:
        hits = self._memory.search(question, k=K, user=user)
        if hits.degraded:
            raise RuntimeError(f"The search was not hybrid: {hits.degraded}")
        return len(hits)

    def close(self) -> None:
        self._memory.close()
