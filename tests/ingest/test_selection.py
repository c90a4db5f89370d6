"""Which files an ingest takes, with which options, and what it says of the others."""

import json
import os
import random
import shutil
import subprocess
import sys

import pytest

from memory_rag import InputError, Memory
from memory_rag.cli import main
from memory_rag.ingest.walk import walk
from tests.ingest.test_sync import write

PIECES = [
    "a",
    "b",
    "ab",
    "a.md",
    "b.txt",
    "*",
    "*",
    "**",
    "*.md",
    "a*",
    "?",
    "[ab]",
    "[!a]*",
    "A",
    "a b",
    r"\#c",
]


@pytest.fixture
def memory(place):
    with Memory(place, embedder=None) as opened:
        yield opened


def random_tree(pick):
    def rule():
        body = "/".join(pick.choices(PIECES, k=pick.choice([1, 1, 1, 2, 2, 3])))
        return (
            pick.choice(["", "", "!"]) + pick.choice(["", "", "/"]) + body + pick.choice(["", "", "", "/", " ", "\r"])
        )

    folders = ["".join(f"{name}/" for name in pick.choices(["a", "b", "ab"], k=pick.randint(0, 3))) for _ in range(12)]
    tree = {folder + pick.choice(["a.md", "b.txt", "c", "A.md", "#c", "a b"]): "Words." for folder in folders * 2}
    for folder in ["", *pick.sample(folders, 2)]:
        tree[f"{folder}.gitignore"] = "\n".join(rule() for _ in range(pick.randint(1, 5)))
    return tree


@pytest.mark.skipif(not shutil.which("git"), reason="git is the judge")
def test_gitignore_rules_agree_with_git_and_every_other_file_is_accounted_for(tmp_path):
    trees = [random_tree(random.Random(seed)) for seed in range(300)]
    trees.append({".gitignore": "*\n!*/\n!*.md\n"} | dict.fromkeys(["a.md", "a.txt", "s/b.md", "s/b.txt"], "Words."))
    for number, tree in enumerate(trees):
        write(tmp_path / str(number), tree)
    git = ["git", "-c", "core.ignoreCase=false", "-C", tmp_path]
    subprocess.run([*git, "init", "-q"], check=True)
    listed = subprocess.check_output([*git, "ls-files", "-zo", "--exclude-per-directory=.gitignore"], text=True)
    for number, tree in enumerate(trees):
        kept = {name.partition("/")[2] for name in listed.split("\0") if name.startswith(f"{number}/")}
        rules = {name: text for name, text in tree.items() if name.endswith(".gitignore")}
        found = walk(tmp_path / str(number), tmp_path / str(number), [])
        assert found.files.keys() == kept - rules.keys(), rules
        assert found.ignored.keys() == tree.keys() - found.files.keys()


def test_exclude_takes_negations_as_gitignore_does(memory, folder):
    write(folder, dict.fromkeys(["a.md", "a.txt", "sub/b.md", "sub/b.txt"], "Words."))
    assert memory.ingest(folder, exclude=["*", "!*/", "!*.MD"]).added == ["docs/a.md", "docs/sub/b.md"]


def test_each_file_that_is_left_out_is_listed_with_its_rule(memory, folder, place, capsys):
    names = ["keep.md", "build/deep/out.md", "old.md", "a.txt", ".env", *(f"node_modules/{n}.js" for n in range(101))]
    write(folder, dict.fromkeys(names, "Words.") | {".gitignore": "# Generated\nbuild/\n"})
    report = memory.ingest(folder, include=["*.md"], exclude=["OLD.*"])
    assert {file.source: file.detail for file in report.ignored} == {
        "docs/.env": ".env is hidden",
        "docs/.gitignore": ".gitignore is hidden",
        "docs/a.txt": "The include names only *.md",
        "docs/build/deep/out.md": "Line 2 of .gitignore says build/",
        "docs/node_modules/": "node_modules is always left out",
        "docs/old.md": "The exclude says OLD.*",
    }
    assert [file.source for file in memory.ingest(folder / "build/deep").ignored] == ["docs/build/deep/out.md"]
    main(["ingest", str(folder), "--store", str(place), "--dry-run"])
    assert "ignored  docs/old.md: The exclude says OLD.*" in capsys.readouterr().out
    main(["ingest", str(folder), "--store", str(place), "--json"])
    assert len(json.loads(capsys.readouterr().out)["ignored"]) == 6


