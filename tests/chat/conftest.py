import itertools

import pytest

from memory_rag import Conversation, Memory


@pytest.fixture(params=["ram", "durable"])
def new_chat(request):
    """Makes conversations of one kind, so that one suite covers both."""
    if request.param == "ram":
        yield Conversation
        return
    numbers = itertools.count()
    with Memory(request.getfixturevalue("place"), embedder=None) as memory:
        yield lambda **options: memory.conversation(f"session-{next(numbers)}", user="dana", **options)


@pytest.fixture
def chat(new_chat):
    return new_chat()
