"""A transcript in the ledger: written through, and searchable at once."""

import uuid
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from memory_rag.errors import NotFoundError
from memory_rag.messages import Message, Summary, is_quoted, message_from_json, message_to_json, rests_on, unseen
from memory_rag.people import reach, recognition
from memory_rag.people.statements import Scorer
from memory_rag.store import scopes
from memory_rag.store.ledger import derived, erasures, parts, tombstones
from memory_rag.store.ledger.parts import SUMMARY_POSITION, UNRECALLED, Part, Source
from memory_rag.store.ledger.transactions import Transaction
from memory_rag.store.store import Store
from memory_rag.store.writer import Write, Writer
from memory_rag.text.chunking import Passage
from memory_rag.text.layout import MAX_TITLE_CHARS, Document, shortened

_IN_COLUMNS = ("role", "name", "id", "turn", "metadata")
_OPENING = 5  # Messages among which to look for the first question.


class DurableTranscript:
    def __init__(
        self, writer: Writer, session: str, scope: str, scorer: Scorer | None = None, *, for_model: bool = False
    ) -> None:
        self._writer, self._ledger, self._session = writer, writer.store.ledger, session
        self._scope, self._scorer, self._for_model = scope, scorer, for_model

    def for_model(self) -> "DurableTranscript":
        return DurableTranscript(self._writer, self._session, self._scope, self._scorer, for_model=True)

    def mark(self) -> int:
        with self._ledger.read() as tx:
            return tx.seq

    def append(
        self, messages: Sequence[Message], *, skip_known: bool = False, recall: bool = True, since: int | None = None
    ) -> list[Message]:
        stored = self._append(messages, skip_known, recall, since)
        if self._scorer and recall and any(message.role == "user" for message in stored):
            self._scorer.after_write(self._scope)
        return stored

    def _append(self, messages: Sequence[Message], skip_known: bool, recall: bool, since: int | None) -> list[Message]:
        cuts = self._cuts(messages, recall)
        with self._writer.writing(self._scope, [passage for cut in cuts.values() for passage in cut]) as write:
            source = self._source(write.tx)
            if skip_known:
                messages = unseen(messages, self._lookalikes(write.tx, source, messages) if source else [])
            if since is None or not erasures.any_since(write.tx, since):
                return self._insert(write, messages, cuts, recall)
            forgotten = erasures.since(write.tx, since, self._scope, self._session)
            sources = (citation for message in messages for citation in rests_on(message))
            spoilt = any(
                derived.cited(write.tx, derived.scopes_of(one, self._scope), one, for_user=False)[0] == "gone"
                for one in sources
            )
            return self._insert(write, [] if forgotten == "all" else messages, cuts, recall, bool(forgotten or spoilt))

    def replace(self, messages: Sequence[Message], summary: Summary | None = None, *, recall: bool = True) -> None:
        cuts = self._cuts(messages, recall)
        summary_cut = self._writer.cut(Document(summary.text)) if summary and recall else []
        coming = [*summary_cut, *(passage for cut in cuts.values() for passage in cut)]
        with self._writer.writing(self._scope, coming) as write:
            if source := self._source(write.tx):
                old = parts.of_source(write.tx, source)
                derived.remove(write.tx, [*old, *reach.withdraw(write.tx, old)], keep=source)  # Positions go on.
                parts.set_recalled(write.tx, source, recall)
            erasures.note(write.tx, "all", self._scope, self._session)
            stored = self._insert(write, messages, cuts, recall)
            if summary and 0 < summary.through <= len(stored):
                covered = replace(summary, through=stored[summary.through - 1].position or 0)
                self._put_summary(write, covered, None, summary_cut)

    def count(self) -> int:
        with self._ledger.read() as tx:
            source = self._source(tx)
            return parts.message_count(tx, source) if source else 0

    def page(
        self,
        *,
        after: int | None = None,
        before: int | None = None,
        limit: int | None = None,
        newest: bool = False,
    ) -> list[Message]:
        with self._ledger.read() as tx:
            source = self._source(tx)
            if source is None:
                return []
            start = max(after or 0, SUMMARY_POSITION)
            found = parts.of_source(
                tx, source, after=start, before=before, limit=limit, newest=newest, withheld=not self._for_model
            )
        return [as_message(part) for part in found]

    def delete_turn(self, turn: str) -> int:
        """The facts that the turn stated go too, and those that they had superseded hold again."""
        with self._ledger.read() as tx:
            earlier = reach.displaced_by(tx, self._turn_with_facts(tx, turn)[1])
        cuts = {fact.id: self._writer.cut(Document(fact.text)) for fact in earlier}
        with self._writer.writing(self._scope, [passage for cut in cuts.values() for passage in cut]) as write:
            said, stated = self._turn_with_facts(write.tx, turn)
            earlier = [fact for fact in reach.displaced_by(write.tx, stated) if fact.id in cuts]
            doomed = [*said, *stated]
            removed = derived.remove(
                write.tx, [*doomed, *reach.withdraw(write.tx, doomed)], keep=self._source(write.tx)
            )
            for fact in earlier:
                parts.update(write.tx, fact)
                write.index_fact(fact, cuts[fact.id])
            return removed.messages

    def was_recalled(self) -> bool:
        """False if the conversation was last written with `recall=False`."""
        with self._ledger.read() as tx:
            source = self._source(tx)
            return source is None or parts.is_recalled(tx, source)

    def summary(self) -> Summary | None:
        with self._ledger.read() as tx:
            return _as_summary(self._summary_part(tx))

    def save_summary(self, summary: Summary, *, previous: Summary | None, since: int, recall: bool = True) -> bool:
        cut = self._writer.cut(Document(summary.text)) if recall else []
        with self._writer.writing(self._scope, cut) as write:
            old = self._summary_part(write.tx)
            current = _as_summary(old) == previous and not erasures.since(write.tx, since, self._scope, self._session)
            return current and self._put_summary(write, summary, old, cut)

    def forgotten_in(self, history: Sequence[Message]) -> list[str]:
        with self._ledger.read() as tx:
            return recognition.in_history(tx, self._scope, history)

    def without_forgotten(self, messages: Sequence[Message]) -> list[Message]:
        source = Source(0, self._scope, "message", self._session)
        with self._ledger.read() as tx:
            if not tombstones.exist(tx, self._scope):
                return list(messages)
            return [one for one in messages if not recognition.is_forgotten(tx, as_part(source, 0, 1, one))]

    def _source(self, tx: Transaction) -> Source | None:
        return parts.find_source(tx, self._scope, "message", self._session)

    def _turn_with_facts(self, tx: Transaction, turn: str) -> tuple[list[Part], list[Part]]:
        source = self._source(tx)
        said = parts.of_turn(tx, source, turn) if source else []
        return said, reach.facts_from(tx, self._scope, self._session, said)

    def _summary_part(self, tx: Transaction) -> Part | None:
        source = self._source(tx)
        return parts.at_position(tx, source, SUMMARY_POSITION) if source else None

    def _cuts(self, messages: Sequence[Message], recall: bool) -> dict[str | None, list[Passage]]:
        """The passages of each message that may be recalled. Tool traffic and system text never are."""
        spoken = (m for m in messages if recall and m.role in ("user", "assistant") and not m.tool_calls)
        spoken = (m for m in spoken if not is_quoted(m.role, m.metadata))
        return {message.id: self._writer.cut(Document(message.text), time=message.time) for message in spoken}

    def _lookalikes(self, tx: Transaction, source: Source, messages: Sequence[Message]) -> list[Message]:
        by_time = parts.at_times(tx, source, list({message.time for message in messages if message.time}))
        by_id = parts.with_uids(tx, self._scope, "message", [message.id for message in messages if message.id])
        found = {part.id: part for part in (*by_time, *by_id) if part.source == source and parts.is_message(part)}
        return [as_message(part) for part in found.values()]

    def _insert(
        self,
        write: Write,
        messages: Sequence[Message],
        cuts: dict[str | None, list[Passage]],
        recall: bool,
        redact: bool = False,
    ) -> list[Message]:
        """With `redact`, only the user's words are kept."""
        if not messages:
            return []
        tx = write.tx
        source = parts.make_source(tx, self._scope, "message", self._session)
        first = parts.last_position(tx, source) + 1
        new = [as_part(source, tx.number(), position, message) for position, message in enumerate(messages, first)]
        new = new if recall else [replace(part, payload=part.payload | {UNRECALLED: True}) for part in new]
        new = [reach.redacted(part) if redact and part.role != "user" else part for part in new]
        parts.insert(tx, new)
        tombstones.remove(tx, self._scope, [recognition.text_key(part.text) for part in new])  # It has been said anew.
        parts.set_recalled(tx, source, recall)
        stored = [as_message(part) for part in new]
        intact = [
            part for part, message in zip(new, stored, strict=True) if not derived.tie(tx, part, rests_on(message))
        ]
        recalled = [part for part in intact if not redact or part.role == "user"]
        write.add_passages([(part.id, passage) for part in recalled for passage in cuts.get(part.uid, ())])
        return stored

    def _put_summary(self, write: Write, summary: Summary, old: Part | None, cut: list[Passage]) -> bool:
        source = self._source(write.tx)
        last = parts.at_position(write.tx, source, summary.through) if source else None
        if last is None or not parts.is_message(last):
            return False
        part = Part(
            source=last.source,
            id=old.id if old else write.tx.number(),
            position=SUMMARY_POSITION,
            uid=old.uid if old else uuid.uuid4().hex,
            role="summary",
            text=summary.text,
            time=last.time,
            payload={"through": summary.through},
        )
        if old:
            parts.update(write.tx, part)
            derived.follow_edit(write.tx, old, part.text)
        else:
            parts.insert(write.tx, [part])
        covered = parts.of_source(write.tx, last.source, before=summary.through + 1) if cut else []
        cut = [] if any(UNRECALLED in one.payload for one in covered) else cut
        write.set_passages(part, [replace(one, location=replace(one.location, time=last.time)) for one in cut])
        return True


