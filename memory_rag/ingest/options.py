"""The options that ingest remembers, and which of them hold for a file.

Those given for a subfolder or a single file hold there, on top of those of the folders above, in whatever order they
were ingested.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from memory_rag.ingest.walk import Selection
from memory_rag.store.ledger.files import Root

Options = dict[str, Any]
"""Those of `REMEMBERED` that were given."""

REMEMBERED = ("include", "exclude", "metadata", "encoding", "ocr")


def given_for(root: Root, folder: str, given: Options) -> Root:
    """`root` with options for `folder`: a path below it with a closing slash, or empty for the root itself."""
    if not folder:
        return replace(root, **given)
    options = root.subfolders.get(folder, {}) | given
    return replace(root, subfolders=root.subfolders | {folder: options}) if options else root


def taken_over(root: Root, inner: Iterable[tuple[str, Root]]) -> Root:
    """`root` with the options of the roots inside it, each at its path."""
    for below, other in inner:
        for folder, options in _by_folder(other).items():
            place = f"{below}/{folder}"
            used = {key: value for key, value in options.items() if folder or value}
            root = given_for(root, place, used | root.subfolders.get(place, {}))
    return root


def selections(root: Root) -> list[Selection]:
    return [
        Selection(options.get("include", ()), options.get("exclude", ()), folder)
        for folder, options in _by_folder(root).items()
    ]


def of_file(root: Root, below: str, own: Mapping[str, Any]) -> Options:
    """The innermost value of each option, and of each key of the metadata."""
    layers = [*(options for folder, options in _by_folder(root).items() if below.startswith(folder)), own]
    merged = {key: value for options in layers for key, value in options.items()}
    return merged | {"metadata": {key: value for one in layers for key, value in one.get("metadata", {}).items()}}


def _by_folder(root: Root) -> dict[str, Options]:
    """Outer folders first."""
    return {"": {key: getattr(root, key) for key in REMEMBERED}, **dict(sorted(root.subfolders.items()))}
