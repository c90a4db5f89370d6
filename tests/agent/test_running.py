import asyncio
import time

import pytest
from pydantic import BaseModel

from memory_rag import Agent, Conversation, InputError, Media, Memory, MemoryRagError, ModelError, Retrieval
from memory_rag.testing import ScriptedModel, failure


class Verdict(BaseModel):
    approved: bool
    scores: list[int] = []


def said(conversation):
    return [(message.role, message.text) for message in conversation]


def test_a_turn_is_recorded_once_and_replayed(ask):
    model = ScriptedModel("Hello, Alex.", "Alex.")
    agent = Agent("m", client=model.client, name="Helper", user_name="Alex")
    ask(agent, "My name is Alex.")
    reply = ask(agent, "What's my name?")
    assert (str(reply), reply.stop_reason, reply.usage.calls, reply.warnings) == ("Alex.", "done", 1, [])
    assert reply.usage.total_tokens > reply.usage.input_tokens > 0
    assert reply.message == agent.conversation.last
    assert [message.name for message in agent.conversation] == ["Alex", "Helper"] * 2
    system, *rest = model.requests[1]["messages"]
    assert "Your name is Helper.\n\nThe user's name is Alex." in system["content"]
    assert [message["content"] for message in rest] == ["My name is Alex.", "Hello, Alex.", "What's my name?"]


def test_a_failed_run_stores_nothing(ask):
    agent = Agent("m", client=ScriptedModel(failure("Down"), "Up.").client)
    with pytest.raises(ModelError, match="Down"):
        ask(agent, "Hi")
    ask(agent, "Hi")
    assert said(agent.conversation) == [("user", "Hi"), ("assistant", "Up.")]


def test_no_task_continues_the_turn(ask):
    model = ScriptedModel("One.", "Two.")
    agent = Agent("m", client=model.client)
    with pytest.raises(InputError, match="no turn to continue"):
        ask(agent)
    agent.conversation.add("user", "Count.")
    ask(agent)
    ask(agent)
    assert said(agent.conversation) == [("user", "Count."), ("assistant", "One."), ("assistant", "Two.")]
    assert len({message.turn for message in agent.conversation}) == 1
    assert [request["messages"][-1]["content"] for request in model.requests] == ["Count.", "Continue."]


def test_only_the_last_of_several_loops_is_streamed_and_stored(ask):
    model = ScriptedModel("Draft one", "Draft two", "Final")
    agent = Agent("m", client=model.client, max_loops=3)
    reply = ask(agent, "Write.")
    assert (reply.usage.calls, reply.stop_reason) == (3, "done")
    assert said(agent.conversation) == [("user", "Write."), ("assistant", "Final")]
    assert "Draft two" in str(model.requests[2])
    assert "Draft one" not in str(model.requests[2])


@pytest.mark.parametrize(
    ("script", "text"),
    [
        (["Good <DONE>"], "Good"),
        (["Draft", "Better", "<DONE>"], "Better"),
        (["Draft", "Better\n<DONE>"], "Better"),
        (["Same", "Same"], "Same"),
    ],
)
def test_auto_goes_on_until_the_model_is_done(ask, script, text):
    reply = ask(Agent("m", client=ScriptedModel(*script).client, max_loops="auto"), "Write.")
    assert (reply.text, reply.stop_reason, reply.usage.calls) == (text, "done", len(script))


def test_auto_has_a_cap():
    reply = Agent("m", client=ScriptedModel(*(f"v{n}" for n in range(20))).client, max_loops="auto").run("Write.")
    assert (reply.text, reply.stop_reason) == ("v9", "max_loops")


def test_a_draft_too_long_to_improve_is_the_answer(ask):
    reply = ask(Agent("m", client=ScriptedModel("word " * 300, context_length=200).client, max_loops=2), "Write.")
    assert len(reply.text.split()) == 300
    assert "not improved" in reply.warnings[0]


def test_a_model_goes_in_and_a_validated_one_comes_out(ask):
    model = ScriptedModel('{"approved": "perhaps"}', 'Here:\n```json\n{"approved": true, "scores": [1]}\n```')
    agent = Agent("m", client=model.client, output_type=Verdict)
    reply = ask(agent, Verdict(approved=False))
    assert (reply.output, reply.unmatched) == (Verdict(approved=True, scores=[1]), [])
    assert model.requests[0]["response_format"]["json_schema"]["name"] == "Verdict"
    assert "approved: Input should be a valid boolean" in model.requests[1]["messages"][-1]["content"]
    assert [message.content["approved"] for message in agent.conversation] == [False, True]


