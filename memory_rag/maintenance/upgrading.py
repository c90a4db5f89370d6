"""The part of a migration that SQL cannot do. It runs when a store from before format 4 is first opened."""

import shutil
from dataclasses import replace

from memory_rag.people.facts import restore_passages
from memory_rag.store.ledger import files
from memory_rag.store.ledger.transactions import Transaction
from memory_rag.store.writer import Writer


def finish_upgrade(writer: Writer) -> None:
    """Each step can be repeated, so a kill does no harm."""
    store = writer.store
    with store.ledger.read() as tx:
        if "upgrading" not in tx.meta or store.read_only:
            return
    for label in ("keyword", "vector"):  # Before format 3, all users shared two indexes.
        shutil.rmtree(store.index_folder / f"{label}-private", ignore_errors=True)
    store.follow([store.vectors], due_only=True)  # A vector index from before format 3 has another identity.
    restore_passages(writer)
    with store.ledger.write() as tx:
        keep_file_options(tx)
        tx.run("DELETE FROM meta WHERE key = 'upgrading'")


def keep_file_options(tx: Transaction) -> None:
    """Format 1 holds the metadata and encoding that were given for a subfolder only in the states of its files."""
    from memory_rag.ingest import options  # Slow to import, and rarely needed.

    for scope, root in files.roots(tx):
        for file in files.of_root(tx, scope, root.name).values():
            inherited = options.of_file(root, file.name.removeprefix(f"{root.name}/"), file.options)
            if own := {
                key: getattr(file, key) for key in ("metadata", "encoding") if getattr(file, key) != inherited[key]
            }:
                files.save_file(tx, scope, replace(file, options=file.options | own))
