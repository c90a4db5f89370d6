"""Every view and dialog passes the accessibility check at 320 pixels with large text, and is worked by keyboard."""

import pytest
from playwright.sync_api import expect

from memory_rag import Origin
from tests.web.steps import SAMPLES, answered, file, scan


@pytest.fixture
def phone(visit):
    def opened(server, view, **options):
        page = visit(server, view, viewport={"width": 320, "height": 640}, color_scheme="dark", **options)
        page.context.new_cdp_session(page).send("Page.setFontSizes", {"fontSizes": {"standard": 32}})
        page.reload()
        expect(page.get_by_role("heading", level=1)).to_be_visible()
        assert page.evaluate("() => getComputedStyle(document.body).fontSize") == "32px"
        return page

    return opened


@pytest.fixture
def fits(accessible):
    """Checks the dialog whose title holds these words."""

    def check(page, title):
        shown = page.get_by_role("dialog", name=title)
        expect(shown.locator(":focus")).to_be_visible()
        accessible(page)
        assert shown.locator(".body").evaluate("(body) => body.scrollWidth <= body.clientWidth")

    return check


@pytest.fixture
def look_into(fits):
    """Opens each button's dialog, checks it, and closes it again."""

    def check(page, titles):
        for name, title in titles.items():
            opener = enter(page, name)
            fits(page, title)
            page.keyboard.press("Escape")
            expect(page.get_by_role("dialog")).to_have_count(0)
            expect(opener).to_be_focused()

    return check


def enter(page, name):
    (button := page.get_by_role("button", name=name).first).press("Enter")
    return button


def choose(page, name, files):
    with page.expect_file_chooser() as chooser:
        enter(page, name)
    chooser.value.set_files(files)


def test_asking(phone, answering, has_model, accessible, look_into):
    server = answering("Once a month [1].")
    server.dana.post("/documents", files={"file": ("shop/files/guide.pdf", (SAMPLES / "user-guide.pdf").read_bytes())})
    page = phone(server, "ask?user=dana")
    accessible(page)
    answered(page, "How often should I descale the kettle?")
    accessible(page)
    own = {"model was sent": "was sent"} if has_model else {"Rename": "Rename", "Forget conversation": "Forget this"}
    look_into(page, {"source, shop": "guide.pdf"} | own)


def test_the_library(phone, server, folder, accessible, fits, look_into):
    for name in ("docs/shipping.xlsx", "docs/gone.xlsx"):
        server.dana.post("/documents", files={"file": (name, (SAMPLES / "shipping.xlsx").read_bytes())})
    page = phone(server, "documents", who="dana")
    accessible(page)
    look_into(page, {"Remove: docs": "Forget this document"})
    choose(page, "Replace: docs", file("other.xlsx", "Other."))
    fits(page, "with other.xlsx?")
    page.keyboard.press("Escape")
    (folder / "shipping.xlsx").write_text("Other.")
    choose(page, "Choose a folder", folder)
    fits(page, "of the same name?")
    enter(page, "Keep what is stored")
    expect(page.get_by_text("Kept as stored")).to_be_visible()
    accessible(page)
    look_into(page, {"Remove what is gone": "gone from the folder"})
    page.get_by_role("link", name="shipping.xlsx").press("Enter")
    expect(page.get_by_role("table").first).to_be_visible()
    accessible(page)


def test_choosing_a_scan_again_for_ocr(phone, server, notes, accessible, look_into):
    picture = scan("The gate closes at midnight")
    server.dana.post("/documents", files={"file": ("sign.png", picture)})
    page = phone(server, "documents", who="dana", refusals=[404])
    accessible(page)
    look_into(page, {"Read with OCR": "Choose the file again"})
    enter(page, "Read with OCR")
    choose(page, "Choose the file", file("sign.png", picture))
    expect(page.get_by_text("Read sign.png with OCR.")).to_be_visible(timeout=120_000)
    assert "midnight" in notes.read("sign.png", user="dana")


def test_people(phone, served, memory, accessible, fits, look_into):
    said = memory.conversation("chat", user="dana").add("user", "I am allergic to peanuts. We keep bees.")
    memory.remember("Has hives.", user="dana", pinned=True, origin=Origin(session="chat", message=said.id))
    page = phone(served, "people?user=dana")
    accessible(page)
    look_into(
        page,
        {
            "Said ": "Conversation",
            "Correct: Has hives": "Correct this fact",
            "Expire": "stop being true",
            "Where it came from": "came from",
            "Forget this person": "Forget dana",
        },
    )
    page.get_by_label("with this phrase").fill("zebra")
    look_into(page, {"Preview": "zebra"})
    enter(page, "Correct: the line I am allergic")
    fits(page, "Correct this line")
    page.keyboard.type("No more. ")
    enter(page, "Save")
    fits(page, "Replace this line")


def test_search_and_the_other_views(phone, server, notes, accessible, look_into):
    server.dana.post("/documents", files={"file": ("shipping.xlsx", (SAMPLES / "shipping.xlsx").read_bytes())})
    notes.remember("Deploy on Mondays.", group="ops")
    page = phone(server, "search?q=Canada&user=dana")
    page.get_by_label("I expected this").fill("Canada")
    page.keyboard.press("Enter")
    expect(page.get_by_text("It is found")).to_be_visible()
    accessible(page)
    look_into(page, {"shipping.xlsx": "shipping.xlsx"})
    for view in ("#/people?group=ops", "#/nowhere"):
        page.goto(f"{server.url}/{view}")
        expect(page.locator(f"main[data-shown='{view}']")).to_be_visible()
        accessible(page)
    accessible(page := phone(server, "", who=None, refusals=[401]))
    page.goto(f"{server.url}/docs")
    expect(page.locator("#SearchRequest")).to_be_visible()
    accessible(page)
