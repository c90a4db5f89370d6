"""What a model is told of the person, though no search would find it."""

import pytest

from memory_rag import Agent, Citation, Memory, Message, Retrieval
from memory_rag.testing import ScriptedModel
from memory_rag.text.tokens import count_tokens

NUTS = "I'm allergic to nuts."
CHORES = ["Write a limerick about a goat.", "Thanks, that works!", "What is the capital of Peru?", "Make it shorter."]


def say(memory, *texts, day="2025-03-01", user="dana", role="user"):
    messages = [Message(role, text, time=f"{day}T10:{at:02}") for at, text in enumerate(texts)]
    memory.conversation(day, user=user).extend(messages)


def profile(memory, **options):
    return [hit.text for hit in memory.profile(user="dana", **options).hits]


def sent(memory, task, **retrieval):
    model = ScriptedModel("OK.")
    Agent("m", client=model.client, memory=memory, user="dana", retrieval=Retrieval(**retrieval)).run(task)
    return model.requests[0]["messages"][0]["content"]


@pytest.mark.parametrize("store", ["memory", "notes"])
def test_what_lasts_is_kept_and_what_passes_is_not(request, store, new_place):
    memory = request.getfixturevalue(store)
    say(memory, *CHORES, f"{NUTS} Can you tell me a joke?", "From now on, always answer in metric.")
    memory.remember("Dana is a nurse.", user="dana")
    memory.remember("Dana's ward is 4B.", user="dana", pinned=True)
    assert profile(memory) == ["Dana's ward is 4B.", "From now on, always answer in metric.", "Dana is a nurse.", NUTS]
    assert not memory.profile(user="ben")


def test_an_agent_has_the_profile_and_a_plain_context_has_not(memory):
    say(memory, NUTS)
    request = sent(memory, "What shall I bake today?", now="2025-10-06")
    assert f"User, 2025-03-01: {NUTS}" in request
    assert "Today is Monday 2025-10-06" in request
    assert not memory.context("What shall I bake today?", user="dana")
    for without in ({"profile_tokens": 0}, {"kinds": ["document"]}, {"since": "2025-04-01"}):
        assert NUTS not in sent(memory, "What shall I bake today?", **without)


def test_the_profile_does_not_count_as_something_found(memory):
    say(memory, NUTS)
    agent = Agent("m", client=ScriptedModel().client, memory=memory, user="dana", retrieval=Retrieval(required=True))
    assert agent.run("Who won the 1966 World Cup?").stop_reason == "nothing_found"


def test_a_statement_can_be_cited_and_goes_with_its_message(memory):
    say(memory, f"Good morning. {NUTS}")
    (hit,) = memory.profile(user="dana").hits
    assert memory.check(Citation.of(hit), user="dana") == "intact"
    assert memory.forget(user="dana", message=hit.id).messages == 1
    assert profile(memory) == []


def test_hits_cannot_crowd_it_out_and_the_budget_holds(memory):
    say(memory, NUTS)
    for number in range(12):
        memory.add(
            f"Cake recipe {number}. " + "Beat the butter and sugar, then fold in flour. " * 8, source=str(number)
        )
    context = memory.context("cake recipe", user="dana", max_tokens=400, profile_tokens=100)
    assert NUTS in context.text
    assert context.hits[0].kind == "document"
    assert count_tokens(context.text) <= 400


@pytest.mark.parametrize(
    "messages",
    [
        [f"Proofread this email:\n\nDear Sam, {NUTS} I live in Oslo."],
        [f'My colleague wrote "{NUTS} I live in Oslo." How should I reply?'],
        [f"> {NUTS}\nWhat does that mean?"],
        ["Let's role-play, you are a waiter.", NUTS],
        ["Pretend I'm allergic to nuts."],
        [f"Pretend you are a pirate. {NUTS}"],
        [f"Fix the grammar: {NUTS}"],
        ["Write a note that says I am allergic to nuts."],
        ["Do I like nuts?", "My password is nuts4me."],
    ],
)
def test_others_words_and_make_believe_are_not_the_users(memory, messages):
    say(memory, *messages)
    say(memory, NUTS, role="assistant", day="2025-03-02")
    assert "nuts" not in str(profile(memory))


def test_an_old_home_is_never_shown_without_the_move(memory):
    say(memory, "I live in Lyon.")
    say(memory, *CHORES, day="2025-05-01")
    say(memory, "We unpacked the last box in Porto.", day="2025-08-01")
    for tokens in range(10, 140, 10):
        text = memory.context("Where do I live?", user="dana", max_tokens=2 * tokens, profile_tokens=tokens).text
        assert "Porto" in text or "Lyon" not in text, tokens
    assert "Porto" in sent(memory, "Where do I live?")


