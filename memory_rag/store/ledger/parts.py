"""Sources and their parts.

A document has one part, a conversation one for each message and one for its summary, a fact one for each version.
"""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from memory_rag.records import Counts, Kind
from memory_rag.store.ledger import originals, orphans, passages, pieces
from memory_rag.store.ledger.transactions import Row, Transaction

CITING = frozenset({"citations", "draws_on"})
"""The keys of a message's payload that name the passages behind it."""

UNRECALLED = "unrecalled"
"""The key in the payload of a message that was stored with `remember_exchange=False`."""

SUMMARY_POSITION = 0
"""The position of a conversation's summary. Messages count from 1."""

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_FIELDS = (
    "position, uid, role, speaker, turn, time, superseded_at, digest, metadata, payload, text, "
    "withheld, learned, expires"
)
_FACTS = "s.scope = ? AND s.kind = 'fact'"
_SELECT = (
    f"SELECT s.id, s.scope, s.kind, s.name, p.id, p.{_FIELDS.replace(', ', ', p.')} "
    "FROM parts p JOIN sources s ON s.id = p.source_id"
)


class Source(NamedTuple):
    id: int
    scope: str
    kind: Kind
    name: str


@dataclass(frozen=True, kw_only=True)
class Part:
    source: Source
    id: int
    position: int
    text: str
    time: datetime
    uid: str | None = None
    role: str | None = None
    speaker: str | None = None
    turn: str | None = None
    superseded_at: datetime | None = None
    digest: str | None = None
    """A hash of a fact's text, to detect that it is stated again."""
    metadata: dict[str, Any] = field(default_factory=dict)
    payload: dict[str, Any] = field(default_factory=dict)
    """The fields that are specific to this kind of part."""
    withheld: bool = False
    """A message that holds something forgotten, or quotations. It stays in its transcript, and no model is shown it."""
    learned: bool = False
    """A message that a model has read for facts."""
    expires: datetime | None = None

    def ended(self, now: datetime) -> datetime | None:
        """When a fact was superseded, or expired if it has by `now`."""
        ends = [self.superseded_at, self.expires if self.expires and self.expires <= now else None]
        return min(filter(None, ends), default=None)

    def is_replaced(self) -> bool:
        """Whether another version of a fact has taken its place, or will before it ever holds."""
        return self.superseded_at is not None and self.superseded_at <= max(self.time, datetime.now(UTC))


class Tally:
    """Counts parts by what they are to a user."""

    def __init__(self) -> None:
        self._kinds: Counter[str] = Counter()
        self._sessions: set[int] = set()

    def add(self, counted: Iterable[Part]) -> None:
        for part in counted:
            self._kinds["summary" if part.role == "summary" else part.source.kind] += 1
            if is_message(part):
                self._sessions.add(part.source.id)

    def counts(self) -> Counts:
        kinds = self._kinds
        return Counts(
            documents=kinds["document"],
            sessions=len(self._sessions),
            messages=kinds["message"],
            summaries=kinds["summary"],
            facts=kinds["fact"],
        )


def micros(time: datetime) -> int:
    return (time - _EPOCH) // timedelta(microseconds=1)


def moment(count: int) -> datetime:
    return _EPOCH + timedelta(microseconds=count)


def find_source(tx: Transaction, scope: str, kind: Kind, name: str) -> Source | None:
    found = tx.value("SELECT id FROM sources WHERE scope = ? AND kind = ? AND name = ?", scope, kind, name)
    return None if found is None else Source(found, scope, kind, name)


def make_source(tx: Transaction, scope: str, kind: Kind, name: str) -> Source:
    """The source of this name, made if it is missing."""
    source = find_source(tx, scope, kind, name)
    if source is None:
        source = Source(tx.number(), scope, kind, name)
        tx.run("INSERT INTO sources (id, scope, kind, name) VALUES (?, ?, ?, ?)", *source)
    return source


def rename_source(tx: Transaction, source: Source, name: str) -> Source:
    tx.run("UPDATE sources SET name = ? WHERE id = ?", name, source.id)
    return source._replace(name=name)


def sources(
    tx: Transaction, scope: str | None = None, kind: Kind | None = None, *, prefix: bool = False
) -> list[Source]:
    """Sources, oldest first. With `prefix`, those of every scope whose name starts with `scope`."""
    scope_column = f"substr(scope, 1, {len(scope or '')})" if prefix else "scope"
    given = {column: value for column, value in {scope_column: scope, "kind": kind}.items() if value}
    condition = " AND ".join(f"{column} = ?" for column in given) or "1 = 1"
    rows = tx.rows(f"SELECT id, scope, kind, name FROM sources WHERE {condition} ORDER BY id", *given.values())
    return [Source(*row) for row in rows]


