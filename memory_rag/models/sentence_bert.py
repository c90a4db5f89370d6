"""A sentence-transformers model of the BERT family, run without that library. It gives the same vectors."""

from contextlib import suppress
from typing import Any

import numpy as np

from memory_rag.errors import ModelError
from memory_rag.models import runtime
from memory_rag.models.bert import WEIGHTS, Bert, is_bert, read_json
from memory_rag.models.embedder import Vectors
from memory_rag.models.hub import ModelFiles

_POOLING = {"mean": "mean", "mean_tokens": "mean", "cls": "cls", "cls_token": "cls"}


class UnsupportedModelError(ModelError):
    """It has another architecture, pooling or module, and needs sentence-transformers itself."""


class SentenceBert:
    def __init__(self, name: str) -> None:
        files = ModelFiles(name)
        if not is_bert(read_json(files, "config.json")):
            raise UnsupportedModelError
        modules = {one["type"].rpartition(".")[2]: one["path"] for one in _optional(files, "modules.json") or ()}
        pooling = (
            _optional(files, f"{modules['Pooling']}/config.json") if "Pooling" in modules else {"pooling_mode": "mean"}
        )
        modes = [
            key.removeprefix("pooling_mode_")
            for key, value in pooling.items()
            if key.startswith("pooling_mode_") and value
        ]
        mode = _POOLING.get(str(pooling.get("pooling_mode") or "+".join(modes)))
        if (
            not mode
            or not pooling.get("include_prompt", True)
            or modules.keys() - {"Transformer", "Pooling", "Normalize"}
        ):
            raise UnsupportedModelError
        self._is_mean, self._normalises = mode == "mean", "Normalize" in modules
        self.prompts: dict[str, str] = _optional(files, "config_sentence_transformers.json").get("prompts") or {}
        settings, tokenizer = _optional(files, "sentence_bert_config.json"), _optional(files, "tokenizer_config.json")
        self._bert, self._lowers = Bert(files), settings.get("do_lower_case", False)
        longest = self._bert.config["max_position_embeddings"]
        self.window: int = min(settings.get("max_seq_length") or tokenizer.get("model_max_length") or longest, longest)

    def tokens(self, text: str) -> list[int]:
        ids: list[int] = self._bert.tokenizer.encode(text.lower() if self._lowers else text).ids
        return ids

    def embed(self, texts: list[str], prefix: str) -> Vectors:
        ids = [runtime.truncated(self.tokens(prefix + text), self.window) for text in texts]
        vectors = self._bert.encode(ids, mean=self._is_mean)
        return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True)) if self._normalises else vectors


def _optional(files: ModelFiles, name: str) -> Any:
    """The weights are downloaded last. Once they are here, a missing file is known not to exist."""
    with suppress(ModelError):
        if files.cached(name) or not files.cached(WEIGHTS):
            return read_json(files, name)
    return {}
