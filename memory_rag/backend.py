"""The parts behind a `Memory`, for the layers that need more than its public API."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING

from memory_rag.checks import expanded
from memory_rag.errors import EmbedderError
from memory_rag.maintenance.compaction import Eraser
from memory_rag.maintenance.upgrading import finish_upgrade
from memory_rag.models.embedder import CheckedEmbedder
from memory_rag.people.statements import Scorer
from memory_rag.retrieval.cases import column_for
from memory_rag.store import locks, scopes
from memory_rag.store.embedding import Embedding, Unset
from memory_rag.store.ledger import erasures, vectors
from memory_rag.store.ledger.sqlite import INDEXES, LEDGER
from memory_rag.store.store import Store
from memory_rag.store.writer import Writer

if TYPE_CHECKING:
    from memory_rag.ingest.readers import Reader


class Backend:
    def __init__(
        self,
        path: str | PathLike[str] | None,
        embedder: CheckedEmbedder | Unset | None,
        chroma: str | None,
        passage_size: int | None,
    ) -> None:
        self.store = Store(path, chroma)
        try:
            self.embedding = Embedding(self.store, embedder)
            self.writer = Writer(self.store, self.embedding, passage_size)
            finish_upgrade(self.writer)
            self.eraser = Eraser(self.writer)
        except BaseException:
            self.store.close()
            raise
        self.scorer = Scorer(self.store, self.embedding)

    @cached_property
    def reader(self) -> "Reader":
        from memory_rag.ingest.readers import Reader  # Slow to import, and a search does not need it.

        return Reader()

    def embed_waiting(self, user: str | None, limit: int) -> None:
        """Embed some of the user's passages that have no vector yet."""
        with self.store.ledger.read() as tx:
            waiting = vectors.pending(tx, scopes.personal(user), limit)
        with suppress(EmbedderError):  # Keywords find them meanwhile.
            if active := self.embedding.active():
                self.writer.embed(active, waiting)

    def has_forgotten_since(self, mark: int) -> bool:
        """Whether anything was forgotten after a transcript's mark. That is known for a day."""
        with self.store.ledger.read() as tx:
            return erasures.any_since(tx, mark)

    def source_or_phrase(self, expected: str, user: str | None, groups: Iterable[str]) -> str:
        with self.store.ledger.read() as tx:
            return column_for(tx, scopes.readable(user, groups), expected)

    def close(self) -> None:
        self.eraser.wait()
        if "reader" in vars(self):
            self.reader.close()
        self.store.close()


def is_missing(place: str) -> bool:
    """Whether opening this folder would create a store. A URL is never missing."""
    return "://" not in place and not any((expanded(place) / name).exists() for name in (LEDGER, INDEXES))


@contextmanager
def lock_timeout(seconds: float) -> Iterator[None]:
    """Set how long this process waits for a store's locks."""
    before, locks.WAIT_SECONDS = locks.WAIT_SECONDS, seconds
    try:
        yield
    finally:
        locks.WAIT_SECONDS = before
