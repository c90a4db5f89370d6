"""Files of secrets are skipped, and keys in other files are masked."""

import io
import zipfile

import pytest

from memory_rag import InputError, Memory
from memory_rag.cli import main
from memory_rag.text import secrets

BODY = "a1B2c3D4e5" * 4
KEY = "ghp_" + BODY[:36]
PEM = f"-----BEGIN OPENSSH {'PRIVATE'} KEY-----\n{BODY}\n{BODY}\n-----END OPENSSH {'PRIVATE'} KEY-----\n"
COMMIT = "3f786850e387550fdab836ed7e6dc881de23001b"
SECRET_FILES = {
    "id_rsa": PEM,
    "credentials.json": '{"user": "dana", "login": "swordfish"}',
    "terraform.tfvars": 'db = "swordfish"',
    "access.txt": f"# The server's\n{BODY} admin\nswordfish-and-more user:dana groups:ops\n",
    "deploy-key.txt": PEM,
    "Chrome Passwords.csv": "site,login\nbank,swordfish\n",
    "secrets.yaml": "db: swordfish\n",
}
OTHER_FILES = {
    "config.yaml": "port: 80\npassword: swordfish\n",
    "deploy.md": f"# Deploy\n\nPush with {KEY}.\n",
    "tokens.md": f"# Tokens\n\nA token is a piece of a word. See {COMMIT}.\n",
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def all_text(memory):
    return "".join(map(memory.read, memory.sources()))


def test_files_of_secrets_are_skipped_and_keys_in_others_masked(notes, folder):
    write(folder, SECRET_FILES | OTHER_FILES)
    for report in (notes.ingest(folder), notes.ingest(folder)):
        assert {one.source: one.reason for one in report.skipped} == {f"docs/{n}": "secret" for n in SECRET_FILES}
        assert {one.source: one.detail for one in report.partial} == {
            "docs/config.yaml": "1 key or password is masked (line 2).",
            "docs/deploy.md": "1 key or password is masked (line 3).",
        }
    assert notes.read("docs/tokens.md") == OTHER_FILES["tokens.md"]
    assert ("swordfish" in all_text(notes), BODY[:20] in all_text(notes)) == (False, False)


def test_a_list_of_passwords_is_skipped_and_a_page_about_them_kept(notes, folder):
    write(folder, {"passwords.md": "bank Zq7x04Kp9vLm2\n", "policy/passwords.md": "Change yours every year.\n"})
    notes.ingest(folder)
    assert notes.sources() == ["docs/policy/passwords.md"]


def test_an_older_store_loses_its_secrets_and_embeds_nothing_else_again(place, embedder, folder, monkeypatch):
    write(folder, SECRET_FILES | OTHER_FILES)
    with Memory(place, embedder=embedder) as memory:
        with monkeypatch.context() as older:
            older.setattr(secrets, "VERSION", 0)
            older.setattr(secrets, "spans", lambda text: [])
            older.setattr("memory_rag.ingest.readers.formats.secret_refusal", lambda *_: None)
            memory.ingest(folder)
        report = memory.ingest(folder)
        assert sorted(report.removed) == sorted(f"docs/{name}" for name in SECRET_FILES)
        assert (report.unchanged, report.embedded) == (["docs/tokens.md"], 2)
        assert "swordfish" not in all_text(memory)
        assert not any(b"swordfish" in path.read_bytes() for path in folder.parent.glob("store*/ledger*"))


def test_lines_headings_tables_and_metadata_stay_right(notes):
    rows = "".join(f"| host{n} | rack {n} |\n" for n in range(80))
    text = f"---\nteam: ops\napi_key: {BODY}\n---\n# Key {KEY}\n\n{PEM}\n# Hosts\n\n| Host | Place |\n|--|--|\n{rows}"
    notes.add(text, source="ops.md")
    hit, first = notes.search("host79")[0], notes.search("Key")
    assert (hit.location.heading, hit.table_header, hit.metadata) == ("Hosts", "| Host | Place |", {"team": "ops"})
    assert hit.location.lines[1] == text.count("\n")
    assert notes.read("ops.md")[hit.location.start : hit.location.end] == hit.text
    assert "Key [masked]" in [one.location.heading for one in first]
    assert BODY[:20] not in str(first) + all_text(notes)


def test_uploads_and_files_inside_archives_are_screened(notes, caplog):
    with pytest.raises(InputError, match=r"not added \(secret\)"):
        notes.add(b"DB=swordfish", source=".env")
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, text in (SECRET_FILES | OTHER_FILES).items():
            archive.writestr(name, text)
    notes.add(packed.getvalue(), source="all.zip")
    notes.add(f"<h1>Deploy</h1><p>Use {KEY}".encode(), source="page.html")
    assert ("swordfish" in all_text(notes), BODY[:20] in all_text(notes)) == (False, False)
    assert "id_rsa is not read (secret)" in caplog.text
    assert "2 keys or passwords are masked" in caplog.text


@pytest.mark.parametrize(
    ("rules", "kept"),
    [
        ({".gitignore": "*.local.md"}, ["a.md", "old/b.md"]),
        ({".gitignore": "/team/notes/old/"}, ["a.md", "doors.local.md"]),
        ({".git/info/exclude": "doors.*", "team/.gitignore": "notes/a.md"}, ["old/b.md"]),
        ({".gitignore": "*.md", "team/notes/.gitignore": "!a.md"}, ["a.md"]),
        ({".gitignore": "*\nteam/\nteam/notes/*\n*.local.md"}, ["a.md", "old/b.md"]),
        ({"../.gitignore": "*.md"}, ["a.md", "doors.local.md", "old/b.md"]),
    ],
)
def test_the_rules_of_the_repository_hold_for_a_folder_in_it(notes, folder, rules, kept):
    (folder / ".git").mkdir()
    write(folder, rules | {f"team/notes/{name}": "Words." for name in ("a.md", "doors.local.md", "old/b.md")})
    notes.ingest(folder / "team/notes")
    assert notes.sources() == [f"notes/{name}" for name in kept]


def test_a_root_that_the_store_records_does_not_widen_what_is_read(notes, folder):
    write(folder, {"clone/a.md": "Words."})
    notes.ingest(folder)
    write(folder, {"diary.md": "Private."})
    (folder / "clone/link.md").symlink_to(folder / "diary.md")
    assert [one.source for one in notes.ingest(folder / "clone").skipped] == ["docs/clone/link.md"]
    assert "Private" not in all_text(notes)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (["ingest", "~notes"], "no file or folder ~notes"),
        (["import", "~notes/chat.json"], "no file or folder ~notes"),
        (["search", "owls", "--store", "~notes"], "no store at ~notes"),
        *((["ingest", ".", "--encoding", name], "no encoding named") for name in ("cp\udcff", "a\0", "base64")),
    ],
)
def test_an_odd_path_or_encoding_gives_a_clear_error(folder, monkeypatch, capsys, command, cause):
    monkeypatch.chdir(folder)
    assert main(command) == 1
    assert cause in capsys.readouterr().err
