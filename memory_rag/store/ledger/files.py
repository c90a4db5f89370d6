"""What the store remembers about the folders that it follows and the files in them."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import astuple, dataclass, field
from typing import Any

from memory_rag.records import SkipReason
from memory_rag.store.ledger import tombstones
from memory_rag.store.ledger.transactions import Transaction


@dataclass(frozen=True)
class Root:
    name: str
    path: str
    whole: bool = True
    """False while only single files of the folder have been ingested."""
    identity: str = ""
    """The folder's device and inode, by which an unmounted drive differs from an emptied folder."""
    include: list[str] = field(default_factory=list)
    exclude: list[str] = field(default_factory=list)
    metadata: dict[str, Any] = field(default_factory=dict)
    encoding: str | None = None
    subfolders: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The options that were given for subfolders, by their path below the root with a closing slash."""
    ocr: bool = False


@dataclass(frozen=True)
class FileState:
    name: str
    root: str
    signature: str = ""
    """Size and timestamps. While they are unchanged, the file is not read again."""
    hash: str = ""
    pipeline: str = ""
    """The versions and settings that made its passages."""
    metadata: dict[str, Any] = field(default_factory=dict)
    encoding: str | None = None
    reason: SkipReason | None = None
    """Why it was skipped."""
    detail: str = ""
    """Details of why it was skipped or, if `reason` is None, what could not be read."""
    options: dict[str, Any] = field(default_factory=dict)
    """The options that were given for this file alone."""


# The stored keys, in the order of the fields above. The ledger and exports hold them, so they never change.
# Records that were stored before a key was added lack it, so new keys go last.
ROOT_KEYS = ("name", "path", "whole", "identity", "include", "exclude", "metadata", "encoding", "subfolders", "ocr")
FILE_KEYS = ("name", "root", "signature", "hash", "pipeline", "metadata", "encoding", "reason", "detail", "options")


def to_json(record: Root | FileState, *, without: int = 0) -> dict[str, Any]:
    """For the ledger, `without` leaves out the first keys, which it stores as columns."""
    return dict(list(zip(ROOT_KEYS if isinstance(record, Root) else FILE_KEYS, astuple(record), strict=True))[without:])


def root_from_json(data: Mapping[str, Any]) -> Root:
    return Root(*(data[key] for key in ROOT_KEYS if key in data))


def file_from_json(data: Mapping[str, Any]) -> FileState:
    return FileState(*(data[key] for key in FILE_KEYS if key in data))


def roots(tx: Transaction, scope: str | None = None) -> list[tuple[str, Root]]:
    """Roots with their scopes."""
    rows = sorted(tx.rows("SELECT scope, name, settings FROM roots"))
    return [
        (owner, root_from_json({"name": name, **json.loads(settings)}))
        for owner, name, settings in rows
        if scope in (None, owner)
    ]


def save_root(tx: Transaction, scope: str, root: Root) -> None:
    tx.run(
        "INSERT INTO roots VALUES (?, ?, ?) ON CONFLICT (scope, name) DO UPDATE SET settings = excluded.settings",
        scope,
        root.name,
        json.dumps(to_json(root, without=1)),
    )


def drop_root(tx: Transaction, scope: str, name: str) -> None:
    tx.run("DELETE FROM files WHERE scope = ? AND root = ?", scope, name)
    tx.run("DELETE FROM roots WHERE scope = ? AND name = ?", scope, name)


def of_root(tx: Transaction, scope: str, root: str) -> dict[str, FileState]:
    return {file.name: file for file in _files(tx, "scope = ? AND root = ?", scope, root)}


def named(tx: Transaction, scope: str, name: str) -> FileState | None:
    return next(iter(_files(tx, "scope = ? AND name = ?", scope, name)), None)


def not_read_whole(tx: Transaction, scope: str) -> list[FileState]:
    """The files that were skipped, or read in part."""
    return _files(tx, """scope = ? AND replace(state, '"detail": ""', '') = state""", scope)


def _files(tx: Transaction, condition: str, *values: object) -> list[FileState]:
    rows = sorted(tx.rows(f"SELECT name, root, state FROM files WHERE {condition}", *values))
    return [file_from_json({"name": name, "root": root, **json.loads(state)}) for name, root, state in rows]


def save_file(tx: Transaction, scope: str, file: FileState) -> None:
    tx.run(
        "INSERT INTO files VALUES (?, ?, ?, ?) "
        "ON CONFLICT (scope, name) DO UPDATE SET root = excluded.root, state = excluded.state",
        scope,
        file.name,
        file.root,
        json.dumps(to_json(file, without=2)),
    )


def drop_files(tx: Transaction, scope: str, names: Iterable[str]) -> None:
    tx.many("DELETE FROM files WHERE scope = ? AND name = ?", ((scope, name) for name in names))


def keep_out(tx: Transaction, scope: str, name: str) -> None:
    """Leave a synced file, or a folder whose name ends with a slash, out of later syncs. Other names have no effect."""
    known = _files(tx, "scope = ? AND name = ? AND root <> ''", scope, name)
    for _, root in roots(tx, scope) if known or name.endswith("/") else ():
        if name.startswith(f"{root.name}/"):
            tombstones.add(tx, scope, tombstone_keys(root, name, known[0].hash if known else ""))


def tombstone_keys(root: Root, name: str, content: str = "") -> list[tombstones.Key]:
    """Three keys: the name survives a moved root, the path a new root above it, and the content hash a rename."""
    keys = [("file", name), ("path", root.path.rstrip("/") + name.removeprefix(root.name)), ("bytes", content)]
    return [key for key in keys if key[1]]
