import asyncio
import json
import threading
from functools import partial
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from memory_rag import Agent, InputError, LastTurns, Message, Retrieval, ToolCall
from memory_rag.testing import ScriptedModel, tool_call


class Place(BaseModel):
    city: str


def weather(place: Place, days: Annotated[int, Field(description="How far ahead")] = 1, unit: Literal["C", "F"] = "C"):
    """Forecast the weather."""
    return {"city": place.city, "days": days, "unit": unit}


def results(request):
    return [message["content"] for message in request["messages"] if message["role"] == "tool"]


def test_a_typed_function_is_described_called_and_recorded(ask):
    model = ScriptedModel(tool_call("weather", place={"city": "Lyon"}, days="2"), "Sunny.")
    agent = Agent("m", client=model.client, tools=[weather])
    assert ask(agent, "Weather?").text == "Sunny."
    described = model.requests[0]["tools"][0]["function"]
    assert (described["description"], described["parameters"]["required"]) == ("Forecast the weather.", ["place"])
    assert described["parameters"]["properties"]["days"]["description"] == "How far ahead"
    assert json.loads(results(model.requests[1])[0]) == {"city": "Lyon", "days": 2, "unit": "C"}
    assert [message.role for message in agent.conversation] == ["user", "assistant", "tool", "assistant"]


def test_sync_and_async_tools_run_side_by_side(ask):
    meeting = threading.Barrier(3, timeout=10)

    def blocks(label: str):
        meeting.wait()
        return label

    async def awaits():
        await asyncio.to_thread(meeting.wait)
        return "c"

    model = ScriptedModel([tool_call("blocks", label="a"), tool_call("blocks", label="b"), tool_call("awaits")], "Met.")
    ask(Agent("m", client=model.client, tools=[blocks, awaits]), "Meet.")
    assert results(model.requests[1]) == ["a", "b", "c"]


def test_an_async_tool_works_in_a_blocking_run_inside_an_event_loop():
    async def answer():
        return 42

    async def notebook_cell():
        Agent("m", client=model.client, tools=[answer]).run("Go")

    model = ScriptedModel(tool_call("answer"), "Done.")
    asyncio.run(notebook_cell())
    assert results(model.requests[1]) == ["42"]


def test_whatever_goes_wrong_with_a_tool_goes_back_to_the_model(ask):
    def divide():
        return 1 / 0

    def exhausted():
        return next(iter(()))

    broken = ToolCall(id="x", name="weather", arguments='{"place": ')
    calls = [tool_call("divide"), tool_call("exhausted"), tool_call("fly"), tool_call("weather", days=1), broken]
    model = ScriptedModel(calls, "Sorry.")
    assert ask(Agent("m", client=model.client, tools=[divide, exhausted, weather]), "Go").text == "Sorry."
    signs = ["ZeroDivisionError", "StopIteration", "no tool fly", "place: Field required", "Invalid JSON"]
    assert [sign in result for sign, result in zip(signs, results(model.requests[1]), strict=True)] == [True] * 5
    assert json.loads(model.requests[1]["messages"][2]["tool_calls"][4]["function"]["arguments"])


def test_awkward_signatures_work_and_a_partial_keeps_its_arguments():
    def store(schema: str, /, _copy: bool = False, *, model_config: int = Field(3, ge=0), user: str, **more):
        return [schema, _copy, model_config, user]

    model = ScriptedModel(
        [tool_call("store", schema="s", _copy=True), tool_call("store", schema="s", user="eli")], "Ok"
    )
    Agent("m", client=model.client, tools=[partial(store, user="dana")]).run("Go")
    assert results(model.requests[1])[0] == '["s",true,3,"dana"]'
    assert "user: Extra inputs" in results(model.requests[1])[1]


def test_after_the_last_tool_round_the_model_must_answer(ask):
    model = ScriptedModel(default=lambda request: "Enough." if request.get("tool_choice") else tool_call("weather"))
    reply = ask(Agent("m", client=model.client, tools=[weather], max_tool_rounds=2), "Go")
    assert (reply.text, reply.stop_reason, reply.usage.calls) == ("Enough.", "max_tool_rounds", 3)


def test_a_run_cancelled_between_a_call_and_its_result_leaves_no_unanswered_call():
    async def main():
        started = asyncio.Event()

        async def hangs():
            started.set()
            await asyncio.Event().wait()

        agent = Agent("m", client=model.async_client, tools=[hangs])
        running = asyncio.create_task(agent.arun("First"))
        await started.wait()
        running.cancel()
        with pytest.raises(asyncio.CancelledError):
            await running
        await agent.arun("Second")

    model = ScriptedModel(tool_call("hangs"), "Fine.")
    asyncio.run(main())
    assert [message["role"] for message in model.requests[1]["messages"]] == ["system", "user"]


def test_a_function_that_cannot_be_a_tool_is_refused():
    def opaque(lock: threading.Thread):
        pass

    for tools, reason in (([lambda: 1], "name"), ([opaque], "JSON"), ([weather, weather], "Two tools")):
        with pytest.raises(InputError, match=reason):
            Agent("m", client=ScriptedModel().client, tools=tools)


def test_the_search_tool_cites_stays_with_its_user_and_stores_no_passage(ask, notes):
    notes.add("The gate code is 5521.", source="gate", user="dana")
    notes.add("The gate code is 9999.", source="gate", user="eli")
    model = ScriptedModel(tool_call("search_memory", query="gate code"), "See the note [1].")
    options = {"tools": ["search_memory"], "retrieval": Retrieval(automatic=False)}
    agent = Agent("m", client=model.client, memory=notes, user="dana", session="s", **options)
    (citation,) = ask(agent, "What is the gate code?").citations
    assert citation.text == "The gate code is 5521."
    assert "5521" not in str(model.requests[0])
    assert "5521" in results(model.requests[1])[0]
    assert "9999" not in str(model.requests)
    assert "5521" not in agent.conversation.to_text()


def test_the_search_tool_goes_on_from_the_numbers_of_the_section(notes):
    notes.add("The gate code is 5521.", source="gate")
    notes.add("Parking is free on Sundays.", source="parking")
    model = ScriptedModel(
        [tool_call("search_memory", query=query) for query in ("parking", "gate")], "Free [2], 5521 [1]."
    )
    reply = Agent("m", client=model.client, memory=notes, tools=["search_memory"]).run("Gate code?")
    assert [citation.source for citation in reply.citations] == ["parking", "gate"]
    assert "[1] gate" in results(model.requests[1])[1]


def test_the_model_can_read_history_and_tool_calls_that_are_not_replayed():
    reading = [tool_call("read_history", keywords="bees"), tool_call("read_tool_calls")]
    model = ScriptedModel(tool_call("weather", place={"city": "Lyon"}), "Sunny.", reading, "Yes.")
    agent = Agent("m", client=model.client, tools=[weather, "read_history", "read_tool_calls"], window=LastTurns(0))
    agent.conversation.extend([Message("user", "I keep bees."), Message("user", "And goats.")])
    agent.run("Weather?")
    agent.run("Remember?")
    history, calls = results(model.requests[3])
    assert history == "user: I keep bees."
    assert "Lyon" in json.loads(calls)[0]["result"]
