"""Converting a store to another embedder. The old vectors serve until every passage has a new one."""

from memory_rag.errors import EmbedderError
from memory_rag.models.embedder import CheckedEmbedder
from memory_rag.models.embedder_specs import spec_of
from memory_rag.progress import progress_bar
from memory_rag.store.embedding import Active, is_same
from memory_rag.store.ledger import passages, vectors
from memory_rag.store.ledger.transactions import Ledger
from memory_rag.store.scopes import SHARED
from memory_rag.store.writer import BATCH, Writer


def reembed(writer: Writer, model: CheckedEmbedder | None, progress: bool) -> int:
    """Returns how many passages were embedded. Run again after an interruption, it goes on where it stopped."""
    ledger = writer.store.ledger
    embedded = target = 0
    if model is not None:
        active = _target(ledger, model)
        target = active.recorded.id
        with ledger.read() as tx:
            lacking = vectors.lacking(tx, target)
        with progress_bar("Embedding", len(lacking), "passage", progress) as bar:
            for at in range(0, len(lacking), BATCH):
                with ledger.read() as tx:
                    batch = passages.with_ids(tx, lacking[at : at + BATCH])
                embedded += writer.embed(active, batch)
                bar.update(len(batch))
    writer.embedding.expect(model)  # Another thread may search between the switch and `adopt`.
    with ledger.write() as tx:
        if target and target not in vectors.embedders(tx):
            raise EmbedderError("Another process converted the store meanwhile. Run reembed again to overrule it.")
        vectors.switch(tx, target)
    writer.embedding.adopt(model)
    embedded += writer.embed_pending(None)  # What was written while the conversion ran.
    writer.store.follow(writer.store.indexes(SHARED))
    return embedded


def _target(ledger: Ledger, model: CheckedEmbedder) -> Active:
    size = len(model.query("A model that cannot be loaded should fail before anything is recorded.", None))
    with ledger.write() as tx:
        begun = (one for one in vectors.embedders(tx).values() if is_same(model, one) and one.size in (None, size))
        recorded = next(begun, None) or vectors.record(tx, model.name, {})
        recorded = recorded._replace(spec=spec_of(model), size=size)
        vectors.amend(tx, recorded)
    return Active(recorded, model)
