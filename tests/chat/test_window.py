import json
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memory_rag import (
    Agent,
    ContextWindowError,
    Conversation,
    FitContextWindow,
    Hit,
    InputError,
    LastTurns,
    Media,
    Message,
    Retrieval,
    RollingSummary,
    ToolCall,
)
from memory_rag.testing import ScriptedModel, failure, tool_call


def words(text):
    return len(text.split())


def history(turns, size=1):
    said = [(role, f"{role}{n} " + "x " * (size - 1)) for n in range(turns) for role in ("user", "assistant")]
    return Conversation([Message(role, text.strip()) for role, text in said])


def sent(conversation, task="Now?", **options):
    model = ScriptedModel("Fine.")
    Agent("m", client=model.client, conversation=conversation.copy(), **options).run(task)
    return model.requests[0]["messages"]


def starts(messages):
    return [message["content"].split()[0] for message in messages[1:]]


def assert_valid(messages):
    assert all(message["role"] != "system" for message in messages[1:])
    waiting = []
    for message in messages:
        if message["role"] == "tool":
            assert message["tool_call_id"] == waiting.pop(0)
        else:
            assert not waiting
            assert message["content"] or message["tool_calls"]
            waiting = [call["id"] for call in message.get("tool_calls", ())]
    assert not waiting


def test_the_oldest_whole_turns_go_first():
    kept = starts(sent(history(50, size=20), window=FitContextWindow(300, 100), token_counter=words))
    assert kept == ["user47", "assistant47", "user48", "assistant48", "user49", "assistant49", "Now?"]


def test_the_first_task_can_be_kept_too_and_is_never_sent_twice():
    window = FitContextWindow(250, 100, keep_first=True)
    assert starts(sent(history(50, 20), window=window, token_counter=words))[:2] == ["user0", "user48"]
    assert starts(sent(history(1), window=window)) == ["user0", "assistant0", "Now?"]


@pytest.mark.parametrize(("count", "kept"), [(0, []), (1, ["user4", "assistant4"])])
def test_last_turns_replays_that_many(count, kept):
    assert starts(sent(history(5), window=LastTurns(count))) == [*kept, "Now?"]


def test_strategies_combine_and_the_tighter_wins():
    assert len(sent(history(9, 20), window=[LastTurns(5), FitContextWindow(100, 0)], token_counter=words)) == 4


def test_calls_and_results_are_all_in_or_all_out_under_every_budget():
    chat = history(1)
    chat.add("user", "Can I sail?")
    chat.add("assistant", tool_calls=[ToolCall(id=id, name="look", arguments="{}") for id in "ab"])
    for id in "ab":
        chat.add("tool", "calm sea", tool_call_id=id)
    chat.add("assistant", "Yes.")
    seen = set()
    for budget in range(30, 160, 4):
        messages = sent(chat, window=FitContextWindow(budget, 0))
        assert_valid(messages)
        seen.add(sum(message["role"] == "tool" for message in messages))
    assert seen == {0, 2}


def test_tool_arguments_count():
    chat = Conversation([Message("user", "Save it.")])
    chat.add("assistant", tool_calls=[ToolCall(id="a", name="save", arguments=json.dumps({"text": "word " * 1600}))])
    chat.add("tool", "saved", tool_call_id="a")
    assert starts(sent(chat, window=FitContextWindow(300))) == ["Now?"]


def test_media_and_tool_schemas_count():
    def documented():
        pass

    documented.__doc__ = "word " * 1000
    chat = Conversation([Message("user", ["Photo", Media(media_type="image/png", data=b"png")])])
    options = {"window": FitContextWindow(2000, 0), "token_counter": words}
    assert len(sent(chat, **options)) == 3
    assert starts(sent(chat, **options, tools=[documented])) == ["Now?"]


def test_each_message_is_counted_once_and_old_ones_not_at_all():
    counted = Counter()

    def counter(text):
        counted[text] += 1
        return words(text)

    model = ScriptedModel(default="Fine.")
    agent = Agent(
        "m", client=model.client, conversation=history(500), window=FitContextWindow(150, 0), token_counter=counter
    )
    agent.run("One?")
    agent.run("Two?")
    assert 20 <= len(model.requests[0]["messages"]) <= 24
    assert max(counted.values()) == 1
    assert len(counted) < 40


def test_an_oversized_tool_result_is_cut_in_the_request_and_whole_in_the_history():
    def dump():
        return "start " + "filler " * 5000 + "end"

    model = ScriptedModel(tool_call("dump"), "Done.")
    agent = Agent("m", client=model.client, tools=[dump], window=FitContextWindow(max_tool_tokens=100))
    agent.run("Go")
    result = model.requests[1]["messages"][-1]["content"]
    assert result.startswith("start")
    assert result.endswith("end")
    assert "characters cut" in result
    assert words(result) <= 100
    assert agent.conversation.tool_calls()[0][1].text == dump()


