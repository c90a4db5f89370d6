"""What a search reads of one scope: its rows, with their terms, vectors and metadata."""

import numpy as np

from memory_rag.store.indexes.arrays import Arrays, Floats, Ints
from memory_rag.store.indexes.keyword_index import Snapshot
from memory_rag.store.indexes.labels import Labels
from memory_rag.store.indexes.postings import Postings, Tail, Terms
from memory_rag.store.indexes.rows import Rows
from memory_rag.store.indexes.sketch import Sketch
from memory_rag.store.ledger import vectors
from memory_rag.store.ledger.transactions import Transaction


class Catalog(Rows):
    _tail: Tail

    def __init__(self, tx: Transaction, scope: str) -> None:
        super().__init__(tx, scope)
        self._terms, self.sketch, self.labels = Terms(), Sketch(), Labels(scope)

    def arrays(self, tx: Transaction) -> Arrays:
        recorded = vectors.active(tx)
        size = recorded.size if recorded and len(self.embedded) else None
        return super().arrays(tx) | (self.sketch.arrays(tx, self.vector_seq, size) if size else {})

    def restore(self, arrays: Arrays) -> None:
        super().restore(arrays)
        if len(self.embedded):
            self.sketch.restore(arrays)

    def take_keywords(self, tx: Transaction, snapshot: Snapshot) -> None:
        """Attach the keyword index to this view. Call it before `postings` and `frequency`."""
        self._tail = self._terms.follow(tx, self, snapshot)
        self.valid_from = max(self.valid_from, self._tail.snapshot.applied)

    def postings(self, *terms: str) -> Postings:
        """The rows that hold any of the terms."""
        return self._terms.postings(self, self._tail, terms)

    def frequency(self, term: str) -> int:
        """How many rows contain the term: exact for a rare term, an estimate for a common one."""
        return self._terms.frequency(self, self._tail, term)

    def cosines(self, tx: Transaction, rows: Ints, query: Floats) -> Floats:
        """The cosine of each row with a unit vector, or NaN for a row that is not embedded yet."""
        found, ready = np.full(len(rows), np.nan, dtype=np.float32), self.has_vector(rows)
        found[ready] = self.sketch.cosines(tx, self.vector_seq, self.slot[rows[ready]], query)
        return found
