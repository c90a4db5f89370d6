"""mem0 with `infer=False`, on Chroma and on its default, local Qdrant."""

import hashlib
import uuid
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from mem0 import Memory

from benchmarks.speed.protocol import MODEL, Embed, K, Turn

_BATCH = 2_000


class _Side:
    def __init__(self, store: Path, synthetic: Embed | None, provider: str, **options: object) -> None:
        self._synthetic = synthetic
        store.mkdir(parents=True, exist_ok=True)
        place = {"collection_name": "turns", "path": str(store / provider)}
        self._memory = Memory.from_config(
            {
                "vector_store": {"provider": provider, "config": place | options},
                "embedder": {"provider": "huggingface", "config": {"model": MODEL, "model_kwargs": {"device": "cpu"}}},
                "llm": {"provider": "openai", "config": {"api_key": "unused"}},
                "history_db_path": str(store / "history.db"),
            }
        )
        self._memory.llm = None  # mem0 insists on making a client. Without it, a call to an LLM can only raise.

    def fill(self, users: dict[str, list[Turn]]) -> None:
        """Insert in bulk what `add` would have stored one turn at a time."""
        embed = self._synthetic or self._memory.embedding_model.embed_batch
        payloads = [_payload(user, turn) for user, turns in users.items() for turn in turns]
        for at in range(0, len(payloads), _BATCH):
            batch = payloads[at : at + _BATCH]
            vectors = [list(map(float, vector)) for vector in embed([payload["data"] for payload in batch])]
            self._memory.vector_store.insert(vectors=vectors, payloads=batch, ids=[str(uuid.uuid4()) for _ in batch])

    def write(self, user: str, turn: Turn) -> None:
        message = {"role": "user", "name": turn["name"], "content": turn["text"]}
        if not self._memory.add([message], user_id=user, infer=False)["results"]:
            raise RuntimeError("mem0 did not store the turn.")

    def recall(self, user: str, question: str) -> int:
        return len(self._memory.search(question, filters={"user_id": user}, top_k=K)["results"])

    def close(self) -> None:
        self._memory.vector_store.client.close()


class OnChroma(_Side):
    def __init__(self, store: Path, synthetic: Embed | None) -> None:
        super().__init__(store, synthetic, "chroma")


class OnQdrant(_Side):
    def __init__(self, store: Path, synthetic: Embed | None) -> None:
        super().__init__(store, synthetic, "qdrant", embedding_model_dims=384, on_disk=True)


def _payload(user: str, turn: Turn) -> dict[str, Any]:
    text, now = turn["text"], datetime.now(UTC).isoformat()
    return {
        "user_id": user,
        "role": "user",
        "actor_id": turn["name"],
        "data": text,
        "text_lemmatized": text,
        "hash": hashlib.md5(text.encode(), usedforsecurity=False).hexdigest(),
        "created_at": now,
        "updated_at": now,
    }
