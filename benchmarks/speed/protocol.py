"""What every side of the benchmark does, and the settings that they share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol, TypedDict

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
PASSAGE_SIZE = 600
K = 5

OURS = "memory_rag"
DOCUMENT_PEERS = ("LangChain", "LlamaIndex")
CHAT_PEERS = ("mem0 on Chroma", "mem0 on Qdrant")
SIDES = {
    OURS: "benchmarks.speed.ours:Side",
    "LangChain": "benchmarks.peers.langchain:Side",
    "LlamaIndex": "benchmarks.peers.llamaindex:Side",
    "mem0 on Chroma": "benchmarks.peers.mem0:OnChroma",
    "mem0 on Qdrant": "benchmarks.peers.mem0:OnQdrant",
}
"""Each is called with its store's folder and, if passages are to get synthetic vectors, the `Embed` for them."""

MODEL_LIBRARIES = frozenset({"onnxruntime", "sentence_transformers", "tokenizers", "torch", "transformers"})

Embed = Callable[[list[str]], Any]
"""From texts to a matrix with a row for each."""
Result = dict[str, Any]


class Turn(TypedDict):
    name: str
    text: str


class Documents(Protocol):
    def ingest(self, folder: Path) -> int:
        """Returns how many passages were embedded."""

    def passages(self) -> int: ...

    def search(self, question: str) -> int:
        """Returns the number of hits."""

    def close(self) -> None: ...


class Chats(Protocol):
    def fill(self, users: dict[str, list[Turn]]) -> None: ...

    def write(self, user: str, turn: Turn) -> None: ...

    def recall(self, user: str, question: str) -> int:
        """Returns the number of hits."""

    def close(self) -> None: ...
