"""Each adapter is asked two questions in one conversation, through its framework's own way of running a model."""

import asyncio
import re

import agents
import pydantic_ai
import pytest
from langchain_core.messages import AIMessage
from langchain_core.prompts import ChatPromptTemplate
from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.llms import ChatMessage, MockFunctionCallingLLM
from llama_index.core.memory import Memory as Buffer
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from memory_rag import InputError, Retrieval
from memory_rag.integrations.langchain import MemoryPrompt
from memory_rag.integrations.llamaindex import MemoryBlock
from memory_rag.integrations.openai_agents import MemorySession
from memory_rag.integrations.pydantic_ai import MemoryCapability
from memory_rag.testing import ScriptedModel

OWN = "Be brief."
QUESTIONS = ("Within how many days are refunds given?", "What does the Birch kettle cost?")


def answer_to(request):
    """Cites the passage of the document that the newest question is about."""
    source = "price" if "Birch kettle cost?" in str(request["messages"][-1]) else "returns"
    number = re.search(rf"\[(\d+)\] {source}\.md", str(request))[1]
    return f"{'It is 65 euros' if source == 'price' else 'Within 45 days'} [{number}]."


def said(model, messages):
    sent = [{"role": {"human": "user", "ai": "assistant"}.get(role, role), "content": text} for role, text in messages]
    return model.client.chat.completions.create(model="m", messages=sent).choices[0].message.content


async def langchain(model, memory, **options):
    template = ChatPromptTemplate([("system", OWN), ("placeholder", "{history}"), ("user", "{question}")])
    chain, history = template | MemoryPrompt(memory, **options), []
    for question in QUESTIONS:
        prompt = await chain.ainvoke({"history": history, "question": question})
        reply = AIMessage(said(model, [(one.type, one.text) for one in prompt.to_messages()]))
        history += [("user", question), reply]
        yield lambda: prompt.cite(reply)  # noqa: B023


async def llamaindex(model, memory, **options):
    def respond(messages, **_):
        return ChatMessage(role="assistant", content=said(model, [(one.role.value, one.content) for one in messages]))

    block = MemoryBlock(memory=memory, **options)
    agent = FunctionAgent(llm=MockFunctionCallingLLM(response_generator=respond), system_prompt=OWN, streaming=False)
    buffer = Buffer.from_defaults(session_id="chat", memory_blocks=[block])
    for question in QUESTIONS:
        response = await agent.run(question, memory=buffer)
        yield lambda: block.cite(response)  # noqa: B023


async def openai_agents(model, memory, **options):
    session = MemorySession(memory, "chat", **options)
    agent = agents.Agent("a", instructions=OWN, model=agents.OpenAIChatCompletionsModel("m", model.async_client))
    config = agents.RunConfig(tracing_disabled=True, call_model_input_filter=session.recall)
    for question in QUESTIONS:
        result = await agents.Runner.run(agent, question, session=session, run_config=config)
        yield lambda: session.cite(result.final_output)  # noqa: B023


async def pydantic(model, memory, **options):
    capability, provider = MemoryCapability(memory, **options), OpenAIProvider(openai_client=model.async_client)
    agent = pydantic_ai.Agent(OpenAIChatModel("m", provider=provider), instructions=OWN, capabilities=[capability])
    first = await agent.run(QUESTIONS[0])
    async with agent.run_stream(QUESTIONS[1], message_history=first.all_messages()) as second:
        await second.get_output()
    yield lambda: capability.cite(first)
    yield lambda: capability.cite(second)


@pytest.fixture(params=[langchain, llamaindex, openai_agents, pydantic])
def talk(request, notes):
    notes.add("Refunds are given within 30 days of delivery.", source="returns.md")
    notes.add("The Birch kettle costs 65 euros.", source="price.md", user="dana")

    async def answers(model, **options):
        return [cite() async for cite in request.param(model, notes, user="dana", **options)]

    return lambda model, **options: asyncio.run(answers(model, **options))


@pytest.mark.parametrize("beside", [False, True])
def test_citations_are_asked_for_and_resolved(talk, notes, beside):
    model = ScriptedModel(default=answer_to)
    wrong, right = talk(model, citations=True, retrieval=Retrieval(beside_message=beside))
    assert [[one.source for one in answer.citations] for answer in (wrong, right)] == [["returns.md"], ["price.md"]]
    assert (len(wrong.unsupported), right.unsupported) == (1, [])
    assert notes.check(right.citations[0], user="dana") == "intact"
    messages = model.requests[1]["messages"]
    (holder,) = [one for one in messages if "<passages>" in str(one)]
    assert "Cite by number" in str(holder)
    assert holder is messages[-1] if beside else holder["role"] == "system"
    assert messages[0]["content"] == OWN if beside else messages[0]["content"].startswith(OWN)
    assert notes.grep("<passages>", user="dana") == []


def test_by_default_no_citations_are_asked_for(talk):
    model = ScriptedModel(default="Soon.")
    with pytest.raises(InputError, match="citations=True"):
        talk(model)
    assert "Cite by number" not in str(model.requests)
