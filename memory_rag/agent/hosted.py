"""A turn of an agent whose loop and history are another program's: a framework's, or a coding agent's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

from memory_rag.answer.recall import Recall, Retrieval
from memory_rag.answer.section import section
from memory_rag.answer.turn import ROUGH, Turn
from memory_rag.checks import checked_count
from memory_rag.errors import InputError
from memory_rag.memory import Memory, backend_of
from memory_rag.messages import Message, rests_on


@dataclass(frozen=True, kw_only=True)
class Reader:
    """Whose memory is read, and how. The fields are `Agent`'s."""

    memory: Memory
    user: str | None = None
    groups: Sequence[str] = ()
    memory_tokens: int = 2000
    retrieval: Retrieval | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.memory, Memory):
            raise InputError(f"memory must be a memory_rag.Memory, not {type(self.memory).__name__}.")
        if self.retrieval and (
            self.retrieval.required or self.retrieval.beside_message or not self.retrieval.automatic
        ):
            raise InputError("Retrieval's automatic, required and beside_message need memory_rag's own Agent.")
        self.recall()

    def recall(self) -> Recall:
        tokens = checked_count(self.memory_tokens, "memory_tokens")
        return Recall(
            backend_of(self.memory), self.user, self.retrieval, groups=self.groups, max_tokens=tokens, meter=ROUGH
        )


class HostedTurn:
    """`history` is what the host already sends its model. A follow-up is resolved with `earlier`, or else `history`."""

    def __init__(
        self, reader: Reader, session: str, question: str, history: Sequence[Message], earlier: Sequence[Message] = ()
    ) -> None:
        self._chat, self._recall = reader.memory.conversation(session, user=reader.user), reader.recall()
        self._sent = {question, *(message.text for message in history)} if history else set()
        self._turn = Turn(self._chat, question, earlier or history, self._recall, names=[reader.user])

    @property
    def question(self) -> str:
        return self._turn.question

    @cached_property
    def section(self) -> str:
        """The passages and the profile, for the system prompt. Empty if nothing bears on the question."""
        stored = self._chat.page(limit=3 * len(self._sent) + 1, newest=True)
        held = [
            one.id or ""
            for one in stored
            if one.text in self._sent or (one is stored[-1] and one.text == self.question)
        ]
        found = self._turn.recall(self._recall.max_tokens, held=held)
        self._turn.numbering.show(passages := self._turn.numbering.proposed(chain(*found or ())))
        return section(passages, self._recall.today(), citing=False)

    def store(self, messages: Sequence[Message]) -> None:
        """Link each answer to the passages that it repeats, so that forgetting one of them also affects the answer."""
        tied = []
        for message in messages:
            is_answer = message.role == "assistant" and message.text and self.section
            tied.append(replace(message, draws_on=rests_on(self._turn.tied(message))) if is_answer else message)
        if tied:
            self._turn.store(tied, once=any(message.id for message in tied))
