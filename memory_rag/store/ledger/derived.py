"""The links from answers to the text that they cite, kept up to date when that text is edited or removed."""

import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from memory_rag.checks import MAX_DOCUMENT_CHARS
from memory_rag.records import Citation, Counts, content_hash
from memory_rag.store.ledger import orphans, parts, passages
from memory_rag.store.ledger.parts import SUMMARY_POSITION, Part
from memory_rag.store.ledger.pieces import LONG
from memory_rag.store.ledger.transactions import Transaction
from memory_rag.store.scopes import SHARED, group_of, of_group

Standing = Literal["intact", "changed", "gone"]

_WORD_START = re.compile(r"(?<![^\s。！？，；、])\S")


class Link(NamedTuple):
    """A fact drawn from a message, or an answer that cites the span from `start` to `stop`."""

    part_id: int
    from_part_id: int
    start: int = 0
    stop: int = 0


def add_links(tx: Transaction, links: Sequence[Link]) -> None:
    tx.many("INSERT INTO derived VALUES (?, ?, ?, ?)", links)


def drop_links(tx: Transaction, links: Sequence[Link]) -> None:
    tx.many("DELETE FROM derived WHERE part_id = ? AND from_part_id = ? AND start = ? AND stop = ?", links)


def links_from(tx: Transaction, part_ids: Sequence[int]) -> list[Link]:
    """The links to what was derived from these parts."""
    return [Link(*row) for row in tx.among("SELECT * FROM derived WHERE from_part_id IN ({})", part_ids)]


def cited(
    tx: Transaction, scopes: Sequence[str], citation: Citation, *, for_user: bool = True
) -> tuple[Standing, Link | None]:
    """Whether the cited text still stands and, if its part does, a link to it that lacks only the answer's id.

    A withheld message is there `for_user` to read, and gone for an answer to rest on.
    """
    found: tuple[Standing, Link | None] = ("gone", None)
    for part_id, holds in _named(tx, scopes, citation, for_user):
        if holds and (start := _find(tx, part_id, citation)) is not None:
            return "intact", Link(0, part_id, start, start + citation.location.end - citation.location.start)
        found = ("changed", Link(0, part_id))
    return found


def scopes_of(citation: Citation, scope: str) -> tuple[str, ...]:
    """The scopes that an answer in `scope` may have cited this passage from."""
    return (scope, SHARED) if citation.group is None else (of_group(citation.group),)


def tie(tx: Transaction, answer: Part, citations: Sequence[Citation], owner: str | None = None) -> set[Standing]:
    """Link an answer to what it cites. Returns the states, "changed" or "gone", of citations that are not intact.

    `owner` is the scope of what is cited, where that is known.
    """
    found = []
    for citation in citations:
        scopes = [owner] if owner else scopes_of(citation, answer.source.scope)
        found.append(cited(tx, scopes, citation, for_user=False))
        for scope in scopes if citation.kind == "document" and found[-1][0] == "gone" else ():
            orphans.add(tx, answer.id, scope, citation)
    links = [link._replace(part_id=answer.id) for _, link in found if link]
    drop_links(tx, links)
    add_links(tx, list(dict.fromkeys(links)))
    return {standing for standing, _ in found if standing != "intact"}


def follow_edit(tx: Transaction, old: Part, text: str) -> None:
    """Keep the links whose cited words are still in `text`, and make the other answers unsearchable."""
    links = links_from(tx, [old.id])
    starts = [text.find(old.text[link.start : link.stop]) for link in links]
    moved = [
        link._replace(start=start, stop=start + link.stop - link.start)
        if start >= 0
        else link._replace(start=0, stop=0)
        for link, start in zip(links, starts, strict=True)
    ]
    drop_links(tx, links)
    add_links(tx, moved)
    leave_recall(tx, [link.part_id for link, start in zip(links, starts, strict=True) if start < 0])


def leave_recall(tx: Transaction, part_ids: Sequence[int]) -> None:
    """Make parts unsearchable, with the answers that cite them. They stay in the ledger."""
    passages.remove(tx, passages.of_parts(tx, [*part_ids, *answers_from(tx, part_ids)]))


def remove(tx: Transaction, doomed: Sequence[Part], *, keep: parts.Source | None = None) -> Counts:
    """Delete parts, the summaries that cover them, and the sources that this empties, except `keep`.

    Answers that cite them leave recall.
    """
    gone = list({part.id: part for part in (*doomed, *summaries_of(tx, doomed))}.values())
    leave_recall(tx, [part.id for part in gone])
    parts.delete(tx, gone)
    for source in {part.source for part in gone} - {keep}:
        if parts.is_recalled(
            tx, source
        ):  # An emptied conversation is kept if it has to remember `remember_exchange=False`.
            parts.drop_if_empty(tx, source)
    tally = parts.Tally()
    tally.add(gone)
    return tally.counts()


def summaries_of(tx: Transaction, covered: Sequence[Part]) -> list[Part]:
    """The summaries that cover any of these messages."""
    first: dict[parts.Source, int] = {}
    for part in filter(parts.is_message, covered):
        first[part.source] = min(part.position, first.get(part.source, part.position))
    summaries = (parts.at_position(tx, source, SUMMARY_POSITION) for source in first)
    return [summary for summary in summaries if summary and summary.payload["through"] >= first[summary.source]]


def answers_from(tx: Transaction, part_ids: Sequence[int]) -> list[int]:
    """The answers that cite these parts, and those that cite those answers."""
    found: set[int] = set()
    frontier = set(part_ids)
    while frontier := {link.part_id for link in links_from(tx, list(frontier))} - found:
        found |= frontier
    return sorted(found)


def _named(tx: Transaction, scopes: Sequence[str], citation: Citation, for_user: bool) -> list[tuple[int, bool]]:
    """The ids of the parts that a citation may refer to, each with whether it is still valid."""
    scopes = [scope for scope in scopes if group_of(scope) == citation.group]
    if citation.kind == "document" or not scopes:
        return [(number, True) for scope in scopes if (number := parts.document_id(tx, scope, citation.source))]
    now = datetime.now(UTC)
    return [
        (part.id, (ended := part.ended(now)) is None or ended > now)
        for part in parts.with_uids(tx, scopes[0], citation.kind, [citation.id or ""])
        if (citation.kind == "fact" or part.source.name == citation.source) and (for_user or not part.withheld)
    ]


def _find(tx: Transaction, part_id: int, citation: Citation) -> int | None:
    """Where the cited text is now: at its place, moved a little, or far off at the start of a passage."""
    start, length = citation.location.start, citation.location.end - citation.location.start
    if not (0 <= start <= start + length <= MAX_DOCUMENT_CHARS * 2):
        return None
    if content_hash(parts.excerpt(tx, part_id, start, start + length)) == citation.hash:
        return start

    def first_in(text: str, starts: Iterable[int]) -> int | None:
        return next((at for at in starts if content_hash(text[at : at + length]) == citation.hash), None)

    first, last = max(start - LONG, 0), start + length + LONG
    near = parts.excerpt(tx, part_id, first, last)
    starts = (word.start() for word in _WORD_START.finditer(near, 0, max(0, len(near) - length + 1)))
    whole_words = (
        at for at in starts if not near[at + length - 1 : at + length + 1].isalnum() or at + length == len(near)
    )
    if (at := first_in(near, whole_words)) is not None:
        return first + at
    is_all = not first and len(near) < last
    return None if is_all else first_in(parts.with_ids(tx, [part_id])[0].text, passages.starts(tx, part_id))
