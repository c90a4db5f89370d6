"""A Pydantic AI capability that recalls before each run and stores after it."""

from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from typing import Any

from memory_rag.agent.hosted import HostedTurn, Reader, cited
from memory_rag.answer.recall import Retrieval
from memory_rag.async_memory import AsyncMemory
from memory_rag.errors import InputError
from memory_rag.integrations import _needing
from memory_rag.memory import Memory
from memory_rag.messages import Message
from memory_rag.records import Answer

with _needing("pydantic-ai"):
    from pydantic_ai import AgentRunResult, RunContext
    from pydantic_ai.capabilities import AbstractCapability
    from pydantic_ai.messages import ModelMessage, ModelRequest, ModelResponse, TextContent, UserPromptPart
    from pydantic_ai.models import ModelRequestContext
    from pydantic_ai.result import StreamedRunResult
    from pydantic_core import to_json

__all__ = ["MemoryCapability"]

_SESSION = "pydantic-ai"
_CITABLE_RUNS = 256


@dataclass
class MemoryCapability(AbstractCapability[Any]):
    """Puts what bears on the prompt into the instructions, and stores the prompt and the answer."""

    memory: Memory
    _: KW_ONLY
    user: str | Callable[[RunContext[Any]], str] | None = None
    """A function lets one agent serve many users. By default, the run's `user_id`."""
    groups: Sequence[str] = ()
    session: str | None = None
    """By default, the run's `conversation_id`."""
    memory_tokens: int = 2000
    retrieval: Retrieval | None = None
    citations: bool = False
    _turn: HostedTurn | None = field(default=None, init=False, repr=False)
    _runs: deque[tuple[str | None, HostedTurn]] = field(
        default_factory=lambda: deque(maxlen=_CITABLE_RUNS), init=False, repr=False
    )

    @classmethod
    def get_serialization_name(cls) -> None:
        """An open memory cannot be written into an agent's spec."""

    async def for_run(self, ctx: RunContext[Any]) -> "MemoryCapability":
        own = replace(self)
        own._runs = self._runs
        return own

    def get_instructions(self) -> Callable[[RunContext[Any]], Awaitable[str]]:
        async def recalled(ctx: RunContext[Any]) -> str:
            return await AsyncMemory(self.memory).run(self._section, ctx, beside_message=False)

        return recalled

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        if section := await AsyncMemory(self.memory).run(self._section, ctx, beside_message=True):
            return replace(request_context, messages=_before_the_prompt(section, request_context.messages))
        return request_context

    def cite(self, result: AgentRunResult[Any] | StreamedRunResult[Any, Any]) -> Answer:
        """A finished run's answer, with the passages that its `[n]` marks point to."""
        turn = next((turn for run, turn in [*self._runs] if run == result.run_id), None)
        output = getattr(result, "output", result.response.text)
        return cited(turn, output if isinstance(output, str) else to_json(output, fallback=str).decode())

    async def after_run(self, ctx: RunContext[Any], *, result: AgentRunResult[Any]) -> AgentRunResult[Any]:
        said = _spoken(result.new_messages())
        if result.output is not None and not isinstance(result.output, str) and not (said and said[-1].role != "user"):
            said.append(Message("assistant", to_json(result.output, fallback=str).decode()))
        await AsyncMemory(self.memory).run(lambda: self._turn_of(ctx).store(said))
        return result

    def _section(self, ctx: RunContext[Any], *, beside_message: bool) -> str:
        turn = self._turn_of(ctx)
        return turn.section if turn.beside_message == beside_message else ""

    def _turn_of(self, ctx: RunContext[Any]) -> HostedTurn:
        if self._turn is None:
            user = self.user(ctx) if callable(self.user) else ctx.user_id if self.user is None else self.user
            if user is None and self.user is not None:  # All such runs would share one memory.
                raise InputError("The function that was given as user= returned None, not a name.")
            reader = Reader(user=user, **{f.name: getattr(self, f.name) for f in fields(Reader) if f.name != "user"})
            history = _spoken(ctx.messages)
            last = history[-1].text if history and history[-1].role == "user" else ""
            question = _words(ctx.prompt or last)
            history = history[:-1] if last == question else history
            self._turn = HostedTurn(reader, self.session or ctx.conversation_id or _SESSION, question, history)
            self._runs.extend([(ctx.run_id, self._turn)] * self.citations)
        return self._turn


def _before_the_prompt(section: str, messages: Sequence[ModelMessage]) -> list[ModelMessage]:
    """Copies, so that the passages stay out of the run's history."""
    for at, message in reversed(list(enumerate(messages))):
        for place, part in reversed(list(enumerate(message.parts))):
            if isinstance(message, ModelRequest) and isinstance(part, UserPromptPart):
                own, parts = part.content, list(message.parts)
                parts[place] = replace(part, content=f"{section}\n\n{own}" if isinstance(own, str) else [section, *own])
                return [*messages[:at], replace(message, parts=parts), *messages[at + 1 :]]
    return [*messages, ModelRequest([UserPromptPart(section)])]


def _spoken(messages: Sequence[ModelMessage]) -> list[Message]:
    said = []
    for message in messages:
        if isinstance(message, ModelResponse):
            said.append(Message("assistant", message.text or ""))
        else:
            said += [
                Message("user", _words(part.content)) for part in message.parts if isinstance(part, UserPromptPart)
            ]
    return [message for message in said if message.text.strip()]


def _words(content: str | Sequence[object]) -> str:
    parts = [content] if isinstance(content, str) else content
    return "\n".join(
        one.content if isinstance(one, TextContent) else one for one in parts if isinstance(one, str | TextContent)
    )
