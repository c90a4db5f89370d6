"""Fitting the relevant passages into a token budget, joined with their neighbours."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property
from itertools import groupby

import numpy as np

from memory_rag.language import words
from memory_rag.language.question import Question
from memory_rag.records import Context, Hit, content_hash
from memory_rag.retrieval import dialogue
from memory_rag.retrieval.candidates import Pool
from memory_rag.retrieval.dialogue import CUT, SHORT_LINE, Notes
from memory_rag.retrieval.ranking import Ranking
from memory_rag.retrieval.relevance import relevant, weak_matches
from memory_rag.store.indexes.arrays import Ints, is_in
from memory_rag.store.indexes.catalog import Catalog
from memory_rag.store.ledger import parts, passages
from memory_rag.store.ledger.transactions import Transaction
from memory_rag.text.chunking import spans
from memory_rag.text.render import Upcoming, fact_hit, listed, numbered
from memory_rag.text.tokens import TokenCounter, count_tokens

_NEAR_BEST = 0.8  # A passage with this share of the best relevant one's score is shown, even if it is not relevant.
_WORTH_SHOWING = 0.25  # A relevant one needs this share.
_CHAT_THRESHOLDS = {"little": 1.3, "past": 0.7}  # What a request wants of old chats scales their relevance threshold.
_COUNTED = 45  # A count, a list or a named speaker gets so many of the user's messages, relevant or not.
_FACT_SHARE = 1 / 3
_WIDENED = 2  # So many of the best messages come with those around them. The others do if room is left.
_SAME_SITTING = timedelta(hours=6)
_SMALLEST = 24
_MISSES = 5
_PREFETCHED = 24
_NO_ROW = -2  # For a superseded fact, which has no passage. -1 stands for "no neighbour".
_OUTDATED = " [Since corrected: not all of this is still true.]"


@dataclass(frozen=True)
class _Block:
    """Rows of one source, shown under one number. A document's are consecutive."""

    pool: int
    rows: tuple[int, ...]
    anchor: Hit
    hit: Hit
    tokens: int


def worth_showing(ranking: Ranking, notes: Notes | None = None) -> Ints:
    """The entries that a context may hold, best first. It may be empty."""
    order, last = ranking.without_repeats, ranking.best_of(ranking.repeats.reworded)
    kept = is_relevant = relevant(ranking)[order]
    is_message = ranking.is_kind("message")[order]
    if notes and notes.wanted in _CHAT_THRESHOLDS and is_message.any():
        kept = is_relevant = np.where(is_message, relevant(ranking, _CHAT_THRESHOLDS[notes.wanted])[order], kept)
    if is_relevant.any():
        score, best = ranking.score[order], ranking.score[order[is_relevant][0]]
        kept = is_relevant & (ranking.is_kind("fact")[order] | (score >= best - (1 - _WORTH_SHOWING) * abs(best)))
        kept |= score >= best - (1 - _NEAR_BEST) * abs(best)
    # An orchid is far from "houseplants", and what a named person did is spread over many turns.
    if notes and notes.wanted == "past" and (ranking.question.wants_all or (ranking.intent.speakers and kept.any())):
        kept = kept | is_in(order, ranking.best_of(ranking.is_role("user"))[:_COUNTED])
    if ranking.intent.no_subject and ranking.intent.period:  # "What did I say in May?" is not about June.
        kept = kept & (
            ranking.each(lambda pool: ranking.intent.points_at(pool.catalog, pool.rows))[order] | ~is_message
        )
    if not (is_relevant & ranking.is_kind("document")[order]).any():
        kept = kept | is_in(order, weak_matches(ranking))
    return np.concatenate([order[kept], last])


def in_force(tx: Transaction, fact: Hit, part_id: int, now: datetime) -> list[Hit]:
    """A fact as it is shown at `now`. One that is still to come is marked so, and followed by the one that holds."""
    if fact.location.time is None or fact.location.time <= now:
        return [fact]
    versions = parts.of_source(tx, parts.with_ids(tx, [part_id])[0].source)
    holding = [one for one in versions if one.time <= now < (one.ended(now) or now)]
    shown = (
        replace(fact_hit(one.uid, fact.source, one.text, one.time, fact.group), score=fact.score) for one in holding
    )
    return [Upcoming(**vars(fact)), *shown]


