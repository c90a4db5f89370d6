import random

import numpy as np
import pytest
import pytrec_eval

from memory_rag import InputError, Memory
from memory_rag.evaluate import Config, evaluate, load
from memory_rag.testing import ScriptedModel, failure
from memory_rag.text.tokens import count_tokens

WORDS = [f"w{a}{b}" for a in "abcde" for b in "fghijk"]


@pytest.fixture
def graded(write):
    """A random BEIR folder with graded judgements and several passages to a document, and its judgements."""
    rng = random.Random(7)
    texts = {f"d{n}": ". ".join(" ".join(rng.choices(WORDS, k=7)).capitalize() for _ in range(5)) for n in range(25)}
    qrels = {f"q{n}": {d: rng.randint(0, 3) for d in rng.sample(sorted(texts), rng.randint(1, 9))} for n in range(40)}
    qrels = {key: judged for key, judged in qrels.items() if any(judged.values())}
    write("set/corpus.jsonl", [{"_id": key, "title": "", "text": text} for key, text in texts.items()])
    write("set/queries.jsonl", [{"_id": key, "text": " ".join(rng.choices(WORDS, k=4))} for key in qrels])
    rows = [f"{key}\t{name}\t{grade}\n" for key, judged in qrels.items() for name, grade in judged.items()]
    return write("set/qrels/test.tsv", "query-id\tcorpus-id\tscore\n" + "".join(rows)).parents[1], qrels


def test_rank_metrics_equal_trec_evals_on_our_run_file(graded, by_keyword, tmp_path):
    folder, qrels = graded
    theirs = {
        "ndcg@5": "ndcg_cut_5",
        "ndcg@20": "ndcg_cut_20",
        "recall@5": "recall_5",
        "recall@20": "recall_20",
        "any@5": "success_5",
        "mrr@1000": "recip_rank",
    }
    result = by_keyword(load(folder), *theirs, "all@20", "mrr@2", passage_size=50)
    result.write_trec(tmp_path / "run")
    with (tmp_path / "run").open() as run:
        measures = {"ndcg_cut.5,20", "recall.5,20", "success.5", "recip_rank"}
        standard = pytrec_eval.RelevanceEvaluator(qrels, measures).evaluate(pytrec_eval.parse_run(run))

    for ours, name in theirs.items():
        assert result.scores(ours) == pytest.approx({key: scores[name] for key, scores in standard.items()})
        assert 0 < result.mean(ours) < 1
    assert result.scores("all@20") == {key: float(one["recall_20"] == 1) for key, one in standard.items()}
    assert result.scores("mrr@2") == {k: one["recip_rank"] * (one["recip_rank"] > 0.4) for k, one in standard.items()}
    assert max(len(one.ranking) for one in result.questions) == 25


def test_sources_are_ranked_by_their_first_hit_in_a_plain_search(graded, by_keyword):
    dataset = load(graded[0]).subset(limit=5)
    result = by_keyword(dataset, "recall@3")
    with Memory(embedder=None) as memory:
        for name, text in dataset.documents.items():
            memory.add(text, source=name)
        for one in result.questions:
            assert one.ranking[:10] == list(dict.fromkeys(h.source for h in memory.search(one.question, k=50)))[:10]


def test_span_recall_is_the_share_of_characters_in_the_hits_that_fit_the_budget(folder, write, by_keyword):
    first, second = "Otters, otters and more otters eat clams.", "Some otters sleep while they float on kelp."
    (folder / "sea.txt").write_text(f"{first}\n\n{second}")
    gold = {"question": "otters", "doc": "sea.txt", "start": len(first) - 10, "end": len(first) + 2 + 8}
    one, both = count_tokens(first), count_tokens(first) + count_tokens(second)
    budgets = {one - 1: 0, one: 10 / 20, both - 1: 10 / 20, both: 18 / 20}
    names = [f"span_recall@{budget}" for budget in budgets]

    result = by_keyword(load(folder, questions=write("q.jsonl", [gold])), *names, "passage_recall@1", passage_size=50)

    assert [result.mean(name) for name in names] == list(budgets.values())
    assert result.mean("passage_recall@1") == 0.5


