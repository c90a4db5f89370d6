import asyncio

import pytest
from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.llms import ChatMessage, MockFunctionCallingLLM
from llama_index.core.memory import Memory as Buffer

from memory_rag import Retrieval
from memory_rag.integrations.llamaindex import MemoryBlock, MemoryRetriever


def buffer(memory, user, session, **options):
    return Buffer.from_defaults(session_id=session, memory_blocks=[MemoryBlock(memory=memory, user=user)], **options)


def test_the_retriever_reads_as_its_user(notes):
    notes.add("The gate code is 5521.", source="gate.md", user="dana")
    retriever = MemoryRetriever(memory=notes, user="dana", k=1)
    for (found,) in (retriever.retrieve("gate code"), asyncio.run(retriever.aretrieve("gate code"))):
        assert (found.text, found.metadata["source"], found.score > 0) == ("The gate code is 5521.", "gate.md", True)
    assert MemoryRetriever(memory=notes, user="omar").retrieve("gate code") == []
    with pytest.raises(TypeError, match="usr"):
        MemoryRetriever(notes, usr="dana")


def test_an_agents_short_chat_is_stored_once_and_recalled_for_its_user_alone(memory):
    async def chat():
        reply = ChatMessage(role="assistant", content="Noted.")
        agent = FunctionAgent(llm=MockFunctionCallingLLM(response_generator=lambda *_, **__: reply), streaming=False)
        await agent.run("My gate code is 5521.", memory=buffer(memory, "dana", "monday"))

    asyncio.run(chat())
    assert [one.text for one in memory.conversation("monday", user="dana")] == ["My gate code is 5521.", "Noted."]
    for user in ("dana", "omar"):
        sent = buffer(memory, user, "friday").get(input="What is my gate code?")
        assert ("5521" in str([one.content for one in sent])) == (user == "dana")


def test_what_overflows_the_buffer_is_stored(notes):
    held = buffer(notes, "dana", "long", token_limit=60, token_flush_size=20)
    for number in range(12):
        held.put(ChatMessage(role=("user", "assistant")[number % 2], content=f"This is line w{number}x of the chat."))
    assert notes.search("w0x", user="dana")[0].source == "long"


@pytest.mark.parametrize("selector", [{}, {"containing": "Zanzibar"}])
def test_what_is_forgotten_does_not_come_back_from_the_buffer(memory, selector):
    held = buffer(memory, "dana", "long", token_limit=300, token_flush_size=50)
    for number, text in enumerate(["My parrot is Zanzibar.", "Zanzibar is a fine name.", *["More talk. " * 9] * 16]):
        held.put(ChatMessage(role=("user", "assistant")[number % 2], content=f"{text} {number}"))
        if number == 0:
            held.get()
            assert memory.forget(user="dana", **selector).messages == 1
        elif number % 2 == 0:
            held.get()
    said = memory.conversation("long", user="dana").to_text()
    assert ("Zanzibar" in said, "talk.  2" in said) == (False, True)


def test_a_react_agents_reasoning_is_not_stored(memory):
    held = buffer(memory, "dana", "chat")
    held.put(ChatMessage(role="user", content="Look."))
    held.put(ChatMessage(role="assistant", content="Thought: a\nObservation: walrus\nThought: b\nAnswer: Seen."))
    held.get()
    assert [one.text for one in memory.conversation("chat", user="dana")] == ["Look.", "Seen."]


@pytest.mark.parametrize("selector", [{}, {"containing": "Zanzibar"}, {"session": "chat"}])
def test_a_new_block_on_the_old_buffer_stores_neither_what_was_forgotten_nor_an_answer_that_repeats_it(notes, selector):
    said = ["My parrot is Zanzibar.", "Zanzibar is a fine name.", "What is my parrot called?", "It is Zanzibar."]
    messages = [ChatMessage(role=("user", "assistant")[at % 2], content=text) for at, text in enumerate(said)]
    asyncio.run(MemoryBlock(memory=notes, user="dana", session="chat").aget(messages[:2]))
    notes.forget(user="dana", **selector)
    block = MemoryBlock(memory=notes, user="dana", session="chat")
    for count in (2, 3, 4):
        asyncio.run(block.aget(messages[:count]))
    asyncio.run(MemoryBlock(memory=notes, user="dana", session="chat").aput(messages))
    stored = notes.conversation("chat", user="dana").to_text()
    assert ("Zanzibar" in stored, said[2] in stored) == (False, True)


@pytest.mark.parametrize("earlier", [[], ["Hello."]])
def test_beside_message_keeps_passages_out_of_the_system_prompt_when_the_question_is_only_an_input(notes, earlier):
    notes.add("The gate code is 5521.", source="gate.md")
    held = Buffer.from_defaults(memory_blocks=[MemoryBlock(memory=notes, retrieval=Retrieval(beside_message=True))])
    for text in earlier:
        held.put(ChatMessage(role="user", content=text))
    (sent,) = held.get(input="What is the gate code?")
    assert (sent.role.value, "5521" in sent.content, "5521" in str(held.get_all())) == ("user", True, False)
