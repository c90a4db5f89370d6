"""The parts behind a `Memory`, for the layers that need more than its public API."""

from os import PathLike

from memory_rag.ingest.readers import Reader
from memory_rag.maintenance.compaction import Eraser
from memory_rag.maintenance.upgrading import finish_upgrade
from memory_rag.models.embedder import CheckedEmbedder
from memory_rag.people.statements import Scorer
from memory_rag.store.embedding import Embedding, Unset
from memory_rag.store.store import Store
from memory_rag.store.writer import Writer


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
        self.reader, self.scorer = Reader(), Scorer(self.store, self.embedding)

    def close(self) -> None:
        self.eraser.wait()
        self.reader.close()
        self.store.close()
