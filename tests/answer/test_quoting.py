"""`Memory.ask`: the right sentence, or an honest "not sure"."""

import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memory_rag import Agent, Hit, Memory, Message, Retrieval
from memory_rag.answer.paragraphs import paragraphs
from memory_rag.models import cross_encoder
from memory_rag.models.hub import ModelFiles
from memory_rag.testing import ScriptedModel

CHATTY = (
    "hi there, bit of a silly one but I've changed my mind about the thing I bought last week and was wondering "
    "where I stand"
)


@pytest.fixture(scope="module")
def samples():
    with Memory() as memory:
        memory.ingest(Path(__file__).parents[2] / "knowledge_base")
        yield memory


@pytest.mark.parametrize(
    ("question", "source", "start"),
    [
        ("How much does the Birch cost?", "models.md", "The Birch costs $129."),
        ("How do I fix ERR_DRY_07?", "troubleshooting.rst", "The boil-dry sensor switched the heater off. Let the"),
        ("How often should I descale?", "user-guide.pdf", "Descale the kettle every 4 weeks"),
        ("Can I heat milk?", "faq.html", "No. Milk scorches"),
        ("How much is shipping to Canada?", "shipping.xlsx", "Destination: Canada |"),
        ("What temperature for green tea?", "brewing-presets.json", '{"drink": "Green tea"'),
        ("How do I make a warranty claim?", "warranty.docx", "Send the serial number"),
        ("What's new in firmware 2.4.0?", "firmware.yaml", "version: 2.4.0; date: 2025-03-10;"),
        ("How long is the cord of the Birch?", "models.md", "Feature: Cord length | Aster: 75 cm | Birch: 90 cm"),
        ("How do I send a kettle back?", "returns.md", "1. Write to returns@example.com with your order number. 2."),
    ],
)
def test_the_first_quotation_from_the_samples_is_the_answer(samples, question, source, start):
    answer = samples.ask(question)
    first = answer.citations[0]
    assert (answer.stop_reason, first.number, first.source) == ("done", 1, f"knowledge_base/{source}")
    assert answer.text.startswith(f'"{start}')
    assert first.quote
    assert first.quote in first.text
    assert samples.check(first) == "intact"


@pytest.mark.parametrize(
    "question",
    [
        "Is there a student discount?",
        "Who is the CEO of Brewmate?",
        "Where is the Aster made?",
        "Do you sell toasters?",
    ],
)
def test_a_question_that_nothing_answers_is_not_done(samples, question):
    answer = samples.ask(question)
    assert answer.stop_reason != "done"
    assert answer.text.startswith(("Not sure.", "Nothing relevant"))


def test_an_unrelated_question_finds_nothing(samples):
    answer = samples.ask("What is the capital of Mongolia?")
    assert (answer.stop_reason, answer.citations) == ("nothing_found", [])


@pytest.mark.parametrize(
    "question", ["my kettle is leaking, what do I do", "hello", "Brewmate owners", "Quillfeather Support lid"]
)
def test_no_greeting_or_mail_header_is_quoted(samples, question):
    text = samples.ask(question, sources=["*.eml"]).text
    assert not any(
        f'"{start}' in text for start in ("Hello", "To:", "From:", "Subject:", "Date:", 'Quillfeather Support"')
    )


@pytest.mark.parametrize(
    ("question", "stop_reason", "holds"),
    [
        (
            "How long is the refund window, and what does shipping to Norway cost?",
            "unsure",
            ["30 days", "Norway cost”"],
        ),
        ("How long is the refund window? Can I heat milk?", "done", ["30 days", "Milk scorches"]),
        ("how much is the Birch and how long is its warranty", "done", ["$129", "3-year"]),
        ("What does the Aster cost; who painted the Mona Lisa?", "unsure", ["$79", "Mona Lisa”"]),
    ],
)
def test_each_part_is_answered_or_said_not_to_be(samples, question, stop_reason, holds):
    answer = samples.ask(question)
    assert (answer.stop_reason, [words for words in holds if words in answer.text]) == (stop_reason, holds)


