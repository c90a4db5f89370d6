"""A LangGraph store, over the items of `ingest.items`."""

import json
import operator
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any
from urllib.parse import quote, unquote

from memory_rag.agent.hosted import Reader
from memory_rag.async_memory import AsyncMemory
from memory_rag.chat.wire import strings_in
from memory_rag.checks import MAX_NAME_CHARS, checked_name
from memory_rag.errors import InputError
from memory_rag.ingest import items
from memory_rag.ingest.items import Place
from memory_rag.integrations import _needing
from memory_rag.memory import Memory, backend_of
from memory_rag.records import content_hash
from memory_rag.retrieval.query import Query
from memory_rag.retrieval.search import retrieve

with _needing("langgraph"):
    from langgraph.store import base

__all__ = ["MemoryStore"]

Namespace = tuple[str, ...]

_FOLDER, _USER = "langgraph/", "langgraph:"
_ORDERS: dict[str, Callable[[Any, Any], bool]] = {
    "$gt": operator.gt,
    "$gte": operator.ge,
    "$lt": operator.lt,
    "$lte": operator.le,
}


class MemoryStore(base.BaseStore):
    """With `user`, all items are that user's. Without, each namespace is a user, as "langgraph:notes.dana"."""

    def __init__(self, memory: Memory, *, user: str | None = None) -> None:
        Reader(memory=memory, user=user)  # This validates both arguments.
        self._memory, self._backend, self._user = memory, backend_of(memory), user

    def batch(self, ops: Iterable[base.Op]) -> list[base.Result]:
        return [self._result(op) for op in ops]

    async def abatch(self, ops: Iterable[base.Op]) -> list[base.Result]:
        return await AsyncMemory(self._memory).run(self.batch, list(ops))

    def _result(self, op: base.Op) -> base.Result:
        if isinstance(op, base.SearchOp):
            return self._search(op)
        if isinstance(op, base.ListNamespacesOp):
            return self._namespaces(op)
        place = self._place(op.namespace, op.key)
        if isinstance(op, base.GetOp):
            item = next(iter(self._items([place]).values()), None)
            return base.Item(**item) if item else None
        if op.value is not None:
            self._put(place, op)
        elif self._items([place]):  # Check first: `forget` would treat an unknown name as a folder.
            self._memory.forget(user=place.user, source=place.source)
        return None

    def _put(self, place: Place, op: base.PutOp) -> None:
        value = dict(op.value or {})
        try:
            data = json.dumps(value, allow_nan=False)
        except (TypeError, ValueError) as error:
            raise InputError(f"The value for {op.key!r} cannot be stored as JSON: {error}") from None
        chosen = (text for path in op.index or () for text in base.get_text_at_path(value, path))
        words = "\n".join(strings_in(value) if op.index is None else chosen)
        items.put(self._backend.writer, place, op.key, words, data)

    def _search(self, op: base.SearchOp) -> list[base.SearchItem]:
        places, end = self._places(op.namespace_prefix), op.offset + op.limit
        if op.filter:
            places = [place for place, item in self._items(places).items() if _passes(item["value"], op.filter)]
        scores = self._scores(op.query, places, end) if op.query and places else {}
        chosen = list({**scores, **dict.fromkeys(places)})[op.offset : end]
        return [base.SearchItem(**item, score=scores.get(place)) for place, item in self._items(chosen).items()]

    def _scores(self, text: str, places: list[Place], count: int) -> dict[Place, float]:
        """Of each item's best passage, the best first."""
        by_source, scores = {place.source: place for place in places}, dict[Place, float]()
        query = Query.checked(text, None, kinds=["document"], where={"item": list(by_source)})
        query = replace(query, scopes=tuple(dict.fromkeys(place.scope for place in places)))
        with retrieve(self._backend.store, self._backend.embedding, query, 4 * count) as ranking:
            for hit in ranking.hits(ranking.order):
                scores.setdefault(by_source[hit.source], hit.score)
        return scores

    def _namespaces(self, op: base.ListNamespacesOp) -> list[Namespace]:
        found = {_namespace(place) for place in self._places(())}
        kept = (one for one in found if all(_fits(one, condition) for condition in op.match_conditions or ()))
        return sorted({namespace[: op.max_depth] for namespace in kept})[op.offset : op.offset + op.limit]

    def _place(self, namespace: Namespace, key: str) -> Place:
        if any("." in label for label in namespace):
            raise base.InvalidNamespaceError(f"The labels of a namespace cannot hold a dot: {namespace}")
        folder = f"{_FOLDER}{quote('.'.join(namespace), safe='')}/"
        name = plain if len(folder) + len(plain := quote(key, safe=" ")) <= MAX_NAME_CHARS else f"#{content_hash(key)}"
        return Place(self._user or _USER + ".".join(namespace), checked_name(folder + name, "The namespace"))

    def _places(self, prefix: Namespace) -> list[Place]:
        """The items under a prefix, oldest first."""
        found = items.places(self._backend.store, self._user or _USER + ".".join(prefix), prefix=not self._user)
        ours = (place for place in found if place.source.startswith(_FOLDER))
        return [place for place in ours if _namespace(place)[: len(prefix)] == tuple(prefix)]

    def _items(self, places: list[Place]) -> dict[Place, dict[str, Any]]:
        found = items.read(self._backend.store, places)
        return {place: item | {"namespace": _namespace(place)} for place, item in found.items()}


def _namespace(place: Place) -> Namespace:
    return tuple(unquote(place.source.split("/")[1]).split("."))


def _fits(namespace: Namespace, condition: base.MatchCondition) -> bool:
    size = len(condition.path)
    labels = namespace[:size] if condition.match_type == "prefix" else namespace[len(namespace) - size :]
    return size <= len(namespace) and all(
        wanted in ("*", one) for wanted, one in zip(condition.path, labels, strict=True)
    )


def _passes(value: Any, wanted: Any) -> bool:
    if not isinstance(wanted, Mapping):
        return bool(value == (list(wanted) if isinstance(wanted, tuple) else wanted))
    return all(_matches(value, key, operand) for key, operand in wanted.items())


def _matches(value: Any, key: str, operand: Any) -> bool:
    if key in ("$eq", "$ne"):
        return bool(value == operand) == (key == "$eq")
    if key in _ORDERS:
        alike = isinstance(value, str) if isinstance(operand, str) else isinstance(value, int | float)
        return alike and _ORDERS[key](value, operand)
    if key.startswith("$"):
        raise InputError(f"A filter takes $eq, $ne, {', '.join(_ORDERS)}, not {key}.")
    return isinstance(value, Mapping) and _passes(value.get(key), operand)
