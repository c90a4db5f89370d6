"""What the store remembers about the folders that it follows and the files in them."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from memory_rag.records import SkipReason
from memory_rag.store.ledger import Transaction


@dataclass(frozen=True, kw_only=True)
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


@dataclass(frozen=True, kw_only=True)
class FileState:
    name: str
    root: str
    signature: str = ""
    """Size, times and inode. While they stand, the file is not read again."""
    hash: str = ""
    pipeline: str = ""
    """The versions and settings that made its passages."""
    metadata: dict[str, Any] = field(default_factory=dict)
    encoding: str | None = None
    reason: SkipReason | None = None
    """Why it was skipped."""
    detail: str = ""


def root_to_json(root: Root) -> dict[str, Any]:
    """The form in which the ledger and exports hold a root. The keys are a released format."""
    return {
        "name": root.name,
        "path": root.path,
        "whole": root.whole,
        "identity": root.identity,
        "include": root.include,
        "exclude": root.exclude,
        "metadata": root.metadata,
        "encoding": root.encoding,
    }


def root_from_json(data: Mapping[str, Any]) -> Root:
    return Root(
        name=data["name"],
        path=data["path"],
        whole=data["whole"],
        identity=data["identity"],
        include=data["include"],
        exclude=data["exclude"],
        metadata=data["metadata"],
        encoding=data["encoding"],
    )


def file_to_json(file: FileState) -> dict[str, Any]:
    """The form in which the ledger and exports hold a file's state. The keys are a released format."""
    return {
        "name": file.name,
        "root": file.root,
        "signature": file.signature,
        "hash": file.hash,
        "pipeline": file.pipeline,
        "metadata": file.metadata,
        "encoding": file.encoding,
        "reason": file.reason,
        "detail": file.detail,
    }


def file_from_json(data: Mapping[str, Any]) -> FileState:
    return FileState(
        name=data["name"],
        root=data["root"],
        signature=data["signature"],
        hash=data["hash"],
        pipeline=data["pipeline"],
        metadata=data["metadata"],
        encoding=data["encoding"],
        reason=data["reason"],
        detail=data["detail"],
    )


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
        json.dumps({key: value for key, value in root_to_json(root).items() if key != "name"}),
    )


def drop_root(tx: Transaction, scope: str, name: str) -> None:
    tx.run("DELETE FROM files WHERE scope = ? AND root = ?", scope, name)
    tx.run("DELETE FROM roots WHERE scope = ? AND name = ?", scope, name)


def of_root(tx: Transaction, scope: str, root: str) -> dict[str, FileState]:
    rows = tx.rows("SELECT name, state FROM files WHERE scope = ? AND root = ?", scope, root)
    return {name: file_from_json({"name": name, "root": root, **json.loads(state)}) for name, state in sorted(rows)}


def save_file(tx: Transaction, scope: str, file: FileState) -> None:
    tx.run(
        "INSERT INTO files VALUES (?, ?, ?, ?) "
        "ON CONFLICT (scope, name) DO UPDATE SET root = excluded.root, state = excluded.state",
        scope,
        file.name,
        file.root,
        json.dumps({key: value for key, value in file_to_json(file).items() if key not in ("name", "root")}),
    )


def drop_files(tx: Transaction, scope: str, names: Iterable[str]) -> None:
    tx.many("DELETE FROM files WHERE scope = ? AND name = ?", ((scope, name) for name in names))
