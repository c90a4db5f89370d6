"""The default embedder: all-MiniLM-L6-v2, from a ready-made ONNX file."""

import functools
import os
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from memory_rag.errors import EmbedderError, ModelError
from memory_rag.models import runtime
from memory_rag.models.embedder import Vectors
from memory_rag.models.hub import ModelFiles
from memory_rag.parallel import in_parallel

NAME = "sentence-transformers/all-MiniLM-L6-v2"

FILES = ModelFiles("Xenova/all-MiniLM-L6-v2", "751bff37182d3f1213fa05d7196b954e230abad9")
"""The revision is pinned, so that a later upload cannot change the vectors of a store."""

_MODEL = "onnx/model.onnx"
_WINDOW, _SIZE = 256, 384


class MiniLM:
    name = NAME
    english_only = True
    unrelated_similarity = 0.0

    def __init__(self) -> None:
        self._offline = False

    def fits(self, text: str) -> bool:
        if text.isascii() and len(text) <= _WINDOW - 2:
            return True
        if not self._offline:
            try:
                return len(_tokenize(text)) <= _WINDOW
            except ModelError:  # Text is stored all the same, and the failure shows when it is embedded.
                self._offline = True
        return len(text.encode()) <= 2 * _WINDOW

    def embed_query(self, text: str) -> Vectors:
        vector: Vectors = _embedded([text])[0]
        return vector

    def embed_queries(self, texts: list[str]) -> Vectors:
        return _embedded(texts)

    def embed_documents(self, texts: list[str]) -> Vectors:
        return _embedded(texts) if texts else np.zeros((0, _SIZE), dtype=np.float32)


def loading_ahead(*, worthwhile: bool) -> AbstractContextManager[object]:
    """Load the model beside the work of a `with` block, if it has been downloaded."""

    def load() -> None:
        with runtime.loading:
            _session(os.getpid(), runtime.threads())

    if worthwhile := worthwhile and FILES.cached(_MODEL) is not None:
        # Both calls import modules, which holds the GIL. Only making the session can overlap with the block.
        runtime.library()
        runtime.threads()
    return in_parallel(load, worthwhile=worthwhile)


def _embedded(texts: list[str]) -> Vectors:
    try:
        tokens = [runtime.truncated(_tokenize(text), _WINDOW) for text in texts]
        return runtime.in_batches(
            list(map(len, tokens)),
            functools.partial(_session, os.getpid()),
            lambda session, batch: _mean_pooled(session, [tokens[index] for index in batch]),
        )
    except ModelError as error:
        raise EmbedderError(f"{error} To search by keyword only: embedder=None, --embedder none.") from error


def _tokenize(text: str) -> list[int]:
    with runtime.loading:
        tokenizer = runtime.tokenizer_of(FILES)
    ids: list[int] = tokenizer.encode(text).ids
    return ids


def _mean_pooled(session: Any, rows: list[list[int]]) -> Vectors:
    ids, mask = runtime.padded(rows)
    (hidden,) = session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)})
    summed = np.einsum("bt,btd->bd", mask.astype(np.float32), hidden)
    unit: Vectors = summed / np.linalg.norm(summed, axis=1, keepdims=True)
    return unit


@functools.cache
def _session(process: int, threads: int) -> Any:
    return FILES.load(_MODEL, lambda path: runtime.cached_session(path, f"MiniLM-{FILES.revision[:12]}", threads))
