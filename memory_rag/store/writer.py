"""Chunk, embed, commit: the write path for all documents, messages and facts."""

import logging
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from memory_rag.errors import EmbedderError, StoreError
from memory_rag.models.embedder import WrongEmbedderError, wrong_size
from memory_rag.store.embedding import Active, Embedding
from memory_rag.store.ledger import derived, originals, parts, passages, pieces, vectors
from memory_rag.store.ledger.passages import Stored, embed_hash
from memory_rag.store.ledger.transactions import Transaction
from memory_rag.store.locks import interruptible
from memory_rag.store.scopes import SHARED
from memory_rag.store.store import Store
from memory_rag.text.chunking import DEFAULT_PASSAGE_SIZE, Passage, chunk
from memory_rag.text.layout import Document

BATCH = 256
"""Passages embedded between two commits."""

_SMALL = 32
_MAX_UNINDEXED = 75 * BATCH  # The most passages to embed between two writes of the vector index.

log = logging.getLogger(__name__)


@dataclass
class Write:
    """A write transaction in one scope."""

    tx: Transaction
    scope: str
    ready: dict[str, bytes] = field(default_factory=dict)
    """Vectors by the hash of their text."""
    waiting: list[Stored] = field(default_factory=list)

    def add_passages(self, new: Sequence[tuple[int, Passage]], piece_id: int | None = None) -> None:
        """Add passages, each with its part's id. Text that the scope has embedded before keeps its vector."""
        tx = self.tx
        if not tx.embedder_id:
            passages.insert(tx, self.scope, new, piece_id)
            return
        hashes = [embed_hash(passage) for _, passage in new]
        found = self.ready | vectors.known(tx, tx.embedder_id, self.scope, [h for h in hashes if h not in self.ready])
        stored = passages.insert(tx, self.scope, new, piece_id)
        vectors.attach(tx, tx.embedder_id, stored, found)
        self.waiting += [one for one, digest in zip(stored, hashes, strict=True) if digest not in found]

    def passages_of(self, part: parts.Part) -> list[Passage]:
        stored = passages.with_ids(self.tx, passages.of_parts(self.tx, [part.id]))
        return sorted((one.passage for one in stored), key=lambda passage: passage.location.start)

    def set_passages(self, part: parts.Part, new: Sequence[Passage]) -> None:
        old = passages.of_parts(self.tx, [part.id])
        self.add_passages([(part.id, passage) for passage in new])
        passages.remove(self.tx, old)

    def index_fact(self, fact: parts.Part, cut: Sequence[Passage]) -> None:
        """Index a version of a fact, with its key and topics, if it is current now or will be."""
        if not fact.is_replaced():
            title = " ".join([fact.metadata.get("key", ""), *fact.metadata.get("topics", ())]).strip() or None
            self.set_passages(
                fact, [replace(p, title=title, location=replace(p.location, time=fact.time)) for p in cut]
            )

    def supersede(self, fact: parts.Part, time: datetime) -> None:
        """End a version at `time`. Its passages are rewritten, so that catalogs see the new end time."""
        fact = replace(fact, superseded_at=time)
        parts.update(self.tx, fact)
        if fact.is_replaced():
            derived.leave_recall(self.tx, [fact.id])
        else:
            self.index_fact(fact, self.passages_of(fact))

    def put_document(
        self, name: str, text: str, cut: Sequence[Passage], time: datetime, metadata: dict[str, object]
    ) -> bool:
        """Store a document in place of any earlier version. Returns whether there was one."""
        source = parts.make_source(self.tx, self.scope, "document", name)
        old = parts.at_position(self.tx, source, 1)
        number = old.id if old else self.tx.number()
        is_long = len(text) > pieces.LONG and bool(cut)
        part = parts.Part(source=source, id=number, position=1, text=text * (not is_long), time=time, metadata=metadata)
        if old:
            parts.update(self.tx, part)
            derived.follow_edit(self.tx, old, text)
            originals.drop(self.tx, [number])
        else:
            parts.insert(self.tx, [part])
        held = pieces.of_parts(self.tx, [number]) if old else []
        if is_long:
            self._set_pieces(number, held, pieces.cut(text, cut, metadata, time))
        else:
            self.set_passages(part, cut)
            pieces.delete(self.tx, held)
        return old is not None

    def _set_pieces(self, part_id: int, held: list[pieces.Placed], new: list[pieces.Piece]) -> None:
        """Replace a document's pieces. The old ones are removed last, so that the new ones can reuse their vectors."""
        tx, spare = self.tx, defaultdict[str, deque[pieces.Placed]](deque)
        unpieced = [] if held else passages.of_parts(tx, [part_id])
        for placed in sorted(held, key=lambda placed: placed.start):
            spare[placed.digest].append(placed)
        for piece in new:
            if spare[piece.digest]:
                pieces.move(tx, spare[piece.digest].popleft(), piece)
            else:
                self.add_passages([(part_id, passage) for passage in piece.passages], pieces.insert(tx, part_id, piece))
        gone = [placed for some in spare.values() for placed in some]
        passages.remove(tx, [*unpieced, *(number for placed in gone for number in passages.of_piece(tx, placed))])
        pieces.delete(tx, gone)


