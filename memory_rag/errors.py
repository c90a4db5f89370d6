"""The errors that this package raises. Each message names the thing, the cause and the way out."""


class MemoryRagError(Exception):
    """The base of every error raised by memory_rag."""


class InputError(MemoryRagError, ValueError):
    """An argument or a file cannot be used. Nothing was changed."""


class NotFoundError(InputError):
    """The source, fact or turn does not exist, or is not the caller's to see."""


class OutOfDateError(InputError):
    """The version of a fact that was to be changed has been replaced meanwhile."""


class StoreError(MemoryRagError):
    """The store cannot be opened, read or written."""


class EmbedderError(MemoryRagError):
    """The embedder failed, or is not the one that the store was built with."""


class ModelError(MemoryRagError):
    """A chat model or reranker cannot be reached, or its reply cannot be used."""


class ContextWindowError(ModelError):
    """The request cannot be made to fit the model's context window."""


def missing_extra(feature: str, extra: str) -> MemoryRagError:
    """The error for a feature whose optional dependencies are not installed."""
    return MemoryRagError(f'{feature} needs the "{extra}" extra. In the memory_rag folder: pip install ".[{extra}]"')


def missing_path(path: object) -> InputError:
    return InputError(f"There is no file or folder {path}. Check the path, and that its drive is mounted.")
