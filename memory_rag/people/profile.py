"""The profile: what bears on a request though no search would find it, and the context that holds it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from memory_rag.people import scoring
from memory_rag.people.statements import Scorer, Statements
from memory_rag.records import Context, Hit, Location, content_hash
from memory_rag.retrieval import retrieve
from memory_rag.retrieval.intent import Intent
from memory_rag.retrieval.packing import Packer, in_force
from memory_rag.retrieval.query import Query
from memory_rag.store import scopes
from memory_rag.store.embedding import Embedding
from memory_rag.store.indexes.catalog import KINDS, ROLES, Catalog, Floats, Ints, Mask
from memory_rag.store.ledger import parts
from memory_rag.store.store import Store, View
from memory_rag.text.dates import in_zone
from memory_rag.text.render import Remark, fact_hit, listed, numbered
from memory_rag.text.tokens import TokenCounter, count_tokens

_LASTING = 0.45  # A sentence that scores less was said in passing.
_INSTRUCTION = 0.4
_CLOSENESS = 0.5  # What closeness to the question counts for, beside how lasting a sentence is.
_SAME_SITTING = 0.2  # Each sentence that is taken lowers the others of its session and day by this much.
_SAME_MATTER = 0.12  # The least product of two sentences' scores for one matter.
_ALIKE = 1.25  # Or their closeness, where 1 is that of related texts.
_SHARES = {"instructions": 0.25, "facts": 0.6}  # How full the profile may be after each, while statements wait.
_PINNED, _INSTRUCTIONS, _FACTS, _STATEMENTS = range(4)
_CONSIDERED = 200
_MISSES = 8
_RUNS_ON, _RUN_CHARS = 0.3, 360  # A sentence next to a lasting one is shown with it from this score, up to this length.
_DAY = 86_400_000_000


@dataclass(frozen=True, kw_only=True)
class Profiled(Context):
    found: int
    """How many of the hits the search found. The others are the profile."""


def context_for(
    store: Store,
    embedding: Embedding,
    scorer: Scorer,
    query: Query,
    *,
    max_tokens: int,
    block_size: int,
    profile_tokens: int = 0,
    count: TokenCounter = count_tokens,
) -> Profiled:
    """The relevant passages and then the profile, in `max_tokens`. The profile is given its room first."""
    room = min(profile_tokens, max_tokens) if {"message", "fact"} & {*query.kinds} else 0
    known = scorer.statements(query.scopes[0], plain=query.mode == "keyword") if room else None
    with retrieve(store, embedding, query, max_tokens // 60) as ranking:
        if known is None:
            found = Packer(ranking, max_tokens, block_size, count).pack()
            return Profiled(**vars(found), found=len(found.hits))
        profile = Profile(ranking.view, ranking.intent, known, count)
        packer = Packer(ranking, max_tokens - profile.choose(room).used, block_size, count)
        found = packer.pack()
        room = min(room, max_tokens - count(found.text) - 1) if found else room
        shown = packer.rows(profile.catalog) if profile.catalog else []
        about = profile.choose(room, found.hits, shown).hits()
    while (text := listed(enumerate([*found.hits, *about], 1))) and about and count(text) > max_tokens:
        about.pop()
    return Profiled(text=text, hits=[*found.hits, *about], degraded=found.degraded, found=len(found.hits))


class Choice:
    """Entries within a budget. An entry is a list of hits that stand or fall together."""

    def __init__(self, room: int, count: TokenCounter, shown: Sequence[Hit]) -> None:
        self.room, self.used, self._count = room, 0, count
        self._taken: list[tuple[int, Hit]] = []
        self._seen = {_identity(hit) for hit in shown}

    def add(self, entry: Iterable[Hit], *, share: float = 1.0, band: int = _STATEMENTS) -> bool:
        """Take the hits, if they leave the profile within `share` of its room."""
        new = {_identity(hit): hit for hit in entry if _identity(hit) not in self._seen}
        cost = sum(self._count(numbered(10, hit)) + 1 for hit in new.values())
        if self.used + cost > share * self.room:
            return False
        self.used += cost
        self._seen.update(new)
        self._taken += [(min(band, _FACTS) if hit.kind == "fact" else band, hit) for hit in new.values()]
        return True

    def hits(self) -> list[Hit]:
        """Band by band: facts as they were chosen, and sentences in the order in which they were said."""

        def place(band: int, hit: Hit) -> tuple[object, ...]:
            return (band, False) if hit.kind == "fact" else (band, True, hit.location.time, hit.location.start)

        return [hit for _, hit in sorted(self._taken, key=lambda taken: place(*taken))]


class Profile:
    """The facts and sentences that one query may be shown, each with its worth to that query."""

    def __init__(self, view: View, intent: Intent, known: Statements, count: TokenCounter) -> None:
        self._view, self._query, self._known, self._count = view, intent.query, known, count
        self.catalog = next((one for one in view.catalogs if one.scope == intent.query.scopes[0]), None)
        self._parts: dict[int, parts.Part] = {}
        self._rows, self._usable = known.passage_id[:0], np.zeros(0, dtype=np.bool_)
        if self.catalog:
            self._rows, self._usable = self._located(self.catalog)
        meaning = intent.meaning if intent.meaning and intent.meaning.embedder_id == known.embedder_id else None
        self._unrelated, self._related = (meaning and meaning.similarity) or (0.0, 0.4)
        self._worth = np.minimum(known.score("lasting"), 1)
        if len(self._rows) and (meaning or not known.embedder_id):
            asked = meaning.vectors["private"] if meaning else scoring.plain_vectors([intent.query.text])[0]
            self._worth = self._worth + _CLOSENESS * self._closeness(known.vectors, asked)

    def choose(self, room: int, shown: Sequence[Hit] = (), shown_rows: Sequence[int] = ()) -> Choice:
        """The profile in `room` tokens, beside the hits that are `shown` already and their rows of the catalog."""
        choice = Choice(room, self._count, [hit for hit in shown if hit.kind == "fact"])
        for entry in self._pinned():
            choice.add(entry, band=_PINNED)
        if self.catalog is None or not len(self._rows):
            return choice
        is_fact = self.catalog.kind[self._rows] == KINDS.index("fact")
        stated = self._usable & (is_fact | (self._known.score("lasting") >= _LASTING))
        in_hits = np.isin(self.catalog.part[self._rows], self.catalog.part[list(shown_rows)])
        for at in self._best(stated & in_hits)[:_MISSES]:
            choice.add(self._with_later(at, stated, in_hits)[1:])
        stated_only_here, instructs = stated & ~in_hits, ~is_fact & (self._known.score("instruction") >= _INSTRUCTION)
        for chosen, share, band in (
            (self._best(stated_only_here & instructs), _SHARES["instructions"], _INSTRUCTIONS),
            (self._best(stated_only_here & is_fact), _SHARES["facts"], _STATEMENTS),
            (self._varied(stated_only_here & ~is_fact), 1.0, _STATEMENTS),
            (self._best(stated_only_here & is_fact), 1.0, _STATEMENTS),
        ):
            misses = 0
            for at in chosen:
                misses += not choice.add(self._with_later(at, stated, in_hits), share=share, band=band)
                if misses == _MISSES:
                    break
        return choice

    def _located(self, catalog: Catalog) -> tuple[Ints, Mask]:
        """Each statement's row, and whether it is live, passes the filters and is this user's own."""
        rows, live = catalog.locate(self._known.passage_id)
        own = np.ones(len(catalog.speakers), dtype=np.bool_)
        if len(own) > 2:  # In a chat among several people, the user is the one of their name, or who also talks alone.
            spoken = catalog.role == ROLES.index("user")
            sessions, speakers = np.divmod(
                np.unique(catalog.source[spoken] * len(own) + catalog.speaker[spoken]), len(own)
            )
            user = catalog.scope.removeprefix(scopes.USER).casefold()
            own = np.array(
                [not name or user in (name.casefold(), *name.casefold().split()[:1]) for name in catalog.speakers]
            )
            own[speakers[np.bincount(sessions)[sessions] == 1]] |= not own[1:].any()
        return rows, live & self._query.allowed(self._view.tx, catalog)[rows] & own[catalog.speaker[rows]]

    def _pinned(self) -> Iterator[list[Hit]]:
        """The user's, then those of their groups."""
        for catalog in (one for one in self._view.catalogs if one.partition == "private"):
            if (catalog.kind == KINDS.index("fact")).any():
                allowed = {*catalog.part[self._query.allowed(self._view.tx, catalog)].tolist()}
                yield from (
                    self._fact(part) for part in parts.pinned(self._view.tx, catalog.scope) if part.id in allowed
                )

    def _best(self, among: Mask) -> list[int]:
        """By worth, and of equals the newest."""
        indexes = np.flatnonzero(among)[::-1]
        best: list[int] = indexes[np.argsort(-self._worth[indexes], kind="stable")[:_CONSIDERED]].tolist()
        return best

    def _varied(self, among: Mask) -> list[int]:
        """By worth, but so that one long talk does not fill the profile."""
        assert self.catalog is not None
        taken: Counter[tuple[int, int]] = Counter()
        worth = {}
        for at in self._best(among):
            sitting = (int(self.catalog.source[self._rows[at]]), int(self.catalog.time[self._rows[at]]) // _DAY)
            worth[at] = self._worth[at] - _SAME_SITTING * taken[sitting]
            taken[sitting] += 1
        return sorted(worth, key=lambda at: -worth[at])

    def _with_later(self, at: int, stated: Mask, in_hits: Mask) -> list[Hit]:
        """A statement, then what was said later on the same matter: it may no longer be true."""
        assert self.catalog is not None
        known, times, hits = self._known, self.catalog.time[self._rows], self._hits(at)
        for _ in range(3):
            later = np.flatnonzero(stated & (times > times[at]))
            matter = np.clip(known.matters[later], 0, 1) @ np.clip(known.matters[at], 0, 1) / _SAME_MATTER
            alike = self._closeness(known.vectors[later], known.vectors[at]) / _ALIKE
            if not (same := np.maximum(matter, alike) >= 1).any():
                break
            at = int(
                later[same][
                    (np.maximum(matter, alike) * (0.3 + np.clip(known.score("change")[later], 0, 1)))[same].argmax()
                ]
            )
            hits += [] if in_hits[at] else self._hits(at)
        return hits

    def _closeness(self, these: Floats, other: Floats) -> Floats:
        """0 for unrelated texts and 1 for related ones, whatever the embedder."""
        closeness: Floats = (np.einsum("ij,j->i", these, other) - self._unrelated) / (self._related - self._unrelated)
        return closeness

    def _hits(self, at: int) -> list[Hit]:
        """A fact, or a sentence with the lasting ones that it runs on with."""
        assert self.catalog is not None
        part_id, known = int(self.catalog.part[self._rows[at]]), self._known
        if part_id not in self._parts:
            self._parts[part_id] = parts.with_ids(self._view.tx, [part_id])[0]
        part = self._parts[part_id]
        if part.source.kind == "fact":
            return self._fact(part)
        start, end = _run(known, at, part.text)
        text = part.text[start:end]
        place = Location(start=start, end=end, time=in_zone(part.time, self._query.now.tzinfo))
        return [
            Remark(
                text=text,
                source=part.source.name,
                location=place,
                kind="message",
                id=part.uid,
                role="user",
                name=part.speaker,
                metadata=part.metadata,
                hash=content_hash(text),
            )
        ]

    def _fact(self, part: parts.Part) -> list[Hit]:
        hit = fact_hit(part.uid, part.source.name, part.text, part.time, scopes.group_of(part.source.scope))
        return in_force(self._view.tx, replace(hit, metadata=part.metadata), part.id, self._query.now)


def _run(known: Statements, at: int, message: str) -> tuple[int, int]:
    """The span of the run of adjoining sentences, none of them a passing one, that holds the statement `at`."""
    first, last = np.searchsorted(known.passage_id, [known.passage_id[at], known.passage_id[at] + 1])
    runs: list[tuple[int, int]] = []
    for (start, end), lasting in zip(known.span[first:last].tolist(), known.score("lasting")[first:last], strict=True):
        if lasting < _RUNS_ON:
            continue
        if runs and not message[runs[-1][1] : start].strip() and end - runs[-1][0] <= _RUN_CHARS:
            start = runs.pop()[0]
        runs.append((start, end))
    return next(run for run in runs if run[0] <= known.span[at][0] < run[1])


def _identity(hit: Hit) -> object:
    """The same words, said twice, are shown once."""
    return hit.kind, hit.group, " ".join(hit.text.casefold().split())
