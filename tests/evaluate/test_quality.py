"""The guard on retrieval quality: the default configuration and model, on the sample folder."""

FLOORS = {"passage_recall@3": 0.70, "passage_recall@10": 0.92, "recall@3": 0.83, "mrr@10": 0.74}


def test_search_on_the_sample_folder_stays_above_its_floors(command, sample):
    folder, questions = sample
    options = [part for name, floor in FLOORS.items() for part in ("--metric", name, "--fail-under", f"{name}={floor}")]
    status, out, err = command("eval", folder, "--questions", questions, *options)
    assert status == 0, out + err
    assert "warning" not in err, "Every expected source and phrase is in the folder."


def test_the_floors_notice_when_the_vectors_are_lost(command, sample):
    folder, questions = sample
    options = [part for name, floor in FLOORS.items() for part in ("--fail-under", f"{name}={floor}")]
    status, _, err = command("eval", folder, "--questions", questions, "--embedder", "none", *options)
    assert (status, err.count(", under ")) == (1, len(FLOORS))
