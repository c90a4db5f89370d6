import json
import time
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memory_rag import Agent, Citation, InputError, Memory, NotFoundError, Origin, OutOfDateError
from memory_rag.testing import ScriptedModel, tool_call

LYON, PORTO = "Lives in Lyon.", "Lives in Porto."
SOON = datetime.now(UTC) + timedelta(days=90)


@pytest.fixture
def memory(place):
    with Memory(place, embedder=None) as opened:
        yield opened


def texts(found):
    return [one.text for one in found]


def test_a_fact_keeps_its_key_topics_time_and_origin(memory):
    origin = Origin(session="s", message="m1")
    fact = memory.remember("I keep bees.", key="hobby", topics=["animals"], time="2023-05-08", origin=origin)
    assert (fact.key, fact.topics, fact.origin) == ("hobby", ("animals",), origin)
    assert fact.time == datetime(2023, 5, 8, tzinfo=UTC)
    assert memory.facts() == memory.facts(topic="animals") == [fact]
    assert memory.facts(topic="food") == []
    assert memory.search("hobby")[0].id == fact.id


def test_a_repeat_is_stored_once(memory):
    first = memory.remember("I keep bees.")
    assert memory.remember("i keep  bees").id == memory.remember("I keep bees.", key="hobby").id == first.id
    assert len(memory.facts(history=True)) == len(memory.search("bees")) == 1


def test_the_same_key_supersedes_and_history_remains(memory):
    memory.remember("I live in Lyon.", key="home", time="2020-01-01")
    memory.remember("I live in Porto.", key="home", time="2023-01-01")
    assert texts(memory.facts()) == texts(memory.search("live Lyon")) == ["I live in Porto."]
    assert texts(memory.facts(history=True)) == ["I live in Lyon.", "I live in Porto."]
    assert texts(memory.facts(as_of="2022-12-31")) == ["I live in Lyon."]
    assert memory.facts(as_of="2019-01-01") == []


@settings(max_examples=40)
@given(st.lists(st.tuples(st.integers(2000, 2020), st.sampled_from(["Lyon", "Porto"])), unique_by=lambda one: one[0]))
def test_the_latest_event_time_is_current_in_whatever_order_facts_arrive(moves):
    with Memory(embedder=None) as memory:
        for year, city in moves:
            memory.remember(city, key="home", time=f"{year}-01-01")
        assert texts(memory.facts()) == texts(memory.search("home")) == [city for _, city in sorted(moves)[-1:]]
        for year, city in moves:
            assert texts(memory.facts(as_of=f"{year}-01-01")) == [city]


def test_an_update_makes_a_new_version(memory):
    old = memory.remember("I have one cat.", user="dana", topics=["pets"])
    new = memory.update_fact(old.id, "I have two cats.", user="dana")
    assert memory.facts(user="dana") == [new]
    assert (new.topics, len(memory.facts(user="dana", history=True))) == (("pets",), 2)


def test_another_users_fact_is_as_good_as_missing(memory):
    fact = memory.remember("I have one cat.", user="dana")
    for user in ("eli", None):
        with pytest.raises(NotFoundError):
            memory.update_fact(fact.id, "I have no cat.", user=user)
        assert not memory.forget(fact=fact.id, user=user)
    assert memory.facts(user="dana") == [fact]


@pytest.mark.parametrize("text", ["", "  ", None, "x" * 10_001])
def test_an_unusable_fact_is_refused(memory, text):
    with pytest.raises(InputError, match="A fact"):
        memory.remember(text)


def test_an_update_supersedes_a_fact_dated_in_the_future(memory):
    old = memory.remember("The trip goes to Lyon.", time="2999-01-01")
    memory.update_fact(old.id, "The trip goes to Porto.")
    assert texts(memory.facts(as_of="2999-01-01")) == ["The trip goes to Porto."]
    assert memory.facts() == []


def test_undoing_a_turn_brings_back_the_fact_that_it_superseded(memory):
    memory.remember("Lives in Lyon.", key="home")
    chat = memory.conversation("s")
    said = chat.add("user", "I moved to Porto.")
    memory.remember("Lives in Porto.", key="home", origin=Origin(session="s", message=said.id))
    chat.delete_turn()
    assert texts(memory.facts()) == texts(memory.search("lives")) == ["Lives in Lyon."]


@pytest.mark.parametrize("owner", [{}, {"user": "dana"}, {"group": "ops"}])
@pytest.mark.parametrize("change", [{"pinned": True}, {"expires": "2999-01-01"}, {"topics": ["a"]}, {"time": SOON}])
def test_a_replaced_version_cannot_be_changed(memory, owner, change):
    old = memory.remember(LYON, **owner)
    new = memory.update_fact(old.id, PORTO, **owner)
    with pytest.raises(OutOfDateError, match="out of date"):
        memory.update_fact(old.id, LYON, **owner, **change)
    assert memory.facts(**owner, history=True)[1:] == [new]


