"""Originals, quoted answers and titles: scoped, exported and erased with what they belong to."""

import io
import zipfile
from pathlib import Path

import openpyxl
import pytest

from memory_rag import Agent, InputError, Memory
from memory_rag.ingest import documents, library
from memory_rag.memory import backend_of
from memory_rag.testing import ScriptedModel
from tests.web.steps import pdf, scan

SECRET = "zyxqwvt"
TEXT = f"The parrot is called {SECRET}."
PAGE = f"<html><script>alert('{SECRET}')</script><p>The parrot is green.</p></html>".encode()


@pytest.fixture
def server(serve, notes):
    return serve(store=notes)


def upload(http, name, data, query=""):
    return http.post(f"/documents{query}", files={"file": (name, data)}).raise_for_status()


def chat(http, message="What is the parrot called?"):
    return http.post("/sessions/chat/chat", json={"message": message}).raise_for_status().json()


def is_kept(memory, place, tmp_path):
    """In an export, as an original, or in the store's files."""
    memory.export(tmp_path / "all.jsonl")
    with backend_of(memory).store.ledger.read() as tx:
        held = [data for (data,) in tx.rows("SELECT data FROM originals") if data]
    paths = [tmp_path / "all.jsonl", *(() if "://" in place else Path(place).rglob("*"))]
    return any(SECRET.encode() in data for data in [*held, *(path.read_bytes() for path in paths if path.is_file())])


def test_an_original_is_an_inert_download_for_those_who_can_read_its_document(server):
    upload(server.dana, "bird.html", PAGE, "?group=ops")
    response = server.dana.get("/originals/bird.html")
    assert (response.content, response.headers["content-type"]) == (PAGE, "application/octet-stream")
    assert response.headers["content-disposition"].startswith("attachment")
    assert "sandbox" in response.headers["content-security-policy"]
    for path in ("/originals/bird.html", "/originals/bird.html?owner=group:ops", "/sections/bird.html"):
        assert server.omar.get(path).status_code == 404
    assert server.omar.get("/library?deep=true").json()["total"] == 0


def test_an_original_with_secrets_or_over_the_limit_is_not_kept(server, notes, folder, monkeypatch):
    keyed = b"Deploy with this.\ntoken = ghp_" + b"aB3dE5fG7hJ9kL1mN2pQ4rS6tU8vW0xY1zA2\n"
    upload(server.admin, "deploy.txt", keyed)
    (folder / "deploy.txt").write_bytes(keyed)
    notes.ingest(folder)
    monkeypatch.setattr(documents, "MAX_ORIGINAL_BYTES", 10)
    upload(server.admin, "long.txt", TEXT.encode())
    for name in ("deploy.txt", "docs/deploy.txt", "long.txt"):
        assert server.admin.get(f"/originals/{name}").status_code == 404
        assert server.admin.get(f"/sections/{name}").json()["has_original"] is False


def test_a_synced_file_is_served_only_while_it_is_what_was_read(server, notes, folder):
    (folder / "bird.pdf").write_bytes(data := pdf("One.", TEXT))
    notes.ingest(folder)
    assert server.dana.get("/originals/docs/bird.pdf").content == data
    assert server.dana.get("/sections/docs/bird.pdf?number=2").json()["picture"]
    assert server.dana.get("/sections/docs/bird.pdf?number=3").status_code == 404
    (folder / "bird.pdf").write_bytes(pdf("Something private."))
    assert server.dana.get("/originals/docs/bird.pdf").status_code == 404
    section = server.dana.get("/sections/docs/bird.pdf?number=2").json()
    assert (section["picture"], section["text"]) == (None, TEXT)


def test_a_synced_scan_is_read_with_ocr_where_it_lies(server, notes, folder):
    (folder / "sign.png").write_bytes(scan("The gate closes at midnight"))
    notes.ingest(folder)
    assert server.dana.post("/ocr/docs/sign.png").status_code == 404
    server.admin.post("/ocr/docs/sign.png").raise_for_status()
    assert notes.ingest(folder).unchanged == ["docs/sign.png"]
    assert "midnight" in notes.read("docs/sign.png")


@pytest.mark.parametrize(
    ("query", "selectors"),
    [("?user=dana", {"user": "dana"}), ("?group=ops", {"group": "ops"}), ("", {"source": "bird.html"})],
)
def test_an_original_is_erased_with_its_document(server, notes, place, tmp_path, query, selectors):
    upload(server.admin, "bird.html", PAGE * 500, query)
    assert is_kept(notes, place, tmp_path)
    notes.forget(**selectors)
    assert not is_kept(notes, place, tmp_path)


def test_an_original_goes_when_its_text_is_replaced(server, notes):
    upload(server.admin, "bird.html", PAGE)
    notes.add("The parrot is blue.", source="bird.html")
    assert server.admin.get("/originals/bird.html").status_code == 404


def test_an_original_is_exported_with_its_owner_and_checked_on_import(server, notes, tmp_path):
    upload(server.dana, "bird.html", PAGE)
    upload(server.omar, "other.html", PAGE)
    notes.export(path := tmp_path / "dana.jsonl", user="dana")
    assert path.read_text().count('"type":"original"') == 1
    with Memory(embedder=None) as copy:
        copy.import_(path)
        assert library.original(backend_of(copy).store, "user:dana", "bird.html").data == PAGE
        path.write_text(path.read_text().replace('"data":"P', '"data":"Q'))
        with pytest.raises(InputError, match="size and hash"):
            copy.import_(path)