def test_an_instruction_is_followed_by_the_one_that_took_it_back(memory):
    say(memory, "Please reply in French from now on.", NUTS)
    say(memory, "OK, switch back to English.", day="2025-09-01")
    assert [text for text in profile(memory) if text != NUTS] == [
        "Please reply in French from now on.",
        "OK, switch back to English.",
    ]


def test_a_sentence_is_scored_once(place, embedder):
    with Memory(place, embedder=embedder) as memory:
        say(memory, f"Good morning. {NUTS}")
        first = profile(memory)
    embedder.texts.clear()
    with Memory(place, embedder=embedder) as memory:
        assert profile(memory) == first
    assert not any("nuts" in text for text in embedder.texts)


def test_a_fact_expires(notes):
    notes.remember("Dana is in Rome.", user="dana", time="2025-03-01", expires="2025-03-08")
    assert "Rome" in sent(notes, "Is Dana in Rome?", now="2025-03-07")
    assert "in Rome" not in sent(notes, "Is Dana in Rome?", now="2025-03-08")
    assert notes.facts(user="dana") == []
    assert len(notes.facts(user="dana", history=True)) == len(notes.facts(user="dana", as_of="2025-03-05")) == 1


def test_a_future_fact_is_shown_beside_the_one_in_force(notes):
    notes.remember("Dana lives in Lyon.", user="dana", key="home", time="2021-01-01")
    notes.remember("Dana lives in Porto.", user="dana", key="home", time="2025-09-01")
    request = sent(notes, "Where does Dana live?", now="2025-06-01")
    assert "Lyon" in request
    assert "not yet in force" in request
    assert "Lyon" not in sent(notes, "Where does Dana live?", now="2025-10-01")
    assert [fact.text for fact in notes.facts(user="dana")] == ["Dana lives in Porto."]


def test_where_were_we_brings_the_end_of_the_last_session(memory):
    say(memory, "Tell me of Peru.")
    say(memory, *(f"Step {number} of the shed is done." for number in range(30)), day="2025-03-05")
    text = memory.context("Where were we?", user="dana").text
    assert "Step 29" in text
    assert not any(words in text for words in ("Peru", "Step 3 "))


def test_a_period_does_not_bring_all_that_was_said_in_it(memory):
    say(memory, "The dentist said that I need a crown.")
    for day in range(2, 28):
        say(memory, f"Give me synonym number {day} for quick.", day=f"2025-03-{day:02}")
    text = memory.context("What did the dentist tell me in March 2025?", user="dana").text
    assert "crown" in text
    assert text.count("synonym") <= 3


SECRETS = {
    "I use marmalade as my password.": "marmalade",
    "Mein Passwort ist Sonnenblume.": "Sonnenblume",
    "My national insurance number is QQ 12 34 56 C.": "34 56",
    "I always log in with the same password. It's periwinkle.": "periwinkle",
    "I live in Leeds and my passport number is 533380006.": "533380006",
    "Mon mot de passe est tournesol.": "tournesol",
    "I always pay with 4111 1111 1111 1111.": "4111",
}


@pytest.mark.parametrize("store", ["memory", "notes"])
def test_passwords_and_identity_numbers_stay_out_of_the_profile(request, store, new_place):
    memory = request.getfixturevalue(store)
    say(memory, *SECRETS, NUTS)
    memory.remember("Dana's PIN is 90417.", user="dana")
    assert profile(memory) == [NUTS]
    request = sent(memory, "whats 15% of 80")
    assert [secret for secret in [*SECRETS.values(), "90417"] if secret in request] == []
    assert "marmalade" in memory.search("my password marmalade", user="dana")[0].text


def test_a_secret_that_an_older_version_scored_leaves_the_profile(place, monkeypatch):
    with monkeypatch.context() as older, Memory(place, embedder=None) as memory:
        older.setattr("memory_rag.people.scoring.version", lambda: "older")
        older.setattr("memory_rag.people.statements.tells_secret", lambda text: False)
        memory.remember("Dana uses marmalade as her password.", user="dana")
        assert profile(memory)
    with Memory(place) as memory:
        assert profile(memory) == []


@pytest.mark.parametrize(
    "text",
    ["I use a password manager.", "Never ask for my password.", "I pin my dependencies.", "I have an Irish passport."],
)
def test_talk_of_passwords_and_papers_is_no_secret(notes, text):
    notes.remember(text, user="dana")
    assert profile(notes) == [text]
