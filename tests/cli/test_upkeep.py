import json

from memory_rag.cli import main


def test_a_store_is_checked_exported_imported_converted_and_compacted(new_place, folder, tmp_path, capsys):
    def run(store, *arguments):
        assert main([*map(str, arguments), "--store", store, "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    (folder / "hours.md").write_text("The shop closes at 17.")
    first, second = new_place(), new_place()
    run(first, "ingest", folder, "--embedder", "none")
    run(first, "remember", "Dana keeps bees.", "--user", "dana")
    assert run(first, "doctor") == {"problems": [], "repaired": [], "recall": None}
    assert run(first, "doctor", "--repair")["repaired"]
    assert run(first, "export", tmp_path / "dana.jsonl", "--user", "dana")["documents"] == 0
    assert run(first, "export", tmp_path / "all.jsonl") == run(second, "import", tmp_path / "all.jsonl")
    assert run(second, "status") == run(first, "status")
    assert run(second, "reembed", "all-MiniLM-L6-v2")["embedded"] == 2
    assert run(second, "search", "opening times", "--mode", "vector")[0]["source"] == "docs/hours.md"
    assert run(second, "compact")["passages"] == 2
    assert run(second, "prune", "--until", "2999-01-01")["facts"] == 0
    assert run(second, "forget", "--user", "dana", "--statement", "Dana keeps bees")["facts"] == 1


def test_doctor_exits_with_1_on_a_problem(folder, tmp_path, capsys):
    (folder / "hours.md").write_text("The shop closes at 17.")
    store = ["--store", str(tmp_path / "store")]
    main(["ingest", str(folder), "--embedder", "none", *store])
    next(tmp_path.rglob("*.term")).unlink()
    assert main(["doctor", *store]) == 1
    assert "doctor --repair" in capsys.readouterr().out
