"""Keeping the files that were forgotten or replaced out of a sync, until they are ingested by name."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath

from memory_rag.ingest.roots import file_hash
from memory_rag.ingest.walk import File, load
from memory_rag.store.ledger import files, tombstones
from memory_rag.store.ledger.files import Root
from memory_rag.store.ledger.tombstones import Key
from memory_rag.store.ledger.transactions import Ledger
from memory_rag.store.scopes import for_documents
from memory_rag.store.store import Store
from memory_rag.text.layout import UnreadableError

REASON = "It was forgotten or replaced. To store it again, ingest it by its own path"


def among(ledger: Ledger, scope: str, root: Root, new: Mapping[str, File], named: str, dry_run: bool) -> list[str]:
    """The `new` files to leave out. The file or folder that the caller `named` is allowed again from now on."""
    with ledger.read() as tx:
        if not (new and tombstones.exist(tx, scope)):
            return []
    keys = {below: _keys(root, f"{root.name}/{below}", file, named) for below, file in new.items()}
    let_in = keys.pop(named.removeprefix(f"{root.name}/"), None) or files.tombstone_keys(root, named)
    with ledger.read() as tx:
        buried = tombstones.among(tx, scope, [*let_in, *(key for some in keys.values() for key in some)])
    if buried.intersection(let_in) and not dry_run:
        with ledger.write() as tx:
            tombstones.remove(tx, scope, let_in)
    return [below for below, some in keys.items() if buried.intersection(some)]


def _keys(root: Root, name: str, file: File, named: str) -> list[Key]:
    """The file's own keys, and those of its folders below the one that was named."""
    content = ""
    with suppress(UnreadableError):  # The sync reports it.
        content = file_hash(load(file.path).data)
    folders = [f"{one}/" for one in PurePosixPath(name).parents if len(f"{one}/") > len(named)]
    return files.tombstone_keys(root, name, content) + [
        key for one in folders for key in files.tombstone_keys(root, one)
    ]


def is_forgotten(store: Store, path: Path, user: str | None, group: str | None) -> bool:
    """For `--watch`, which must not ingest a forgotten path by name: that would bring it back."""
    with store.ledger.read() as tx:
        return bool(tombstones.among(tx, for_documents(user, group), [("path", f"{path}{end}") for end in ("", "/")]))
