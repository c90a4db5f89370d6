from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memory_rag import InputError, Memory, NotFoundError, Origin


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
    assert texts(memory.facts()) == ["The trip goes to Porto."]


def test_undoing_a_turn_brings_back_the_fact_that_it_superseded(memory):
    memory.remember("Lives in Lyon.", key="home")
    chat = memory.conversation("s")
    said = chat.add("user", "I moved to Porto.")
    memory.remember("Lives in Porto.", key="home", origin=Origin(session="s", message=said.id))
    chat.delete_turn()
    assert texts(memory.facts()) == texts(memory.search("lives")) == ["Lives in Lyon."]
