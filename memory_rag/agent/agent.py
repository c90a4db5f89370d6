"""`Agent`: its options, and the four ways to run it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, Literal, TypeAlias

import pydantic

from memory_rag.agent import loop
from memory_rag.agent.browser import Browser
from memory_rag.agent.builtin_tools import BuiltIn
from memory_rag.agent.effects import Steps, adrive, aresult_of, blocking, drive, result_of
from memory_rag.agent.extraction import Extractor, FactExtraction, learn
from memory_rag.agent.model import ChatModel
from memory_rag.agent.output import OutputFormat
from memory_rag.agent.prompt import Prompt, Provider, title_of
from memory_rag.agent.reply import FactChange, Reply, Tally, TokenReport
from memory_rag.agent.settings import (
    Settings,
    checked_connection,
    checked_conversation,
    checked_extraction,
    checked_list,
    checked_model_options,
    checked_prompt,
    checked_recall,
    checked_strategies,
    checked_tools,
)
from memory_rag.agent.streams import AsyncReplyStream, ReplyStream
from memory_rag.agent.summarising import summarise
from memory_rag.agent.tools import Toolbox
from memory_rag.answer.recall import Recall, Retrieval, Retriever
from memory_rag.async_memory import AsyncMemory
from memory_rag.chat.conversation import Conversation, log_of
from memory_rag.chat.meter import Meter
from memory_rag.chat.turns import new_id
from memory_rag.chat.window import RollingSummary, Strategy
from memory_rag.chat.wire import checked_message
from memory_rag.checks import MAX_USER_CHARS, checked_count, checked_name
from memory_rag.errors import InputError, NotFoundError
from memory_rag.memory import Memory
from memory_rag.messages import ContentLike, Message
from memory_rag.models.openai_client import Client
from memory_rag.text.tokens import TokenCounter

Task: TypeAlias = "ContentLike | Message | None"


class Agent:
    """A chat model with a conversation, and optionally a long-term memory and tools.

    >>> agent = Agent("gpt-5-mini", memory=Memory("agent_memory"), user="dana", session="support")  # doctest: +SKIP
    >>> reply = agent.run("How long is the refund window?")  # doctest: +SKIP

    docs/agents.md describes every option.
    """

    def __init__(
        self,
        model: str,
        *,
        # The server
        base_url: str | None = None,
        api_key: str | None = None,
        client: "Client | None" = None,
        model_options: Mapping[str, Any] | None = None,
        api: Literal["chat", "responses"] = "chat",
        # The prompt
        prompt: str | Prompt = "You are a helpful assistant.",
        providers: Sequence[Provider] = (),
        name: str | None = None,
        user_name: str | None = None,
        # Short-term memory
        conversation: Conversation | None = None,
        session: str | None = None,
        window: Strategy | Sequence[Strategy] | None = None,
        context_length: int | None = None,
        token_counter: TokenCounter | None = None,
        # Long-term memory
        memory: Memory | AsyncMemory | Retriever | None = None,
        user: str | None = None,
        groups: Sequence[str] | None = None,
        memory_tokens: int = 2000,
        memory_chunk_size: int = 2000,
        retrieval: Retrieval | None = None,
        extract_facts: bool | FactExtraction = False,
        # The loop
        max_loops: int | Literal["auto"] = 1,
        rag_every_loop: bool = False,
        tools: Sequence[Callable[..., Any] | BuiltIn] = (),
        max_tool_rounds: int = 8,
        output_type: type[pydantic.BaseModel] | None = None,
    ) -> None:
        memory = memory.sync if isinstance(memory, AsyncMemory) else memory
        user = None if user is None else checked_name(user, "user", MAX_USER_CHARS)
        if api not in ("chat", "responses"):
            raise InputError(f'api must be "chat" or "responses", not {api!r}.')
        conversation = checked_conversation(conversation, session, memory, user)
        user = user or conversation.user
        name = None if name is None else checked_name(name, "name")
        user_name = None if user_name is None else checked_name(user_name, "user_name")
        strategies = checked_strategies(window, conversation)
        extraction = checked_extraction(extract_facts, memory)
        output = None if output_type is None else OutputFormat(output_type)
        meter = Meter(token_counter)
        size = None if context_length is None else checked_count(context_length, "context_length")
        own = ChatModel(
            checked_name(model, "model"),
            options=checked_model_options(model_options),
            context_length=size,
            meter=meter,
            responses=api == "responses",
        )
        others = {helper.model for helper in (strategies.summary, extraction) if helper and helper.model}
        models: dict[str | None, ChatModel] = {
            other: ChatModel(other, options={}, context_length=None, meter=meter, responses=api == "responses")
            for other in others
            if other
        }

        def recall_with(options: Retrieval | None) -> Recall | None:
            return checked_recall(memory, user, groups, options, memory_tokens, memory_chunk_size, meter)

        self._settings = Settings(
            model=own,
            models={**models, None: own, model: own},
            meter=meter,
            prompt=checked_prompt(prompt, name, user_name, output, max_loops),
            providers=[],
            name=name,
            user_name=user_name,
            user=user,
            conversation=conversation,
            window=strategies,
            recall=recall_with(retrieval),
            browser=Browser(memory, user, groups or (), retrieval or Retrieval(), recall_with)
            if isinstance(memory, Memory)
            else None,
            facts=memory if isinstance(memory, Memory) else None,
            extraction=extraction,
            tools=Toolbox(tool for given in checked_list(tools, "tools") for tool in checked_tools(given, memory)),
            output=output,
            max_loops="auto" if max_loops == "auto" else checked_count(max_loops, 'max_loops, unless it is "auto",'),
            max_tool_rounds=checked_count(max_tool_rounds, "max_tool_rounds"),
            rag_every_loop=rag_every_loop,
        )
        for provider in checked_list(providers, "providers"):
            self.add_provider(provider)
        self._connection = checked_connection(client, base_url, api_key)

    @property
    def conversation(self) -> Conversation:
        """The whole history."""
        return self._settings.conversation

    @property
    def name(self) -> str | None:
        return self._settings.name

    def run(self, task: Task = None) -> Reply:
        """Answer `task`, or with none continue the current turn. A run that fails stores nothing."""
        return result_of(loop.run(self._settings, self._message(task), stream=False), self._connection)

    async def arun(self, task: Task = None) -> Reply:
        """`run` for asyncio."""
        return await aresult_of(loop.run(self._settings, self._message(task), stream=False), self._connection)

    def stream(self, task: Task = None) -> ReplyStream:
        """`run`, with the text as it is written."""
        return ReplyStream(drive(loop.run(self._settings, self._message(task), stream=True), self._connection))

    def astream(self, task: Task = None) -> AsyncReplyStream:
        """`stream` for asyncio."""
        return AsyncReplyStream(adrive(loop.run(self._settings, self._message(task), stream=True), self._connection))

    def tokens(self, task: Task = None) -> TokenReport:
        """Where the tokens would go in a request for `task`. The model is not called and nothing is stored."""
        return result_of(loop.measure(self._settings, self._message(task)), self._connection)

    def summarise(self) -> str | None:
        """Fold all that is not yet summarised into the conversation's summary, and return that."""
        return result_of(self._summarise(), self._connection)

    async def asummarise(self) -> str | None:
        """`summarise` for asyncio."""
        return await aresult_of(self._summarise(), self._connection)

    def learn(self, *, session: str | None = None, progress: bool = False) -> list[FactChange]:
        """Extract facts from the user's stored messages, or one session's. Each is read once, so it can be resumed."""
        settings, options = self._settings, self._settings.extraction or FactExtraction()
        if settings.facts is None:
            raise InputError("learn needs a Memory to read and to keep the facts in. Give one as memory=.")
        if session is not None and session not in settings.facts.conversations(user=settings.user):
            raise NotFoundError(f"There is no conversation named {session!r}. A user's need user=.")
        extractor = Extractor(options, settings.models[options.model], settings.meter, Tally())
        steps = learn(extractor, settings.facts, settings.user, settings.user_name, session, progress)
        return result_of(steps, self._connection)

    def reset(self) -> None:
        """Start afresh: clear the conversation, in the store too. Documents and other sessions stay."""
        self.conversation.clear()

    def add_provider(self, provider: Provider) -> None:
        """Put what `provider` says into the system prompt of every call from now on."""
        title_of(provider)
        if not any(_same(provider, held) for held in self._settings.providers):
            self._settings.providers.append(provider)

    def remove_provider(self, provider: Provider | str) -> None:
        """Remove a provider, or those with this title."""
        held = self._settings.providers
        kept = [
            one
            for one in held
            if not (title_of(one) == provider if isinstance(provider, str) else _same(one, provider))
        ]
        if len(kept) == len(held):
            raise NotFoundError(f"The agent has no such provider. It has: {', '.join(map(title_of, held)) or 'none'}.")
        held[:] = kept

    def _summarise(self) -> Steps[str | None]:
        settings = self._settings
        policy = settings.window.summary or RollingSummary()
        model = settings.models[policy.model]
        yield from summarise(
            self.conversation, policy, settings.window.fit, model, settings.meter, Tally(), everything=True
        )
        return (yield from blocking(lambda: self.conversation.summary))

    def _message(self, task: Task) -> Message | None:
        if task is None:
            return None
        given = task if isinstance(task, Message) else Message("user", task)
        message = checked_message(given)
        if message.role not in ("user", "assistant") or message.tool_calls:
            raise InputError(
                "A task is a user's message or another agent's answer. Add other messages to the conversation."
            )
        if not message.text.strip() and not message.media:
            raise InputError("The task is empty. To continue the current turn, pass no task at all.")
        name = message.name or (self._settings.user_name if message.role == "user" else "another agent")
        time = message.time if message.time and given.position is None else datetime.now(UTC)
        turn = None if message.role == "user" else log_of(self.conversation).started_turn or new_id()
        return replace(message, name=name, id=new_id(), turn=turn, time=time)


def _same(one: Provider, other: Provider) -> bool:
    """Two `SharedState`s may be equal and yet be two; a bound method is a new object each time."""
    return one is other or (callable(one) and one == other)
