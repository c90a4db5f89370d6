"""Who may read what."""

from collections.abc import Iterable
from typing import Literal

from memory_rag.checks import MAX_USER_CHARS, as_texts, checked_name
from memory_rag.errors import InputError

SHARED = "shared"
LOCAL = "local"
USER, GROUP = "user:", "group:"

Partition = Literal["shared", "private"]


def personal(user: str | None, group: str | None = None) -> str:
    """Where the caller's conversations and facts go, or a group's facts."""
    if group is not None and user is not None:
        raise InputError("A thing has one owner. Give user= or group=, not both.")
    if group is not None:
        return of_group(group)
    return LOCAL if user is None else USER + checked_name(user, "user", MAX_USER_CHARS)


def of_group(group: str) -> str:
    return GROUP + checked_name(group, "group", MAX_USER_CHARS)


def group_of(scope: str) -> str | None:
    return scope.removeprefix(GROUP) if scope.startswith(GROUP) else None


def for_documents(user: str | None, group: str | None = None) -> str:
    return SHARED if user is None and group is None else personal(user, group)


def readable(user: str | None, groups: Iterable[str] | None = None) -> tuple[str, ...]:
    """The scopes that the caller reads: their own, their groups', and the shared one."""
    return personal(user), *map(of_group, dict.fromkeys(as_texts(groups or (), "groups"))), SHARED


def writable(user: str | None) -> tuple[str, ...]:
    return (LOCAL, SHARED) if user is None else (personal(user),)


def partition_of(scope: str) -> Partition:
    return "shared" if scope == SHARED else "private"
