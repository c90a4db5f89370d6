import pytest

from memory_rag import Agent
from memory_rag.testing import ScriptedModel


def answer(notes, text):
    notes.add("The door code of the workshop is 7391. Visitors sign the green book.", source="door")
    agent = Agent("m", client=ScriptedModel(text).client, memory=notes, user="dana", session="s")
    return agent.run("What is the door code of the workshop?")


@pytest.mark.parametrize("text", ["Try 7391.", "All visitors sign the green book."])
def test_an_answer_that_repeats_a_passage_without_citing_it_goes_with_it(notes, text):
    reply = answer(notes, text)
    assert (list(reply.citations), [one.source for one in reply.message.draws_on]) == ([], ["door"])
    assert text in [hit.text for hit in notes.search(text, user="dana")]
    notes.forget(source="door")
    assert text not in [hit.text for hit in notes.search(text, user="dana")]


def test_an_answer_that_only_repeats_the_question_is_tied_to_nothing(notes):
    assert answer(notes, "I cannot tell the door code of the workshop.").message.draws_on == ()
