import asyncio

import pytest


@pytest.fixture(params=["run", "stream", "arun", "astream"])
def ask(request):
    """Runs an agent in one of the four ways, and checks that a stream ends with the text of its reply."""

    async def astream(agent, task):
        stream = agent.astream(task)
        return "".join([text async for text in stream]), stream.reply

    def ask(agent, task=None):
        if request.param == "run":
            return agent.run(task)
        if request.param == "arun":
            return asyncio.run(agent.arun(task))
        if request.param == "stream":
            stream = agent.stream(task)
            streamed, reply = "".join(stream), stream.reply
        else:
            streamed, reply = asyncio.run(astream(agent, task))
        assert streamed == reply.text or streamed.endswith("\n\n" + reply.text)
        return reply

    return ask
