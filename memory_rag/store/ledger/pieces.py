"""A long document is stored in pieces, so that reading a span or making a small edit touches only a few of them.

Its part then has no text of its own. A passage's offsets and lines count from the start of its piece, and it is
numbered right after that piece. Where pieces end follows from their content, so an edit leaves the others as they are.
"""

import json
import zlib
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from memory_rag.records import content_hash
from memory_rag.store.ledger.transactions import Transaction
from memory_rag.text.chunking import Passage

LONG = 100_000
"""Characters. A shorter document is stored whole."""

_MEAN, MOST = 32, 256  # The mean and the maximum number of passages in a piece.


class Piece(NamedTuple):
    start: int
    line: int
    """How many lines come before it."""
    text: str
    passages: Sequence[Passage]
    digest: str


class Placed(NamedTuple):
    id: int
    part_id: int
    start: int
    line: int
    digest: str


def cut(text: str, passages: Sequence[Passage], metadata: object, time: object) -> list[Piece]:
    """New metadata replaces every piece, and a new time the first, since indexes only notice replaced passages."""
    firsts = [0]
    for at, passage in enumerate(passages[1:], 1):
        if zlib.crc32(passage.text.encode()) % _MEAN == 0 or at - firsts[-1] == MOST:
            firsts.append(at)
    starts = [0, *(passages[at].location.start for at in firsts[1:]), len(text)]
    found, line, common = [], 0, content_hash(json.dumps(metadata))
    for (first, last), (start, end) in zip(pairwise([*firsts, len(passages)]), pairwise(starts), strict=True):
        own = [moved(passage, -start, -line) for passage in passages[first:last]]
        places = [(one.location, one.table_header, one.title) for one in own]
        digest = content_hash(f"{common} {not first and time} {places} {text[start:end]}")
        found.append(Piece(start, line, text[start:end], own, digest))
        line += text.count("\n", start, end)
    return found


def moved(passage: Passage, characters: int, lines: int) -> Passage:
    place = passage.location
    shifted = place.lines and (place.lines[0] + lines, place.lines[1] + lines)
    return replace(
        passage, location=replace(place, start=place.start + characters, end=place.end + characters, lines=shifted)
    )


def of_parts(tx: Transaction, part_ids: Sequence[int]) -> list[Placed]:
    """In the order of their ids."""
    query = "SELECT id, part_id, start, line, digest FROM pieces WHERE part_id IN ({})"
    return sorted(Placed(*row) for row in tx.among(query, part_ids))


def insert(tx: Transaction, part_id: int, piece: Piece) -> int:
    number = tx.number()
    tx.run("INSERT INTO pieces VALUES (?, ?, ?, ?, ?)", number, part_id, piece.start, piece.line, piece.digest)
    tx.run("INSERT INTO piece_texts VALUES (?, ?)", number, piece.text)
    return number


def move(tx: Transaction, old: Placed, new: Piece) -> None:
    if (old.start, old.line) != (new.start, new.line):
        tx.run("UPDATE pieces SET start = ?, line = ? WHERE id = ?", new.start, new.line, old.id)


def delete(tx: Transaction, placed: Sequence[Placed]) -> None:
    tx.many("DELETE FROM piece_texts WHERE piece_id = ?", ((one.id,) for one in placed))
    tx.many("DELETE FROM pieces WHERE id = ?", ((one.id,) for one in placed))


def length(tx: Transaction, part_id: int) -> int:
    query = (
        "SELECT c.start + length(t.text) FROM pieces c JOIN piece_texts t ON t.piece_id = c.id "
        "WHERE c.part_id = ? ORDER BY c.start DESC LIMIT 1"
    )
    return int(tx.value(query, part_id) or 0)


def excerpt(tx: Transaction, part_id: int, start: int = 0, end: int = 2**62) -> str | None:
    """A span of a document that is stored in pieces, or None for a part that is stored whole."""
    query = "SELECT start FROM pieces WHERE part_id = ? AND start <= ? ORDER BY start DESC LIMIT 1"
    if (first := tx.value(query, part_id, start)) is None:
        return None
    rows = tx.rows(
        "SELECT t.text FROM pieces c JOIN piece_texts t ON t.piece_id = c.id "
        "WHERE c.part_id = ? AND c.start >= ? AND c.start < ? ORDER BY c.start",
        part_id,
        first,
        end,
    )
    return "".join(text for (text,) in rows)[start - first : end - first]
