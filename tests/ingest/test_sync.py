import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from memory_rag import EmbedderError, InputError, Memory, MemoryRagError, NotFoundError
from tests.embedders import Counting

KNOWLEDGE_BASE = Path(__file__).parents[2] / "knowledge_base"


@pytest.fixture
def embedder():
    return Counting()


@pytest.fixture
def memory(place, embedder):
    with Memory(place, embedder=embedder) as opened:
        yield opened


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def sentences(count, seed=0):
    words = ["valve", "pump", "river", "stone", "copper", "signal", "winter", "garden", "ladder", "engine", "orbit"]
    pick = random.Random(seed)
    return [f"The {' '.join(pick.choices(words, k=pick.randint(6, 16)))} number {n}." for n in range(count)]


def test_new_edited_and_deleted_files_are_reported(memory, folder):
    write(folder, {"a.md": "Apples are red.", "sub/b.txt": "Bananas are yellow.", "c.md": "Cherries are dark."})
    assert memory.ingest(folder).added == ["docs/a.md", "docs/c.md", "docs/sub/b.txt"]
    write(folder, {"a.md": "Apples are green now.", "d.md": "Dates are brown."})
    (folder / "c.md").unlink()
    report = memory.ingest(folder)
    assert (report.added, report.updated) == (["docs/d.md"], ["docs/a.md"])
    assert (report.removed, report.unchanged) == (["docs/c.md"], ["docs/sub/b.txt"])
    assert memory.read("docs/a.md") == "Apples are green now."
    assert all("Cherries" not in hit.text for hit in memory.search("cherries"))
    with pytest.raises(NotFoundError):
        memory.read("docs/c.md")


def test_a_file_rewritten_as_one_line_leaves_one_passage(memory, folder):
    write(folder, {"hours.md": "".join(f"# Branch {n}\n\nThe shop closes at 17.\n\n" for n in range(5))})
    memory.ingest(folder)
    assert len(memory.search("closes", k=10)) == 5
    write(folder, {"hours.md": "The shop closes at 19."})
    memory.ingest(folder)
    for mode in ("hybrid", "vector", "keyword"):
        assert [hit.text for hit in memory.search("closes", k=10, mode=mode)] == ["The shop closes at 19."]


def test_an_embedder_that_fails_leaves_one_whole_version_and_the_next_ingest_completes(memory, embedder, folder):
    write(folder, {"a.md": "# One\n\nOld alpha.\n\n# Two\n\nOld beta."})
    memory.ingest(folder)
    write(folder, {"a.md": "# One\n\nNew alpha words.\n\n# Two\n\nNew beta words."})
    embedder.broken = True
    with pytest.raises(EmbedderError, match="out of order"):
        memory.ingest(folder)
    assert ["New" in hit.text for hit in memory.search("alpha beta", k=10)] == [True, True]
    assert memory.status().waiting == 2
    embedder.broken = False
    assert memory.ingest(folder).embedded == 2
    assert "New beta" in memory.search("new beta words", mode="vector")[0].text


def test_more_passages_than_chromas_batch_cap_are_all_stored(memory, folder):
    write(folder, {"big.md": "".join(f"# h{n}\n\nw{n}\n\n" for n in range(5_462))})
    memory.ingest(folder)
    assert (memory.status().passages, memory.status().waiting) == (5_462, 0)
    for n in (0, 2_700, 5_461):
        assert memory.search(f"h{n} h{n} w{n}", mode="vector")[0].text.endswith(f"w{n}")
    assert memory.doctor().problems == []


def test_a_folder_on_a_drive_that_is_not_mounted_removes_nothing(memory, folder, tmp_path):
    write(folder, {"a.md": "Apples."})
    memory.ingest(folder)
    folder.rename(tmp_path / "away")
    with pytest.raises(MemoryRagError, match="docs"):
        memory.ingest(folder)
    folder.mkdir()  # The bare mount point.
    with pytest.raises(InputError, match="mounted"):
        memory.ingest(folder)
    assert memory.sources() == ["docs/a.md"]


def test_unchanged_files_are_not_read(memory, folder):
    write(folder, {"a.md": "Apples."})
    os.utime(folder / "a.md", (1e9, 1e9))
    memory.ingest(folder)
    opened = []
    sys.addaudithook(lambda event, args: event == "open" and str(folder) in str(args[0]) and opened.append(args[0]))
    assert memory.ingest(folder).unchanged == ["docs/a.md"]
    assert opened == []


def test_an_edit_of_the_same_length_in_the_same_instant_is_noticed(memory, folder):
    write(folder, {"a.md": "Gate code 1111."})
    stamp = (folder / "a.md").stat().st_mtime_ns
    memory.ingest(folder)
    write(folder, {"a.md": "Gate code 2222."})
    os.utime(folder / "a.md", ns=(stamp, stamp))
    assert memory.ingest(folder).updated == ["docs/a.md"]