def sessions(tx: Transaction, scope: str) -> list[str]:
    """The names of conversations that hold messages, the most recently spoken first."""
    rows = tx.rows(
        "SELECT s.name FROM sources s JOIN parts p ON p.source_id = s.id "
        "AND p.position = (SELECT max(position) FROM parts WHERE source_id = s.id) "
        "WHERE s.scope = ? AND s.kind = 'message' ORDER BY p.time DESC, p.id DESC",
        scope,
    )
    return [name for (name,) in rows]


def totals(tx: Transaction) -> dict[str, int]:
    """How many documents, sessions, messages and current facts there are."""
    now = micros(datetime.now(UTC))
    queries = {
        "documents": "SELECT count(*) FROM sources WHERE kind = 'document'",
        "sessions": "SELECT count(*) FROM sources WHERE messages > 0",
        "messages": "SELECT coalesce(sum(messages), 0) FROM sources",
        "facts": f"SELECT count(*) FROM parts WHERE digest IS NOT NULL AND time <= {now} "
        f"AND (superseded_at IS NULL OR superseded_at > {now}) AND (expires IS NULL OR expires > {now})",
    }
    return {name: int(tx.value(query)) for name, query in queries.items()}


def message_count(tx: Transaction, source: Source) -> int:
    return int(tx.value("SELECT messages FROM sources WHERE id = ?", source.id))


def last_position(tx: Transaction, source: Source) -> int:
    """The highest position ever used in the source."""
    return int(tx.value("SELECT last_position FROM sources WHERE id = ?", source.id))


def is_recalled(tx: Transaction, source: Source) -> bool:
    """False for a conversation that was last written with `remember_exchange=False`."""
    return bool(tx.value("SELECT recalled FROM sources WHERE id = ?", source.id))


def set_recalled(tx: Transaction, source: Source, recalled: bool) -> None:
    tx.run("UPDATE sources SET recalled = ? WHERE id = ? AND recalled <> ?", int(recalled), source.id, int(recalled))


def title(tx: Transaction, source: Source) -> str | None:
    """What a person has called a conversation. Its name stays, since programs know it by that."""
    found: str | None = tx.value("SELECT title FROM sources WHERE id = ?", source.id)
    return found


def set_title(tx: Transaction, source: Source, title: str | None) -> None:
    tx.run("UPDATE sources SET title = ? WHERE id = ?", title, source.id)


def skip_to(tx: Transaction, source: Source, position: int) -> None:
    tx.run("UPDATE sources SET last_position = ? WHERE id = ? AND last_position < ?", position, source.id, position)


def insert(tx: Transaction, parts: Sequence[Part]) -> None:
    """Add parts of one source."""
    if parts:
        tx.many(
            f"INSERT INTO parts (id, source_id, {_FIELDS}) VALUES ({','.join('?' * 16)})",
            ((part.id, part.source.id, *_values(part)) for part in parts),
        )
        source = parts[0].source
        tx.run("UPDATE sources SET messages = messages + ? WHERE id = ?", sum(map(is_message, parts)), source.id)
        skip_to(tx, source, max(part.position for part in parts))


def update(tx: Transaction, part: Part) -> None:
    tx.run(f"UPDATE parts SET {_FIELDS.replace(',', ' = ?,')} = ? WHERE id = ?", *_values(part), part.id)


def delete(tx: Transaction, parts: Sequence[Part]) -> None:
    """Remove parts with their passages and links."""
    ids = [(part.id,) for part in parts]
    passages.remove(tx, passages.of_parts(tx, [part.id for part in parts]))
    documents = [part.id for part in parts if part.source.kind == "document"]
    pieces.delete(tx, pieces.of_parts(tx, documents))
    originals.drop(tx, documents)
    orphans.drop(tx, [part.id for part in parts])
    tx.many("DELETE FROM derived WHERE part_id = ?", ids)
    tx.many("DELETE FROM derived WHERE from_part_id = ?", ids)
    tx.many("DELETE FROM parts WHERE id = ?", ids)
    tx.many("UPDATE sources SET messages = messages - 1 WHERE id = ?", ((p.source.id,) for p in parts if is_message(p)))


