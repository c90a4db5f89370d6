"""How recalled messages are shown: the sentences that bear on the question, and the messages that go with them."""

import re
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Literal

import numpy as np

from memory_rag.language import words
from memory_rag.language.sentences import sentence_spans
from memory_rag.records import Hit
from memory_rag.retrieval.ranking import Ranking
from memory_rag.store.indexes.arrays import Ints
from memory_rag.store.indexes.catalog import Catalog
from memory_rag.store.indexes.rows import ROLES
from memory_rag.text.chunking import Span, spans

Wanted = Literal["little", "some", "past", "replies"]

CUT = "[…]"
"""Stands for sentences or messages that are left out."""

# The most characters that are shown of a message.
WHOLE, LINE, SHORT_LINE = 900, 480, 280

_FIRST = 2  # So many of the best messages are shown whole, and so many of the assistant's passages unasked.
_REACH = 8  # A choice or a reversal is looked for so many messages on.
_LIST_ITEM = re.compile(r"(?:\d{1,2}[.)]|[A-Z][.)]|[-*•#]+) |\*\*")
_USER, _ASSISTANT = ROLES.index("user"), ROLES.index("assistant")


@dataclass(frozen=True)
class Notes:
    """What the classifier in people/ makes of the request and of the user's messages, by their part's id."""

    wanted: Wanted
    """How much of old chats the request calls for: an impersonal one little, one about the past all that may bear."""
    choices: Container[int]
    """The messages that mean nothing without those before them: "the second one", "scrap that"."""
    reversals: Container[int]
    """Those of the choices that take something back."""
    hidden: Callable[[int, Hit], list[Span]]
    """The spans of a passage that must not be shown."""


def in_order(ranking: Ranking, entries: Ints, notes: Notes) -> Iterator[tuple[int, int]]:
    """The entries in the order in which they get room, each with the characters that a message may take.

    One passage of each of the user's messages goes first, and for a count or a list, a short one. Most of the
    assistant's replies get only the room that is left, if any.
    """
    part = ranking.each(lambda pool: pool.catalog.part[pool.rows])[entries].tolist()
    is_message, is_reply = ranking.is_kind("message")[entries], ranking.is_role("assistant")[entries]
    line = SHORT_LINE if ranking.question.wants_all else LINE
    seen, replies, later = set[int](), 0, []
    for at, entry in enumerate(entries.tolist()):
        is_unasked = bool(is_reply[at]) and notes.wanted != "replies"
        if not is_message[at] or (notes.wanted == "replies" and at < 3 * _FIRST):
            yield entry, WHOLE
        elif is_unasked and not (replies < _FIRST and at < 2 * _FIRST):
            later += [entry] * (notes.wanted == "past")
        elif part[at] in seen and at >= 2 * _FIRST:
            later.append(entry)
        else:
            yield entry, WHOLE if at < _FIRST and not is_unasked else line
            replies += is_unasked
            seen.add(part[at])
    yield from ((entry, SHORT_LINE) for entry in later)


def with_decisions(catalog: Catalog, row: int, notes: Notes) -> dict[int, int]:
    """The rows that a message cannot be shown without, each with the characters that it may take.

    A choice comes with the reply that it chose from, and the question before that. A question or a reply comes with
    the choice that was made next, and anything with a reversal that soon follows it.
    """
    needed: dict[int, int] = {}
    if not notes.choices:
        return needed
    chosen = [row] if catalog.part[row] in notes.choices else []
    said = 0
    for message in _messages(catalog, row, catalog.following):
        if catalog.role[message[0]] == _USER:
            said += 1
            if catalog.part[message[0]] in notes.reversals:
                needed[message[0]] = LINE
            elif said == 1 and catalog.part[message[0]] in notes.choices:
                chosen.append(message[0])
    for choice in chosen:
        needed[choice] = LINE
        for message in islice(_messages(catalog, choice, catalog.previous), 2):
            size = WHOLE if catalog.role[message[0]] == _ASSISTANT else SHORT_LINE
            needed |= dict.fromkeys(message, size // len(message))
    return needed


def _messages(catalog: Catalog, row: int, step: Callable[[int], Ints]) -> Iterator[list[int]]:
    """The rows of each of the next few messages, forwards or backwards."""
    part, row = catalog.part[row], int(step(row))
    while row >= 0 and catalog.part[row] == part:
        row = int(step(row))
    for _ in range(_REACH):
        rows: list[int] = []
        while row >= 0 and (not rows or catalog.part[row] == catalog.part[rows[0]]):
            rows.append(row)
            row = int(step(row))
        if not rows:
            return
        yield rows


def excerpt(text: str, size: int, weights: Mapping[str, float], hidden: Sequence[Span] = ()) -> str:
    """The sentences with the most of the question's words, in about `size` characters. Empty if all is `hidden`.

    The opening says what the rest is, and a list's items say what there was to choose from, so these count too.
    """
    if len(text) <= size and not hidden:
        return text
    pieces = [piece for sentence in sentence_spans(text, chat=True) for piece in spans(text, sentence, size)]
    worth = [
        sum(weights.get(term, 0) for term in {*words.terms(text[start:stop])})
        + 0.25 * (start == pieces[0][0])
        + 0.1 * bool(_LIST_ITEM.match(text, start))
        for start, stop in pieces
    ]
    kept = set()
    for at in np.argsort(np.negative(worth), kind="stable").tolist():
        start, stop = pieces[at]
        if stop - start <= size and not any(start < last and first < stop for first, last in hidden):
            kept.add(at)
            size -= stop - start
    shown = ""
    for at, (start, stop) in enumerate(pieces):
        if at in kept:
            shown += text[pieces[at - 1][1] : stop] if at - 1 in kept else f" {text[start:stop]}"
        elif not shown.endswith(CUT):
            shown += f" {CUT}"
    return shown.strip() if kept else ""


def speaker(hit: Hit) -> str:
    role = (hit.role or "user").capitalize()
    name = " ".join((hit.name or "").split())
    return f"{name} (assistant): " if name and hit.role == "assistant" else f"{name or role}: "
