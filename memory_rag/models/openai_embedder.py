"""Embeddings from any OpenAI-compatible endpoint."""

import functools
import os
from typing import TYPE_CHECKING

from memory_rag.errors import EmbedderError
from memory_rag.models.openai_client import connect, explained

if TYPE_CHECKING:
    import openai

PREFIX = "openai:"

_INPUT_BYTES = 8_000  # A token is at least a byte, so these stay under OpenAI's limits of 8,192 and 300,000 tokens.
_REQUEST_BYTES = 280_000


class OpenAIEmbedder:
    """`base_url` and `api_key` default to OPENAI_BASE_URL and OPENAI_API_KEY. The key is never stored."""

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
        self.base_url = base_url or os.environ.get("OPENAI_BASE_URL") or "https://api.openai.com/v1"
        self._api_key = api_key
        self.min_similarity = min_similarity

    def fits(self, text: str) -> bool:
        return len(text.encode()) <= _INPUT_BYTES

    def embed_query(self, text: str) -> list[float]:
        return self.embed_documents([text])[0]

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        inputs = [text.encode()[:_INPUT_BYTES].decode(errors="ignore") or " " for text in texts]
        step = min(2_048, _REQUEST_BYTES // max((len(text.encode()) for text in inputs), default=1))
        return [vector for at in range(0, len(inputs), step) for vector in self._request(inputs[at : at + step])]

    def _request(self, inputs: list[str]) -> list[list[float]]:
        with explained(self._client):
            reply = self._client.embeddings.create(model=self.model, input=inputs, encoding_format="float")
        if not getattr(reply, "data", None):
            raise EmbedderError(f"The server's reply for {self.name} holds no embeddings. Check the base URL.")
        return [item.embedding for item in sorted(reply.data, key=lambda item: item.index or 0)]

    @functools.cached_property
    def _client(self) -> "openai.OpenAI":
        return connect(self.base_url, self._api_key)
