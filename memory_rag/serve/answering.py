"""How the server answers: the operator's chat model and budgets, which no request can change, or else quotations."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from memory_rag.agent import follow_up
from memory_rag.agent.drivers import Connection, aresult_of
from memory_rag.agent.model import Budget, ChatModel
from memory_rag.agent.quoting import quote, quoted_answer
from memory_rag.agent.recall import Recall, Retrieval
from memory_rag.agent.reply import Tally, Usage
from memory_rag.agent.section import NOTHING_FOUND
from memory_rag.chat.meter import Meter
from memory_rag.chat.window import FitContextWindow
from memory_rag.memory import Memory
from memory_rag.models.openai_client import Client
from memory_rag.records import Hit
from memory_rag.serve.shapes import Answer
from memory_rag.text.questions import MARKS

_CHUNK_SIZE = 2000


class Upstream:
    def __init__(self, name: str, client: Client, *, context_length: int | None = None) -> None:
        self.name, self.meter = name, Meter()
        self.connection = Connection(client, ours=False)
        self._model = ChatModel(name, options={}, context_length=context_length, meter=self.meter)

    async def budget(self, longest_reply: int | None = None) -> Budget:
        """The room in a request. The model's server is asked for the size of its window only once."""
        await aresult_of(self._model.detect_window(), self.connection)
        return self._model.budget(FitContextWindow(reserve_tokens=longest_reply))


@dataclass(frozen=True, kw_only=True)
class Answering:
    upstream: Upstream | None = None
    memory_tokens: int = 2000
    show_sources: bool = False
    """List the cited sources in the text of a chat completion, for clients that show nothing else."""


@dataclass(frozen=True, kw_only=True)
class Question:
    user: str | None
    text: str
    earlier: Sequence[str]
    """What the user said before, oldest first."""
    held: Collection[str] = ()
    """The ids of stored messages that the model reads anyway."""

    def hits(self, memory: Memory, room: int, tally: Tally, *, profile: bool = True) -> list[Hit]:
        recall, meter = Recall(memory, self.user, Retrieval(), max_tokens=room, chunk_size=_CHUNK_SIZE), Meter()

        def find(query: str) -> list[Hit]:
            return recall.find(query, room=room, meter=meter, tally=tally, exclude=self.held)

        found = follow_up.retrieve(self.text, self.earlier, find)
        return found + recall.profile(self.text, found, room=room, meter=meter) if profile else found

    def quoted(self, memory: Memory, room: int) -> Answer:
        """The answer with no model. It is retrieved text, so it is never stored."""
        tally = Tally()
        hits = [hit for hit in self.hits(memory, room, tally, profile=False) if not _is_a_question(hit)]
        quotations = quote(self.text, hits, memory)
        citations = list({one.citation.number: one.citation for one in quotations}.values())
        return Answer(
            text=quoted_answer(quotations) or NOTHING_FOUND,
            citations=citations,
            unmatched=[],
            passages=citations,
            stop_reason="done" if quotations else "nothing_found",
            usage=Usage(),
            warnings=tally.warnings,
        )


def _is_a_question(hit: Hit) -> bool:
    """Asked a second time, a question would find itself."""
    return hit.role == "user" and hit.text.rstrip().endswith(MARKS)
