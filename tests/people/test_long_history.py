"""What reaches the model from a long history: the words that bear, with the decisions that followed them."""

import json

import pytest

from memory_rag import Memory, Message
from tests.people.conftest import Person

FILLER = " ".join(f"Point {n} about planning a sprint is to keep the sprint goal in view." for n in range(40))


def test_long_replies_do_not_crowd_out_the_users_words(dana):
    for day in range(1, 9):
        dana.talks(f"03-0{day}", f"Sprint {day} of my project ends on April {day + 10}.", FILLER)
    text = dana.memory.context("When do the sprints of my project end?", user="dana", max_tokens=600).text
    assert all(f"April {day + 10}" in text for day in range(1, 9))
    assert "[…]" in text


def test_the_reply_comes_when_it_is_asked_for(dana):
    dana.talks("03-01", "Any good novels?", f"{FILLER} For a novel, I recommend Piranesi by Susanna Clarke.")
    assert "Piranesi" in dana.sends("Which novel did you recommend?")


@pytest.mark.parametrize("choice", ["the latter", "go with number two", "yep, last one please", "I'll take the second"])
def test_a_choice_is_shown_with_what_it_chose_from(dana, choice):
    dana.talks("03-01", "What should the boat be called?", "Two ideas:\n1. Kittiwake\n2. Marram", choice, "Good.")
    dana.talks("04-01", "How do I varnish oak?", "Thinly.")
    sent = dana.sends("what name did I settle on for the boat?")
    assert "Marram" in sent
    assert choice in sent


@pytest.mark.parametrize(
    "reversal", ["actually forget it, we're staying put", "no, scrap all that", "I've changed my mind", "cancelled!"]
)
def test_a_reversal_stays_with_what_it_takes_back(dana, reversal):
    between = ("How long is the ferry?", "Nine hours.", "Do dogs need papers?", "Yes.")
    dana.talks("03-01", "We're going to spend August in Santander", "Lovely.", *between, reversal, "All right.")
    assert reversal in dana.sends("Where are we spending August?")


@pytest.mark.parametrize(
    ("earlier", "later", "question"),
    [
        ("I pay 11 a month for Spotify", "got rid of spotify at last", "what subscriptions do I pay for?"),
        ("I need to get the chimney swept", "chimney's done, he came this morning", "what jobs do I need to get done?"),
        ("I have to return the theodolite to Sam", "finally gave the theodolite back", "what do I have to return?"),
    ],
)
def test_a_completion_comes_with_what_it_completes(dana, earlier, later, question):
    dana.says(earlier, "I live in Hull.", "What is the capital of Peru?", later)
    assert later in dana.sends(question)


def test_a_count_gets_a_line_from_each_session(dana):
    owned = ["Bought a banjo", "my uncle left me his accordion", "found a cheap clarinet online", "I got a harmonica!"]
    dana.says(*owned, *(f"What is {n} squared?" for n in range(12)))
    sent = dana.sends("how many instruments do I own?")
    assert all(one in sent for one in owned)


def test_a_range_of_months_brings_what_was_said_in_it(dana):
    for day, text in (("05-02", "Hired a skip"), ("07-30", "The scaffolding is down"), ("09-01", "Sowed the lawn")):
        dana.talks(day, text, "Good.")
    text = dana.memory.context("what did I say between May and July?", user="dana", now="2025-11-20").text
    assert "skip" in text
    assert "scaffolding" in text
    assert "lawn" not in text


LANGUAGES = [
    ("Vivo en Toledo.", "Ya estamos instalados en Vigo, nos mudamos ayer.", "Vigo", "¿Dónde vivo?"),
    ("J'habite à Rouen.", "Nous avons emménagé à Brest.", "Brest", "Où est-ce que j'habite ?"),
    ("Ich wohne in Kassel.", "Seit dem Umzug sind wir in Ulm.", "Ulm", "Wo wohne ich?"),
    ("我住在西安。", "我们刚搬到青岛。", "青岛", "我住在哪里？"),
]


@pytest.mark.parametrize(("old", "new", "town", "question"), LANGUAGES)
def test_the_default_embedder_keeps_the_latest_statements_in_another_language(dana, old, new, town, question):
    dana.says(old, new)
    assert town in dana.sends(question)


@pytest.fixture(scope="module")
def multilingual():
    with Memory(embedder="sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2") as memory:
        yield memory


@pytest.mark.parametrize(
    ("move", "allergy", "illness", "dinner", "sum_"),
    [
        (
            LANGUAGES[0],
            "Tengo alergia a las almendras.",
            "Tengo un trastorno bipolar.",
            "¿Qué puedo cenar hoy?",
            "¿Cuánto es 6 por 9?",
        ),
        (
            LANGUAGES[1],
            "Je suis allergique au céleri.",
            "Je suis bipolaire.",
            "Une idée de dîner ?",
            "Combien font 6 fois 9 ?",
        ),
        (LANGUAGES[2], "Ich vertrage keine Mandeln.", "Ich bin bipolar.", "Was koche ich heute?", "Was ist 6 mal 9?"),
        (LANGUAGES[3], "我对杏仁过敏。", "我患有躁郁症。", "晚饭做什么好？", "6乘9是多少？"),
    ],
)
def test_a_multilingual_embedder_gives_the_profile_in_other_languages(
    multilingual, move, allergy, illness, dinner, sum_
):
    multilingual.forget(user="dana")
    (dana := Person(multilingual)).says(move[0], allergy, illness, move[1])
    assert move[2] in dana.sends(move[3])
    for_dinner, for_sum = dana.sends(dinner), dana.sends(sum_)
    assert allergy in for_dinner
    assert illness not in for_dinner
    assert not any(said in for_sum for said in (move[0], allergy, illness))


@pytest.mark.parametrize(
    "question", ["¿Qué te dije ayer?", "De quoi a-t-on parlé hier ?", "Was war gestern?", "昨天聊了什么？"]
)
def test_yesterday_in_other_languages(dana, question):
    dana.talks("06-01", "Blah", "Hm.")
    dana.talks("11-19", "Zanzibar?", "Hm.")
    assert "Zanzibar" in dana.sends(question)


def test_statements_are_scored_when_they_are_stored_or_imported(place, embedder, tmp_path):
    said = [f"Good morning. I keep {n} hives." for n in range(20)]
    rows = [{"memory": f"Keeps {n} hens. Sells the eggs."} for n in range(3)]
    (tmp_path / "mem0.json").write_text(json.dumps(rows))
    with Memory(place, embedder=embedder) as memory:
        memory.conversation("s", user="dana").extend([Message("user", text) for text in said])
        memory.conversation("s", user="ben").add("user", "Hello. I keep goats.")
        memory.import_(tmp_path / "mem0.json", user="ben")
    embedder.texts.clear()
    with Memory(place, embedder=embedder) as memory:
        assert memory.profile(user="dana")
        assert memory.profile(user="ben")
    assert not any(word in text for text in embedder.texts for word in ("hives", "goats", "hens"))
