"""Seeded steps of work on a store, each with the change that it must make to a plain dict."""

import random
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from benchmarks.faults.entries import PASSAGE_SIZE, HashEmbedder, new_words, text_of
from memory_rag import Memory, Message

Activity = Literal["ingest", "chat", "forget", "compact", "reembed", "rebuild"]

USER = "dana"
GUEST = "guest"
"""The user who is forgotten whole."""

_FILES, _FILE_ENTRIES = 40, 30
_SESSIONS = 8


class Key(NamedTuple):
    kind: Literal["file", "note", "session", "fact"]
    user: str | None
    name: str


Words = tuple[str, ...]
State = dict[Key, Words]


@dataclass(frozen=True)
class Step:
    activity: Activity
    changes: State = field(default_factory=dict)
    """No words: the item goes."""
    said: int = 0
    """How many of a session's words are new."""
    embedder: str = ""

    @property
    def erases(self) -> bool:
        return self.activity in ("compact", "forget")


def after(state: State, steps: Iterable[Step]) -> State:
    changed = state | {key: words for step in steps for key, words in step.changes.items()}
    return {key: words for key, words in changed.items() if words}


@dataclass(frozen=True)
class Site:
    """A store and the folder that it follows."""

    root: Path
    store: Path

    @property
    def folder(self) -> Path:
        return self.root / "files"

    def open(self) -> Memory:
        name = None
        if self.store.exists():
            with Memory(self.store, embedder=None) as memory:
                name = memory.status().embedder
        return Memory(self.store, embedder=HashEmbedder(name or "hash-a"), passage_size=PASSAGE_SIZE)

    def is_writing(self, indexes: str = "*") -> bool:
        """Whether an index is marked as being written."""
        try:
            states = [path.read_bytes() for path in self.store.glob(f"indexes/{indexes}/state.json")]
        except OSError:  # It is being deleted.
            return False
        return any(b'"dirty": true' in state for state in states)

    def write_files(self, changes: Mapping[Key, Words]) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        for key, words in changes.items():
            if key.kind == "file" and words:
                (self.root / key.name).write_text(text_of(*words))
            elif key.kind == "file":
                (self.root / key.name).unlink(missing_ok=True)


def perform(memory: Memory, site: Site, step: Step) -> None:
    match step.activity:
        case "ingest":
            site.write_files(step.changes)
            memory.ingest(site.folder)
        case "compact":
            memory.compact()
        case "reembed":
            memory.reembed(HashEmbedder(step.embedder))
        case "rebuild":
            if problems := memory.doctor(repair=True).problems:
                raise AssertionError(problems)
        case "forget":
            _forget(memory, next(iter(step.changes)))
        case "chat":
            _write(memory, *next(iter(step.changes.items())), step.said)


def _write(memory: Memory, key: Key, words: Words, said: int) -> None:
    if key.kind == "session":
        messages = [Message(role="user", content=text_of(word)) for word in words[-said:]]
        memory.conversation(key.name, user=key.user).extend(messages)
    elif key.kind == "fact":
        memory.remember(text_of(*words), user=key.user, key=key.name)
    else:
        memory.add(text_of(*words), source=key.name, user=key.user)


def _forget(memory: Memory, key: Key) -> None:
    if key.user == GUEST:
        memory.forget(user=GUEST)
    elif key.kind == "session":
        memory.forget(user=key.user, session=key.name)
    else:
        memory.forget(user=key.user, source=key.name)


class Planner:
    """Makes steps that follow on from a state."""

    def __init__(self, state: State, rng: random.Random) -> None:
        self._state, self._rng = dict(state), rng
        self.steps: list[Step] = []

    def first_steps(self) -> list[Step]:
        """Over 1,000 shared passages and over 1,000 private ones: each index is written more than once."""
        self.ingest(_FILES)
        for number in range(_SESSIONS):
            self.say(Key("session", USER, f"session-{number}"), 140)
        return self.steps

    def plan(self, activity: Activity, rounds: int) -> list[Step]:
        rng = self._rng
        for number in range(rounds):
            session = Key("session", USER, f"session-{rng.randrange(_SESSIONS)}")
            note = Key("note", rng.choice([None, USER]), f"note-{rng.randrange(4)}")
            match activity:
                case "ingest":
                    self.ingest(rng.randint(1, 12))
                case "chat":
                    self.say(session, rng.choice([1, 2, 2, 20, 60]))
                    self.put(Key("fact", USER, f"key-{rng.randrange(5)}"), 1)
                case "forget":
                    guest = Key("session", GUEST, "visit")
                    self.say(guest, 300 if number % 4 == 0 else 5)  # With 300, the guest has an index.
                    self.put(note, 20)
                    self.say(session, 20)
                    for key in rng.sample([note, guest, Key("session", USER, "session-0")], 3):
                        self._add(Step("forget", {key: ()}))
                case "compact":
                    self.put(note, 5)
                    self._add(Step("forget", {note: ()}))
                    self._add(Step("compact"))
                case _:
                    self.say(session, 2)
                    self._add(Step(activity, embedder=("hash-b", "hash-a")[number % 2]))
        return self.steps

    def ingest(self, count: int) -> None:
        """New files, deleted files, and edits that keep some of a file's entries."""
        changes = {}
        for number in self._rng.sample(range(_FILES), count):
            key = Key("file", None, f"files/{number}.txt")
            kept = self._state.get(key, ())[: self._rng.randrange(_FILE_ENTRIES // 2)]
            deleted = key in self._state and self._rng.random() < 0.15
            changes[key] = () if deleted else kept + new_words(self._rng, _FILE_ENTRIES - len(kept))
        self._add(Step("ingest", changes))

    def say(self, key: Key, count: int) -> None:
        self._add(Step("chat", {key: self._state.get(key, ()) + new_words(self._rng, count)}, said=count))

    def put(self, key: Key, count: int) -> None:
        self._add(Step("chat", {key: new_words(self._rng, count)}))

    def _add(self, step: Step) -> None:
        self.steps.append(step)
        self._state = after(self._state, [step])
