"""Which root a path belongs to, and so what its files are called."""

import hashlib
from dataclasses import replace
from pathlib import Path

from memory_rag.checks import checked_name
from memory_rag.errors import InputError
from memory_rag.ingest.walk import display
from memory_rag.store.ledger import files
from memory_rag.store.ledger.files import Root
from memory_rag.store.ledger.transactions import Transaction

_SAMPLE = 20


def root_for(tx: Transaction, scope: str, target: Path, name: str | None) -> Root:
    """The known root that holds `target`, or a new or moved one."""
    if name is not None and "/" in checked_name(name, "name", 200):
        raise InputError(f"name must not hold a slash: {name!r}.")
    known = [root for _, root in files.roots(tx, scope)]
    whole = target.is_dir()
    folder = target if whole else target.parent
    holders = [root for root in known if root.path == str(folder) or (root.whole and folder.is_relative_to(root.path))]
    if holders:
        root = min(holders, key=lambda root: (not root.whole, len(root.path)))
        if name not in (None, root.name):
            raise InputError(
                f"{target} is already ingested under the name {root.name!r}. "
                f"Leave the name out, or first: memory-rag forget --source {root.name}"
            )
        return replace(root, whole=root.whole or whole)
    name = name or display(folder.name) or "root"
    taken = next((root for root in known if root.name == name), None)
    if taken is None:
        return Root(name=name, path=str(folder), whole=whole)
    if not Path(taken.path).exists() and _is_moved_to(tx, scope, taken, folder):
        return replace(taken, path=str(folder), whole=taken.whole or whole)
    raise InputError(
        f"The name {name!r} belongs to the folder {taken.path}. Give {folder} another with name= (--name), "
        f"or drop the first: memory-rag forget --source {name}"
    )


def roots_inside(tx: Transaction, scope: str, root: Root) -> list[tuple[str, Root]]:
    """Roots that were ingested before this folder above them, each with its path below it."""
    inner = (other for _, other in files.roots(tx, scope) if other.name != root.name)
    return [
        (display(Path(other.path).relative_to(root.path).as_posix()), other)
        for other in inner
        if root.whole and Path(other.path).is_relative_to(root.path)
    ]


def identity(folder: Path) -> str:
    """Empty where the file system has no inode numbers, as on some Windows and network drives."""
    status = folder.stat()
    return f"{status.st_dev}:{status.st_ino}" if status.st_ino else ""


def file_hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def _is_moved_to(tx: Transaction, scope: str, root: Root, folder: Path) -> bool:
    """Whether at least half of a sample of the root's files are in `folder`, byte for byte."""
    read = [file for file in files.of_root(tx, scope, root.name).values() if file.hash]
    sample = read[:: max(1, len(read) // _SAMPLE)]
    same = 0
    for file in sample:
        path = folder / file.name.removeprefix(f"{root.name}/")
        try:
            same += path.is_file() and file_hash(path.read_bytes()) == file.hash
        except OSError:
            continue
    return 2 * same >= len(sample)
