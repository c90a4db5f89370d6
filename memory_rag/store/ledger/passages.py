"""Passages in the ledger. They never change: an edit removes the old ones and adds new ones with new ids."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import UTC, tzinfo
from typing import Any, NamedTuple

from memory_rag.records import Hit, Location, content_hash, location_from_json, location_to_json
from memory_rag.store.ledger import epochs, pieces
from memory_rag.store.ledger.transactions import Row, Transaction
from memory_rag.store.scopes import SHARED, group_of
from memory_rag.text.chunking import Passage
from memory_rag.text.render import in_zone

IS_FIRST = "NOT EXISTS (SELECT 1 FROM passages WHERE part_id = g.part_id AND id < g.id)"
"""True of the passage `g` if it is the first of its part."""

_JOINED = "passages g JOIN parts p ON p.id = g.part_id JOIN sources s ON s.id = p.source_id"
_PIECE = "LEFT JOIN pieces c ON c.id = g.piece_id"
_STORED = "SELECT g.id, g.scope, g.part_id, g.start, g.stop, g.place, g.text, c.start, c.line"


class Stored(NamedTuple):
    id: int
    scope: str
    part_id: int
    passage: Passage


def embed_hash(passage: Passage) -> str:
    return content_hash(passage.embedded_text)


def place_to_json(passage: Passage) -> dict[str, Any]:
    """Where a passage lies, apart from its offsets."""
    fields = location_to_json(passage.location) | {"table_header": passage.table_header, "title": passage.title}
    return {key: value for key, value in fields.items() if value is not None and key not in ("start", "end")}


def passage_from_json(text: str, start: int, stop: int, place: dict[str, Any]) -> Passage:
    location = location_from_json(place | {"start": start, "end": stop})
    return Passage(text, location, place.get("table_header"), place.get("title"))


def insert(tx: Transaction, scope: str, passages: Iterable[tuple[int, Passage]], piece_id: int | None) -> list[Stored]:
    """Add passages, each given with its part's id. They wait for vectors."""
    stored = [Stored(tx.number(), scope, part_id, passage) for part_id, passage in passages]
    tx.many("INSERT INTO passages VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", ((*_values(one), piece_id) for one in stored))
    if tx.embedder_id:
        tx.many("INSERT INTO pending VALUES (?, ?)", ((one.id, scope) for one in stored))
    return stored


def remove(tx: Transaction, ids: Sequence[int]) -> None:
    owned = tx.among("SELECT scope, id FROM passages WHERE id IN ({})", ids)
    removals = ((tx.number(), epochs.tag(tx.store_id, scope), number) for scope, number in owned)
    tx.many("INSERT INTO removals VALUES (?, ?, ?)", removals)
    for table in ("pending", "vectors", "statements"):
        tx.many(f"DELETE FROM {table} WHERE passage_id = ?", ((number,) for number in ids))
    tx.many("DELETE FROM passages WHERE id = ?", ((number,) for number in ids))


def of_parts(tx: Transaction, part_ids: Sequence[int]) -> list[int]:
    return sorted(number for (number,) in tx.among("SELECT id FROM passages WHERE part_id IN ({})", part_ids))


def with_ids(tx: Transaction, ids: Sequence[int]) -> list[Stored]:
    """The passages that still exist, in the order of their ids."""
    return sorted(map(_stored, tx.among(f"{_STORED} FROM passages g {_PIECE} WHERE g.id IN ({{}})", ids)))


def text_hashes(tx: Transaction, ids: Sequence[int]) -> dict[int, str]:
    """Equal for passages with the same text under the same heading."""
    return dict(tx.among("SELECT id, embed_hash FROM passages WHERE id IN ({})", ids))


def of_piece(tx: Transaction, piece: pieces.Placed) -> list[int]:
    query = "SELECT id FROM passages WHERE id > ? AND id <= ? AND piece_id = ?"
    return [number for (number,) in tx.rows(query, piece.id, piece.id + pieces.MOST, piece.id)]


def starts(tx: Transaction, part_id: int) -> dict[int, int]:
    """Where each passage of a part starts, with its id."""
    query = f"SELECT g.start + coalesce(c.start, 0), g.id FROM passages g {_PIECE} WHERE g.part_id = ?"
    return dict(tx.rows(query, part_id))


def places(tx: Transaction, part_id: int) -> list[tuple[Location, str | None]]:
    """Where each passage of a part starts, in order, with the header of the table that it starts in."""
    query = f"SELECT g.start + coalesce(c.start, 0), g.place FROM passages g {_PIECE} WHERE g.part_id = ?"
    found = ((start, json.loads(place)) for start, place in sorted(tx.rows(query, part_id)))
    return [(location_from_json(place | {"start": start}), place.get("table_header")) for start, place in found]


