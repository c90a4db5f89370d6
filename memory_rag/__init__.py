"""Short-term and long-term memory for LLM agents. What `__all__` does not list is private."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from memory_rag.agent.agent import Agent
    from memory_rag.agent.extraction import FactExtraction
    from memory_rag.agent.prompt import ContextProvider, CurrentTime, Prompt, SharedState
    from memory_rag.agent.reply import Reply
    from memory_rag.answer.recall import Retrieval, Retriever
    from memory_rag.chat.conversation import Conversation
    from memory_rag.chat.window import FitContextWindow, LastTurns, RollingSummary
    from memory_rag.errors import (
        ContextWindowError,
        EmbedderError,
        InputError,
        MemoryRagError,
        ModelError,
        NotFoundError,
        OutOfDateError,
        StoreError,
    )
    from memory_rag.memory import Memory
    from memory_rag.messages import Media, Message, ToolCall
    from memory_rag.models.embedder import Embedder
    from memory_rag.models.openai_embedder import OpenAIEmbedder
    from memory_rag.models.transformers import SentenceTransformerEmbedder
    from memory_rag.records import Citation, Context, Fact, Hit, Location, Origin

__all__ = [
    # Long-term memory
    "Memory",
    "Citation",
    "Context",
    "Fact",
    "Hit",
    "Location",
    "Origin",
    "OutOfDateError",
    # Embedders
    "Embedder",
    "OpenAIEmbedder",
    "SentenceTransformerEmbedder",
    # Short-term memory
    "Conversation",
    "Media",
    "Message",
    "ToolCall",
    # The agent
    "Agent",
    "Reply",
    "Retrieval",
    "Retriever",
    "FactExtraction",
    # Its context window
    "FitContextWindow",
    "LastTurns",
    "RollingSummary",
    # Its prompt
    "Prompt",
    "ContextProvider",
    "CurrentTime",
    "SharedState",
    # Errors
    "MemoryRagError",
    "ContextWindowError",
    "EmbedderError",
    "InputError",
    "ModelError",
    "NotFoundError",
    "StoreError",
]

# Names load on first use, so that the command line and the reader process start quickly.
_HOMES = {
    "agent.agent": "Agent",
    "agent.extraction": "FactExtraction",
    "agent.prompt": "ContextProvider CurrentTime Prompt SharedState",
    "answer.recall": "Retrieval Retriever",
    "agent.reply": "Reply",
    "chat.conversation": "Conversation",
    "chat.window": "FitContextWindow LastTurns RollingSummary",
    "errors": "ContextWindowError EmbedderError InputError MemoryRagError ModelError NotFoundError "
    "OutOfDateError StoreError",
    "memory": "Memory",
    "messages": "Media Message ToolCall",
    "models.embedder": "Embedder",
    "models.openai_embedder": "OpenAIEmbedder",
    "models.transformers": "SentenceTransformerEmbedder",
    "records": "Citation Context Fact Hit Location Origin",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _HOMES.items():
            if name in names.split():
                return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return list(__all__)
