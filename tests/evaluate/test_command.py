import json

import pytest

from memory_rag import Memory


@pytest.fixture
def run(command, shop, questions):
    return lambda *options: command("eval", shop, "--questions", questions, "--embedder", "none", *options)


def test_the_table_has_intervals_differences_categories_and_meanings(run):
    status, out, _ = run("--compare", "passage_size=50")
    lines = [" ".join(line.split()) for line in out.splitlines()]
    assert status == 0
    assert "embedder=none embedder=none,passage_size=50" in lines
    assert "recall@5 0.667 [0.000, 1.000] 0.667 [0.000, 1.000]" in lines
    assert "recall@5 +0.000 [+0.000, +0.000]" in lines
    assert "staff (1) 0.000 [0.000, 0.000] 0.000 [0.000, 0.000]" in lines
    assert "all@5 The share of questions with every expected source among the first 5" in lines
    assert any(line.startswith("latency_ms p95") for line in lines)


def test_json_holds_the_settings_the_figures_and_each_question(run):
    _, out, _ = run("--json", "--limit", "2", "--metric", "mrr@3", "--mode", "keyword", "--passage-size", "99")
    (result,) = json.loads(out)["results"]
    assert result["settings"] == {"mode": "keyword", "embedder": None, "passage_size": 99, "rerank": False}
    assert result["overall"] == {"mrr@3": {"mean": 1, "low": 1, "high": 1, "questions": 2}}
    assert [(one["id"], one["category"], one["scores"]) for one in result["questions"]] == [
        ("q1", "money", {"mrr@3": 1}),
        ("q2", "hours", {"mrr@3": 1}),
    ]


def test_fail_under_sets_the_exit_status_and_the_files_are_still_written(run, tmp_path):
    assert run("--fail-under", "recall@1=0.66")[0] == 0
    status, out, err = run("--fail-under", "recall@1=0.67", "--html", tmp_path / "report.html")
    assert (status, "recall@1" in out, (tmp_path / "report.html").exists()) == (1, True, True)
    assert "recall@1 is 0.6667 for embedder=none, under 0.67" in err


def test_each_configuration_gets_a_run_file_with_six_columns(run, shop, tmp_path):
    (shop / "returns.md").rename(shop / "our returns.md")
    run("--trec", tmp_path / "run.txt", "--compare", "mode=keyword", "--limit", "2")
    assert (tmp_path / "run.txt").read_text().splitlines()[0] == "q1 Q0 docs/our%20returns.md 1 1 embedder=none"
    assert (tmp_path / "run-2.txt").read_text().split()[5] == "mode=keyword,embedder=none"


def test_the_users_store_is_left_as_it_was(run, tmp_path, monkeypatch):
    with Memory(tmp_path / ".memory_rag", embedder=None) as memory:
        memory.add("The refund window is a secret.", source="mine")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MEMORY_RAG_STORE", str(tmp_path / ".memory_rag"))
    before = {path: path.stat().st_mtime_ns for path in (tmp_path / ".memory_rag").rglob("*")}
    status, out, _ = run("--json")
    assert (status, "secret" in out) == (0, False)
    assert {path: path.stat().st_mtime_ns for path in (tmp_path / ".memory_rag").rglob("*")} == before


def test_text_from_a_question_file_cannot_steer_the_terminal(run, questions):
    questions.write_text('question,source,category\nrefund,returns.md,"a\x1b[2J\nb"\n')
    assert "a\\x1b[2J b (1)" in run()[1]


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (["--fail-under", "0.9"], 2, "recall@5=0.9"),
        (["--fail-under", "recall@5=90"], 2, "from 0 to 1"),
        (["--fail-under", "recall@5=nan"], 2, "from 0 to 1"),
        (["--fail-under", "latency_ms=1"], 2, "less is better"),
        (["--metric", "precision@5"], 2, "ndcg@K"),
        (["--compare", "colour=red"], 2, "mode=keyword"),
        (["--compare", "mode=vector"], 2, "needs an embedder"),
        (["--passage-size", "5"], 2, "at least 50"),
        (["--split", "dev"], 1, "Only a BEIR folder"),
        (["--html", "no/such/folder.html"], 1, "folder that exists"),
        (["--questions", "absent.csv"], 1, "no file or folder"),
    ],
)
def test_wrong_options_are_explained(run, options, status, message):
    found, out, err = run(*options)
    assert (found, out) == (status, "")
    assert message in err


def test_a_report_never_overwrites_the_questions(run, questions):
    before = questions.read_bytes()
    status, _, err = run("--html", questions)
    assert (status, "would be overwritten" in err, questions.read_bytes()) == (1, True, before)


def test_a_report_inside_the_folder_is_not_searched(run, shop):
    run("--html", shop / "report.html", "--trec", shop.parent / "first.trec")
    run("--trec", shop.parent / "second.trec")
    assert (shop.parent / "second.trec").read_text() == (shop.parent / "first.trec").read_text()
