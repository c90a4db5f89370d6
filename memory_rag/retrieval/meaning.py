"""The query as the embedder sees it."""

import re
from dataclasses import dataclass, replace

import numpy as np

from memory_rag.embedding import Active, Embedding
from memory_rag.errors import EmbedderError, InputError
from memory_rag.models.embedder import WrongEmbedderError
from memory_rag.retrieval import signals
from memory_rag.retrieval.query import Query
from memory_rag.store.catalog import Floats
from memory_rag.store.scopes import Shelf
from memory_rag.text import words

_EMBEDDED_CHARS = 8_000


@dataclass(frozen=True)
class Meaning:
    active: Active
    vectors: dict[Shelf, Floats]
    trust: float
    range: tuple[float, float]
    speakers: tuple[str, ...] = ()
    """Those whose names the private shelf's vector allows for."""


def meaning_of(embedding: Embedding, query: Query) -> tuple[Meaning | None, str | None]:
    """The meaning, if vectors are to be used, and the reason if they should be but cannot."""
    if query.mode == "keyword" or not query.text.strip():
        return None, None
    try:
        active = embedding.active()
        if active is None and query.mode == "vector":
            raise InputError("This memory has no embedder, so mode='vector' cannot be used.")
        if active is None or active.recorded.size is None:  # There is no vector to compare with.
            return None, None
        vector = active.model.query(query.text[:_EMBEDDED_CHARS], active.recorded.size)
        foreign = query.mode == "hybrid" and active.model.english_only and not words.seems_english(query.text)
        trust = signals.FOREIGN_TRUST if foreign else 1.0
        return Meaning(active, {"shared": vector, "private": vector}, trust, active.model.similarity_range), None
    except EmbedderError as error:
        if query.mode == "vector" or isinstance(error, WrongEmbedderError):
            raise
        return None, f"Passages were found by keyword only. {error}"


def about_speakers(meaning: Meaning, text: str, speakers: tuple[str, ...]) -> Meaning:
    """Meet the query halfway with its first-person form: Ben never says "Ben's dog", only those who talk to him do."""
    names = sorted({form for name in speakers for form in (name, name.split()[0])}, key=len, reverse=True)
    pattern = rf"(?i)\b(?:{'|'.join(map(re.escape, names))})\b(['’]s)?"
    reworded = re.sub(pattern, lambda found: "my" if found[1] else "I", text[:_EMBEDDED_CHARS])
    try:
        both = meaning.vectors["shared"] + meaning.active.model.query(reworded, meaning.active.recorded.size)
    except EmbedderError:
        return replace(meaning, speakers=speakers)
    return replace(meaning, vectors=meaning.vectors | {"private": both / np.linalg.norm(both)}, speakers=speakers)
