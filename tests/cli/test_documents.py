import json
import re
import signal
import subprocess
import sys

import pytest

from memory_rag.cli import main


@pytest.fixture
def cli(place, capsys):
    def run(*arguments, status=0):
        assert main([*map(str, arguments), "--store", place]) == status
        out, err = capsys.readouterr()
        return json.loads(out) if "--json" in arguments else err if status else out

    return run


@pytest.fixture
def stocked(cli, folder):
    (folder / "hours.md").write_text("# Hours\n\nThe shop closes at 17.")
    (folder / "photo.jpg").write_bytes(b"\xff\xd8")
    return cli("ingest", folder, "--embedder", "none", "--metadata", "year=2024")


def test_ingest_reports_what_it_did_and_skipped(stocked):
    assert "skipped  docs/photo.jpg (unsupported)" in stocked
    assert stocked.endswith("1 added, 0 updated, 0 removed, 0 unchanged, 1 skipped.\n")


def test_search_status_and_sources(cli, stocked):
    assert cli("search", "closes").startswith("1. docs/hours.md (Hours, lines 1-3)")
    assert cli("search", "closes", "--where", "year=2024", "--json")[0]["location"]["lines"] == [1, 3]
    assert cli("search", "closes", "--where", "year=2023", "--json") == []
    assert cli("status", "--json")["documents"] == 1
    assert cli("sources") == "docs/hours.md\n"


def test_grep_shows_each_line_with_its_place(cli, stocked):
    assert cli("grep", "CLOSES AT") == "docs/hours.md (Hours, line 3): The shop closes at 17.\n"
    assert [hit["text"] for hit in cli("grep", "--regex", "ho[up]", "--limit", "1", "--json")] == ["# Hours"]
    assert cli("grep", "closes", "--where", "year=2023", "--json") == []
    assert "unclosed group" in cli("grep", "--regex", "(", status=1)


def test_a_dry_run_makes_no_store(folder, tmp_path, capsys):
    (folder / "a.md").write_text("Apples.")
    assert main(["ingest", str(folder), "--dry-run", "--store", str(tmp_path / "store")]) == 0
    assert "added    docs/a.md" in capsys.readouterr().out
    assert not (tmp_path / "store").exists()


def test_a_wrong_path_or_a_missing_store_gives_one_line(cli, tmp_path, capsys):
    error = cli("ingest", tmp_path / "nowhere", status=1)
    assert (error.count("\n"), "nowhere" in error) == (1, True)
    assert main(["search", "owl", "--store", str(tmp_path / "none")]) == 1
    assert "memory-rag ingest" in capsys.readouterr().err


@pytest.mark.parametrize("arguments", [["search"], ["search", "x", "-k", "0"], ["forget"], ["frobnicate"]])
def test_wrong_usage_exits_with_2(arguments):
    with pytest.raises(SystemExit, match="2"):
        main(arguments)


def test_terminal_escapes_print_as_text(cli, folder):
    (folder / "e\x1b[31m.md").write_text(
        "Owl \x1b]0;title\x07 and [bold]markup[/bold], in a line of ordinary words. " * 3
    )
    cli("ingest", folder, "--embedder", "none")
    shown = cli("search", "owl") + cli("sources")
    assert "\x1b" not in shown
    assert "\\x1b]0;title" in shown
    assert "[bold]markup[/bold]" in shown


def test_facts_are_remembered_listed_explained_and_forgotten(cli, stocked, tmp_path):
    cli("remember", "I live in Lyon.", "--user", "dana", "--key", "home", "--time", "2020-01-01")
    fact = cli("remember", "I live in Porto.", "--user", "dana", "--key", "home", "--json")
    assert cli("facts", "--user", "dana", "--json") == [fact]
    assert "Lyon" in cli("facts", "--user", "dana", "--as-of", "2021-01-01")
    assert cli("facts", "--user", "eli", "--json") == cli("sessions", "--user", "dana", "--json") == []
    why = cli("why", "Where do I live?", "--expect", "Lyon", "--user", "dana", "--save", tmp_path / "cases.csv")
    assert why.startswith("Superseded.")
    assert "Where do I live?" in (tmp_path / "cases.csv").read_text()
    assert cli("forget", "--user", "dana", "--json")["facts"] == 2


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_watch_follows_the_folder_until_a_signal_stops_it(place, folder, stop):
    command = [sys.executable, "-u", "-m", "memory_rag", "ingest", folder, "--watch", "--embedder", "none"]
    with subprocess.Popen([*command, "--store", place], stdout=subprocess.PIPE, text=True) as watcher:
        try:
            assert watcher.stdout.readline().startswith("0 added")
            (folder / ".new").write_text("Apples.")
            (folder / ".new").rename(folder / "new.md")
            assert watcher.stdout.readline() == "added    docs/new.md\n"
            watcher.send_signal(stop)
            assert watcher.wait(60) == 0
        finally:
            watcher.kill()


def test_help_imports_no_model_chroma_or_openai():
    command = [sys.executable, "-X", "importtime", "-m", "memory_rag", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "ingest" in done.stdout
    assert not imported & {"chromadb", "openai", "onnxruntime", "torch", "tokenizers", "numpy"}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--where", "year>=2020"], {"new.md"}),
        (["--where", "year < 2020"], {"old.md"}),
        (["--where", "year!=2019"], {"new.md"}),
        (["--where", "year>2000", "--where", "year<=2019"], {"old.md"}),
        (["--in", "old.md"], {"old.md"}),
    ],
)
def test_a_search_and_an_answer_are_narrowed(cli, folder, options, expected):
    for name, year in (("old.md", 2019), ("new.md", 2021)):
        (folder / name).write_text(f"---\nyear: {year}\n---\nRefunds took {year - 2000} days.")
    cli("ingest", folder, "--embedder", "none")
    for command in ("search", "ask"):
        assert set(re.findall(r"\w+\.md", cli(command, "refunds days", *options))) == expected