def test_a_quoted_answer_is_no_memory(server, notes, new_place, tmp_path):
    notes.add(TEXT, source="bird.txt")
    chat(server.dana)
    notes.add("The parrot has flown.", source="bird.txt")
    notes.add("Owls hoot.", source="owls.txt")
    chat(server.dana, "Do owls hoot?")
    notes.export(tmp_path / "all.jsonl")
    with Memory(new_place(), embedder=None) as copy:
        copy.import_(tmp_path / "all.jsonl")
        for memory in (notes, copy):
            assert SECRET in memory.conversation("chat", user="dana").messages[1].text
            assert [hit.role for hit in memory.grep("hoot", user="dana", kinds=["message"])] == ["user"]
            model = ScriptedModel("Yes.")
            Agent("scripted", client=model.client, memory=memory, user="dana", session="chat").run("And its name?")
            assert SECRET not in str(model.requests)


def a_document(memory, folder):
    memory.add(TEXT, source="bird.txt", group="ops")
    return lambda: memory.forget(group="ops", source="bird.txt")


def a_replaced_document(memory, folder):
    memory.add(TEXT, source="bird.txt")
    return lambda: (memory.add("It has flown.", source="bird.txt"), memory.forget(source="bird.txt"))


def a_file_that_a_sync_removed(memory, folder, **selectors):
    (folder / "bird.txt").write_text(TEXT)
    (folder / "owls.txt").write_text("Owls hoot.")
    memory.ingest(folder, group="ops")
    return lambda: (
        (folder / "bird.txt").unlink(),
        memory.ingest(folder, group="ops"),
        memory.forget(group="ops", **selectors),
    )


def that_file_by_name(memory, folder):
    return a_file_that_a_sync_removed(memory, folder, source="docs/bird.txt")


def a_fact(memory, folder):
    fact = memory.remember(TEXT, user="dana")
    return lambda: memory.forget(user="dana", fact=fact.id)


def said(**selectors):
    def case(memory, folder):
        memory.conversation("pets", user="dana").extend([{"role": "user", "content": TEXT, "id": "m1"}])
        return lambda: memory.forget(user="dana", **selectors)

    return pytest.param(case, id=next(iter(selectors), "user"))


@pytest.mark.parametrize(
    "case",
    [
        a_document,
        a_replaced_document,
        a_file_that_a_sync_removed,
        that_file_by_name,
        a_fact,
        said(),
        said(session="pets"),
        said(message="m1"),
        said(containing=SECRET),
        said(statement=TEXT),
    ],
)
def test_a_quoted_answer_is_erased_with_what_it_quotes(server, notes, place, folder, tmp_path, case):
    forget = case(notes, folder)
    assert SECRET in chat(server.dana)["text"]
    forget()
    assert not is_kept(notes, place, tmp_path)


@pytest.mark.parametrize("selectors", [{"containing": SECRET}, {"statement": TEXT}, {"session": "chat"}])
def test_a_title_is_forgotten_and_stays_so(server, notes, place, tmp_path, selectors):
    notes.conversation("chat", user="dana").add("user", "Hello.")
    assert server.dana.put("/sessions/chat/title", json={"title": TEXT}).json() == {"title": TEXT}
    assert server.omar.put("/sessions/chat/title", json={"title": "Mine"}).status_code == 404
    notes.export(tmp_path / "before.jsonl")
    assert notes.forget(user="dana", **selectors)
    notes.import_(tmp_path / "before.jsonl")
    assert not is_kept(notes, place, tmp_path)


def test_a_preview_counts_another_users_answers_and_does_not_show_them(server, notes):
    notes.add(TEXT, source="bird.txt", group="ops")
    server.admin.post("/sessions/zyxchat/chat?user=omar&groups=ops", json={"message": "What is the parrot called?"})
    preview = server.dana.post("/forget/preview?group=ops", json={"source": "bird.txt"})
    assert (preview.json()["counts"]["changed"], "zyxchat" in preview.text) == (1, False)


KEY = "ghp_" + "aB3dE5fG7hJ9kL1mN2pQ4rS6tU8vW0xY1zA2"


def with_hidden_sheet():
    book = openpyxl.Workbook()
    book.active.append(["Stool", 40])
    (hidden := book.create_sheet()).append([KEY])
    hidden.sheet_state = "hidden"
    book.save(saved := io.BytesIO())
    return saved.getvalue()


def with_key_file():
    with zipfile.ZipFile(saved := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("notes.txt", "Stools cost 40.")
        archive.writestr(".ssh/id_rsa", "not to be read")
    return saved.getvalue()


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("page.html", lambda: f"<p>Stools cost 40.</p><!-- {KEY} -->".encode()),
        ("mail.eml", lambda: f"From: a@example.com\nSubject: Stools\nX-Api-Key: {KEY}\n\nThey cost 40.".encode()),
        ("prices.xlsx", with_hidden_sheet),
        ("all.zip", with_key_file),
    ],
)
def test_an_original_with_a_key_outside_its_text_is_not_served(server, notes, folder, name, make):
    upload(server.admin, name, make())
    (folder / name).write_bytes(make())
    notes.ingest(folder)
    for source in (name, f"docs/{name}"):
        assert "40" in notes.read(source)
        assert server.admin.get(f"/originals/{source}").status_code == 404


def test_each_version_of_a_synced_file_is_screened_once(server, notes, folder, monkeypatch):
    screened, screen = [], library.may_hold_secrets
    monkeypatch.setattr(library, "may_hold_secrets", lambda data: screened.append(data) or screen(data))
    for comment, status in (("Nothing.", 200), (KEY, 404)):
        (folder / "page.html").write_text(f"<p>Stools cost 40.</p><!-- {comment} -->")
        notes.ingest(folder)
        assert [server.admin.get("/originals/docs/page.html").status_code for _ in range(3)] == [status] * 3
    assert len(screened) == 2
