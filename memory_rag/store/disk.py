"""Folders that are private to their owner, and telling whether a file has changed."""

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class Stamp(NamedTuple):
    """Changes when a file is written or replaced."""

    inode: int
    size: int
    modified: int


def stamp(path: Path | str) -> Stamp | None:
    try:
        status = os.stat(path)  # noqa: PTH116  (each search takes dozens)
    except OSError:
        return None
    return Stamp(status.st_ino, status.st_size, status.st_mtime_ns)


def make_private_folder(folder: Path) -> None:
    """Make `folder` if it is missing. One that already holds other things keeps its permissions."""
    folder.mkdir(0o700, parents=True, exist_ok=True)
    if not any(folder.iterdir()):
        with suppress(PermissionError):  # It belongs to someone else, as a mounted volume may.
            folder.chmod(0o700)


def keep_out_of_git(folder: Path) -> None:
    """Write a new store's .gitignore. The hook checks its mode and times to see that the store was made here."""
    with suppress(OSError):  # Opening the ledger reports why the folder cannot be used.
        if not folder.exists() or (folder.name == ".memory_rag" and not any(folder.iterdir())):
            make_private_folder(folder)
            with open(folder / ".gitignore", "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                file.write("*\n")
