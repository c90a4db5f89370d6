"""The cache: stores are built in it, resumed when cut short and reused while valid, and no text is embedded twice."""

import functools
import hashlib
import itertools
import json
import logging
import shutil
import sqlite3
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from memory_rag.errors import EmbedderError, InputError, MemoryRagError, StoreError
from memory_rag.evaluate.config import Config, settings
from memory_rag.evaluate.datasets.dataset import Dataset, Session
from memory_rag.ingest.walk import Selection, walk
from memory_rag.memory import Memory
from memory_rag.models import embedder_specs
from memory_rag.models.embedder import CheckedEmbedder, Vectors
from memory_rag.models.embedder_specs import spec_of
from memory_rag.progress import progress_bar

_PACKAGE = Path(__file__).parent.parent
_WRITING_CODE = ("people/facts.py", "people/sessions.py", "text", "language", "ingest", "store", "evaluate/stores.py")

FILE = "embeddings.sqlite"

_TABLE = """CREATE TABLE IF NOT EXISTS vectors (
    embedder TEXT NOT NULL, sha1 TEXT NOT NULL, vector BLOB NOT NULL, PRIMARY KEY (embedder, sha1))"""
_PROBE = "Which model is this? The answer, in 384 numbers or more, tells two of one name apart."
_SAME = 0.9995

log = logging.getLogger(__name__)


class CachedEmbedder:
    """Queries are never cached, so that latency is what a user sees."""

    def __init__(self, model: CheckedEmbedder, folder: Path) -> None:
        self._model, self._path, self._lock = model, folder / FILE, threading.Lock()
        self.name = model.name
        self.failure: MemoryRagError | None = None
        """A store tolerates a failed embedder, but a measurement must not."""
        probe = model.documents([_PROBE], None)[0]
        self._size = len(probe)
        with self._explained():
            self._db = sqlite3.connect(self._path, timeout=60, check_same_thread=False)
            self._db.executescript(f"PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL; {_TABLE}")
        self.identity = self._identify(embedder_specs.described(model.name, spec_of(model)), probe)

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


@contextmanager
def built(dataset: Dataset, config: Config, cache: Path, progress: bool) -> Iterator[Memory]:
    """An open store that holds the data set. It replaces the one made from earlier files or by earlier code."""
    with ExitStack() as stack:
        model = embedder_specs.chosen(config.embedder)
        embedder = stack.enter_context(closing(CachedEmbedder(model, cache))) if model else None
        users = sorted({session.user for session in dataset.sessions})
        key = (str(dataset.path), users, embedder and embedder.identity, settings(config)["passage_size"])
        slot = cache / "stores" / digest([key])
        stack.enter_context(_locked(slot))
        folder = slot / digest([code_version(_WRITING_CODE), digest(_content(dataset))])
        for outdated in set(slot.iterdir()) - {folder}:
            shutil.rmtree(outdated, ignore_errors=True)
        opened = functools.partial(Memory, folder / "store", embedder=embedder, passage_size=config.passage_size)
        if not (folder / "complete").exists():
            folder.mkdir(exist_ok=True)
            with opened() as memory:
                _fill(memory, dataset, embedder, folder / "steps", progress)
            (folder / "complete").touch()
        yield stack.enter_context(opened())  # Reopened, so that a first run and a later one search alike.


def digest(values: Iterable[object]) -> str:
    hasher = hashlib.sha256()
    for value in values:
        hasher.update(json.dumps(value, default=str).encode())
    return hasher.hexdigest()[:20]


@functools.cache
def code_version(parts: tuple[str, ...]) -> str:
    """A fingerprint of these modules and packages. A version number would miss an edited checkout."""
    paths = (path for part in parts for path in (_PACKAGE / part, *sorted((_PACKAGE / part).rglob("*.py"))))
    return digest(_file_hash(path) for path in paths if path.is_file())


@contextmanager
def _locked(slot: Path) -> Iterator[None]:
    slot.mkdir(parents=True, exist_ok=True)
    lock = FileLock(slot.with_suffix(".lock"))
    try:
        lock.acquire(timeout=0)
    except Timeout:
        log.warning("Another evaluation is using the same store. Waiting for it.")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def _content(dataset: Dataset) -> Iterator[object]:
    yield from dataset.documents.items()
    for user, name, messages in dataset.sessions:
        yield user, name, [(one.id, one.role, one.name, one.time, one.text) for one in messages]
    if dataset.export:
        yield _file_hash(dataset.export)
    if dataset.folder:
        files = walk(dataset.folder, dataset.folder, [Selection((), dataset.exclude)]).files
        yield from ((name, _file_hash(Path(files[name].path))) for name in sorted(files))


def _file_hash(path: Path) -> str | None:
    try:
        with path.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
    except OSError:  # Ingest reports it.
        return None


def _fill(memory: Memory, dataset: Dataset, embedder: CachedEmbedder | None, tally: Path, progress: bool) -> None:
    """Run the steps that are not done yet. `tally` has one byte for each, and repeating one is harmless."""
    steps = _steps(memory, dataset, progress)
    done = tally.stat().st_size if tally.exists() else 0
    shown = progress and len(steps) > 1
    with tally.open("ab", buffering=0) as marks, progress_bar("Storing", len(steps) - done, "source", shown) as bar:
        for step in steps[done:]:
            step()
            if embedder and embedder.failure:
                raise embedder.failure
            marks.write(b".")
            bar.update()
    if embedder and memory.status().waiting:  # An earlier run stopped between storing and embedding.
        memory.reembed(embedder, progress=progress)


def _steps(memory: Memory, dataset: Dataset, progress: bool) -> list[Callable[[], object]]:
    def add_session(session: Session) -> None:
        memory.conversation(session.name, user=session.user).extend(session.messages)

    def ingest(folder: Path) -> None:
        report = memory.ingest(folder, exclude=dataset.exclude, progress=progress)
        for skipped in report.skipped:
            log.warning("%s was skipped (%s): %s", skipped.source, skipped.reason, skipped.detail)
        for partial in report.partial:
            log.warning("%s was not read whole: %s", partial.source, partial.detail)
        if not memory.sources():
            raise InputError(f"{folder} holds no document that can be read.")

    steps: list[Callable[[], object]] = []
    steps += [functools.partial(memory.add, text, source=name) for name, text in dataset.documents.items()]
    steps += [functools.partial(add_session, session) for session in dataset.sessions]
    steps += [functools.partial(ingest, dataset.folder)] if dataset.folder else []
    steps += [functools.partial(memory.import_, dataset.export)] if dataset.export else []
    return steps
