from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memory_rag import Hit, Memory
from memory_rag.answer import quotations as quoting
from memory_rag.memory import backend_of
from memory_rag.retrieval.query import parsed


def quote(question, hits, memory):
    return quoting.quote(parsed(question, None), hits, backend_of(memory).embedding)


@pytest.fixture(scope="module")
def samples():
    with Memory() as memory:
        memory.ingest(Path(__file__).parents[2] / "knowledge_base")
        yield memory


@pytest.fixture(scope="module")
def keywords():
    with Memory(embedder=None) as memory:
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
    ],
)
def test_the_first_quotation_from_the_samples_is_the_answer(samples, question, source, start):
    first = quote(question, samples.context(question).hits, samples)[0]
    assert first.text.startswith(start)
    assert len(first.text) <= 320
    assert (first.citation.number, first.citation.source) == (1, f"knowledge_base/{source}")
    assert samples.check(first.citation) == "intact"


@pytest.mark.parametrize(
    ("text", "quoted"),
    [
        ("| Part | Aster |\n|---|---|\n| Lid | 9 cm |\n| Cord | 75 cm |", "Part: Cord | Aster: 75 cm"),
        ("# Cord\n\n1. Unplug it.\n2. Wind it up.", "1. Unplug it. 2. Wind it up."),
        ("- The lid is red\n- The cord is\n  black", "The cord is black"),
        ("Is the cord long?\n\nYes, quite.\n\nIs the lid red?\n\nNo.", "Yes, quite."),
        (
            "Lids crack. " * 30 + "Cords fray (Lee et al. 2020) [12]. Bases last.",
            "Cords fray (Lee et al. 2020) (ref. 12).",
        ),
        ("cord code 5521", "cord code 5521"),
    ],
)
def test_a_quotation_reads_well_alone(keywords, text, quoted):
    assert [one.text for one in quote("the cord", [Hit(text=text, source="note")], keywords)] == [quoted]


def test_an_embedder_that_fails_leaves_the_choice_to_the_words():
    class Broken:
        def embed_documents(self, texts):
            raise OSError("down")

        embed_query = embed_documents

    with Memory(embedder=Broken()) as memory:
        (only,) = quote("the cord", [Hit(text="The lid is red.\n\nThe cord is black.", source="note")], memory)
    assert only.text == "The cord is black."


@given(st.lists(st.sampled_from([*"|-#{}:?.\n 。", " | ", "- ", "1. ", "  ", "cord", "Lid", "x" * 600]), max_size=25))
def test_any_passage_gives_a_few_bounded_lines(keywords, pieces):
    quotations = quote("cord", [Hit(text="".join(pieces), source="note")], keywords)
    assert len(quotations) <= 3
    assert all(0 < len(one.text) <= 500 and "\n" not in one.text for one in quotations)


def test_a_question_for_documents_quotes_each_of_them(notes):
    for number in range(5):
        notes.add(f"Memo {number} is about the Zephyr launch{' and Zephyr again' * number}.", source=f"memo{number}")
    question = "Which documents mention Zephyr?"
    quotations = quote(question, notes.context(question).hits, notes)
    assert len({one.citation.source for one in quotations}) == len({one.citation.number for one in quotations}) == 5
