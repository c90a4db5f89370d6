"""The profile: what bears on a request though no search would find it, and the context that holds it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from memory_rag.people import scoring
from memory_rag.people.statements import Scorer, Statements
from memory_rag.records import Context, Hit, Location, content_hash
from memory_rag.retrieval.intent import Intent
from memory_rag.retrieval.packing import Packer, in_force
from memory_rag.retrieval.query import Query
from memory_rag.retrieval.search import retrieve
from memory_rag.store import scopes
from memory_rag.store.indexes.arrays import Floats, Ints, Mask
from memory_rag.store.indexes.catalog import Catalog
from memory_rag.store.indexes.rows import KINDS, ROLES
from memory_rag.store.ledger import parts
from memory_rag.store.store import View
from memory_rag.text.render import Remark, fact_hit, in_zone, listed, numbered
from memory_rag.text.tokens import TokenCounter, count_tokens

_INSTRUCTION = 0.4
_CLOSENESS = 0.5  # What closeness to the question counts for, beside how lasting a sentence is.
_SAME_SITTING = 0.2  # Each sentence that is taken lowers the others of its session and day by this much.
_SAME_MATTER = 0.12  # The least product of two sentences' scores for one matter.
_ALIKE = 1.25  # Or their closeness, where 1 is that of related texts.
_SHARES = {"instructions": 0.25, "facts": 0.6}  # How full the profile may be after each, while statements wait.
_PINNED, _INSTRUCTIONS, _FACTS, _STATEMENTS = range(4)
_CONSIDERED = 120
_MISSES = 4
_RUN_CHARS = 360  # Adjoining sentences are shown together up to this length.
_RIVALS = 192  # A statement may be overtaken by so many of the newest, and as many that most tell of a change.
_SHORTEST_ENTRY = 16
_KEPT_READ = 1_000
_DAY = 86_400_000_000


@dataclass(frozen=True, kw_only=True)
class Profiled(Context):
    found: int
    """How many of the hits the search found. The others are the profile."""


def context_for(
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
    with retrieve(scorer.store, scorer.embedding, query, max_tokens // 60) as ranking:
        if known is None:
            found = Packer(ranking, max_tokens, block_size, count).pack()
            return Profiled(**vars(found), found=len(found.hits))
        profile = Profile(ranking.view, ranking.intent, known, count)
        packer = Packer(ranking, max_tokens - profile.needs(room), block_size, count)
        found = packer.pack()
        while True:
            left = min(room, max_tokens - count(found.text) - 1) if found else room
            choice = profile.choose(left, found.hits, packer.rows(profile.catalog) if profile.catalog else [])
            if not (profile.catalog and choice.uncorrected):
                break
            found = packer.without(profile.catalog, choice.uncorrected)
        about = choice.hits()
    while (text := listed(enumerate([*found.hits, *about], 1))) and about and count(text) > max_tokens:
        about.pop()
    return Profiled(text=text, hits=[*found.hits, *about], degraded=found.degraded, found=len(found.hits))


class Choice:
    """Entries within a budget. An entry is a list of hits that stand or fall together."""

    def __init__(self, room: int, count: TokenCounter, shown: Sequence[Hit]) -> None:
        self.room, self.used, self._count = room, 0, count
        self.uncorrected: set[int] = set()
        """The rows among the hits for which there is no room to say what was said later."""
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
        self._rows, self._stated = known.passage_id[:0], np.zeros(0, dtype=np.bool_)
        self._is_fact, self._times = self._stated, self._rows
        if self.catalog:
            self._rows, usable = self._located(self.catalog)
            self._is_fact, self._times = (
                self.catalog.kind[self._rows] == KINDS.index("fact"),
                self.catalog.time[self._rows],
            )
            self._stated = usable & (self._is_fact | (known.score("lasting") >= scoring.LASTING))
        meaning = intent.meaning if intent.meaning and intent.meaning.embedder_id == known.embedder_id else None
        self._unrelated, self._related = (meaning and meaning.similarity) or (0.0, 0.4)
        self._worth = np.minimum(known.score("lasting"), 1)
        if len(self._rows) and (meaning or not known.embedder_id):
            asked = meaning.vectors["private"] if meaning else scoring.plain_vectors([intent.query.question.text])[0]
            self._worth = self._worth + _CLOSENESS * self._closeness(known.vectors, asked)

    def needs(self, room: int) -> int:
        """How much of `room` it would fill."""
        return room if np.count_nonzero(self._stated) * _SHORTEST_ENTRY > 2 * room else self.choose(room).used

    def choose(self, room: int, shown: Sequence[Hit] = (), shown_rows: Sequence[int] = ()) -> Choice:
        """The profile in `room` tokens, beside the hits that are `shown` already and their rows of the catalog."""
        choice = Choice(room, self._count, [hit for hit in shown if hit.kind == "fact"])
        for entry in self._pinned():
            choice.add(entry, band=_PINNED)
        if self.catalog is None or not len(self._rows):
            return choice
        is_fact, stated = self._is_fact, self._stated
        in_hits = np.isin(self.catalog.part[self._rows], self.catalog.part[list(shown_rows)])
        for at in self._best(stated & in_hits)[: 2 * _MISSES]:
            # A profile that is already full of such corrections does not cost the search its hits as well.
            if not choice.add(self._with_later(at, in_hits)) and not choice.used:
                rows = np.asarray(shown_rows)
                choice.uncorrected.update(rows[self.catalog.part[rows] == self.catalog.part[self._rows[at]]].tolist())
        stated_only_here, instructs = stated & ~in_hits, ~is_fact & (self._known.score("instruction") >= _INSTRUCTION)
        for chosen, share, band in (
            (self._best(stated_only_here & instructs), _SHARES["instructions"], _INSTRUCTIONS),
            (self._best(stated_only_here & is_fact), _SHARES["facts"], _STATEMENTS),
            (self._varied(stated_only_here & ~is_fact), 1.0, _STATEMENTS),
            (self._best(stated_only_here & is_fact), 1.0, _STATEMENTS),
        ):
            misses = 0
            for at in chosen:
                if misses == _MISSES or choice.used + _SHORTEST_ENTRY > share * room:
                    break
                misses += not choice.add(self._with_later(at, in_hits), share=share, band=band)
        return choice

    def _located(self, catalog: Catalog) -> tuple[Ints, Mask]:
        """Each statement's row, and whether it is live, passes the filters and is this user's own."""
        rows, live = catalog.locate(self._known.passage_id)
        own = np.ones(len(catalog.speakers), dtype=np.bool_)
        if len(own) > 2:  # In a chat among several people, the user is the one of their name, or who also talks alone.
            spoken = (catalog.role == ROLES.index("user")) & catalog.alive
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
            sitting = (int(self.catalog.source[self._rows[at]]), int(self._times[at]) // _DAY)
            worth[at] = self._worth[at] - _SAME_SITTING * taken[sitting]
            taken[sitting] += 1
        return sorted(worth, key=lambda at: -worth[at])

    @cached_property
    def _rivals(self) -> tuple[Ints, Floats, Floats, Floats]:
        """The statements that may overtake others, with their matters, vectors and signs of a change."""
        known, stated = self._known, np.flatnonzero(self._stated)
        change = np.clip(known.score("change"), 0, 1)
        rivals = np.union1d(*(stated[np.argsort(by[stated], kind="stable")[-_RIVALS:]] for by in (self._times, change)))
        return rivals, np.clip(known.matters[rivals], 0, 1) / _SAME_MATTER, known.vectors[rivals], 0.3 + change[rivals]

    def _with_later(self, at: int, in_hits: Mask) -> list[Hit]:
        """A statement, then what was said later on the same matter: it may no longer be true."""
        (rivals, matters, vectors, change), chain = self._rivals, [at]
        for _ in range(3):
            matter = matters @ np.maximum(self._known.matters[at], 0)
            same = np.maximum(matter, self._closeness(vectors, self._known.vectors[at]) / _ALIKE)
            strength = same * change * ((same >= 1) & (self._times[rivals] > self._times[at]))
            if not strength.any():
                break
            chain.append(at := int(rivals[strength.argmax()]))
        return [hit for at in chain if not in_hits[at] for hit in self._hits(at)]

    def _closeness(self, these: Floats, other: Floats) -> Floats:
        """0 for unrelated texts and 1 for related ones, whatever the embedder."""
        closeness: Floats = (np.einsum("ij,j->i", these, other) - self._unrelated) / (self._related - self._unrelated)
        return closeness

    def _hits(self, at: int) -> list[Hit]:
        """A fact, or a sentence with the lasting ones that it runs on with."""
        assert self.catalog is not None
        known, zone = self._known, self._query.now.tzinfo
        if (remark := known.shown.get(at)) is None:
            (part,) = parts.with_ids(self._view.tx, [int(self.catalog.part[self._rows[at]])])
            if part.source.kind == "fact":
                return self._fact(part)
            if len(known.shown) > _KEPT_READ:
                known.shown.clear()
            remark = known.shown[at] = _remark(part, *_run(known, at, part.text))
        time = remark.location.time
        local = in_zone(time, zone)
        return [remark if local is time else replace(remark, location=replace(remark.location, time=local))]

    def _fact(self, part: parts.Part) -> list[Hit]:
        hit = fact_hit(part.uid, part.source.name, part.text, part.time, scopes.group_of(part.source.scope))
        return in_force(self._view.tx, replace(hit, metadata=part.metadata), part.id, self._query.now)


def _remark(part: parts.Part, start: int, end: int) -> Remark:
    return Remark(
        text=part.text[start:end],
        source=part.source.name,
        location=Location(start=start, end=end, time=part.time),
        kind="message",
        id=part.uid,
        role="user",
        name=part.speaker,
        metadata=part.metadata,
        hash=content_hash(part.text[start:end]),
    )


def _run(known: Statements, at: int, message: str) -> tuple[int, int]:
    """The span of the run of adjoining sentences, none of them a passing one, that holds the statement `at`."""
    first, last = np.searchsorted(known.passage_id, [known.passage_id[at], known.passage_id[at] + 1])
    runs: list[tuple[int, int]] = []
    for start, end in known.span[first:last].tolist():
        if runs and not message[runs[-1][1] : start].strip() and end - runs[-1][0] <= _RUN_CHARS:
            start = runs.pop()[0]
        runs.append((start, end))
    return next(run for run in runs if run[0] <= known.span[at][0] < run[1])


def _identity(hit: Hit) -> object:
    """The same words, said twice, are shown once."""
    return hit.kind, hit.group, " ".join(hit.text.casefold().split())
