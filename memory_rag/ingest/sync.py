"""Bringing the store in line with a folder: text first, so that it can be searched at once, then vectors."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path, PurePosixPath
from typing import Any

from memory_rag.checks import MAX_NAME_BYTES, MAX_NAME_CHARS
from memory_rag.errors import EmbedderError, InputError, missing_path
from memory_rag.ingest import documents, exposure, forgotten, options, readers, renames, roots
from memory_rag.ingest.readers.formats import format_of, reader_of, refusal_of
from memory_rag.ingest.walk import File, Found, display, load, signature, walk
from memory_rag.progress import progress_bar
from memory_rag.records import IngestReport, Omission, Skipped
from memory_rag.store.ledger import derived, files, parts, vectors
from memory_rag.store.ledger.files import FileState
from memory_rag.store.ledger.transactions import Transaction
from memory_rag.store.scopes import SHARED
from memory_rag.store.writer import Write, Writer
from memory_rag.text import chunking, secrets
from memory_rag.text.layout import UnreadableError

_BATCH_PASSAGES = 1_000
_BATCH_SECONDS = 1.0
_TEMPORARY_FAILURES = ("unreadable", "damaged")
"""A file in these states may be locked or half saved, so its last good version stays."""


@dataclass(frozen=True, kw_only=True)
class Request:
    """What the caller asked for. An option that is None stays as it was last given."""

    target: Path
    name: str | None
    metadata: dict[str, Any] | None
    include: list[str] | None
    exclude: list[str] | None
    encoding: str | None
    ocr: bool | None
    dry_run: bool
    progress: bool


@dataclass(frozen=True)
class _Change:
    state: FileState
    text: str | None = None
    """None leaves the stored document as it is."""
    cut: Sequence[chunking.Passage] = ()
    time: datetime | None = None
    metadata: dict[str, Any] = field(default_factory=dict)


def sync(
    writer: Writer, reader: readers.Reader, scope: str, request: Request, erase: Callable[[], object]
) -> IngestReport:
    """`erase` is called if a stored file turns out to hold secrets, whose bytes must not wait for a compaction."""
    if not request.target.exists():
        raise missing_path(request.target)
    try:
        b"text".decode(request.encoding or "utf-8", "replace")
    except (LookupError, TypeError, ValueError):
        raise InputError(f"There is no encoding named {request.encoding!r}. Try one such as cp1250.") from None
    job = _Sync(writer, reader, scope, request)
    try:
        return job.run()
    finally:
        if job.held_secrets and not request.dry_run:
            erase()


class _Sync:
    def __init__(self, writer: Writer, reader: readers.Reader, scope: str, request: Request) -> None:
        self._writer, self._reader, self._scope, self._request = writer, reader, scope, request
        self._store = writer.store
        self._report = IngestReport()
        with self._store.ledger.read() as tx:
            self._root = roots.root_for(tx, scope, request.target, request.name)
            self._saved = self._root in (root for _, root in files.roots(tx, scope))
            self._known = files.of_root(tx, scope, self._root.name)
            self._stored = {source.name for source in parts.sources(tx, scope, "document")}
            self._inner = [
                (below, root, files.of_root(tx, scope, root.name))
                for below, root in roots.roots_inside(tx, scope, self._root)
            ]
        self._below = request.target.relative_to(self._root.path).as_posix()
        self._folder = "" if self._below == "." else f"{display(self._below)}/"
        self._given = {key: value for key in options.REMEMBERED if (value := getattr(request, key)) is not None}
        self._is_lone_file = not request.target.is_dir()
        # Each file's previous state by its name under this root, even if it was ingested through a subfolder.
        self._earlier = {
            self._name(below) + name.removeprefix(root.name): file
            for below, root, theirs in self._inner
            for name, file in theirs.items()
        } | self._known
        self._added: list[FileState] = []
        self.held_secrets = False

    def run(self) -> IngestReport:
        is_new_place = not self._saved
        found = self._walk()
        self._leave_out_forgotten(found)
        try:
            self._read_all(found)
        finally:
            self._warn_of_exposure(is_new_place)
        self._remove(self._vanished(found))
        if not self._request.dry_run:
            self._take_over_inner_roots()
            self._embed()
        return self._report

    def _walk(self) -> Found:
        root = options.taken_over(self._root, ((below, inner) for below, inner, _ in self._inner))
        if not self._is_lone_file:
            root = options.given_for(root, self._folder, self._given)
        found = walk(Path(root.path), self._request.target, options.selections(root))
        identity = roots.identity(Path(root.path))
        is_same = bool(identity) and identity == root.identity
        if self._known and not found.files and not is_same and not any(Path(root.path).iterdir()):
            raise InputError(
                f"{root.path} is empty and may not be the folder that was ingested. Is its drive mounted? Nothing was "
                f"removed. To remove its documents: memory-rag forget --source {root.name}"
            )
        root = replace(root, identity=identity)
        self._saved, self._root = self._saved and root == self._root, root
        for below, cause in sorted(found.unreadable.items()):
            self._report.skipped.append(Skipped(source=self._name(below), reason="unreadable", detail=f"{cause}."))
        self._report.ignored = [
            Omission(source=self._name(below), detail=rule) for below, rule in sorted(found.ignored.items())
        ]
        return found

    def _leave_out_forgotten(self, found: Found) -> None:
        new = {below: file for below, file in found.files.items() if self._name(below) not in self._earlier}
        named = self._name(display(self._below) if self._is_lone_file else self._folder)
        for below in forgotten.among(self._store.ledger, self._scope, self._root, new, named, self._request.dry_run):
            del found.files[below]
            self._report.ignored.append(Omission(source=self._name(below), detail=forgotten.REASON))

    def _warn_of_exposure(self, is_new_place: bool) -> None:
        """Only when something is new, or following a folder would warn every second."""
        with self._store.ledger.read() as tx:
            if self._scope == SHARED:
                exposure.warn_of_shared(tx, self._root, self._added)
            elif self._added or is_new_place:
                exposure.warn_of_private(tx, self._scope, self._root, [*self._known.values(), *self._added])

    def _read_all(self, found: Found) -> None:
        batch: list[_Change] = []
        size, since = 0, time.monotonic()
        with progress_bar("Reading", len(found.files), "file", self._request.progress) as bar:
            try:
                for below, file in sorted(found.files.items()):
                    if change := self._examine(self._name(below), file):
                        batch.append(change)
                        size += len(change.cut) + 1
                    if size >= _BATCH_PASSAGES or (batch and time.monotonic() - since > _BATCH_SECONDS):
                        ready, batch, size, since = batch, [], 0, time.monotonic()
                        self._commit(ready)
                    bar.update()
            except KeyboardInterrupt:
                self._commit(batch)
                raise
            self._commit(batch)

    def _examine(self, name: str, file: File) -> _Change | None:
        """What must be written for one file, which is also noted in the report."""
        if len(name) > MAX_NAME_CHARS or len(name.encode(errors="replace")) > MAX_NAME_BYTES:
            self._report.skipped.append(Skipped(source=name, reason="too_large", detail="Its path is too long."))
            return None
        known, (wanted, ocr) = self._known.get(name), self._wanted(name, file)
        if known and known == replace(wanted, hash=known.hash, reason=known.reason, detail=known.detail):
            self._note(known, changed=False)
            return None
        change = self._read(wanted, known, file, ocr)
        self._note(change.state, changed=change.text is not None)
        if known and not known.reason and known.pipeline != change.state.pipeline:
            self.held_secrets |= change.state.reason == "secret" or secrets.MASK in (change.text or "")
        return change if change.state != known else None

    def _wanted(self, name: str, file: File) -> tuple[FileState, bool]:
        """The state that the file has if nothing has changed, and whether it gets OCR."""
        earlier = self._earlier.get(name)
        own = earlier.options if earlier else {}
        if self._is_lone_file:
            own = own | {key: value for key, value in self._given.items() if key not in ("include", "exclude")}
        chosen = options.of_file(self._root, name.removeprefix(self._name("")), own)
        kind = earlier.pipeline.rpartition(":")[0] if earlier else ""
        state = FileState(
            name=name,
            root=self._root.name,
            signature=signature(file.stat),
            pipeline=self._pipeline(kind, chosen["ocr"]),
            metadata=chosen["metadata"],
            encoding=chosen["encoding"],
            options=own,
        )
        return state, chosen["ocr"]

    def _pipeline(self, kind: str, ocr: bool) -> str:
        return f"{reader_of(kind, ocr=ocr)}.{chunking.VERSION}.{secrets.VERSION}.{self._writer.passage_size}"

    def _read(self, wanted: FileState, known: FileState | None, file: File, ocr: bool) -> _Change:
        try:
            if refusal := refusal_of(wanted.name, ocr=ocr):
                raise refusal
            loaded = load(file.path)
            wanted = replace(wanted, signature=loaded.signature, hash=roots.file_hash(loaded.data))
            wanted = replace(wanted, pipeline=self._pipeline(format_of(loaded.data, wanted.name), ocr))
            if known and replace(known, signature=wanted.signature, detail="") == wanted:
                return _Change(replace(wanted, detail=known.detail))
            document = self._reader.read(
                loaded.data, wanted.name, encoding=wanted.encoding, ocr=ocr, progress=self._request.progress
            )
        except UnreadableError as error:
            kept = error.reason in _TEMPORARY_FAILURES and wanted.name in self._stored
            detail = f"{error.detail} Its earlier version stays in the store." if kept else error.detail
            retry = error.reason == "unreadable"
            return _Change(
                replace(wanted, reason=error.reason, detail=detail, signature="" if retry else wanted.signature)
            )
        state = replace(wanted, detail=" ".join(document.omissions))
        read_before = known is not None and known.hash == wanted.hash and not known.reason
        title = " ".join(PurePosixPath(wanted.name).with_suffix("").parts[1:][-2:])
        cut = self._writer.cut(document, title=title) if read_before or not self._request.dry_run else []
        metadata = documents.metadata_of(document, wanted.metadata)
        if read_before:  # A new reader, or a new option, often gives the same result.
            with self._store.ledger.read() as tx:
                if documents.is_stored(Write(tx, self._scope), wanted.name, document.text, cut, metadata):
                    return _Change(state)
        return _Change(state, document.text, cut, document.time or loaded.time, metadata)

    def _note(self, state: FileState, *, changed: bool) -> None:
        report, stored = self._report, state.name in self._stored
        if state.reason:
            report.skipped.append(Skipped(source=state.name, reason=state.reason, detail=state.detail))
            if stored and state.reason not in _TEMPORARY_FAILURES and state.name in self._known:
                report.removed.append(state.name)
        else:
            (report.unchanged if not changed else report.updated if stored else report.added).append(state.name)
            self._added += [] if stored else [state]
            report.partial += [Omission(source=state.name, detail=state.detail)] if state.detail else []

    def _commit(self, batch: list[_Change]) -> None:
        if self._request.dry_run or (self._saved and not batch):
            return
        with self._store.ledger.write() as tx:
            self._claim_name(tx)
            write = Write(tx, self._scope)
            for change in batch:
                state = change.state
                if change.text is not None and change.time is not None:
                    write.put_document(state.name, change.text, change.cut, change.time, change.metadata)
                elif state.reason and state.name in self._report.removed:
                    self._drop(tx, [state.name], {})
                files.save_file(tx, self._scope, state)
        self._saved = True
        self._store.follow([self._store.keywords(self._scope)], due_only=True)

    def _claim_name(self, tx: Transaction) -> None:
        if not self._saved:  # Raises if another process has given the name to another folder meanwhile.
            roots.root_for(tx, self._scope, self._request.target, self._root.name)
        files.save_root(tx, self._scope, self._root)

    def _vanished(self, found: Found) -> list[str]:
        present = {self._name(below) for below in (*found.files, *found.unreadable)}
        unreadable = tuple(f"{self._name(below)}/" for below in found.unreadable)
        within = self._name(self._folder)
        gone = (name for name in self._known if name.startswith(within) and name not in present)
        return [name for name in gone if not name.startswith(unreadable)]

    def _remove(self, names: list[str]) -> None:
        # Remove last, so that a renamed file has already reused the vectors of its old name.
        self._report.removed += [name for name in names if name in self._stored]
        if self._request.dry_run:
            return
        with self._store.ledger.read() as tx:
            new_names = renames.new_names(tx, self._scope, names, self._report.added)
        for at in range(0, len(names), 100):
            with self._store.ledger.write() as tx:
                self._drop(tx, names[at : at + 100], new_names)

    def _drop(self, tx: Transaction, names: list[str], new_names: Mapping[str, str]) -> None:
        files.drop_files(tx, self._scope, names)
        for document in filter(None, (parts.document(tx, self._scope, name) for name in names)):
            renames.release_answers(tx, document, new_names.get(document.source.name))
            derived.remove(tx, [document])

    def _take_over_inner_roots(self) -> None:
        """Files that were ingested through a subfolder, and now through this folder, keep only the new name."""
        with self._store.ledger.read() as tx:
            mine = files.of_root(tx, self._scope, self._root.name) if self._inner else {}
        for below, root, theirs in self._inner:
            paths = {name: name.removeprefix(root.name) for name in theirs}
            doubled = [
                name
                for name, path in paths.items()
                if self._name(below) + path in mine or not os.path.lexists(root.path + path)
            ]
            self._remove(doubled)
            if len(doubled) == len(theirs):
                with self._store.ledger.write() as tx:
                    files.drop_root(tx, self._scope, root.name)

    def _embed(self) -> None:
        self._store.follow([self._store.keywords(self._scope)])
        with self._store.ledger.read() as tx:
            waiting = vectors.pending_count(tx, self._scope)
        try:
            with progress_bar("Embedding", waiting, "passage", self._request.progress) as bar:
                self._report.embedded = self._writer.embed_pending(self._scope, bar.update)
        except EmbedderError as error:
            raise type(error)(f"{error} The text is stored and found by keyword; ingest again to embed it.") from error
        self._store.follow(self._store.indexes(self._scope))

    def _name(self, below: str) -> str:
        return f"{self._root.name}/{below}"
