"""Embeddings from any OpenAI-compatible endpoint."""

import functools
import os
from typing import TYPE_CHECKING

from memory_rag.errors import EmbedderError
from memory_rag.models.embedder import card_prefixes
from memory_rag.models.openai_client import RefusalError, connect, explained

if TYPE_CHECKING:
    import openai

PREFIX = "openai:"
URL_VARIABLE = "MEMORY_RAG_EMBEDDER_URL"

_INPUT_BYTES = 8_000  # A token is at least a byte, so these stay under OpenAI's limits of 8,192 and 300,000 tokens.
_REQUEST_BYTES = 280_000


def named_servers() -> list[str]:
    """The servers that the environment names for embeddings, the preferred one first."""
    general = os.environ.get("OPENAI_BASE_URL") or "https://api.openai.com/v1"
    return [url for url in (os.environ.get(URL_VARIABLE), general) if url]


class OpenAIEmbedder:
    """`base_url` defaults to MEMORY_RAG_EMBEDDER_URL, then OPENAI_BASE_URL. `api_key` defaults to OPENAI_API_KEY.

    The key is never stored.
    """

    def __init__(
        self,
        model: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        min_similarity: float | None = None,
    ) -> None:
        self.model, self.name = model, PREFIX + model
        # Settled now and recorded, so that the store never reopens against another server than it was built with.
        self.base_url = base_url or named_servers()[0]
        self._api_key = api_key
        self.min_similarity = min_similarity
        card = card_prefixes(model)
        self.query_prefix, self.passage_prefix = card and card[0], card and card[1]
        self._batch = 2_048

    def fits(self, text: str) -> bool:
        return len(f"{self.passage_prefix or ''}{text}".encode()) <= _INPUT_BYTES

    def embed_query(self, text: str) -> list[float]:
        return self._embed([text], self.query_prefix)[0]

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return self._embed(texts, self.passage_prefix)

    def _embed(self, texts: list[str], prefix: str | None) -> list[list[float]]:
        inputs = [f"{prefix or ''}{text}".encode()[:_INPUT_BYTES].decode(errors="ignore") or " " for text in texts]
        step = min(self._batch, _REQUEST_BYTES // max((len(text.encode()) for text in inputs), default=1))
        vectors: list[list[float]] = []
        while batch := inputs[len(vectors) : len(vectors) + step]:
            try:
                vectors += self._request(batch)
            except (
                RefusalError
            ) as error:  # Servers take from 10 to 2,048 inputs at once, and word the refusal as they like.
                if len(batch) == 1 or error.status not in (400, 413, 422):
                    raise
                step = len(batch) // 2
        self._batch = step if step < len(inputs) else self._batch
        return vectors

    def _request(self, inputs: list[str]) -> list[list[float]]:
        with explained(self._client):
            reply = self._client.embeddings.create(model=self.model, input=inputs, encoding_format="float")
        if not getattr(reply, "data", None):
            raise EmbedderError(f"The server's reply for {self.name} holds no embeddings. Check the base URL.")
        return [item.embedding for item in sorted(reply.data, key=lambda item: item.index or 0)]

    @functools.cached_property
    def _client(self) -> "openai.OpenAI":
        return connect(self.base_url, self._api_key)
