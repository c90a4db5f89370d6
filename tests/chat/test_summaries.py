import re

import pytest

from memory_rag import Agent, Conversation, InputError, Memory, Message, ModelError, RollingSummary
from memory_rag.testing import ScriptedModel, failure, tool_call
from memory_rag.text.tokens import count_tokens


def is_summary(request):
    return "<messages>" in request["messages"][-1]["content"]


def summariser(summary="They counted.", **options):
    return ScriptedModel(default=lambda request: summary if is_summary(request) else "Noted.", **options)


def folded(model):
    asked = [request["messages"][-1]["content"] for request in model.requests if is_summary(request)]
    return [int(number) for text in asked for number in re.findall(r"item(\d+)", text)]


def test_past_twenty_messages_the_oldest_ten_are_folded(chat):
    model = summariser()
    agent = Agent("m", client=model.client, conversation=chat, window=RollingSummary())
    for number in range(11):
        agent.run(f"item{number}")
    assert chat.summary is None
    assert agent.run("item11").usage.calls == 2
    system, *replayed = model.requests[-1]["messages"]
    assert folded(model) == [0, 1, 2, 3, 4]
    assert chat.summary == "They counted."
    assert "They counted." in system["content"]
    assert replayed[0]["content"] == "item5"
    assert len(chat) == 24


def test_no_message_is_summarised_twice_even_across_restarts(place):
    model = summariser()
    for number in range(9):
        with Memory(place, embedder=None) as memory:
            window = RollingSummary(after=4, fold=3)
            Agent("m", client=model.client, conversation=memory.conversation("s"), window=window).run(f"item{number}")
    assert folded(model) == list(range(6))
    assert "They counted." in [r for r in model.requests if is_summary(r)][-1]["messages"][-1]["content"]


@pytest.mark.parametrize("size", [15, 3000])
def test_more_than_the_model_takes_is_summarised_in_pieces(chat, size):
    items = [f"item{number}" for number in range(1500)]
    chat.extend([Message("user", " ".join(items[at : at + size])) for at in range(0, len(items), size)])
    model = summariser("long " * 2000, context_length=1000)
    Agent("m", client=model.client, conversation=chat).summarise()
    assert len(model.requests) > 3
    assert all(sum(count_tokens(m["content"]) for m in request["messages"]) <= 750 for request in model.requests)
    pieces = [re.search("<messages>\n(.*)\n</messages>", r["messages"][-1]["content"], re.S)[1] for r in model.requests]
    assert re.findall(r"item\d+", "".join(pieces)) == items


def test_a_failed_summary_costs_neither_the_answer_nor_a_message(chat):
    chat.extend([Message("user", f"item{number}") for number in range(6)])
    model = ScriptedModel(failure("Busy"), "Noted.", "")
    agent = Agent("m", client=model.client, conversation=chat, window=RollingSummary(after=4, fold=2))
    reply = agent.run("item6")
    assert (reply.text, len(chat), chat.summary) == ("Noted.", 8, None)
    assert "Busy" in reply.warnings[0]
    assert len(model.requests[1]["messages"]) == 8
    with pytest.raises(ModelError, match="no summary"):
        agent.summarise()


def test_deleting_a_summarised_turn_takes_the_summary_along(chat):
    first = chat.add("user", "item0")
    Agent("m", client=summariser().client, conversation=chat).summarise()
    chat.add("user", "item1")
    chat.delete_turn()
    assert chat.summary == "They counted."
    chat.delete_turn(first.turn)
    assert chat.summary is None


def test_a_summary_is_searchable_and_is_made_of_no_tool_output_or_document():
    def look():
        return "tool-secret"

    with Memory(embedder=None) as memory:
        memory.add("The gate code is 5521.", source="gate")
        model = ScriptedModel(tool_call("look"), "It is 5521 [1].", "Dana asked about beekeeping.")
        window = RollingSummary(prompt="Sum up.", model="small")
        agent = Agent("m", client=model.client, memory=memory, user="dana", session="s", tools=[look], window=window)
        agent.run("What is the gate code?")
        assert agent.summarise() == agent.summarise() == "Dana asked about beekeeping."
        request = model.requests[-1]
        assert (request["model"], request["messages"][0]["content"]) == ("small", "Sum up.")
        assert not re.search("tool-secret|5521", str(request))
        assert [hit.role for hit in memory.search("beekeeping", user="dana")] == ["summary"]
        assert memory.search("beekeeping", user="eli") == []


def test_a_buffer_too_small_for_the_summary_to_start_is_refused():
    with pytest.raises(InputError, match="max_messages=10"):
        Agent("m", client=summariser().client, conversation=Conversation(max_messages=10), window=RollingSummary())