def test_what_cannot_fit_is_refused_before_any_call():
    model = ScriptedModel()
    agent = Agent("m", client=model.client, context_length=200, token_counter=words)
    with pytest.raises(ContextWindowError, match=r"takes 3\d\d tokens.*The size is 200"):
        agent.run("word " * 300)
    assert (model.requests, len(agent.conversation)) == ([], 0)


def test_an_overflow_that_the_server_reports_is_retried_once_with_less():
    overflow = failure("Too long", status=400, code="context_length_exceeded")
    model = ScriptedModel(overflow, "Fine.", overflow, overflow)
    agent = Agent("m", client=model.client, conversation=history(20, 20))
    assert agent.run("Now?").text == "Fine."
    assert len(model.requests[1]["messages"]) < len(model.requests[0]["messages"]) * 0.75
    with pytest.raises(ContextWindowError, match="context_length="):
        agent.run("Again?")
    assert len(model.requests) == 4


def test_the_size_that_an_overflow_names_is_kept():
    model = ScriptedModel(failure("Too big", status=400, type="exceed_context_size_error", n_ctx=512), default="Fine.")
    agent = Agent("m", client=model.client, conversation=history(100, 20))
    assert agent.run("Now?").tokens.total <= 384
    assert agent.tokens().window == 512


def test_the_report_adds_up_and_calls_no_model():
    def look(city: str):
        """Look at a city."""

    class Notes:
        def search(self, query, *, k, user):
            return [Hit(text="word " * 100, source="notes")]

    model = ScriptedModel("Fine.", context_length=4000)
    agent = Agent("m", client=model.client, conversation=history(3), tools=[look], memory=Notes())
    report = agent.tokens("Now?")
    assert (model.requests, len(agent.conversation)) == ([], 6)
    assert min(report.system, report.history, report.tools) > 0
    assert report.context > 100
    assert report.total == report.system + report.context + report.history + report.tools
    assert (report.window, report.reserve, report.utilisation) == (4000, 1000, report.total / 4000)
    assert agent.run("Now?").tokens == report
    assert agent.tokens().context == 0


def test_truncating_by_hand_keeps_the_system_message_and_changes_nothing():
    chat = Conversation([Message("system", "Be brief."), *history(10, 5)])
    kept = FitContextWindow(60, 10).fit(chat.messages, token_counter=words)
    assert [message.text.split()[0] for message in kept] == ["Be", "user8", "assistant8", "user9", "assistant9"]
    assert len(chat) == 21


@pytest.mark.parametrize(
    "make",
    [
        lambda: LastTurns(-1),
        lambda: FitContextWindow(100, 100),
        lambda: FitContextWindow("big"),
        lambda: FitContextWindow().fit([]),
        lambda: RollingSummary(after=5, fold=6),
    ],
)
def test_a_strategy_that_cannot_work_is_refused(make):
    with pytest.raises(InputError):
        make()


TEXTS = st.builds(lambda word, count: word * count, st.sampled_from(["word ", "蜂", "\n", "7"]), st.integers(0, 150))
CALLS = st.builds(ToolCall, id=st.sampled_from("abc"), name=st.just("look"), arguments=TEXTS)
NAMES = st.sampled_from([None, "Other"])
MESSAGES = st.one_of(
    st.builds(Message, st.sampled_from(["user", "assistant", "system"]), TEXTS, name=NAMES),
    st.builds(Message, st.just("assistant"), TEXTS, tool_calls=st.lists(CALLS, max_size=3), name=NAMES),
    st.builds(Message, st.just("tool"), TEXTS, tool_call_id=st.sampled_from("abc")),
)


@settings(max_examples=150)
@given(
    st.lists(MESSAGES, max_size=14),
    st.lists(TEXTS, max_size=4),
    TEXTS,
    st.integers(60, 4000),
    st.tuples(*[st.booleans()] * 3),
)
def test_any_history_under_any_budget_gives_a_valid_request_that_fits_or_a_refusal(
    messages, found, result, budget, flags
):
    keep_first, beside, loops_twice = flags

    class Notes:
        def search(self, query, *, k, user):
            return [Hit(text=text, source=f"note{n}") for n, text in enumerate(found)]

    def look():
        return result

    model = ScriptedModel([tool_call("look"), tool_call("look")], default="Fine.")
    agent = Agent(
        "m",
        client=model.client,
        conversation=Conversation(messages),
        window=FitContextWindow(budget, 50, keep_first=keep_first),
        token_counter=len,
        memory=Notes(),
        retrieval=Retrieval(beside_message=beside),
        tools=[look],
        max_loops=1 + loops_twice,
    )
    try:
        agent.run("The task")
    except ContextWindowError:
        assert budget < 1600
    for request in model.requests:
        assert_valid(request["messages"])
        calls = [call["function"] for message in request["messages"] for call in message.get("tool_calls", ())]
        size = sum(len(message["content"]) + 4 for message in request["messages"]) + len(json.dumps(request["tools"]))
        assert size + sum(len(call["name"] + call["arguments"]) for call in calls) <= budget - 50
        assert any(message["content"].endswith("The task") for message in request["messages"])
