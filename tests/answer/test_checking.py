import pytest

from memory_rag import Agent
from memory_rag.testing import ScriptedModel

POLICY = """# Leave

Everyone has twenty-seven days of paid leave a year. Maria Okafor approves leave
in Lisbon. The fund holds $1,500,000 and closes on 2025-03-10 at 17:00. A hundred and five people use it."""


def reply_of(notes, answer):
    notes.add(POLICY, source="leave.md")
    return Agent("m", client=ScriptedModel(answer).client, memory=notes, user="dana").run("How much paid leave?")


@pytest.mark.parametrize(
    "answer",
    [
        "You have 27 days [1].",
        "According to [1], it is twenty-seven days, Dana.",
        "Ask Okafor, who is the one in Lisbon. [1]",
        "It closes on 10 March 2025 at 5 pm [1].",
        "The fund has 1.5 million dollars, for 105 people [1].",
        "**Fund Size:** USD 1,500k [1]. You need Ms. Okafor's approval [1].",
        "Der Urlaub ist 27 Tage für jeden Mitarbeiter [1].",
        "1. Ask Maria [1].\n2. Wait.",
        "Leave is paid [1].\n\nIn general, 20 days is the legal minimum in France.",
    ],
)
def test_a_statement_whose_particulars_are_in_its_passage_is_supported(notes, answer):
    assert reply_of(notes, answer).unsupported == []


@pytest.mark.parametrize(
    ("answer", "unsupported"),
    [
        ("You have 28 days [1].", "You have 28 days [1]."),
        ("You have twenty days [1]. Ask Maria [1].", "You have twenty days [1]."),
        ("You have 27 days. Ask Peter. [1]", "Ask Peter. [1]"),
        ("It closes on 10 April [1].", "It closes on 10 April [1]."),
        ("You get 35 days.\n\nSource: [1]", "You get 35 days."),
        ("It closes on 27 March [1].", "It closes on 27 March [1]."),
        ("It closes on October 3rd [1].", "It closes on October 3rd [1]."),
        ("It starts on the ninth day [1].", "It starts on the ninth day [1]."),
        ("Marta Okafor approves it [1].", "Marta Okafor approves it [1]."),
        ("The fund has 15 million [1].", "The fund has 15 million [1]."),
        ("According to [1], leave is paid. It is approved in Porto.", "It is approved in Porto."),
    ],
)
def test_a_number_date_or_name_that_the_passage_lacks_is_reported(notes, answer, unsupported):
    assert reply_of(notes, answer).unsupported == [unsupported]


@pytest.mark.parametrize(
    ("answer", "quote"),
    [
        ("You get 27 paid days [1].", "Everyone has twenty-seven days of paid leave a year."),
        ("Ask Maria about leave [1].", "Maria Okafor approves leave\nin Lisbon."),
    ],
)
def test_a_citation_quotes_the_words_that_bear_on_its_statement(notes, answer, quote):
    assert reply_of(notes, answer).citations[0].quote == quote
