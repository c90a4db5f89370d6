import asyncio

import pytest
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.store.memory import InMemoryStore

from memory_rag import InputError, Memory
from memory_rag.integrations.langgraph import MemoryStore

ITEMS = [
    (
        ("notes", "dana"),
        "food",
        {"text": "Dana is allergic to peanuts.", "rank": 2, "tags": ["a"], "about": {"kind": "x"}},
    ),
    (("notes", "dana"), "a/b c?*", {"text": "She keeps bees.\n\0", "rank": 5}),
    (("notes", "dana", "work"), "k" * 900, {"rank": 7}),
    (("notes", "danaë/2"), "food", {"text": "Loves peanuts.", "rank": 1}),
    (("shared",), "", {"rank": 0}),
]


@pytest.fixture(params=[None, "dana"])
def store(memory, request):
    filled = MemoryStore(memory=memory, user=request.param)
    for item in ITEMS:
        filled.put(*item)
    return filled


def plain(items):
    return [(item.namespace, item.key, item.value) for item in items]


def test_it_answers_as_langgraphs_own_store_does(store):
    reference = InMemoryStore()
    for item in ITEMS:
        reference.put(*item)
    filters = [
        None,
        {"rank": 2},
        {"rank": {"$gte": 2, "$lt": 7}},
        {"rank": {"$ne": 2}},
        {"about": {"kind": "x"}},
        {"tags": ["a"]},
    ]
    for prefix in [(), ("notes",), ("notes", "dana"), ("notes", "dan"), ("other",)]:
        for options in [*({"filter": one} for one in filters), {"limit": 2, "offset": 1}]:
            assert plain(store.search(prefix, **options)) == plain(reference.search(prefix, **options))
    for options in [{}, {"prefix": ("notes", "*")}, {"suffix": ("work",)}, {"max_depth": 1}, {"limit": 1, "offset": 1}]:
        assert store.list_namespaces(**options) == reference.list_namespaces(**options)
    assert plain(store.get(*item[:2]) for item in ITEMS) == ITEMS


def test_a_search_by_meaning_stays_within_its_namespace(store, memory):
    found = store.search(("notes", "dana"), query="Any food intolerance?")
    assert (found[0].key, len(found), found[0].score > found[1].score) == ("food", 3, True)
    assert store.search(("notes",), query="peanuts", filter={"rank": 1})[0].namespace == ("notes", "danaë/2")
    assert memory.search("peanuts") == memory.search("peanuts", user="omar") == []


def test_items_are_replaced_deleted_and_kept_out_of_the_index(store):
    async def run():
        before = await store.aget(("notes", "dana"), "food")
        await store.aput(("notes", "dana"), "food", {"text": "Likes figs.", "note": "walnuts"}, index=["text"])
        await store.aput(("notes", "dana"), "secret", {"text": "figs"}, index=False)
        await store.adelete(("notes", "dana"), "a/b c?*")
        await store.adelete(("notes", "dana"), "")
        return before, await store.asearch(("notes", "dana"), query="figs")

    before, found = asyncio.run(run())
    assert [(item.key[:6], item.score is None) for item in found] == [
        ("food", False),
        ("kkkkkk", True),
        ("secret", True),
    ]
    assert found[0].created_at == before.created_at < found[0].updated_at
    with pytest.raises(InputError, match="JSON"):
        store.put(("notes",), "set", {"value": {1}})


def test_a_graph_uses_it_and_it_is_exported_and_forgotten(notes, tmp_path):
    def node(state, *, store):
        store.put(("said",), "last", {"text": state["messages"][-1].content})
        store.put(("said",), "count", {"n": 1})

    graph = StateGraph(MessagesState).add_node(node).add_edge(START, "node")
    graph.compile(store=MemoryStore(notes, user="dana")).invoke({"messages": "I keep bees."})
    notes.export(tmp_path / "export.jsonl")
    with Memory(embedder=None) as copy:
        copy.import_(tmp_path / "export.jsonl")
        assert [item.value for item in MemoryStore(copy, user="dana").search(())] == [
            {"text": "I keep bees."},
            {"n": 1},
        ]
    assert MemoryStore(notes, user="omar").search(()) == MemoryStore(notes).search(()) == []
    notes.forget(user="dana")
    assert MemoryStore(notes, user="dana").search(()) == []
