import asyncio

import pytest
from pydantic_ai import Agent
from pydantic_ai.messages import TextContent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from memory_rag import InputError
from memory_rag.integrations.pydantic_ai import MemoryCapability
from memory_rag.testing import ScriptedModel, tool_call


def agent_of(model, memory, **options):
    provider = OpenAIProvider(openai_client=model.async_client)
    capability = MemoryCapability(memory, user=lambda ctx: ctx.deps)
    return Agent(OpenAIChatModel("m", provider=provider), deps_type=str, capabilities=[capability], **options)


@pytest.mark.parametrize("way", ["sync", "async", "stream"])
def test_one_agent_remembers_each_of_its_users_apart(memory, way):
    model = ScriptedModel("Noted.", "I do not know.", "It is 5521.")
    agent = agent_of(model, memory)

    async def streamed(text, user):
        async with agent.run_stream(text, deps=user) as stream:
            await stream.get_output()

    def run(text, user):
        if way == "sync":
            agent.run_sync(text, deps=user)
        else:
            asyncio.run(agent.run(text, deps=user) if way == "async" else streamed(text, user))
        return str(model.requests[-1])

    run("My gate code is 5521.", "dana")
    assert "5521" not in run("What is my gate code?", "omar")
    assert "5521" in run("What is my gate code?", "dana")
    newest, first = memory.conversations(user="dana")
    assert [one.text for one in memory.conversation(first, user="dana")] == ["My gate code is 5521.", "Noted."]
    memory.forget(user="dana", session=first)
    assert "5521" not in memory.conversation(newest, user="dana").to_text()


def test_a_history_is_stored_once_and_tool_output_not_at_all(notes):
    model = ScriptedModel(tool_call("look"), "Seen.", "Again.")
    agent = agent_of(model, notes)
    agent.tool_plain(name="look")(lambda: "walrus")
    first = agent.run_sync("Look at the pond.", deps="dana")
    agent.run_sync("And the pond now?", deps="dana", message_history=first.all_messages())
    (session,) = notes.conversations(user="dana")
    said = [one.text for one in notes.conversation(session, user="dana")]
    assert said == ["Look at the pond.", "Seen.", "And the pond now?", "Again."]
    assert "<passages>" not in str(model.requests[-1])


def test_runs_for_which_the_function_names_no_user_do_not_share_a_memory(notes):
    with pytest.raises(InputError, match="returned None"):
        agent_of(ScriptedModel(), notes).run_sync("Hello.")


def test_text_content_is_asked_and_stored_like_plain_text(notes):
    notes.add("The gate code is 5521.", source="gate.md")
    model = ScriptedModel("5521.")
    agent_of(model, notes).run_sync(["Tell me:", TextContent("what is the gate code?")], deps="dana")
    (session,) = notes.conversations(user="dana")
    assert notes.conversation(session, user="dana").messages[0].text == "Tell me:\nwhat is the gate code?"
    assert "5521" in str(model.requests[0])
