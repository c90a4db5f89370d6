"""The part of a migration that SQL cannot do. It runs when a store of an earlier format is first opened."""

import shutil
from dataclasses import replace

from memory_rag.messages import citations_in
from memory_rag.people.facts import restore_passages
from memory_rag.store.ledger import derived, files, parts
from memory_rag.store.ledger.transactions import Transaction
from memory_rag.store.writer import Writer

_BATCH = 200


def finish_upgrade(writer: Writer) -> None:
    """Each step can be repeated, so a kill does no harm."""
    with writer.store.ledger.read() as tx:
        due = [step for key, step in (("upgrading", _to_format_4), ("finding_orphans", _to_format_5)) if key in tx.meta]
    for step in [] if writer.store.read_only else due:
        step(writer)


def _to_format_4(writer: Writer) -> None:
    store = writer.store
    for label in ("keyword", "vector"):  # Before format 3, all users shared two indexes.
        shutil.rmtree(store.index_folder / f"{label}-private", ignore_errors=True)
    store.follow([store.vectors], due_only=True)  # A vector index from before format 3 has another identity.
    restore_passages(writer)
    with store.ledger.write() as tx:
        keep_file_options(tx)
        tx.run("DELETE FROM meta WHERE key = 'upgrading'")


def _to_format_5(writer: Writer) -> None:
    """Index the answers that have outlasted a document. The ledger notes the id of the last one that was examined."""
    while True:
        with writer.store.ledger.write() as tx:
            after = tx.meta.get("finding_orphans")
            if after is None or not (answers := parts.unsearchable_answers(tx, int(after), _BATCH)):
                tx.run("DELETE FROM meta WHERE key = 'finding_orphans'")
                return
            for answer in answers:
                derived.tie(tx, answer, citations_in(answer.payload))
            tx.set("finding_orphans", answers[-1].id)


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
