import pytest

from memory_rag import Memory, StoreError
from memory_rag.memory import backend_of
from memory_rag.store.ledger import schema
from tests.compatibility.released import restore

RELEASED = list(schema.MIGRATIONS)
ADD_TABLE = "CREATE TABLE colours (name TEXT); INSERT INTO colours VALUES ('red')"
USE_TABLE = "INSERT INTO colours VALUES ('blue')"


@pytest.fixture
def release(place, monkeypatch):
    """Opens today's store as a later release would, which has more migrations."""
    with Memory(place, embedder=None) as memory:
        memory.add("Returns close on 3 May.", source="notice")

    def opened(*migrations):
        monkeypatch.setattr(schema, "MIGRATIONS", [*RELEASED, *migrations])
        return Memory(place)

    return opened


def colours(memory):
    with backend_of(memory).store.ledger.read() as tx:
        return sorted(name for (name,) in tx.rows("SELECT name FROM colours"))


def test_migrations_run_in_order_and_once_each(release):
    for migrations in ([ADD_TABLE], [ADD_TABLE, USE_TABLE], [ADD_TABLE, USE_TABLE]):
        with release(*migrations) as memory:
            assert len(colours(memory)) == len(migrations)
            assert memory.search("returns")[0].source == "notice"


def test_a_failed_upgrade_is_undone_whole(release):
    with pytest.raises(StoreError):
        release(ADD_TABLE, f"{USE_TABLE}; INSERT INTO nowhere VALUES (1)")
    with release() as memory:
        assert memory.sources() == ["notice"]
    with release(ADD_TABLE) as memory:
        assert colours(memory) == ["red"]


def test_a_store_from_a_newer_release_is_refused_untouched(release, tmp_path):
    release(ADD_TABLE).close()

    def files():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    before = files()
    with pytest.raises(StoreError, match=r"newer release.*untouched.*Upgrade"):
        release()
    assert files() == before
    with release(ADD_TABLE) as memory:
        assert (memory.sources(), colours(memory)) == (["notice"], ["red"])


def test_an_open_memory_stops_writing_once_another_process_has_upgraded_the_store(release, monkeypatch):
    with release() as old:
        release(ADD_TABLE).close()
        monkeypatch.setattr(schema, "MIGRATIONS", RELEASED)
        with pytest.raises(StoreError, match="newer release"):
            old.add("More.", source="more")


def test_what_format_1_kept_out_of_recall_stays_out(place):
    restore(  # As forgetting its fact left a turn.
        1,
        place,
        "DELETE FROM vectors WHERE passage_id IN (SELECT id FROM passages WHERE text = 'I keep bees.')",
        "DELETE FROM passages WHERE text = 'I keep bees.'",
    )
    with Memory(place, embedder=None) as memory:
        sent = memory.conversation("support", user="dana").to_openai()
        assert [message["content"] for message in sent] == ["When does the shop close?", "At 17 [1]."]
        memory.conversation("quiet").clear()
        memory.conversation("quiet").add("user", "Apricots.")
        assert memory.search("apricots") == []
