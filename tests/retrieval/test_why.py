import pytest


@pytest.fixture
def shop(memory):
    memory.add("The refund window is 30 days.", source="refunds", metadata={"team": "ops"})
    memory.add("The refund window for shops is 14 days, and a receipt is needed to get it.", source="shops")
    memory.add("Descale with citric acid.", source="care")
    return memory


def test_a_passage_that_is_found(shop):
    assert shop.why("refund window", "30 DAYS").stage == "found"


def test_words_that_were_never_stored(shop):
    assert shop.why("refund window", "90 days").stage == "never_stored"


def test_a_file_that_was_skipped(shop, folder):
    (folder / "policy.pdf").write_text("%PDF-1.4 cut short")
    shop.ingest(folder)
    explanation = shop.why("refund policy", "90 days")
    assert explanation.stage == "file_skipped"
    assert "docs/policy.pdf (damaged" in explanation.detail


def test_a_filter_is_named(shop):
    explanation = shop.why("refund window", "30 days", where={"team": "dev"})
    assert (explanation.stage, "where team" in explanation.detail) == ("filtered_out", True)


def test_a_superseded_fact(shop):
    shop.remember("I live in Lyon.", key="home")
    shop.remember("I live in Porto.", key="home")
    assert shop.why("Where do I live?", "Lyon").stage == "superseded"


def test_a_low_rank_comes_with_each_signals_share(shop):
    explanation = shop.why("refund window", "citric acid", k=1)
    assert (explanation.stage, explanation.rank) == ("ranked_too_low", 3)
    assert explanation.signals["keyword"] == 0 < explanation.best_signals["keyword"]
    assert sum(explanation.signals.values()) == pytest.approx(explanation.hit.score, abs=1e-3)


def test_a_passage_judged_irrelevant(shop):
    assert shop.why("What is the capital of Mongolia?", "30 days").stage == "judged_irrelevant"


def test_a_passage_cut_by_the_budget(shop):
    assert shop.why("refund window", "30 days", max_tokens=3).stage == "cut_by_budget"


def test_another_users_text_looks_as_if_it_was_never_stored(shop):
    before = shop.why("pin", "pin is 8841", user="eli")
    shop.remember("My pin is 8841.", user="dana")
    assert shop.why("pin", "pin is 8841", user="eli") == before


@pytest.mark.parametrize("typed", ["hours.md", "Hours.MD", "shop\\hours.md", "./docs/shop/hours.md"])
def test_a_file_may_be_named_without_its_folder(notes, typed):
    notes.add("The shop closes at 17.", source="docs/shop/hours.md")
    assert notes.why("When does the shop close?", typed).stage == "found"
