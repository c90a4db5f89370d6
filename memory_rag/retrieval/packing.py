"""Fitting the relevant passages into a token budget, joined with their neighbours."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property
from itertools import groupby

import numpy as np

from memory_rag.language import words
from memory_rag.language.question import Question
from memory_rag.records import Context, Hit, content_hash
from memory_rag.retrieval.candidates import Pool
from memory_rag.retrieval.ranking import Ranking
from memory_rag.retrieval.relevance import relevant, weak_matches
from memory_rag.store.indexes.arrays import Ints
from memory_rag.store.indexes.catalog import Catalog
from memory_rag.store.ledger import parts, passages
from memory_rag.store.ledger.transactions import Transaction
from memory_rag.text.chunking import spans
from memory_rag.text.render import Upcoming, fact_hit, listed, numbered
from memory_rag.text.tokens import TokenCounter, count_tokens

_NEAR_BEST = 0.8  # A passage with this share of the best relevant one's score is shown, even if it is not relevant.
_WORTH_SHOWING = 0.25  # A relevant one needs this share.
_FACT_SHARE = 1 / 3
_SAME_SITTING = timedelta(hours=6)
_SMALLEST = 24
_MISSES = 5
_PREFETCHED = 24
_NO_ROW = -2  # For a superseded fact, which has no passage. -1 stands for "no neighbour".
_OUTDATED = " [Since corrected: not all of this is still true.]"


@dataclass(frozen=True)
class _Block:
    """Consecutive rows of one source, shown under one number."""

    pool: int
    rows: tuple[int, ...]
    anchor: Hit
    hit: Hit
    tokens: int


def worth_showing(ranking: Ranking) -> Ints:
    """The entries that a context may hold, best first. It may be empty."""
    order, last = ranking.without_repeats, ranking.best_of(ranking.repeats.reworded)
    kept = is_relevant = relevant(ranking)[order]
    if is_relevant.any():
        score, best = ranking.score[order], ranking.score[order[is_relevant][0]]
        kept = is_relevant & (ranking.is_kind("fact")[order] | (score >= best - (1 - _WORTH_SHOWING) * abs(best)))
        kept |= score >= best - (1 - _NEAR_BEST) * abs(best)
    if not (is_relevant & ranking.is_kind("document")[order]).any():
        kept = kept | np.isin(order, weak_matches(ranking))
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
    def __init__(self, ranking: Ranking, max_tokens: int, block_size: int, count: TokenCounter = count_tokens) -> None:
        self._ranking, self._budget, self._size = ranking, max_tokens, block_size
        self._count = count
        self._blocks: list[_Block] = []
        self._hits: dict[int, Hit] = {}

    def pack(self) -> Context:
        ranking = self._ranking
        entries = worth_showing(ranking)
        for entry in entries[ranking.is_kind("fact")[entries]].tolist():
            self._take(entry, int(self._budget * _FACT_SHARE))
        misses = 0
        self._hits = passages.hits(ranking.tx, ranking.ids[entries[:_PREFETCHED]].tolist(), ranking.question.now.tzinfo)
        for entry in entries.tolist():
            misses += not self._take(entry, self._budget)
            if misses == _MISSES or self._is_full():
                break
        for block in [block for block in self._blocks if block.anchor.kind == "document"]:
            self._widen(block, self._budget)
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
        while (text := listed(enumerate(hits, 1))) and self._count(text) > self._budget:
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
        return bool(self._blocks) and self._budget - sum(block.tokens for block in self._blocks) < _SMALLEST // 2

    def _place(self, block: _Block) -> tuple[bool, float]:
        """By score, but what is outdated or only an earlier asking of the question comes last."""
        ranking, anchor = self._ranking, block.anchor
        repeats = ranking.row[ranking.repeats.every & (ranking.pool == block.pool)].tolist()
        weak = anchor.kind == "message" and (anchor.id in self._outdated or {*block.rows} <= {*repeats})
        return weak, -anchor.score

    def _dialogue(self, hits: list[Hit]) -> str:
        # Further lines are indented, so that nobody's words can pose as another speaker's.
        lines = (_speaker(hit) + "\n  ".join(hit.text.splitlines()) + self._remark(hit) for hit in hits)
        return "\n".join(lines)

    def _remark(self, hit: Hit) -> str:
        return _OUTDATED if hit.id in self._outdated else ""

    def _take(self, entry: int, budget: int) -> bool:
        pool, row = int(self._ranking.pool[entry]), int(self._ranking.row[entry])
        if self.holds(pool, row):
            return True
        hit = replace(self._hit(self._ranking.pools[pool], row), score=float(self._ranking.score[entry]))
        if any(block.anchor.text == hit.text and block.anchor.role == hit.role for block in self._blocks):
            return True  # A copy of the same words would only use up the budget.
        if hit.kind == "fact":
            part = int(self._ranking.pools[pool].catalog.part[row])
            hit, *until_then = in_force(self._ranking.tx, hit, part, self._ranking.question.now)
            until_then = [one for one in until_then if all(block.anchor.id != one.id for block in self._blocks)]
            if until_then and not self._swap(
                [], _Block(pool, (_NO_ROW,), until_then[0], until_then[0], self._cost(until_then[0])), budget
            ):
                return False
        block = self._joined(pool, row, budget) or self._alone(pool, row, hit, budget)
        if block and hit.kind == "message":
            self._widen(block, budget)
        return block is not None

    def _alone(self, pool: int, row: int, hit: Hit, budget: int) -> _Block | None:
        """Start a block. A passage is cut if it is longer than a block may be, or if not even the first one fits."""
        size = self._size - (len(_speaker(hit) + self._remark(hit)) if hit.kind == "message" else 0)
        while True:
            piece = _best_piece(hit, max(size, 1), self._ranking.question)
            shown = replace(piece, text=self._dialogue([piece])) if hit.kind == "message" and size > 0 else piece
            block = _Block(pool, (row,), piece, shown, self._cost(shown))
            if self._swap([], block, budget):
                return block
            size = len(piece.text) * 2 // 3
            if self._blocks or size < _SMALLEST or budget < self._budget:
                return None

    def _joined(self, pool: int, row: int, budget: int) -> _Block | None:
        """Add a row to the blocks that end just before it or start just after it."""
        catalog = self._ranking.pools[pool].catalog
        before, after = (self._block_with(pool, int(step(row))) for step in (catalog.previous, catalog.following))
        for left, right in ((before, after), (before, None), (None, after)):
            if old := [block for block in (left, right) if block]:
                rows = (*(left.rows if left else ()), row, *(right.rows if right else ()))
                block = self._block(pool, rows, max((block.anchor for block in old), key=lambda hit: hit.score))
                if block and self._swap(old, block, budget):
                    return block
        return None

    def _widen(self, block: _Block, budget: int) -> None:
        """Take in the passage on either side, for the question before an answer or the rest of a thought."""
        pool = self._ranking.pools[block.pool]
        for row in (int(pool.catalog.following(block.rows[-1])), int(pool.catalog.previous(block.rows[0]))):
            if row >= 0 and pool.allowed[row] and not self.holds(block.pool, row):
                self._joined(block.pool, row, budget)

    def _block(self, pool: int, rows: tuple[int, ...], anchor: Hit) -> _Block | None:
        """The rows as one block, if they belong together and are not too long."""
        source = self._ranking.pools[pool]
        hits = [self._hit(source, row) for row in rows]
        if sum(len(hit.text) for hit in hits) > self._size or not all(_together(anchor, hit) for hit in hits):
            return None
        by_part = groupby(zip(source.catalog.part[list(rows)].tolist(), hits, strict=True), key=lambda pair: pair[0])
        whole = [self._span(part, [hit for _, hit in pairs]) for part, pairs in by_part]
        shown = replace(next(hit for hit in whole if hit.id == anchor.id), score=anchor.score)
        if anchor.kind == "message":
            shown = replace(shown, text=self._dialogue(whole))
        return _Block(pool, rows, anchor, shown, self._cost(shown)) if len(shown.text) <= self._size else None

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


def _speaker(hit: Hit) -> str:
    role = (hit.role or "user").capitalize()
    name = " ".join((hit.name or "").split())
    return f"{name} (assistant): " if name and hit.role == "assistant" else f"{name or role}: "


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