class Writer:
    def __init__(self, store: Store, embedding: Embedding, passage_size: int | None) -> None:
        self.store, self.embedding = store, embedding
        with store.ledger.read() as tx:
            self.passage_size = int(tx.meta.get("passage_size", DEFAULT_PASSAGE_SIZE))
        if passage_size is not None and passage_size != self.passage_size:
            with store.ledger.write() as tx:
                self.resize(tx, passage_size)

    def resize(self, tx: Transaction, passage_size: int) -> None:
        tx.set("passage_size", passage_size)
        self.passage_size = passage_size

    def cut(self, document: Document, *, title: str | None = None, time: datetime | None = None) -> list[Passage]:
        try:
            active = self.embedding.active()
            cut = chunk(document, self.passage_size, active.model.fits if active else _any_length)
        except EmbedderError:  # The text is stored all the same, and the failure shows when it is embedded.
            cut = chunk(document, self.passage_size, _any_length)
        return [replace(p, title=title, location=replace(p.location, time=time or p.location.time)) for p in cut]

    @interruptible
    def writing(self, scope: str, coming: Sequence[Passage] = ()) -> Iterator[Write]:
        """A write whose passages have vectors when it ends, unless the embedder fails: then they wait.

        `coming` are its passages. A few are embedded first, which saves a commit; many are committed first.
        """
        active, ready, working = None, {}, True
        try:
            active = self.embedding.active() if coming else None
            if active and len(coming) <= _SMALL:
                ready = self._vectors(active, scope, coming)[0]
        except WrongEmbedderError:
            raise
        except EmbedderError as error:
            working = _warn(error)
        with self.store.timed("commit"), self.store.ledger.write() as tx:
            write = Write(tx, scope, ready if active and ready and self._accept(tx, active, ready) else {})
            yield write
            left_over = vectors.pending(tx, scope, _SMALL) if active and working else []
        if active and working:
            try:
                self.embed(active, write.waiting + sorted(set(left_over) - set(write.waiting)))
            except (EmbedderError, StoreError) as error:
                _warn(error)
        self.store.follow(self.store.indexes(scope), due_only=True)

    def embed(self, active: Active, stored: Sequence[Stored]) -> int:
        """Give vectors to passages, committing as it goes. Returns how many texts went through the embedder."""
        embedded = 0
        for scope in dict.fromkeys(one.scope for one in stored):
            mine = [one for one in stored if one.scope == scope]
            for at in range(0, len(mine), BATCH):
                batch = mine[at : at + BATCH]
                ready, fresh = self._vectors(active, scope, [one.passage for one in batch])
                embedded += fresh
                with self.store.ledger.write() as tx:
                    if self._accept(tx, active, ready, converting=True):
                        vectors.attach(tx, active.recorded.id, passages.with_ids(tx, [one.id for one in batch]), ready)
        return embedded

    def embed_pending(self, scope: str | None, advance: Callable[[int], object] = lambda count: None) -> int:
        """Embed all that waits in a scope, or in the whole store."""
        embedded = done = indexed = 0
        indexes = [self.store.vectors] if scope in (None, SHARED) else []
        while True:
            with self.store.ledger.read() as tx:
                batch = vectors.pending(tx, scope, BATCH)
            if not batch or (active := self.embedding.active()) is None:
                break
            embedded += self.embed(active, batch)
            done += len(batch)
            advance(len(batch))
            # Each write rewrites the whole index, so a long run writes less and less often.
            if done - indexed >= min(done // 3, _MAX_UNINDEXED):
                self.store.follow(indexes, due_only=True)
                indexed = done
        if done > indexed:
            self.store.follow(indexes, due_only=True)
        return embedded

    def _vectors(self, active: Active, scope: str, cut: Iterable[Passage]) -> tuple[dict[str, bytes], int]:
        """A vector for each passage's text, and how many of them had to be computed."""
        texts = {embed_hash(passage): passage.embedded_text for passage in cut}
        with self.store.ledger.read() as tx:
            ready = vectors.known(tx, active.recorded.id, scope, list(texts))
        if missing := [digest for digest in texts if digest not in ready]:
            with self.store.timed("embedding"):
                matrix = active.model.documents([texts[digest] for digest in missing], active.recorded.size)
            ready |= {digest: vectors.to_bytes(vector) for digest, vector in zip(missing, matrix, strict=True)}
        return ready, len(missing)

    def _accept(self, tx: Transaction, active: Active, ready: dict[str, bytes], *, converting: bool = False) -> bool:
        """Whether the store still wants this embedder's vectors. The first ones fix their size."""
        recorded = vectors.embedders(tx).get(active.recorded.id)
        if recorded is None or not (converting or recorded.id == tx.embedder_id):
            return False
        size = vectors.to_matrix([next(iter(ready.values()))]).shape[1]
        if recorded.size is None:
            vectors.amend(tx, recorded._replace(size=size))
        elif recorded.size != size:
            raise wrong_size(recorded.name, size, recorded.size)
        return True


def _any_length(text: str) -> bool:
    return True


def _warn(error: Exception) -> bool:
    log.warning("%s The text is stored and found by keyword; a later write or ingest embeds it.", error)
    return False
