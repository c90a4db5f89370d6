import pytest

from memory_rag import Agent, ModelError
from memory_rag.testing import ScriptedModel, failure, tool_call


def test_the_script_is_followed_in_order_and_then_runs_out():
    model = ScriptedModel(
        "One", lambda request: request["messages"][-1]["content"].upper(), failure("Down", status=503)
    )
    agent = Agent("m", client=model.client)
    assert [agent.run("a").text, agent.run("b").text] == ["One", "B"]
    with pytest.raises(ModelError, match="503: Down"):
        agent.run("c")
    with pytest.raises(ModelError, match="no more lines"):
        agent.run("d")
    assert len(model.requests) == 4


def test_the_sdk_reads_its_answers_streamed_or_not():
    model = ScriptedModel(tool_call("greet", name="Dana"), default="Two words\n")
    create = model.client.chat.completions.create
    (call,) = create(model="m", messages=[]).choices[0].message.tool_calls
    assert (call.function.name, call.function.arguments) == ("greet", '{"name": "Dana"}')
    chunks = create(model="m", messages=[], stream=True)
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == "Two words\n"
