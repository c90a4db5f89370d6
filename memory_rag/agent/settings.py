"""What an agent's options come to, once they are checked."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from memory_rag.agent.extraction import FactExtraction
from memory_rag.agent.model import ChatModel
from memory_rag.agent.output import OutputFormat
from memory_rag.agent.prompt import Provider
from memory_rag.agent.recall import Recall
from memory_rag.agent.tools import Toolbox
from memory_rag.chat.conversation import Conversation
from memory_rag.chat.meter import Meter
from memory_rag.chat.window import Strategies
from memory_rag.memory import Memory


@dataclass(frozen=True, kw_only=True)
class Settings:
    model: ChatModel
    models: Mapping[str | None, ChatModel]
    """By the name that a summary or an extraction asks for; None is the agent's own."""
    meter: Meter
    prompt: str
    providers: list[Provider]
    name: str | None
    user_name: str | None
    user: str | None
    conversation: Conversation
    window: Strategies
    recall: Recall | None
    facts: Memory | None
    extraction: FactExtraction | None
    tools: Toolbox
    output: OutputFormat[Any] | None
    max_loops: int | Literal["auto"]
    max_tool_rounds: int
    rag_every_loop: bool