@pytest.mark.parametrize("joiner", [" ", "\n", "\n\n"])
def test_one_inserted_sentence_embeds_at_most_five_passages(memory, folder, joiner):
    lines = sentences(600)
    write(folder, {"long.txt": joiner.join(lines)})
    assert memory.ingest(folder).embedded > 80
    for at in (3, 200, 450):
        lines.insert(at, f"A wholly new remark about place {at} was put here by the editor.")
        write(folder, {"long.txt": joiner.join(lines)})
        assert 1 <= memory.ingest(folder).embedded <= 5


def test_a_renamed_file_is_not_embedded_again(memory, folder):
    write(folder, {"old.md": " ".join(sentences(40))})
    memory.ingest(folder)
    (folder / "old.md").rename(folder / "new.md")
    report = memory.ingest(folder)
    assert (report.added, report.removed, report.embedded) == (["docs/new.md"], ["docs/old.md"], 0)
    assert {hit.source for hit in memory.search("pump", mode="vector")} == {"docs/new.md"}


def test_a_dry_run_shows_the_plan_and_changes_nothing(memory, embedder, folder):
    write(folder, {"a.md": "Apples.", "b.md": "Bananas."})
    memory.ingest(folder)
    write(folder, {"c.md": "Cherries."})
    (folder / "a.md").unlink()
    plan = memory.ingest(folder, dry_run=True)
    assert (plan.added, plan.removed) == (["docs/c.md"], ["docs/a.md"])
    assert memory.sources() == ["docs/a.md", "docs/b.md"]
    assert "Cherries." not in embedder.texts


def test_text_is_searchable_from_another_process_before_it_is_embedded(place, folder):
    seen = []

    class Watching(Counting):
        def embed_documents(self, texts):
            for command in (["search", "5521", "--mode", "keyword"], ["status"]):
                run = [sys.executable, "-m", "memory_rag", *command, "--store", place]
                seen.append(subprocess.run(run, capture_output=True, text=True, check=True).stdout)
            return super().embed_documents(texts)

    write(folder, {"gate.md": "The gate code is 5521."})
    with Memory(place, embedder=Watching()) as memory:
        memory.ingest(folder)
    assert "gate code is 5521" in seen[0]
    assert "Waiting    1" in seen[1]


def test_ctrl_c_keeps_what_is_done_and_the_next_run_goes_on(place, folder):
    class Interrupted(Counting):
        def embed_documents(self, texts):
            if self.texts:
                raise KeyboardInterrupt
            return super().embed_documents(texts)

    write(folder, {f"{n}.md": f"Note number {n}." for n in range(300)})
    with Memory(place, embedder=Interrupted()) as memory, pytest.raises(KeyboardInterrupt):
        memory.ingest(folder)
    with Memory(place, embedder=Counting()) as memory:
        report = memory.ingest(folder)
        assert (len(report.unchanged), report.embedded, memory.status().waiting) == (300, 44, 0)


def test_gitignore_hidden_files_lock_files_and_stray_links_are_left_out(memory, folder, tmp_path):
    names = ["keep.MD", "build/out.md", "sub/draft.md", "sub/final.md", ".hidden.md", ".git/x.md", "~$lock.docx"]
    write(folder, dict.fromkeys(names, "Words.") | {".gitignore": "build/\n", "sub/.gitignore": "*.md\n!final.md\n"})
    write(tmp_path, {"outside/secret.md": "Secret."})
    (folder / "leak.md").symlink_to(tmp_path / "outside/secret.md")
    (folder / "out").symlink_to(tmp_path / "outside")
    (folder / "sub/loop").symlink_to(folder)
    report = memory.ingest(folder)
    assert (report.added, report.skipped) == (["docs/keep.MD", "docs/sub/final.md"], [])


def test_a_store_inside_the_folder_is_not_ingested(folder):
    write(folder, {"a.md": "Apples."})
    with Memory(folder / "store", embedder=None) as memory:
        memory.ingest(folder)
        report = memory.ingest(folder)
    assert (report.added, report.skipped, report.unchanged) == ([], [], ["docs/a.md"])


def test_include_and_exclude_hold_until_they_are_given_again(memory, folder):
    write(folder, dict.fromkeys(["a.md", "b.txt", "old/c.md"], "Words."))
    assert memory.ingest(folder, include=["*.md"], exclude=["old/"]).added == ["docs/a.md"]
    assert memory.ingest(folder).added == []
    assert memory.ingest(folder, include=[], exclude=[]).added == ["docs/b.txt", "docs/old/c.md"]


def test_bad_files_are_reported_and_the_rest_is_stored(memory, folder):
    write(folder, {"good.md": "Apples.", "broken.pdf": "%PDF-1.4 and nothing more", "empty.txt": " \n"})
    (folder / "photo.jpg").write_bytes(b"\xff\xd8\xff")
    (folder / "noise.txt").write_bytes(random.Random(0).randbytes(4_000))
    for _ in range(2):
        reasons = {file.source: file.reason for file in memory.ingest(folder).skipped}
        assert reasons.pop("docs/noise.txt")
        assert reasons == {"docs/broken.pdf": "damaged", "docs/empty.txt": "no_text", "docs/photo.jpg": "unsupported"}
    assert memory.sources() == ["docs/good.md"]


