"""Reading the store without ranking: its sources, the lines that match a pattern, and a source from any place on.

Each sees just what a search with the same `Query` could find, apart from summaries, which repeat their messages.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import tzinfo
from itertools import groupby

import numpy as np

from memory_rag.errors import NotFoundError
from memory_rag.records import Citation, Hit, Kind, Page, content_hash
from memory_rag.retrieval.dialogue import speaker
from memory_rag.retrieval.query import Query
from memory_rag.store.indexes.arrays import Ints, is_in
from memory_rag.store.indexes.catalog import Catalog
from memory_rag.store.indexes.rows import KINDS, ROLES
from memory_rag.store.ledger import derived, parts, passages
from memory_rag.store.ledger.transactions import Transaction
from memory_rag.store.store import Store, View
from memory_rag.text.chunking import Span, spans
from memory_rag.text.matching import LinePattern

Tally = dict[Kind, Counter[int]]
"""For each kind, the number of lines by the id of their source."""

_BATCH_CHARS = 2_000_000  # About this much text is read from the ledger at a time.
_OPENING_CHARS = 80
_LEAD_IN = 2  # How many passages are read before the one that is asked for.


def grep(store: Store, query: Query, pattern: LinePattern, offset: int, limit: int) -> tuple[Page, Tally]:
    """A page of the matching lines, source by source, and how many each source has."""
    page, tally = Page(offset=offset), Tally()
    with store.view(query.scopes, keywords=False) as view:
        for kind, source, part, text in _texts(view, query):
            if lines := pattern.lines(text):
                shown = [pattern.shown(text, one) for one in lines[max(offset - page.total, 0) :][: limit - len(page)]]
                page += _as_hits(view.tx, part, text, shown, query.now.tzinfo) if shown else []
                page.total += len(lines)
                tally.setdefault(kind, Counter())[source] += len(lines)
    return page, tally


def sources(store: Store, query: Query, offset: int, limit: int) -> Page:
    """A page of the documents and conversations, each as a hit of its first words."""
    with store.view(query.scopes, keywords=False) as view:
        firsts = [
            catalog.ids[rows[np.unique(catalog.source[rows], return_index=True)[1]]]
            for catalog, rows in _readable(view, query, facts=False)
        ]
        page = _page(view.tx, [number for some in firsts for number in some.tolist()], query, offset, limit)
    for at, hit in enumerate(page):
        start, end = spans(hit.text, (0, len(hit.text)), _OPENING_CHARS)[0]
        page[at] = _narrowed(replace(hit, table_header=None), hit.text, hit.location.start, (start, end))
    return page


def read(store: Store, query: Query, name: str, place: int | Citation, limit: int) -> Page:
    """A page of the passages of the source with this name, from an offset or from just before a cited passage."""
    with store.view(query.scopes, keywords=False) as view:
        if not (ids := _passages_of(view, query, name)):
            raise NotFoundError(f"There is no document or conversation named {name!r:.200}. Give its whole name.")
        if isinstance(place, Citation):
            link = derived.cited(view.tx, query.scopes, place)[1]
            holder = link and _holders(view.tx, link.from_part_id, [link.start])
            if not holder or holder[0] not in ids:
                raise NotFoundError(f"That passage is no longer in {name!r:.200}.")
            place = max(ids.index(holder[0]) - _LEAD_IN, 0)
        return _page(view.tx, ids, query, place, limit)


def last_passages(store: Store, query: Query, name: str, count: int) -> list[Hit]:
    with store.view(query.scopes, keywords=False) as view:
        return _page(view.tx, _passages_of(view, query, name)[-count:], query, 0, count)


def newest_conversation(store: Store, query: Query, *, other_than: str) -> str | None:
    """The name of the conversation in which something was said last."""
    with store.view(query.scopes[:1], keywords=False) as view:
        for catalog, rows in _readable(view, replace(query, kinds=("message",)), facts=False):
            owners = catalog.source_id[catalog.source[rows[np.lexsort((rows, catalog.time[rows]))[::-1]]]]
            newest = list(dict.fromkeys(owners.tolist()))[:2]
            return next((name for name in map(parts.names(view.tx, newest).get, newest) if name != other_than), None)
    return None


def as_said(hit: Hit) -> Hit:
    """A message after its speaker. Further lines are indented, so that its words cannot pose as another speaker's."""
    return replace(hit, text=speaker(hit) + "\n  ".join(hit.text.splitlines())) if hit.kind == "message" else hit


