"""A session for the OpenAI Agents SDK."""

from collections.abc import Sequence
from typing import Any, cast

from memory_rag.agent.hosted import HostedTurn, Reader, cited
from memory_rag.answer.recall import Retrieval
from memory_rag.async_memory import AsyncMemory
from memory_rag.chat.conversation import for_model, log_of
from memory_rag.chat.items import as_items, as_message
from memory_rag.integrations import _needing
from memory_rag.memory import Memory
from memory_rag.messages import Message
from memory_rag.records import Answer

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
        citations: bool = False,
        session_settings: SessionSettings | None = None,
    ) -> None:
        self.session_id, self.session_settings = session, session_settings
        self._reader = Reader(
            memory=memory,
            user=user,
            groups=groups,
            memory_tokens=memory_tokens,
            retrieval=retrieval,
            citations=citations,
        )
        self._chat = memory.conversation(session, user=user)
        self._turn: HostedTurn | None = None
        self._recalled: HostedTurn | None = None
        """The newest turn, even once it is stored."""
        self._trace: object = None
        """Identifies the run that the turn belongs to. A run has one even if tracing is off."""

    async def get_items(self, limit: int | None = None) -> list[TResponseInputItem]:
        limit = self.session_settings.limit if limit is None and self.session_settings else limit
        limit = None if limit is None or limit < 0 else limit
        messages = await AsyncMemory(self._reader.memory).run(
            log_of(for_model(self._chat)).transcript.page, limit=limit, newest=True
        )
        return cast(list[TResponseInputItem], list(as_items(messages)))

    async def add_items(self, items: list[TResponseInputItem]) -> None:
        messages = list(map(as_message, items))
        # A failed run leaves its turn behind, which would take later messages for answers from before a `forget`.
        answering = self._trace is get_current_trace() and all(message.role != "user" for message in messages)
        await AsyncMemory(self._reader.memory).run(
            self._turn.store if self._turn and answering else self._chat.extend, messages
        )
        answers = (one for one, item in zip(messages, items, strict=True) if item.get("phase") != "commentary")
        if any(message.role == "assistant" and message.text for message in answers):
            self._turn = None

    async def pop_item(self) -> TResponseInputItem | None:
        return await AsyncMemory(self._reader.memory).run(self._pop)

    async def clear_session(self) -> None:
        self._turn = None
        await AsyncMemory(self._reader.memory).run(self._chat.clear)

    async def recall(self, data: CallModelData[Any]) -> ModelInputData:
        """For `RunConfig(call_model_input_filter=)`: adds what bears on the newest message to the request."""
        said = [one for one in map(as_message, data.model_data.input) if one.role in ("user", "assistant") and one.text]
        self._trace = get_current_trace()
        turn = await AsyncMemory(self._reader.memory).run(self._begin, said)
        items: list[Any] = [*data.model_data.input]
        section = await AsyncMemory(self._reader.memory).run(lambda: turn.section)
        asked = [at for at, item in enumerate(items) if item.get("role") == "user"]
        if section and asked and turn.beside_message:
            own, part = items[asked[-1]]["content"], {"type": "input_text", "text": section}
            items[asked[-1]] = items[asked[-1]] | {
                "content": f"{section}\n\n{own}" if isinstance(own, str) else [part, *own]
            }
            section = ""
        instructions = "\n\n".join(filter(None, [data.model_data.instructions, section]))
        return ModelInputData(input=items, instructions=instructions or None)

    def cite(self, answer: str) -> Answer:
        """The newest run's `final_output`, with the passages that its `[n]` marks point to."""
        return cited(self._recalled, answer)

    def _begin(self, said: list[Message]) -> HostedTurn:
        last = max((at for at, message in enumerate(said) if message.role == "user"), default=len(said))
        self._turn = self._recalled = HostedTurn(
            self._reader, self.session_id, "".join(one.text for one in said[last:][:1]), said[:last]
        )
        return self._turn

    def _pop(self) -> TResponseInputItem | None:
        self._turn = None
        while last := for_model(self._chat).last:
            if self._reader.memory.forget(user=self._reader.user, session=self.session_id, message=last.id):
                for item in as_items([last], after=None):
                    return cast(TResponseInputItem, item)
        return None
