"""Answers stay what they were, and say what is doubtful about them."""

import asyncio
import json
import threading

import httpx2
import pytest
from playwright.sync_api import expect

from memory_rag.testing import ScriptedModel
from tests.web.steps import answered, ask, press

REFUNDS = "How long do refunds take?"


def test_an_old_answer_is_marked_as_changed_or_gone(visit, serve, answering, notes, folder):
    (folder / "returns.md").write_text("Refunds take 30 days.")
    (folder / "other.md").write_text("Owls hoot.")
    notes.ingest(folder)
    page = visit(answering("Refunds take 30 days [1]."), who="dana")
    answer = answered(page, REFUNDS)
    expect(answer.locator(".tag")).to_have_count(0)
    (folder / "returns.md").write_text("Refunds take 14 days.")
    notes.ingest(folder)
    # The server is started again, now with a model.
    page = visit(serve(ScriptedModel("Unused."), store=notes), page.url.partition("#/")[2], who="dana")
    answer = page.locator(".answer")
    expect(answer.locator(".tag")).to_have_text(["Changed"])
    expect(answer).to_contain_text("30 days")
    (folder / "returns.md").unlink()
    notes.ingest(folder)
    page.reload()
    expect(answer.locator(".tag")).to_have_text(["Gone"])
    expect(answer).to_contain_text("30 days")


def test_a_quotation_goes_when_its_source_is_forgotten(visit, server, notes):
    notes.add("Refunds take 30 days.", source="returns.md")
    page = visit(server, who="dana")
    answer = answered(page, REFUNDS)
    notes.forget(source="returns.md")
    page.reload()
    expect(answer.locator(".tag")).to_have_text(["Gone"])
    expect(answer).not_to_contain_text("30 days")


def test_a_question_with_no_stored_answer_does_not_pass_todays_off_as_it(visit, server, notes):
    notes.add("Refunds take 30 days.", source="returns.md")
    notes.conversation("old", user="dana").add("user", REFUNDS)
    page = visit(server, "ask/old", who="dana")
    press(page, "Find today's")
    expect(page.locator(".answer")).to_contain_text("These are today's quotations")
    expect(page.locator("blockquote")).to_contain_text(["30 days"])


def test_a_folder_is_looked_in_alone_also_after_a_reload(visit, server, notes):
    folders = ["policies", "archive/2019/policies", "Reports [2024]", "!Important", "hr", "HR"]
    for days, name in enumerate(folders, 11):
        notes.add(f"Refunds take {days} days.", source=f"{name}/returns.md")
    page = visit(server, who="dana")
    for name in folders:
        page.get_by_label("Look in").select_option(name)
        page.reload()
        expect(page.get_by_label("Look in")).to_have_value(name)
        expect(answered(page, REFUNDS).locator(".cited button")).to_have_text([f"{name}/returns.md"])


