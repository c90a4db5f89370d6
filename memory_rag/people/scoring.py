"""The classifier: what kind of thing a user's sentence or request is, and what it is about, with no chat model.

A ridge regression over a sentence's vector and its words is fitted to examples.txt, once for each embedder. To mend a
misjudged sentence, add examples of its kind there.
"""

import functools
import re
import zlib
from collections import Counter
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

import numpy as np

from memory_rag.language import cues, own_words, words
from memory_rag.records import content_hash
from memory_rag.store.indexes.arrays import Floats

KINDS = (
    "lasting",  # It will still say something of the person in a month.
    "instruction",  # It says how to answer from now on.
    "change",  # Something has begun, ended, been finished or been taken back.
    "choice",  # It picks from, or takes back, what was just said: "the latter", "scrap that".
    "private",  # Health, money, law, sex, belief, or another person's secret.
    "unreal",  # A joke or a hypothetical.
    "handover",  # What follows it was written by or for someone else.
    "request",  # It asks for something, or gives an order for now.
)
REQUEST_KINDS = (
    "impersonal",  # The answer is the same whoever asks.
    "continues",  # It asks for more of the last answer: "any others?".
    "recall",  # It asks about the user's own past.
    "everything",  # It asks for all that is known of them.
    "reply",  # It asks what the assistant once said.
)
PRIVATE_MATTERS = ("health", "allergy", "diet", "mobility", "money", "law", "love", "belief", "secret")
"""A private statement bears on a request through these alone. Work does not call for a colleague's secret."""
MATTERS = (
    *PRIVATE_MATTERS,
    *("food", "home", "work", "family", "pets", "transport", "travel", "exercise", "shopping", "tools", "pastimes"),
)
COLUMNS = (*KINDS, *REQUEST_KINDS, *MATTERS)
"""What a sentence is scored for. Each score is about 0 for no and 1 for yes."""

YES = 0.4
"""From this score a label holds. A ridge pulls the scores of rare labels towards 0, so it is under a half."""
LASTING = 0.42
"""A sentence that scores less was said in passing."""
RUNS_ON = 0.3
"""From this score it is still shown with a lasting sentence next to it."""

_LASTS = {"passing": 0.0, "request": 0.0, "episode": 0.3, "outlook": 0.85}
"""How lasting the examples with these labels are. A one-off outing says little months later; an aim or a value more."""
_WORD_SLOTS = 4_096
_PLAIN_SLOTS = 512
_WORDS_WEIGHT = 0.7
_RIDGE = 1.2

_fitted: dict[bytes, Floats] = {}


def _examples_file() -> str:
    return Path(__file__).with_name("examples.txt").read_text("utf-8")


@functools.cache
def examples() -> tuple[list[str], Floats]:
    """The sentences, and what each should score."""
    sentences, targets, labels = [], [], set[str]()
    for line in _examples_file().splitlines():
        if line.startswith("["):
            labels = set(line.strip("[]").split())
        elif line and not line.startswith("#"):
            sentences.append(line)
            lasting = min(_LASTS.get(label, 1.0) for label in labels)
            targets.append([lasting, *(column in labels for column in COLUMNS[1:])])
    return sentences, np.array(targets, dtype=np.float32)


@functools.cache
def version() -> str:
    markers = [marker.pattern for marker in cues.MARKERS]
    settings = (COLUMNS, _LASTS, _WORD_SLOTS, _WORDS_WEIGHT, _RIDGE, markers, own_words.VERSION)
    return content_hash(repr((_examples_file(), settings)))[:8]


@functools.cache
def everyday_terms() -> frozenset[str]:
    """Words that recur in the examples, and so do not show that two messages are on one matter."""
    counts = Counter(re.findall(r"(?m)^[\[#].*|([a-z]+)", _examples_file().lower()))
    return frozenset(words.content_terms(" ".join(word for word, count in counts.items() if count > 2)))


def is_request(scores: dict[str, float]) -> bool:
    return scores["request"] >= max(YES, scores["lasting"])


def plain_vectors(sentences: list[str]) -> Floats:
    """What stands in for an embedder's vectors where there is none: the words, hashed."""
    return np.array([_hashed(list(words.content_terms(sentence)), _PLAIN_SLOTS) for sentence in sentences])


def fit(embed: Callable[[list[str]], Floats]) -> Floats:
    """The weights for an embedder. The last row is the constant. A process fits them once, whatever it opens."""
    known_by = embed(examples()[0][:1]).tobytes()
    if known_by not in _fitted:
        _fitted[known_by] = _solved(embed(examples()[0]))
    return _fitted[known_by]


def _solved(vectors: Floats) -> Floats:
    sentences, targets = examples()
    features = _features(sentences, vectors)
    # Embedders differ in how much of their space they use, and the ridge must mean the same for all.
    scale = np.ones(features.shape[1], dtype=np.float32)
    scale[: vectors.shape[1]] = 1 / max(np.sqrt(vectors.var(axis=0).sum()), 1e-6)
    weights = _ridge(features * scale, targets)
    # Kinds of request are told apart among requests, where they are not rare.
    of_requests = np.isin(COLUMNS, REQUEST_KINDS)
    asking = targets[:, COLUMNS.index("lasting")] == 0
    weights[:, of_requests] = _ridge(features[asking] * scale, targets[asking][:, of_requests])
    weights[:-1] *= scale[:, None]
    return weights.astype(np.float32)


def _ridge(features: Floats, targets: Floats) -> Floats:
    centre, mean = features.mean(axis=0), targets.mean(axis=0)
    centred = features - centre
    weights = centred.T @ np.linalg.solve(centred @ centred.T + _RIDGE * np.eye(len(centred)), targets - mean)
    return np.vstack([weights, mean - centre @ weights])


def scores(sentences: list[str], vectors: Floats, weights: Floats) -> Floats:
    scored: Floats = np.einsum("ij,jk->ik", _features(sentences, vectors), weights[:-1]) + weights[-1]
    return scored


def _features(sentences: list[str], vectors: Floats) -> Floats:
    """An embedder blurs the small words, and "always", "I'll" and a question mark say much."""
    tokens = (["^", *re.findall(r"\w+|[?!]", sentence.casefold())] for sentence in sentences)
    worded = [_hashed([*some, *map(" ".join, pairwise(some))], _WORD_SLOTS) for some in tokens]
    forms = [own_words.form_of(sentence) for sentence in sentences]
    return np.hstack([vectors, _WORDS_WEIGHT * np.array(worded), 0.3 * np.array(forms)]).astype(np.float32)


def _hashed(tokens: list[str], slots: int) -> Floats:
    vector = np.zeros(slots, dtype=np.float32)
    for code in {zlib.crc32(token.encode()) for token in tokens}:
        vector[code % slots] += 1 if code >> 31 else -1
    return vector / max(float(np.linalg.norm(vector)), 1.0)