def test_an_output_that_stays_invalid_is_an_error():
    agent = Agent("m", client=ScriptedModel(default="No JSON").client, output_type=Verdict)
    with pytest.raises(ModelError, match="not a valid Verdict"):
        agent.run("Decide.")
    assert len(agent.conversation) == 0


def test_media_reaches_the_model():
    model = ScriptedModel("A bee.")
    Agent("m", client=model.client).run(["What is this?", Media.from_url("https://example.com/bee.png")])
    assert model.requests[0]["messages"][-1]["content"][1]["image_url"] == {"url": "https://example.com/bee.png"}


def test_a_stream_that_is_closed_early_stores_nothing():
    agent = Agent("m", client=ScriptedModel("One two three").client)
    with agent.stream("Count.") as stream:
        assert next(stream) == "One"
    assert len(agent.conversation) == 0
    with pytest.raises(MemoryRagError, match="not been read"):
        _ = stream.reply


def test_over_a_slow_store_a_whole_async_stream_is_stored_once_and_a_closed_one_is_not(place):
    class SlowEmbedder:
        def embed_documents(self, texts):
            time.sleep(0.05)
            return [self.embed_query(text) for text in texts]

        def embed_query(self, text):
            return [1.0, float(len(text))]

    async def main(agent):
        whole = [text async for text in agent.astream("First")]
        async with agent.astream("Second") as stream:
            await anext(stream)
        return whole

    with Memory(place, embedder=SlowEmbedder()) as memory:
        agent = Agent("m", client=ScriptedModel(default="One two").async_client, memory=memory, session="s")
        assert asyncio.run(main(agent)) == ["One", " two"]
        assert said(memory.conversation("s")) == [("user", "First"), ("assistant", "One two")]


def test_concurrent_runs_keep_their_turns_whole():
    async def main(agent):
        await asyncio.gather(*(agent.arun(f"q{n}") for n in range(12)))

    model = ScriptedModel(default=lambda request: "to " + request["messages"][-1]["content"])
    agent = Agent("m", client=model.async_client)
    asyncio.run(main(agent))
    assert [answer.text == f"to {asked.text}" for asked, answer in agent.conversation.pairs()] == [True] * 12


def test_a_stream_prints_itself_without_terminal_escapes(capsys):
    agent = Agent("m", client=ScriptedModel(default="Hi \x1b[2J there").client)
    assert agent.stream("Hi").print().text == asyncio.run(agent.astream("Hi").print()).text
    assert capsys.readouterr().out == "Hi \\x1b[2J there\n" * 2


def test_a_session_resumes_and_reset_clears_it(notes):
    model = ScriptedModel(default="Noted.")
    Agent("m", client=model.client, memory=notes, user="dana", session="s").run("I keep bees.")
    agent = Agent("m", client=model.client, memory=notes, user="dana", session="s")
    agent.run("Right?")
    assert len(model.requests[1]["messages"]) == 4
    agent.reset()
    assert notes.conversation("s", user="dana").messages == notes.search("bees", user="dana") == []


def test_an_empty_conversation_that_is_passed_in_is_the_one_used():
    chat = Conversation()
    Agent("m", client=ScriptedModel("Hi").client, conversation=chat).run("Hi")
    assert len(chat) == 2


def test_an_async_client_says_that_it_cannot_block():
    with pytest.raises(InputError, match="arun"):
        Agent("m", client=ScriptedModel("Hi").async_client).run("Hi")


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"user": ""}, "user must not be empty"),
        ({"session": "s"}, "memory="),
        ({"max_loops": 0}, "max_loops"),
        ({"max_loops": "always"}, "auto"),
        ({"memory": "folder"}, "search method"),
        ({"memory_tokens": 0}, "memory_tokens"),
        ({"retrieval": Retrieval()}, "needs memory="),
        ({"extract_facts": True}, "needs a Memory"),
        ({"tools": ["edit_facts"]}, "needs a Memory"),
        ({"tools": ["browse"]}, "search_memory"),
        ({"tools": print}, "must be a list"),
        ({"providers": ["text"]}, "get_info"),
        ({"window": 10}, "FitContextWindow"),
        ({"output_type": dict}, "BaseModel"),
        ({"model_options": {"stream": True}}, "cannot set stream"),
        ({"api_key": "key"}, "not both"),
        ({"token_counter": 4}, "function"),
    ],
)
def test_an_option_that_cannot_work_is_refused(options, reason):
    with pytest.raises(InputError, match=reason):
        Agent("m", client=ScriptedModel().client, **options)


@pytest.mark.parametrize("task", ["", "  ", 5])
def test_a_task_that_says_nothing_is_refused(task):
    with pytest.raises(InputError):
        Agent("m", client=ScriptedModel().client).run(task)
