"""The embedder of one store: the caller's choice, checked against the one that the ledger records."""

import enum
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from memory_rag.errors import EmbedderError
from memory_rag.models import embedder_specs, minilm
from memory_rag.models.embedder import CheckedEmbedder, WrongEmbedderError
from memory_rag.models.embedder_specs import spec_of
from memory_rag.store.ledger import passages, vectors
from memory_rag.store.ledger.transactions import Transaction
from memory_rag.store.store import Store


class Unset(enum.Enum):
    """`embedder=` was left out, which differs from None."""

    RECORDED = "the store's own"


class Active(NamedTuple):
    recorded: vectors.Recorded
    model: CheckedEmbedder


class Embedding:
    def __init__(self, store: Store, model: CheckedEmbedder | Unset | None) -> None:
        self._store = store
        self.unset = model is Unset.RECORDED
        self._keywords_only = model is None
        self._model = None if isinstance(model, Unset) else model
        self._active: Active | None = None
        self._coming: CheckedEmbedder | None = None
        with store.ledger.read() as tx:
            if self._model and (recorded := vectors.active(tx)) and recorded.size:
                self._model = embedder_specs.as_recorded(self._model, recorded.name, recorded.spec)
            settled = self._is_settled(tx)
        if not settled and not store.read_only:
            with store.ledger.write() as tx:
                if not self._is_settled(tx):
                    self._record(tx)

    def active(self) -> Active | None:
        """What to embed with, or None for keywords alone. It follows a conversion made by another process."""
        if self._keywords_only:
            return None
        active = self._active  # Another thread may adopt a new one.
        with self._store.ledger.read() as tx:
            if active and active.recorded.id == tx.embedder_id and active.recorded.size:
                return active
            recorded = vectors.active(tx)
        if recorded is None:
            return None
        at_hand = (self._coming, active and active.model, self._model)
        model = next((one for one in at_hand if one and is_same(one, recorded)), None)
        model = model or embedder_specs.rebuilt(recorded.name, recorded.spec)
        if model is None:
            raise EmbedderError(
                f"This store was built with your own embedder, {recorded.name}. Open it from Python with "
                "embedder=, or convert it: memory-rag reembed MODEL"
            )
        active = self._active = Active(recorded, model)
        return active

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Load no model inside this block. Passages written in it are embedded later."""
        before, self._keywords_only = self._keywords_only, True
        try:
            yield
        finally:
            self._keywords_only = before

    def expect(self, model: CheckedEmbedder | None) -> None:
        """Keep a model ready to use as soon as the store is converted to it."""
        self._coming = model

    def adopt(self, model: CheckedEmbedder | None) -> None:
        """Use the embedder that the store has just been converted to."""
        self._model, self._active, self._keywords_only = model, None, model is None

    def _is_settled(self, tx: Transaction) -> bool:
        """Whether the ledger needs no change. Raises if the store's vectors are another embedder's."""
        if "embedder" not in tx.meta:
            return False
        if self._model is None:
            return True
        recorded, wanted = vectors.active(tx), spec_of(self._model)
        if recorded and is_same(self._model, recorded):
            return wanted["kind"] == "own" or not _moved(wanted, recorded.spec)
        # A recorded embedder that never produced a vector, such as a mistyped name, may be replaced.
        if not (recorded.size if recorded else passages.count(tx)):
            return False
        built = embedder_specs.described(recorded.name, recorded.spec) if recorded else "no embedder (keywords only)"
        how = "memory.reembed(embedder)" if wanted["kind"] == "own" else f"memory-rag reembed {self._model.name}"
        raise WrongEmbedderError(
            f"This store was built with {built}, not {embedder_specs.described(self._model.name, wanted)}. "
            f"Open it without `embedder=`, or convert it: {how}"
        )

    def _record(self, tx: Transaction) -> None:
        model = CheckedEmbedder(minilm.MiniLM()) if self.unset else self._model
        recorded = vectors.active(tx)
        if model is None:
            vectors.switch(tx, 0)
        elif recorded and is_same(model, recorded):
            vectors.amend(tx, recorded._replace(spec=spec_of(model)))
        else:
            vectors.switch(tx, vectors.record(tx, model.name, spec_of(model)).id)


def is_same(model: CheckedEmbedder, recorded: vectors.Recorded) -> bool:
    return embedder_specs.described(model.name, spec_of(model)) == embedder_specs.described(
        recorded.name, recorded.spec
    )


def _moved(wanted: embedder_specs.Spec, recorded: embedder_specs.Spec) -> bool:
    """Whether the caller gave the recorded model a new setting, such as another server address."""
    return any(recorded.get(key) != value for key, value in wanted.items() if key != "kind")
