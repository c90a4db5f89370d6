"""What follows when something changes or goes: for answers that cited it, and facts and summaries drawn from it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Literal

from memory_rag.checks import MAX_DOCUMENT_CHARS
from memory_rag.messages import ITEM, MODEL_STATE
from memory_rag.records import Citation, Counts, content_hash
from memory_rag.store.ledger import erasures, parts, passages
from memory_rag.store.ledger.parts import SUMMARY_POSITION, Link, Part
from memory_rag.store.ledger.pieces import LONG
from memory_rag.store.ledger.transactions import Transaction
from memory_rag.store.scopes import SHARED, group_of, of_group
from memory_rag.text.repeats import Claims
from memory_rag.text.words import content_terms, is_distinctive, split

Standing = Literal["intact", "changed", "gone"]

_BESIDE = 12  # How many messages away from its match a block of a context may reach.
REDACTED = "[Removed: this answer drew on something that has been forgotten.]"

_WORD_START = re.compile(r"(?<![^\s。！？，；、])\S")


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
    """Where a passage may lie that an answer in `scope` cites."""
    return (scope, SHARED) if citation.group is None else (of_group(citation.group),)


def tie(tx: Transaction, answer: Part, citations: Sequence[Citation]) -> set[Standing]:
    """Link an answer to what it cites. Returns what has become of that, if any of it is not intact."""
    found = [cited(tx, scopes_of(citation, answer.source.scope), citation, for_user=False) for citation in citations]
    links = [link._replace(part_id=answer.id) for _, link in found if link]
    parts.unlink(tx, links)
    parts.link(tx, list(dict.fromkeys(links)))
    return {standing for standing, _ in found if standing != "intact"}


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
    passages.remove(tx, passages.of_parts(tx, [*part_ids, *answers_from(tx, part_ids)]))


def remove(tx: Transaction, doomed: Sequence[Part], *, keep: parts.Source | None = None) -> Counts:
    """Delete parts, the summaries that cover them, and the sources that this empties, except `keep`.

    Answers that cite them leave recall. To forget the parts as well, `withdraw` them first.
    """
    gone = list({part.id: part for part in (*doomed, *summaries_of(tx, doomed))}.values())
    leave_recall(tx, [part.id for part in gone])
    parts.delete(tx, gone)
    for source in {part.source for part in gone} - {keep}:
        if parts.is_recalled(tx, source):  # An emptied conversation that is out of recall stays so.
            parts.drop_if_empty(tx, source)
    tally = parts.Tally()
    tally.add(gone)
    return tally.counts()


def withdraw(
    tx: Transaction, doomed: Sequence[Part], *, stated: Sequence[Part] = (), redact_in: Sequence[str] | None = ()
) -> list[Part]:
    """Keep from every model all that repeats the `doomed` parts, and return the summaries that must go with them.

    `stated` are messages that stay in their transcripts but hold the same secret. They are withheld, and so is each
    answer that cites or repeats any of it, in turn. An answer in the scopes `redact_in`, or in any
    for None, also loses its words.
    """
    settled = {part.id for part in (*doomed, *stated)}
    secrets = [(part, part.text) for part in (*doomed, *stated) if parts.is_message(part) and part.role != "tool"]
    frontier, affected = [*doomed, *stated], list(stated)
    while frontier:
        by_id = {part.id: part for part in (*frontier, *summaries_of(tx, frontier))}
        links = [link for link in parts.links_from(tx, list(by_id)) if link.part_id not in settled]
        citing = {part.id: part for part in parts.with_ids(tx, list({link.part_id for link in links}))}
        secrets += [(citing[link.part_id], by_id[link.from_part_id].text[link.start : link.stop]) for link in links]
        secrets += _shown_beside(tx, frontier, settled)
        frontier = list((citing | _repeating(tx, secrets, settled)).values())
        settled |= {part.id for part in frontier}
        affected += frontier
        secrets = []
    for part in stated:
        parts.update(tx, replace(part, withheld=True))
    for part in affected[len(stated) :]:
        parts.update(
            tx, redacted(part) if redact_in is None or part.source.scope in redact_in else replace(part, withheld=True)
        )
    leave_recall(tx, [part.id for part in affected])
    for source in {part.source for part in (*doomed, *affected) if part.source.kind == "message"}:
        erasures.note(tx, "some", source.scope, source.name)
    return summaries_of(tx, affected)


def redacted(part: Part) -> Part:
    """An answer, a tool call or a tool's result, with nothing left of what it said."""
    payload = {key: value for key, value in part.payload.items() if key not in {"content", *parts.CITING}}
    if "tool_calls" in payload:
        payload["tool_calls"] = [call | {"arguments": "{}"} for call in payload["tool_calls"]]
    is_answer = part.role == "assistant" and "tool_calls" not in payload  # Its item may name what it cited.
    metadata = {key: value for key, value in part.metadata.items() if key not in (MODEL_STATE, is_answer and ITEM)}
    return replace(part, text=REDACTED, payload=payload, metadata=metadata)


