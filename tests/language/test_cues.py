"""What each cue must and must not match."""

import dataclasses
from datetime import UTC, datetime

import pytest

from memory_rag.language import boilerplate, corrections, own_words
from memory_rag.language.question import is_request, parse

NOW = datetime(2024, 3, 13, tzinfo=UTC)

QUESTIONS = {
    "is_english": (
        [
            "AI policy",
            "ai policy",
            "MIT license",
            "die cast parts",
            "café hours",
            "Los Angeles to Las Vegas",
            "μ value",
        ],
        ["Wer gewann das Spiel?", "Où est la gare ?", "茶壶", "Сколько стоит?", "precio de la tetera"],
    ),
    "is_one_question": (["What is my dog called?", "where is the key"], ["I have a dog. What is it called?", "A dog."]),
    "is_personal": (["What is my dog called?", "Suggest a cake."], ["How do I descale it?", "Who wrote Emma?"]),
    "names": (["What does the Birch cost?"], ["What does it cost?"]),
    "asks_last_session": (["What did we say last time?", "our previous chat"], ["When was the last time it rained?"]),
    "resumes": (
        ["Where were we?", "Where did we leave off?"],
        ["Where did I leave my keys?", "What were we doing in Rome?"],
    ),
    "refers_back": (["How much is it?", "Is that free?"], ["Is there a kettle that whistles?"]),
    "is_follow_up": (
        ["And the warranty?", "ok, what about Norway", "Why?"],
        ["Why is the sky blue?", "Android phones"],
    ),
    "identifiers": (
        [
            "Where is pay_out defined?",
            "pay_out",
            "definition of parseDate",
            "where is the class Invoice declared",
            "define `x`",
        ],
        [
            "definition of a refund",
            "Define an outage",
            "How is gross margin defined?",
            "How was the new plan implemented?",
            "pay_out fails",
        ],
    ),
    "overview_of": (
        ["Summarise handbook.pdf", "What is the memo about?"],
        ["What about the memo's date?", "Sum of sales"],
    ),
    "lists_sources": (
        ["Which documents mention asbestos?", "list all reports"],
        ["What documents do I need for a visa?"],
    ),
    "asks_about_talk": (
        ["Which book did you recommend?", "What did I ask about it?", "You said it was free"],
        ["What do you recommend?", "What does the contract say?"],
    ),
    "asks_for_reply": (["Which book did you recommend?", "your earlier advice"], ["What did I ask about it?"]),
    "wants_all": (["How many cats do I have?", "list my trips", "everything I bought"], ["Is that all right?"]),
    "wants_old_edition": (["the old rate", "What was it previously?"], ["How old is the boiler?", "the current rate"]),
    "period": (["What did I do yesterday?"], ["Why Windows 10 may crash"]),
}
SENTENCES = {
    lambda text: parse(text, NOW).edition_year is not None: (
        ["rates for 2023", "changes in v2", "growth in FY21", "as of FY2023Q1"],
        ["the day rate", "room 12"],
    ),
    is_request: (
        [
            *("Tell me the price", "what is the price", "Hi! Can you look?", "If I leave, what do I get?"),
            *("Please cancel my order 5521.", "Send the invoice to Acme.", "Book me a room for Monday"),
            *("Cancel order 5521.", "renew parking permit 44", "Make sure that the door is locked"),
            *("I need you to book a room.", "I'd like my laptop replaced", "Someone should fix the lift."),
            *("pls cancel my gym", "ok so on reflection, upgrade my plan", "lets switch the boiler off"),
            *("dont forget to pay the bill", "mind unsubscribing me"),
        ],
        [
            *("I keep bees. What do they eat?", "When I was young I swam.", "The price is 4."),
            *("Bought a bike.", "Love the new kettle", "Yesterday my son fell.", "Remember my code is 5521."),
            *("Order 5521 was cancelled.", "Order 88 shipped today", "Delivery takes a day", "I need reading glasses."),
            *("Book club meets on Thursdays", "paid the council tax"),
            *("I'm allergic to nuts, can you suggest a lunch?", "My van is blue so what goes with it?"),
        ],
    ),
    boilerplate.is_small_talk: (
        [
            "I hope you are all doing well.",
            "Can you help me?",
            "Sorry to bother you.",
            "Quick question!",
            "Apologies for the delay.",
        ],
        ["The well is dry.", "Help is on page 4.", "No."],
    ),
    lambda text: len(parse(text, NOW).parts()) > 1: (
        ["What does it cost, and how long is the cord?", "Is the lid red? Does the base rust?"],
        ["When and where was Ada born?", "Who wrote Pride and Prejudice?", "I left and what I saw was rain."],
    ),
    boilerplate.is_greeting: (
        ["Hello,", "Dear Mr Jones,", "Kind regards, Ann"],
        ["Hi-fi costs 40.", "Best before June."],
    ),
    corrections.asks_to_forget: (["Please forget my address"], ["Don't forget my allergy", "How do I remove a stain?"]),
    corrections.mentions_removal: (["Delete that."], ["I moved."]),
    corrections.tells_of_change: (["I moved to Porto.", "I don't eat meat any more."], ["Don't forget my allergy."]),
    corrections.adds_another: (["I also have a cat."], ["I have a cat."]),
    lambda text: own_words.in_role_play([text]): (
        ["Let's role-play.", "I'll be a knight and you be the dragon.", "I will play the role of a buyer."],
        [
            "I'll be a bit late, can you move the meeting?",
            "I'll be a father soon, what do you suggest?",
            "I will be the host, so you are welcome to plan for six.",
            "I'll be an hour if you can wait.",
        ],
    ),
    lambda text: any(
        "allergic" in text[a:b] for a, b, kind in own_words.telling_sentences(text) if kind == "statement"
    ): (
        [
            "Please note: I am allergic to penicillin.",
            "Side note: I am allergic to cats.",
            "Bottom line: I am allergic to nuts.",
            "Like I said: I am allergic to soy.",
            "Just to correct you: I am allergic to eggs.",
        ],
        [
            "Proofread this: I am allergic to nuts.",
            "Here is my sister's note: I am allergic to nuts.",
            "My friend wrote: I am allergic to nuts.",
            "Translate into French: I am allergic to nuts.",
            "An email from Ann: I am allergic to nuts.",
        ],
    ),
}


def cases(table):
    return [(cue, text, at == 0) for cue, both in table.items() for at, texts in enumerate(both) for text in texts]


@pytest.mark.parametrize(("cue", "text", "expected"), cases(QUESTIONS))
def test_a_cue_in_a_question(cue, text, expected):
    assert bool(getattr(parse(text, NOW), cue)) == expected


@pytest.mark.parametrize(("cue", "text", "expected"), cases(SENTENCES))
def test_a_cue_in_a_message(cue, text, expected):
    assert cue(text) == expected


@pytest.mark.parametrize(("typed", "year"), [("FY99", "1999"), ("FY22", "2022"), ("Q3FY85", "1985"), ("CY05", "2005")])
def test_a_short_fiscal_year_is_in_the_nearer_century(typed, year):
    assert year in parse(typed, NOW).terms


def test_a_question_cannot_be_changed():
    with pytest.raises(dataclasses.FrozenInstanceError):
        parse("Why?", NOW).period = None
