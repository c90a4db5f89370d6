"""How a turn reads the long-term memory: a `Memory`, or any object with a `search` method."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, ClassVar, NamedTuple, Protocol

from memory_rag.answer.quotations import Warnings, ask
from memory_rag.answer.section import packed
from memory_rag.backend import Backend
from memory_rag.chat.meter import Meter
from memory_rag.checks import When, as_texts, checked_count, checked_time
from memory_rag.errors import InputError
from memory_rag.language.question import Question
from memory_rag.people.context import context_for
from memory_rag.records import Answer, Hit, Kind, Mode
from memory_rag.retrieval.query import OPTIONS, Query, parsed
from memory_rag.store import scopes
from memory_rag.text.render import numbered

_CANDIDATES = 20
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
    profile_tokens: int | None = None
    """How much of the budget the profile may take: by default half, or 3/4 if the hits leave that. 0 leaves it out."""
    kinds: Collection[Kind] | None = None
    sources: Collection[str] | None = None
    where: Mapping[str, Any] | None = None
    since: When | None = None
    until: When | None = None
    mode: Mode | None = None
    rerank: bool | None = None
    now: When | None = None

    _strict: ClassVar[bool] = True
    """Whether `required` wants a passage that is clearly relevant, or takes the closest too."""

    def __post_init__(self) -> None:
        if self.required and not self.automatic:
            raise InputError("Retrieval(required=True) needs automatic retrieval.")
        if self.profile_tokens is not None:
            checked_count(self.profile_tokens, "profile_tokens", 0)
        for what in ("since", "until", "now"):
            if getattr(self, what) is not None:
                checked_time(getattr(self, what), what)


class Recalled(NamedTuple):
    found: list[Hit]
    profile: list[Hit]


class Recall:
    """One user's view of a memory, through an agent's filters and budgets."""

    def __init__(
        self,
        memory: Backend | Retriever,
        user: str | None,
        options: Retrieval | None = None,
        *,
        max_tokens: int,
        groups: Iterable[str] | None = None,
        chunk_size: int = 2000,
        meter: Meter | None = None,
    ) -> None:
        self.options, self.max_tokens, self._meter = options or Retrieval(), max_tokens, meter or Meter()
        self._is_strict = self.options.required and self.options._strict
        self._memory, self._user, self._chunk_size = memory, user, chunk_size
        self._filters = {name: value for name in OPTIONS if (value := getattr(self.options, name)) is not None}
        if not (isinstance(memory, Backend) or callable(getattr(memory, "search", None))):
            raise InputError(f"memory must be a Memory or have a search method, and {type(memory).__name__} has none.")
        self._groups = as_texts(groups or (), "groups")
        scopes.readable(user, self._groups)
        needing = [f"Retrieval({name}=)" for name in self._filters] + ["groups="] * bool(self._groups)
        needing += ["Retrieval(profile_tokens=)"] * bool(self.options.profile_tokens)
        if needing and not isinstance(memory, Backend):
            raise InputError(f"{needing[0]} needs a Memory. Filter in your own search method.")

    def today(self) -> datetime:
        return datetime.now().astimezone() if self.options.now is None else checked_time(self.options.now)

    def parse(self, text: str) -> Question:
        if len(text) > _LONGEST_QUERY:
            text = f"{text[: _LONGEST_QUERY // 2]}\n{text[-_LONGEST_QUERY // 2 :]}"
        return parsed(text, self.today())

    def find(
        self,
        question: Question,
        *,
        room: int,
        exclude: Collection[str],
        warn: Callable[[str], None],
        earlier: Sequence[str] = (),
        profile: bool = False,
    ) -> Recalled:
        """The relevant passages that fit in `room` tokens and in the agent's own budget, and perhaps the profile."""
        room, query = min(room, self.max_tokens), question.text
        if room < 1 or not (query.strip() or (profile and isinstance(self._memory, Backend))):
            return Recalled([], [])
        if not isinstance(self._memory, Backend):
            asked = "\n".join([*earlier, query]) if question.is_follow_up else query
            found = self._memory.search(asked, k=_CANDIDATES, user=self._user)
            return Recalled(packed((self._shortened(hit, room) for hit in found), room, self._meter.text), [])
        request = replace(
            self._query(question, earlier, exclude),
            upcoming=profile,
            weak_matches="none" if self._is_strict else "more",
        )
        wanted = self.max_tokens // 2 if self.options.profile_tokens is None else self.options.profile_tokens
        share = min(wanted, self.max_tokens) * room // self.max_tokens * profile
        context = context_for(
            self._memory.scorer,
            request,
            max_tokens=room,
            block_size=self._chunk_size,
            profile_tokens=share,
            spare_tokens=share // 2 * (self.options.profile_tokens is None),
            count=self._meter.text,
        )
        if context.degraded:
            warn(context.degraded)
        return Recalled(context.hits[: context.found], context.hits[context.found :])

    def ask(
        self, question: Question, *, earlier: Sequence[str], exclude: Collection[str], warnings: Warnings
    ) -> Answer:
        assert isinstance(self._memory, Backend)
        return ask(self._memory, self._query(question, earlier, exclude), self.max_tokens, warnings)

    def _query(self, question: Question, earlier: Sequence[str], exclude: Collection[str]) -> Query:
        query = Query.checked(question, self._user, self._groups, exclude=exclude, **self._filters)
        return replace(query, earlier=tuple(earlier))

    def _shortened(self, hit: Hit, room: int) -> Hit:
        if not isinstance(hit, Hit) or not isinstance(hit.text, str) or not isinstance(hit.source, str):
            raise InputError(f"A memory's search must return Hit(text=..., source=...) objects, not {hit!r:.80}.")
        label = self._meter.text(numbered(1, replace(hit, text=""))) + 1
        text = self._meter.head(hit.text[: self._chunk_size], room - label) or hit.text
        if text == hit.text:
            return hit
        return replace(hit, text=text, hash="", location=replace(hit.location, end=hit.location.start + len(text)))
