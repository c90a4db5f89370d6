import pytest

from memory_rag import Memory
from tests.compatibility.sample import fill
from tests.embedders import Counting


@pytest.fixture
def embedder():
    return Counting()


@pytest.fixture
def full(place, embedder, folder):
    """A store with one of everything."""
    with Memory(place, embedder=embedder) as memory:
        fill(memory, folder)
        yield memory
