"""Which rows of a catalog pass a filter on their metadata or on their source's name. Each is read once."""

import json
import threading
from array import array
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from memory_rag.store.indexes.arrays import NO_ROWS, Mask, locate
from memory_rag.store.indexes.rows import Rows
from memory_rag.store.ledger import parts, passages
from memory_rag.store.ledger.transactions import Transaction
from memory_rag.store.scopes import SHARED

_CACHED_TESTS = 64


class Labels:
    """Shared by all views of a catalog."""

    def __init__(self, scope: str) -> None:
        self._scope, self._lock = scope, threading.Lock()
        self._rows: dict[str, dict[str, array[int]]] = defaultdict(lambda: defaultdict(lambda: array("q")))
        self._through = 0
        self._skipped = NO_ROWS
        """Rows that were already removed when this was cached. An older view may still need them."""
        self._verdicts: dict[Callable[[str], bool], Mask] = {}

    def named(self, tx: Transaction, catalog: Rows, wanted: Callable[[str], bool]) -> Mask:
        """A mask of the rows whose source's name passes the test."""
        verdicts = self._verdicts.get(wanted, np.zeros(0, dtype=np.bool_))
        if new := catalog.source_id[len(verdicts) : int(catalog.source.max()) + 1].tolist():
            names = parts.names(tx, new)
            verdicts = np.concatenate([verdicts, [number in names and wanted(names[number]) for number in new]])
            if self._scope == SHARED:  # Only these are cached: private scopes have facts, whose sources can be renamed.
                self._verdicts = (self._verdicts if len(self._verdicts) < _CACHED_TESTS else {}) | {wanted: verdicts}
        return verdicts[catalog.source]

    def having(self, tx: Transaction, catalog: Rows, key: str, wanted: Sequence[Any] | Callable[[Any], bool]) -> Mask:
        """A mask of the rows whose metadata under the key, or an item of it, matches these values or this test."""
        with self._lock:
            self._follow(tx, catalog)
            held = self._rows.get(key, {})
            values = (
                [text for text in held if wanted(json.loads(text))] if callable(wanted) else map(_comparable, wanted)
            )
            rows = np.frombuffer(b"".join(held.get(value, b"") for value in values), dtype=np.int64)
        mask = np.zeros(catalog.size, dtype=np.bool_)
        mask[rows[rows < catalog.size]] = True
        return mask

    def _follow(self, tx: Transaction, catalog: Rows) -> None:
        if self._through < catalog.ids[-1]:
            parsed: dict[str, list[tuple[str, str]]] = {}
            found = passages.metadata_rows(tx, self._scope, self._through)
            rows, present = locate(catalog.ids, np.array([number for number, _ in found], dtype=np.int64))
            for row, is_there, (_, text) in zip(rows.tolist(), present.tolist(), found, strict=True):
                for name, value in (parsed.get(text) or parsed.setdefault(text, _pairs(json.loads(text)))) * is_there:
                    self._rows[name][value].append(row)
            first = catalog.size - catalog.count_after(self._through)
            self._skipped = np.concatenate([self._skipped, first + np.flatnonzero(~catalog.alive[first:])])
            self._through = int(catalog.ids[-1])
        skipped = self._skipped[self._skipped < catalog.size]
        for number, hit in passages.hits(tx, catalog.ids[skipped[catalog.alive[skipped]]].tolist()).items():
            for name, value in _pairs(hit.metadata):
                self._rows[name][value].append(int(catalog.ids.searchsorted(number)))


def _pairs(metadata: dict[str, Any]) -> list[tuple[str, str]]:
    return [
        (key, _comparable(item))
        for key, value in metadata.items()
        for item in (value if isinstance(value, list) else [value])
    ]


def _comparable(value: Any) -> str:
    """Equal for 2 and 2.0, and different for 1, True and "1"."""
    return json.dumps(int(value) if isinstance(value, float) and value.is_integer() else value, sort_keys=True)
