"""How far forgetting reaches: to the answers that cite or repeat something, and the facts that were drawn from it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from memory_rag.language.repeats import Claims, shows
from memory_rag.language.words import content_terms, is_distinctive, split
from memory_rag.messages import ITEM, MODEL_STATE, is_quoted
from memory_rag.store.ledger import derived, erasures, parts
from memory_rag.store.ledger.parts import Part
from memory_rag.store.ledger.transactions import Transaction

REDACTED = "[Removed: this answer drew on something that has been forgotten.]"

_BESIDE = 12  # A context can show messages this far from the one that matched.


@dataclass
class Reached:
    """The messages that depend on some parts."""

    repeating: list[Part] = field(default_factory=list)
    """They show some of the text, or some of another such message."""
    only_citing: list[Part] = field(default_factory=list)
    """They cite it, and show none of it."""


def reached(tx: Transaction, gone: Sequence[Part], orphaned: Sequence[Part] = ()) -> Reached:
    """`orphaned` answers count as repeating, since the text that they cited is not there to compare them with."""
    frontier = [*gone, *orphaned]
    settled, found, citing = {part.id for part in frontier}, Reached(list(orphaned)), dict[int, Part]()
    secrets = [(part, part.text) for part in frontier if parts.is_message(part) and part.role != "tool"]
    while frontier:
        by_id = {part.id: part for part in (*frontier, *derived.summaries_of(tx, frontier))}
        links = [link for link in derived.links_from(tx, list(by_id)) if link.part_id not in settled]
        citing |= {part.id: part for part in parts.with_ids(tx, list({link.part_id for link in links}))}
        cited = [(citing[link.part_id], _cited_text(by_id[link.from_part_id], link)) for link in links]
        showing = {
            answer.id: answer
            for answer, text in cited
            if not text or is_quoted(answer.role, answer.metadata) or shows(_words_of(answer), text)
        }
        secrets += cited + _shown_beside(tx, frontier, settled)
        frontier = list((showing | _repeating(tx, secrets, settled)).values())
        settled |= {part.id for part in frontier}
        found.repeating += frontier
        secrets = []
    found.only_citing = [part for part in citing.values() if part.id not in settled]
    return found


def withdraw(tx: Transaction, gone: Sequence[Part]) -> list[Part]:
    """For an undo: keep what repeats these parts from every model. Returns the summaries that must go with them."""
    repeating = reached(tx, gone).repeating
    for part in repeating:
        parts.update(tx, replace(part, withheld=True))
    derived.leave_recall(tx, [part.id for part in repeating])
    note_sessions(tx, [*gone, *repeating])
    return derived.summaries_of(tx, repeating)


def note_sessions(tx: Transaction, changed: Iterable[Part]) -> None:
    """Tell the turns that are under way in these messages' sessions not to store their answers."""
    for source in {part.source for part in changed if part.source.kind == "message"}:
        erasures.note(tx, "some", source.scope, source.name)


def redacted(part: Part) -> Part:
    """An answer, a tool call or a tool's result, with nothing left of what it said."""
    payload = {key: value for key, value in part.payload.items() if key not in {"content", *parts.CITING}}
    if "tool_calls" in payload:
        payload["tool_calls"] = [call | {"arguments": "{}"} for call in payload["tool_calls"]]
    is_answer = part.role == "assistant" and "tool_calls" not in payload  # Its item may name what it cited.
    metadata = {key: value for key, value in part.metadata.items() if key not in (MODEL_STATE, is_answer and ITEM)}
    return replace(part, text=REDACTED, payload=payload, metadata=metadata)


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
    """The versions of facts that these superseded, as they would be without them."""
    new_ids, displaced = {fact.id for fact in newcomers}, {}
    for new in newcomers:
        held = [v for v in parts.of_source(tx, new.source) if v.superseded_at == new.time and v.id not in new_ids]
        if held:
            old = max(held, key=lambda version: (version.time, version.position))
            displaced[old.id] = replace(old, superseded_at=new.superseded_at)
    return list(displaced.values())


def _cited_text(part: Part, link: derived.Link) -> str:
    """Empty if the cited words have been edited away, so that nothing can be said of the answer."""
    return part.text[link.start : link.stop] if part.source.kind == "document" else part.text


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
        for link in derived.links_from(tx, list(positions)):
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
