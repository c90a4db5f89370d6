import pytest
from langchain_tests.integration_tests import RetrieversIntegrationTests
from pydantic import ValidationError

from memory_rag.integrations.langchain import MemoryRetriever


class TestConformance(RetrieversIntegrationTests):
    @pytest.fixture(autouse=True)
    def _kettles(self, memory):
        self.memory = memory
        for number in range(5):
            memory.add(f"Kettle {number} holds {number} litres.", source=f"kettle-{number}")

    @property
    def retriever_constructor(self):
        return MemoryRetriever

    @property
    def retriever_constructor_params(self):
        return {"memory": self.memory, "k": 2}

    @property
    def retriever_query_example(self):
        return "kettle"

    @pytest.fixture
    def retriever(self, _kettles):
        return MemoryRetriever(memory=self.memory, k=2)


def test_it_reads_as_its_user_and_says_where_a_passage_is_from(notes):
    notes.add("# Gate\n\nThe gate code is 5521.", source="gate.md", user="dana", metadata={"team": "ops"})
    (found,) = MemoryRetriever(memory=notes, user="dana", where={"team": "ops"}).invoke("gate code")
    assert {"source": "gate.md", "heading": "Gate", "team": "ops"}.items() <= found.metadata.items()
    assert MemoryRetriever(memory=notes, user="omar").invoke("gate code") == []
    with pytest.raises(ValidationError, match="usr"):
        MemoryRetriever(memory=notes, usr="dana")