def drop_if_empty(tx: Transaction, source: Source) -> bool:
    empty = tx.value("SELECT 1 FROM parts WHERE source_id = ? LIMIT 1", source.id) is None
    if empty:
        tx.run("DELETE FROM sources WHERE id = ?", source.id)
    return empty


def is_message(part: Part) -> bool:
    return part.source.kind == "message" and part.position != SUMMARY_POSITION


def of_source(
    tx: Transaction,
    source: Source,
    *,
    after: int = -1,
    before: int | None = None,
    limit: int | None = None,
    newest: bool = False,
    withheld: bool = True,
) -> list[Part]:
    """Parts strictly between two positions, in order: the first `limit`, or the last if `newest`."""
    end = 2**62
    found = _select(
        tx,
        "p.source_id = ? AND p.withheld <= ? AND p.position > ? AND p.position < ? "
        f"ORDER BY p.position {'DESC' if newest else ''} LIMIT ?",
        source.id,
        int(withheld),
        min(after, end),
        end if before is None else min(before, end),
        end if limit is None else min(limit, end),
    )
    return found[::-1] if newest else found


def at_position(tx: Transaction, source: Source, position: int) -> Part | None:
    return next(iter(_select(tx, "p.source_id = ? AND p.position = ?", source.id, position)), None)


def document(tx: Transaction, scope: str, name: str) -> Part | None:
    source = find_source(tx, scope, "document", name)
    return source and at_position(tx, source, 1)


def document_id(tx: Transaction, scope: str, name: str) -> int | None:
    """The id of a document's one part, with no reading of its text."""
    source = find_source(tx, scope, "document", name)
    return source and tx.value("SELECT id FROM parts WHERE source_id = ?", source.id)


def time_and_length(tx: Transaction, part_id: int) -> tuple[datetime, int]:
    ((time, length),) = tx.rows("SELECT time, length(text) FROM parts WHERE id = ?", part_id)
    return moment(time), length or pieces.length(tx, part_id)


def names(tx: Transaction, source_ids: Sequence[int]) -> dict[int, str]:
    return dict(tx.among("SELECT id, name FROM sources WHERE id IN ({})", source_ids))


def scopes(tx: Transaction) -> list[str]:
    """The scopes that are not empty."""
    rows = tx.rows("SELECT DISTINCT scope FROM sources s WHERE EXISTS (SELECT 1 FROM parts WHERE source_id = s.id)")
    return sorted(scope for (scope,) in rows)


def of_turn(tx: Transaction, source: Source, turn: str) -> list[Part]:
    return _select(tx, "p.source_id = ? AND p.turn = ? ORDER BY p.position", source.id, turn)


def at_times(tx: Transaction, source: Source, times: Sequence[datetime]) -> list[Part]:
    rows = tx.among(_SELECT + " WHERE p.source_id = ? AND p.time IN ({})", [micros(time) for time in times], source.id)
    return [_part(tx, row) for row in rows]


def said_before(tx: Transaction, scope: str, until: datetime, limit: int) -> list[Part]:
    """The newest of a scope's messages that are older than `until`."""
    condition = "s.scope = ? AND s.kind = 'message' AND p.position > ? AND p.time < ? ORDER BY p.time DESC LIMIT ?"
    return _select(tx, condition, scope, SUMMARY_POSITION, micros(until), limit)


def with_ids(tx: Transaction, ids: Sequence[int]) -> list[Part]:
    return [_part(tx, row) for row in tx.among(_SELECT + " WHERE p.id IN ({})", ids)]


def texts(tx: Transaction, ids: Sequence[int]) -> dict[int, str]:
    rows = tx.among("SELECT id, text FROM parts WHERE id IN ({})", ids)
    return {number: text or pieces.excerpt(tx, number) or "" for number, text in rows}


def with_uids(tx: Transaction, scope: str, kind: Kind, uids: Sequence[str]) -> list[Part]:
    # The scope is checked here, so that the database has no choice but to start from the index on uid.
    found = (_part(tx, row) for row in tx.among(_SELECT + " WHERE p.uid IN ({})", uids))
    return [part for part in found if (part.source.scope, part.source.kind) == (scope, kind)]


def passages_of_uids(tx: Transaction, uids: Sequence[str]) -> list[int]:
    rows = tx.among("SELECT g.id FROM parts p JOIN passages g ON g.part_id = p.id WHERE p.uid IN ({})", uids)
    return [number for (number,) in rows]