def find_message(store: Store, user: str | None, id: str) -> Message | None:
    """The message with this id, in any of the user's sessions."""
    with store.ledger.read() as tx:
        found = parts.with_uids(tx, scopes.personal(user), "message", [id])
    return next(map(as_message, filter(parts.is_message, found)), None)


def title_of(store: Store, user: str | None, session: str) -> str | None:
    with store.ledger.read() as tx:
        source = parts.find_source(tx, scopes.personal(user), "message", session)
        return source and _title(tx, source)


def titles_of(store: Store, some: Iterable[Part]) -> dict[Source, str | None]:
    """The titles of the conversations that these parts are in."""
    with store.ledger.read() as tx:
        return {source: _title(tx, source) for source in {part.source for part in some} if source.kind == "message"}


def _title(tx: Transaction, source: Source) -> str | None:
    """The title that was given to a conversation, or else the start of its first question."""
    opening = (part.text for part in parts.of_source(tx, source, limit=_OPENING) if part.role == "user")
    return parts.title(tx, source) or shortened(next(opening, ""), MAX_TITLE_CHARS) or None


def set_title(store: Store, user: str | None, session: str, title: str | None) -> None:
    with store.ledger.write() as tx:
        if (source := parts.find_source(tx, scopes.personal(user), "message", session)) is None:
            raise NotFoundError(f"There is no session named {session!r}.")
        parts.set_title(tx, source, title)


def add_metadata(store: Store, user: str | None, id: str, metadata: dict[str, Any]) -> None:
    with store.ledger.write() as tx:
        for part in parts.with_uids(tx, scopes.personal(user), "message", [id]):
            parts.update(tx, replace(part, metadata=part.metadata | metadata))


def as_part(source: Source, number: int, position: int, message: Message) -> Part:
    stored = (*_IN_COLUMNS, "content") if isinstance(message.content, str) else _IN_COLUMNS
    return Part(
        source=source,
        id=number,
        position=position,
        uid=message.id,
        role=message.role,
        speaker=message.name,
        turn=message.turn,
        text=message.text,
        time=message.time or datetime.now(UTC),
        metadata=message.metadata,
        withheld=is_quoted(message.role, message.metadata),
        payload={key: value for key, value in message_to_json(message).items() if key not in stored},
    )


def as_message(part: Part) -> Message:
    columns = dict(zip(_IN_COLUMNS, (part.role, part.speaker, part.uid, part.turn, part.metadata), strict=True))
    return message_from_json({"content": part.text, **columns, **part.payload}, part.position)


def _as_summary(part: Part | None) -> Summary | None:
    return None if part is None else Summary(text=part.text, through=part.payload["through"])
