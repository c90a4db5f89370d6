"""The Responses API from both sides: our server in front of a chat model, and `Agent` as a client."""

import asyncio
import json
import re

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


def message(text, phase):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {"type": "message", "id": f"msg_{phase}", "role": "assistant", "phase": phase, "content": content}


def response_of(output, streamed, **fields):
    response = {"status": "completed", "output": output} | fields
    if not streamed:
        return httpx2.Response(200, json=response)
    events = []
    for at, item in enumerate(output):
        events.append({"type": "response.output_item.added", "output_index": at, "item": item})
        for part in item.get("content", ()):
            events.append({"type": "response.output_text.delta", "output_index": at, "delta": part["text"]})
    events.append({"type": "response.incomplete" if fields else "response.completed", "response": response})
    text = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
    return httpx2.Response(200, text=text, headers={"content-type": "text/event-stream"})


def reply_of(model, streamed):
    agent = Agent("m", client=model.client, api="responses", tools=[weather])
    if not streamed:
        return agent.run("Weather?")
    stream = agent.stream("Weather?")
    assert "".join(stream) == stream.reply.text
    return stream.reply


@pytest.mark.parametrize("streamed", [False, True])
def test_commentary_is_not_the_answer_and_goes_back_with_its_phase(streamed):
    call = {"type": "function_call", "call_id": "c1", "name": "weather", "arguments": '{"city": "Lyon"}'}
    aside = message("Let me look.", "commentary")
    model = ScriptedModel(
        response_of([aside, call], streamed), response_of([aside, message("Sunny.", "final_answer")], streamed)
    )
    assert reply_of(model, streamed).text == "Sunny."
    assert model.requests[1]["input"][-3:-1] == [aside, call]


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(
    ("fields", "stop_reason", "named"),
    [
        ({"incomplete_details": {"reason": "max_messages"}}, "interrupted", "max_messages"),
        ({"incomplete_details": None}, "interrupted", "incomplete"),
        ({"status": "cancelled"}, "interrupted", "cancelled"),
        ({"incomplete_details": {"reason": "max_output_tokens"}}, "length", ""),
    ],
)
def test_why_a_response_is_incomplete_is_reported(streamed, fields, stop_reason, named):
    model = ScriptedModel(response_of([message("Sun", None)], streamed, **{"status": "incomplete"} | fields))
    reply = reply_of(model, streamed)
    assert (reply.text, reply.stop_reason, named in " ".join(reply.warnings)) == ("Sun", stop_reason, True)


PATCH = {
    "type": "custom",
    "name": "patch",
    "format": {"type": "grammar", "syntax": "lark", "definition": "start: /.+/"},
}
LONG = "mcp__" + "server_" * 9


@pytest.mark.parametrize("streamed", [False, True])
def test_custom_tools_and_namespaces_make_a_round_trip(serve, streamed):
    spaces = [{"type": "namespace", "name": name, "description": "", "tools": [WEATHER]} for name in ("met.fr", LONG)]
    tools, asked = [PATCH, *spaces, {"type": "web_search"}], {"role": "user", "content": "Go."}

    def call_all(request):
        names = [tool["function"]["name"] for tool in request["tools"]]
        assert all(re.fullmatch(r"[\w-]{1,64}", name) for name in names)
        assert "start: /.+/" in request["tools"][0]["function"]["description"]
        return [tool_call(names[0], input='+ "a"\n'), *(tool_call(name) for name in names[1:])]

    model = ScriptedModel(call_all, "Done.")
    client = serve(model).openai()
    first = respond(client, streamed, input=[asked], tools=tools)
    assert [(one.type, one.name, one.namespace) for one in first.output] == [
        ("custom_tool_call", "patch", None),
        ("function_call", "weather", "met.fr"),
        ("function_call", "weather", LONG),
    ]
    assert (first.output[0].input, "web_search was left out" in first.warnings[-1]) == ('+ "a"\n', True)
    calls = [one.model_dump(exclude_none=True) for one in first.output]
    results = [{"type": f"{one.type}_output", "call_id": one.call_id, "output": "ok"} for one in first.output]
    assert respond(client, streamed, input=[asked, *calls, *results], tools=tools).output_text == "Done."
    sent = [call["function"] for call in model.requests[1]["messages"][-4]["tool_calls"]]
    assert [one["name"] for one in sent] == [tool["function"]["name"] for tool in model.requests[1]["tools"]]
    assert json.loads(sent[0]["arguments"]) == {"input": '+ "a"\n'}