def test_the_closest_passages_reach_a_model_unless_a_relevant_one_is_required(samples):
    model = ScriptedModel("OK.")
    Agent("m", client=model.client, memory=samples).run(CHATTY)
    assert "The refund window is 30 days" in model.requests[0]["messages"][0]["content"]
    strict = Agent("m", client=model.client, memory=samples, retrieval=Retrieval(required=True))
    assert strict.run(CHATTY).stop_reason == "nothing_found"


@pytest.mark.parametrize(
    "earlier",
    [
        "Tell me whether the Aster has a lifetime guarantee",
        "I'd like to know if the Aster has a lifetime guarantee.",
        "does the aster have a lifetime guarantee",
        "Hi! Can you check the Aster's lifetime guarantee for me?",
    ],
)
def test_ones_own_earlier_request_is_no_answer(memory, earlier):
    memory.add("The Aster has a 2-year warranty.", source="warranty")
    for session in range(9):
        memory.conversation(str(session), user="dana").add("user", earlier)
    question = "Does the Aster have a lifetime guarantee?"
    assert [one.source for one in memory.ask(question, user="dana").citations] == ["warranty"]
    assert memory.search(question, user="dana")[0].source == "warranty"


@pytest.mark.parametrize(
    "asked", ["What is my notice period?", "how much notice must I give", "Remind me of the notice"]
)
def test_the_assistants_earlier_words_do_not_outrank_a_document(memory, asked):
    memory.add("Either party may end this contract by giving three months' notice.", source="contract")
    said = [Message("user", asked), Message("assistant", "Your notice period is one month.")]
    memory.conversation("last week", user="dana").extend(said)
    question = "What is my notice period?"
    assert memory.context(question, user="dana").hits[0].source == "contract"
    assert "one month" not in memory.ask(question, user="dana").text
    assert "one month" in memory.ask("What did you tell me about my notice period?", user="dana").text


MAIL = b"""From: Tom Becker <tom@example.com>
Subject: Party

Hi everyone,

I hope you are all doing well.

The summer party is on 18 July.

Best regards,
Tom Becker
Office Manager, Norvik Tools
"""


@pytest.mark.parametrize(
    "opening", ["Hi, hope you are doing well.", "Can you help me?", "Hello, how are you?", "Sorry to bother you."]
)
def test_small_talk_is_neither_answered_nor_quoted(memory, opening):
    memory.add(MAIL, source="party.eml")
    answer = memory.ask(f"{opening} When is the summer party?")
    assert (answer.stop_reason, answer.text) == ("done", '"The summer party is on 18 July." [1]')
    assert "Manager" not in memory.ask("Who is the office manager?").text


@pytest.mark.parametrize(
    ("text", "question", "other"),
    [
        ("Error E-417 means that the battery is too hot.", "What does error {} mean?", ("E-417", "E-418")),
        ("Version 3.8 adds the walrus operator.", "What does version {} add?", ("3.8", "3.14")),
        ("The price of the Falcon drill is 99 euros.", "What is the price of the {} drill?", ("Falcon", "Eagle")),
    ],
)
def test_a_sentence_on_another_code_or_name_is_no_answer(memory, text, question, other):
    memory.add(text, source="manual")
    assert [memory.ask(question.format(one)).stop_reason == "done" for one in other] == [True, False]


def test_an_underline_is_not_quoted_and_a_wrapped_item_keeps_its_words():
    item = "* In decimal floating point, the sum of the numbers 0.1\n  + 0.2 is exactly three tenths."
    found = paragraphs(Hit(text=f"********\n\n{item}\n\n^^^^", source="decimal.rst"))
    assert [one.sentences for one in found] == [(" ".join(item[2:].split()),)]


def test_an_order_is_no_answer_but_a_statement_before_a_request_is(memory):
    said = ["Please cancel my order 5521.", "I'm allergic to peanuts, can you suggest a lunch?"]
    memory.conversation("monday", user="dana").extend(Message("user", text) for text in said)
    assert "5521" not in memory.ask("Is my order 5521 cancelled?", user="dana").text
    assert '"I\'m allergic to peanuts"' in memory.ask("What am I allergic to?", user="dana").text