def without_inodes(monkeypatch, function):
    """Make `os.stat` or `os.fstat` answer as on a drive that has no inode numbers. The store lies on another."""
    real = getattr(os, function)

    def status(file, **options):
        values, named = real(file, **options).__reduce__()[1]
        return os.stat_result((values[0], values[1] if "store" in str(file) else 0, *values[2:]), named)

    monkeypatch.setattr(os, function, status)


def test_an_unchanged_file_is_not_read_again_where_listing_and_file_differ_in_inode(memory, folder, monkeypatch):
    write(folder, {"a.md": "Apples."})
    without_inodes(monkeypatch, "fstat")
    memory.ingest(folder)
    opened = []
    sys.addaudithook(lambda event, args: event == "open" and str(folder) in str(args[0]) and opened.append(args[0]))
    assert (memory.ingest(folder).unchanged, opened) == (["docs/a.md"], [])


def test_a_bare_mount_point_removes_nothing_on_a_drive_without_inodes(memory, folder, tmp_path, monkeypatch):
    write(folder, {"a.md": "Apples."})
    without_inodes(monkeypatch, "stat")
    memory.ingest(folder)
    folder.rename(tmp_path / "away")
    folder.mkdir()
    with pytest.raises(InputError, match="mounted"):
        memory.ingest(folder)
    assert memory.sources() == ["docs/a.md"]


@pytest.mark.parametrize("parent_first", [False, True])
def test_a_subfolders_options_hold_when_its_parent_is_ingested(memory, folder, tmp_path, parent_first):
    write(folder, dict.fromkeys(["pay.md", "top.txt", "hr/pay.md", "hr/leave.md", "hr/notes.txt"], "Apples."))
    (folder / "hr/czech.md").write_bytes("Kůň".encode("cp852"))
    if parent_first:
        memory.ingest(folder)
    memory.ingest(folder / "hr", include=["*.md"], exclude=["/pay.md"], metadata={"team": "hr"}, encoding="cp852")
    memory.ingest(folder, metadata={"team": "all", "year": 2024})
    memory.export(tmp_path / "export.jsonl")
    write(folder, {"hr/new.md": "Bananas."})
    with Memory(tmp_path / "copy", embedder=None) as copy:
        copy.import_(tmp_path / "export.jsonl")
        for store in (memory, copy):
            store.ingest(folder)
            names = ["hr/czech.md", "hr/leave.md", "hr/new.md", "pay.md", "top.txt"]
            assert store.sources() == [f"docs/{name}" for name in names]
            assert store.read("docs/hr/czech.md") == "Kůň"
            assert store.search("bananas")[0].metadata == {"team": "hr", "year": 2024}
            assert [hit.source for hit in store.search("apples", where={"team": "hr"})] == ["docs/hr/leave.md"]
    assert memory.ingest(folder / "hr", exclude=[]).added == ["docs/hr/pay.md"]


def test_a_single_files_metadata_holds_when_the_folders_above_are_ingested(memory, folder):
    write(folder, {"hr/pay.md": "Apples."})
    memory.ingest(folder / "hr/pay.md", metadata={"secret": True})
    memory.ingest(folder, metadata={"year": 2024})
    assert [hit.metadata for hit in memory.search("apples")] == [{"year": 2024, "secret": True}]


def test_a_file_deleted_from_a_subfolder_goes_when_the_parent_takes_over(memory, folder):
    write(folder, {"sub/a.md": "Apples.", "sub/b.md": "Bananas."})
    memory.ingest(folder / "sub")
    (folder / "sub/a.md").unlink()
    memory.ingest(folder)
    assert memory.sources() == ["docs/sub/b.md"]


@pytest.mark.parametrize("way", ["private first", "shared first", "moved in", "one file"])
def test_a_warning_names_the_private_files_that_everyone_can_read(memory, folder, tmp_path, caplog, way):
    private = tmp_path / "dana" if way == "moved in" else folder / "dana"
    write(private, {"diary.md": "Dear diary."})
    write(folder, {"menu.md": "Soup."})
    if way == "shared first":
        memory.ingest(folder)
    memory.ingest(private / "diary.md" if way == "one file" else private, user="dana")
    private.rename(folder / "dana")
    memory.ingest(folder)
    [warning] = caplog.messages
    assert "user dana" in warning
    assert "Everyone can read: docs/dana/diary.md." in warning


def test_a_private_folder_that_the_shared_one_excludes_brings_no_warning(memory, folder, caplog):
    write(folder, {"dana/diary.md": "Dear diary.", "menu.md": "Soup."})
    memory.ingest(folder / "dana", user="dana")
    memory.ingest(folder, exclude=["dana/"])
    write(folder, {"dana/more.md": "More."})
    memory.ingest(folder / "dana", user="dana")
    assert caplog.messages == []
