"""A session for the OpenAI Agents SDK."""

import asyncio
from collections.abc import Sequence
from typing import Any, cast

from memory_rag.agent.hosted import HostedTurn, Reader
from memory_rag.answer.recall import Retrieval
from memory_rag.chat.conversation import for_model, log_of
from memory_rag.chat.items import as_items, as_message
from memory_rag.integrations import _needing
from memory_rag.memory import Memory
from memory_rag.messages import Message

with _needing("openai-agents"):
    from agents import SessionSettings, TResponseInputItem, get_current_trace
    from agents.memory import SessionABC
    from agents.run import CallModelData, ModelInputData

__all__ = ["MemorySession"]


class MemorySession(SessionABC):
    """Gives back every item as it was given, and makes what the user and the assistant said recallable."""

    def __init__(
        self,
        memory: Memory,
        session: str,
        *,
        user: str | None = None,
        groups: Sequence[str] = (),
        memory_tokens: int = 2000,
        retrieval: Retrieval | None = None,
        session_settings: SessionSettings | None = None,
    ) -> None:
        self.session_id, self.session_settings = session, session_settings
        self._reader = Reader(memory=memory, user=user, groups=groups, memory_tokens=memory_tokens, retrieval=retrieval)
        self._chat = memory.conversation(session, user=user)
        self._turn: HostedTurn | None = None
        self._trace: object = None
        """Identifies the run that the turn belongs to. A run has one even if tracing is off."""

    async def get_items(self, limit: int | None = None) -> list[TResponseInputItem]:
        limit = self.session_settings.limit if limit is None and self.session_settings else limit
        limit = None if limit is None or limit < 0 else limit
        messages = await asyncio.to_thread(log_of(for_model(self._chat)).transcript.page, limit=limit, newest=True)
        return cast(list[TResponseInputItem], list(as_items(messages, from_start=len(messages) != limit)))

    async def add_items(self, items: list[TResponseInputItem]) -> None:
        messages = list(map(as_message, items))
        # A failed run leaves its turn behind, which would take later messages for answers from before a `forget`.
        answering = self._trace is get_current_trace() and all(message.role != "user" for message in messages)
        await asyncio.to_thread(self._turn.store if self._turn and answering else self._chat.extend, messages)
        if any(message.role == "assistant" and message.text for message in messages):
            self._turn = None

    async def pop_item(self) -> TResponseInputItem | None:
        return await asyncio.to_thread(self._pop)

    async def clear_session(self) -> None:
        self._turn = None
        await asyncio.to_thread(self._chat.clear)

    async def recall(self, data: CallModelData[Any]) -> ModelInputData:
        """For `RunConfig(call_model_input_filter=)`: adds what bears on the newest message to the instructions."""
        said = [one for one in map(as_message, data.model_data.input) if one.role in ("user", "assistant") and one.text]
        self._trace = get_current_trace()
        section = await asyncio.to_thread(self._section, said)
        instructions = "\n\n".join(filter(None, [data.model_data.instructions, section]))
        return ModelInputData(input=data.model_data.input, instructions=instructions or None)

    def _section(self, said: list[Message]) -> str:
        last = max((at for at, message in enumerate(said) if message.role == "user"), default=len(said))
        self._turn = HostedTurn(
            self._reader, self.session_id, "".join(one.text for one in said[last:][:1]), said[:last]
        )
        return self._turn.section

    def _pop(self) -> TResponseInputItem | None:
        self._turn = None
        while last := for_model(self._chat).last:
            if self._reader.memory.forget(user=self._reader.user, session=self.session_id, message=last.id):
                for item in as_items([last], from_start=False):
                    return cast(TResponseInputItem, item)
        return None
