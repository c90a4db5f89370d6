"""Text at an angle to its page. It stays outside the flow, unless it labels the columns of a table."""

import math
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from memory_rag.ingest.readers.pages.spans import Box, Span, by_height


class Turned(NamedTuple):
    word: Span
    box: Box
    x: float
    """Where its baseline starts."""
    angle: int


def placed_labels(words: list[Span], turned: list[Turned]) -> tuple[list[Span], list[str]]:
    """The words, with the turned labels among them as if those were upright, and the other turned texts."""
    asides: dict[int, str] = {}
    for (angle, order), run in groupby(turned, lambda one: (one.angle, one.word.order)):
        pieces = list(run)
        if labels := _above_columns(pieces, words):
            at = next((at for at, word in enumerate(words) if word.order >= order), len(words))
            words = [*words[:at], *labels, *words[at:]]
        else:
            asides[angle] = asides.get(angle, "") + "".join(" " * one.word.spaced + one.word.text for one in pieces)
    return words, [text.strip() for text in asides.values()]


def _above_columns(pieces: list[Turned], words: list[Span]) -> list[Span]:
    """The labels that `pieces` make, if each has its foot just above a column of short cells."""
    labels: list[Span] = []
    across, foot = -math.inf, max(one.box.bottom for one in pieces)
    for word, box, x, angle in pieces:
        last, across = across, x * math.sin(math.radians(angle)) + word.baseline * math.cos(math.radians(angle))
        if abs(across - last) < 1.35 * word.size:  # On the same line, or on the next of one label.
            labels[-1].text += " " * (word.spaced or abs(across - last) > 1) + word.text
        else:
            labels.append(replace(word, left=x - word.size / 2, right=x + word.size / 4, baseline=foot, spaced=True))
    size, top = labels[0].size, min(one.box.top for one in pieces)
    rows = by_height(word for word in words if foot < word.baseline < foot + 8 * size)
    cells = [word for row in rows for word in row]
    is_table = (
        len(rows) > 1 and rows[0][0].baseline < foot + 4 * size and len(cells) < len(rows) * (2 * len(labels) + 6)
    )
    if (
        len(labels) < 2
        or not is_table
        or any(all(abs(cell.middle - one.middle) > 3 * size for cell in cells) for one in labels)
    ):
        return []
    beside = [word.baseline for word in words if top < word.baseline < foot + size / 2]
    return [replace(label, baseline=max(beside, default=foot)) for label in labels]
