import gzip
import json
from datetime import UTC, datetime

import pytest

from memory_rag import InputError
from memory_rag.evaluate import load

LOCOMO = {
    "sample_id": "conv-1",
    "conversation": {
        "speaker_a": "Ana",
        "speaker_b": "Ben",
        "session_10_date_time": "9:05 am on 2 June, 2023",
        "session_10": [{"speaker": "Ben", "dia_id": "D10:1", "text": "Look!", "blip_caption": "a red kayak"}],
        "session_2_date_time": "1:56 pm on 8 May, 2023",
        "session_2": [
            {"speaker": "Ana", "dia_id": "D2:1", "text": "I adopted a tortoise."},
            {"speaker": "Ben", "dia_id": "D2:2", "text": "Lovely."},
        ],
        "session_11_date_time": "9:05 am on 3 June, 2023",
    },
    "qa": [
        {"question": "What colour is the kayak?", "answer": "red", "evidence": ["D10:1", "D9:9"], "category": 4},
        {"question": "Which tortoise?", "answer": 2023, "evidence": ["D2:1; D10:1"], "category": 1},
        {"question": "Whose hamster?", "adversarial_answer": "Ana's", "evidence": ["D2:1"], "category": 5},
        {"question": "Why?", "answer": "x", "evidence": ["D"], "category": 3},
    ],
}


def haystack(key, question):
    return {
        "question_id": key,
        "question_type": "temporal-reasoning",
        "question": question,
        "question_date": "2023/05/30 (Tue) 10:18",
        "answer": "tea",
        "answer_session_ids": ["answer_1", "answer_2"],
        "haystack_session_ids": ["answer_1", "filler", "answer_2"],
        "haystack_dates": ["2023/05/29 (Mon) 07:47", "2023/03/01 (Wed) 07:47", "2023/05/29 (Mon) 09:00"],
        "haystack_sessions": [
            [{"role": "user", "content": "I bought tea.", "has_answer": True}, {"role": "assistant", "content": ""}],
            [{"role": "user", "content": "I bought tea. \ud83d"}],
            [{"role": "user", "content": "I bought cups.", "has_answer": True}],
        ],
    }


@pytest.fixture
def beir(write):
    corpus = [
        {"_id": "a", "title": "Otters", "text": "They eat clams."},
        {"_id": 7, "title": "", "text": "Herons eat fish."},
        {"_id": "blank", "title": "", "text": " "},
    ]
    write("birds/corpus.jsonl", corpus)
    write("birds/queries.jsonl", [{"_id": 1, "text": "otters"}, {"_id": "2", "text": "herons"}])
    write("birds/qrels/train.tsv", "query-id\tcorpus-id\tscore\n2\t7\t1\n1\ta\t0\n")
    return write("birds/qrels/test.tsv", "query-id\tcorpus-id\tscore\n1\ta\t2\n1\t7\t0\n").parents[1]


def test_beir_asks_only_the_judged_queries_of_a_split(beir, by_keyword):
    assert load(beir).documents == {"a": "Otters\n\nThey eat clams.", "7": "Herons eat fish."}
    assert by_keyword(load(beir)).scores("ndcg@10") == {"1": 1}
    assert by_keyword(load(beir, split="train")).scores("ndcg@10") == {"2": 1}
    with pytest.raises(InputError, match=r"no qrels/dev.tsv.*test, train"):
        load(beir, split="dev")


@pytest.mark.parametrize(
    "text", ["1\ta\t2", "1 0 a 2\r\n", '\ufeffJudgements\n\n"query-id";"corpus-id";"score"\n"1";"a";"2,0"\n']
)
def test_judgements_may_lack_a_header_or_come_from_trec_or_a_spreadsheet(beir, write, text):
    before = load(beir).questions
    write("birds/qrels/test.tsv", text)
    assert load(beir).questions == before


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("qrels/test.tsv", "1\ta\t1\n1\t7\thigh\n", "line 2: expected"),
        ("qrels/test.tsv", "9\ta\t1\n", "query '9'"),
        ("qrels/test.tsv", "", "no question"),
        ("corpus.jsonl", '{"_id": "a", "text": "x"}\n{"_id": "b"}', "line 2: text: Field required"),
        ("corpus.jsonl", '{"_id": "a", "text": "x"}\n{"_id": "a", "text": "y"}', "line 2: the id 'a'"),
        ("corpus.jsonl", '{"_id": "a", "text": "x"}\n{"_id": "b", "te', "line 2, column.*not JSON"),
        ("corpus.jsonl", gzip.compress(b"{}" * 50)[:-9], "damaged gzip"),
        ("corpus.jsonl", "[" * 100_000, "nested too deeply"),
    ],
    ids=range(8),
)
def test_a_fault_in_a_beir_folder_is_named_with_its_line(beir, write, name, content, message):
    write(f"birds/{name}", content)
    with pytest.raises(InputError, match=message):
        load(beir)


