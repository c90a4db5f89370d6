import pytest

from memory_rag import Agent, Message, Retrieval
from memory_rag.testing import ScriptedModel


class Person:
    """Dana, who talks to an agent over a year."""

    def __init__(self, memory):
        self.memory = memory

    def talks(self, day, *turns):
        """The turns are hers and the assistant's in turn."""
        roles = ("user", "assistant")
        said = [Message(roles[at % 2], text, time=f"2025-{day}T10:{at:02}") for at, text in enumerate(turns)]
        self.memory.conversation(day, user="dana").extend(said)

    def says(self, *texts):
        for at, text in enumerate(texts):
            self.talks(f"{1 + at // 28:02}-{1 + at % 28:02}", text, "I see.")

    def sends(self, *requests):
        """The system prompt that goes with the last request. Nothing is stored."""
        model = ScriptedModel(default="OK.")
        agent = Agent("m", client=model.client, memory=self.memory, user="dana", retrieval=Retrieval(now="2025-11-20"))
        for request in requests:
            agent.run(request)
        return model.requests[-1]["messages"][0]["content"]

    def profile(self):
        return [hit.text for hit in self.memory.profile(user="dana").hits]


@pytest.fixture
def dana(memory):
    return Person(memory)
