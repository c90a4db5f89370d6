import os
import uuid

import pytest
from hypothesis import HealthCheck, settings

from memory_rag import Memory
from memory_rag.text.tokens import count_tokens
from tests.compatibility.sample import fill
from tests.embedders import Counting

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--ledger", choices=("sqlite", "postgres"), default="sqlite", help="what the `place` fixture is")


@pytest.fixture(autouse=True, scope="session")
def _vocabulary_looked_for():
    """Offline, the first count of tokens logs a warning, which would turn up in the output of any one test."""
    count_tokens("first")


@pytest.fixture(autouse=True)
def _clean_environment(monkeypatch):
    for name in ("MEMORY_RAG_STORE", "MEMORY_RAG_CHROMA", "MEMORY_RAG_MODEL", "OPENAI_BASE_URL", "OPENAI_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    for name in ("MEMORY_RAG_EMBEDDER_URL", "CLAUDE_PROJECT_DIR", "CLAUDE_CONFIG_DIR"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def new_database(tmp_path, monkeypatch):
    """Makes empty databases on the server that MEMORY_RAG_TEST_POSTGRES names, and gives their URLs."""
    server = os.environ.get("MEMORY_RAG_TEST_POSTGRES")
    if not server:
        pytest.skip("MEMORY_RAG_TEST_POSTGRES names no PostgreSQL server")
    import psycopg
    from huggingface_hub.constants import HF_HOME

    monkeypatch.setenv("HF_HOME", HF_HOME)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    names = []

    def make():
        names.append(f"test_{uuid.uuid4().hex}")
        admin.execute(f"CREATE DATABASE {names[-1]}")
        return f"{server.rpartition('/')[0]}/{names[-1]}"

    with psycopg.connect(server, autocommit=True) as admin:
        yield make
        for name in names:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def chroma_url():
    return os.environ.get("MEMORY_RAG_TEST_CHROMA") or pytest.skip("MEMORY_RAG_TEST_CHROMA names no Chroma server")


@pytest.fixture
def new_place(request, tmp_path):
    """Makes places for stores: folders, or databases under --ledger=postgres."""
    if request.config.getoption("--ledger") == "postgres":
        return request.getfixturevalue("new_database")
    return lambda: str(tmp_path / f"store-{uuid.uuid4().hex[:6]}")


@pytest.fixture
def place(new_place):
    return new_place()


@pytest.fixture
def memory(place):
    with Memory(place) as opened:
        yield opened


@pytest.fixture
def folder(tmp_path):
    path = tmp_path / "docs"
    path.mkdir()
    return path


@pytest.fixture
def notes(place):
    """A store that needs no embedder."""
    with Memory(place, embedder=None) as memory:
        yield memory


@pytest.fixture
def embedder():
    return Counting()


@pytest.fixture
def full(place, embedder, folder):
    """A store with one of everything."""
    with Memory(place, embedder=embedder) as memory:
        fill(memory, folder)
        yield memory


def pytest_collection_modifyitems(config, items):
    """A second run on PostgreSQL leaves out the tests that it would not change."""
    if config.getoption("--ledger") == "postgres":
        items[:] = [item for item in items if "new_place" in item.fixturenames]