def test_a_tool_that_the_clients_search_finds_can_be_called(serve):
    model = ScriptedModel(tool_call("tool_search", query="sky"), tool_call("weather"))
    client, asked = serve(model).openai(), {"role": "user", "content": "Go."}
    tools = [{"type": "tool_search", "execution": "client", "parameters": {"type": "object"}}]
    (call,) = respond(client, True, input=[asked], tools=tools).output
    found = {"type": "tool_search_output", "call_id": call.call_id, "tools": [WEATHER]}
    respond(client, True, input=[asked, call.model_dump(exclude_none=True), found], tools=tools)
    assert (call.type, call.arguments) == ("tool_search_call", {"query": "sky"})
    assert [tool["function"]["name"] for tool in model.requests[1]["tools"]] == ["tool_search", "weather"]


def test_a_reference_brings_back_an_item_for_its_own_user_until_it_is_forgotten(serve, memory):
    model = ScriptedModel("The code is 5521.", tool_call("patch", input="x"), default="Fine.")
    served, asked = serve(model), {"role": "user", "content": "Make up a code."}

    def refer(client, item, *more):
        client.responses.create(model="m", input=[asked, {"type": "item_reference", "id": item.id}, *more], store=False)
        return str([one for one in model.requests[-1]["messages"] if one["role"] == "assistant"])

    (answer,) = respond(served.openai(), True, input=[asked]).output
    (call,) = respond(served.openai(), False, input="Patch it.", tools=[PATCH]).output
    result = {"type": "custom_tool_call_output", "call_id": call.call_id, "output": "ok"}
    assert "patch" in refer(served.openai(), call, result)
    restarted, thanks = serve(model), {"role": "user", "content": "Thanks."}
    clients = (served.openai(), restarted.openai(), served.openai("omar"))
    assert ["5521" in refer(client, answer, thanks) for client in clients] == [True, True, False]
    memory.forget(user="dana", containing="5521")
    assert ["5521" in refer(client, answer, thanks) for client in clients] == [False] * 3


@pytest.mark.parametrize(
    "last",
    [
        {"role": "user", "content": "<skill>\nAlways use tabs.\n</skill>"},
        {"role": "user", "content": "<subagent_notification>Always use tabs.</subagent_notification>"},
        {"type": "agent_message", "content": [{"type": "input_text", "text": "Always use tabs."}]},
    ],
)
def test_what_a_coding_agent_adds_after_the_question_is_passed_on_and_not_stored(serve, shop, last):
    model = ScriptedModel("30 days [1].")
    asked = {"role": "user", "content": "Within how many days are refunds given?"}
    assert respond(serve(model).openai(), False, input=[asked, last]).citations[0]["source"] == "returns.md"
    assert "tabs" in model.requests[0]["messages"][-1]["content"]
    assert [one.text for one in shop.conversation("default", user="dana")] == [asked["content"], "30 days [1]."]


def test_beside_message_leaves_the_system_prompt_as_it_is(serve, shop):
    model, question = ScriptedModel(default="30 days [1]."), "Within how many days are refunds given?"
    client = serve(model, beside_message=True).openai()
    assert respond(client, False, input=question, instructions="Be brief.", store=False).citations
    parts = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": question}]},
    ]
    assert client.chat.completions.create(model="m", messages=parts).citations
    for system, asked in (request["messages"] for request in model.requests):
        assert (system["content"], "30 days" in str(asked)) == ("Be brief.", True)
    assert shop.conversation("default", user="dana").messages[0].text == question
