"""Vector search against exact search, on real text and on stores in which nearly all passages are alike."""

import functools
import random
import string
from collections.abc import Iterable, Sequence
from statistics import fmean

import numpy as np

from memory_rag import Memory
from memory_rag.memory import backend_of
from memory_rag.models.embedder import Vectors
from memory_rag.models.minilm import MiniLM
from memory_rag.store.ledger import vectors
from memory_rag.text.chunking import DEFAULT_PASSAGE_SIZE

NOTES = {
    "bees": ("I keep two hives behind the shed.", "Where are the bee colonies?", "Who makes honey at home?"),
    "car": ("The Volvo needs new brake pads.", "What is wrong with the car?", "Which vehicle needs a repair?"),
    "dentist": ("My root canal is on Thursday.", "When is the dental treatment?", "appointment about a tooth"),
}
"""Each with questions in other words."""

CROWDS = ("Parcel {}.", "Invoice {} is due in 30 days.", "WARN retry of job {} timed out")


class Remembering(MiniLM):
    """The real model, asked once for each text."""

    def embed_documents(self, texts: list[str]) -> Vectors:
        if missing := [text for text in texts if text not in _known()]:
            _known().update(zip(missing, super().embed_documents(missing), strict=True))
        return np.array([_known()[text] for text in texts])


@functools.cache
def _known() -> dict[str, Vectors]:
    return {}


def lopsided(memory: Memory, draw: random.Random, size: int, crowds: Sequence[str] = CROWDS[:1]) -> list[str]:
    """Adds the notes and then the crowds. Returns some questions about the crowds."""
    for source, (text, *_) in NOTES.items():
        memory.add(text, source=source)
    codes = random.Random(0)
    pool = ["".join(codes.choices(string.ascii_lowercase + string.digits, k=5)) for _ in range(size + size // 4)]
    lines = [crowds[at % len(crowds)].format(code) for at, code in enumerate(draw.sample(pool, size))]
    # So wide a gap makes each line a passage of its own.
    memory.add(f"\n{' ' * DEFAULT_PASSAGE_SIZE}\n".join(lines), source="crowd")
    return [f"What happened to {code}?" for code in draw.sample(pool, 4)] + draw.sample(lines, 2)


def recall(memory: Memory, questions: Iterable[str]) -> float:
    """Of the ten closest shared passages, the share that `mode="vector"` gives."""
    questions, model, after = list(questions), MiniLM(), 0
    asked = np.array([model.embed_query(question) for question in questions])
    exact = np.zeros((0, len(questions)), dtype=np.float32)
    with backend_of(memory).store.ledger.read() as tx:
        while page := vectors.shared(tx, after, 20_000):
            cosines = vectors.to_matrix([entry.data for entry in page]) @ asked.T
            exact, after = np.sort(np.vstack([exact, cosines]), axis=0)[-10:], page[-1].seq
    found = (memory.search(question, k=10, mode="vector") for question in questions)
    return fmean(hit.score >= least - 1e-5 for hits, least in zip(found, exact[0], strict=True) for hit in hits)


def in_lopsided_stores(builds: int) -> tuple[float, int, int]:
    """The mean recall, how often a note was not among the first ten, and how often one was asked for."""
    recalls, lost = [], []
    for build in range(builds):
        with Memory(embedder=Remembering()) as memory:
            others = lopsided(memory, random.Random(build), (2_400, 6_000)[build % 2], CROWDS[: 1 + build % 3])
            for source, (_, *questions) in NOTES.items():
                lost += [
                    all(hit.source != source for hit in memory.search(one, k=10, mode="vector")) for one in questions
                ]
                others += questions
            recalls.append(recall(memory, others))
    return fmean(recalls), sum(lost), len(lost)