def _passages_of(view: View, query: Query, name: str) -> list[int]:
    """The ids of the passages under a name, in reading order: the user's own, then their groups', then shared ones."""
    ids: list[int] = []
    for catalog, rows in _readable(view, query, facts=False):
        named = (parts.find_source(view.tx, catalog.scope, kind, name) for kind in ("document", "message"))
        wanted = is_in(catalog.source_id[catalog.source[rows]], [one.id for one in named if one])
        ids += catalog.ids[rows[wanted]].tolist()
    return ids


def _readable(view: View, query: Query, *, facts: bool) -> Iterator[tuple[Catalog, Ints]]:
    """The rows that pass the filters, source by source and in reading order."""
    for catalog in view.catalogs:
        allowed = query.allowed(view.tx, catalog) & (catalog.role != ROLES.index("summary"))
        rows = np.flatnonzero(allowed if facts else allowed & (catalog.kind != KINDS.index("fact")))
        yield catalog, rows[np.lexsort((catalog.place[rows], catalog.source[rows]))]


def _texts(view: View, query: Query) -> Iterator[tuple[Kind, int, int, str]]:
    """Each readable part's kind, source, id and whole text. Its passages would not do, since they cut through lines."""
    for catalog, rows in _readable(view, query, facts=True):
        firsts = np.flatnonzero(np.diff(catalog.part[rows], prepend=-1))
        batches = (np.cumsum(catalog.length[rows])[firsts] // _BATCH_CHARS).tolist()
        ids, owners = catalog.part[rows[firsts]].tolist(), catalog.source_id[catalog.source[rows[firsts]]].tolist()
        kinds = catalog.kind[rows[firsts]].tolist()
        for _, batch in groupby(range(len(ids)), key=batches.__getitem__):
            places = list(batch)
            texts = parts.texts(view.tx, [ids[at] for at in places])
            yield from ((KINDS[kinds[at]], owners[at], ids[at], texts[ids[at]]) for at in places)


def _page(tx: Transaction, ids: list[int], query: Query, offset: int, limit: int) -> Page:
    chosen = ids[offset : offset + limit]
    hits = passages.hits(tx, chosen, query.now.tzinfo)
    return Page(map(hits.__getitem__, chosen), total=len(ids), offset=offset)


def _holders(tx: Transaction, part_id: int, positions: Sequence[int]) -> list[int]:
    """The id of the passage at each position of a part's text."""
    by_start = passages.starts(tx, part_id)
    starts = sorted(by_start)
    return [by_start[starts[max(bisect_right(starts, at) - 1, 0)]] for at in positions if starts]


def _as_hits(tx: Transaction, part_id: int, text: str, lines: list[Span], zone: tzinfo | None) -> list[Hit]:
    """Each line with the heading, page and table header of the passage in which it starts."""
    holders = _holders(tx, part_id, [start for start, _ in lines])
    hits = passages.hits(tx, holders, zone)
    return [_narrowed(hits[holder], text, 0, line) for holder, line in zip(holders, lines, strict=True)]


def _narrowed(passage: Hit, text: str, text_start: int, span: Span) -> Hit:
    """A span of `text` as a hit. It starts within the passage, and `text` starts at `text_start` in its part."""
    place, words = passage.location, text[slice(*span)]
    before = text[place.start - text_start : span[0]]
    line = place.lines[0] + before.count("\n") if place.lines else 0
    lines = place.lines and (line, line + words.count("\n"))
    in_table = "\n\n" not in before and words not in (passage.table_header or "")
    return replace(
        passage,
        text=words,
        hash=content_hash(words),
        location=replace(place, start=text_start + span[0], end=text_start + span[1], lines=lines),
        table_header=passage.table_header if in_table else None,
    )