def test_what_was_doubtful_about_a_models_answer_stays(visit, serve, notes, streaming):
    def ending(reason):
        return {"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]}

    notes.add("Refunds take 30 days.", source="returns.md")
    cases = {
        "cut off at the model's limit": (REFUNDS, streaming("They take", ending("length")).response),
        "was filtered": (REFUNDS, streaming("They", ending("content_filter")).response),
        "answer is empty": (REFUNDS, streaming(ending("stop")).response),
        "broke off": (REFUNDS, streaming("They take").response),
        "lacks a number, date or name in it: Refunds take 45 days": (
            REFUNDS,
            "\N{HONEYBEE} Yes. Refunds take 45 days [1].",
        ),
        "Nothing was found": ("Who painted Guernica?", "Picasso did."),
    }
    page = visit(serve(ScriptedModel(*(reply for _, reply in cases.values())), store=notes), who="dana")
    for notice, (question, _) in cases.items():
        expect(answered(page, question)).to_contain_text(notice)
    page.reload()
    expect(page.locator(".answer")).to_contain_text(list(cases))


def test_a_long_answer_is_followed_and_is_still_there_after_another_view(visit, serve, notes):
    goes_on = threading.Event()

    class Paused(httpx2.AsyncByteStream):
        async def __aiter__(self):
            for text, reason in (("A line.\n\n" * 80 + "So far.", None), (" The end.", "stop")):
                chunk = {"choices": [{"index": 0, "delta": {"content": text}, "finish_reason": reason}]}
                yield f"data: {json.dumps(chunk)}\n\n".encode()
                await asyncio.to_thread(goes_on.wait, 60)

    reply = httpx2.Response(200, stream=Paused(), headers={"content-type": "text/event-stream"})
    page = visit(serve(ScriptedModel(reply), store=notes))
    ask(page, "Tell a story")
    expect(page.get_by_text("So far.")).to_be_in_viewport()
    page.get_by_label("Your question").fill("My next question")
    page.get_by_role("link", name="Documents", exact=True).click()
    expect(page.locator(".drop")).to_be_visible()
    page.go_back()
    expect(page.get_by_text("So far.")).to_be_in_viewport()
    goes_on.set()
    expect(page.locator(".answer").get_by_role("button", name="Forget")).to_be_in_viewport()
    expect(page.get_by_label("Your question")).to_have_value("My next question")


def test_an_answer_that_was_stored_as_it_was_stopped_is_shown(visit, answering, notes):
    notes.add("Refunds take 30 days.", source="returns.md")
    page = visit(answering("In 30 days [1]."), who="dana")

    def stop_too_late(route):
        response = route.fetch()
        page.keyboard.press("Escape")
        route.fulfill(response=response)

    page.route("**/chat?*", stop_too_late)
    expect(answered(page, REFUNDS)).to_contain_text("30 days")
    expect(page.get_by_label("Your question")).to_have_value("")


def test_markdown_is_whole_and_code_cites_nothing(visit, serve, notes, accessible):
    notes.add("Refunds take 30 days.", source="returns.md")
    text = "## Refunds\n\n> They take 30 days [1].\n\n---\n\n_Soon_, ~~never~~, b[1] too"
    text += "\n\n1. Run:\n   ```\n   a[1] + f( [1] )\n   ```"
    page = visit(serve(ScriptedModel(text), store=notes), who="dana")
    answer = answered(page, REFUNDS)
    assert [answer.locator(tag).count() for tag in ("h3", "blockquote", "hr", "em", "s", "button.mark")] == [1] * 6
    expect(answer.locator("li pre")).to_have_text("a[1] + f( [1] )")
    accessible(page)


@pytest.mark.parametrize(
    ("name", "shown"),
    [("returns.md", "Refunds take 30 days by refund_all, see terms."), ("returns.txt", "**30 days** by `refund_all`")],
)
def test_a_quotation_is_formatted_if_its_source_is_markdown(visit, server, notes, name, shown):
    notes.add("Refunds take **30 days** by `refund_all`, see [terms](terms.md).", source=name)
    page = visit(server, who="dana")
    answer = answered(page, REFUNDS)
    expect(answer.locator("blockquote")).to_contain_text(shown)
    answer.locator("button.mark").click()
    expect(page.locator("mark").first).to_contain_text("Refunds take")


def test_a_conversation_is_titled_renamed_and_copied(visit, answering, notes):
    server = answering("In 30 days [1].")
    page = visit(server, who="dana", permissions=["clipboard-read", "clipboard-write"])
    expect(page.locator(".steps li").first).to_contain_text("Add some documents")
    notes.add("Refunds take 30 days.", source="returns.md")
    press(answered(page, REFUNDS), "Copy")
    expect(page.locator("#status")).to_contain_text("Copied")
    copied = page.evaluate("() => navigator.clipboard.readText()")
    assert ("30 days" in copied, "[1] returns.md" in copied) == (True, True)
    expect(page.get_by_role("heading", level=1)).to_have_text(REFUNDS)
    press(page, "Rename")
    page.get_by_label("Title").fill("Money back")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("Money back")
    expect(page.locator(".sessions a")).to_contain_text(["Money back"])