def _shown_beside(tx: Transaction, messages: Sequence[Part], settled: set[int]) -> list[tuple[Part, str]]:
    """The answers that rest on a neighbour of these messages, each with the words that it may have seen there.

    A context shows a message with those around it, and a link names only the one that matched.
    """
    by_session: dict[parts.Source, list[Part]] = defaultdict(list)
    for part in filter(parts.is_message, messages):
        by_session[part.source].append(part)
    found = []
    for source, some in by_session.items():
        first, last = min(part.position for part in some), max(part.position for part in some)
        around = parts.of_source(tx, source, after=first - _BESIDE - 1, before=last + _BESIDE + 1)
        positions = {part.id: part.position for part in around if part.id not in settled}
        for link in parts.links_from(tx, list(positions)):
            near = [part for part in some if abs(part.position - positions[link.from_part_id]) <= _BESIDE]
            for answer in parts.with_ids(tx, [link.part_id]) if near and link.part_id not in settled else ():
                found += [(answer, part.text if part.role == "user" else _codes(part.text)) for part in near]
    return found


def _codes(text: str) -> str:
    return " ".join(word for word in split(text) if any(map(is_distinctive, content_terms(word))))


def _repeating(tx: Transaction, secrets: Sequence[tuple[Part, str]], settled: set[int]) -> dict[int, Part]:
    """The model's messages that repeat a secret, from the turn on in which it entered their conversation.

    A model reads the history too, and no link records what it took from there. For the reply to a forgotten message,
    one shared word is enough.
    """
    by_session: dict[parts.Source, list[tuple[Part, str]]] = defaultdict(list)
    for part, text in secrets:
        by_session[part.source].append((part, text))
    found = {}
    for source, entered in by_session.items():
        first = min((part for part, _ in entered), key=lambda part: part.position)
        start = parts.of_turn(tx, source, first.turn or "")[0].position
        later = parts.of_source(tx, source, after=start - 1)
        if suspects := [part for part in later if part.id not in settled and part.role in ("assistant", "tool")]:
            asked = {part.turn: part.text for part in later if part.role == "user" and part.id not in settled}
            # Of an assistant's own words only codes count: its stock phrases recur in any answer.
            terms = [(content_terms(text), part.role == "assistant" and text is part.text) for part, text in entered]
            said = {part.turn: content_terms(text) for part, text in entered if part.role == "user"}
            for part in suspects:
                claims = Claims.of(_words_of(part), asked.get(part.turn, ""))
                replies = part.role == "assistant" and any(
                    claim & said.get(part.turn, set()) for claim in claims.sentences
                )
                if replies or any(claims.repeat(held & claims.codes if stock else held) for held, stock in terms):
                    found[part.id] = part
    return found


def _words_of(part: Part) -> str:
    calls = [call["arguments"] for call in part.payload.get("tool_calls", ())]
    reasoning = part.metadata.get(MODEL_STATE, "")
    return "" if part.text == REDACTED else "\n".join([part.text, *calls, str(reasoning)])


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


def answers_from(tx: Transaction, part_ids: Sequence[int]) -> list[int]:
    """The answers that cite these parts, and those that cite those answers."""
    found: set[int] = set()
    frontier = set(part_ids)
    while frontier := {link.part_id for link in parts.links_from(tx, list(frontier))} - found:
        found |= frontier
    return sorted(found)


def _named(tx: Transaction, scopes: Sequence[str], citation: Citation, for_user: bool) -> list[tuple[int, bool]]:
    """The ids of the parts that a citation may mean, each with whether it still holds."""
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
