"""The stores that are measured: built in the cache folder, resumed when cut short, and reused while still valid."""

import functools
import hashlib
import json
import logging
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from memory_rag.errors import InputError
from memory_rag.evaluate.config import Config, settings
from memory_rag.evaluate.dataset import Dataset, Session
from memory_rag.evaluate.vector_cache import CachedEmbedder
from memory_rag.ingest.walk import Selection, walk
from memory_rag.memory import Memory
from memory_rag.models import recipes
from memory_rag.progress import progress_bar

_PACKAGE = Path(__file__).parent.parent
_WRITING_CODE = ("writer.py", "facts.py", "chat/durable.py", "text", "ingest", "store", "evaluate/stores.py")

log = logging.getLogger(__name__)


@contextmanager
def built(dataset: Dataset, config: Config, cache: Path, progress: bool) -> Iterator[Memory]:
    """An open store that holds the data set. It replaces the one made from earlier files or by earlier code."""
    with ExitStack() as stack:
        model = recipes.chosen(config.embedder)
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
    """Take the steps that are not yet done. `tally` has a byte for each, and repeating one is harmless."""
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
        if not memory.sources():
            raise InputError(f"{folder} holds no document that can be read.")

    steps: list[Callable[[], object]] = []
    steps += [functools.partial(memory.add, text, source=name) for name, text in dataset.documents.items()]
    steps += [functools.partial(add_session, session) for session in dataset.sessions]
    steps += [functools.partial(ingest, dataset.folder)] if dataset.folder else []
    steps += [functools.partial(memory.import_, dataset.export)] if dataset.export else []
    return steps
