"""Short-term and long-term memory for LLM agents. What `__all__` does not list is private."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from memory_rag.agent.agent import Agent as Agent
    from memory_rag.agent.extraction import FactExtraction as FactExtraction
    from memory_rag.agent.prompt import ContextProvider as ContextProvider
    from memory_rag.agent.prompt import CurrentTime as CurrentTime
    from memory_rag.agent.prompt import Prompt as Prompt
    from memory_rag.agent.prompt import SharedState as SharedState
    from memory_rag.agent.reply import Reply as Reply
    from memory_rag.answer.recall import Retrieval as Retrieval
    from memory_rag.answer.recall import Retriever as Retriever
    from memory_rag.async_memory import AsyncMemory as AsyncMemory
    from memory_rag.chat.conversation import Conversation as Conversation
    from memory_rag.chat.window import FitContextWindow as FitContextWindow
    from memory_rag.chat.window import LastTurns as LastTurns
    from memory_rag.chat.window import RollingSummary as RollingSummary
    from memory_rag.errors import ContextWindowError as ContextWindowError
    from memory_rag.errors import EmbedderError as EmbedderError
    from memory_rag.errors import InputError as InputError
    from memory_rag.errors import MemoryRagError as MemoryRagError
    from memory_rag.errors import ModelError as ModelError
    from memory_rag.errors import NotFoundError as NotFoundError
    from memory_rag.errors import OutOfDateError as OutOfDateError
    from memory_rag.errors import StoreError as StoreError
    from memory_rag.memory import Memory as Memory
    from memory_rag.messages import Media as Media
    from memory_rag.messages import Message as Message
    from memory_rag.messages import ToolCall as ToolCall
    from memory_rag.models.embedder import Embedder as Embedder
    from memory_rag.models.openai_embedder import OpenAIEmbedder as OpenAIEmbedder
    from memory_rag.models.transformers import SentenceTransformerEmbedder as SentenceTransformerEmbedder
    from memory_rag.records import Citation as Citation
    from memory_rag.records import Context as Context
    from memory_rag.records import Fact as Fact
    from memory_rag.records import Hit as Hit
    from memory_rag.records import Location as Location
    from memory_rag.records import Origin as Origin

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
    "async_memory": "AsyncMemory",
    "memory": "Memory",
    "messages": "Media Message ToolCall",
    "models.embedder": "Embedder",
    "models.openai_embedder": "OpenAIEmbedder",
    "models.transformers": "SentenceTransformerEmbedder",
    "records": "Citation Context Fact Hit Location Origin",
}

if not TYPE_CHECKING:
    __all__ = " ".join(_HOMES.values()).split()

    def __getattr__(name: str) -> object:
        for module, names in _HOMES.items():
            if name in names.split():
                return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return list(__all__)