def excerpt(tx: Transaction, part_id: int, start: int, end: int) -> str:
    if (found := pieces.excerpt(tx, part_id, start, end)) is not None:
        return found
    query = "SELECT substr(text, CAST(? AS INTEGER), CAST(? AS INTEGER)) FROM parts WHERE id = ?"
    return str(tx.value(query, start + 1, end - start, part_id))


def unsearchable_answers(tx: Transaction, after: int, limit: int) -> list[Part]:
    """Those that cite a document and have no passages, in every scope, in the order of their ids."""
    condition = "p.id > ? AND p.payload LIKE ? AND NOT EXISTS (SELECT 1 FROM passages WHERE part_id = p.id)"
    return _select(tx, f"{condition} ORDER BY p.id LIMIT ?", after, '%"kind": "document"%', limit)


def facts(tx: Transaction, scope: str, digest: str | None = None) -> list[Part]:
    """Every version of every fact, oldest first."""
    condition, values = ("AND p.digest = ?", (digest,)) if digest else ("", ())
    return _select(tx, f"{_FACTS} {condition} ORDER BY p.time, p.id", scope, *values)


def pinned(tx: Transaction, scope: str) -> list[Part]:
    found = _select(tx, f"{_FACTS} AND p.payload LIKE ? ORDER BY p.time DESC", scope, '%"pinned"%')
    return [fact for fact in found if fact.payload.get("pinned") and not fact.is_replaced()]


def unsearchable_facts(tx: Transaction) -> list[Part]:
    """The versions that have no passages, though the next one has yet to replace them."""
    query = (
        "p.digest IS NOT NULL AND p.superseded_at > ? AND p.superseded_at > p.time AND p.withheld = 0 "
        "AND NOT EXISTS (SELECT 1 FROM passages WHERE part_id = p.id)"
    )
    return _select(tx, query, micros(datetime.now(UTC)))


def superseded_origins(tx: Transaction, scope: str, now: datetime) -> list[str]:
    """The ids of the messages that stated facts which are no longer current."""
    old = _select(tx, f"{_FACTS} AND (p.superseded_at <= ? OR p.expires <= ?)", scope, micros(now), micros(now))
    return [fact.payload["origin"]["message"] for fact in old if "origin" in fact.payload]


def unlearned(tx: Transaction, scope: str, session: str | None) -> list[int]:
    """The ids of the user's messages that can be recalled and that no model has read for facts, oldest first."""
    rows = tx.rows(
        "SELECT p.id, s.name FROM parts p JOIN sources s ON s.id = p.source_id "
        "WHERE s.scope = ? AND s.kind = 'message' AND p.role = 'user' AND p.learned = 0 "
        "AND EXISTS (SELECT 1 FROM passages WHERE part_id = p.id) ORDER BY p.time, p.id",
        scope,
    )
    return [number for number, name in rows if session in (None, name)]


def set_learned(tx: Transaction, part_ids: Sequence[int]) -> None:
    tx.many("UPDATE parts SET learned = 1 WHERE id = ?", ((number,) for number in part_ids))


def owners(tx: Transaction, prefix: str) -> list[str]:
    """The names of the users or groups, by the scope's prefix, that have anything stored."""
    return [scope.removeprefix(prefix) for scope in scopes(tx) if scope.startswith(prefix)]


def _select(tx: Transaction, condition: str, *values: object) -> list[Part]:
    return [_part(tx, row) for row in tx.rows(f"{_SELECT} WHERE {condition}", *values)]


def _values(part: Part) -> Row:
    superseded_at = part.superseded_at and micros(part.superseded_at)
    described = (part.position, part.uid, part.role, part.speaker, part.turn, micros(part.time), superseded_at)
    state = (int(part.withheld), int(part.learned), part.expires and micros(part.expires))
    return *described, part.digest, json.dumps(part.metadata), json.dumps(part.payload), part.text, *state


def _part(tx: Transaction, row: Row) -> Part:
    number, position, uid, role, speaker, turn, time, superseded_at, digest, metadata, payload, text = row[4:-3]
    withheld, learned, expires = row[-3:]
    return Part(
        source=Source(*row[:4]),
        id=number,
        position=position,
        uid=uid,
        role=role,
        speaker=speaker,
        turn=turn,
        time=moment(time),
        superseded_at=None if superseded_at is None else moment(superseded_at),
        digest=digest,
        metadata=json.loads(metadata),
        payload=json.loads(payload),
        text=text or (row[2] == "document" and pieces.excerpt(tx, number)) or "",
        withheld=bool(withheld),
        learned=bool(learned),
        expires=None if expires is None else moment(expires),
    )
