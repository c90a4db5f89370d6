"""Holding a store against what was acknowledged: by reading everything back, and by keyword and vector query."""

import random
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch

from benchmarks.faults.entries import WORD, text_of
from benchmarks.faults.tally import Tally
from benchmarks.faults.workload import GUEST, USER, Key, Planner, Site, State, Step, Words, after, perform
from memory_rag import Memory
from memory_rag.records import Mode
from memory_rag.retrieval import nearest as nearest_rows
from memory_rag.store.indexes import chroma
from memory_rag.store.indexes.vector_index import VectorIndex

MODES: tuple[Mode, ...] = ("keyword", "vector")

_OLDER_ITEMS = 8


@dataclass(frozen=True)
class History:
    before: State
    done: Sequence[Step] = ()
    cut_short: Step | None = None
    """It was not acknowledged, so each of its items may be as before or as after, and nothing else."""


@contextmanager
def asking_chroma(tally: Tally) -> Iterator[None]:
    """Send every vector query to Chroma, and count its answers. Small scopes and first searches would do without."""
    nearest = chroma.nearest

    def counted(*arguments: Any) -> list[int]:
        found = nearest(*arguments)
        tally.counts["by Chroma"] += 1
        return found

    with (
        patch.multiple(nearest_rows, NARROW=0, SMALL=0),
        patch.object(VectorIndex, "is_ready", lambda _: True),
        patch.object(chroma, "nearest", counted),
    ):
        yield


def ask(memory: Memory, tally: Tally, word: str, user: str | None, modes: Iterable[Mode], *, present: bool) -> None:
    for mode in modes:
        found = any(word in hit.text for hit in memory.search(word, k=1, user=user, mode=mode))
        tally.counts["queries"] += 1
        verdict = f"{word} is {'found' if found else 'not found'} by {mode}"
        tally.expect(found == present, verdict, "lost" if present else "returned")


def audit(memory: Memory, history: History, tally: Tally, rng: random.Random, *, embedded: bool = True) -> State:
    """Returns what the store holds. Text that was cut short may lack its vector; unless `embedded`, any new text."""
    expected, held = after(history.before, history.done), _read_back(memory, tally)
    unsure = history.cut_short.changes if history.cut_short else {}
    for key in expected.keys() | held.keys():
        words, due = held.get(key, ()), expected.get(key, ())
        if key in unsure:
            tally.expect(words in (due, unsure[key]), f"{key} is half updated", "torn")
        else:
            tally.expect(words == due, f"{key} is not as it was written", "lost" if {*due} - {*words} else "returned")
    settled, present = _words(expected if embedded else history.before), _words(held)
    with asking_chroma(tally):
        for word, user in _sample(history, held, rng):
            ask(memory, tally, word, user, MODES if word in settled else MODES[:1], present=word in present)
    return held


def audit_and_mend(site: Site, history: History, seed: float, embedded: bool = True) -> tuple[Tally, State]:
    """Audit the store as the fault left it, write to it as usual, and audit again with Chroma answering."""
    tally, rng = Tally(), random.Random(seed)
    _check_erased(site, history, tally)
    with site.open() as memory:
        held = audit(memory, history, tally, rng, embedded=embedded)
        site.write_files({key: held.get(key, ()) for key in (history.cut_short.changes if history.cut_short else ())})
        planner = Planner(held, rng)
        planner.ingest(0)
        # A small write embeds 32 of its owner's passages that wait.
        for _ in range(2 + min(memory.status().waiting, 300) // 32):
            planner.put(Key("fact", USER, "mended"), 1)
            for session in (key for key in held if key.user == GUEST):
                planner.say(session, 1)
        for step in planner.steps:
            perform(memory, site, step)
        tally.expect(not memory.status().waiting, "passages still wait for vectors")
        written = History(history.before, [Step("chat", _changes(history.before, held)), *planner.steps])
        held = audit(memory, written, tally, rng)
        _check_chroma_is_back(memory, held, tally, rng)
    return tally, held


def build(site: Site, seed: float) -> State:
    steps = Planner({}, random.Random(seed)).first_steps()
    with site.open() as memory:
        for step in steps:
            perform(memory, site, step)
    return after({}, steps)


def _read_back(memory: Memory, tally: Tally) -> State:
    texts, shared = {}, memory.sources()
    for user in (None, USER, GUEST):
        for name in shared if user is None else memory.sources(user=user):
            if user is None or name not in shared or memory.read(name, user=user) != memory.read(name):
                texts[Key("file" if "/" in name else "note", user, name)] = memory.read(name, user=user)
        for name in memory.conversations(user=user):
            messages = memory.conversation(name, user=user).messages
            texts[Key("session", user, name)] = "\n\n".join(message.text for message in messages)
        texts |= {Key("fact", user, fact.key or ""): fact.text for fact in memory.facts(user=user)}
    held = {key: tuple(WORD.findall(text)) for key, text in texts.items()}
    for key, words in held.items():
        tally.expect(texts[key] == text_of(*words), f"the text of {key} is garbled", "torn")
    tally.expect(memory.status().passages == len(_words(held)), "the passages do not match the texts", "torn")
    return held


def _sample(history: History, held: State, rng: random.Random) -> Iterator[tuple[str, str | None]]:
    """For each item of each step, a word that it added and one that it took away; and words of older items."""
    state = history.before
    for step in filter(None, [*history.done, history.cut_short]):
        for key, words in step.changes.items():
            old = state.get(key, ())
            for some in ({*words} - {*old}, {*old} - {*words}):
                yield from ((word, key.user) for word in rng.sample(sorted(some), min(1, len(some))))
        state = after(state, [step])
    private = [key for key in held if key.user == USER]  # Only a query finds out that an index is damaged.
    for key in rng.sample(list(held), min(_OLDER_ITEMS, len(held))) + private[:1]:
        yield rng.choice(held[key]), key.user


def _check_chroma_is_back(memory: Memory, held: State, tally: Tally, rng: random.Random) -> None:
    words: Words = tuple(word for key, some in held.items() if key.user != GUEST for word in some)
    asked = tally.counts["by Chroma"]
    with asking_chroma(tally):
        for word in rng.sample(words, _OLDER_ITEMS):
            ask(memory, tally, word, USER, ["vector"], present=True)
    tally.expect(tally.counts["by Chroma"] - asked == _OLDER_ITEMS, "the vector index did not come back by itself")


def _check_erased(site: Site, history: History, tally: Tally) -> None:
    """What was removed before an acknowledged erasure must be in no file. Old versions of facts are history."""
    last = max((at for at, step in enumerate(history.done) if step.erases), default=None)
    if last is not None:
        steps = history.done[: last + 1]
        states = [history.before, *(step.changes for step in steps)]
        written = {word for state in states for key, words in state.items() if key.kind != "fact" for word in words}
        files = (path for path in site.store.rglob("*") if path.is_file())
        on_disk = {word for path in files for word in WORD.findall(path.read_bytes().decode("latin-1"))}
        left = (written - _words(after(history.before, steps))) & on_disk
        tally.expect(not left, f"{len(left)} erased words are still on the disk", "returned")


def _changes(before: State, now: State) -> State:
    return {key: now.get(key, ()) for key in before | now if now.get(key) != before.get(key)}


def _words(state: State) -> set[str]:
    return {word for words in state.values() for word in words}
