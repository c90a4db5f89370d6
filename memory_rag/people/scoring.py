"""Telling what a user says for good from what they say in passing, with no chat model.

A ridge regression over a sentence's vector and its words is fitted to examples.txt, once for each embedder.
"""

import functools
import re
import zlib
from importlib import resources
from itertools import pairwise

import numpy as np

from memory_rag.language import own_words, words
from memory_rag.records import content_hash
from memory_rag.store.indexes.arrays import Floats

KINDS = ("lasting", "instruction", "change")
MATTERS = ("home", "work", "food", "health", "family", "pets", "transport", "money", "tools", "pastimes")
COLUMNS = (*KINDS, *MATTERS)
"""What a sentence is scored for. Each score is about 0 for no and 1 for yes."""

LASTING = 0.45
"""A sentence that scores less was said in passing."""
RUNS_ON = 0.3
"""From this score it is still shown with a lasting sentence next to it. Those below are not kept."""

_LASTS = {"passing": 0.0, "episode": 0.35}  # A one-off plan or outing says little of a person months later.
_WORD_SLOTS = 2_048
_PLAIN_SLOTS = 512
_WORDS_WEIGHT = 0.7
_RIDGE = 0.7


@functools.cache
def examples() -> tuple[list[str], Floats]:
    """The sentences, and what each should score."""
    sentences, targets, labels = [], [], set[str]()
    for line in resources.files(__package__).joinpath("examples.txt").read_text("utf-8").splitlines():
        if line.startswith("["):
            labels = set(line.strip("[]").split())
        elif line and not line.startswith("#"):
            sentences.append(line)
            lasting = min(_LASTS.get(label, 1.0) for label in labels)
            targets.append([lasting, *(column in labels for column in COLUMNS[1:])])
    return sentences, np.array(targets, dtype=np.float32)


@functools.cache
def version() -> str:
    sentences, targets = examples()
    return content_hash(
        repr((sentences, targets.tolist(), _WORD_SLOTS, _WORDS_WEIGHT, _RIDGE, RUNS_ON, own_words.VERSION))
    )[:8]


def plain_vectors(sentences: list[str]) -> Floats:
    """What stands in for an embedder's vectors where there is none: the words, hashed."""
    return np.array([_hashed(list(words.content_terms(sentence)), _PLAIN_SLOTS) for sentence in sentences])


def fit(vectors: Floats) -> Floats:
    """The weights, from the vectors of the examples. The last row is the constant."""
    sentences, targets = examples()
    # Embedders differ in how much of their space they use, and the ridge must mean the same for all.
    scale = np.r_[np.full(vectors.shape[1], 1 / max(np.sqrt(vectors.var(axis=0).sum()), 1e-6)), np.ones(_WORD_SLOTS)]
    features = _features(sentences, vectors) * scale
    centre, mean = features.mean(axis=0), targets.mean(axis=0)
    centred = features - centre
    weights = centred.T @ np.linalg.solve(centred @ centred.T + _RIDGE * np.eye(len(centred)), targets - mean)
    return np.vstack([weights * scale[:, None], mean - centre @ weights]).astype(np.float32)


def scores(sentences: list[str], vectors: Floats, weights: Floats) -> Floats:
    scored: Floats = np.einsum("ij,jk->ik", _features(sentences, vectors), weights[:-1]) + weights[-1]
    return scored


def _features(sentences: list[str], vectors: Floats) -> Floats:
    """An embedder blurs the small words, and "always", "I'll" and a question mark say much."""
    tokens = (["^", *re.findall(r"\w+|[?!]", sentence.casefold())] for sentence in sentences)
    worded = [_hashed([*some, *map(" ".join, pairwise(some))], _WORD_SLOTS) for some in tokens]
    return np.hstack([vectors, _WORDS_WEIGHT * np.array(worded)]).astype(np.float32)


def _hashed(tokens: list[str], slots: int) -> Floats:
    vector = np.zeros(slots, dtype=np.float32)
    for code in {zlib.crc32(token.encode()) for token in tokens}:
        vector[code % slots] += 1 if code >> 31 else -1
    return vector / max(float(np.linalg.norm(vector)), 1.0)
