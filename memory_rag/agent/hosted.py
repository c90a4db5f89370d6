"""A turn of an agent whose loop and history are another program's: a framework's, or a coding agent's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

from memory_rag.answer.recall import Recall, Retrieval
from memory_rag.answer.section import section
from memory_rag.answer.turn import ROUGH, Turn
from memory_rag.checks import MAX_MESSAGE_CHARS, checked_count, checked_text
from memory_rag.errors import InputError
from memory_rag.memory import Memory, backend_of
from memory_rag.messages import Message, rests_on
from memory_rag.records import Answer, Hit


@dataclass(frozen=True, kw_only=True)
class Reader:
    """Whose memory is read, and how. The fields are `Agent`'s, but for `citations`, which asks the model to cite."""

    memory: Memory
    user: str | None = None
    groups: Sequence[str] = ()
    memory_tokens: int = 2000
    retrieval: Retrieval | None = None
    citations: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.memory, Memory):
            kind = type(self.memory).__name__
            raise InputError(f"memory must be a memory_rag.Memory, not {kind}. An AsyncMemory has one as .sync.")
        if self.retrieval and (self.retrieval.required or not self.retrieval.automatic):
            raise InputError("Retrieval's automatic and required need memory_rag's own Agent.")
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
        self._citing, self.beside_message = reader.citations, self._recall.options.beside_message
        self._sent = {question, *(message.text for message in history)} if history else set()
        self._turn = Turn(self._chat, question, earlier or history, self._recall, names=[reader.user])

    @property
    def question(self) -> str:
        return self._turn.question

    @cached_property
    def passages(self) -> dict[int, Hit]:
        """What bears on the question, and the profile, by number."""
        stored = self._chat.page(limit=3 * len(self._sent) + 1, newest=True)
        held = [
            one.id or ""
            for one in stored
            if one.text in self._sent or (one is stored[-1] and one.text == self.question)
        ]
        found = self._turn.recall(self._recall.max_tokens, held=held)
        self._turn.numbering.show(passages := self._turn.numbering.proposed(chain(*found or ())))
        return passages

    @cached_property
    def section(self) -> str:
        """The passages for the model to read. Empty if there are none."""
        return section(self.passages, self._recall.today(), citing=self._citing)

    def cite(self, answer: object) -> Answer:
        """The model's answer, with the passages that its `[n]` marks point to."""
        if not self._citing:
            raise InputError("The model was not asked to cite. Give the adapter citations=True.")
        return self._turn.cite(Message("assistant", checked_text(answer, "The answer", MAX_MESSAGE_CHARS)))

    def store(self, messages: Sequence[Message]) -> None:
        """Link each answer to the passages that it repeats, so that forgetting one of them also affects the answer."""
        tied = []
        for message in messages:
            is_answer = message.role == "assistant" and message.text and self.passages
            tied.append(replace(message, draws_on=rests_on(self._turn.tied(message))) if is_answer else message)
        if tied:
            self._turn.store(tied, once=any(message.id for message in tied))


def cited(turn: HostedTurn | None, answer: object) -> Answer:
    if turn is None:
        raise InputError("No passages are known for this answer. Give citations=True, and call cite after the run.")
    return turn.cite(answer)
