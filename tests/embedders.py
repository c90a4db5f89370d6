"""Embedders that cost nothing, for tests about what is embedded and when."""

import re
import zlib

import numpy as np


class Counting:
    """Hashes words into a vector, and keeps the texts that it was given."""

    def __init__(self, name="counting", size=64):
        self.name, self.size = name, size
        self.texts = []
        self.broken = False

    def embed_documents(self, texts):
        if self.broken:
            raise RuntimeError("out of order")
        self.texts += texts
        return [self.embed_query(text) for text in texts]

    def embed_query(self, text):
        vector = np.full(self.size, 1e-3, dtype=np.float32)
        for word in re.findall(r"\w+", text.lower()):
            vector += np.random.default_rng(zlib.crc32(word.encode())).standard_normal(self.size)
        return vector
