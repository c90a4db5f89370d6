import re

import pytest

from memory_rag import Agent, FitContextWindow, InputError, Message, Retrieval
from memory_rag.testing import ScriptedModel, tool_call


def results(memory, *calls, tools=("browse_memory", "search_memory"), filters=None, **options):
    """What each call gives the model, one round after another."""
    model = ScriptedModel(*calls, "Done.")
    retrieval = Retrieval(automatic=False, **filters or {})
    Agent("m", client=model.client, memory=memory, tools=tools, retrieval=retrieval, **options).run("Look.")
    return [request["messages"][-1]["content"] for request in model.requests[1:]]


@pytest.mark.parametrize("form", ["files", "table", "chat"])
def test_an_agent_counts_orders_exactly_and_cites_each(notes, form):
    orders = [f"{n},{'Walnut' if n % 3 == 0 or n % 7 == 0 else 'oak'} shelf for customer {n}" for n in range(1, 61)]
    for user, own in (("dana", orders), ("omar", [f"{n},walnut desk for Omar" for n in range(9)])):
        if form == "table":
            notes.add("\n".join(["No,Item", *own]).encode(), source="orders.csv", user=user)
        elif form == "chat":
            notes.conversation("orders", user=user).extend(Message("user", order) for order in own)
        for number, order in enumerate(own * (form == "files")):
            notes.add(order, source=f"orders/{number}.txt", user=user)
    seen = []

    def count(request):
        seen.append(page := request["messages"][-1]["content"])
        if more := re.search(r"offset=(\d+)", page):
            return tool_call("grep_memory", pattern="walnut", offset=int(more[1]))
        marks = re.findall(r"^\[\d+\]", "\n".join(seen), re.MULTILINE)
        return f"{re.search('lines: ([0-9]+)', page)[1]} orders mention walnut {''.join(marks)}."

    model = ScriptedModel(tool_call("grep_memory", pattern="walnut"), default=count)
    small = FitContextWindow(max_tool_tokens=600)
    agent = Agent(
        "m", client=model.client, memory=notes, user="dana", session="s", tools=["browse_memory"], window=small
    )
    reply = agent.run("How many of these 60 orders mention walnut?")
    assert (reply.text.split()[0], len(reply.citations), reply.unmatched, len(seen) > 1) == ("26", 26, [], True)
    assert all("Walnut" in one.text and notes.check(one, user="dana") == "intact" for one in reply.citations)
    assert "Omar" not in str(model.requests)
    assert "shelf" not in agent.conversation.to_text()


def test_the_total_tells_documents_from_conversations(notes):
    notes.add("walnut\nwalnut", source="a")
    notes.add("walnut", source="b")
    notes.conversation("s").add("user", "How many orders mention walnut?")
    (found,) = results(notes, tool_call("grep_memory", pattern="walnut"))
    assert found.startswith("Matching lines: 4. 1 in 1 conversation(s). 3 in 2 document(s). Here are 1 to 4.")


def test_sources_are_listed_in_pages(notes):
    notes.add("Refunds take 30 days. " * 50, source="returns.md")
    notes.add("Omar's plan.", source="plan.md", user="omar")
    notes.conversation("monday", user="dana").add("user", "I keep bees.")
    notes.remember("Lives in Lyon.", user="dana")
    calls = [tool_call("list_sources", limit=1, offset=offset) for offset in range(3)]
    first, second, third = results(notes, *calls, user="dana")
    assert first.startswith("Sources: 2. Here are 1 to 1. For more, call again with offset=1.")
    assert re.search(r"\[1\] said in conversation monday .*\nUser: I keep bees.", first)
    assert ("[2] returns.md" in second, "no more" in second, second.count("Refunds") < 5) == (True, True, True)
    assert third == "Sources: 2. The offset is past the last."


@pytest.mark.parametrize("kind", ["document", "conversation"])
def test_a_hit_is_read_with_what_surrounds_it_and_then_on_to_the_end(notes, kind):
    steps = [f"Step {number}: " + "turn the handle slowly. " * 20 for number in range(30)]
    if kind == "document":
        notes.add("\n\n".join(steps), source="guide")
    else:
        notes.conversation("guide").extend(Message("user", step) for step in steps)
    _, around, rest = results(
        notes,
        tool_call("grep_memory", pattern="Step 17:"),
        tool_call("read_source", source="guide", around=1, limit=5),
        tool_call("read_source", source="guide", offset=20),
    )
    assert "Passages in this source: 30. Here are 16 to 20. For more, call again with offset=20." in around
    assert re.findall(r"Step (\d+)", around + rest) == [str(number) for number in range(15, 30)]


def test_the_model_can_narrow_the_agents_filters_and_never_widen_them(notes):
    for name, time in (("open/a.md", "2024-01-01"), ("open/b.md", "2025-01-01"), ("open/old.md", "2019-01-01")):
        notes.add(f"The kettle of {name}", source=name, time=time)
    notes.add("The kettle of closed/a.md", source="closed/a.md", time="2024-01-01")
    notes.add("The kettle of open/omar.md", source="open/omar.md", user="omar", time="2024-01-01")
    filters = {"sources": ["open/"], "since": "2020-01-01"}
    for name, given in (
        ("search_memory", {"query": "kettle"}),
        ("grep_memory", {"pattern": "kettle"}),
        ("list_sources", {}),
    ):
        narrowings = [{"since": "2000-01-01"}, {"sources": ["a.md"]}, {"until": "2024-06-01"}, {"since": "2024-06-01"}]
        found = results(notes, *(tool_call(name, **given, **one) for one in narrowings), filters=filters)
        assert [sorted(re.findall(r"kettle of (\S+)", text)) for text in found] == [
            ["open/a.md", "open/b.md"],
            ["open/a.md"],
            ["open/a.md"],
            ["open/b.md"],
        ]
    reads = [tool_call("read_source", source=name) for name in ("closed/a.md", "open/old.md", "open/omar.md")]
    assert all("There is no document" in text for text in results(notes, *reads, filters=filters))


def test_a_wrong_call_is_explained_to_the_model(notes):
    notes.add("Text.", source="a.md")
    calls = (
        tool_call("grep_memory", pattern="(", regex=True),
        tool_call("read_source", source="a.md", around=9),
        tool_call("search_memory", query="text", since="soon"),
    )
    for text, cause in zip(results(notes, *calls), ("unclosed group", "[9] is not a passage", "since"), strict=True):
        assert text.startswith("Error")
        assert cause in text
    with pytest.raises(InputError, match="needs a Memory"):
        Agent("m", client=ScriptedModel().client, tools=["browse_memory"])
