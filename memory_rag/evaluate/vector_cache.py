"""An embedder that computes each passage's vector once, across runs, data sets and passage sizes."""

import hashlib
import itertools
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from memory_rag.errors import EmbedderError, MemoryRagError, StoreError
from memory_rag.models import recipes
from memory_rag.models.embedder import CheckedEmbedder, Vectors

FILE = "embeddings.sqlite"

_TABLE = """CREATE TABLE IF NOT EXISTS vectors (
    embedder TEXT NOT NULL, sha1 TEXT NOT NULL, vector BLOB NOT NULL, PRIMARY KEY (embedder, sha1))"""
_PROBE = "Which model is this? The answer, in 384 numbers or more, tells two of one name apart."
_SAME = 0.9995


class CachedEmbedder:
    """Queries are never cached, so that latency is what a user sees."""

    def __init__(self, model: CheckedEmbedder, folder: Path) -> None:
        self._model, self._path, self._lock = model, folder / FILE, threading.Lock()
        self.name = model.name
        self.failure: MemoryRagError | None = None
        """A store rides out a failed embedder, but a measurement must not."""
        probe = model.documents([_PROBE], None)[0]
        self._size = len(probe)
        with self._explained():
            self._db = sqlite3.connect(self._path, timeout=60, check_same_thread=False)
            self._db.executescript(f"PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL; {_TABLE}")
        self.identity = self._identify(recipes.described(model.name, recipes.recipe_of(model)), probe)

    def __getattr__(self, name: str) -> Any:
        """`fits`, `english_only` and the other optional members are the model's own, or absent as they are there."""
        return getattr(self._model.inner, name)

    def close(self) -> None:
        self._db.close()

    def embed_query(self, text: str) -> Any:
        return self._model.inner.embed_query(text)

    def embed_documents(self, texts: list[str]) -> Vectors:
        try:
            found = {text: self._get(self.identity, text) for text in texts}
            if missing := [text for text, vector in found.items() if vector is None]:
                fresh = dict(zip(missing, self._model.documents(missing, self._size), strict=True))
                self._put(self.identity, fresh)
                found |= fresh
        except (EmbedderError, StoreError) as error:
            self.failure = error
            raise
        return np.array([found[text] for text in texts], dtype=np.float32)

    def _identify(self, name: str, probe: Vectors) -> str:
        """The name, with a number if the cache knows it for a model that gives other vectors."""
        for number in itertools.count(1):
            identity = name if number == 1 else f"{name}#{number}"
            known = self._get(identity, _PROBE)
            if known is None:
                self._put(identity, {_PROBE: probe})
                break
            if known.shape == probe.shape and (known @ probe > _SAME or np.array_equal(known, probe)):
                break
        return identity

    def _get(self, identity: str, text: str) -> Vectors | None:
        with self._explained():
            sql = "SELECT vector FROM vectors WHERE embedder = ? AND sha1 = ?"
            row = self._db.execute(sql, (identity, _sha1(text))).fetchone()
        return None if row is None else np.frombuffer(row[0], dtype="<f4")

    def _put(self, identity: str, vectors: dict[str, Vectors]) -> None:
        rows = [(identity, _sha1(text), vector.astype("<f4").tobytes()) for text, vector in vectors.items()]
        with self._explained(), self._db:
            self._db.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?)", rows)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except sqlite3.Error as error:
            raise StoreError(f"The cache {self._path} cannot be used: {error}. Free space, or delete it.") from None


def _sha1(text: str) -> str:
    return hashlib.sha1(text.encode(errors="replace"), usedforsecurity=False).hexdigest()
