"""The cross-encoder reads an English question and a text together, and says how well the text answers."""

import functools
import threading
import time
from collections.abc import Sequence

import numpy as np

from memory_rag.errors import ModelError
from memory_rag.models import runtime
from memory_rag.models.bert import Bert
from memory_rag.models.embedder import Vectors
from memory_rag.models.hub import ModelFiles

FILES = ModelFiles("cross-encoder/ms-marco-MiniLM-L6-v2", "233902d25c440f23af6f7d6e94d2946bac0bee0a")

_QUESTION_TOKENS, _WINDOW = 64, 512
_RETRY_SECONDS = 300

_loading = threading.Lock()  # Its own, so that searches do not wait for its download.
_failures: dict[ModelFiles, tuple[float, str]] = {}


def cross_encode(question: str, texts: Sequence[str]) -> Vectors:
    """A logit for each text: about 10 for a plain answer, and -11 for an unrelated text."""
    model = _loaded()
    asked = runtime.truncated(model.tokenizer.encode(question).ids, _QUESTION_TOKENS)
    ids = [runtime.truncated(asked + model.tokenizer.encode(text).ids[1:], _WINDOW) for text in texts]
    types = [[0] * len(asked) + [1] * (len(one) - len(asked)) for one in ids]
    first, weights = model.encode(ids, types, mean=False, bulk=1), model.weights
    pooled = np.tanh(np.einsum("bd,od->bo", first, weights["pooler.dense.weight"]) + weights["pooler.dense.bias"])
    logits: Vectors = np.einsum("bd,d->b", pooled, weights["classifier.weight"][0]) + weights["classifier.bias"][0]
    return logits


def _loaded() -> Bert:
    """A failed download is not tried again at once, or every question would wait for the network."""
    with _loading:
        retry_at, cause = _failures.get(FILES, (0, ""))
        if time.monotonic() < retry_at:
            raise ModelError(cause)
        try:
            return _model(FILES)
        except ModelError as error:
            _failures[FILES] = (time.monotonic() + _RETRY_SECONDS, str(error))
            raise


_model = functools.cache(Bert)