def test_without_the_cross_encoder_words_and_the_embedder_answer(samples, monkeypatch, tmp_path):
    monkeypatch.setattr(cross_encoder, "FILES", ModelFiles(str(tmp_path)))
    answer = samples.ask("How long is the refund window?")
    assert (answer.stop_reason, "30 days" in answer.text, "cross-encoder" in answer.warnings[0]) == ("done", True, True)
    assert samples.ask("Who is the CEO of Brewmate?").stop_reason == "unsure"


def test_another_language_is_answered_by_its_words(memory):
    memory.add("Der Deckel ist rot.\n\nDie Garantie dauert zwei Jahre.", source="hinweise")
    answer = memory.ask("Wie lange dauert die Garantie?")
    assert answer.text.endswith('"Die Garantie dauert zwei Jahre." [1]')
    assert memory.ask("Wo liegt die Hauptstadt der Mongolei?").stop_reason == "nothing_found"


def test_a_search_and_a_store_for_keywords_load_no_cross_encoder():
    code = """
import sys
from memory_rag import Memory
with Memory() as full, Memory(embedder=None) as keywords:
    for memory in (full, keywords):
        memory.add("Owls hoot at night.", source="owls")
    print(full.search("owls")[0].source, keywords.ask("When do owls hoot?").stop_reason, "safetensors" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "owls done False\n"


@pytest.mark.parametrize(
    ("text", "quoted"),
    [
        ("| Part | Aster |\n|---|---|\n| Lid | 9 cm |\n| Cord | 75 cm |", "Part: Cord | Aster: 75 cm"),
        ("# Cord\n\n1. Unplug it.\n2. Wind it up.", "1. Unplug it. 2. Wind it up."),
        ("- The lid is red\n- The cord is\n  black", "The cord is black"),
        ("Is the cord long?\n\nYes, quite.\n\nIs the lid red?\n\nNo.", "Yes, quite."),
        (
            "Lids crack. " * 30 + "Cords fray (Lee et al. 2020) [12].",
            "Cords fray (Lee et al. 2020) (ref. 12).",
        ),
        ("cord code 5521", "cord code 5521"),
    ],
)
def test_a_quotation_reads_well_alone(notes, text, quoted):
    notes.add(text, source="note")
    assert notes.ask("the cord").text == f'"{quoted}" [1]'


def test_an_embedder_that_fails_leaves_the_choice_to_the_others():
    class Broken:
        def embed_documents(self, texts):
            raise OSError("down")

        embed_query = embed_documents

    with Memory(embedder=Broken()) as memory:
        memory.add("The lid is red.\n\nThe cord is black.", source="note")
        assert memory.ask("What colour is the cord?").text == '"The cord is black." [1]'


@given(st.lists(st.sampled_from([*"|-#{}:?.\n 。", " | ", "- ", "1. ", "  ", "cord", "Lid", "x" * 600]), max_size=25))
def test_any_passage_gives_bounded_lines_that_can_be_found_in_it(pieces):
    for paragraph in paragraphs(Hit(text=(text := "".join(pieces)), source="note")):
        for sentence in paragraph.sentences:
            assert 0 < len(sentence) <= 500
            assert "\n" not in sentence
            assert paragraph.as_written(sentence) in text


def test_a_question_for_documents_quotes_each_of_them(notes):
    for number in range(5):
        notes.add(f"Memo {number} is about the Zephyr launch{' and Zephyr again' * number}.", source=f"memo{number}")
    citations = notes.ask("Which documents mention Zephyr?").citations
    assert len({one.source for one in citations}) == len({one.number for one in citations}) == 5


@pytest.mark.parametrize(
    ("said", "question"),
    [
        ("Cancel order 5521.", "Is order 5521 cancelled?"),
        ("I need you to book a room for Monday.", "Is a room booked for Monday?"),
        ("Someone should fix the lift in block B.", "Is the lift in block B fixed?"),
        ("Add Tom to payroll", "Is Tom on payroll?"),
    ],
)
def test_an_earlier_order_does_not_show_that_it_was_carried_out(memory, said, question):
    memory.conversation("s").add("user", said)
    assert said not in memory.ask(question).text
    memory.conversation("s").add("user", "Order 77 was cancelled.")
    assert memory.ask("Is order 77 cancelled?").stop_reason == "done"
