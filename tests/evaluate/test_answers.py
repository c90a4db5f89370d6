"""The figures for `ask`, on questions with and without an answer."""

import numpy as np
import pytest

from memory_rag.evaluate import evaluate, load
from memory_rag.evaluate.metrics import holds
from memory_rag.evaluate.results import Estimate


@pytest.mark.parametrize("mark", ["none", "No answer", "(unanswerable)"])
def test_own_questions_are_scored_with_those_that_have_no_answer(tmp_path, mark):
    (folder := tmp_path / "docs").mkdir()
    (folder / "hours.md").write_text("The shop closes at 17.\n\nThe owner of the shop is Maria.")
    (folder / "questions.csv").write_text(
        "question,source,phrase\n"
        "When does the shop close?,hours.md,closes at 17\n"  # Sure and right.
        "Who is the owner of the shop?,hours.md,closes at 17\n"  # Sure and wrong.
        "Is it open late?,hours.md,Maria\n"  # Not sure.
        f"What is the capital of Mongolia?,{mark},\n"  # Silent.
        f"When does the shop close today?,,{mark}\n"  # Sure, of what has no answer.
    )
    report = evaluate(load(folder), cache=False)
    result = report.results[0]
    assert [result.mean(name) for name in ("silent", "ask_precision", "ask_f1")] == pytest.approx([1 / 2, 1 / 3, 1 / 3])
    assert list(result.scores("recall@5")) == list(result.scores("first_right")) == ["q1", "q2", "q3"]
    assert result.difference(result, "ask_f1")[:3] == (0, 0, 0)
    assert "silent (2 of them)" in str(report)


def test_precision_is_zero_when_no_answer_is_sure():
    assert Estimate.weighted(np.zeros((3, 2))) == (0, 0, 0, 0)


def test_a_long_quotation_holds_only_a_long_reference():
    long = "A word. " * 60
    assert [holds("It  CLOSES at 17", ["closes at"]), holds(long, ["word"]), holds(long, [long])] == [True, False, True]


def test_any_copy_of_the_expected_document_counts(folder, write, by_keyword):
    for name in "abc":
        (folder / f"{name}.md").write_text("The VPN times out after 8 hours.")
    file = write("q.csv", "question,source,phrase\n" + "".join(f"VPN,{name}.md,8 hours\n" for name in "abc"))
    result = by_keyword(load(folder, questions=file))
    assert result.mean("recall@5") == result.mean("span_recall@2000") == 1
