"""The postings of a large index's commonest terms, as one array beside tantivy's files.

tantivy hands Python an object for each posting, which makes a word that is in a tenth of a million passages cost more
than all the rest of a search.
"""

import json
import shutil
import sys
import uuid
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

import numpy as np

from memory_rag.store.indexes.arrays import NO_ROWS, Ints

Places = dict[str, tuple[int, int]]
"""Where each term's postings start and end."""

COUNT_BITS = 4
"""A posting is one number: a passage's id, and in these lowest bits how often the passage holds the term."""


@dataclass(frozen=True)
class CommonTerms:
    through: int = 0
    """The last change number that it includes."""
    places: Places = field(default_factory=dict)
    packed: Ints = field(default_factory=lambda: NO_ROWS)

    @classmethod
    def among(cls, folder: Path, checked: Collection[str]) -> "CommonTerms":
        """Load it from the index's verified files, if they include one."""
        for name in checked:
            if name.endswith(".places") and (data := Path(name).with_suffix(".postings")).name in checked:
                through, places = json.loads((folder / name).read_bytes())
                if sys.platform == "win32":  # There a file that is mapped cannot be deleted, as an erasure must.
                    return cls(through, places, np.fromfile(folder / data, "<i8"))
                return cls(through, places, np.memmap(folder / data, "<i8", "r").view(np.ndarray))
        return cls()

    def postings(self, term: str) -> Ints:
        return self.packed[slice(*self.places[term])]


def unpacked(postings: Ints) -> tuple[Ints, Ints]:
    """The ids, and the counts."""
    return postings >> COUNT_BITS, postings & (1 << COUNT_BITS) - 1


def passages_in(names: Iterable[str]) -> int:
    """How many passages the index had when this array was written, or 0 if there is no array."""
    return next((int(name.split("-")[1]) for name in names if name.endswith(".places")), 0)


def pack(file: IO[bytes], postings: Iterable[tuple[str, Ints]]) -> Places:
    places, end = Places(), 0
    for term, some in postings:
        file.write(some.astype("<i8").tobytes())
        places[term] = (end, end := end + len(some))
    file.write(bytes(8))  # An empty file cannot be mapped.
    return places


def keep(folder: Path, packed: IO[bytes], places: Places, through: int, passages: int) -> None:
    """Save it, replacing any earlier one."""
    for path in folder.glob("common-*"):
        path.unlink()
    packed.seek(0)
    with (data := folder / f"common-{passages}-{uuid.uuid4().hex[:12]}.postings").open("wb") as file:
        shutil.copyfileobj(packed, file)
    data.with_suffix(".places").write_text(json.dumps([through, places]))
