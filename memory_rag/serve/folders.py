"""A request's `folder`. Unlike `sources`, it is taken letter for letter, and from the top."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from memory_rag.retrieval.filters import SOURCE_NAME, Condition


def within(folder: str | None, where: dict[str, Any] | None) -> dict[str, Any] | None:
    """`where`, narrowed to the folder."""
    return {**(where or {}), SOURCE_NAME: Condition(SOURCE_NAME, _test(folder))} if folder else where


@lru_cache(maxsize=64)  # A catalog remembers the verdicts of each test.
def _test(folder: str) -> Callable[[str], bool]:
    return lambda name: name.startswith(f"{folder.removesuffix('/')}/")
