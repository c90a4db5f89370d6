"""How a turn reads the long-term memory: a `Memory`, or any object with a `search` method."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

from memory_rag.answer.section import packed
from memory_rag.chat.meter import Meter
from memory_rag.checks import When, checked_time
from memory_rag.errors import InputError
from memory_rag.memory import Memory, backend_of
from memory_rag.people.facts import as_hit
from memory_rag.records import Hit, Kind, Mode
from memory_rag.retrieval import context_for
from memory_rag.retrieval.query import Query
from memory_rag.text.questions import is_personal
from memory_rag.text.render import numbered

_FILTERS = ("kinds", "where", "since", "until", "mode", "rerank", "now")
_CANDIDATES = 20
_PROFILE_FACTS = 20
_PROFILE_SHARE = 4
_LONGEST_QUERY = 4000


class Retriever(Protocol):
    """All that an agent needs of a memory of your own."""

    def search(self, query: str, *, k: int, user: str | None) -> Sequence[Hit]:
        """At most `k` relevant passages that `user` may read, best first."""


@dataclass(frozen=True, kw_only=True)
class Retrieval:
    """How an agent searches its memory. The fields from `kinds` on are those of `Memory.search`."""

    automatic: bool = True
    """False leaves searching to the model's "search_memory" tool."""
    required: bool = False
    """When nothing is relevant, say so and do not call the model."""
    beside_message: bool = False
    """Put the passages before the newest message, so that the system prompt stays the same for a prompt cache."""
    kinds: Collection[Kind] | None = None
    where: Mapping[str, Any] | None = None
    since: When | None = None
    until: When | None = None
    mode: Mode | None = None
    rerank: bool | None = None
    now: When | None = None

    def __post_init__(self) -> None:
        if self.required and not self.automatic:
            raise InputError("Retrieval(required=True) needs automatic retrieval.")
        for what in ("since", "until", "now"):
            if getattr(self, what) is not None:
                checked_time(getattr(self, what), what)


class Recall:
    """One user's view of a memory, through an agent's filters and budgets."""

    def __init__(
        self,
        memory: Memory | Retriever,
        user: str | None,
        options: Retrieval | None = None,
        *,
        max_tokens: int,
        chunk_size: int = 2000,
        meter: Meter | None = None,
    ) -> None:
        self.options, self.max_tokens, self._meter = options or Retrieval(), max_tokens, meter or Meter()
        self._memory, self._user, self._chunk_size = memory, user, chunk_size
        self._filters = {name: value for name in _FILTERS if (value := getattr(self.options, name)) is not None}
        if not callable(getattr(memory, "search", None)):
            raise InputError(f"memory must be a Memory or have a search method, and {type(memory).__name__} has none.")
        if self._filters and not isinstance(memory, Memory):
            raise InputError(
                f"Retrieval({next(iter(self._filters))}=) needs a Memory. Filter in your own search method."
            )

    def find(self, query: str, *, room: int, exclude: Collection[str], warn: Callable[[str], None]) -> list[Hit]:
        """The relevant passages that fit in `room` tokens and in the agent's own budget."""
        room = min(room, self.max_tokens)
        if len(query) > _LONGEST_QUERY:
            query = f"{query[: _LONGEST_QUERY // 2]}\n{query[-_LONGEST_QUERY // 2 :]}"
        if room < 1 or not query.strip():
            return []
        if not isinstance(self._memory, Memory):
            found = self._memory.search(query, k=_CANDIDATES, user=self._user)
            return packed((self._shortened(hit, room) for hit in found), room, self._meter.text)
        store, embedding, _ = backend_of(self._memory)
        request = Query.checked(query, self._user, exclude=exclude, **self._filters)
        context = context_for(store, embedding, request, room, self._chunk_size, self._meter.text)
        if context.degraded:
            warn(context.degraded)
        return packed(context.hits, room, self._meter.text)

    def profile(self, task: str, found: list[Hit], *, room: int) -> list[Hit]:
        """The user's other facts, for a personal task: no search tells that an allergy bears on "Suggest a snack"."""
        memory, kinds = self._memory, self.options.kinds
        narrowed = self._filters.keys() & {"where", "since", "until"} or (kinds is not None and "fact" not in kinds)
        if not isinstance(memory, Memory) or narrowed or not is_personal(task):
            return []
        facts = [as_hit(fact) for fact in reversed(memory.facts(user=self._user))]
        if len(facts) > _PROFILE_FACTS:
            closest = memory.search(task[:_LONGEST_QUERY], k=_PROFILE_FACTS, user=self._user, kinds=["fact"])
            rank = {hit.id: at for at, hit in enumerate(closest)}
            facts = sorted(facts, key=lambda hit: rank.get(hit.id, len(closest)))[:_PROFILE_FACTS]
        room, shown = min(room, self.max_tokens), {hit.id for hit in found}
        left = room - sum(self._meter.text(numbered(number, hit)) + 1 for number, hit in enumerate(found, 1))
        rest = (hit for hit in facts if hit.id not in shown and len(hit.text) <= self._chunk_size)
        return packed(rest, min(left, room // _PROFILE_SHARE), self._meter.text)

    def _shortened(self, hit: Hit, room: int) -> Hit:
        if not isinstance(hit, Hit) or not isinstance(hit.text, str) or not isinstance(hit.source, str):
            raise InputError(f"A memory's search must return Hit(text=..., source=...) objects, not {hit!r:.80}.")
        label = self._meter.text(numbered(1, replace(hit, text=""))) + 1
        text = self._meter.head(hit.text[: self._chunk_size], room - label) or hit.text
        if text == hit.text:
            return hit
        return replace(hit, text=text, hash="", location=replace(hit.location, end=hit.location.start + len(text)))
