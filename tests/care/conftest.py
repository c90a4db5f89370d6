import pytest

from memory_rag import Agent, Media, Memory, Message, Origin, ToolCall
from memory_rag.testing import ScriptedModel
from tests.embedders import Counting


@pytest.fixture
def embedder():
    return Counting()


@pytest.fixture
def full(place, embedder, folder):
    """A store with one of everything."""
    (folder / "hours.md").write_text("# Hours\n\nThe shop closes at 17.\n\n# Größe\n\n茶壶 holds 1 litre.")
    (folder / "parts.csv").write_text("Part,Price\nLid,12\nFilter,4\n")
    (folder / "photo.png").write_bytes(b"\x89PNG")
    with Memory(place, embedder=embedder) as memory:
        memory.ingest(folder, metadata={"team": "ops"})
        memory.add("Omar's gate code is 5521.", source="gate", user="omar", time="2024-01-02")
        chat = memory.conversation("support", user="dana")
        said = chat.add("user", ["I keep bees.", Media(media_type="image/png", data=b"\x89PNG")], name="Dana")
        chat.extend([Message("assistant", tool_calls=[ToolCall(id="c1", name="hives", arguments="{}")])])
        chat.add("tool", "3", tool_call_id="c1")
        model = ScriptedModel("At 17 [1].", "Dana keeps bees.")
        agent = Agent("any", client=model.client, memory=memory, conversation=chat)
        assert agent.run("When does the shop close?").citations
        agent.summarise()
        memory.conversation("quiet", remember_exchange=False).add("user", "Off the record.")
        origin = Origin(session="support", message=said.id)
        memory.remember("Dana keeps bees.", user="dana", topics=["hobby"], origin=origin)
        memory.remember("Dana lives in Lyon.", user="dana", key="home", time="2020-01-01")
        memory.remember("Dana lives in Porto.", user="dana", key="home", time="2024-01-01")
        yield memory
