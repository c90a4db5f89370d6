"""Removing exactly one thing, where `Memory.forget` would take more or quietly take nothing."""

from memory_rag.errors import NotFoundError
from memory_rag.memory import Memory
from memory_rag.records import Counts
from memory_rag.serve.tokens import ForbiddenError


def remove_document(memory: Memory, source: str, user: str | None) -> Counts:
    """One document of the caller's own, and never a whole ingested folder of that name."""
    memory.read(source, user=user)  # Raises unless it is a document.
    counts = memory.forget(source=source, user=user)
    if not counts and user is not None:
        raise ForbiddenError(f"{source!r} is a shared document, which a user cannot change.")
    return counts


def remove_fact(memory: Memory, fact: str, user: str | None) -> Counts:
    if counts := memory.forget(fact=fact, user=user):
        return counts
    raise NotFoundError(f"There is no fact with the id {fact!r}.")
