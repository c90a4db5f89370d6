import subprocess
import sys
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memory_rag import InputError, Memory
from tests.embedders import Counting

NOTES = {
    "refund": "Customers can get their money back within thirty days of delivery.",
    "error": "ERR_CONN_42 appears when the base loses its link.",
    "other-error": "ERR_CONN_43 appears when the connection error count passes 42.",
    "chinese": "本店每天晚上九点关门，周末提前一小时。",
    "japanese": "東京の倉庫は月曜日に休みます。",
    "thai": "ร้านกาแฟเปิดทุกวันตั้งแต่เจ็ดโมงเช้า",
    "hindi": "हमारा कार्यालय दिल्ली में है।",
    "french": "La crème brûlée est servie à Besançon.",
    "code": "Call parseInvoiceTotal before saving.",
    "stop": "To be or not to be.",
}


@pytest.fixture(scope="module")
def notes():
    with Memory() as memory:
        for source, text in NOTES.items():
            memory.add(text, source=source)
        yield memory


@pytest.fixture
def plain(place):
    with Memory(place, embedder=None) as memory:
        yield memory


def sources(hits):
    return [hit.source for hit in hits]


def test_a_paraphrase_is_found_by_meaning(notes):
    assert notes.search("refund policy", mode="keyword") == []
    assert notes.search("refund policy", mode="vector")[0].source == "refund"
    assert notes.search("refund policy")[0].source == "refund"


@pytest.mark.parametrize("mode", ["hybrid", "keyword"])
@pytest.mark.parametrize(
    ("query", "source"),
    [
        ("ERR_CONN_42", "error"),
        ("what does err-conn-42 mean?", "error"),
        ("几点关门", "chinese"),
        ("倉庫の休み", "japanese"),
        ("ร้านกาแฟ", "thai"),
        ("दिल्ली", "hindi"),
        ("creme brulee", "french"),
        ("BESANÇON", "french"),
        ("invoice total", "code"),
        ("to be or not to be", "stop"),
    ],
)
def test_codes_accents_and_other_scripts_are_found(notes, query, source, mode):
    assert notes.search(query, mode=mode)[0].source == source
    assert notes.context(query, mode=mode).hits[0].source == source


@settings(max_examples=60)
@given(
    st.text(st.characters(exclude_categories=())) | st.sampled_from(['"', "a AND (", "text:*", "\0", "'; --", "$in"])
)
def test_any_text_is_a_valid_query(notes, query):
    hits = notes.search(query, k=3)
    assert len(hits) <= 3
    assert [hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True)


def test_an_open_store_finds_what_another_process_adds(memory, place):
    memory.add("The lobby is on the ground floor.", source="lobby")
    assert sources(memory.search("gate code")) == ["lobby"]
    code = "import sys, memory_rag; memory_rag.Memory(sys.argv[1]).add('gate code 5521', source='gate')"
    subprocess.run([sys.executable, "-c", code, place], check=True)
    for mode in ("hybrid", "vector", "keyword"):
        assert memory.search("gate code", mode=mode)[0].text == "gate code 5521"


def test_shared_local_and_users_data_have_their_readers(plain):
    plain.add("Owl shared.", source="shared")
    plain.add("Owl of Dana.", source="hers", user="dana")
    plain.conversation("local").add("user", "Owl said locally.")
    plain.remember("Owl fact.", key="local-fact")
    assert set(sources(plain.search("owl"))) == {"shared", "local", "local-fact"}
    assert set(sources(plain.search("owl", user="dana"))) == {"shared", "hers"}
    assert sources(plain.search("owl", user="Dana")) == ["shared"]
    with pytest.raises(InputError, match="user"):
        plain.search("owl", user="")


def test_another_users_words_do_not_change_my_ranking(plain):
    for n, text in enumerate(["The falcon nests here.", "The harbour is calm.", "The harbour is busy."]):
        plain.add(text, source=f"n{n}", user="dana")
    before = plain.search("falcon harbour", user="dana")
    plain.add("".join(f"# {n}\n\nfalcon\n\n" for n in range(300)), source="birds", user="eli")
    assert plain.search("falcon harbour", user="dana") == before


def test_filters_by_metadata_kind_and_time(plain):
    plain.add("Owl one.", source="a", metadata={"team": "ops", "year": 2023}, time="2023-05-01")
    plain.add("Owl two.", source="b", metadata={"team": "dev", "tags": ["x", "y"]}, time="2023-06-01")
    plain.remember("Owl three.", key="c", time="2023-07-01")

    def found(**filters):
        return sorted(sources(plain.search("owl", **filters)))

    assert found(where={"team": "ops"}) == found(where={"year": 2023}) == ["a"]
    assert found(where={"team": ["ops", "dev"]}) == found(kinds=["document"]) == ["a", "b"]
    assert found(where={"tags": "y"}) == ["b"]
    assert found(where={"year": "2023"}) == found(where={"team": "ops", "tags": "x"}) == []
    assert found(since=datetime(2023, 6, 1, tzinfo=UTC), until="2023-07-01") == ["b"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"k": 0}, "k must"),
        ({"mode": "fuzzy"}, "mode must"),
        ({"kinds": ["page"]}, "kinds"),
        ({"where": {"$and": []}}, "reserved"),
        ({"where": {"team": {"$like": "a"}}}, "operators"),
        ({"since": "last week"}, "since must"),
        ({"mode": "vector"}, "no embedder"),
    ],
)
def test_a_bad_option_is_named(plain, options, cause):
    with pytest.raises(InputError, match=cause):
        plain.search("owl", **options)


def test_a_narrow_filter_finds_its_passages_in_a_store_that_chroma_serves(place, monkeypatch):
    monkeypatch.setattr("memory_rag.retrieval.nearest.SMALL", 0)
    with Memory(place, embedder=Counting()) as memory:
        memory.add("".join(f"# h{n}\n\nowl w{n}\n\n" for n in range(2_300)), source="many", metadata={"team": "dev"})
        memory.add("Nothing alike.", source="one", metadata={"team": "ops"})
        assert sources(memory.search("owl", where={"team": "ops"}, mode="vector")) == ["one"]
        assert sources(memory.search("nothing alike", where={"team": "dev"}, mode="vector")) == ["many"] * 5
        assert memory.search("nothing alike", mode="vector")[0].source == "one"
        assert len(memory.search("owl", k=300)) == 300


def test_the_reranker_is_blended_in(notes):
    question = "How long do I have to ask for a refund?"
    assert notes.search(question, rerank=True)[0].source == "refund"
    assert notes.why(question, "thirty days", rerank=True).signals["reranker"] > 0


def test_the_reranker_reads_a_message_after_the_one_that_it_answers(memory):
    for session, asked in [("music", "How long have you played the cello?"), ("home", "How long have you had a cat?")]:
        memory.conversation(session).add("assistant", asked)
        memory.conversation(session).add("user", f"For six years, at {session}.")
    fitting, other = (
        memory.why("How long has she played the cello?", f"six years, at {session}", rerank=True).signals["reranker"]
        for session in ("music", "home")
    )
    assert fitting > other + 0.5
