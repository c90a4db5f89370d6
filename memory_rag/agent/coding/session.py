"""What is printed and stored at each event of a coding agent's session."""

from dataclasses import dataclass, replace
from functools import cached_property

from memory_rag.agent.coding import handover
from memory_rag.agent.coding.shown import Shown
from memory_rag.agent.hosted import HostedTurn, Reader
from memory_rag.answer.recall import Retrieval
from memory_rag.answer.section import section
from memory_rag.answer.turn import ROUGH
from memory_rag.chat.conversation import Conversation
from memory_rag.memory import backend_of
from memory_rag.messages import Message
from memory_rag.retrieval.filters import Condition
from memory_rag.retrieval.query import Query
from memory_rag.text.inserted import typed
from memory_rag.text.render import listed
from memory_rag.text.secrets import masked

_PROJECT = "project_folder"
_EARLIER = 40  # So many of the newest messages are read, to resolve a follow-up.
_IN_CONTEXT = 500  # At most so many are taken to be in the agent's context.
_EMBED_PER_PROMPT = 32  # How many passages that lack a vector are embedded with each prompt.


@dataclass
class CodingSession:
    reader: Reader
    name: str
    project: str
    in_own_store: bool
    """There, what is said is not labelled with the project, so it is still found once the folder has been moved."""
    keeps_history: bool
    """Whether the agent sends its model what was said in this session."""

    def __post_init__(self) -> None:
        self._backend, self._label = (
            backend_of(self.reader.memory),
            {} if self.in_own_store else {_PROJECT: self.project},
        )
        self._not_elsewhere = {_PROJECT: Condition(_PROJECT, lambda other: other != self.project, negated=True)}
        self.reader = replace(self.reader, retrieval=Retrieval(where=self._not_elsewhere))
        self._shown = Shown(self._backend.store.folder, self.reader.user, self.name)

    def start(self, source: object) -> str:
        """The profile, and what the agent has no other way to know: where work stopped, or what it has compacted."""
        if source == "fork":  # It has the context of the session that it came from.
            return ""
        if source in ("compact", "clear"):
            self._shown.restart(last.position or 0 if (last := self._chat.last) else 0)
        turn = self._turn("")
        profile, room = self._news(turn), self.reader.memory_tokens - ROUGH.text(listed(turn.passages.items()))
        query = Query.checked("", self.reader.user, kinds=["message"], where=self._label or self._not_elsewhere)
        told = ""
        if source == "compact":
            told = handover.decisions(self._backend, query, self.name, room, self._shown)
        elif source != "resume":
            told = handover.last_session(self._backend, query, self.name, room, self._shown)
        return "\n\n".join(filter(None, [profile, told]))

    def prompt(self, text: str) -> str:
        """Store what the user typed, and give what bears on it."""
        if not (prompt := masked(typed(text))):
            return ""
        turn = self._turn(prompt)
        with self._backend.embedding.paused():  # Loading a model or scoring a profile may outlast the hook's deadline.
            turn.store([Message("user", prompt, metadata=self._label)])
        self._backend.embed_waiting(self.reader.user, _EMBED_PER_PROMPT)
        return self._news(turn)

    def mark_shown(self) -> None:
        """Call it once the text of `start` or `prompt` has been printed."""
        self._shown.save()

    def stop(self, text: str) -> None:
        """Store the reply, once."""
        reply, earlier = masked(text).strip(), self._earlier
        if reply and not (earlier and (earlier[-1].role, earlier[-1].text) == ("assistant", reply)):
            asked = next((message.text for message in reversed(earlier) if message.role == "user"), "")
            turn = HostedTurn(self.reader, self.name, asked, self._history(), earlier[:-1])
            turn.store([Message("assistant", reply, metadata=self._label)])

    @cached_property
    def _chat(self) -> Conversation:
        return self.reader.memory.conversation(self.name, user=self.reader.user)

    @cached_property
    def _earlier(self) -> list[Message]:
        return self._chat.page(limit=_EARLIER, newest=True)

    def _history(self) -> list[Message]:
        return self._chat.page(after=self._shown.since, limit=_IN_CONTEXT, newest=True) if self.keeps_history else []

    def _turn(self, question: str) -> HostedTurn:
        return HostedTurn(self.reader, self.name, question, self._history(), self._earlier if question else ())

    def _news(self, turn: HostedTurn) -> str:
        new = self._shown.unseen(turn.passages.values())
        return section(dict(enumerate(new, 1)), self.reader.recall().today(), citing=False)
