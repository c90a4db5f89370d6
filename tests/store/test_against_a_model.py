"""Any order of writes, removals, upkeep and reopening leaves what a plain dict would hold."""

import itertools

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from benchmarks.faults.audit import asking_chroma
from benchmarks.faults.entries import PASSAGE_SIZE, WORD, HashEmbedder, text_of
from benchmarks.faults.tally import Tally
from memory_rag import Agent, Memory, Message
from memory_rag.store.indexes import index_folder, vector_index
from memory_rag.testing import ScriptedModel

USERS = (None, "ann", "bo")
NAMES = ("one", "two")
users, names, sides, counts = st.sampled_from(USERS), st.sampled_from(NAMES), st.integers(0, 1), st.integers(1, 6)


class StoreAndModel(RuleBasedStateMachine):
    """Two Memory objects share the store. The model maps (kind, user, name) to words."""

    def __init__(self, new_place, scratch):
        super().__init__()
        self.new_place, self.scratch, self.place, self.embedder = new_place, scratch, new_place(), "hash-a"
        self.memories = [self.open(), self.open()]
        self.model, self.summarised, self.removed, self.numbers = {}, {}, [], itertools.count()

    def open(self):
        return Memory(self.place, embedder=HashEmbedder(self.embedder), passage_size=PASSAGE_SIZE)

    def teardown(self):
        for memory in self.memories:
            memory.close()

    def words(self, count):
        return [f"zq{next(self.numbers):012d}" for _ in range(count)]

    def put(self, key, words):
        self.removed += [(word, key[1]) for word in self.model.pop(key, []) if word not in words]
        if words:
            self.model[key] = words
        elif key[0] == "message":
            self.put(("summary", *key[1:]), [])

    @rule(side=sides, user=users, name=names, kept=st.integers(0, 3), count=counts)
    def add(self, side, user, name, kept, count):
        words = self.model.get(("document", user, name), [])[:kept] + self.words(count)
        self.memories[side].add(text_of(*words), source=name, user=user)
        self.put(("document", user, name), words)

    @rule(side=sides, user=users, name=names, count=counts)
    def say(self, side, user, name, count):
        words = self.words(count)
        chat = self.memories[side].conversation(name, user=user)
        chat.extend([Message(role="user", content=text_of(word)) for word in words])
        self.put(("message", user, name), self.model.get(("message", user, name), []) + words)

    @precondition(lambda self: any(key[0] == "message" for key in self.model))
    @rule(side=sides, data=st.data(), clear=st.booleans())
    def summarise_or_clear(self, side, data, clear):
        key = _, user, name = data.draw(st.sampled_from([key for key in self.model if key[0] == "message"]))
        chat = self.memories[side].conversation(name, user=user)
        if clear:
            chat.clear()
            self.put(key, [])
        elif self.summarised.get(key) != self.model[key]:
            words = self.words(1)
            Agent("m", client=ScriptedModel(text_of(*words)).client, conversation=chat).summarise()
            self.put(("summary", user, name), words)
            self.summarised[key] = self.model[key]

    @rule(side=sides, user=users, name=names)
    def remember(self, side, user, name):
        words = self.words(1)
        self.memories[side].remember(text_of(*words), user=user, key=name)
        self.put(("fact", user, name), words)

    @precondition(lambda self: self.model)
    @rule(side=sides, data=st.data())
    def forget(self, side, data):
        key = kind, user, name = data.draw(st.sampled_from([key for key in self.model if key[0] != "summary"]))
        memory = self.memories[side]
        if kind == "fact":
            memory.forget(user=user, fact=next(fact.id for fact in memory.facts(user=user) if fact.key == name))
        else:
            memory.forget(user=user, **{"source" if kind == "document" else "session": name})
        self.put(key, [])

    @precondition(lambda self: self.model)
    @rule(side=sides, what=st.sampled_from(["forget ann", "compact", "repair", "reopen", "reembed", "move"]))
    def upkeep(self, side, what):
        memory = self.memories[side]
        if what == "forget ann":
            memory.forget(user="ann")
            for key in [key for key in self.model if key[1] == "ann"]:
                self.put(key, [])
        elif what == "compact":
            memory.compact()
        elif what == "repair":
            assert memory.doctor(repair=True).problems == []
        elif what == "reopen":
            self.reopen(side)
        elif what == "reembed":
            self.embedder = "hash-b" if self.embedder == "hash-a" else "hash-a"
            memory.reembed(HashEmbedder(self.embedder))
            self.reopen(1 - side)
        else:
            memory.export(self.scratch / "all.jsonl")
            self.place = self.new_place()
            self.reopen(0)
            self.reopen(1)
            self.memories[side].import_(self.scratch / "all.jsonl")

    def reopen(self, side):
        self.memories[side].close()
        self.memories[side] = self.open()

    def readable(self, user):
        return [key for key in self.model if key[1] == user or key[:2] == ("document", None)]

    @invariant()
    def holds_what_the_model_holds(self):
        memory = self.memories[0]
        for user in USERS:
            assert set(memory.sources(user=user)) == {key[2] for key in self.readable(user) if key[0] == "document"}
            held = {("fact", user, fact.key): fact.text for fact in memory.facts(user=user)}
            for name in memory.conversations(user=user):
                chat = memory.conversation(name, user=user)
                held["message", user, name] = "\n\n".join(message.text for message in chat)
                held |= {("summary", user, name): chat.summary} if chat.summary else {}
            own = {key: text_of(*words) for key, words in self.model.items() if key[1] == user}
            assert held | {key: memory.read(key[2], user=user) for key in own if key[0] == "document"} == own

    @invariant()
    def finds_what_the_model_holds_and_nothing_else(self):
        everything = [word for words in self.model.values() for word in words] + [word for word, _ in self.removed]
        for memory, user in zip(itertools.cycle(self.memories), USERS, strict=False):
            expected = sorted(word for key in self.readable(user) for word in self.model[key])
            hits = memory.search(" ".join(everything[-250:]) or "nothing", user=user, k=1_000, mode="keyword")
            assert sorted(WORD.findall(" ".join(hit.text for hit in hits))) == expected
            for word in expected[:1] + expected[-1:]:
                assert word in memory.search(word, user=user, k=1, mode="vector")[0].text
            for word, _ in self.removed[-1:]:
                assert all(word not in hit.text for hit in memory.search(word, user=user, mode="vector"))


def test_the_store_behaves_as_a_dict(new_place, tmp_path, monkeypatch):
    for module in (index_folder, vector_index):
        monkeypatch.setattr(module, "BATCH", 8)  # So that a few steps cross an index write.
    tally = Tally()
    with asking_chroma(tally):
        run_state_machine_as_test(
            lambda: StoreAndModel(new_place, tmp_path), settings=settings(max_examples=8, stateful_step_count=30)
        )
    assert tally.counts["by Chroma"]
