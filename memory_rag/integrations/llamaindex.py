"""A LlamaIndex retriever, and a block for its `Memory`."""

import inspect
import re
from collections.abc import Sequence
from dataclasses import fields
from typing import Any

from memory_rag.agent.hosted import HostedTurn, Reader, cited
from memory_rag.answer.recall import Retrieval
from memory_rag.async_memory import AsyncMemory
from memory_rag.chat.conversation import log_of
from memory_rag.errors import InputError
from memory_rag.integrations import _described, _needing
from memory_rag.memory import Memory, backend_of
from memory_rag.messages import Message
from memory_rag.people.sessions import find_message
from memory_rag.records import Answer, content_hash

with _needing("llamaindex"):
    from llama_index.core.llms import ChatMessage, TextBlock
    from llama_index.core.memory import BaseMemoryBlock
    from llama_index.core.retrievers import BaseRetriever
    from llama_index.core.schema import NodeWithScore, QueryBundle, TextNode
    from pydantic import ConfigDict, PrivateAttr, SkipValidation

__all__ = ["MemoryBlock", "MemoryRetriever"]

_SESSION = "llamaindex"
_REASONING = re.compile(r"\AThought: .*\nAnswer: ", re.DOTALL)  # A ReActAgent's, with its tools' output.


class MemoryRetriever(BaseRetriever):
    """`Memory.search`, with the same options: `user`, `k`, `where` and the others."""

    def __init__(self, memory: Memory, **options: Any) -> None:
        inspect.signature(Reader(memory=memory).memory.search).bind("", **options)
        self._memory, self._options = memory, options
        super().__init__()

    def _retrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        found = []
        for hit in self._memory.search(query_bundle.query_str, **self._options):
            metadata = {key: value for key, value in _described(hit).items() if key != "score"}
            node = TextNode(
                id_=content_hash(f"{hit.kind} {hit.group} {hit.source} {hit.id} {hit.location.start} {hit.hash}"),
                text=hit.text,
                metadata=metadata,
                excluded_llm_metadata_keys=[key for key in metadata if key != "label"],
            )
            found.append(NodeWithScore(node=node, score=hit.score))
        return found

    async def _aretrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        return await AsyncMemory(self._memory).run(self._retrieve, query_bundle)


class MemoryBlock(BaseMemoryBlock[Any]):
    """Gives the passages and the profile that bear on the newest message, and stores what is said.

    LlamaIndex hands a block only the messages that overflow its buffer, which a short chat never does. So the newest
    exchange is also stored whenever the block is read.
    """

    model_config = ConfigDict(extra="forbid")

    name: str = "long_term_memory"
    memory: Memory
    user: str | None = None
    groups: Sequence[str] = ()
    session: str | None = None
    """By default, the `session_id` of LlamaIndex's memory."""
    memory_tokens: int = 2000
    retrieval: SkipValidation[Retrieval | None] = None
    citations: bool = False
    _asked: dict[str, HostedTurn] = PrivateAttr(default_factory=dict)
    """With citations, each session's newest turn, as it was before the answer."""
    _seen: set[str | None] = PrivateAttr(default_factory=set)

    def cite(self, answer: object, session: str | None = None) -> Answer:
        """The newest response, with the passages that its `[n]` marks point to."""
        if session is None and len(self._asked) > 1:
            raise InputError("This block serves several sessions. Give cite the session_id of the answer's.")
        return cited(self._asked.get(self.session or session or next(iter(self._asked), "")), str(answer))

    async def _aget(
        self, messages: list[ChatMessage] | None = None, session_id: str | None = None, **_: Any
    ) -> str | list[ChatMessage]:
        turn = await AsyncMemory(self.memory).run(
            self._recalled, self.session or session_id or _SESSION, messages or []
        )
        return _beside(turn.section, messages or []) if turn.beside_message and turn.section else turn.section

    async def _aput(self, messages: list[ChatMessage]) -> None:
        session = self.session or next((one.additional_kwargs.get("session_id") for one in messages), None) or _SESSION
        await AsyncMemory(self.memory).run(self._store, session, _spoken(session, messages))

    def _recalled(self, session: str, messages: list[ChatMessage]) -> HostedTurn:
        said = _spoken(session, messages)
        asked = [at for at, message in enumerate(said) if message.role == "user"]
        turn = self._turn(session, said[asked[-1]].text if asked else "", said[: asked[-1]] if asked else said)
        _ = turn.passages  # Before the question is stored, and could be found.
        start = max((at for at, message in enumerate(said) if message.id in self._seen), default=max(len(said) - 2, 0))
        self._store(session, said[start:], said[:start])
        if self.citations and said and said[-1].role == "user":
            self._asked[session] = turn
        return turn

    def _store(self, session: str, said: list[Message], before: Sequence[Message] = ()) -> None:
        """LlamaIndex's buffer still holds what was forgotten here. That is not stored again, nor is its answer."""
        history = list(before)
        fresh = log_of(self.memory.conversation(session, user=self.user)).transcript.without_forgotten(said)
        for message in said:
            question = next((one for one in reversed([*history, message]) if one.role == "user"), None)
            if message.id not in self._seen and (not question or question is message or self._is_stored(question)):
                if message in fresh and not self._is_stored(message):
                    asked, turn = question.text if question else "", self._asked.get(session)
                    if not (turn and turn.question == asked and message.role == "assistant"):
                        turn = self._turn(session, asked, history)
                    turn.store([message])
                self._seen.add(message.id)
            history.append(message)

    def _is_stored(self, message: Message) -> bool:
        return find_message(backend_of(self.memory).store, self.user, message.id or "") is not None

    def _turn(self, session: str, question: str, history: Sequence[Message]) -> HostedTurn:
        reader = Reader(**{field.name: getattr(self, field.name) for field in fields(Reader)})
        return HostedTurn(reader, session, question, history)


def _beside(section: str, messages: list[ChatMessage]) -> list[ChatMessage]:
    """Does what a memory's insert_method="user" does, which a block cannot set. The messages are copies."""
    # LlamaIndex adds its `input` for the block alone. Unlike the buffer's messages, that has fields left unset.
    sent = [one for one in messages if one.role.value == "user" and "additional_kwargs" in one.model_fields_set]
    if not sent:
        return [ChatMessage(role="user", content=section)]
    sent[-1].blocks = [TextBlock(text=f"{section}\n\n"), *sent[-1].blocks]
    return []


def _spoken(session: str, messages: Sequence[ChatMessage]) -> list[Message]:
    """A message's id is a hash of its text, so it is stored only once however often it is seen."""
    spoken = (one for one in messages if one.role.value in ("user", "assistant"))
    said = [(one.role.value, _REASONING.sub("", one.content or "")) for one in spoken]
    return [
        Message("user" if role == "user" else "assistant", text, id=content_hash(f"{session} {role} {text}"))
        for role, text in said
        if text.strip()
    ]