def test_history_can_be_corrected_by_date(memory):
    old = memory.remember(LYON, key="home", time="2020-01-01")
    memory.remember(PORTO, key="home", time="2024-01-01")
    memory.update_fact(old.id, "Lives in Nice.", time="2022-01-01")
    assert texts(memory.facts(as_of="2023-01-01") + memory.facts()) == ["Lives in Nice.", PORTO]


def test_a_model_may_change_one_fact_twice_in_a_turn(memory):
    old = memory.remember(LYON)
    calls = [
        tool_call("update_fact", id=old.id, text=f"Lives in {city}.", evidence=f"moved to {city}")
        for city in ("Porto", "Braga")
    ]
    model = ScriptedModel(*calls, "Noted.")
    Agent("m", client=model.client, memory=memory, tools=["edit_facts"]).run("I moved to Porto, then moved to Braga.")
    assert texts(memory.facts()) == ["Lives in Braga."]


@pytest.mark.parametrize("by_key", [False, True])
@pytest.mark.parametrize(
    ("old", "new"), [("mr mcdonald", "Mr McDonald"), ("Tea", "Tea."), ("a  b", "a b"), ("Strasse 1", "Straße 1")]
)
def test_a_correction_is_stored_as_typed(memory, old, new, by_key):
    fact = memory.remember(old, key="name")
    memory.remember(new, key="name") if by_key else memory.update_fact(fact.id, new)
    assert texts(memory.facts()) == texts(memory.search("name")) == [new]
    with pytest.raises(OutOfDateError):
        memory.update_fact(fact.id, old, pinned=True)


def assert_home(memory, text):
    found = [memory.facts(), memory.search("lives"), memory.context("Who lives in Lyon or Porto?").hits]
    assert [texts(some) for some in (*found, memory.profile().hits)] == [[text]] * 4
    assert memory.status().facts == 1
    assert memory.facts()[0].superseded_at is None
    assert memory.check(Citation.of(found[1][0])) == "intact"


@pytest.mark.parametrize("pinned", [False, True])
@pytest.mark.parametrize(
    "moves",
    [
        [(LYON, "2020-01-01"), (PORTO, SOON)],
        [(PORTO, SOON), (LYON, "2020-01-01")],
        [("Lives in Nice.", "2019-01-01"), (PORTO, SOON), (LYON, None)],
        [(LYON, "2020-01-01"), (LYON, SOON + timedelta(days=90)), (PORTO, SOON)],
        [(LYON, "2020-01-01"), ("Lives in Nice.", SOON), (PORTO, SOON)],
    ],
)
def test_a_fact_holds_until_the_time_of_the_next(memory, moves, pinned):
    for text, moment in moves:
        memory.remember(text, key="home", time=moment, pinned=pinned)
        memory.search("lives")
    assert_home(memory, LYON)
    assert texts(memory.facts(as_of=SOON)) == texts(memory.search("lives", now=SOON)) == [PORTO]
    assert PORTO in texts(memory.facts(history=True))


def test_the_next_fact_takes_over_with_no_write(memory, tmp_path):
    cited = memory.remember(LYON, key="home", time="2020-01-01", pinned=True) and Citation.of(memory.search("lives")[0])
    memory.remember(PORTO, key="home", time=(move := datetime.now(UTC) + timedelta(seconds=4)))
    memory.export(tmp_path / "export.jsonl")
    assert (texts(memory.search("lives")), memory.check(cited)) == ([LYON], "intact")
    time.sleep(max((move - datetime.now(UTC)).total_seconds(), 0))
    assert_home(memory, PORTO)
    assert memory.check(cited) == "changed"
    with Memory(embedder=None) as copy:
        copy.import_(tmp_path / "export.jsonl")
        assert_home(copy, PORTO)


@pytest.mark.parametrize("way", ["whole", "without passages", "merged"])
def test_a_fact_that_awaits_the_next_is_found_after_an_import(memory, tmp_path, way):
    path = tmp_path / "export.jsonl"
    with Memory(embedder=None) as other:
        (memory if way == "merged" else other).remember(LYON, key="home", time="2020-01-01")
        memory.search("lives")
        other.remember(PORTO, key="home", time=SOON)
        other.export(path)
    if way == "without passages":
        lines = list(map(json.loads, path.read_text().splitlines()))
        lines.remove(next(line for line in lines if line["type"] == "passage"))
        lines[-1]["records"] -= 1
        path.write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    memory.import_(path)
    assert_home(memory, LYON)
    assert texts(memory.search("lives", now=SOON)) == [PORTO]


def test_a_model_is_shown_each_version_once_and_the_next_as_not_yet_in_force(memory):
    memory.remember(LYON, key="home", time="2020-01-01")
    memory.remember(PORTO, key="home", time=SOON)
    model = ScriptedModel("Lyon.")
    Agent("m", client=model.client, memory=memory).run("Who lives in Lyon, my home?")
    request = str(model.requests[0])
    assert [request.count(words) for words in (LYON, PORTO, "not yet in force")] == [1, 1, 1]
