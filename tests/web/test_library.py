"""Documents as a library."""

import re
from datetime import UTC, datetime

from playwright.sync_api import expect

from memory_rag.memory import backend_of
from memory_rag.store.writer import Write
from tests.web.steps import answered, file, press, upload


def test_5000_documents_open_a_folder_at_a_time(visit, server, notes):
    with backend_of(notes).store.ledger.write() as tx:
        for number in range(5000):
            Write(tx, "shared").put_document(f"box-{number % 5}/note-{number:04}", "Owls.", [], datetime.now(UTC), {})
    page, sizes = visit(server, "search"), []
    page.on(
        "response",
        lambda response: "/library" in response.url and sizes.append(int(response.headers["content-length"])),
    )
    page.get_by_role("link", name="Documents", exact=True).click()
    expect(page.get_by_role("heading", name="5,000 documents")).to_be_visible()
    expect(page.locator(".document")).to_have_count(0)
    press(page, "box-3")
    expect(page.locator(".document")).to_have_count(50)
    assert 0 < sum(sizes) < 20_000


def test_many_documents_are_selected_and_removed(visit, server, notes, accessible):
    for name in ("old/a.txt", "old/deep/b.txt", "older/c.txt"):
        notes.add("Owls.", source=name, user="dana")
    server.dana.post(
        "/documents?group=ops", files={"file": ("d.txt", b"Bats. " * 500)}, data={"time": "2024-05-03T12:00"}
    )
    page = visit(server, "documents", who="dana", timezone_id="UTC", locale="en-US")
    expect(page.locator(".document")).to_contain_text([re.compile("d.txt.*Group ops.*May 3, 2024.*3 kB.*Ready")])
    page.get_by_label("Select all in old", exact=True).click()
    page.get_by_label("Select d.txt").click()
    expect(page.get_by_text("3 selected")).to_be_visible()
    press(page, "Remove selected")
    expect(page.get_by_role("dialog").locator("li")).to_have_count(3)
    accessible(page)
    press(page, "Forget for good")
    expect(page.get_by_role("heading", name="1 document", exact=True)).to_be_visible()
    assert notes.sources(user="dana", groups=["ops"]) == ["older/c.txt"]


def test_removing_a_renamed_file_erases_the_answer_that_drew_on_it(visit, answering, notes, folder):
    (folder / "returns.md").write_text("Refunds take 30 days.")
    notes.ingest(folder)
    page = visit(answering("Refunds take 30 days [1]."), "ask?user=dana")
    answer = answered(page, "How long do refunds take?")
    (folder / "returns.md").rename(folder / "refunds.md")
    notes.ingest(folder)
    page.reload()
    expect(answer.locator(".cited button")).to_have_text(["docs/refunds.md"])
    expect(answer.locator(".tag")).to_have_count(0)
    page.get_by_role("link", name="Documents", exact=True).click()
    press(page, "Remove: docs/refunds.md")
    expect(page.get_by_role("dialog").locator("p").first).to_contain_text("1 document. 1 other thing will change")
    expect(page.get_by_role("dialog").locator("li").last).to_contain_text("Conversation: How long do refunds take?")
    press(page, "Forget for good")
    expect(page.get_by_text("No documents yet")).to_be_visible()
    page.go_back()
    expect(answer.locator(".tag")).to_have_text(["Gone"])
    expect(answer).not_to_contain_text("30 days")


def test_a_folder_dropped_again_says_what_changed(visit, server, notes, folder, accessible):
    for name in ("same", "edited", "deleted"):
        (folder / f"{name}.txt").write_text(f"This is {name}.")
    page = visit(server, "documents", who="dana")
    page.locator("input[webkitdirectory]").set_input_files(folder)
    expect(page.get_by_text("Added: 3 files.", exact=True)).to_be_visible()
    page.locator("input[webkitdirectory]").set_input_files(folder)
    expect(page.get_by_text("Already up to date. Unchanged: 3 files.", exact=True)).to_be_visible()
    (folder / "edited.txt").write_text("This is EDITED.")
    (folder / "deleted.txt").unlink()
    page.locator("input[webkitdirectory]").set_input_files(folder)
    expect(page.get_by_role("dialog").locator("li")).to_have_text(["docs/edited.txt"])
    accessible(page)
    press(page, "Replace with the new")
    expect(page.locator("#uploads")).to_contain_text("Updated: 1 file. Unchanged: 1 file.")
    expect(page.locator("#uploads")).to_contain_text("still stored: 1 file.docs/deleted.txt")
    accessible(page)
    press(page, "Remove what is gone")
    press(page, "Forget for good")
    expect(page.locator(".tree a")).to_have_text(["edited.txt", "same.txt"])
    assert notes.read("docs/edited.txt", user="dana") == "This is EDITED."


def test_replacing_with_a_file_of_another_name_asks(visit, server, notes, accessible):
    notes.add("Read me.", source="README.md", user="dana")
    page = visit(server, "documents", who="dana")
    page.locator(".document input[type=file]").set_input_files(file("menu.md", "Soup."))
    expect(page.get_by_role("dialog", name="Replace README.md with menu.md?")).to_be_visible()
    accessible(page)
    press(page, "Keep both")
    expect(page.locator(".tree a")).to_have_text(["menu.md", "README.md"])
    assert notes.read("README.md", user="dana") == "Read me."


def test_an_upload_goes_on_across_views(visit, server):
    page, held = visit(server, "documents", who="dana"), []
    page.route("**/documents?user=dana", lambda route: held.append(route))
    with page.expect_request("**/documents?user=dana"):
        upload(page, "menu.md", "Soup.")
    page.get_by_role("link", name="Search", exact=True).click()
    expect(page.get_by_label("Search for")).to_be_visible()
    expect(page.get_by_text("Reading 1 of 1: menu.md")).to_be_visible()
    page.go_back()
    expect(page.get_by_text("No documents yet")).to_be_visible()
    held[0].continue_()
    expect(page.locator(".tree a")).to_have_text(["menu.md"])