def test_locomo_keeps_speakers_dates_and_captions_and_scores_turns(write, by_keyword):
    dataset = load(write("locomo.json", [LOCOMO]))
    said = [(m.name, m.time, m.text) for session in dataset.sessions for m in session.messages]
    assert said[0] == ("Ana", datetime(2023, 5, 8, 13, 56, tzinfo=UTC), "I adopted a tortoise.")
    assert said[2] == ("Ben", datetime(2023, 6, 2, 9, 5, tzinfo=UTC), "Look! a red kayak")

    result = by_keyword(dataset)

    assert result.scores("recall@10") == {"conv-1-1": 1, "conv-1-2": 0.5}
    assert [(one.category, one.conversation, one.ranking) for one in result.questions] == [
        ("single-hop", "conv-1", ["D10:1"]),
        ("multi-hop", "conv-1", ["D2:1"]),
    ]


def test_a_question_searches_only_its_own_conversation(write, by_keyword):
    other = json.loads(json.dumps(LOCOMO).replace("conv-1", "conv-2").replace("a red kayak", "a bicycle"))
    dataset = load(write("locomo.jsonl", [LOCOMO, other]))
    assert by_keyword(dataset).scores("recall@10")["conv-2-1"] == 0
    second = dataset.subset(lambda question: question.conversation == "conv-2", limit=1)
    assert [question.id for question in second.questions] == ["conv-2-1"]
    assert len(second.sessions) == 2


@pytest.mark.parametrize("name", ["set.json", "set.jsonl", "set.json.gz", "set.jsonl.gz"])
def test_longmemeval_is_read_in_each_form_without_its_unanswerable_questions(write, name):
    path = write(name.removesuffix(".gz"), [haystack("a", "Tea?"), haystack("b_abs", "Gin?"), haystack("c", "Cups?")])
    if name.endswith(".gz"):
        path = write(name, gzip.compress(path.read_bytes()))
    dataset = load(path)
    assert (dataset.name, [question.id for question in dataset.questions]) == ("set", ["a", "c"])


def test_longmemeval_scores_sessions_from_the_questions_date_and_stores_no_label(write, by_keyword, cache):
    cases = [haystack("a", "What was bought yesterday?"), haystack("b", "Which cups?")]
    result = by_keyword(load(write("set.json", cases)), "all@2", "any@2")
    assert (result.scores("all@2"), result.scores("any@2")) == ({"a": 1, "b": 0}, {"a": 1, "b": 1})
    stored = b"".join(path.read_bytes() for path in cache.rglob("*") if path.is_file())
    assert b"I bought tea" in stored
    assert b"answer_" not in stored
    assert b"has_answer" not in stored


@pytest.mark.parametrize(
    ("record", "message"),
    [
        (haystack("a", "Tea?") | {"haystack_dates": []}, "differ in number"),
        (haystack("a", "Tea?") | {"question_date": "05/06/23"}, "record 1: a date.*05/06/23"),
        (LOCOMO | {"qa": [{"category": 1}]}, r"record 1: qa\.0\.question"),
        (LOCOMO | {"conversation": {"session_1": [{"text": "Hi"}]}}, r"session_1: turns\.0\.speaker"),
        ({"question": "Mine?", "source": "a.md"}, "--questions FILE"),
        (7, "not in the form"),
    ],
)
def test_a_fault_in_a_published_file_is_named(write, record, message):
    with pytest.raises(InputError, match=message):
        load(write("set.json", [record]))


def test_squad_makes_a_source_of_each_paragraph_nested_or_flat(write, by_keyword):
    otters, herons = "Clams? Otters eat clams.", "Herons eat fish."
    asked = [
        {"id": "x", "question": "What do otters eat?", "answers": [{"text": "clams", "answer_start": 17}]},
        {"id": "y", "question": "Who rules?", "answers": [], "is_impossible": True},
    ]
    about_herons = {"id": "z", "question": "And herons?", "answers": [{"text": "fish", "answer_start": 11}]}
    paragraphs = [{"context": otters, "qas": asked}, {"context": herons, "qas": [about_herons]}]
    nested = load(write("a.json", {"version": "2", "data": [{"title": "T", "paragraphs": paragraphs}]}))
    rows = [
        one
        | {"context": paragraph["context"]}
        | {"answers": {key: [answer[key] for answer in one["answers"]] for key in ("text", "answer_start")}}
        for paragraph in paragraphs
        for one in paragraph["qas"]
    ]
    flat = load(write("b.jsonl", rows))

    assert (flat.questions, flat.documents) == (nested.questions, nested.documents)
    assert nested.questions[0].spans[0][0][1:3] == (18, 23), "An offset that is a little off is mended."
    result = by_keyword(nested)
    assert result.scores("recall@1") == result.scores("span_recall@2000") == {"x": 1, "z": 1}
