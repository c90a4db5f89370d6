"""Adapters for agent frameworks. Each is a module that needs the extra of its name, and nothing imports it unasked."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from memory_rag.errors import missing_extra
from memory_rag.records import Hit, location_to_json
from memory_rag.text.render import label


@contextmanager
def _needing(extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise ImportError(missing_extra("This adapter", extra)) from error


def _described(hit: Hit) -> dict[str, Any]:
    """A hit's metadata, with where it is from. `label` is that in words."""
    own = {"source": hit.source, "kind": hit.kind, "label": label(hit), "score": hit.score}
    return hit.metadata | location_to_json(hit.location) | own
