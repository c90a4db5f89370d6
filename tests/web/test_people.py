"""What is remembered can be seen, corrected and removed, by keyboard and on a small screen too."""

from playwright.sync_api import expect

from tests.web.steps import SAMPLES, answered, press


def test_a_profile_line_is_shown_where_it_was_said_removed_and_corrected(visit, served, memory, accessible):
    memory.conversation("lunch", user="dana").add("user", "I live in Lyon. I am allergic to peanuts.")
    memory.conversation("trip", user="dana").add("user", "I live in Lyon. Which train goes to Paris?")
    memory.remember("Prefers green tea.", user="dana")
    page = visit(served, "people", who="dana")
    profile, shown = page.locator("section", has_text="What is known"), page.get_by_role("dialog")
    for line in ("I am allergic to peanuts.", "Prefers green tea."):
        profile.locator("li", has_text=line).get_by_role("button").first.click()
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


def test_every_view_and_dialog_fits_320_pixels_with_large_text(visit, server, notes, accessible):
    for name in ("shipping.xlsx", "user-guide.pdf"):
        server.dana.post("/documents", files={"file": (f"shop/files/{name}", (SAMPLES / name).read_bytes())})
    notes.remember("Keeps bees.", user="dana", pinned=True)
    page = visit(server, "ask?user=dana", viewport={"width": 320, "height": 640}, color_scheme="dark")
    page.context.new_cdp_session(page).send("Page.setFontSizes", {"fontSizes": {"standard": 32}})
    page.reload()
    assert page.evaluate("() => getComputedStyle(document.body).fontSize") == "32px"
    answered(page, "How often should I descale the kettle?")
    views = {
        page.url.partition("#/")[2]: ["source, shop", "Rename"],
        "documents?user=dana": ["Remove: shop"],
        "documents/shop%2Ffiles%2Fshipping.xlsx?user=dana": [],
        "people?user=dana": ["Correct: the line", "Expire"],
        "search?q=Canada&user=dana": ["shipping.xlsx"],
    }
    for view, buttons in views.items():
        page.goto(f"{server.url}/#/{view}")
        expect(page.locator(f"main[data-shown='#/{view}']")).to_be_visible()
        accessible(page)
        for name in buttons:
            page.get_by_role("button", name=name).first.press("Enter")
            expect(page.get_by_role("dialog")).to_be_visible()
            accessible(page)
            assert page.locator("dialog .body").evaluate("(body) => body.scrollWidth <= body.clientWidth")
            page.keyboard.press("Escape")
            expect(page.get_by_role("dialog")).to_have_count(0)
