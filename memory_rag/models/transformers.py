"""Embedders and the reranker from sentence-transformers, an optional extra."""

import functools
import importlib.util
import threading
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from memory_rag.errors import EmbedderError, ModelError, missing_extra
from memory_rag.models.embedder import Vectors

RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"

_ENGLISH_VOCABULARIES = (30_522, 30_527)  # Those of English BERT and MPNet.

_lock = threading.RLock()  # Their tokenizers change their own settings on each call.


class SentenceTransformerEmbedder:
    """Any sentence-transformers model, by hub name or folder. It runs on a GPU where there is one.

    The prefixes default to the prompts in the model's configuration, or to those that E5 and English BGE
    models are trained with but do not declare.
    """

    def __init__(
        self,
        model: str | PathLike[str],
        *,
        device: str | None = None,
        query_prefix: str | None = None,
        passage_prefix: str | None = None,
        min_similarity: float | None = None,
    ) -> None:
        folder = Path(model).expanduser()
        short = "/" not in str(model)
        self.name = (
            str(folder.resolve()) if folder.is_dir() else f"sentence-transformers/{model}" if short else str(model)
        )
        self.device = device
        self.query_prefix, self.passage_prefix = query_prefix, passage_prefix
        self.min_similarity = min_similarity

    @property
    def english_only(self) -> bool:
        return getattr(self._model.tokenizer, "vocab_size", None) in _ENGLISH_VOCABULARIES

    def fits(self, text: str) -> bool:
        with _lock:
            ids = self._model.tokenizer(self._prefixes[1] + text, verbose=False)["input_ids"]
            return len(ids) <= (self._model.max_seq_length or len(ids))

    def embed_documents(self, texts: list[str]) -> Vectors:
        return self._embed(texts, self._prefixes[1])

    def embed_query(self, text: str) -> Vectors:
        vector: Vectors = self._embed([text], self._prefixes[0])[0]
        return vector

    def _embed(self, texts: list[str], prefix: str) -> Vectors:
        with _lock:
            return np.asarray(self._model.encode(texts, prompt=prefix, show_progress_bar=False), dtype=np.float32)

    @property
    def _model(self) -> Any:
        with _lock:
            return _load("SentenceTransformer", self.name, self.device, EmbedderError)

    @functools.cached_property
    def _prefixes(self) -> tuple[str, str]:
        declared, words = self._model.prompts, self.name.lower().rsplit("/", 1)[-1].split("-")
        query, passage = "", ""
        if "e5" in words and "instruct" not in words:
            query, passage = "query: ", "passage: "
        elif "bge" in words and "en" in words:
            query = "Represent this sentence for searching relevant passages: "
        query = declared.get("query") or query
        passage = declared.get("document") or declared.get("passage") or passage
        return (
            query if self.query_prefix is None else self.query_prefix,
            passage if self.passage_prefix is None else self.passage_prefix,
        )


def cross_encode(query: str, texts: list[str]) -> Vectors:
    """The reranker's logit for each text."""
    with _lock:
        model = _load("CrossEncoder", RERANKER, None, ModelError)
        pairs = [(query, text) for text in texts]
        logits = model.predict(pairs, batch_size=8, activation_fn=lambda logit: logit, show_progress_bar=False)
    return np.asarray(logits, dtype=np.float32)


@functools.cache
def _load(kind: str, name: str, device: str | None, failure: type[Exception]) -> Any:
    if importlib.util.find_spec("sentence_transformers") is None:
        raise failure(str(missing_extra(f"The model {name}", "sentence-transformers")))
    import sentence_transformers
    import transformers

    transformers.logging.disable_progress_bar()
    build = getattr(sentence_transformers, kind)
    try:
        try:
            return build(name, device=device, local_files_only=True)
        except (OSError, ValueError):
            return build(name, device=device)
    except Exception as error:  # The hub client, transformers and torch each have their own errors.
        cause = (str(error).strip() or type(error).__name__).splitlines()[0]
        raise failure(f"Could not load the model {name}. Check its name and the network: {cause}") from error
