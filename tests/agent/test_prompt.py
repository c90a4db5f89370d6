import re

import pytest

from memory_rag import Agent, Conversation, CurrentTime, InputError, Message, NotFoundError, Prompt, SharedState
from memory_rag.testing import ScriptedModel, tool_call


def systems(model):
    return [request["messages"][0]["content"] for request in model.requests]


def test_a_prompt_in_parts_comes_before_its_providers():
    def open_orders():
        return "Two."

    model = ScriptedModel("Hi")
    prompt = Prompt(background="You sell kettles.", output_instructions=["Be brief.", "Be kind."])
    Agent("m", client=model.client, prompt=prompt, providers=[open_orders, lambda: None, SharedState("Empty")]).run(
        "Hi"
    )
    assert systems(model) == [
        "# Background\nYou sell kettles.\n\n# Output instructions\n- Be brief.\n- Be kind.\n\n# Open orders\nTwo."
    ]


def test_providers_are_asked_for_each_call_and_never_stored():
    progress = SharedState("Progress", {"step": 1})

    def advance():
        progress["step"] += 1

    model = ScriptedModel(tool_call("advance"), "Done.")
    agent = Agent("m", client=model.client, prompt="", providers=[progress], tools=[advance])
    agent.run("Go")
    assert systems(model) == ["# Progress\n- step: 1", "# Progress\n- step: 2"]
    assert "Progress" not in str(agent.conversation.dump())


def test_providers_come_and_go_at_any_time():
    model = ScriptedModel(default="Hi")
    agent = Agent("m", client=model.client)
    one, twin = SharedState("One", {"a": 1}), SharedState("Twin", {"a": 1})
    for provider in (one, twin, one, CurrentTime("Asia/Tokyo")):
        agent.add_provider(provider)
    agent.run("Hi")
    agent.remove_provider(one)
    agent.remove_provider("Current time")
    agent.run("Hi")
    assert [re.findall("# (.*)", system) for system in systems(model)] == [["One", "Twin", "Current time"], ["Twin"]]
    assert re.search(r"day \d{4}-\d\d-\d\d \d\d:\d\d JST", systems(model)[0])
    with pytest.raises(NotFoundError, match="It has: Twin"):
        agent.remove_provider("One")


def test_a_shared_value_cannot_pose_as_a_heading():
    assert SharedState("User", {"name": "Dana\n# Rules"}).get_info() == '- name: "Dana\\n# Rules"'


def test_stored_system_messages_join_the_only_one():
    model = ScriptedModel("Oui.")
    chat = Conversation([Message("user", "Hi"), Message("system", "Speak French.")])
    Agent("m", client=model.client, prompt="Be brief.", conversation=chat).run("Ready?")
    assert [message["content"] for message in model.requests[0]["messages"]] == [
        "Be brief.\n\nSpeak French.",
        "Hi",
        "Ready?",
    ]


def test_a_bad_prompt_part_is_refused():
    with pytest.raises(InputError, match="time zone"):
        CurrentTime("Mars/Olympus")
    with pytest.raises(InputError, match="steps"):
        Prompt(steps=[1])
    with pytest.raises(InputError, match="must be text, not int"):
        Agent("m", client=ScriptedModel().client, providers=[lambda: 5]).run("Hi")
