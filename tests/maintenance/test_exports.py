import json
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memory_rag import InputError, Memory
from tests.embedders import Counting


@pytest.fixture
def export(full, tmp_path):
    full.export(tmp_path / "all.jsonl")
    return tmp_path / "all.jsonl"


@pytest.fixture
def empty(new_place, embedder):
    with Memory(new_place(), embedder=embedder) as memory:
        yield memory


def test_a_round_trip_is_exact_and_embeds_no_passage(full, export, empty, embedder, folder, tmp_path):
    embedder.texts.clear()
    counts = empty.import_(export)
    assert (counts.documents, counts.sessions, counts.summaries, counts.facts) == (3, 2, 1, 3)
    stored = {hit.text for hit in empty.search("bees shop Lyon", user="dana", k=50)}
    assert len(stored) > 5
    assert stored.isdisjoint(embedder.texts)  # Only single sentences are, for the profile.
    empty.export(tmp_path / "again.jsonl")
    assert (tmp_path / "again.jsonl").read_text() == export.read_text()
    assert empty.conversation("support", user="dana").dump() == full.conversation("support", user="dana").dump()
    assert empty.facts(user="dana", history=True) == full.facts(user="dana", history=True)
    for query in ("bees", "shop closes", "茶壶", "Lyon", "record"):
        assert {h.text for h in empty.search(query, user="dana")} == {h.text for h in full.search(query, user="dana")}
    assert len(empty.ingest(folder).unchanged) == 2


def test_importing_twice_adds_nothing(export, empty, full):
    empty.import_(export)
    assert not empty.import_(export)
    assert not full.import_(export)
    assert empty.status() == full.status()


def test_what_was_derived_is_still_known_after_an_import(export, empty):
    empty.import_(export)
    assert any("At 17" in hit.text for hit in empty.search("17", user="dana", kinds=["message"]))
    empty.forget(source="docs/hours.md")
    assert not any("At 17" in hit.text for hit in empty.search("17", user="dana"))
    assert empty.forget(user="dana", session="support").facts == 1


def test_one_users_export_holds_nobody_elses_data(full, empty, tmp_path):
    full.export(tmp_path / "omar.jsonl", user="omar")
    text = (tmp_path / "omar.jsonl").read_text().lower()
    assert [word for word in ("dana", "shop", "off the record", "5521") if word in text] == ["5521"]
    empty.import_(tmp_path / "omar.jsonl")
    assert (empty.sources(), empty.sources(user="omar")) == ([], ["gate"])


def test_an_import_overwrites_nothing_and_the_later_fact_stays_current(export, empty):
    empty.add("The code has changed.", source="gate", user="omar")
    empty.remember("Dana lives in Oslo.", user="dana", key="home", time="2022-01-01")
    empty.import_(export)
    assert empty.read("gate", user="omar") == "The code has changed."
    assert [fact.text for fact in empty.facts(user="dana") if fact.key] == ["Dana lives in Porto."]
    assert empty.search("Oslo", user="dana", mode="keyword") == []


def test_a_store_with_another_embedder_embeds_the_text_again(export, new_place):
    with Memory(new_place(), embedder=Counting("other", 32)) as memory:
        memory.import_(export)
        assert memory.status().waiting == 0
        assert memory.search("gate code", user="omar", mode="vector")[0].source == "gate"


def test_an_export_is_one_moment_of_a_store_in_use(full, new_place, tmp_path):
    stop = threading.Event()

    def write_pairs():
        while not stop.is_set():
            full.conversation("busy").extend([{"role": "user", "content": "ping"}, {"role": "user", "content": "pong"}])

    writer = threading.Thread(target=write_pairs)
    writer.start()
    try:
        counts = [full.export(tmp_path / f"{number}.jsonl") for number in range(20)]
    finally:
        stop.set()
        writer.join()
    assert len({count.messages % 2 for count in counts}) == 1
    with Memory(new_place(), embedder=None) as other:
        assert other.import_(tmp_path / "19.jsonl") == counts[-1]


@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (lambda lines: lines[:-1], "cut short"),
        (lambda lines: [*lines[:-2], lines[-1]], "added or removed"),
        (lambda lines: [*lines[:-2], "{", lines[-1]], "Line .* is damaged"),
        (lambda lines: [lines[0].replace('"version":3', '"version":99'), *lines[1:]], "newer release"),
        (lambda lines: lines[1:], "not an export of memory-rag"),
    ],
)
def test_a_bad_export_is_refused_and_changes_nothing(export, empty, harm, cause):
    before = empty.status()
    export.write_text("\n".join(harm(export.read_text().splitlines())))
    with pytest.raises(InputError, match=cause):
        empty.import_(export)
    assert empty.status() == before


def test_an_export_that_passed_through_windows_is_read(export, empty, full):
    export.write_bytes(b"\xef\xbb\xbf" + export.read_bytes().replace(b"\n", b"\r\n"))
    empty.import_(export)
    assert empty.status() == full.status()


def _places(value, path=()):
    yield path
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield from _places(value[key], (*path, key))


def test_any_changed_value_is_refused_or_gives_a_store_that_works(export, folder, tmp_path):
    original = export.read_text()
    places = [path for path in _places([json.loads(line) for line in original.splitlines()]) if len(path) > 1]
    plain = st.sampled_from(
        [None, True, -1, 0, 1, 2**63, 1.5, "", "x", "\0", "\ud800", "user:", "summary", "0001-01-01"]
    )
    values = plain | st.lists(plain, max_size=2) | st.dictionaries(st.sampled_from(["a", "$b", "\0"]), plain)

    @settings(max_examples=300)
    @given(st.sampled_from(places), values)
    def check(path, value):
        holder = lines = [json.loads(line) for line in original.splitlines()]
        for key in path[:-1]:
            holder = holder[key]
        holder[path[-1]] = value
        export.write_text("".join(json.dumps(line) + "\n" for line in lines))
        with Memory(embedder=None) as memory:
            try:
                memory.import_(export)
            except InputError:
                assert memory.status().passages == 0
                return
            memory.context("bees shop lid Porto", user="dana").text.encode()
            memory.facts(user="dana", history=True)
            for name in memory.conversations(user="dana"):
                memory.conversation(name, user="dana").dump()
            memory.export(tmp_path / "again.jsonl")
            assert not memory.import_(tmp_path / "again.jsonl")

    check()


def test_an_export_replaces_an_earlier_one_but_no_other_file(full, tmp_path):
    assert full.export(tmp_path / "all.jsonl") == full.export(tmp_path / "all.jsonl")
    (tmp_path / "thesis.txt").write_text("Years of work.")
    with pytest.raises(InputError, match="is not an export"):
        full.export(tmp_path / "thesis.txt")
    assert (tmp_path / "thesis.txt").read_text() == "Years of work."
