"""Forgetting: deleting what a selection matches, and taking its words out of everything that stays."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from memory_rag.checks import MAX_NAME_CHARS
from memory_rag.language.phrases import phrase_finder, statement_pattern
from memory_rag.language.sentences import sentence_spans
from memory_rag.language.words import content_terms, split
from memory_rag.messages import ITEM, MODEL_STATE, is_quoted
from memory_rag.people import reach, recognition
from memory_rag.people.facts import origins_of, origins_to_json
from memory_rag.people.selection import Selection, Stated, orphaned, selected, stating
from memory_rag.people.sessions import as_message
from memory_rag.records import Forgotten, Origin, content_hash
from memory_rag.retrieval import cases
from memory_rag.store.ledger import derived, erasures, orphans, parts, passages, tombstones
from memory_rag.store.ledger.parts import Part
from memory_rag.store.ledger.transactions import Transaction
from memory_rag.store.writer import Write, Writer
from memory_rag.text.layout import Document

REMOVED = "[removed]"
"""Stands where forgotten words were cut out of a user's message or a conversation's title."""


class _RollBack(Exception):  # noqa: N818  (it is no error)
    pass


@dataclass(frozen=True)
class Changes:
    """All that one forgetting does."""

    deleted: list[Part]
    edited: list[int]
    """The ids of the parts that lose words or a citation, or that models are no longer shown."""
    titles: list[str]
    """The names and titles of conversations that lose words, as they were."""
    questions: int
    """How many saved questions go."""

    def seal(self) -> str:
        """Equal only if the same things are deleted and edited."""
        deleted = sorted({(part.id, content_hash(part.text)) for part in self.deleted})
        return content_hash(repr((deleted, self.edited, self.titles, self.questions)))


def preview(writer: Writer, selection: Selection) -> tuple[Forgotten, Changes, list[tuple[Part, str]]]:
    """What `forget` would count and do, and each part that it would edit, with the text that it would then have."""
    with suppress(_RollBack), writer.store.ledger.write() as tx:
        counts, changes = forget(tx, writer, selection)
        after = parts.texts(tx, changes.edited)
        raise _RollBack
    with writer.store.ledger.read() as tx:
        return counts, changes, [(part, after[part.id]) for part in parts.with_ids(tx, list(after))]


def forget(
    tx: Transaction, writer: Writer, selection: Selection, request: Origin | None = None
) -> tuple[Forgotten, Changes]:
    """`request` is a message that asked to forget a fact."""
    scope, said = selection.scope, stating(tx, selection)
    deleted = selected(tx, selection, said)
    job = _Edits(tx, writer, deleted)
    whole = selection.has_only("session")
    erasures.note(tx, "all" if whole else "some", scope, selection.session if whole else None)
    cut_out = job.unsay(scope, request) if selection.fact or selection.containing else []
    cut_out += job.cut_statement(said)
    reached = reach.reached(tx, [*deleted, *cut_out], orphaned(tx, selection, deleted))
    recognition.record(tx, [*deleted, *job.originals.values(), *reached.repeating])
    reach.note_sessions(tx, [*deleted, *cut_out, *reached.repeating])
    # With words cut out, a quotation would pass for what was answered.
    job.redact([*reached.repeating, *(part for part in cut_out if is_quoted(part.role, part.metadata))])
    job.undo_coming_changes()
    doomed = [*deleted, *derived.summaries_of(tx, [*deleted, *cut_out, *reached.repeating])]
    counts = derived.remove(tx, doomed)
    titles = job.drop_titles(selection)
    job.drop_dead_citations([part.id for part in reached.only_citing])
    renamed = (
        job.take_out(scope, selection) if selection.containing and selection.has_only("containing", "session") else {}
    )
    job.update_origins(scope, renamed)
    emptied = {
        part.source for part in deleted if parts.is_message(part) and not parts.find_source(tx, *part.source[1:])
    }
    changes = Changes(
        list({part.id: part for part in doomed}.values()), sorted(job.changed), [*renamed, *titles], job.questions
    )
    changed = len(changes.edited) + len(changes.titles) + changes.questions
    return Forgotten(**vars(replace(counts, sessions=len(emptied))), changed=changed), changes


class _Edits:
    """The changes to the parts that stay."""

    def __init__(self, tx: Transaction, writer: Writer, deleted: Sequence[Part]) -> None:
        self._tx, self._writer, self._deleted = tx, writer, {part.id: part for part in deleted}
        self.changed: set[int] = set()
        self.originals: dict[int, Part] = {}
        self.questions = 0
        # Deleting a part takes the answers that rest on it out of recall.
        self._leave_recall(derived.answers_from(tx, list(self._deleted)))

    def unsay(self, scope: str, request: Origin | None) -> list[Part]:
        """Cut the deleted facts out of the messages that stated them. Returns those, with only the cut text."""
        tx, stated = self._tx, dict[Origin, list[str]]()
        for fact in (part for part in self._deleted.values() if part.source.kind == "fact"):
            for origin in filter(None, [*origins_of(fact), request]):
                stated.setdefault(origin, []).append(fact.text)
        cut_out, owner = [], content_terms(f"user {scope}")
        for origin, facts in stated.items():
            for part in parts.with_uids(tx, scope, "message", [origin.message]):
                if part.source.name == origin.session and part.id not in self._deleted:
                    cut = self._cut(part, _stating(part, [content_terms(fact) - owner for fact in facts]))
                    own_words = (word for word in split(" ".join(facts)) if not content_terms(word) <= owner)
                    cut_out.append(replace(part, text=" ".join([cut, *own_words])))
                    # A reply may give the fact away in other words.
                    replies = parts.of_turn(tx, part.source, part.turn or "")
                    self._withhold([one for one in replies if one.role != "user" and one.position > part.position])
        return cut_out

    def cut_statement(self, said: Stated) -> list[Part]:
        """Cut a statement out of every message that makes it. Returns those, with only the cut text."""
        return [replace(part, text=self._cut(part, spans)) for part, spans in said if part.id not in self._deleted]

    def undo_coming_changes(self) -> None:
        """A fact that a deleted version was going to replace holds on."""
        now, facts = datetime.now(UTC), (part for part in self._deleted.values() if part.source.kind == "fact")
        for fact in reach.displaced_by(self._tx, [fact for fact in facts if fact.time > now]):
            if fact.id not in self._deleted:
                self._update(fact)
                (write := Write(self._tx, fact.source.scope)).index_fact(fact, write.passages_of(fact))

    def redact(self, answers: Sequence[Part]) -> None:
        for answer in answers:
            self._update(reach.redacted(answer))
        self._leave_recall([answer.id for answer in answers])
        orphans.drop(self._tx, [answer.id for answer in answers])

    def drop_dead_citations(self, answers: Sequence[int]) -> None:
        """A citation names its source and heading. Reasoning goes too, since it may hold the text in any form."""
        tx = self._tx
        for part in parts.with_ids(tx, answers):
            message, payload = as_message(part), dict(part.payload)
            for key in payload.keys() & parts.CITING:
                scopes = (derived.scopes_of(one, part.source.scope) for one in getattr(message, key))
                standings = (derived.cited(tx, *pair)[0] for pair in zip(scopes, getattr(message, key), strict=True))
                payload[key] = [one for one, it in zip(payload[key], standings, strict=True) if it == "intact"]
            metadata = {key: value for key, value in part.metadata.items() if key != MODEL_STATE}
            self._update(replace(part, payload=payload, metadata=metadata))

    def drop_titles(self, selection: Selection) -> list[str]:
        """Drop the given titles that hold the phrase or the statement. Returns them."""
        if not (selection.containing or selection.statement) or selection.message or selection.fact or selection.source:
            return []
        holds = (
            phrase_finder(selection.containing)
            if selection.containing
            else statement_pattern(selection.statement or "").search
        )
        sources = parts.sources(self._tx, selection.scope, "message")
        titled = ((one, parts.title(self._tx, one)) for one in sources if selection.session in (None, one.name))
        dropped = {source: title for source, title in titled if title and holds(title)}
        for source in dropped:
            parts.set_title(self._tx, source, None)
        tombstones.add(self._tx, selection.scope, map(recognition.title_key, dropped.values()))
        return list(dropped.values())

    def take_out(self, scope: str, selection: Selection) -> dict[str, str]:
        """Take a phrase out of titles, speakers' names and saved questions. Returns the new titles by the old."""
        tx, holds, renamed = self._tx, phrase_finder(selection.containing or ""), {}
        sources = parts.sources(tx, scope, "message")
        for source in (one for one in sources if selection.session in (None, one.name) and holds(one.name)):
            name = _without(source.name, holds)
            taken = parts.find_source(tx, scope, "message", name)
            renamed[source.name] = f"{name[:500]} ({content_hash(str(source.id))[:8]})" if taken else name
            parts.rename_source(tx, source, renamed[source.name])
        tombstones.add(tx, scope, map(recognition.session_key, renamed))
        for source in sources:
            for part in parts.of_source(tx, source):
                named = selection.session in (None, source.name) and holds(part.speaker or "")
                cited = {key: _renamed(part.payload[key], renamed, holds) for key in part.payload.keys() & parts.CITING}
                edited = replace(part, speaker=None if named else part.speaker, payload=part.payload | cited)
                if edited != part:
                    self._update(edited)
        self.questions = 0 if selection.session else cases.remove(Write(tx, scope), holds)
        return renamed

    def update_origins(self, scope: str, renamed: dict[str, str]) -> None:
        """A fact that stays must not name a message that has gone, or a conversation by its old title."""
        gone = {(part.source.name, part.uid) for part in self._deleted.values() if parts.is_message(part)}
        for fact in parts.facts(self._tx, scope) if gone or renamed else ():
            old = origins_of(fact)
            new = [
                replace(one, session=renamed.get(one.session, one.session))
                for one in old
                if tuple(vars(one).values()) not in gone
            ]
            if new != old:
                payload = {key: value for key, value in fact.payload.items() if key not in ("origin", "also_from")}
                self._update(replace(fact, payload=payload | origins_to_json(new)))

    def _cut(self, part: Part, spans: Sequence[tuple[int, int]]) -> str:
        """Returns the text that was cut out."""
        self.originals.setdefault(part.id, part)
        text, write = part.text, Write(self._tx, part.source.scope)
        for start, stop in reversed(spans):
            text = text[:start] + REMOVED + text[stop:]
        is_left = bool(text.replace(REMOVED, "").strip())
        recalled = is_left and bool(write.passages_of(part))
        payload = {key: value for key, value in part.payload.items() if key != "content"}
        if is_left and isinstance(content := part.payload.get("content"), list):
            payload["content"] = [text, *(one for one in content if not isinstance(one, str))]
        metadata = {key: value for key, value in part.metadata.items() if key not in (ITEM, MODEL_STATE)}
        self._update(
            replace(part, text=text, payload=payload, metadata=metadata, withheld=part.withheld or not is_left)
        )
        self._leave_recall(derived.answers_from(self._tx, [part.id]))
        write.set_passages(part, self._writer.cut(Document(text), time=part.time) if recalled else [])
        return " ".join(part.text[start:stop] for start, stop in spans)

    def _withhold(self, some: Sequence[Part]) -> None:
        for part in some:
            self._update(replace(part, withheld=True))
        self._leave_recall([part.id for part in some])

    def _leave_recall(self, part_ids: Sequence[int]) -> None:
        reached = [*part_ids, *derived.answers_from(self._tx, part_ids)]
        self.changed |= {one for one in reached if one not in self._deleted and passages.of_parts(self._tx, [one])}
        derived.leave_recall(self._tx, part_ids)

    def _update(self, part: Part) -> None:
        if part.id not in self._deleted:
            parts.update(self._tx, part)
            self.changed.add(part.id)


