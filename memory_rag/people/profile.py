"""The profile: what bears on a request though no search would find it."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from memory_rag.people import scoring
from memory_rag.people.changes import Changes
from memory_rag.people.discretion import Discretion
from memory_rag.people.scoring import YES
from memory_rag.records import Hit, Location, content_hash
from memory_rag.retrieval.dialogue import CUT
from memory_rag.retrieval.packing import in_force
from memory_rag.store import scopes
from memory_rag.store.indexes.arrays import Mask, distinct, is_in
from memory_rag.store.indexes.catalog import Catalog
from memory_rag.store.indexes.rows import KINDS, ROLES
from memory_rag.store.ledger import parts
from memory_rag.text.render import Remark, fact_hit, in_zone, numbered
from memory_rag.text.tokens import TokenCounter

_CLOSENESS, _BEARING = 0.3, 2.5  # What these count for in a statement's worth, beside how lasting it is.
_SAME_SITTING = 0.2  # Each sentence that is taken lowers the others of its session and day by this much.
_SHARES = {"instructions": 0.5, "facts": 0.7}  # How full the profile may be after each, while statements wait.
_BESIDE_RECALL = 200  # A question about the past leaves statements so many tokens, and the search the rest.
_FOR_CHANGES = 100  # Tokens that are kept for what was said later about the hits.
_LATEST_FOREIGN = 12
_PINNED, _INSTRUCTIONS, _FACTS, _STATEMENTS = range(4)
_CONSIDERED = 120
_MISSES = 4
_RUN_CHARS = 200  # Adjoining sentences are shown together up to this length.
_SHORTEST_ENTRY = 16
_DAY = 86_400_000_000

log = logging.getLogger(__name__)


class Choice:
    """Entries within a budget. An entry is a list of hits that stand or fall together."""

    def __init__(self, room: int, count: TokenCounter, shown: Sequence[Hit]) -> None:
        self.room, self.used, self._count = room, 0, count
        self.uncorrected: set[int] = set()
        """The rows among the hits for which there is no room to say what was said later."""
        self._taken: list[tuple[int, Hit]] = []
        self._seen = {_identity(hit) for hit in shown if hit.kind == "fact"}
        self._said = " ".join(" ".join(hit.text for hit in shown if hit.kind == "message").split())

    def add(self, entry: Iterable[Hit], *, share: float = 1.0, band: int = _STATEMENTS) -> bool:
        """Take the hits, if they leave the profile within `share` of its room."""
        new = {_identity(hit): hit for hit in entry if _identity(hit) not in self._seen}
        new = {
            key: hit for key, hit in new.items() if hit.kind == "fact" or " ".join(hit.text.split()) not in self._said
        }
        if self.used + (cost := self.cost(new.values())) > share * self.room:
            return False
        self.used += cost
        self._seen.update(new)
        self._taken += [(min(band, _FACTS) if hit.kind == "fact" else band, hit) for hit in new.values()]
        return True

    def cost(self, entry: Iterable[Hit]) -> int:
        return sum(self._count(numbered(10, hit)) + 1 for hit in entry)

    def add_pinned(self, entries: list[list[Hit]]) -> None:
        """If they do not all fit, the longest are shortened."""
        sizes, room = sorted(map(self.cost, entries)), self.room
        for left, size in zip(range(len(sizes), 0, -1), sizes, strict=True):
            if size * left > room:
                entries = [self._shortened(entry, room // left) for entry in entries]
                break
            room -= size
        if lost := sum(not self.add(entry, band=_PINNED) for entry in entries):
            log.warning("The profile has no room for %s of the pinned facts. Give it more tokens.", lost)

    def _shortened(self, entry: list[Hit], tokens: int) -> list[Hit]:
        text, (fact, *others) = entry[0].text, entry
        while self.cost(entry) > tokens and len(text) > 4 * _SHORTEST_ENTRY:
            text = text[: min(len(text) * 9 // 10, 8 * tokens + 4 * _SHORTEST_ENTRY)].rsplit(" ", 1)[0]
            place = replace(fact.location, end=len(text))
            entry = [replace(fact, text=f"{text} {CUT}", hash=content_hash(text), location=place), *others]
        return entry

    def hits(self) -> list[Hit]:
        """Band by band: facts as they were chosen, and sentences in the order in which they were said."""

        def place(band: int, hit: Hit) -> tuple[object, ...]:
            return (band, False) if hit.kind == "fact" else (band, True, hit.location.time, hit.location.start)

        return [hit for _, hit in sorted(self._taken, key=lambda taken: place(*taken))]


class Profile:
    """The facts and sentences that one request may be shown, each with its worth to that request."""

    def __init__(self, discretion: Discretion, count: TokenCounter) -> None:
        self._discretion, self._count, self._known = discretion, count, discretion.known
        self._view, self._query = discretion.ranking.view, discretion.ranking.intent.query
        self._considered = None if discretion.for_owner else _CONSIDERED
        self.is_full = not (discretion.may_be_impersonal or discretion.recalls)
        """The request is one that anything about the person could change."""
        known, catalog, self._rows = self._known, discretion.catalog, discretion.rows
        self._usable, self._is_fact, self._times = discretion.live, discretion.live, self._rows
        if catalog:
            self._usable = discretion.live & ~discretion.withheld & self._own(catalog)[self._rows]
            self._is_fact, self._times = catalog.kind[self._rows] == KINDS.index("fact"), catalog.time[self._rows]
        self._stated = self._usable & (known.score("lasting") >= scoring.LASTING)
        self._instructs = (
            self._usable & (known.score("instruction") >= YES) & (known.score("lasting") >= scoring.RUNS_ON)
        )
        self._worth = np.minimum(known.score("lasting"), 1) + _CLOSENESS * discretion.closeness
        self._worth += _BEARING * discretion.bearing
        foreign = np.flatnonzero(self._stated & (known.score("foreign") > 0))
        self._worth[foreign[np.argsort(self._times[foreign], kind="stable")[-_LATEST_FOREIGN:]]] += 1

    def needs(self, room: int) -> int:
        """How much of `room` it would fill."""
        if self.is_full and np.count_nonzero(self._stated) * _SHORTEST_ENTRY > 2 * room:
            return room
        return min(room, self.choose(room).used + _FOR_CHANGES * bool(self._usable.any()))

    def choose(self, room: int, shown: Sequence[Hit] = (), shown_rows: Sequence[int] = ()) -> Choice:
        """The profile in `room` tokens, beside the hits that are `shown` already and their rows of the catalog."""
        choice, catalog = Choice(room, self._count, shown), self._discretion.catalog
        choice.add_pinned(self._pinned)
        if catalog is None or not len(self._rows):
            return choice
        rows, part_id = np.asarray(shown_rows, dtype=np.int64), self._discretion.part_id
        in_hits = np.flatnonzero(self._usable & is_in(part_id, catalog.part[rows]))
        weight = self._discretion.closeness + self._known.score("lasting")
        for at in in_hits[np.argsort(-weight[in_hits], kind="stable")[: 2 * _MISSES]].tolist():
            # A profile that is already full of such corrections does not cost the search its hits as well.
            if not choice.add(self._later(at), share=_SHARES["instructions"] if choice.used else 1) and not choice.used:
                choice.uncorrected.update(rows[catalog.part[rows] == part_id[at]].tolist())
        self._fill(choice, self._best(self._instructs), _SHARES["instructions"], _INSTRUCTIONS)
        wanted = self._stated & self._discretion.called_for
        facts, share = self._best(wanted & self._is_fact), 1.0
        if room and not self.is_full:
            share = min((choice.used + _BESIDE_RECALL) / room, 1)
        self._fill(choice, facts, _SHARES["facts"])
        self._fill(choice, self._varied(wanted & ~self._is_fact), share)
        self._fill(choice, self._best(self._instructs), 1.0, _INSTRUCTIONS)
        self._fill(choice, facts, 1.0)
        return choice

    def _fill(self, choice: Choice, chosen: list[int], share: float, band: int = _STATEMENTS) -> None:
        misses = 0
        for at in chosen:
            if misses == _MISSES or choice.used + _SHORTEST_ENTRY > share * choice.room:
                break
            misses += not choice.add([*self._hits(at), *self._later(at)], share=share, band=band)

    def _own(self, catalog: Catalog) -> Mask:
        """The rows that pass the filters and are this user's own."""
        own = np.ones(len(catalog.speakers), dtype=np.bool_)
        if len(own) > 2:  # In a chat among several people, the user is the one of their name, or who also talks alone.
            spoken = (catalog.role == ROLES.index("user")) & catalog.alive
            sessions, speakers = np.divmod(
                distinct(catalog.source[spoken] * len(own) + catalog.speaker[spoken]), len(own)
            )
            user = catalog.scope.removeprefix(scopes.USER).casefold()
            own = np.array(
                [not name or user in (name.casefold(), *name.casefold().split()[:1]) for name in catalog.speakers]
            )
            own[speakers[np.bincount(sessions)[sessions] == 1]] |= not own[1:].any()
        allowed: Mask = self._query.allowed(self._view.tx, catalog) & own[catalog.speaker]
        return allowed

    @cached_property
    def _pinned(self) -> list[list[Hit]]:
        """The user's, then those of their groups."""
        found = []
        for catalog in (one for one in self._view.catalogs if one.partition == "private"):
            if (catalog.kind == KINDS.index("fact")).any():
                allowed = {*catalog.part[self._query.allowed(self._view.tx, catalog)].tolist()}
                found += [self._fact(part) for part in parts.pinned(self._view.tx, catalog.scope) if part.id in allowed]
        return found

    def _best(self, among: Mask) -> list[int]:
        """By worth, and of equals the newest."""
        indexes = np.flatnonzero(among)[::-1]
        best: list[int] = indexes[np.argsort(-self._worth[indexes], kind="stable")[: self._considered]].tolist()
        return best

    def _varied(self, among: Mask) -> list[int]:
        """By worth, but so that one long talk does not fill the profile."""
        catalog = self._discretion.catalog
        assert catalog is not None
        taken: Counter[tuple[int, int]] = Counter()
        worth = {}
        for at in self._best(among):
            sitting = (int(catalog.source[self._rows[at]]), int(self._times[at]) // _DAY)
            worth[at] = self._worth[at] - _SAME_SITTING * taken[sitting]
            taken[sitting] += 1
        return sorted(worth, key=lambda at: -worth[at])

    def _later(self, at: int) -> list[Hit]:
        return [hit for later in self._changes.after(at) for hit in self._hits(later)]

    @cached_property
    def _changes(self) -> Changes:
        return Changes(self._discretion, self._usable, self._instructs, self._times)

    def _hits(self, at: int) -> list[Hit]:
        """A fact, or a sentence with those that it runs on with."""
        (part,) = self._discretion.said(at)
        if part.source.kind == "fact":
            return self._fact(part)
        # "It came today. The passport, I mean." A short message that tells of a change is shown whole.
        same_message = self._known.passage_id == self._known.passage_id[at]
        is_vague = self._known.score("lasting")[at] < scoring.LASTING and not self._instructs[at]
        is_whole = is_vague and len(part.text) <= _RUN_CHARS and self._usable[same_message].all()
        start, end = (0, len(part.text)) if is_whole else self._run(at, part.text)
        return [
            Remark(
                text=part.text[start:end],
                source=part.source.name,
                location=Location(start=start, end=end, time=in_zone(part.time, self._query.now.tzinfo)),
                kind="message",
                id=part.uid,
                role="user",
                name=part.speaker,
                metadata=part.metadata,
                hash=content_hash(part.text[start:end]),
            )
        ]

    def _run(self, at: int, message: str) -> tuple[int, int]:
        """The span of the adjoining sentences around a statement that may be shown with it, and are no passing ones."""
        known, runs = self._known, list[tuple[int, int]]()
        # Where the rest of the profile stays out, an instruction brings only what is about nothing else.
        is_alone = self._discretion.may_be_impersonal and self._instructs[at]
        for other in range(*np.searchsorted(known.passage_id, [known.passage_id[at], known.passage_id[at] + 1])):
            lasts = known.score("lasting")[other] >= scoring.RUNS_ON * (0.5 if is_alone else 1)
            if other == at or (
                self._usable[other] and lasts and not (is_alone and known.matters[other].max() > YES / 2)
            ):
                start, end = known.span[other].tolist()
                if runs and not message[runs[-1][1] : start].strip() and end - runs[-1][0] <= _RUN_CHARS:
                    start = runs.pop()[0]
                runs.append((start, end))
        return next(run for run in runs if run[0] <= known.span[at][0] < run[1])

    def _fact(self, part: parts.Part) -> list[Hit]:
        hit = fact_hit(part.uid, part.source.name, part.text, part.time, scopes.group_of(part.source.scope))
        return in_force(self._view.tx, replace(hit, metadata=part.metadata), part.id, self._query.now)


def _identity(hit: Hit) -> object:
    """The same words, said twice, are shown once."""
    return hit.kind, hit.group, " ".join(hit.text.casefold().split())
