"""The default embedder: all-MiniLM-L6-v2 on ONNX Runtime, which starts without torch."""

import functools
import logging
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from memory_rag.checks import expanded
from memory_rag.errors import EmbedderError
from memory_rag.models.embedder import Vectors, cores

NAME = "sentence-transformers/all-MiniLM-L6-v2"

_REPOSITORY = "Xenova/all-MiniLM-L6-v2"
_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"  # A later upload must not change the vectors of a store.
_WINDOW = 256
_BATCH_TOKENS = 384  # Larger batches fall out of the processor's cache.
_BULK = 32
_SIZE = 384

_loading = threading.RLock()


log = logging.getLogger(__name__)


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
            except EmbedderError:  # Text is stored all the same, and the failure shows when it is embedded.
                self._offline = True
        return len(text.encode()) <= 2 * _WINDOW

    def embed_query(self, text: str) -> Vectors:
        vector: Vectors = self.embed_documents([text])[0]
        return vector

    def embed_documents(self, texts: list[str]) -> Vectors:
        tokens = [_within_window(_tokenize(text)) for text in texts]
        batches = list(_batches(tokens))
        # One batch on each core beats all cores on one batch, but a lone query wants them all.
        workers = min(cores(), len(batches)) if len(texts) >= _BULK else 1
        with _loading:
            session = _session(os.getpid(), 1 if workers > 1 else min(cores(), 4))
        vectors = np.empty((len(texts), _SIZE), dtype=np.float32)

        def embed(batch: list[int]) -> None:
            vectors[batch] = _mean_pooled(session, [tokens[index] for index in batch])

        if workers > 1:
            with ThreadPoolExecutor(workers) as pool:
                list(pool.map(embed, batches))
        else:
            for batch in batches:
                embed(batch)
        return vectors


def _tokenize(text: str) -> list[int]:
    with _loading:
        tokenizer = _tokenizer()
    ids: list[int] = tokenizer.encode(text).ids
    return ids


def _within_window(ids: list[int]) -> list[int]:
    return ids if len(ids) <= _WINDOW else [*ids[: _WINDOW - 1], ids[-1]]


def _batches(tokens: list[list[int]]) -> Iterator[list[int]]:
    """Indices grouped by length, longest first, so that little is padding."""
    order = sorted(range(len(tokens)), key=lambda index: -len(tokens[index]))
    at = 0
    while at < len(order):
        count = max(1, _BATCH_TOKENS // len(tokens[order[at]]))
        yield order[at : at + count]
        at += count


def _mean_pooled(session: Any, rows: list[list[int]]) -> Vectors:
    ids = np.zeros((len(rows), len(rows[0])), dtype=np.int64)
    mask = np.zeros_like(ids)
    for index, row in enumerate(rows):
        ids[index, : len(row)], mask[index, : len(row)] = row, 1
    (hidden,) = session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)})
    summed = np.einsum("bt,btd->bd", mask.astype(np.float32), hidden)
    unit: Vectors = summed / np.linalg.norm(summed, axis=1, keepdims=True)
    return unit


@functools.cache
def _tokenizer() -> Any:
    from tokenizers import Tokenizer

    tokenizer = _loaded("tokenizer.json", Tokenizer.from_file)
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


@functools.cache
def _session(process: int, threads: int) -> Any:
    """Keyed by process, because a session's threads do not survive a fork."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    # Threads that spin between runs take the cores from everything else.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    providers = ["CPUExecutionProvider"]
    return _loaded("onnx/model.onnx", lambda path: onnxruntime.InferenceSession(path, options, providers=providers))


def _loaded(name: str, load: Callable[[str], Any], *, again: bool = False) -> Any:
    path = model_file(name, again=again)
    try:
        return load(str(path))
    except Exception as error:  # Neither library has an error class for a damaged file.
        if again:
            raise EmbedderError(f"{path} cannot be loaded, even after downloading it again: {error}") from error
    return _loaded(name, load, again=True)


def model_file(name: str, *, again: bool = False) -> Path:
    """The file's place in the hub's cache. It is downloaded if it is missing, or `again` because it is damaged."""
    cached = None if again else _cached(name)
    if cached:
        return cached
    from huggingface_hub import hf_hub_download

    log.info("Downloading %s of %s", name, _REPOSITORY)
    try:
        return Path(hf_hub_download(_REPOSITORY, name, revision=_REVISION, force_download=again))
    except Exception as error:  # The hub client raises its HTTP library's errors as well as its own.
        raise EmbedderError(
            f"Could not download {name} of {_REPOSITORY} from the Hugging Face hub ({type(error).__name__}). "
            "Check the network and try again, or search by keyword only: embedder=None, --embedder none."
        ) from error


def _cached(name: str) -> Path | None:
    # Reads the documented cache layout: importing the hub client would add a third of a second to each start.
    home = os.environ.get("HF_HOME") or Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "huggingface")
    cache = expanded(os.environ.get("HF_HUB_CACHE") or Path(home, "hub"))
    path = cache / f"models--{_REPOSITORY.replace('/', '--')}" / "snapshots" / _REVISION / name
    return path if path.is_file() else None
