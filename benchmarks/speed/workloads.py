"""The sizes of a run, and its folders and vectors on disk, which are kept for the next."""

import hashlib
import json
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from pathlib import Path

import numpy as np

from benchmarks.speed import texts
from memory_rag.models.minilm import MiniLM

DEBIAN_TEXT = [Path("/usr/share/doc", name, "html", "_sources") for name in ("linux-doc-6.1", "python3.11")]

_SHORT_FILE = 300


@dataclass(frozen=True, kw_only=True)
class Sizes:
    papers: int | None
    starts: int
    warm_up: int
    questions: int
    passages: int
    few_and_many: tuple[int, int]
    real_vectors: int
    users: int
    turns: int
    writes: int
    recalls: int
    files: int
    edits: int


# 300 writes, so that they include one of our batched index updates.
FULL = Sizes(
    papers=None, starts=3, warm_up=10, questions=300, passages=60_000, few_and_many=(10_000, 1_000_000),
    real_vectors=1_500, users=1_000, turns=30, writes=300, recalls=100, files=3_000, edits=30,
)  # fmt: skip
QUICK = Sizes(
    papers=4, starts=1, warm_up=5, questions=40, passages=4_000, few_and_many=(1_000, 20_000),
    real_vectors=150, users=60, turns=20, writes=40, recalls=40, files=200, edits=6,
)  # fmt: skip


@dataclass(frozen=True)
class Corpus:
    folder: Path
    """Its name holds a hash of its content."""
    questions: tuple[str, ...] = ()
    real_vectors: Path | None = None
    """If given, its passages get synthetic vectors made from these."""


@dataclass(frozen=True)
class Scale:
    small: Corpus
    large: Corpus
    generated: float
    """The share of the text that is not real."""

    @property
    def description(self) -> str:
        return (
            f"a mix of COVID-QA and further text ({self.generated:.0%} generated). Passages have synthetic vectors, "
            "each a blend of two real ones from this text plus noise; questions go through the real model."
        )


class Workloads:
    def __init__(self, data: Path, further: Sequence[Path], sizes: Sizes, cache: Path) -> None:
        self._data, self._further, self._sizes, self._cache = data, further, sizes, cache

    @cached_property
    def papers(self) -> dict[str, str]:
        files = sorted((self._data / "covid-qa" / "docs").glob("*.txt"))
        return {file.name: file.read_text(encoding="utf-8") for file in files}

    @cached_property
    def covid(self) -> Corpus:
        chosen = dict(islice(self.papers.items(), self._sizes.papers))
        return Corpus(self._folder("covid", chosen), self._enough(self._questions))

    @cached_property
    def scale(self) -> Scale:
        further = texts.read_all(self._further)
        real = texts.pieces([*self.papers.values(), *further])
        large, generated = texts.corpus(real, texts.generated(self.papers.values()), self._sizes.passages)
        # Questions on COVID-19 alone would match few words of the further text, and flatter keyword search.
        questions = self._enough(texts.alternated(self._questions, texts.questions_in(further)))
        vectors = self._real_vectors(texts.pieces(large, texts.MEAN_PASSAGE))
        small, whole = (
            Corpus(self._folder("scale", _numbered(large[:count])), questions, vectors)
            for count in (len(large) // 10, len(large))
        )
        return Scale(small, whole, generated)

    @cached_property
    def short_files(self) -> Corpus:
        notes = texts.pieces(self.papers.values(), _SHORT_FILE)[: self._sizes.files]
        return Corpus(self._folder("notes", _numbered(notes)))

    @cached_property
    def chats(self) -> texts.Chats:
        sizes = self._sizes
        return texts.chats(
            self._data / "locomo" / "locomo10.json",
            users=sizes.users,
            turns=sizes.turns,
            writes=sizes.warm_up + sizes.writes,
            searches=sizes.warm_up + sizes.recalls,
        )

    @cached_property
    def chat_vectors(self) -> Path:
        across_users = chain.from_iterable(zip(*self.chats.users.values(), strict=True))
        return self._real_vectors(list(dict.fromkeys(turn["text"] for turn in across_users)))

    @cached_property
    def _questions(self) -> list[str]:
        return texts.covid_questions(self._data / "covid-qa" / "questions.jsonl")

    def _enough(self, questions: list[str]) -> tuple[str, ...]:
        return tuple(questions[: self._sizes.warm_up + self._sizes.questions])

    def _folder(self, name: str, files: dict[str, str]) -> Path:
        folder = self._cache / f"{name}-{fingerprint(files)}"
        if not folder.exists():
            partial = folder.with_suffix(".partial")
            shutil.rmtree(partial, ignore_errors=True)
            for below, text in files.items():
                (partial / below).parent.mkdir(parents=True, exist_ok=True)
                (partial / below).write_text(text, encoding="utf-8")
            partial.rename(folder)
        return folder

    def _real_vectors(self, candidates: list[str]) -> Path:
        sample = candidates[: self._sizes.real_vectors]
        path = self._cache / f"vectors-{fingerprint(sample)}.npy"
        if not path.exists():
            partial = path.with_suffix(".partial.npy")
            np.save(partial, MiniLM().embed_documents(sample))
            partial.rename(path)
        return path


def settling(passages: int) -> float:
    """The seconds to pause after a warm-up, in which an index of that size can be loaded in the background."""
    return 3 + passages / 25_000


def fingerprint(value: object) -> str:
    return hashlib.sha256(json.dumps(value, default=str).encode()).hexdigest()[:12]


def _numbered(contents: Sequence[str]) -> dict[str, str]:
    return {f"{number // 100:02}/{number:04}.txt": text for number, text in enumerate(contents)}
