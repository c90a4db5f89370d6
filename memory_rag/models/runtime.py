"""Running a transformer on ONNX Runtime, which starts far sooner than torch."""

import functools
import os
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memory_rag.checks import cache_folder
from memory_rag.durable import checksum
from memory_rag.models.embedder import Vectors, cores
from memory_rag.models.hub import ModelFiles

_BATCH_TOKENS = 384  # Larger batches fall out of the processor's cache.

_PROVIDERS = ["CPUExecutionProvider"]
_COPY, _WEIGHTS, _CHECKSUMS = "model.onnx", "weights", "checksums"
_ROOM_BYTES = 1_000_000_000  # With less free disk space no copy is made, since a store may need it.

loading = threading.RLock()


@functools.cache
def tokenizer_of(files: ModelFiles) -> Any:
    from tokenizers import Tokenizer

    tokenizer = files.load("tokenizer.json", Tokenizer.from_file)
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def library() -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime


def threads() -> int:
    """How many work on one batch."""
    return min(cores(), 4)


def new_session(model: str | bytes, threads: int, weights: dict[str, Vectors] | None = None) -> Any:
    """A session's threads do not survive a fork, so callers keep one for each process."""
    options = _options(threads)
    if weights:
        values = [library().OrtValue.ortvalue_from_numpy(value) for value in weights.values()]
        options.add_external_initializers(list(weights), values)
    return library().InferenceSession(model, options, providers=_PROVIDERS)


def cached_session(model: str, name: str, threads: int) -> Any:
    """A session from an optimised copy of the model, whose weights are mapped. That loads much sooner.

    The copy is made on first use, and `name` must change with the model. Without one, the model itself is loaded.
    """
    folder = cache_folder() / "models" / f"{name}-{library().__version__}"
    with suppress(Exception):  # ONNX Runtime has no common error class.
        if not folder.exists():
            _optimise(model, folder)
        if (folder / _CHECKSUMS).read_text() == _checksums(folder):
            return new_session(str(folder / _COPY), threads)
    shutil.rmtree(folder, ignore_errors=True)
    return new_session(model, threads)


def _checksums(folder: Path) -> str:
    return " ".join(str(checksum(folder / name)) for name in (_COPY, _WEIGHTS))


def _optimise(model: str, folder: Path) -> None:
    folder.parent.mkdir(parents=True, exist_ok=True)
    if shutil.disk_usage(folder.parent).free < _ROOM_BYTES:
        return
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        (draft := Path(scratch, "draft")).mkdir()
        options = _options(1)
        options.optimized_model_filepath = str(draft / _COPY)
        options.graph_optimization_level = library().GraphOptimizationLevel.ORT_ENABLE_EXTENDED  # For any processor.
        options.add_session_config_entry("session.optimized_model_external_initializers_file_name", _WEIGHTS)
        library().InferenceSession(model, options, providers=_PROVIDERS)
        (draft / _CHECKSUMS).write_text(_checksums(draft))
        with suppress(OSError):  # Another process was quicker.
            draft.rename(folder)


def _options(threads: int) -> Any:
    options = library().SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    # Threads that spin between runs take the cores from everything else.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return options


def in_batches(
    lengths: Sequence[int], session_for: Callable[[int], Any], run: Callable[[Any, list[int]], Vectors], bulk: int = 32
) -> Vectors:
    """A row for each text. `run` gets a session and some texts' indices, and `session_for` a number of threads.

    From `bulk` texts on, each core gets batches of its own, which is quicker than all cores on one batch.
    """
    batches = list(_batches(lengths))
    workers = min(cores(), len(batches)) if len(lengths) >= bulk else 1
    with loading:
        run_batch = functools.partial(run, session_for(1 if workers > 1 else threads()))
    if workers > 1:
        with ThreadPoolExecutor(workers) as pool:
            rows = list(pool.map(run_batch, batches))
    else:
        rows = list(map(run_batch, batches))
    return np.vstack(rows)[np.argsort(np.concatenate(batches))]


def padded(rows: Sequence[Sequence[int]]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The rows as a matrix, and its mask."""
    values = np.zeros((len(rows), max(map(len, rows))), dtype=np.int64)
    mask = np.zeros_like(values)
    for index, row in enumerate(rows):
        values[index, : len(row)], mask[index, : len(row)] = row, 1
    return values, mask


def truncated(ids: list[int], window: int) -> list[int]:
    """It keeps the closing token."""
    return ids if len(ids) <= window else [*ids[: window - 1], ids[-1]]


def _batches(lengths: Sequence[int]) -> Iterator[list[int]]:
    """Indices grouped by length, longest first, so that little is padding."""
    order = sorted(range(len(lengths)), key=lambda index: -lengths[index])
    at = 0
    while at < len(order):
        count = max(1, _BATCH_TOKENS // lengths[order[at]])
        yield order[at : at + count]
        at += count
