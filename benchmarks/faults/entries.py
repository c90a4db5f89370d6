"""Texts that each hold one unique word, and an embedder that gives each such word a direction of its own."""

import hashlib
import random
import re

import numpy as np
from numpy.typing import NDArray

WORD = re.compile(r"zq\d{12}")
PASSAGE_SIZE = 50
"""Room for one entry and not for two."""

_SIZES = {"hash-a": 16, "hash-b": 24}


def new_words(rng: random.Random, count: int) -> tuple[str, ...]:
    return tuple(f"zq{rng.randrange(10**12):012d}" for _ in range(count))


def text_of(*words: str) -> str:
    return "\n\n".join(f"The crate {word} is sealed." for word in words)


class HashEmbedder:
    """Costs next to nothing, and makes the nearest passage to a word the one that holds it."""

    def __init__(self, name: str = "hash-a") -> None:
        self.name = name

    def embed_documents(self, texts: list[str]) -> NDArray[np.float32]:
        return np.array([self.embed_query(text) for text in texts])

    def embed_query(self, text: str) -> NDArray[np.float32]:
        key = (WORD.findall(text) or [text])[-1]
        digest = hashlib.shake_128(f"{self.name} {key}".encode()).digest(_SIZES[self.name])
        return np.frombuffer(digest, dtype=np.int8).astype(np.float32)
