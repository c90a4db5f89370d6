"""Warning when files of a private folder are stored for everyone too."""

import logging
from collections.abc import Collection
from pathlib import Path

from memory_rag.store.ledger import files
from memory_rag.store.ledger.files import FileState, Root
from memory_rag.store.ledger.transactions import Transaction
from memory_rag.store.scopes import SHARED

_LISTED = 100

log = logging.getLogger(__name__)


def warn_of_shared(tx: Transaction, root: Root, added: Collection[FileState]) -> None:
    """Of the files that were `added` to the shared `root`, name those that lie in a private folder, or once did."""
    for scope, private in files.roots(tx) if added else ():
        gone = not Path(private.path).exists()
        if scope != SHARED and (gone or _overlap(root, private)):
            theirs = files.of_root(tx, scope, private.name).values()
            moved = {file.hash for file in theirs} if gone else set()
            _warn(scope, private, _within(private, theirs, root, added) | {f.name for f in added if f.hash in moved})


def warn_of_private(tx: Transaction, scope: str, root: Root, present: Collection[FileState]) -> None:
    """Name the shared documents that lie in the private `root`, which holds the files `present`."""
    for _, shared in files.roots(tx, SHARED):
        if _overlap(root, shared):
            stored = [file for file in files.of_root(tx, SHARED, shared.name).values() if not file.reason]
            _warn(scope, root, _within(root, present, shared, stored))


def _overlap(one: Root, other: Root) -> bool:
    return Path(one.path).is_relative_to(other.path) or Path(other.path).is_relative_to(one.path)


def _within(private: Root, theirs: Collection[FileState], shared: Root, stored: Collection[FileState]) -> set[str]:
    if private.whole:
        return {file.name for file in stored if _path(shared, file).is_relative_to(private.path)}
    paths = {_path(private, file) for file in theirs}
    return {file.name for file in stored if _path(shared, file) in paths}


def _path(root: Root, file: FileState) -> Path:
    return Path(root.path, file.name.removeprefix(f"{root.name}/"))


def _warn(scope: str, private: Root, names: set[str]) -> None:
    if names:
        more = f" and {len(names) - _LISTED:,} more" if len(names) > _LISTED else ""
        log.warning(
            "%s is private to %s, but its files are in a shared folder too. Everyone can read: %s%s. "
            "To keep them private, ingest the shared folder with an exclude that names them.",
            private.path,
            scope.replace(":", " ", 1),
            ", ".join(sorted(names)[:_LISTED]),
            more,
        )
