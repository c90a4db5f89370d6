"""Deleting this machine's indexes that are older than their scope's epoch: they hold words that were erased."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from memory_rag.durable import replacing
from memory_rag.store.indexes.index_folder import IndexFolder, lock_of, state_in
from memory_rag.store.indexes.keyword_index import KeywordIndex
from memory_rag.store.ledger import epochs
from memory_rag.store.ledger.transactions import Transaction
from memory_rag.store.scopes import SHARED


def sweep(
    tx: Transaction, parent: Path, shared: Sequence[IndexFolder[Any]], wait: float | None, *, thorough: bool
) -> None:
    """The folder notes how far it has been swept, so that only newer epochs are looked at, unless `thorough`."""
    note, swept, label = parent / "swept", 0, KeywordIndex.label
    with suppress(OSError, ValueError):
        swept = int(note.read_bytes())
    if not parent.exists() or (swept == epochs.latest(tx) and not thorough):
        return
    for bucket, epoch in epochs.since(tx, 0 if thorough or swept > tx.seq else swept).items():
        if bucket == SHARED:
            for index in shared:
                index.discard(unless_sound=True, wait=wait)
        elif any(parent.glob(f"{label}-{bucket}*")):  # A writer's lock file is there before it reads the ledger.
            with lock_of(parent, label, bucket).held(wait):
                for folder in filter(Path.is_dir, list(parent.glob(f"{label}-{bucket}*"))):
                    if (state := state_in(folder)) is None or state.born < epoch:
                        shutil.rmtree(folder)
    with replacing(note) as file:
        file.write(b"%d" % epochs.latest(tx))