def opened_by(tx: Transaction, ids: Sequence[int]) -> dict[int, str]:
    """For each of these passages that is the first of a document, the document's name."""
    first = f"s.kind = 'document' AND CASE WHEN c.id IS NULL THEN {IS_FIRST} ELSE c.start = 0 AND g.id = c.id + 1 END"
    return dict(tx.among(f"SELECT g.id, s.name FROM {_JOINED} {_PIECE} WHERE g.id IN ({{}}) AND {first}", ids))


def in_scope(tx: Transaction, scope: str, after: int, limit: int) -> list[Stored]:
    query = f"{_STORED} FROM passages g {_PIECE} WHERE g.scope = ? AND g.id > ? ORDER BY g.id LIMIT ?"
    return list(map(_stored, tx.rows(query, scope, after, limit)))


def ids_in_scope(tx: Transaction, scope: str, through: int, after: int = 0) -> list[int]:
    rows = tx.rows("SELECT id FROM passages WHERE scope = ? AND id > ? AND id <= ? ORDER BY id", scope, after, through)
    return [number for (number,) in rows]


def removed(tx: Transaction, scope: str, after: int, through: int) -> list[int]:
    """The passages whose removal is numbered in this range."""
    query = "SELECT passage_id FROM removals WHERE shelf = ? AND seq > ? AND seq <= ?"
    return [number for (number,) in tx.rows(query, epochs.tag(tx.store_id, scope), after, through)]


def changes_after(tx: Transaction, scope: str, after: int, limit: int) -> int:
    """How many passages were added or removed since `after`, counted up to `limit` of each."""
    added = tx.count("passages WHERE scope = ? AND id > ?", scope, after, limit=limit)
    return added + tx.count("removals WHERE shelf = ? AND seq > ?", epochs.tag(tx.store_id, scope), after, limit=limit)


def count(tx: Transaction) -> int:
    return int(tx.value("SELECT count(*) FROM passages"))


def hits(tx: Transaction, ids: Sequence[int], zone: tzinfo | None = UTC) -> dict[int, Hit]:
    """The passages as search returns them, before scoring, with their times in the reader's zone."""
    columns = f"{_STORED}, s.kind, s.name, p.uid, p.role, p.speaker, p.metadata"
    found = {}
    for row in tx.among(f"{columns} FROM {_JOINED} {_PIECE} WHERE g.id IN ({{}})", ids):
        passage, (kind, source, uid, role, speaker, metadata) = _stored(row).passage, row[9:]
        found[row[0]] = Hit(
            text=passage.text,
            source=source,
            location=replace(passage.location, time=in_zone(passage.location.time, zone)),
            kind=kind,
            metadata=json.loads(metadata),
            id=uid,
            role=role,
            name=speaker,
            group=group_of(row[1]),
            shared=row[1] == SHARED,
            table_header=passage.table_header,
            hash=content_hash(passage.text),
        )
    return found


def catalog_rows(tx: Transaction, scope: str, after: int, limit: int) -> list[Row]:
    """For each newer passage, in order: its id, part, source, length, time, expiry, kind, role and speaker."""
    # The expiry lies behind the text in its row, so asking a document for one would read through all of it.
    end = "CASE WHEN p.expires IS NULL OR p.superseded_at < p.expires THEN p.superseded_at ELSE p.expires END"
    expiry = f"coalesce(CASE WHEN s.kind = 'fact' THEN {end} END, {2**62})"
    return tx.rows(
        f"SELECT g.id, g.part_id, p.source_id, g.stop - g.start, p.time, {expiry}, s.kind, p.role, p.speaker "
        f"FROM {_JOINED} WHERE g.scope = ? AND g.id > ? ORDER BY g.id LIMIT ?",
        scope,
        after,
        limit,
    )


def metadata_rows(tx: Transaction, scope: str, after: int) -> list[Row]:
    """For each newer passage that has metadata: its id and the metadata as JSON."""
    return tx.rows(
        "SELECT g.id, p.metadata FROM passages g JOIN parts p ON p.id = g.part_id "
        "WHERE g.scope = ? AND g.id > ? AND p.metadata <> '{}' ORDER BY g.id",
        scope,
        after,
    )


def _values(one: Stored) -> Row:
    passage, place = one.passage, one.passage.location
    where = (one.scope, one.part_id, place.start, place.end)
    return one.id, *where, embed_hash(passage), json.dumps(place_to_json(passage)), passage.text


def _stored(row: Row) -> Stored:
    number, scope, part_id, start, stop, place, text, offset, lines = row[:9]
    passage = passage_from_json(text, start, stop, json.loads(place))
    return Stored(number, scope, part_id, pieces.moved(passage, offset, lines) if offset else passage)