class Packer:
    def __init__(
        self, ranking: Ranking, notes: Notes, max_tokens: int, block_size: int, count: TokenCounter = count_tokens
    ) -> None:
        self._ranking, self._notes, self.budget, self._size = ranking, notes, max_tokens, block_size
        self._count, self._weights = count, ranking.term_weights()
        self.entries = worth_showing(ranking, notes)
        self._line_sizes: dict[tuple[int, int], int] = {}
        self._blocks: list[_Block] = []
        self._hits: dict[int, Hit] = {}

    def pack(self) -> Context:
        ranking = self._ranking
        entries = self.entries
        for entry in entries[ranking.is_kind("fact")[entries]].tolist():
            self._take(entry, int(self.budget * _FACT_SHARE))
        misses = 0
        self._hits = passages.hits(ranking.tx, ranking.ids[entries[:_PREFETCHED]].tolist(), ranking.question.now.tzinfo)
        for entry, size in dialogue.in_order(ranking, entries, self._notes):
            misses += not self._take(entry, self.budget, size)
            if misses == _MISSES or self._is_full():
                break
        for block in [block for block in self._blocks if block.anchor.kind == "document"]:
            self._widen(block, self.budget)
        for block in [block for block in self._blocks if block.anchor.kind == "message"]:
            if self._notes.wanted in ("past", "replies") and not self._is_full():
                self._widen(block, self.budget)
        return self._context()

    def without(self, catalog: Catalog, rows: set[int]) -> Context:
        """What was packed, less the blocks that hold any of these rows."""
        pools = self._ranking.pools
        self._blocks = [
            one for one in self._blocks if pools[one.pool].catalog is not catalog or rows.isdisjoint(one.rows)
        ]
        return self._context()

    def _context(self) -> Context:
        hits = [block.hit for block in sorted(self._blocks, key=self._place)]
        while (text := listed(enumerate(hits, 1))) and self._count(text) > self.budget:
            hits.pop()
        return Context(text=text, hits=hits, degraded=self._ranking.degraded)

    def rows(self, catalog: Catalog) -> list[int]:
        """The rows of a catalog that have been packed."""
        pools = self._ranking.pools
        return [row for block in self._blocks if pools[block.pool].catalog is catalog for row in block.rows if row >= 0]

    def holds(self, pool: int, row: int) -> bool:
        return self._block_with(pool, row) is not None

    @cached_property
    def _outdated(self) -> set[str]:
        """The ids of the messages that stated a fact which has been superseded."""
        scopes = [pool.catalog.scope for pool in self._ranking.pools if pool.catalog.partition == "private"]
        return {
            uid
            for scope in scopes
            for uid in parts.superseded_origins(self._ranking.tx, scope, self._ranking.question.now)
        }

    def _is_full(self) -> bool:
        return bool(self._blocks) and self.budget - sum(block.tokens for block in self._blocks) < _SMALLEST // 2

    def _place(self, block: _Block) -> tuple[bool, float]:
        """By score, but what is outdated or only an earlier asking of the question comes last."""
        ranking, anchor = self._ranking, block.anchor
        repeats = ranking.row[ranking.repeats.every & (ranking.pool == block.pool)].tolist()
        weak = anchor.kind == "message" and (anchor.id in self._outdated or {*block.rows} <= {*repeats})
        return weak, -anchor.score

    def is_hidden(self, pool: int, row: int) -> bool:
        """Whether all of a passage is kept back."""
        source = self._ranking.pools[pool]
        hit = self._hit(source, row)
        hidden = [] if hit.kind == "document" else self._notes.hidden(int(source.catalog.part[row]), hit)
        return bool(hidden) and (hit.kind == "fact" or not dialogue.excerpt(hit.text, len(hit.text), {}, hidden))

    def _take(self, entry: int, budget: int, line_size: int = 0) -> bool:
        """False if there is no room for it."""
        pool, row = int(self._ranking.pool[entry]), int(self._ranking.row[entry])
        if self.holds(pool, row) or self.is_hidden(pool, row):
            return True
        hit = replace(self._hit(self._ranking.pools[pool], row), score=float(self._ranking.score[entry]))
        if any(block.anchor.text == hit.text and block.anchor.role == hit.role for block in self._blocks):
            return True  # A copy of the same words would only use up the budget.
        if hit.kind == "message":
            return self._take_message(pool, row, hit, line_size)
        if hit.kind == "fact":
            part = int(self._ranking.pools[pool].catalog.part[row])
            hit, *until_then = in_force(self._ranking.tx, hit, part, self._ranking.question.now)
            until_then = [one for one in until_then if all(block.anchor.id != one.id for block in self._blocks)]
            if until_then and not self._swap(
                [], _Block(pool, (_NO_ROW,), until_then[0], until_then[0], self._cost(until_then[0])), budget
            ):
                return False
        return bool(self._joined(pool, [row], budget) or self._alone(pool, row, hit, budget))

    def _take_message(self, pool: int, row: int, hit: Hit, size: int) -> bool:
        """A message stands or falls with the decisions that go with it. If not even the first fits, it is cut."""
        source = self._ranking.pools[pool]
        sizes = dialogue.with_decisions(source.catalog, row, self._notes) | {row: size}
        rows = [one for one in sizes if source.allowed[one] and _together(hit, self._hit(source, one))]
        rows = [one for one in rows if not self.is_hidden(pool, one)]
        self._line_sizes = {(pool, one): size for one, size in sizes.items()} | self._line_sizes
        block = self._joined(pool, rows, self.budget)
        while block is None:
            alone = self._block(pool, [one for one in rows if not self.holds(pool, one)], hit)
            if alone and self._swap([], alone, self.budget):
                block = alone
            elif (size := min(size, len(hit.text)) * 2 // 3) < _SMALLEST // 2 or (alone and self._blocks):
                return False
            else:
                self._line_sizes |= {(pool, one): size for one in rows}
        if sum(one.anchor.kind == "message" for one in self._blocks) <= _WIDENED - (self._notes.wanted == "little"):
            self._widen(block, self.budget)
        return True

    def _alone(self, pool: int, row: int, hit: Hit, budget: int) -> _Block | None:
        """Start a block. A passage is cut if it is longer than a block may be, or if not even the first one fits."""
        size = self._size
        while True:
            piece = _best_piece(hit, size, self._ranking.question)
            block = _Block(pool, (row,), piece, piece, self._cost(piece))
            if self._swap([], block, budget):
                return block
            size = len(piece.text) * 2 // 3
            if self._blocks or size < _SMALLEST or budget < self.budget:
                return None

    def _joined(self, pool: int, rows: list[int], budget: int) -> _Block | None:
        """Add rows to the blocks that end just before them or start just after them."""
        catalog = self._ranking.pools[pool].catalog
        near = [*rows, *catalog.previous(np.array(rows)).tolist(), *catalog.following(np.array(rows)).tolist()]
        touching = [block for block in self._blocks if block.pool == pool and not {*block.rows}.isdisjoint(near)]
        touching.sort(key=lambda block: catalog.place[block.rows[0]])
        for old in [touching, *([one] for one in touching if len(touching) > 1)] if touching else []:
            held = [row for block in old for row in block.rows]
            anchor = max((block.anchor for block in old), key=lambda hit: hit.score)
            block = self._block(pool, held + [row for row in rows if not self.holds(pool, row)], anchor)
            if block and self._swap(old, block, budget):
                return block
        return None

    def _widen(self, block: _Block, budget: int) -> None:
        """Take in the passage on either side, for the question before an answer or the rest of a thought."""
        pool = self._ranking.pools[block.pool]
        for row in (int(pool.catalog.following(block.rows[-1])), int(pool.catalog.previous(block.rows[0]))):
            if row < 0 or not pool.allowed[row] or self.holds(block.pool, row) or self.is_hidden(block.pool, row):
                continue
            # A long reply is no part of what the user said, so only a question about the past gets it.
            hit = self._hit(pool, row)
            is_long = hit.location.start > 0 or len(hit.text) > SHORT_LINE
            if not (hit.role == "assistant" and is_long and self._notes.wanted in ("little", "some")):
                self._joined(block.pool, [row], budget)

    def _block(self, pool: int, rows: list[int], anchor: Hit) -> _Block | None:
        """The rows as one block, if they belong together and are not too long."""
        source = self._ranking.pools[pool]
        part, place = source.catalog.part, source.catalog.place
        rows = sorted(rows, key=lambda row: place[row])
        if not all(_together(anchor, self._hit(source, row)) for row in rows):
            return None
        runs = groupby(enumerate(rows), lambda one: (part[one[1]], place[one[1]] - one[0]))
        by_part = [[row for _, row in run] for _, run in runs]
        whole = [self._span(int(part[run[0]]), [self._hit(source, row) for row in run]) for run in by_part]
        shown = next(hit for hit in whole if hit.id == anchor.id and hit.location.end >= anchor.location.end)
        text = "\n".join(self._lines(pool, by_part, whole)) if anchor.kind == "message" else shown.text
        shown = replace(shown, text=text, score=anchor.score)
        return _Block(pool, tuple(rows), anchor, shown, self._cost(shown)) if len(text) <= self._size else None

    def _lines(self, pool: int, by_part: list[list[int]], hits: list[Hit]) -> Iterator[str]:
        """A line for each message, and a mark for whatever is left out."""
        catalog, previous = self._ranking.pools[pool].catalog, by_part[0][0]
        for rows, hit in zip(by_part, hits, strict=True):
            part, after = int(catalog.part[rows[0]]), int(catalog.following(rows[-1]))
            if catalog.part[previous] not in (part, catalog.part[catalog.previous(rows[0])]):
                yield CUT
            size = sum(self._line_sizes.get((pool, row), SHORT_LINE) for row in rows)
            text = dialogue.excerpt(hit.text, size, self._weights, self._notes.hidden(part, hit))
            text = f"{CUT} {text.removeprefix(CUT).lstrip()}" if hit.location.start > 2 else text
            text = f"{text.removesuffix(CUT).rstrip()} {CUT}" if after >= 0 and catalog.part[after] == part else text
            # Further lines are indented, so that nobody's words can pose as another speaker's.
            yield dialogue.speaker(hit) + "\n  ".join(text.splitlines()) + _OUTDATED * (hit.id in self._outdated)
            previous = rows[-1]

    def _span(self, part: int, hits: list[Hit]) -> Hit:
        first, last = hits[0].location, hits[-1].location
        if len(hits) == 1:
            return hits[0]
        text = parts.excerpt(self._ranking.tx, part, first.start, last.end)
        lines = first.lines and last.lines and (first.lines[0], last.lines[1])
        return replace(hits[0], text=text, hash=content_hash(text), location=replace(first, end=last.end, lines=lines))

    def _swap(self, old: list[_Block], new: _Block, budget: int) -> bool:
        kept = [block for block in self._blocks if not any(block is gone for gone in old)]
        fits = sum(block.tokens for block in kept) + new.tokens <= budget + 1  # The last block has no gap after it.
        if fits:
            self._blocks = [*kept, new]
        return fits

    def _block_with(self, pool: int, row: int) -> _Block | None:
        return next((block for block in self._blocks if block.pool == pool and row in block.rows), None)

    def _cost(self, hit: Hit) -> int:
        return self._count(numbered(1, hit)) + 1

    def _hit(self, pool: Pool, row: int) -> Hit:
        number = int(pool.catalog.ids[row])
        if number not in self._hits:
            self._hits |= passages.hits(self._ranking.tx, [number], self._ranking.question.now.tzinfo)
        return self._hits[number]


def _together(one: Hit, other: Hit) -> bool:
    """Whether one label is true of both: the same section of a document, or the same sitting of a conversation."""
    here, there = one.location, other.location
    if one.kind == "fact":  # Its neighbour may be the next version.
        return one.id == other.id
    if one.kind == "message" and here.time and there.time:
        return abs(here.time - there.time) <= _SAME_SITTING
    return (here.heading, here.page, here.slide, here.sheet) == (there.heading, there.page, there.slide, there.sheet)


def _best_piece(hit: Hit, size: int, question: Question) -> Hit:
    """The stretch of at most `size` characters that has the most of the query's terms."""
    if len(hit.text) <= size:
        return hit
    wanted = set(question.terms)
    pieces = spans(hit.text, (0, len(hit.text)), size)
    start, end = max(pieces, key=lambda piece: len(wanted.intersection(words.terms(hit.text[piece[0] : piece[1]]))))
    place, text = hit.location, hit.text[start:end]
    line = place.lines[0] + hit.text.count("\n", 0, start) if place.lines else 0
    lines = place.lines and (line, line + text.count("\n"))
    location = replace(place, start=place.start + start, end=place.start + end, lines=lines)
    return replace(hit, text=text, hash=content_hash(text), location=location)
