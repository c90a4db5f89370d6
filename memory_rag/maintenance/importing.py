"""Merging an export into a store. What the store already has is never overwritten."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from memory_rag.errors import EmbedderError, InputError
from memory_rag.maintenance.export_reading import Export, ForgottenLine, Header, Item, ReadRoot, ReadSource
from memory_rag.maintenance.exporting import is_export
from memory_rag.maintenance.history import FORGOTTEN, import_history
from memory_rag.maintenance.upgrading import keep_file_options
from memory_rag.messages import rests_on
from memory_rag.models import embedder_specs, minilm
from memory_rag.people import recognition
from memory_rag.people.facts import restore_passages
from memory_rag.people.sessions import as_message
from memory_rag.records import Counts
from memory_rag.store.ledger import derived, files, originals, parts, tombstones, vectors
from memory_rag.store.ledger.parts import Part, Source, Tally
from memory_rag.store.ledger.transactions import Transaction
from memory_rag.store.writer import Write, Writer
from memory_rag.text.chunking import DEFAULT_PASSAGE_SIZE, Passage

_BATCH = 1_000
_BYTES_A_ROW = 30_000  # So that a batch holds about 30 MB of originals at most.

log = logging.getLogger(__name__)


def import_file(writer: Writer, path: Path, user: str | None, *, restore: bool, progress: bool) -> Counts:
    try:
        if not is_export(path):
            return import_history(writer, path, user, restore=restore, progress=progress)
        if user is not None:
            raise InputError(f"{path} is an export of memory-rag, which says whose each thing is. Leave the user out.")
        with path.open("rb") as file:
            export = Export(file, path)
            for _ in export.items():  # The whole file is checked before anything changes.
                pass
            counts = _Import(writer, export, restore).run()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    try:
        writer.embed_pending(None)
    except EmbedderError as error:
        raise EmbedderError(f"{error} The text is imported and found by keyword; import again to embed it.") from error
    finally:
        writer.store.follow(writer.store.every_index(), due_only=True)
    return counts


class _Import:
    def __init__(self, writer: Writer, export: Export, restore: bool) -> None:
        self._restore, self._forgotten = restore, 0
        self._writer, self._export, self._ledger = writer, export, writer.store.ledger
        self._tally = Tally()
        self._answers: list[int] = []
        self._kept: set[tuple[str, str]] = set()

    def run(self) -> Counts:
        with self._ledger.write() as tx:
            same_embedder = self._settle(tx, self._export.header)
        for batch in self._batches():
            with self._ledger.write() as tx:
                for item in batch:
                    if isinstance(item, ReadRoot):
                        self._add_root(tx, item)
                    elif isinstance(item, ForgottenLine):  # These come last, so they block nothing in this export.
                        tombstones.insert(
                            tx, [tombstones.Tombstone(item.salt, item.owner, one) for one in item.digests]
                        )
                    else:
                        self._add_source(
                            Write(tx, item.source.scope, item.vectors if tx.embedder_id == same_embedder else {}), item
                        )
        for at in range(0, len(self._answers), 100):
            with self._ledger.write() as tx:
                answers = parts.with_ids(tx, self._answers[at : at + 100])
                derived.leave_recall(tx, [one.id for one in answers if derived.tie(tx, one, rests_on(as_message(one)))])
        if self._forgotten:
            log.warning("Skipped %s: %s", FORGOTTEN, f"{self._forgotten:,}")
        restore_passages(self._writer)
        if self._export.header.version == 1:
            with self._ledger.write() as tx:
                keep_file_options(tx)
        return self._tally.counts()

    def _settle(self, tx: Transaction, header: Header) -> int | None:
        """Give a new store the export's settings. Returns the store's embedder, if it made the export's vectors."""
        theirs, ours = header.embedder, vectors.active(tx)
        if not parts.sources(tx):
            if self._writer.passage_size == DEFAULT_PASSAGE_SIZE:
                self._writer.resize(tx, header.passage_size)
            # Ignore any model or server that the file names: only the user chooses where their text goes.
            if (
                theirs is None
                and self._writer.embedding.unset
                and ours
                and (ours.name, ours.size) == (minilm.NAME, None)
            ):
                vectors.switch(tx, 0)
        if ours is None and theirs is not None:
            log.warning("This store is for keywords only, so the export's vectors are not used. See reembed.")
        if ours is None or theirs is None:
            return None
        if embedder_specs.described(ours.name, ours.spec) != embedder_specs.described(
            theirs.name, theirs.recipe
        ) or ours.size not in (None, theirs.size):
            log.warning(
                "The export's vectors are from %s, so its text is embedded again with %s.", theirs.name, ours.name
            )
            return None
        vectors.amend(tx, ours._replace(size=theirs.size))
        return ours.id

    def _batches(self) -> Iterator[list[Item]]:
        batch, size = [], 0
        for item in self._export.items():
            batch.append(item)
            size += len(item.files) if isinstance(item, ReadRoot) else 0
            size += item.original.size // _BYTES_A_ROW if isinstance(item, ReadSource) and item.original else 0
            size += sum(len(cut) + 1 for _, cut in item.parts) if isinstance(item, ReadSource) else 0
            if size >= _BATCH:
                yield batch
                batch, size = [], 0
        yield batch

    def _add_source(self, write: Write, item: ReadSource) -> None:
        tx = write.tx
        if not (self._restore or self._drop_forgotten(tx, item)):
            return
        source = parts.make_source(tx, item.source.scope, item.source.kind, item.source.name)
        present = {part.uid: part for part in parts.of_source(tx, source)}
        if source.kind == "document" and present and item.parts and present[None].text != item.parts[0][0].text:
            log.warning("The store has another version of %s, which is kept.", source.name)
            self._kept.add((source.scope, source.name))
        new = list(_unseen(tx, source, present, item))
        if source.kind == "document":
            for part, cut in new:
                write.put_document(source.name, part.text, cut, part.time, part.metadata)
                if item.original and (number := parts.document_id(tx, source.scope, source.name)):
                    originals.put(tx, number, item.original)
        else:
            parts.insert(tx, [part for part, _ in new])
            write.add_passages([(part.id, passage) for part, cut in new for passage in cut])
        parts.skip_to(tx, source, item.last_position)
        if not present and not item.recalled:
            parts.set_recalled(tx, source, False)
        if not present and item.title and not tombstones.among(tx, source.scope, [recognition.title_key(item.title)]):
            parts.set_title(tx, source, item.title)
        self._tally.add(part for part, _ in new)
        if source.kind == "fact":
            _order_versions(write, source)
        if source.kind == "message":
            every = (*present.values(), *(part for part, _ in new))
            self._answers += [part.id for part in every if part.payload.keys() & parts.CITING]

    def _drop_forgotten(self, tx: Transaction, item: ReadSource) -> bool:
        """Take what has been forgotten here out of `item`. Returns whether anything is left to import."""
        scope, kind, name = item.source[1:]
        source = parts.find_source(tx, scope, kind, name)
        stored = parts.with_uids(tx, scope, kind, [part.uid for part, _ in item.parts if part.uid])
        if kind == "message" and not source and tombstones.among(tx, scope, [recognition.session_key(name)]):
            item.source = stored[0].source if stored else item.source._replace(name=f"Untitled {tx.number()}")
        known = {part.uid for part in stored} | ({None} if source else set())
        kept = [pair for pair in item.parts if pair[0].uid in known or not recognition.is_forgotten(tx, pair[0])]
        if len(kept) == len(item.parts):
            return True
        self._forgotten += len(item.parts) - len(kept)
        self._kept.add((scope, name))
        item.parts = [(part, cut) for part, cut in kept if part.role != "summary"]
        return bool(item.parts)

    def _add_root(self, tx: Transaction, item: ReadRoot) -> None:
        taken = next((root for _, root in files.roots(tx, item.scope) if root.name == item.root.name), None)
        if taken is None:
            files.save_root(tx, item.scope, item.root)
        if taken is None or taken.path == item.root.path:
            known = files.of_root(tx, item.scope, item.root.name)
            for file in item.files:
                if file.name not in known and (item.scope, file.name) not in self._kept:
                    files.save_file(tx, item.scope, file)


def _unseen(
    tx: Transaction, source: Source, present: dict[str | None, Part], item: ReadSource
) -> Iterator[tuple[Part, list[Passage]]]:
    """The parts that the source lacks, placed after those that it has."""
    used, seen = parts.last_position(tx, source), set(present)
    for part, cut in item.parts:
        # A summary refers to a position, which is only valid in a conversation that is new here.
        if part.uid not in seen and not (part.role == "summary" and (used or present)):
            seen.add(part.uid)
            used = used if part.role == "summary" else max(part.position, used + 1)
            yield replace(part, source=source, id=tx.number(), position=used), cut


def _order_versions(write: Write, source: Source) -> None:
    """Two stores may each have a current version of one key. The later one stays current."""
    versions = sorted(parts.of_source(write.tx, source), key=lambda version: (version.time, version.position))
    for earlier, later in pairwise(versions):
        if earlier.superseded_at is None or earlier.superseded_at > later.time:
            write.supersede(earlier, later.time)
