"""What is remembered can be seen, corrected and removed, by keyboard too."""

import re
from importlib.resources import files

from playwright.sync_api import expect

from memory_rag.retrieval.search import STEPS
from memory_rag.retrieval.signals import WEIGHTS
from memory_rag.testing import ScriptedModel
from tests.web.steps import answered, press


def test_a_profile_line_is_shown_where_it_was_said_removed_and_corrected(visit, served, memory, accessible):
    memory.conversation("lunch", user="dana").add("user", "I live in Lyon. I am allergic to peanuts.")
    memory.conversation("trip", user="dana").add("user", "I live in Lyon. Which train goes to Paris?")
    memory.remember("Prefers green tea.", user="dana")
    page = visit(served, "people", who="dana")
    profile, shown = page.locator("section", has_text="What is known"), page.get_by_role("dialog")
    for line in ("I am allergic to peanuts.", "Prefers green tea."):
        profile.locator("li", has=page.get_by_text(line, exact=True)).get_by_role("button").first.click()
        expect(shown.locator("mark")).to_have_text(line)
        expect(shown).not_to_contain_text("has changed")
        page.keyboard.press("Escape")
    press(profile, "Remove: the line I live in Lyon.")
    expect(shown.locator("li")).to_contain_text(["Becomes: [removed] I am allergic", "Becomes: [removed] Which train"])
    accessible(page)
    press(page, "Forget for good")
    expect(profile).not_to_contain_text("Lyon")
    assert memory.grep("Lyon", user="dana") == []
    press(profile, "Correct: the line I am allergic to peanuts.")
    page.get_by_label("What is true").fill("I am allergic to walnuts.")
    press(page, "Save")
    press(page.get_by_role("dialog", name="Replace this line"), "Replace")
    expect(profile).to_contain_text("walnuts")
    expect(profile).not_to_contain_text("peanuts")


def test_a_removed_line_goes_from_the_answer_that_repeated_it(visit, serve, memory, has_model):
    memory.conversation("20240503", user="dana").extend(
        {"role": "user", "content": text} for text in ("Good morning to you.", "I live in Lyon.")
    )
    page = visit(serve(ScriptedModel("You live in Lyon [1].") if has_model else None), who="dana")
    answer = answered(page, "Where do I live?")
    expect(answer.locator(".cited button")).to_have_text(["Conversation: Good morning to you."])
    page.get_by_role("link", name="People").click()
    press(page, "in “Good morning to you.”")
    expect(page.get_by_role("dialog", name="Conversation: Good morning to you.")).to_be_visible()
    page.keyboard.press("Escape")
    press(page, "Remove: the line I live in Lyon.")
    expect(page.get_by_role("dialog").locator("li")).to_contain_text(["Good morning to you.", "Where do I live?"])
    expect(page.get_by_role("dialog")).not_to_contain_text("20240503")
    press(page, "Forget for good")
    expect(page.get_by_role("dialog")).to_have_count(0)
    page.go_back()
    expect(answer.locator(".tag")).to_have_text(["Gone"])
    expect(page.locator("main")).not_to_contain_text("Lyon")


def test_search_finds_a_models_answer_and_no_quoted_one(visit, answering, notes, has_model):
    notes.add("Refunds take 30 days.", source="returns.md")
    page = visit(answering("They take 30 days [1]."), who="dana")
    answered(page, "How long do refunds take?")
    page.get_by_role("link", name="Search", exact=True).click()
    page.get_by_label("Search for").fill("30 days")
    page.keyboard.press("Enter")
    expect(page.locator(".hits")).to_contain_text("returns.md")
    said = page.locator(".hits > li", has_text="Conversation: How long do refunds take?").filter(has_text="30 days")
    expect(said).to_have_count(int(has_model))


def test_every_signal_and_step_has_a_name_on_the_screen():
    script = (files("memory_rag") / "web/search.js").read_text().partition("const STAGES")[0]
    assert set(re.findall(r"^  (\w+):", script, re.M)) == {*WEIGHTS, *(step.__name__ for step in STEPS)}


def test_no_more_is_forgotten_than_was_previewed(visit, server, notes):
    notes.remember("Works at Acme.", user="dana")
    page = visit(server, "people", who="dana", refusals=[409])
    page.get_by_label("with this phrase").fill("acme")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog").locator("li")).to_have_count(1)
    notes.remember("Has Acme shares.", user="dana")
    press(page, "Forget for good")
    expect(page.get_by_text("Here is a new preview")).to_be_visible()
    expect(page.get_by_role("dialog").locator("li")).to_have_count(2)
    assert len(notes.facts(user="dana")) == 2
    press(page, "Forget for good")
    expect(page.get_by_text("No facts yet")).to_be_visible()


def test_a_facts_history_stands_under_its_own(visit, server, notes):
    old = notes.remember("Drives a Fiat.", user="dana", time="2020-01-01")
    notes.update_fact(old.id, "Drives a Volvo.", user="dana", time="2024-01-01")
    notes.remember("Keeps bees.", user="dana", time="2024-01-01")
    facts = visit(server, "people", who="dana").locator("section", has_text="A new fact")
    expect(facts.locator("li", has_text="Volvo")).to_contain_text("Fiat")
    expect(facts.locator("li", has_text="bees")).not_to_contain_text("History")


def test_why_not_takes_quotation_marks_and_the_filters_on_the_screen(visit, server, notes):
    notes.add("Refunds take 30 days.", source="shop/returns.md", time="2024-05-03")
    notes.add("Owls hoot.", source="birds/owls.md")
    page = visit(server, "search?q=refunds")

    def why(expected):
        page.get_by_label("I expected this").fill(expected)
        page.keyboard.press("Enter")
        return page.locator(".card")

    for quoted in ('"take 30 days"', "“take 30 days”", "'take 30 days'"):
        page.reload()
        expect(why(quoted)).to_contain_text("It is found")
    page.get_by_label("Before").fill("2020-01-01")
    expect(page.get_by_text("Nothing was found")).to_be_visible()
    expect(why("take 30 days")).to_contain_text("does not pass the filter: “Before”.")
    page.get_by_label("Look in").select_option("birds")
    expect(why("take 30 days")).to_contain_text("filter: “Look in”, “Before”.")


def test_the_focus_stays_where_the_keyboard_was(visit, server, notes):
    notes.add("Refunds take 30 days.", source="returns.md")
    page = visit(server, "people", who="dana")
    page.get_by_label("A new fact").focus()
    page.keyboard.type("Keeps bees.\n")
    expect(page.get_by_role("button", name="Pin: Keeps bees.")).to_be_visible()
    expect(page.get_by_label("A new fact")).to_be_focused()
    page.get_by_role("button", name="Correct: Keeps bees.").press("Enter")
    page.get_by_label("The fact", exact=True).fill("Keeps wasps.")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Correct: Keeps wasps.")).to_be_focused()
    page.get_by_role("link", name="Ask", exact=True).press("Enter")
    mark = answered(page, "How long do refunds take?").locator("button.mark")
    mark.press("Enter")
    expect(page.get_by_role("button", name="Close", exact=True)).to_be_focused()
    page.keyboard.press("Tab")
    page.keyboard.press("Tab")
    expect(page.get_by_role("link", name="Read the whole document")).to_be_focused()
    page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_have_count(0)
    expect(mark).to_be_focused()
