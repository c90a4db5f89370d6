from memory_rag import Agent, Conversation, FitContextWindow
from memory_rag.testing import ScriptedModel, tool_call


def seen(request):
    return [(message["role"], message["content"]) for message in request["messages"][1:]]


def test_in_a_shared_conversation_others_speak_as_named_input_without_their_tools():
    def look():
        return "private"

    chat, model = Conversation(), ScriptedModel(tool_call("look"), "A draft.", "Too short.", "A longer draft.")
    writer = Agent("m", client=model.client, conversation=chat, name="Writer", tools=[look])
    critic = Agent("m", client=model.client, conversation=chat, name="Critic")
    writer.run("Write.")
    critic.run()
    writer.run()
    assert seen(model.requests[2]) == [("user", "Write."), ("user", "Writer: A draft.")]
    assert seen(model.requests[3])[-3:] == [
        ("tool", "private"),
        ("assistant", "A draft."),
        ("user", "Critic: Too short."),
    ]


def test_a_long_debate_in_one_turn_keeps_its_task_and_its_newest_words():
    chat, model = Conversation(), ScriptedModel(*(f"point{n} " + "word " * 30 for n in range(20)))
    agents = [
        Agent("m", client=model.client, conversation=chat, name=name, window=FitContextWindow(300)) for name in "AB"
    ]
    chat.add("user", "Debate.")
    for number in range(20):
        assert agents[number % 2].run().tokens.total <= 225
    assert seen(model.requests[-1])[0] == ("user", "Debate.")
    assert seen(model.requests[-1])[-1][1].startswith("A: point18")


def test_a_passed_message_is_input_and_is_never_the_users_word(notes):
    model = ScriptedModel("I live in Lyon.", "Checked.", "Passed on.", "Checked again.")
    checker = Agent("m", client=model.client, memory=notes, session="s", extract_facts=True)
    checker.run(Agent("m", client=model.client, name="Writer").run("Invent.").message)
    checker.run(Agent("m", client=model.client).run("Again.").message)
    assert seen(model.requests[3]) == [
        ("user", "Writer: I live in Lyon."),
        ("assistant", "Checked."),
        ("user", "another agent: Passed on."),
    ]
    assert (notes.facts(), len(model.requests)) == ([], 4)
    assert len({message.turn for message in checker.conversation}) == 2
