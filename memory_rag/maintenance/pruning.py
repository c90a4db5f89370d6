"""Erasing the messages that are older than a retention period."""

from collections import Counter
from dataclasses import replace
from datetime import datetime

from memory_rag.maintenance.compaction import Eraser
from memory_rag.people import forgetting
from memory_rag.people.selection import OldMessages
from memory_rag.records import Forgotten
from memory_rag.store import scopes
from memory_rag.store.ledger import parts
from memory_rag.store.writer import Writer

_BATCH = 500


def prune(writer: Writer, eraser: Eraser, until: datetime, user: str | None, *, dry_run: bool) -> Forgotten:
    """Each batch is a `forget` of its own, so others write in between, and a run that is killed can be repeated.

    The newest go first: an answer is then deleted before what it cites, and is not rewritten on the way.
    """
    ledger, total = writer.store.ledger, Counter[str]()
    with ledger.read() as tx:
        users = [None, *parts.owners(tx, scopes.USER)] if user is None else [user]
    for name in users:
        old = OldMessages(user=name, until=until)
        while True:
            with ledger.read() as tx:
                if not parts.said_before(tx, old.scope, until, 1):
                    break
            done = forgetting.preview(writer, old)[0] if dry_run else eraser.forget(replace(old, limit=_BATCH))
            total.update({kind: count for kind, count in vars(done).items() if kind != "pending"})
            if dry_run:
                break
    if not (dry_run or total):
        eraser.erase_leftovers()
    return Forgotten(**total, pending=None)
