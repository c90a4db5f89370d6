"""An agent's memory as its tools read it: the agent's own filters hold, and the model's can only narrow them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from memory_rag.answer.recall import Recall, Retrieval
from memory_rag.checks import When, checked_time
from memory_rag.memory import Memory, backend_of
from memory_rag.retrieval.filters import SOURCE_NAME, Condition, name_test
from memory_rag.retrieval.query import OPTIONS, Query
from memory_rag.store.store import Store


@dataclass(frozen=True)
class Browser:
    memory: Memory
    user: str | None
    groups: Sequence[str]
    options: Retrieval
    recall_with: Callable[[Retrieval], Recall | None]
    """Makes the agent's `Recall` anew with other options."""

    @property
    def store(self) -> Store:
        return backend_of(self.memory).store

    def narrowed(self, sources: Sequence[str] | None, since: str | None, until: str | None) -> "Browser":
        own = self.options
        named = {SOURCE_NAME: Condition(SOURCE_NAME, name_test(tuple(sources)))} if sources else {}
        options = replace(
            own,
            where={**(own.where or {}), **named},
            since=max(_times("since", own.since, since), default=None),
            until=min(_times("until", own.until, until), default=None),
        )
        return replace(self, options=options)

    def recall(self) -> Recall | None:
        return self.recall_with(self.options)

    def query(self) -> Query:
        filters = {name: value for name in OPTIONS if (value := getattr(self.options, name)) is not None}
        return Query.checked("", self.user, self.groups, **filters)


def _times(what: str, *given: When | None) -> list[datetime]:
    return [checked_time(one, what) for one in given if one]