def _stating(message: Part, facts: Sequence[set[str]]) -> list[tuple[int, int]]:
    """The sentences that share a word with the facts. If a fact is mostly in other words, it is the whole message."""
    said = content_terms(message.text)
    if isinstance(message.payload.get("content"), dict) or any(
        2 * len(terms & said) < max(len(terms), 1) for terms in facts
    ):
        return [(0, len(message.text))]
    wanted = set().union(*facts)
    return [
        (start, stop)
        for start, stop in sentence_spans(message.text)
        if content_terms(message.text[start:stop]) & wanted
    ]


def _without(title: str, holds: Callable[[str], bool]) -> str:
    """The title with each shortest run of words that holds the phrase replaced."""
    pieces = re.split(r"(?<=\W)|(?=\W)", title)
    while holds("".join(pieces)):
        end = next(at for at in range(len(pieces) + 1) if holds("".join(pieces[:at])))
        start = next(at for at in range(end, -1, -1) if holds("".join(pieces[at:end])))
        pieces[start:end] = ["\0"]
    return "".join(pieces).replace("\0", REMOVED)[:MAX_NAME_CHARS]


def _renamed(
    cited: list[dict[str, Any]], renamed: dict[str, str], holds: Callable[[str], bool]
) -> list[dict[str, Any]]:
    """Stored citations with the conversations' new titles, less those of deleted things whose name holds the phrase."""
    cited = [
        one | {"source": renamed.get(one["source"], one["source"])} if one["kind"] == "message" else one
        for one in cited
    ]
    return [one for one in cited if one["kind"] == "document" or not holds(one["source"])]
