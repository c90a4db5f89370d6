"""A catalog's vectors in memory: the first ones whole, and of every one its signs, 48 bytes for 384 numbers.

Among thousands of near-identical passages, Chroma's graph loses its way to the few that differ. Comparing signs has no
such blind spot, and takes a few nanoseconds a passage. They are the signs of each vector less the mean of all: what a
crowd has in common then counts for nothing, and the passages outside it stand out.
"""

import threading
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from memory_rag.store.indexes.arrays import NO_ROWS, Arrays, Floats, Ints, Mask, appended, distinct, locate
from memory_rag.store.ledger import vectors
from memory_rag.store.ledger.transactions import Transaction

Signs = NDArray[np.uint64]

_WHOLE_BYTES = 128_000_000
_PAGE = 10_000
_SAMPLE = 2_000
_RECENTRE_GROWTH = 1.5  # The mean is recomputed when the number of vectors has grown by this factor.
_BLOCK = 32_768  # This many distances fit in the CPU cache.
_BITS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1).astype(np.float32)


@dataclass(frozen=True)
class _Signs:
    mean: Floats
    centred_at: int
    count: int
    words: tuple[Signs, ...]
    """An array for each 64 numbers of a vector."""


class Sketch:
    """Shared by all views of a catalog. `seqs` are the change numbers of a view's vectors, and a slot a place in it."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._whole: tuple[Floats, int] | None = None
        self._signs: _Signs | None = None
        self._asked = 0
        self.blank = NO_ROWS
        """Slots whose vectors were already removed when they were read. An older view may still need them."""

    @property
    def held(self) -> int:
        """Its approximate size in bytes."""
        return self._whole[0][: self._whole[1]].nbytes if self._whole else 0

    def cosines(self, tx: Transaction, seqs: Ints, slots: Ints, query: Floats) -> Floats:
        if len(slots) > len(seqs) // 4:  # Scoring all is quicker than gathering that many.
            whole = self._loaded(tx, seqs, len(query), len(seqs))
            if self._among(whole, slots).all():
                return np.einsum("ij,j->i", whole, query)[slots]  # type: ignore[no-any-return]
        return np.einsum("ij,j->i", self.matrix(tx, seqs, slots, len(query)), query)  # type: ignore[no-any-return]

    def matrix(self, tx: Transaction, seqs: Ints, slots: Ints, size: int) -> Floats:
        whole = self._loaded(tx, seqs, size, len(slots))
        if (held := self._among(whole, slots)).all():
            return whole[slots]
        found = np.empty((len(slots), size), dtype=np.float32)
        found[held], found[~held] = whole[slots[held]], vectors.numbered(tx, seqs[slots[~held]].tolist(), size)
        return found

    def distances(self, tx: Transaction, seqs: Ints, query: Floats) -> NDArray[np.uint16]:
        """The Hamming distance between the query's signs and those of each slot."""
        signs = self._signed(tx, seqs, len(query))
        asked, found = _signs_of(query[None] - signs.mean)[0], np.zeros(len(seqs), dtype=np.uint16)
        for at in range(0, len(seqs), _BLOCK):
            block = found[at : at + _BLOCK]
            for word, words in zip(asked, signs.words, strict=True):
                block += np.bitwise_count(words[at : at + len(block)] ^ word)
        return found

    def likeness(self, slots: Ints, query: Floats) -> Floats:
        """A finer score: the dot product of the query with each slot's signs. Call `distances` first."""
        assert self._signs
        signs = np.stack([words[slots] for words in self._signs.words], axis=1)
        centred = np.zeros((8 * signs.shape[1], 8), dtype=np.float32)
        centred.flat[: len(query)] = query - self._signs.mean
        by_byte = np.einsum("ij,kj->ik", centred, _BITS)  # What each value of each byte of the signs scores.
        scores = (table.take(values) for table, values in zip(by_byte, signs.view(np.uint8).T, strict=True))
        return sum(scores, np.zeros(len(slots), dtype=np.float32))

    def arrays(self, tx: Transaction, seqs: Ints, size: int) -> Arrays:
        signs = self._signed(tx, seqs, size)
        words = np.stack([words[: signs.count] for words in signs.words])
        return {"signs": words, "mean": signs.mean, "centred_at": np.array(signs.centred_at)}

    def restore(self, arrays: Arrays) -> None:
        words = arrays["signs"]
        self._signs = _Signs(arrays["mean"], int(arrays["centred_at"]), words.shape[1], tuple(words))

    def _among(self, whole: Floats, slots: Ints) -> Mask:
        return (slots < len(whole)) & ~locate(self.blank, slots)[1]

    def _noting_blanks(self, page: Floats, first: int) -> Floats:
        if len(blank := np.flatnonzero(~page.any(axis=1))):
            self.blank = distinct(self.blank, first + blank)
        return page

    def _loaded(self, tx: Transaction, seqs: Ints, size: int, asked: int) -> Floats:
        """The first vectors, whole. They are loaded once reading single ones has cost as much as that would."""
        self._asked += asked
        if self._whole is None and self._asked < len(seqs):
            return np.zeros((0, size), dtype=np.float32)
        wanted = min(len(seqs), _WHOLE_BYTES // (4 * size))
        if self._whole is None or self._whole[1] < wanted:
            with self._lock:
                matrix, count = self._whole or (np.empty((wanted * 3 // 2, size), dtype=np.float32), 0)
                for at in range(count, wanted, _PAGE):
                    page = vectors.numbered(tx, seqs[at : min(at + _PAGE, wanted)].tolist(), size)
                    matrix = appended(matrix, at, self._noting_blanks(page, at))
                self._whole = (matrix, max(count, wanted))
        return self._whole[0][:wanted]

    def _signed(self, tx: Transaction, seqs: Ints, size: int) -> _Signs:
        if (signs := self._signs) and signs.count >= len(seqs):
            return signs
        with self._lock:
            signs = self._signs
            if signs is None or len(seqs) > _RECENTRE_GROWTH * signs.centred_at:
                sample = self.matrix(tx, seqs, np.linspace(0, len(seqs) - 1, _SAMPLE).astype(np.int64), size)
                empty = tuple(np.zeros(0, dtype=np.uint64) for _ in range(0, size, 64))
                signs = _Signs(sample.sum(axis=0) / max(int(sample.any(axis=1).sum()), 1), len(seqs), 0, empty)
            for at in range(signs.count, len(seqs), _PAGE):
                page = self.matrix(tx, seqs, np.arange(at, min(at + _PAGE, len(seqs))), size)
                new = _signs_of(self._noting_blanks(page, at) - signs.mean)
                words = tuple(appended(old, at, more) for old, more in zip(signs.words, new.T, strict=True))
                signs = replace(signs, count=at + len(new), words=words)
            self._signs = signs
        return signs


def _signs_of(matrix: Floats) -> Signs:
    bits = np.zeros((len(matrix), -(-matrix.shape[1] // 64) * 64), dtype=np.bool_)
    bits[:, : matrix.shape[1]] = matrix > 0
    return np.packbits(bits, axis=1).view(np.uint64)
