"""An agent's options: checking them, alone and against each other, and what they come to."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from memory_rag.agent.browser import Browser
from memory_rag.agent.builtin_tools import FUNCTIONS, BuiltIn, tools_named
from memory_rag.agent.effects import Connection
from memory_rag.agent.extraction import FactExtraction
from memory_rag.agent.model import ChatModel
from memory_rag.agent.output import OutputFormat
from memory_rag.agent.prompt import Prompt, Provider
from memory_rag.agent.tools import Tool, Toolbox
from memory_rag.answer.recall import Recall, Retrieval, Retriever
from memory_rag.chat.conversation import Conversation
from memory_rag.chat.meter import Meter
from memory_rag.chat.window import Strategies, Strategy
from memory_rag.checks import MAX_MESSAGE_CHARS, checked_count, checked_text
from memory_rag.errors import InputError
from memory_rag.memory import Memory, backend_of
from memory_rag.models.openai_client import Client, connect, loaded

DONE = "<DONE>"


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
    browser: Browser | None
    facts: Memory | None
    extraction: FactExtraction | None
    tools: Toolbox
    output: OutputFormat[Any] | None
    max_loops: int | Literal["auto"]
    max_tool_rounds: int
    rag_every_loop: bool


def checked_list(value: Any, what: str) -> Sequence[Any]:
    if not isinstance(value, list | tuple):
        raise InputError(f"{what} must be a list, not {type(value).__name__}.")
    return value


def checked_connection(client: "Client | None", base_url: str | None, api_key: str | None) -> Connection:
    if client is None:
        url = None if base_url is None else checked_text(base_url, "base_url", 10_000)
        return Connection(
            connect(url, None if api_key is None else checked_text(api_key, "api_key", 100_000)), ours=True
        )
    if base_url is not None or api_key is not None:
        raise InputError("Give client=, or base_url= and api_key=, not both.")
    if not hasattr(client, "chat"):
        raise InputError(f"client must be an openai.OpenAI or openai.AsyncOpenAI, not {type(client).__name__}.")
    return Connection(loaded(client), ours=False)


def checked_model_options(options: Mapping[str, Any] | None) -> dict[str, Any]:
    try:
        copy: dict[str, Any] = json.loads(json.dumps(dict(options or {}), allow_nan=False))
    except (TypeError, ValueError) as error:
        raise InputError(f"model_options must be a dict that JSON can hold: {error}") from None
    if taken := copy.keys() & {"model", "messages", "stream", "stream_options", "tools", "response_format"}:
        raise InputError(f"model_options cannot set {min(taken)}, which the agent sets itself.")
    for key in ("max_tokens", "max_completion_tokens"):
        if copy.get(key) is not None:
            checked_count(copy[key], key)
    return {key: value for key, value in copy.items() if value is not None}


def checked_conversation(
    given: Conversation | None, session: str | None, memory: object, user: str | None
) -> Conversation:
    if session is not None:
        if given is not None or not isinstance(memory, Memory):
            raise InputError(
                "session= names a conversation in a Memory: give it with memory=, and without conversation=."
            )
        return memory.conversation(session, user=user)
    if given is None:
        return Conversation()
    if not isinstance(given, Conversation):
        raise InputError(f"conversation must be a Conversation, not {type(given).__name__}.")
    if given.session is not None and user not in (None, given.user):
        raise InputError(f"The conversation does not belong to {user!r}. Open it with memory.conversation(user=).")
    return given


def checked_strategies(window: Strategy | Sequence[Strategy] | None, conversation: Conversation) -> Strategies:
    strategies = Strategies.of(window)
    bound = conversation.max_messages
    if strategies.summary and bound is not None and bound <= strategies.summary.after:
        raise InputError(f"With max_messages={bound}, messages would leave before RollingSummary folds them. Raise it.")
    return strategies


def checked_prompt(
    prompt: str | Prompt, name: str | None, user_name: str | None, output: OutputFormat[Any] | None, max_loops: object
) -> str:
    parts = [
        checked_text(str(prompt) if isinstance(prompt, Prompt) else prompt, "prompt", MAX_MESSAGE_CHARS),
        name and f"Your name is {name}.",
        user_name and f"The user's name is {user_name}.",
        output and output.instruction,
        f"When your answer is final, end it with {DONE}" if max_loops == "auto" and not output else None,
    ]
    return "\n\n".join(part for part in parts if part)


def checked_recall(
    memory: Memory | Retriever | None,
    user: str | None,
    groups: Sequence[str] | None,
    options: Retrieval | None,
    max_tokens: int,
    chunk_size: int,
    meter: Meter,
) -> Recall | None:
    checked_count(max_tokens, "memory_tokens")
    checked_count(chunk_size, "memory_chunk_size")
    if groups and memory is None:
        raise InputError("groups= says what to read of a memory, and needs memory=.")
    if options is not None and (memory is None or not isinstance(options, Retrieval)):
        raise InputError("retrieval takes a Retrieval(...), and needs memory=.")
    if memory is None:
        return None
    source = backend_of(memory) if isinstance(memory, Memory) else memory
    return Recall(source, user, options, groups=groups, max_tokens=max_tokens, chunk_size=chunk_size, meter=meter)


def checked_extraction(option: bool | FactExtraction, memory: object) -> FactExtraction | None:
    if not isinstance(option, bool | FactExtraction):
        raise InputError(f"extract_facts must be True, False or a FactExtraction, not {type(option).__name__}.")
    if option and not isinstance(memory, Memory):
        raise InputError("extract_facts needs a Memory to keep the facts in. Give one as memory=.")
    return FactExtraction() if option is True else option or None


def checked_tools(given: Callable[..., Any] | BuiltIn, memory: object) -> list[Tool]:
    if not isinstance(given, str):
        return [Tool(given)]
    if given not in FUNCTIONS:
        raise InputError(f"There is no built-in tool {given!r}. There are: {', '.join(FUNCTIONS)}.")
    needs_ours = given in ("browse_memory", "edit_facts")
    if (given == "search_memory" and memory is None) or (needs_ours and not isinstance(memory, Memory)):
        raise InputError(f"The built-in tool {given} needs a Memory. Give one as memory=.")
    return tools_named(given)
