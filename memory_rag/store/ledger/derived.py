"""What follows when something changes or goes: for answers that cited it, and facts and summaries drawn from it."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from memory_rag.records import Citation, Counts, content_hash
from memory_rag.store.ledger import parts, passages
from memory_rag.store.ledger.parts import SUMMARY_POSITION, Link, Part
from memory_rag.store.ledger.transactions import Transaction
from memory_rag.store.scopes import SHARED

Standing = Literal["intact", "changed", "gone"]

REDACTED = "[Removed: this answer drew on something that has been forgotten.]"

_WORD_START = re.compile(r"(?<![^\s。！？，；、])\S")


def cited(tx: Transaction, scopes: Sequence[str], citation: Citation) -> tuple[Standing, Link | None]:
    """Whether the cited text still stands and, if its part does, a link to it that lacks only the answer's id."""
    found: tuple[Standing, Link | None] = ("gone", None)
    for part in _named(tx, scopes, citation):
        start = None if part.superseded_at else _find(part.text, citation)
        if start is not None:
            return "intact", Link(0, part.id, start, start + citation.location.end - citation.location.start)
        found = ("changed", Link(0, part.id))
    return found


def tie(tx: Transaction, answer: Part, citations: Sequence[Citation]) -> bool:
    """Link an answer to what it cites. Returns whether all of that still stands."""
    found = [cited(tx, (answer.source.scope, SHARED), citation) for citation in citations]
    links = [link._replace(part_id=answer.id) for _, link in found if link]
    parts.unlink(tx, links)
    parts.link(tx, list(dict.fromkeys(links)))
    return all(standing == "intact" for standing, _ in found)


def follow_edit(tx: Transaction, old: Part, text: str) -> None:
    """Keep the links whose cited words are still in `text`. The other answers leave recall."""
    links = parts.links_from(tx, [old.id])
    starts = [text.find(old.text[link.start : link.stop]) for link in links]
    moved = [
        link._replace(start=start, stop=start + link.stop - link.start)
        if start >= 0
        else link._replace(start=0, stop=0)
        for link, start in zip(links, starts, strict=True)
    ]
    parts.unlink(tx, links)
    parts.link(tx, moved)
    leave_recall(tx, [link.part_id for link, start in zip(links, starts, strict=True) if start < 0])


def leave_recall(tx: Transaction, part_ids: Sequence[int]) -> None:
    """Make parts unsearchable, with the answers that rest on them. They stay in the ledger."""
    passages.remove(tx, passages.of_parts(tx, [*part_ids, *_answers(tx, part_ids)]))


def remove(
    tx: Transaction, doomed: Sequence[Part], *, redact_in: Sequence[str] = (), keep: parts.Source | None = None
) -> Counts:
    """Delete parts, the summaries that cover them, and the sources that this empties, except `keep`.

    Answers that cite them leave recall. Those in the scopes `redact_in` also lose their words, which may quote them.
    """
    everything = {part.id: part for part in doomed}
    answers = parts.with_ids(tx, [number for number in _answers(tx, list(everything)) if number not in everything])
    redacted = [answer for answer in answers if answer.source.scope in redact_in]
    leave_recall(tx, [answer.id for answer in answers])
    for answer in redacted:
        payload = {key: value for key, value in answer.payload.items() if key not in {"content", *parts.CITING}}
        parts.update(tx, replace(answer, text=REDACTED, payload=payload))
    summaries = [summary for summary in summaries_of(tx, [*doomed, *redacted]) if summary.id not in everything]
    leave_recall(tx, [summary.id for summary in summaries])
    gone = [*everything.values(), *summaries]
    parts.delete(tx, gone)
    for source in {part.source for part in gone} - {keep}:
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


def facts_from(tx: Transaction, scope: str, session: str, messages: Sequence[Part] | None = None) -> list[Part]:
    """The facts drawn from a session, or from some of its messages."""
    uids = None if messages is None else {message.uid for message in messages}
    origins = ((fact, fact.payload.get("origin") or {}) for fact in parts.facts(tx, scope))
    return [
        fact
        for fact, origin in origins
        if origin.get("session") == session and (uids is None or origin["message"] in uids)
    ]


def displaced_by(tx: Transaction, newcomers: Sequence[Part]) -> list[Part]:
    """The versions that these superseded, as they would be without them."""
    new_ids, displaced = {fact.id for fact in newcomers}, {}
    for new in newcomers:
        held = [v for v in parts.of_source(tx, new.source) if v.superseded_at == new.time and v.id not in new_ids]
        if held:
            old = max(held, key=lambda version: (version.time, version.position))
            displaced[old.id] = replace(old, superseded_at=new.superseded_at)
    return list(displaced.values())


def _answers(tx: Transaction, part_ids: Sequence[int]) -> list[int]:
    """The answers that cite these parts, and those that cite those answers."""
    found: set[int] = set()
    frontier = set(part_ids)
    while frontier := {link.part_id for link in parts.links_from(tx, list(frontier))} - found:
        found |= frontier
    return sorted(found)


def _named(tx: Transaction, scopes: Sequence[str], citation: Citation) -> list[Part]:
    if citation.kind == "document":
        sources = (parts.find_source(tx, scope, "document", citation.source) for scope in scopes)
        return [part for source in sources if source for part in parts.of_source(tx, source)]
    found = parts.with_uids(tx, scopes[0], citation.kind, [citation.id or ""])
    return [part for part in found if citation.kind == "fact" or part.source.name == citation.source]


def _find(text: str, citation: Citation) -> int | None:
    """Where the cited text is now: at its place, or moved by an edit elsewhere."""
    start, length = citation.location.start, citation.location.end - citation.location.start
    if content_hash(text[start : start + length]) == citation.hash:
        return start
    starts = (found.start() for found in _WORD_START.finditer(text, 0, max(0, len(text) - length + 1)))
    ending_a_word = (
        at for at in starts if not text[at + length - 1 : at + length + 1].isalnum() or at + length == len(text)
    )
    return next((at for at in ending_a_word if content_hash(text[at : at + length]) == citation.hash), None)
