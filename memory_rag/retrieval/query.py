"""A question with the options of its search, as one checked object, and the rows that its filters let through."""

import functools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal, get_args

import numpy as np

from memory_rag.checks import MAX_QUERY_CHARS, as_texts, checked_text, checked_time
from memory_rag.errors import InputError
from memory_rag.language.question import Question, parse
from memory_rag.records import Mode
from memory_rag.retrieval.filters import SOURCE_NAME, Condition, conditions, name_test
from memory_rag.store import scopes
from memory_rag.store.indexes.arrays import Mask, distinct, is_in
from memory_rag.store.indexes.catalog import Catalog
from memory_rag.store.indexes.rows import KINDS
from memory_rag.store.ledger import derived, parts
from memory_rag.store.ledger.transactions import Transaction

OPTIONS = ("kinds", "sources", "where", "since", "until", "mode", "rerank", "now")
"""Those that every way to search takes."""


def parsed(text: object, now: object) -> Question:
    return parse(
        checked_text(text, "The query", MAX_QUERY_CHARS), datetime.now(UTC) if now is None else checked_time(now, "now")
    )


@dataclass(frozen=True, kw_only=True)
class Query:
    question: Question
    scopes: tuple[str, ...]
    kinds: tuple[str, ...]
    where: tuple[Condition, ...]
    sources: tuple[str, ...] | None
    since: datetime | None
    until: datetime | None
    mode: Mode
    rerank: bool
    exclude: tuple[str, ...]
    earlier: tuple[str, ...] = ()
    """For a follow-up: the end of the conversation, oldest first."""
    weak_matches: Literal["none", "few", "more"] = "few"
    """How readily a context takes the closest documents when they are not clearly relevant."""
    upcoming: bool = False
    """Also find the facts whose time is still to come. Only a model is shown those, marked so."""

    @classmethod
    def checked(
        cls,
        text: object,
        user: str | None,
        groups: Iterable[str] | None = None,
        *,
        kinds: Iterable[str] | None = None,
        where: Mapping[str, Any] | None = None,
        since: object = None,
        until: object = None,
        mode: Mode = "hybrid",
        rerank: bool = False,
        now: object = None,
        exclude: Iterable[str] = (),
        sources: Iterable[str] | None = None,
    ) -> "Query":
        if mode not in get_args(Mode):
            raise InputError(f"mode must be hybrid, vector or keyword, not {mode!r}.")
        wanted = KINDS if kinds is None else as_texts(kinds, "kinds")
        if unknown := set(wanted) - set(KINDS):
            raise InputError(f"kinds may hold document, message and fact, not {min(unknown)!r}.")
        return cls(
            question=text if isinstance(text, Question) else parsed(text, now),
            scopes=scopes.readable(user, groups),
            kinds=tuple(wanted),
            where=conditions(where),
            sources=None if sources is None else tuple(as_texts(sources, "sources")),
            since=None if since is None else checked_time(since, "since"),
            until=None if until is None else checked_time(until, "until"),
            mode=mode,
            rerank=bool(rerank),
            exclude=tuple(as_texts(exclude, "exclude")),
        )

    @property
    def now(self) -> datetime:
        return self.question.now

    def filters(self, tx: Transaction, catalog: Catalog) -> dict[str, Mask]:
        """For each filter that is set, the rows that pass it."""
        masks: dict[str, Mask] = {}
        for key, wanted, negated in self.where:
            if key == SOURCE_NAME and callable(wanted):
                passing = catalog.labels.named(tx, catalog, wanted)
            else:
                passing = catalog.labels.having(tx, catalog, key, wanted) != negated
            masks[f"where {key}"] = passing & masks.get(f"where {key}", passing)
        if self.sources is not None:
            masks["sources"] = catalog.labels.named(tx, catalog, name_test(self.sources))
        if set(self.kinds) != set(KINDS):
            masks["kinds"] = np.array([kind in self.kinds for kind in KINDS])[catalog.kind]
        if self.since:
            masks["since"] = catalog.time >= parts.micros(self.since)
        if self.until:
            masks["until"] = catalog.time < parts.micros(self.until)
        if catalog.partition == "private" and (expired := catalog.expires <= parts.micros(self.now)).any():
            answers = derived.answers_from(tx, distinct(catalog.part[expired]).tolist())
            masks["expiry"] = ~(expired | is_in(catalog.part, answers))
        if catalog.partition == "private" and not self.upcoming:
            future = catalog.time > parts.micros(max(self.now, datetime.now(UTC)))
            if (waiting := future & (catalog.kind == KINDS.index("fact"))).any():
                masks["in force (the fact's time is still to come)"] = ~waiting
        if self.exclude and catalog.scope != scopes.SHARED:
            masks["exclude"] = np.ones(catalog.size, dtype=np.bool_)
            masks["exclude"][catalog.rows_of(parts.passages_of_uids(tx, self.exclude))] = False
        return masks

    def allowed(self, tx: Transaction, catalog: Catalog) -> Mask:
        """With no filter, this is the catalog's own `alive`."""
        return functools.reduce(np.logical_and, self.filters(tx, catalog).values(), catalog.alive)
