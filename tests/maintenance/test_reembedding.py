import pytest

from memory_rag import EmbedderError, Memory
from memory_rag.people import scoring
from tests.embedders import Counting


class Tiring(Counting):
    """Fails after its first batch, and lets the test look at the store meanwhile."""

    def __init__(self, meanwhile):
        super().__init__("new", 32)
        self._meanwhile = meanwhile

    def embed_documents(self, texts):
        if self.texts:
            self._meanwhile()
            raise RuntimeError("out of order")
        return super().embed_documents(texts)


def test_a_conversion_leaves_the_store_searchable_and_resumes(full, place):
    full.conversation("long").extend({"role": "user", "content": f"Crate number{n} is full."} for n in range(600))
    found, resumed = [], Counting("new", 32)
    tiring = Tiring(lambda: found.append(full.search("number17", mode="vector")[0].text))
    with pytest.raises(EmbedderError, match="out of order"):
        full.reembed(tiring)
    assert (found, full.status().embedder) == (["Crate number17 is full."], "counting")

    full.add("Written in between.", source="late")
    embedded, examples = full.reembed(resumed), set(scoring.examples()[0])
    assert embedded == sum(text not in examples for text in resumed.texts) > 600
    assert tiring.texts
    assert not set(tiring.texts) & set(resumed.texts)
    with Memory(place, embedder=Counting("new", 32)) as memory:
        assert memory.search("written in between", mode="vector")[0].source == "late"
        assert (memory.status().waiting, memory.doctor().problems) == (0, [])
    with pytest.raises(EmbedderError, match="built with new, not counting"):
        Memory(place, embedder=Counting())


def test_a_store_goes_to_keywords_and_back(full, embedder):
    full.reembed(None)
    assert full.status().embedder is None
    assert full.search("gate", user="omar")[0].source == "gate"
    assert full.reembed(embedder) > 0
    assert full.search("gate code", user="omar", mode="vector")[0].source == "gate"


def test_a_model_that_does_not_load_changes_nothing(full):
    before, broken = full.status(), Counting("new")
    broken.embed_query = lambda text: 1 / 0
    with pytest.raises(EmbedderError):
        full.reembed(broken)
    assert full.status() == before
