"""A LangChain retriever."""

import asyncio
from typing import Any

from memory_rag.checks import When
from memory_rag.integrations import _described, _needing
from memory_rag.memory import Memory
from memory_rag.records import Kind, Mode

with _needing("langchain"):
    from langchain_core.callbacks import AsyncCallbackManagerForRetrieverRun, CallbackManagerForRetrieverRun
    from langchain_core.documents import Document
    from langchain_core.retrievers import BaseRetriever
    from pydantic import ConfigDict

__all__ = ["MemoryRetriever"]


class MemoryRetriever(BaseRetriever):
    """`Memory.search`, with the same options. `invoke` may override any of them."""

    model_config = ConfigDict(extra="forbid")  # A mistyped `user` must not widen or narrow a search in silence.

    memory: Memory
    user: str | None = None
    groups: list[str] | None = None
    k: int = 5
    kinds: list[Kind] | None = None
    sources: list[str] | None = None
    where: dict[str, Any] | None = None
    since: When | None = None
    until: When | None = None
    mode: Mode = "hybrid"
    rerank: bool = False

    def _get_relevant_documents(
        self, query: str, *, run_manager: CallbackManagerForRetrieverRun | None = None, **options: Any
    ) -> list[Document]:
        own = {name: value for name, value in self if name not in ("memory", *BaseRetriever.model_fields)}
        options.pop("verbose", None)
        return [Document(hit.text, metadata=_described(hit)) for hit in self.memory.search(query, **own | options)]

    async def _aget_relevant_documents(
        self, query: str, *, run_manager: AsyncCallbackManagerForRetrieverRun, **options: Any
    ) -> list[Document]:
        return await asyncio.to_thread(self._get_relevant_documents, query, **options)
