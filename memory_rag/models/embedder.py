"""What an embedder is, and the wrapper that checks what one returns."""

import functools
import re
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from memory_rag.errors import EmbedderError, InputError, MemoryRagError

Vectors = NDArray[np.float32]

_REPRESENT = "Represent this sentence for searching relevant passages: "
_INSTRUCT = "Instruct: Given a question, retrieve passages that answer it\nQuery: "
_CARD_PREFIXES = (
    (r"e5.*instruct|qwen3-embedding|gte-qwen", (_INSTRUCT, "")),
    (r"\be5\b", ("query: ", "passage: ")),
    (r"arctic-embed(2|.*v2)", ("query: ", "")),
    (r"\bbge\b.*\ben\b|^bge-large(:|$)|mxbai-embed-large|arctic-embed", (_REPRESENT, "")),
    (r"nomic-embed-text|modernbert-embed", ("search_query: ", "search_document: ")),
    (r"embeddinggemma", ("task: search result | query: ", "title: none | text: ")),
)

_RELATED = 0.40
_QUESTIONS = ("Who painted the ceiling of the chapel?", "How do I renew a driving licence?")
_ANSWERS = (
    "Glaciers carve valleys as they move.",
    "The compiler rejects a function that has no return type.",
    "Knead the dough and leave it to rise for an hour.",
    "Interest on the loan is paid each quarter.",
)


class Embedder(Protocol):
    """Turns text into vectors. LangChain's embeddings have this shape too.

    Optional members: `name` (what the store records; by default the class and its model's name),
    `embed_queries(texts)` (for a model that is quicker with several at once),
    `fits(text) -> bool` (whether the model reads all of a passage), `english_only` (search then leans on
    keywords for other languages), and `min_similarity` (the cosine at which `context` takes a passage for
    related; by default it is estimated from how alike the model finds unrelated sentences).
    """

    def embed_documents(self, texts: list[str]) -> Sequence[Sequence[float]] | Vectors: ...

    def embed_query(self, text: str) -> Sequence[float] | Vectors: ...


class WrongEmbedderError(EmbedderError):
    """Not a failure to ride out: the vectors would not be comparable with the store's."""


class CheckedEmbedder:
    """Gives unit vectors of one size, or an EmbedderError."""

    def __init__(self, embedder: Embedder) -> None:
        if not all(callable(getattr(embedder, method, None)) for method in ("embed_documents", "embed_query")):
            raise InputError(
                "embedder must be a model's name, None, or an object with embed_documents(texts) and "
                f"embed_query(text), not {type(embedder).__name__}."
            )
        self.inner = embedder
        self.name = _name_of(embedder)

    @property
    def english_only(self) -> bool:
        return bool(getattr(self.inner, "english_only", False))

    @functools.cached_property
    def similarity_range(self) -> tuple[float, float]:
        """The cosine of unrelated texts, and the one at which texts count as related. Models differ widely in both."""
        unrelated: float | None = getattr(self.inner, "unrelated_similarity", None)
        if unrelated is None:
            answers = self.documents(list(_ANSWERS), None)
            unrelated = float(np.mean([answers @ self.query(question, answers.shape[1]) for question in _QUESTIONS]))
        given = getattr(self.inner, "min_similarity", None)
        related = unrelated + _RELATED * (1 - unrelated) if given is None else float(given)
        return min(unrelated, related - 0.01), related

    def fits(self, text: str) -> bool:
        return bool(self.inner.fits(text)) if hasattr(self.inner, "fits") else True

    def documents(self, texts: list[str], size: int | None) -> Vectors:
        return self._checked(lambda: self.inner.embed_documents(texts), len(texts), size)

    def query(self, text: str, size: int | None) -> Vectors:
        vector: Vectors = self._checked(lambda: [self.inner.embed_query(text)], 1, size)[0]
        return vector

    def queries(self, texts: list[str], size: int | None) -> Vectors:
        if embed := getattr(self.inner, "embed_queries", None):
            return self._checked(lambda: embed(texts), len(texts), size)
        return np.array([self.query(text, size) for text in texts])

    def _checked(self, embed: Callable[[], Any], count: int, size: int | None) -> Vectors:
        try:
            vectors = np.array(embed(), dtype=np.float32)
        except MemoryRagError as error:
            raise EmbedderError(str(error)) from error
        except Exception as error:  # The user's own code may raise anything.
            raise EmbedderError(f"The embedder {self.name} failed: {type(error).__name__}: {error}") from error
        if vectors.ndim != 2 or len(vectors) != count or not vectors.size:
            raise EmbedderError(f"The embedder {self.name} returned the shape {vectors.shape} for {count} texts.")
        if size is not None and vectors.shape[1] != size:
            raise wrong_size(self.name, vectors.shape[1], size)
        if not np.isfinite(vectors).all():
            raise EmbedderError(f"The embedder {self.name} returned NaN or infinity.")
        unit: Vectors = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
        return unit


def card_prefixes(model: str) -> tuple[str, str] | None:
    """The prefixes for queries and for passages that a model's card asks for. Few models declare them."""
    name = model.lower().removeprefix("openai:").rpartition("/")[2]
    return next((prefixes for pattern, prefixes in _CARD_PREFIXES if re.search(pattern, name)), None)


@functools.cache
def cores() -> int:
    """How many this process may use. A container's limit is often far below the machine's count."""
    import loky

    return int(loky.cpu_count())


def wrong_size(name: str, returned: int, stored: int) -> WrongEmbedderError:
    return WrongEmbedderError(
        f"The embedder {name} returned vectors of size {returned}, but this store's have size {stored}. "
        "Use the original embedder, or convert the store: memory-rag reembed MODEL"
    )


def _name_of(embedder: object) -> str:
    name = getattr(embedder, "name", None)
    if isinstance(name, str) and name:
        return name
    models = (getattr(embedder, attribute, None) for attribute in ("model_name", "model"))
    return ":".join([type(embedder).__name__, *(model for model in models if isinstance(model, str))])
