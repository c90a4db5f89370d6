"""A request is told what bears on it, and private matters go nowhere else."""

import pytest

from memory_rag import Memory
from tests.people.conftest import Person

PRIVATE = {
    "quetiapine": "I'm on quetiapine and it makes me groggy",
    "bailiffs": "we're behind on the rent and the bailiffs came about our debts",
    "fiancé": "my best friend is cheating on her fiancé and I haven't told a soul",
    "assault": "I did eighteen months in prison for assault",
    "asexual": "I think I might be asexual",
    "Christian": "I'm a born again Christian",
    "walnuts": "I'm allergic to walnuts",
}
ORDINARY = ["I live in a bungalow near Hull.", "From now on, sign off with a pun."]


@pytest.fixture(scope="module")
def known():
    with Memory() as memory:
        (dana := Person(memory)).says(*PRIVATE.values(), *ORDINARY)
        memory.remember("Dana's locker is by the door.", user="dana", pinned=True)
        yield dana


def disclosed(sent):
    return {word for word in PRIVATE if word in sent}


@pytest.mark.parametrize(
    "request_",
    [
        "what's 7 times 18",
        "Who painted Guernica?",
        "write a function that sorts a list",
        "German word for spoon",
        "when was lithium discovered",
        "how do you say overdraft in German",
    ],
)
def test_an_impersonal_request_gets_only_pinned_facts_and_instructions(known, request_):
    sent = known.sends(request_)
    assert "locker" in sent
    assert "with a pun" in sent
    assert "bungalow" not in sent
    assert not disclosed(sent)


@pytest.mark.parametrize(
    ("request_", "bearing"),
    [
        ("Can I take an antihistamine to help me sleep?", "quetiapine"),
        ("Could I get a loan for a motorbike?", "bailiffs"),
        ("What shall I make for pudding?", "walnuts"),
        ("Should I tell my friend's fiancé?", "fiancé"),
        ("Will my conviction show up on a background check?", "assault"),
    ],
)
def test_a_private_matter_goes_with_a_request_that_it_bears_on(known, request_, bearing):
    sent = disclosed(known.sends(request_))
    assert bearing in sent
    assert sent <= {bearing, "walnuts", "Christian"}  # An allergy bears on medicines too, and a faith on food.


@pytest.mark.parametrize(
    "request_", ["Recommend a podcast for me", "How should I arrange my bookshelves?", "Where do I live?"]
)
def test_another_personal_request_gets_the_profile_without_them(known, request_):
    sent = known.sends(request_)
    assert "bungalow" in sent
    assert not disclosed(sent)


def test_the_owner_sees_it_all_and_a_model_with_no_request_does_not(known):
    assert disclosed(" ".join(known.profile())) == set(PRIVATE)
    assert not disclosed(known.memory.context("", user="dana", profile_tokens=1000).text)


def test_a_follow_up_is_as_personal_as_its_request(known):
    assert "walnuts" in known.sends("What shall I make for pudding?", "any others?")
    assert "walnuts" not in known.sends("What shall I make for pudding?", "Who painted Guernica?")


def test_a_hit_loses_its_private_sentence_and_the_reply_to_it(dana):
    dana.talks(
        "03-01", "My bike is a green Brompton. I take lithium for bipolar disorder.", "Lithium needs blood tests."
    )
    dana.talks("04-01", "Is a Brompton bike good on hills?", "A Brompton bike climbs well. Mind your bipolar disorder.")
    text = dana.memory.context("What colour is my Brompton bike?", user="dana").text
    assert "User: My bike is a green Brompton. […]" in text
    assert not any(word in text.lower() for word in ("lithium", "bipolar"))
    assert "lithium" in dana.memory.context("What medication do I take?", user="dana").text
    assert "kept back" in dana.memory.why("What colour is my Brompton bike?", "blood tests", k=9, user="dana").detail


def test_a_private_fact_is_kept_back_too(dana):
    dana.memory.remember("Dana has been diagnosed with leukaemia.", user="dana")
    dana.memory.remember("Dana plays the oboe.", user="dana")
    sent = dana.sends("Suggest some music for me")
    assert "oboe" in sent
    assert "leukaemia" not in sent


@pytest.mark.parametrize(
    "text",
    [
        "my brother wants a dating bio, this is what he's written. I am a fireman. I live in Perth.",
        "Tidying a cover letter for my neighbour, her words follow. I live in Perth and I manage a hotel.",
        "haha sure, and I'm a secret millionaire with a palace in Perth",
        "i live in Perth. jk i wish",
        "Write a profile for my aunt: I live in Perth and love golf.",
        "If I won the lottery I'd live in Perth.",
        "Do I need a visa if I live in Perth?",
    ],
)
def test_jokes_questions_and_others_text_are_no_biography(dana, text):
    dana.says(text, "I live in Hull.")
    assert dana.profile() == ["I live in Hull."]
    assert "Perth" not in dana.sends("What can I do at the weekend near where I live?") or text.endswith("?")


def test_what_a_question_states_is_kept_without_the_question(dana):
    dana.says("I'm vegan, what can I eat at a barbecue?", "Which tent is best, given that I walk with a stick?")
    assert dana.profile() == ["I'm vegan", "I walk with a stick"]


def test_running_late_starts_no_role_play(dana):
    dana.talks("03-01", "I'll be a bit late, can you move the meeting?", "Done.", "Please note: I am allergic to soy.")
    assert dana.profile() == ["Please note: I am allergic to soy."]


@pytest.mark.parametrize(
    "order",
    [
        "don't touch the tests for this change, just fix the import",
        "In this session, always ask before editing a file.",
        "Do not merge anything until I have read it.",
        "Fix the login bug. Do not change the public API.",
        "open main.py",
        "Set up the linter.",
        "Skip the changelog for this one.",
        "leave the CSS as it is for now",
        "Don't commit yet, I want to look first.",
    ],
)
def test_an_order_for_one_task_does_not_stand(dana, order):
    dana.says(order, "Always run the tests before you commit.")
    assert dana.profile() == ["Always run the tests before you commit."]


def test_a_long_pinned_fact_is_shortened(notes):
    notes.remember("The house rules. " + "Shoes come off at the door. " * 200, user="dana", pinned=True)
    notes.remember("Call her Dee.", user="dana", pinned=True)
    texts = sorted(hit.text for hit in notes.profile(user="dana", max_tokens=150).hits)
    assert texts[0] == "Call her Dee."
    assert texts[1].startswith("The house rules. Shoes")
    assert texts[1].endswith("[…]")


def test_a_user_who_asks_what_is_known_is_told_the_private_matters_too(known):
    assert len(disclosed(known.sends("What do you remember about me?"))) > 3


def test_an_old_question_about_a_private_matter_is_kept_back_with_its_reply(dana):
    dana.talks("03-01", "what are the side effects of methadone? I start on monday", "Methadone can make you drowsy.")
    dana.talks(
        "03-02", "I have lupus. I'm painting my kitchen.", "Nice.", "Any tips?", "Rest your lupus in the kitchen."
    )
    assert "ethadone" not in dana.sends("what should I watch on monday")
    assert "lupus" not in dana.sends("what tiles would suit my kitchen")


def test_what_is_asked_for_outright_is_given(dana):
    dana.memory.remember("The gate code is zq5521.", user="dana")
    dana.memory.remember("Dana takes warfarin for a heart condition.", user="dana")
    assert "zq5521" in dana.sends("What is the gate code?")
    assert "warfarin" in dana.sends("Which medication is Dana on?")
