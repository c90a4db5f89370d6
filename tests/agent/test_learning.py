"""Facts from messages that are stored already, and forgetting by asking."""

import pytest
from pydantic import BaseModel

from memory_rag import Agent, Media, Message, ModelError
from memory_rag.testing import ScriptedModel, failure, tool_call

NOTHING = {"changes": []}


def agent_of(memory, *script, **options):
    model = ScriptedModel(*script)
    return Agent("m", client=model.client, memory=memory, user="dana", **options), model


def test_each_message_is_read_once_with_its_date_and_the_turn_before(notes):
    said = [("user", "I like tea."), ("assistant", "Are you still vegan?"), ("user", "Yes, since last week.")]
    notes.conversation("old", user="dana").extend([Message(*one, time="2024-05-06T10:00") for one in said])
    with pytest.raises(ModelError):
        agent_of(notes, NOTHING, failure(401))[0].learn()

    vegan = {"action": "add", "text": "Dana is vegan.", "evidence": "Yes, since last week"}
    agent, model = agent_of(notes, {"changes": [vegan]})
    (change,) = agent.learn()
    assert (change.fact.text, change.fact.time.year, change.fact.origin.session) == ("Dana is vegan.", 2024, "old")
    assert all(words in str(model.requests) for words in ("2024-05-06", "Are you still vegan?"))
    assert agent.learn() == []
    assert len(model.requests) == 1


def test_an_agent_forgets_what_its_own_user_names(notes):
    for user in ("dana", "ben"):
        said = [Message("user", "My divorce is final."), Message("user", "I like tea.")]
        notes.conversation("old", user=user).extend(said)
    task = "Forget what I said about my divorce."
    call = tool_call("forget", containing="divorce", evidence=task)
    agent_of(notes, call, "Done.", tools=["edit_facts"], session="new")[0].run(task)
    assert not notes.search("divorce", user="dana")
    assert notes.search("tea", user="dana")
    assert notes.search("divorce", user="ben")


def test_the_model_cannot_forget_unasked(notes):
    notes.remember("Dana likes tea.", user="dana")
    call = tool_call("forget", containing="tea", evidence="Is tea healthy")
    agent_of(notes, call, "Yes.", tools=["edit_facts"])[0].run("Is tea healthy?")
    assert notes.facts(user="dana")


def test_media_inside_a_pydantic_task_reaches_the_model(notes):
    class Task(BaseModel):
        question: str
        photo: Media

    agent, model = agent_of(notes, "A cat.", session="s")
    agent.run(Task(question="What is this?", photo=Media(media_type="image/png", data=b"\x89PNG")))
    assert [part["type"] for part in model.requests[0]["messages"][-1]["content"]] == ["text", "image_url"]
