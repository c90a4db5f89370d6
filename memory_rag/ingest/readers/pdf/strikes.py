"""Struck words. A PDF does not mark them: it draws a line through them."""

from collections.abc import Iterator
from dataclasses import replace

from memory_rag.ingest.readers.pages.spans import Box, Span


def crosses(line: Box, word: Span) -> bool:
    return 0.15 < (word.baseline - line.top) / word.size < 0.5 and line.left < word.right and word.left < line.right


def striking(rules: list[Box], words: list[Span]) -> Iterator[Box]:
    """The lines that run through words and end where those do, unlike the lines of a table or a chart."""
    by_height: dict[int, list[Span]] = {}
    for word in words if rules else ():
        by_height.setdefault(round(word.baseline - word.size / 3), []).append(word)
    for rule in rules:
        near = (word for step in range(-2, 3) for word in by_height.get(round(rule.top) + step, ()))
        if crossed := [word for word in near if crosses(rule, word)]:
            left, right = min(word.left for word in crossed), max(word.right for word in crossed)
            if left - crossed[0].size < rule.left and rule.right < right + crossed[0].size:
                yield rule


def closed_up(words: list[Span]) -> list[Span]:
    """Without the words that have no text left. The next takes their room, which would look like a table's gap."""
    kept: list[Span] = []
    for word in words:
        if kept and not kept[-1].text and _follows(word, kept[-1]):
            kept[-1] = replace(word, left=kept[-1].left, spaced=word.spaced or kept[-1].spaced)
        else:
            kept.append(word)
    return [word for word in kept if word.text]


def _follows(word: Span, last: Span) -> bool:
    return abs(word.baseline - last.baseline) < 1 and -1 <= word.left - last.right < 0.7 * word.size
