"""Writing an export: JSON lines, from one consistent view of the ledger. docs/upkeep.md describes the format."""

import base64
import json
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

from memory_rag.durable import replacing
from memory_rag.errors import InputError
from memory_rag.records import Counts
from memory_rag.store.ledger import files, originals, parts, passages, tombstones, vectors
from memory_rag.store.ledger.parts import Part, Source, Tally
from memory_rag.store.ledger.sqlite import LEDGER
from memory_rag.store.ledger.transactions import Transaction
from memory_rag.store.writer import Writer

FORMAT = "memory-rag-export"
VERSION = 3

Record = dict[str, Any]

_PAGE = 500


def export(writer: Writer, path: Path, scope: str | None) -> Counts:
    if path.name.startswith(LEDGER) or (path.exists() and not path.is_file()):
        raise InputError(f"Cannot export to {path}. Name a file such as memory.jsonl.")
    if str(path) == "-" or path.suffix.lower() in (".gz", ".zip", ".xz", ".bz2", ".zst"):
        raise InputError(f"An export is a plain file, not {path}. Name one such as memory.jsonl.")
    tally = Tally()
    try:
        if not _may_replace(path):
            raise InputError(f"{path} exists and is not an export. Name another file, or delete it first.")
        with replacing(path) as file, writer.store.ledger.read() as tx:
            count = 0
            for record in _records(tx, scope, writer.passage_size, tally):
                file.write(json.dumps(record, separators=(",", ":")).encode() + b"\n")
                count += 1
            file.write(json.dumps({"type": "end", "records": count}).encode() + b"\n")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error
    return tally.counts()


def is_export(path: Path) -> bool:
    """Whether a file starts as one of ours does, in any encoding."""
    if path.is_dir():
        return False
    with path.open("rb") as file:
        return FORMAT.encode() in file.read(400).replace(b"\0", b"").lstrip().partition(b"\n")[0]


def _may_replace(path: Path) -> bool:
    return not path.exists() or (path.is_file() and not path.stat().st_size) or is_export(path)


def _records(tx: Transaction, scope: str | None, passage_size: int, tally: Tally) -> Iterator[Record]:
    recorded = vectors.active(tx)
    embedder = recorded and {"name": recorded.name, "recipe": recorded.spec, "size": recorded.size}
    yield {"type": FORMAT, "version": VERSION, "embedder": embedder, "passage_size": passage_size}
    for source in parts.sources(tx, scope):
        described = {"scope": source.scope, "kind": source.kind, "name": source.name}
        state = {"last_position": parts.last_position(tx, source), "recalled": parts.is_recalled(tx, source)}
        title = parts.title(tx, source) if source.kind == "message" else None
        yield {"type": "source", **described, **state} | ({"title": title} if title else {})
        for page in _pages(tx, source):
            tally.add(page)
            yield from _part_records(tx, page)
    for owner, root in files.roots(tx, scope):
        yield {"type": "root", "scope": owner, "root": files.to_json(root)}
        for file in files.of_root(tx, owner, root.name).values():
            yield {"type": "file", "file": files.to_json(file)}
    for (salt, owner), some in groupby(tombstones.of_scope(tx, scope), lambda one: (one.salt, one.owner)):
        yield {"type": "forgotten", "salt": salt, "owner": owner, "digests": [one.digest for one in some]}


def _pages(tx: Transaction, source: Source) -> Iterator[list[Part]]:
    after = -1
    while page := parts.of_source(tx, source, after=after, limit=_PAGE):
        yield page
        after = page[-1].position


def _part_record(part: Part) -> Record:
    record = {
        "type": "part",
        "position": part.position,
        "text": part.text,
        "time": part.time.isoformat(),
        "uid": part.uid,
        "role": part.role,
        "speaker": part.speaker,
        "turn": part.turn,
        "superseded_at": part.superseded_at and part.superseded_at.isoformat(),
        "digest": part.digest,
        "metadata": part.metadata,
        "payload": part.payload,
        "withheld": part.withheld or None,
        "learned": part.learned or None,
        "expires": part.expires and part.expires.isoformat(),
    }
    return {key: value for key, value in record.items() if value is not None}


def _part_records(tx: Transaction, page: list[Part]) -> Iterator[Record]:
    ids = passages.of_parts(tx, [part.id for part in page])
    data = vectors.of_passages(tx, ids)
    by_part: dict[int, list[passages.Stored]] = {}
    for stored in passages.with_ids(tx, ids):
        by_part.setdefault(stored.part_id, []).append(stored)
    for part in page:
        yield _part_record(part)
        if part.source.kind == "document" and (file := originals.of_part(tx, part.id)):
            kept = {} if file.data is None else {"data": base64.b64encode(file.data).decode()}
            yield {"type": "original", "size": file.size, "hash": file.hash, **kept}
        for stored in sorted(by_part.get(part.id, ()), key=lambda one: one.passage.location.start):
            place = stored.passage.location
            record = {
                "type": "passage",
                "start": place.start,
                "end": place.end,
                **passages.place_to_json(stored.passage),
            }
            yield record | ({"vector": base64.b64encode(data[stored.id]).decode()} if stored.id in data else {})
