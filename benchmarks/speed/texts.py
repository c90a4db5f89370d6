"""The texts, questions and edits that the sides are given. The same input always gives the same output."""

import json
import random
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, zip_longest
from pathlib import Path
from typing import NamedTuple

from benchmarks.speed.protocol import Turn

MEAN_PASSAGE = 430
"""Characters for each passage that is asked for."""

_PIECE = 8_000
_SENTENCE = re.compile(r"(?<=[.?!]\s)[A-Z][^.?!]{40,240}\.(?=\s)")
_QUESTION = re.compile(r"^(?:Q: )?((?:How|What|Why|When|Where|Which|Who|Can|Is|Does|Do) [ -~]{15,120}\?)$", re.M)


class Chats(NamedTuple):
    users: dict[str, list[Turn]]
    writes: list[tuple[str, Turn]]
    searches: list[tuple[str, str]]


def read_all(folders: Iterable[Path]) -> list[str]:
    files = (file for folder in folders for file in sorted(folder.rglob("*")) if file.is_file())
    return [file.read_text("utf-8", "replace") for file in files if file.suffix in (".txt", ".md", ".rst")]


def covid_questions(file: Path) -> list[str]:
    rows = map(json.loads, file.read_text(encoding="utf-8").splitlines())
    return _shuffled(row["question"].strip() for row in rows)


def questions_in(texts: Iterable[str]) -> list[str]:
    """Lines that are a question, such as the headings of an FAQ."""
    return _shuffled(question for text in texts for question in _QUESTION.findall(text))


def alternated(first: Sequence[str], second: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, chain.from_iterable(zip_longest(first, second)))))


def pieces(texts: Iterable[str], size: int = _PIECE) -> list[str]:
    """Distinct stretches of about `size` characters in random order, so that any first part is a fair sample."""
    found = []
    for text in texts:
        start = 0
        while len(text) - start >= size // 2:
            breaks = (text.find(gap, start + size, start + size * 5 // 4) for gap in ("\n\n", " "))
            end = next((at for at in breaks if at > 0), start + size)
            found.append(text[start:end].strip())
            start = end
    # The model reads only English, and control characters would make a file look binary.
    return _shuffled(piece for piece in found if len(re.findall(r"[^\n\t -~]", piece)) < len(piece) // 50)


def generated(texts: Iterable[str]) -> Iterator[str]:
    """Endless pieces, each sentence of which joins the halves of two real ones."""
    sentences = [found.split() for text in texts for found in _SENTENCE.findall(text)]
    draw = random.Random(0)

    def sentence() -> str:
        head, tail = draw.choices(sentences, k=2)
        return " ".join(head[: len(head) // 2] + tail[len(tail) // 2 :])

    while True:
        yield "\n\n".join(" ".join(sentence() for _ in range(5)) for _ in range(12))


def corpus(real: Sequence[str], more: Iterator[str], passages: int) -> tuple[list[str], float]:
    """Pieces for about so many passages, in random order, and the share of them that had to be generated."""
    chosen, missing = [], passages * MEAN_PASSAGE
    for piece in chain(real, more):
        if missing <= 0:
            break
        chosen.append(piece)
        missing -= len(piece)
    return _shuffled(chosen), max(0, len(chosen) - len(real)) / len(chosen)


def edited(text: str, count: int) -> list[str]:
    """The text and `count` later versions. In turn, a sentence is lengthened, has another put before it, or goes."""
    versions, draw = [text], random.Random(0)
    for number in range(count):
        found = draw.choice(list(_SENTENCE.finditer(text)))
        new = (
            f"{found[0][:-1]}, as trial {number} was later to confirm.",
            f"Trial {number} was repeated with a larger sample, and it gave the same result. {found[0]}",
            "",
        )[number % 3]
        text = text[: found.start()] + new + text[found.end() :]
        versions.append(text)
    return versions


def chats(file: Path, *, users: int, turns: int, writes: int, searches: int) -> Chats:
    """Each user holds a run of turns from a LoCoMo conversation, writes the next, and is asked about that chat."""
    samples = json.loads(file.read_text(encoding="utf-8"))
    draw = random.Random(0)
    spoken = [_turns(sample["conversation"]) for sample in samples]
    asked = [iter(_shuffled(row["question"] for row in sample["qa"])) for sample in samples]
    runs = []
    for user in range(users):
        whole = spoken[user % len(samples)]
        start = draw.randrange(len(whole) - turns)
        runs.append(whole[start : start + turns + 1])
    return Chats(
        users={f"user-{user}": run[:-1] for user, run in enumerate(runs)},
        writes=[(f"user-{user}", runs[user][-1]) for user in draw.sample(range(users), writes)],
        searches=[(f"user-{user}", next(asked[user % len(samples)])) for user in draw.sample(range(users), searches)],
    )


def _turns(conversation: dict[str, list[dict[str, str]]]) -> list[Turn]:
    sessions = (turns for key, turns in conversation.items() if re.fullmatch(r"session_\d+", key))
    return [Turn(name=turn["speaker"], text=turn["text"]) for turn in chain.from_iterable(sessions)]


def _shuffled(items: Iterable[str]) -> list[str]:
    distinct = list(dict.fromkeys(items))
    random.Random(0).shuffle(distinct)
    return distinct
