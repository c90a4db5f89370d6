"""Cheap vectors for scale runs, which cluster as real ones do."""

import hashlib

import numpy as np
from numpy.typing import NDArray

_NOISE_ROWS = 4_096


class SyntheticVectors:
    """A text's hash picks a real vector, and adds half of another and noise of the same length as that half."""

    def __init__(self, real: NDArray[np.float32]) -> None:
        self._real = real
        noise = np.random.default_rng(0).standard_normal((_NOISE_ROWS, real.shape[1]), dtype=np.float32)
        self._noise = noise / np.linalg.norm(noise, axis=1, keepdims=True)

    def __call__(self, texts: list[str]) -> NDArray[np.float32]:
        digests = b"".join(hashlib.blake2b(text.encode(), digest_size=12).digest() for text in texts)
        first, second, third = np.frombuffer(digests, dtype="<u4").reshape(-1, 3).T
        count = len(self._real)
        mixed = self._real[first % count] + (self._real[second % count] + self._noise[third % _NOISE_ROWS]) / 2
        unit: NDArray[np.float32] = mixed / np.linalg.norm(mixed, axis=1, keepdims=True)
        return unit