def test_context_metrics_describe_what_context_returns(dataset, shop, by_keyword):
    result = by_keyword(dataset, "context_tokens", "context_nonempty")
    with Memory(embedder=None) as memory:
        memory.ingest(shop)
        expected = [count_tokens(memory.context(one.text).text) for one in dataset.questions]
    assert list(result.scores("context_tokens").values()) == expected
    assert result.scores("context_nonempty") == {"q1": 1, "q2": 1, "q3": 0}


def test_intervals_are_near_the_normal_ones_and_pairing_narrows_them(graded):
    configs = [Config(embedder=None), Config(embedder=None, name="twin"), Config(embedder=None, passage_size=120)]
    first, twin, other = evaluate(load(graded[0]), configs=configs, metrics=["ndcg@10", "any@3"]).results
    for metric in ("ndcg@10", "any@3"):
        values = np.array(list(first.scores(metric).values()))
        margin = 1.96 * values.std() / len(values) ** 0.5
        mean, low, high, count = first.estimate(metric)
        assert (mean, count) == (pytest.approx(values.mean()), len(values))
        assert (mean - low, high - mean) == pytest.approx((margin, margin), rel=0.2)
        assert first.estimate(metric) == twin.estimate(metric)
        assert twin.difference(first, metric)[:3] == (0, 0, 0)
        assert other.difference(first, metric).mean == pytest.approx(other.mean(metric) - mean)


def test_a_result_can_be_split_by_category(dataset, by_keyword):
    result = by_keyword(dataset, "recall@1")
    assert result.categories == ["hours", "money", "staff"]
    assert result.subset(lambda one: one.category != "staff").mean("recall@1") == 1
    with pytest.raises(InputError, match="keep must be a function"):
        result.subset(["1", "2"])
    assert result.mean("Recall@1") == pytest.approx(2 / 3)
    with pytest.raises(InputError, match=r"ndcg@10.*metrics="):
        result.mean("ndcg@10")


def test_answers_are_scored_without_their_citation_marks(dataset, by_keyword):
    model = ScriptedModel("The 30 Days. [1]", "It opens at nine.", "Nobody knows [1].")
    result = by_keyword(dataset, model="any", client=model.client)
    assert result.scores("exact_match") == {"q1": 1, "q2": 0, "q3": 0}
    assert result.scores("f1") == {"q1": 1, "q2": pytest.approx(2 / 3), "q3": 0}
    assert result.scores("citation_hits") == {"q1": 1, "q2": 0, "q3": 0}
    assert result.questions[1].answer == "It opens at nine."
    assert all(len(request["messages"]) == 2 for request in model.requests), "No question sees an earlier one."


def test_a_citation_of_the_wrong_passage_is_no_hit(shop, write, by_keyword):
    file = write("q.csv", "question,source\nWhat closes at five on Fridays?,hours.md\n")
    model = ScriptedModel("Both [1] [2].")
    assert by_keyword(load(shop, questions=file), model="any", client=model.client).mean("citation_hits") == 0.5


def test_a_run_that_broke_off_keeps_its_answers_but_a_finished_one_does_not(dataset, by_keyword):
    model = ScriptedModel("30 days [1]", failure("Out of credit.", status=400), default="at nine")
    with pytest.raises(Exception, match="Out of credit"):
        by_keyword(dataset, model="any", client=model.client)
    resumed = by_keyword(dataset, model="any", client=model.client)
    assert [one.answer for one in resumed.questions] == ["30 days [1]", "at nine", "at nine"]
    assert resumed.scores("citation_hits")["q1"] == 1
    assert by_keyword(dataset, model="any", client=model.client).questions[0].answer == "at nine"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metrics": ["recall"]}, "no metric 'recall'.*recall@K"),
        ({"metrics": ["recall@0"]}, "no metric"),
        ({"metrics": "recall@5"}, "list"),
        ({"metrics": ["f1"]}, "needs a chat model"),
        ({"metrics": ["recall@5"], "model": "any"}, "No metric scores"),
        ({"client": ScriptedModel().client}, "needs model="),
        ({"configs": []}, "at least one Config"),
        ({"configs": [Config(), Config(embedder="all-MiniLM-L6-v2")]}, "both 'default'"),
    ],
)
def test_bad_options_are_refused_before_any_work(dataset, cache, options, message):
    with pytest.raises(InputError, match=message):
        evaluate(dataset, **options)
    assert not cache.exists()
