"""How the server answers: the operator's chat model and budgets, which no request can change, or else quotations."""

from collections.abc import Collection
from dataclasses import dataclass, field

from memory_rag.agent.effects import Connection, aresult_of
from memory_rag.agent.model import Budget, ChatModel
from memory_rag.chat.meter import Meter
from memory_rag.chat.window import FitContextWindow
from memory_rag.models.openai_client import Client, loaded
from memory_rag.serve.responses_history import RecentItems


class Upstream:
    def __init__(self, name: str, client: Client, *, context_length: int | None = None) -> None:
        self.name, self.meter = name, Meter()
        self.connection = Connection(loaded(client), ours=False)
        self.model = ChatModel(name, options={}, context_length=context_length, meter=self.meter)

    async def budget(self, longest_reply: int | None = None) -> Budget:
        """The room in a request. The model's server is asked for the size of its window only once."""
        await aresult_of(self.model.detect_window(), self.connection)
        return self.model.budget(FitContextWindow(reserve_tokens=longest_reply))


@dataclass(frozen=True, kw_only=True)
class Answering:
    upstream: Upstream | None = None
    memory_tokens: int = 2000
    profile_tokens: int | None = None
    beside_message: bool = False
    """Put the passages before the newest message, so that the system prompt stays the same for a prompt cache."""
    show_sources: bool = False
    """List the cited sources in the text of a chat completion, for clients that show nothing else."""
    always_remember: bool = False
    """Store an exchange even if its request says `store: false`, which some clients always do."""
    pass_options: Collection[str] = ()
    """The options of a chat completion that pass through besides OpenAI's own."""
    recent: RecentItems = field(default_factory=RecentItems, init=False, compare=False)
