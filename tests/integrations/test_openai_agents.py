import asyncio
import base64
from contextlib import nullcontext

import openai
import pytest
from agents import Agent, OpenAIChatCompletionsModel, RunConfig, Runner, function_tool, trace

from memory_rag.integrations.openai_agents import MemorySession
from memory_rag.testing import ScriptedModel, failure, tool_call

PICTURE = "data:image/png;base64," + base64.b64encode(bytes(range(256)) * 400).decode()
ITEMS = [
    {"role": "developer", "content": "Be brief."},
    {
        "role": "user",
        "content": [
            {"type": "input_text", "text": "My locker is zq7741."},
            {"type": "input_image", "image_url": PICTURE},
        ],
    },
    {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "x" * 90_000},
    {
        "type": "function_call",
        "id": "fc_1",
        "call_id": "c1",
        "name": "open",
        "arguments": '{"locker": "zq7741"}',
        "status": None,
    },
    {"type": "function_call_output", "call_id": "c1", "output": "walrus " * 20_000},
    {"type": "web_search_call", "id": "ws_1", "status": "completed", "action": {"type": "search", "query": "lockers"}},
    {
        "type": "message",
        "id": "msg_1",
        "role": "assistant",
        "content": [{"type": "output_text", "text": "Locker zq7741 is open.", "annotations": [{"title": "zq7741"}]}],
    },
    {"role": "user", "content": ""},
    {"role": "user", "content": "Thanks."},
    {"role": "user", "content": "Thanks."},
]


@pytest.fixture
def session(notes):
    filled = MemorySession(memory=notes, session="chat", user="dana")
    asyncio.run(filled.add_items(ITEMS))
    return filled


def test_every_item_comes_back_as_it_was_given(session, notes):
    again = MemorySession(notes, "chat", user="dana")
    assert [asyncio.run(again.get_items(limit)) for limit in (None, 0, 3, 6, 99)] == [
        ITEMS,
        [],
        ITEMS[-3:],
        ITEMS[-5:],
        ITEMS,
    ]
    assert asyncio.run(MemorySession(notes, "chat", user="omar").get_items()) == []
    assert [asyncio.run(again.pop_item()) for _ in range(len(ITEMS) + 1)] == [*ITEMS[::-1], None]


@pytest.mark.parametrize("kind", ["function_call", "custom_tool_call", "computer_call"])
def test_a_limit_never_leaves_a_tools_output_without_its_call(notes, kind):
    calls = [{"type": kind, "call_id": name, "name": "look", "arguments": "{}"} for name in "ab"]
    outputs = [{"type": f"{kind}_output", "call_id": name, "output": "seen"} for name in "ab"]
    session, answer = MemorySession(notes, "chat"), {"role": "assistant", "content": "Seen."}
    asyncio.run(session.add_items([{"role": "user", "content": "Look."}, *calls, *outputs, answer]))
    assert [asyncio.run(session.get_items(limit)) for limit in (2, 3, 4, 5)] == [
        [answer],
        [answer],
        [calls[1], outputs[1], answer],
        [*calls, *outputs, answer],
    ]


def test_only_what_was_said_is_recalled_until_it_is_cleared(session, notes):
    assert {hit.role for hit in notes.search("zq7741", user="dana")} == {"user", "assistant"}
    assert notes.search("walrus", user="dana") == []
    asyncio.run(session.clear_session())
    assert asyncio.run(session.get_items()) == notes.search("zq7741", user="dana") == []


@pytest.mark.parametrize("by", ["containing", "message"])
def test_what_is_forgotten_leaves_the_items_and_the_rest_stays_valid(session, notes, by):
    notes.forget(
        user="dana", **{by: "zq7741" if by == "containing" else notes.conversation("chat", user="dana").messages[1].id}
    )
    left = asyncio.run(session.get_items())
    kinds = [item.get("type") for item in left]
    assert "zq7741" not in str(left)
    assert kinds.count("function_call") == kinds.count("function_call_output")


def test_a_run_with_tools_is_continued_and_recalled_in_another_session(memory):
    @function_tool
    def note(text: str) -> str:
        return "saved"

    model = ScriptedModel(tool_call("note", text="gate"), "Noted.", default="It is 5521.")
    agent = Agent("a", instructions="Help.", tools=[note], model=OpenAIChatCompletionsModel("m", model.async_client))

    def run(text, name, user):
        session = MemorySession(memory, name, user=user)
        config = RunConfig(tracing_disabled=True, call_model_input_filter=session.recall)
        asyncio.run(Runner.run(agent, text, session=session, run_config=config))
        return model.requests[-1]["messages"]

    run("My gate code is 5521.", "monday", "dana")
    assert [one["role"] for one in run("Good.", "monday", "dana")] == [
        "system",
        "user",
        "assistant",
        "tool",
        "assistant",
        "user",
    ]
    assert "5521" not in str(run("What is my gate code?", "friday", "omar"))
    assert "5521" in run("What is my gate code?", "friday", "dana")[0]["content"]
    memory.forget(user="dana", session="monday")
    assert "5521" not in str(asyncio.run(MemorySession(memory, "friday", user="dana").get_items()))


async def run_in(session, model, text, *, streamed=False, recalling=True):
    agent = Agent("a", model=OpenAIChatCompletionsModel("m", model.async_client))
    config = RunConfig(tracing_disabled=True, call_model_input_filter=session.recall if recalling else None)
    if streamed:
        async for _ in Runner.run_streamed(agent, text, session=session, run_config=config).stream_events():
            pass
    else:
        await Runner.run(agent, text, session=session, run_config=config)


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("selector", [{}, {"session": "chat"}, {"containing": "Hello"}])
@pytest.mark.parametrize("then", ["run", "run in one trace", "run without recall", "add an answer"])
def test_messages_after_a_failed_run_and_a_forget_are_kept(notes, streamed, selector, then):
    session, model = MemorySession(notes, "chat", user="dana"), ScriptedModel(failure("No.", status=404), "Noted.")

    async def talk():
        with trace("both", disabled=True) if then == "run in one trace" else nullcontext():
            with pytest.raises(openai.NotFoundError):
                await run_in(session, model, "Hello", streamed=streamed)
            notes.forget(user="dana", **selector)
            if then == "add an answer":
                await session.add_items([{"role": "assistant", "content": "Noted."}])
            else:
                await run_in(session, model, "I row.", streamed=streamed, recalling=then != "run without recall")

    asyncio.run(talk())
    said = [message.text for message in notes.conversation("chat", user="dana").messages]
    assert said == (["Noted."] if then == "add an answer" else ["I row.", "Noted."])


@pytest.mark.parametrize("streamed", [False, True])
def test_an_answer_from_what_is_forgotten_during_its_run_is_not_kept(notes, streamed):
    notes.remember("The gate code is zq5521.", user="dana")
    model = ScriptedModel(lambda request: notes.forget(user="dana", containing="zq5521") and "It is zq5521.")
    session = MemorySession(notes, "chat", user="dana")
    asyncio.run(run_in(session, model, "What is the gate code?", streamed=streamed))
    assert len(items := asyncio.run(session.get_items())) == 2
    assert "zq5521" not in str(items)
