"""The Responses API from both sides: our server in front of a chat model, and `Agent` as a client."""

import asyncio
import json

import httpx2
import pydantic
import pytest
from openai.types.responses import Response

from memory_rag import Agent, ModelError
from memory_rag.testing import ScriptedModel, failure, tool_call

WEATHER = {"type": "function", "name": "weather", "parameters": {"type": "object", "properties": {}}}


def respond(client, streamed, **body):
    if not streamed:
        return client.responses.create(model="any", **body)
    with client.responses.stream(model="any", **body) as stream:
        deltas = "".join(one.delta for one in stream if one.type == "response.output_text.delta")
        final = stream.get_final_response()
    assert deltas == final.output_text
    return final


@pytest.mark.parametrize("streamed", [False, True])
def test_a_response_draws_on_the_memory_and_adds_to_it(serve, shop, streamed):
    model = ScriptedModel("Noted.", "No idea.", "It is 5521 [1].")
    served = serve(model)
    respond(served.openai(), streamed, input="My gate code is 5521.")
    respond(served.openai("omar"), streamed, input="What is my gate code?")
    asked = [{"role": "user", "content": [{"type": "input_text", "text": "What is my gate code?"}]}]
    response = respond(served.openai(), streamed, input=asked, instructions="Be brief.", max_output_tokens=50)
    assert ["5521" in str(request) for request in model.requests] == [True, False, True]
    assert model.requests[2]["messages"][0]["content"].startswith("Be brief.")
    assert (response.output_text, response.status, response.citations[0]["kind"]) == (
        "It is 5521 [1].",
        "completed",
        "message",
    )
    assert len(shop.conversation("default", user="dana")) == 4


@pytest.mark.parametrize("streamed", [False, True])
def test_a_round_of_tools_and_a_previous_response(serve, memory, streamed):
    model = ScriptedModel(tool_call("weather", city="Lyon"), "Sunny.", "Welcome.")
    client, asked = serve(model).openai(), {"role": "user", "content": "Weather?"}
    (call,) = respond(client, streamed, input=[asked], tools=[WEATHER]).output
    result = {"type": "function_call_output", "call_id": call.call_id, "output": "sun"}
    answer = respond(client, streamed, input=[asked, call.model_dump(exclude_none=True), result], tools=[WEATHER])
    respond(client, streamed, input="Thanks.", previous_response_id=answer.id)
    assert json.loads(call.arguments) == {"city": "Lyon"}
    assert [one["role"] for one in model.requests[1]["messages"]][-3:] == ["user", "assistant", "tool"]
    assert [one["content"] for one in model.requests[2]["messages"]][-3:] == ["Weather?", "Sunny.", "Thanks."]
    assert len(memory.conversation("default", user="dana")) == 4


def test_with_no_model_it_quotes_in_the_form_that_the_sdk_declares(served, shop):
    body = served.dana.post("/v1/responses", json={"input": "How long do refunds take?", "include": ["x"]}).json()
    assert "30 days" in Response.model_validate(body).output_text
    assert "30 days" in respond(served.openai(), True, input="Within how many days are refunds given?").output_text


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ({"tools": [{"type": "web_search"}]}, 400),
        ({"background": True}, 400),
        (
            {
                "input": [
                    {"role": "user", "content": [{"type": "input_image", "image_url": "http://example.invalid/a"}]}
                ]
            },
            400,
        ),
        ({"input": [{"content": 3}]}, 400),
        ({"input": [{"type": "item_reference", "id": "a"}]}, 400),
        ({"previous_response_id": "resp_1"}, 404),
        ({"user": "omar"}, 403),
    ],
)
def test_what_cannot_be_served_is_refused(served, body, status):
    assert served.dana.post("/v1/responses", json={"input": "Hi"} | body).status_code == status


@pytest.mark.parametrize("always", [False, True])
def test_store_false_holds_unless_the_operator_overrules_it(serve, memory, always):
    client = serve(ScriptedModel(default="Noted."), always_remember=always).openai()
    client.responses.create(model="any", input="I keep bees.", store=False)
    client.chat.completions.create(model="any", messages=[{"role": "user", "content": "I row."}], store=False)
    assert len(memory.conversation("default", user="dana")) == 4 * always


class Forecast(pydantic.BaseModel):
    sky: str


def weather(city: str) -> str:
    """The weather in a city."""
    return "sun"


@pytest.mark.parametrize("way", ["run", "stream", "arun"])
def test_an_agent_uses_tools_and_output_types_through_the_responses_api(serve, way):
    model = ScriptedModel(tool_call("weather", city="Lyon"), {"sky": "clear"})
    url = f"{serve(model, access={'tokens': None}).url}/v1"
    agent = Agent(
        "m", base_url=url, api="responses", tools=[weather], output_type=Forecast, model_options={"max_tokens": 99}
    )
    if way == "stream":
        list(stream := agent.stream("Weather in Lyon?"))
    reply = (
        stream.reply
        if way == "stream"
        else asyncio.run(agent.arun("Weather?"))
        if way == "arun"
        else agent.run("Weather?")
    )
    assert (reply.output, reply.stop_reason) == (Forecast(sky="clear"), "done")
    last = model.requests[1]
    assert (last["messages"][-1]["content"], last["max_tokens"], last["response_format"]["type"]) == (
        "sun",
        99,
        "json_schema",
    )


def test_an_agent_changes_over_when_told_to_and_sends_reasoning_back():
    reasoning = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "opaque"}
    call = {"type": "function_call", "call_id": "c1", "name": "weather", "arguments": '{"city": "Lyon"}'}
    answer = {"type": "message", "content": [{"type": "output_text", "text": "Sunny."}]}
    model = ScriptedModel(
        failure("This model is only supported in v1/responses.", status=400),
        *(
            httpx2.Response(200, json={"status": "completed", "output": output})
            for output in ([reasoning, call], [answer])
        ),
        httpx2.Response(200, json={"status": "failed", "output": [], "error": {"message": "overloaded"}}),
    )
    agent = Agent("m", client=model.client, tools=[weather])
    assert agent.run("Weather?").text == "Sunny."
    assert model.requests[2]["input"][-3:] == [
        reasoning,
        call,
        {"type": "function_call_output", "call_id": "c1", "output": "sun"},
    ]
    assert model.requests[2]["store"] is False
    with pytest.raises(ModelError, match="overloaded"):
        agent.run("And now?")