def test_a_half_saved_file_keeps_its_last_good_version(memory, folder):
    shutil.copy(KNOWLEDGE_BASE / "warranty.docx", folder)
    memory.ingest(folder)
    text = memory.read("docs/warranty.docx")
    os.truncate(folder / "warranty.docx", 500)
    assert [file.reason for file in memory.ingest(folder).skipped] == ["damaged"]
    assert memory.read("docs/warranty.docx") == text


def test_file_names_that_are_not_utf8_stay_apart(memory, folder):
    for byte in (b"\xe9", b"\xe8"):
        (folder / os.fsdecode(b"caf" + byte + b".txt")).write_text("Coffee.")
    assert memory.ingest(folder).added == ["docs/caf\\xe8.txt", "docs/caf\\xe9.txt"]
    assert len(memory.ingest(folder).unchanged) == 2


def test_a_second_folder_of_the_same_name_is_refused_unless_it_is_the_first_one_moved(memory, folder, tmp_path):
    write(folder, {"a.md": "Apples."})
    write(tmp_path, {"other/docs/z.md": "Zebras."})
    memory.ingest(folder)
    with pytest.raises(InputError, match="belongs to the folder"):
        memory.ingest(tmp_path / "other/docs")
    assert memory.ingest(tmp_path / "other/docs", name="zoo").added == ["zoo/z.md"]
    (tmp_path / "moved").mkdir()
    assert memory.ingest(folder.rename(tmp_path / "moved/docs")).unchanged == ["docs/a.md"]


def test_a_file_or_subfolder_of_a_known_root_belongs_to_it(memory, folder):
    write(folder, {"a.md": "Apples.", "sub/b.md": "Bananas."})
    memory.ingest(folder)
    write(folder, {"sub/c.md": "Cherries.", "d.md": "Dates."})
    assert memory.ingest(folder / "sub").added == ["docs/sub/c.md"]
    assert memory.ingest(folder / "d.md").added == ["docs/d.md"]
    assert len(memory.sources()) == 4


def test_a_parent_folder_takes_over_from_its_subfolder(memory, folder):
    write(folder, {"sub/b.md": "Bananas."})
    memory.ingest(folder / "sub")
    memory.ingest(folder)
    assert memory.sources() == ["docs/sub/b.md"]


def test_a_users_folder_is_theirs_and_carries_its_metadata(memory, folder):
    write(folder, {"a.md": "Apples."})
    memory.ingest(folder, user="dana", metadata={"team": "ops"})
    assert memory.sources() == memory.sources(user="eli") == []
    assert memory.search("apples", user="dana")[0].metadata == {"team": "ops"}


def test_add_replaces_by_name_and_reads_bytes_as_a_file(memory):
    memory.add("First.", source="notice")
    memory.add("Second.", source="notice")
    memory.add((KNOWLEDGE_BASE / "user-guide.pdf").read_bytes(), source="guide.pdf")
    assert memory.read("notice") == "Second."
    assert memory.search("kettle")[0].location.page
    with pytest.raises(InputError, match="no text"):
        memory.add("  ", source="notice")
    assert memory.read("notice") == "Second."


def test_the_sample_folder_is_read_whole_with_places_to_cite(memory):
    report = memory.ingest(KNOWLEDGE_BASE)
    assert (len(report.added), report.skipped) == (len(list(KNOWLEDGE_BASE.iterdir())), [])
    hits = memory.search("kettle", k=1_000, mode="vector")
    for source in report.added:
        text, mine = (
            memory.read(source),
            sorted((h for h in hits if h.source == source), key=lambda h: h.location.start),
        )
        assert all(text[hit.location.start : hit.location.end] == hit.text for hit in mine)
        assert "".join("".join(hit.text for hit in mine).split()) == "".join(text.split())
    for suffix, field in {"pdf": "page", "pptx": "slide", "xlsx": "sheet", "md": "lines", "rst": "heading"}.items():
        assert all(getattr(hit.location, field) for hit in hits if hit.source.endswith(suffix))


def test_table_rows_keep_their_header(memory, folder):
    write(folder, {"parts.md": "|part|price|\n|-|-|\n" + "".join(f"|widget{n}|{n}.50|\n" for n in range(200))})
    memory.ingest(folder)
    assert "price" in memory.search("widget177")[0].table_header
    assert "price" in memory.context("widget177").text


def test_a_virtual_environment_is_left_out(memory, folder):
    (folder / "env").mkdir()
    for name in ("notes.txt", "env/pyvenv.cfg", "env/module.py"):
        (folder / name).write_text("Apples.")
    assert memory.ingest(folder).added == ["docs/notes.txt"]
