"""A LangChain retriever, and a step that adds the memory to a chat model's prompt."""

from collections.abc import Sequence
from typing import Any

from memory_rag.agent.hosted import HostedTurn, Reader
from memory_rag.answer.recall import Retrieval
from memory_rag.async_memory import AsyncMemory
from memory_rag.checks import When
from memory_rag.integrations import _described, _needing
from memory_rag.memory import Memory
from memory_rag.messages import Message
from memory_rag.records import Answer, Kind, Mode

with _needing("langchain"):
    from langchain_core.callbacks import AsyncCallbackManagerForRetrieverRun, CallbackManagerForRetrieverRun
    from langchain_core.documents import Document
    from langchain_core.language_models import LanguageModelInput
    from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, convert_to_messages
    from langchain_core.prompt_values import ChatPromptValue
    from langchain_core.retrievers import BaseRetriever
    from langchain_core.runnables import Runnable, RunnableConfig
    from pydantic import ConfigDict, PrivateAttr

__all__ = ["MemoryPrompt", "MemoryRetriever", "RecalledPrompt"]

_SESSION = "langchain"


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
        return await AsyncMemory(self.memory).run(self._get_relevant_documents, query, **options)


class RecalledPrompt(ChatPromptValue):
    """A prompt that knows which passages it holds."""

    _turn: HostedTurn = PrivateAttr()

    def cite(self, answer: BaseMessage | str) -> Answer:
        """The model's answer to this prompt, with the passages that its `[n]` marks point to."""
        return self._turn.cite(str(answer.text) if isinstance(answer, BaseMessage) else answer)


class MemoryPrompt(Runnable[LanguageModelInput, RecalledPrompt]):
    """Takes what a chat model takes, and adds the passages and the profile that bear on the newest message."""

    def __init__(
        self,
        memory: Memory,
        *,
        user: str | None = None,
        groups: Sequence[str] = (),
        memory_tokens: int = 2000,
        retrieval: Retrieval | None = None,
        citations: bool = False,
    ) -> None:
        self._reader = Reader(
            memory=memory,
            user=user,
            groups=groups,
            memory_tokens=memory_tokens,
            retrieval=retrieval,
            citations=citations,
        )

    def invoke(self, input: LanguageModelInput, config: RunnableConfig | None = None, **_: Any) -> RecalledPrompt:
        return self._call_with_config(self._recalled, input, config, run_type="prompt")

    def _recalled(self, given: LanguageModelInput) -> RecalledPrompt:
        messages = convert_to_messages([given] if isinstance(given, str) else given)
        asked = max((at for at, one in enumerate(messages) if isinstance(one, HumanMessage)), default=None)
        spoken = (one for one in messages[:asked] if isinstance(one, HumanMessage | AIMessage))
        history = [Message("user" if isinstance(one, HumanMessage) else "assistant", str(one.text)) for one in spoken]
        turn = HostedTurn(self._reader, _SESSION, "" if asked is None else str(messages[asked].text), history)
        if turn.section and turn.beside_message and asked is not None:
            messages[asked] = _joined(messages[asked], turn.section, messages[asked].content)
        elif turn.section and messages and isinstance(messages[0], SystemMessage):
            messages[0] = _joined(messages[0], messages[0].content, turn.section)
        elif turn.section:
            messages.insert(0, SystemMessage(turn.section))
        prompt = RecalledPrompt(messages=messages)
        prompt._turn = turn
        return prompt


def _joined(message: BaseMessage, first: str | list[Any], second: str | list[Any]) -> BaseMessage:
    """A copy of the message, with these two contents."""
    if isinstance(first, str) and isinstance(second, str):
        return message.model_copy(update={"content": f"{first}\n\n{second}"})
    blocks = ([{"type": "text", "text": one}] if isinstance(one, str) else one for one in (first, second))
    return message.model_copy(update={"content": [block for some in blocks for block in some]})
