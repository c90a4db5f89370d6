"""A checked search request, and the rows that its filters let through."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, get_args

import numpy as np

from memory_rag.checks import MAX_QUERY_CHARS, as_texts, checked_text, checked_time
from memory_rag.errors import InputError
from memory_rag.records import Mode
from memory_rag.store import scopes
from memory_rag.store.indexes.catalog import KINDS, Catalog, Mask
from memory_rag.store.ledger import derived, parts
from memory_rag.store.ledger.transactions import Transaction


@dataclass(frozen=True, kw_only=True)
class Query:
    text: str
    scopes: tuple[str, ...]
    kinds: tuple[str, ...]
    where: dict[str, list[Any]]
    since: datetime | None
    until: datetime | None
    mode: Mode
    rerank: bool
    now: datetime
    exclude: tuple[str, ...]

    @classmethod
    def checked(
        cls,
        text: object,
        user: str | None,
        groups: Iterable[str] | None = None,
        kinds: Iterable[str] | None = None,
        where: Mapping[str, Any] | None = None,
        since: object = None,
        until: object = None,
        mode: Mode = "hybrid",
        rerank: bool = False,
        now: object = None,
        exclude: Iterable[str] = (),
    ) -> "Query":
        if mode not in get_args(Mode):
            raise InputError(f"mode must be hybrid, vector or keyword, not {mode!r}.")
        wanted = KINDS if kinds is None else as_texts(kinds, "kinds")
        if unknown := set(wanted) - set(KINDS):
            raise InputError(f"kinds may hold document, message and fact, not {min(unknown)!r}.")
        return cls(
            text=checked_text(text, "The query", MAX_QUERY_CHARS),
            scopes=scopes.readable(user, groups),
            kinds=tuple(wanted),
            where=_checked_where(where),
            since=None if since is None else checked_time(since, "since"),
            until=None if until is None else checked_time(until, "until"),
            mode=mode,
            rerank=bool(rerank),
            now=datetime.now(UTC) if now is None else checked_time(now, "now"),
            exclude=tuple(as_texts(exclude, "exclude")),
        )

    def filters(self, tx: Transaction, catalog: Catalog) -> dict[str, Mask]:
        """For each filter that is set, the rows that pass it."""
        masks = {f"where {key}": catalog.having(tx, key, values) for key, values in self.where.items()}
        if set(self.kinds) != set(KINDS):
            masks["kinds"] = np.array([kind in self.kinds for kind in KINDS])[catalog.kind]
        if self.since:
            masks["since"] = catalog.time >= parts.micros(self.since)
        if self.until:
            masks["until"] = catalog.time < parts.micros(self.until)
        if catalog.partition == "private" and (expired := catalog.expires <= parts.micros(self.now)).any():
            answers = derived.answers_from(tx, np.unique(catalog.part[expired]).tolist())
            masks["expiry"] = ~(expired | np.isin(catalog.part, answers))
        if self.exclude and catalog.scope != scopes.SHARED:
            masks["exclude"] = np.ones(len(catalog), dtype=np.bool_)
            masks["exclude"][catalog.rows_of(parts.passages_of_uids(tx, self.exclude))] = False
        return masks

    def allowed(self, tx: Transaction, catalog: Catalog) -> Mask:
        mask = np.ones(len(catalog), dtype=np.bool_)
        for passing in self.filters(tx, catalog).values():
            mask &= passing
        return mask


def _checked_where(where: object) -> dict[str, list[Any]]:
    if not isinstance(where, Mapping | None):
        raise InputError(f'where must be a dict such as {{"team": "ops"}}, not {type(where).__name__}.')
    checked = {}
    for key, value in (where or {}).items():
        values = list(value) if isinstance(value, list | tuple | set | frozenset) else [value]
        if not isinstance(key, str) or key.startswith("$"):
            raise InputError(f"The where key {key!r} cannot be used: keys are text, and those with $ are reserved.")
        if not all(isinstance(item, str | int | float | None) for item in values):
            raise InputError(f"where[{key!r}] must be a value or a list of values. Operators such as $in are reserved.")
        checked[key] = values
    return checked
