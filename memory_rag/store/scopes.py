"""Who may read what."""

from typing import Literal

from memory_rag.checks import MAX_USER_CHARS, checked_name

SHARED = "shared"
LOCAL = "local"

# Shared and private passages are indexed apart, so that a chat turn or a forgotten user leaves the documents' alone.
Partition = Literal["shared", "private"]
PARTITIONS: tuple[Partition, ...] = ("shared", "private")


def personal(user: str | None) -> str:
    """Where the caller's conversations and facts go."""
    return LOCAL if user is None else f"user:{checked_name(user, 'user', MAX_USER_CHARS)}"


def for_documents(user: str | None) -> str:
    return SHARED if user is None else personal(user)


def readable(user: str | None) -> tuple[str, ...]:
    """The scopes that the caller reads, their own first."""
    return personal(user), SHARED


def writable(user: str | None) -> tuple[str, ...]:
    return (LOCAL, SHARED) if user is None else (personal(user),)


def partition_of(scope: str) -> Partition:
    return "shared" if scope == SHARED else "private"
