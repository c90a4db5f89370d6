"""A citation opens its source at its place."""

import os

import openai
import pytest
from playwright.sync_api import expect

from memory_rag.serve.answering import Upstream
from memory_rag.testing import ScriptedModel
from tests.web.steps import SAMPLES, answered, pdf, press, scan, upload

PLACES = {
    "shipping.xlsx": ("What does express shipping to Canada cost?", "To Canada, express shipping costs $22 [1]."),
    "shop-training.pptx": ("Need the old kettle work?", "The old kettle need not work [1]."),
    "models.md": ("What is the cord length?", "The cord length is 75 cm [1]."),
    "lid-replacement-notice.eml": ("Are Birch kettles affected?", "Birch kettles are not affected [1]."),
}


def send(server, name, data):
    server.admin.post("/documents", files={"file": (name, data)}).raise_for_status()


def test_a_row_a_slide_markdown_and_mail_open_as_what_they_are(visit, serve, notes, accessible, has_model):
    server = serve(ScriptedModel(*(text for _, text in PLACES.values())) if has_model else None, store=notes)
    page = visit(server, who="dana")
    panel = page.get_by_role("dialog")

    def opened(name):
        send(server, f"{name}/{name}", (SAMPLES / name).read_bytes())
        page.goto(f"{server.url}/#/ask?in={name}")
        expect(page.get_by_label("Look in")).to_have_value(name)
        answered(page, PLACES[name][0])
        page.reload()
        page.locator("button.mark").first.click()
        expect(panel.locator("mark").first).to_be_in_viewport()
        if not has_model:  # The panel is the same with one.
            accessible(page)

    opened("shipping.xlsx")
    expect(panel.locator("caption")).to_have_text("Shipping")
    expect(panel.locator("th").first).to_have_text("Destination")
    expect(panel.locator("tr:has(mark) td:first-child")).to_have_text(["Canada"])
    opened("shop-training.pptx")
    expect(panel.get_by_label("Slide")).to_have_value("4")
    expect(panel.locator(".notes mark")).to_contain_text("need not work")
    expect(panel.locator(".slide")).not_to_contain_text("need not work")
    press(panel, "Previous")
    expect(panel.locator(".slide h3")).to_have_text("Saving energy")
    opened("models.md")
    expect(panel.locator("tr:has(mark) td:first-child")).to_have_text(["Cord length"])
    opened("lid-replacement-notice.eml")
    expect(panel.locator("dt")).to_have_text(["Subject", "From", "To", "Date"])
    expect(panel.locator("mark").last).to_contain_text("affected")


def test_page_22_of_500_opens_alone_with_its_words_marked(visit, serve, notes, accessible, has_model):
    texts = [f"Shelf {'abcdefghij'[number % 10] * (3 + number // 10)} is dusty." for number in range(500)]
    texts[21] = "Bats sleep by day in the loft.\n\n\n\nThe barn owls nest in the tower."
    server = serve(ScriptedModel("The owls nest in the tower [1].") if has_model else None, store=notes)
    send(server, "birds.pdf", data := pdf(*texts))
    page, fetched = visit(server, who="dana"), []
    page.on("request", lambda request: fetched.append(request.url.split("/")[3]))
    answered(page, "Where do the barn owls nest?").locator("button.mark").first.click()
    panel = page.get_by_role("dialog")
    expect(panel.get_by_role("img", name="Page 22.")).to_be_visible()
    sheet, mark, answer = (
        one.bounding_box() for one in (panel.locator("canvas"), panel.locator(".sheet mark"), page.locator(".answer"))
    )
    assert 50 / 297 < (mark["y"] - sheet["y"]) / sheet["height"] < 60 / 297  # The fifth line, in mm of an A4 page.
    assert answer["x"] + answer["width"] <= sheet["x"]
    assert [fetched.count(route) for route in ("sections", "originals", "documents")] == [1, 0, 0]
    accessible(page)
    press(panel, "Next")
    expect(panel.get_by_role("img", name="Page 23.")).to_be_visible()
    expect(panel.locator("mark")).to_have_count(0)
    panel.get_by_role("spinbutton").fill("500")
    page.keyboard.press("Enter")
    expect(panel.get_by_role("img", name="Page 500.")).to_be_visible()
    with page.expect_download() as saved:
        press(panel, "Download the original")
    assert (saved.value.suggested_filename, saved.value.path().read_bytes()) == ("birds.pdf", data)
    panel.get_by_role("link", name="Read the whole document").click()
    expect(page.locator("main").get_by_role("spinbutton")).to_have_value("22")
    expect(page.locator("main .sheet mark")).to_be_in_viewport()


def test_a_pdf_with_no_original_shows_the_text_of_its_page(visit, server, notes):
    notes.add(pdf("Bats sleep by day.", "Owls nest in the tower."), source="birds.pdf")
    page = visit(server, "search?q=owls")
    press(page, "birds.pdf")
    expect(page.locator("mark")).to_have_text("Owls nest in the tower.")
    expect(page.get_by_role("dialog")).to_contain_text("The original is not kept")
    expect(page.get_by_role("button", name="Download the original")).to_have_count(0)


def test_a_scan_is_read_at_a_button_and_a_damaged_file_is_told_in_plain_words(visit, server, accessible):
    page = visit(server, "documents", who="dana", refusals=[400])
    upload(page, "report.docx", b"PK\x03\x04 and no more")
    expect(page.locator("main li", has_text="report.docx")).to_contain_text("damaged")
    expect(page.locator("body")).not_to_contain_text("zip")
    upload(page, "sign.png", scan("The gate closes at midnight"))
    expect(page.get_by_role("button", name="Read with OCR")).to_be_visible()
    expect(page.locator("body")).not_to_contain_text("--ocr")
    accessible(page)
    press(page, "Read with OCR")
    expect(page.get_by_text("Read sign.png with OCR.")).to_be_visible(timeout=120_000)
    page.goto(f"{server.url}/#/search?q=gate")
    press(page.locator(".hits"), "sign.png")
    expect(page.locator(".sheet mark")).to_be_visible(timeout=120_000)


def test_a_real_model_answers_and_its_answer_stays(visit, serve, notes, accessible):
    url = os.environ.get("MEMORY_RAG_TEST_LLM") or pytest.skip("MEMORY_RAG_TEST_LLM names no chat server")
    notes.add("Refunds are given within 30 days of delivery.", source="returns.md")
    page = visit(serve(Upstream("smollm2", openai.AsyncOpenAI(base_url=url, api_key="none")), store=notes), who="dana")
    page.get_by_label("Your question").fill("Within how many days are refunds given? Answer in one sentence.")
    page.keyboard.press("Enter")
    expect(page.locator(".answer").get_by_role("button", name="Forget")).to_be_visible(timeout=300_000)
    written = page.locator(".answer .prose").inner_text()
    page.reload()
    expect(page.locator(".answer .prose")).to_have_text(written, use_inner_text=True)
    assert written.strip()
    accessible(page)
