"""Text at an angle to its page. It stays outside the flow, unless it labels the columns of a table."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from memory_rag.ingest.readers.pages.spans import Box, Span, by_height

Turned = tuple[Span, Box, int]
"""A word, whose `left` and `baseline` are the point at which it starts, with its box and its angle."""


def placed_labels(words: list[Span], turned: list[Turned]) -> tuple[list[Span], list[str]]:
    """The words, with the turned labels among them as if those were upright, and the other turned texts."""
    asides: dict[int, str] = {}
    for (angle, _), run in groupby(turned, lambda one: (one[2], one[0].order)):
        pieces, boxes, _ = zip(*run, strict=True)
        if labels := _above_columns(pieces, boxes, math.radians(angle), words):
            words = sorted([*labels, *words], key=lambda word: word.order)
        else:
            asides[angle] = asides.get(angle, "") + "".join(" " * word.spaced + word.text for word in pieces)
    return words, [text.strip() for text in asides.values()]


def _above_columns(pieces: Sequence[Span], boxes: Sequence[Box], angle: float, words: list[Span]) -> list[Span]:
    """The labels that `pieces` make, if each has its foot just above a column of short cells."""
    labels: list[Span] = []
    across, top, foot = -math.inf, min(box.top for box in boxes), max(box.bottom for box in boxes)
    for word in pieces:
        last, across = across, word.left * math.sin(angle) + word.baseline * math.cos(angle)
        if abs(across - last) < 1.35 * word.size:  # On the same line, or on the next of one label.
            labels[-1].text += " " * (word.spaced or abs(across - last) > 1) + word.text
        else:
            labels.append(replace(word, left=word.left - word.size / 2, right=word.left, baseline=foot, spaced=True))
    size = labels[0].size
    cells = [word for word in words if foot < word.baseline < foot + 6 * size]
    heads = all(any(abs(cell.middle - label.middle) < 3 * size for cell in cells) for label in labels)
    if len(labels) < 2 or not heads or len(cells) > len(by_height(cells)) * (2 * len(labels) + 4):
        return []
    if len(beside := by_height(word for word in words if top < word.baseline < foot)) == 1:
        for word in beside[0]:  # The upright labels of the same header.
            word.baseline = foot
    return labels
