"""A shared store must look to each user exactly like a store that only they have written to."""

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from memory_rag import Citation, Memory, NotFoundError
from tests.embedders import Counting

USERS = [None, "dana", "Dana", "dana ", "shared", "local", "' OR 1=1 --"]
GROUPS = {"dana": ["ops", "Dana"], "Dana": ["ops"], "local": ["dana"]}
users = st.sampled_from(USERS)
groups = st.sampled_from(["ops", "Dana", "dana"])
names = st.sampled_from(["a", "b"])
words = st.sampled_from(["owl", "pump", "river"])


def mark(user):
    return f"mark{USERS.index(user)}x"


class People(RuleBasedStateMachine):
    def __init__(self, place):
        super().__init__()
        self.memory = Memory(place, embedder=Counting())
        self.memory.add("Shared owl.", source="a")
        self.seen = {user: self.view(user) for user in USERS}
        self.acted = object()

    def may_change(self, user):
        return self.acted == user or self.acted in [("group", name) for name in GROUPS.get(user, ())]

    def teardown(self):
        self.memory.close()

    def view(self, user):
        memory, reader = self.memory, {"user": user, "groups": GROUPS.get(user)}
        return (
            [(hit.text, hit.source, round(hit.score, 4)) for hit in memory.search("owl pump", k=50, **reader)],
            [(hit.text, hit.source) for hit in memory.grep("o", **reader)],
            memory.context("owl river", profile_tokens=300, **reader).text,
            [memory.read(source, **reader) for source in memory.sources(**reader)],
            [[m.text for m in memory.conversation(name, user=user).messages] for name in ("a", "b")],
            memory.conversations(user=user),
            memory.facts(user=user, history=True),
        )

    @rule(user=users.filter(bool), name=names, word=words)
    def add(self, user, name, word):
        self.acted = user
        self.memory.add(f"{word} {mark(user)}", source=name, user=user)

    @rule(user=users, name=names, word=words)
    def say(self, user, name, word):
        self.acted = user
        self.memory.conversation(name, user=user).add("user", f"{word} {mark(user)}", name=word)

    @rule(user=users, key=st.none() | names, word=words)
    def remember(self, user, key, word):
        self.acted = user
        self.memory.remember(f"{word} {mark(user)}", user=user, key=key)

    @rule(user=users.filter(bool), what=st.sampled_from([{}, {"source": "a"}, {"session": "a"}, {"containing": "owl"}]))
    def forget(self, user, what):
        self.acted = user
        self.memory.forget(user=user, **what)

    @rule(group=groups, name=names, word=words)
    def share(self, group, name, word):
        self.acted = ("group", group)
        self.memory.add(f"{word} of-{group}-only", source=name, group=group)
        self.memory.remember(f"{word} of-{group}-only", group=group, key=name, pinned=True)

    @rule(group=groups, what=st.sampled_from([{}, {"source": "a"}, {"containing": "owl"}]))
    def forget_a_groups(self, group, what):
        self.acted = ("group", group)
        self.memory.forget(group=group, **what)

    @rule(user=users, victim=users)
    def use_anothers_ids(self, user, victim):
        self.acted = user
        for hit in self.memory.search(mark(victim), user=victim, kinds=["fact", "message"]) if user != victim else ():
            assert self.memory.check(Citation.of(hit), user=user) != "intact"
            assert self.memory.why("owl", mark(victim), user=user).stage == "never_stored"
            assert not self.memory.forget(user=user, fact=hit.id)
            try:
                self.memory.update_fact(hit.id, "Taken over.", user=user)
            except NotFoundError:
                continue
            raise AssertionError("Another user's fact was changed.")

    @invariant()
    def only_the_one_who_acted_sees_a_change(self):
        for user in USERS:
            view = self.view(user)
            assert self.may_change(user) or view == self.seen[user]
            assert not any(
                f"of-{name}-only" in repr(view) for name in {"ops", "Dana", "dana"} - {*GROUPS.get(user, ())}
            )
            assert not any(mark(other) in repr(view) for other in USERS if other != user)
            self.seen[user] = view


def test_no_users_data_reaches_another(new_place):
    run_state_machine_as_test(lambda: People(new_place()), settings=settings(max_examples=6, stateful_step_count=25))
