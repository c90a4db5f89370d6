import json
import re
import threading
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from memory_rag import Memory, Origin
from memory_rag.evaluate import load
from memory_rag.testing import ScriptedModel, failure
from tests.web.steps import answered, ask, press, upload

HOSTILE = "<img src=x onerror=alert(1)>"


@pytest.mark.parametrize(("width", "scheme"), [(1200, "light"), (360, "dark")])
def test_every_view_is_accessible_empty_and_full(visit, served, memory, accessible, width, scheme):
    def look_at(*views):
        for view in views:
            accessible(visit(served, view, viewport={"width": width, "height": 800}, color_scheme=scheme))

    look_at("ask", "documents", "people", "search", "nowhere")
    memory.add("Refunds are given within 30 days.", source=f"shop/{'long' * 40}.md")
    memory.remember("Deploy on Mondays.", group="ops", pinned=True)
    memory.conversation("chat", user="dana").extend(
        [{"role": "user", "content": "I keep bees."}, {"role": "assistant", "content": "Nice."}]
    )
    look_at("ask/chat?user=dana", "documents", "people?user=dana", "people?group=ops", "search?q=refunds")


def test_with_no_model_answers_are_quotations_that_outlast_a_reload(visit, served, memory, accessible):
    memory.add("Intro.\n\n# Refunds\n\n\N{HONEYBEE} Refunds take 30 days.", source="shop/returns.md")
    memory.add("Refunds take 9 days.", source="old/returns.md")
    page = visit(served, who="dana")
    page.get_by_label("Look in").select_option("shop")
    ask(page, "How long do refunds take?")
    for _ in range(2):
        expect(page.locator("blockquote")).to_contain_text(["30 days"])
        expect(page.locator(".answer")).not_to_contain_text("9 days")
        expect(page.get_by_text("no model wrote this")).to_be_visible()
        expect(page.locator(".question")).to_contain_text("In shopForget")
        page.reload()
    press(page, "shop/returns.md")
    expect(page.locator("mark")).to_have_text(re.compile("Refunds take 30 days"))
    accessible(page)


def test_quotations_that_may_not_answer_say_so(visit, served, memory):
    memory.add("Refunds take 30 days.", source="returns.md")
    page = visit(served, who="dana")
    ask(page, "Who approves refunds in Norway?")
    expect(page.locator(".answer")).to_contain_text("Not sure.")
    expect(page.locator("blockquote")).to_contain_text(["30 days"])


def test_a_models_answer_stays_text_and_its_citation_tells_of_a_change(visit, serve, shop, accessible):
    text = f"**30 days** [1]\n\n- {HOSTILE}\n- ![leak](http://example.invalid/a.png) [go](javascript:alert)"
    text += "\n\n1. First\n\n2. Second\n   - within\n3. Third\n\n|a|b|\n|-|-|\n|1|2|"
    page = visit(serve(ScriptedModel(text)), who="dana")
    answered(page, "Within how many days are refunds given?")
    expect(page.locator(".answer li").first).to_have_text(HOSTILE)
    assert [page.locator(f".answer {tag}").count() for tag in ("strong", "td", "img", "a")] == [1, 2, 0, 0]
    expect(page.locator(".answer ol li:nth-child(2) li")).to_have_text("within")
    press(page, "What the model was sent")
    expect(page.get_by_role("dialog")).to_contain_text("Refunds are given within 30 days")
    accessible(page)
    shop.add("Refunds are given within 14 days.", source="returns.md")
    page.reload()
    press(page, "returns.md")
    expect(page.get_by_role("dialog")).to_contain_text("has changed since it was cited")
    expect(page.get_by_role("dialog")).to_contain_text("14 days")


def test_an_answer_can_be_stopped_and_a_failure_gives_the_question_back(visit, serve, memory, streaming):
    endless = streaming("Once upon", endless=True)
    page = visit(serve(ScriptedModel(endless.response, failure("It is down.", status=404))), refusals=[502])
    ask(page, "Tell a story")
    expect(page.locator(".answer")).to_contain_text("Once upon")
    press(page, "Stop")
    expect(page.get_by_label("Your question")).to_have_value("Tell a story")
    assert endless.closed.wait(30)
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("It is down")
    assert memory.conversations() == []


def test_an_answer_is_finished_when_its_view_is_left(visit, serve):
    left = threading.Event()
    page = visit(serve(ScriptedModel(lambda request: "The end." * left.wait(30))))
    ask(page, "Tell a story")
    with page.expect_request("**/me"):  # A view's first request, once the view before it has been left.
        page.get_by_role("link", name="Documents", exact=True).click()
    left.set()
    expect(page.locator("#status")).to_contain_text("Your answer is ready")
    page.go_back()
    expect(page.locator(".answer")).to_contain_text("The end.")


def test_documents_are_added_read_replaced_and_removed(visit, served, memory, folder, accessible):
    for name, data in {
        f"{HOSTILE}#?.txt": HOSTILE.encode(),
        "broken.pdf": b"%PDF-1.7 nothing",
        ".env": b"KEY=1",
    }.items():
        (folder / name).write_bytes(data)
    page, name = visit(served, "documents", who="dana", refusals=[400]), f"docs/{HOSTILE}#?.txt"
    page.locator("input[webkitdirectory]").set_input_files(folder)
    expect(page.get_by_text("Added: 1 file. Failed: 1 file. Left out: 1 hidden")).to_be_visible()
    page.reload()
    expect(page.locator("li", has_text="docs/broken.pdf")).to_contain_text("Save or download it again")
    accessible(page)
    press(page, "Dismiss")
    expect(page.get_by_text("docs/broken.pdf")).to_have_count(0)
    page.get_by_title(name).click()
    expect(page.locator(".text")).to_have_text(HOSTILE)
    page.locator("input[type=file]").set_input_files({"name": "new.txt", "mimeType": "text/plain", "buffer": b"Owls."})
    page.get_by_role("dialog").get_by_role("button", name="Replace").click()
    expect(page.locator(".text")).to_have_text("Owls.")
    assert (memory.sources(user="dana"), memory.sources()) == ([name], [])
    press(page, "Remove")
    press(page, "Forget for good")
    expect(page.get_by_text("No documents yet")).to_be_visible()
    dropped = page.evaluate_handle(
        "() => { const d = new DataTransfer(); d.items.add(new File(['Bats.'], 'b.txt')); return d; }"
    )
    page.locator(".drop").dispatch_event("drop", {"dataTransfer": dropped})
    expect(page.get_by_role("link", name="b.txt")).to_be_visible()
    for choice, outcome, text in (
        ("Keep what is stored", "Kept as stored", "Bats."),
        ("Replace with the new", "Updated", "Cats."),
    ):
        page.locator("input[multiple]").set_input_files({"name": "b.txt", "mimeType": "text/plain", "buffer": b"Cats."})
        press(page, choice)
        expect(page.get_by_text(f"{outcome}: 1 file.")).to_be_visible()
        assert memory.read("b.txt", user="dana") == text


def test_a_long_list_is_paged_and_filtered(visit, serve, notes):
    for number in range(60):
        notes.add("Owls.", source=f"note-{number:02}")
    page = visit(serve(store=notes), "documents", who="dana")
    expect(page.locator(".document")).to_have_count(50)
    expect(page.get_by_role("button", name="Remove")).to_have_count(0)
    press(page, "Show more")
    expect(page.locator(".document")).to_have_count(60)
    page.get_by_label("Name or folder contains").fill("NOTE-07")
    page.keyboard.press("Enter")
    expect(page.locator(".tree a")).to_have_text(["note-07"])


def test_facts_are_added_corrected_pinned_and_expired(visit, served, memory, accessible):
    said = memory.conversation("chat", user="dana").add("user", "We have settled in Lyon.")
    memory.remember("Lives in Lyon.", user="dana", origin=Origin(session="chat", message=said.id))
    page = visit(served, "people?user=dana")
    press(page, "Where it came from")
    expect(page.locator("blockquote")).to_have_text("We have settled in Lyon.")
    page.keyboard.press("Escape")
    press(page, "Correct: Lives")
    page.get_by_label("The fact", exact=True).fill("Lives in Porto.")
    accessible(page)
    press(page, "Save")
    page.get_by_text("History (1)").click()
    expect(page.locator(".rows details")).to_contain_text("Lives in Lyon.")
    press(page, "Pin")
    expect(page.get_by_text("Pinned", exact=True)).to_be_visible()
    assert [(fact.text, fact.pinned) for fact in memory.facts(user="dana")] == [("Lives in Porto.", True)]
    press(page, "Expire")
    press(page, "Expire now")
    expect(page.get_by_text("No longer holds")).to_be_visible()
    page.get_by_label("A new fact").fill("Keeps bees.")
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Pin: Keeps bees.")).to_be_visible()
    assert [fact.text for fact in memory.facts(user="dana")] == ["Keeps bees."]
    press(page, "It still holds")
    expect(page.get_by_text("No longer holds")).to_have_count(0)
    assert {fact.text for fact in memory.facts(user="dana")} == {"Keeps bees.", "Lives in Porto."}


def test_a_person_is_downloaded_and_forgotten_after_a_preview(visit, served, memory, accessible):
    for user in ("dana", "omar"):
        memory.conversation("chat", user=user).extend(
            {"role": "user", "content": f"{user} {text}"} for text in ("left Acme", "rows", "sings")
        )
    page = visit(served, "ask/chat?user=dana")
    press(page, "Forget: dana sings")
    press(page, "Forget for good")
    expect(page.locator(".question")).to_have_count(2)
    page.get_by_role("link", name="People").click()
    with page.expect_download() as saved:
        press(page, "Download everything")
    with Memory(embedder=None) as copy:
        assert (copy.import_(saved.value.path()).messages, copy.users()) == (2, ["dana"])
    page.get_by_label("with this phrase").fill("acme")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog").locator("li")).to_contain_text(["dana left Acme"])
    accessible(page)
    assert len(memory.conversation("chat", user="dana")) == 2
    press(page, "Forget for good")
    expect(page.get_by_role("dialog")).to_have_count(0)
    expect(page.get_by_role("status")).to_have_text("Forgot 1 message.")
    expect(page.locator("main:not([aria-busy])")).to_be_visible()
    press(page, "Forget this person")
    press(page, "Forget for good")
    expect(page.get_by_role("heading", level=1)).to_have_text("People")
    assert memory.users() == ["omar"]


def test_search_says_what_ranked_a_hit_and_why_another_was_lost(visit, served, shop, tmp_path, accessible):
    page = visit(served, "search")
    page.get_by_label("Search for").fill("Aster price")
    page.keyboard.press("Enter")
    expect(page.locator(".hits > li").first).to_contain_text("Same words")
    page.get_by_label("Kind").select_option("fact")
    expect(page.get_by_text("Nothing was found")).to_be_visible()
    page.get_by_label("I expected this").fill("aster-price.md")
    page.keyboard.press("Enter")
    expect(page.get_by_text("A filter keeps it out")).to_be_visible()
    press(page, "Save as a test case")
    with page.expect_download() as saved:
        press(page, "Download the saved cases")
    accessible(page)
    saved.value.save_as(cases := tmp_path / "cases.jsonl")
    assert json.loads(cases.read_text()) == {"question": "Aster price", "source": "aster-price.md"}
    shop.export(tmp_path / "export.jsonl")
    assert len(load(tmp_path / "export.jsonl", questions=cases).questions) == 1
    assert "saved-questions.jsonl" not in [hit.source for hit in shop.search("Aster price", k=20)]


def test_a_users_token_typed_by_keyboard_shows_that_user_alone(visit, served, memory, accessible):
    for user in ("dana", "omar"):
        memory.remember(f"A secret of {user}.", user=user)
    page = visit(served, "people?user=omar", who=None, refusals=[401])
    accessible(page)
    page.keyboard.press("Tab")
    page.keyboard.type("wrong\n")
    expect(page.get_by_role("alert")).to_contain_text("does not know that token")
    page.keyboard.type(served.headers("dana")["Authorization"].removeprefix("Bearer ") + "\n")
    expect(page.locator("main")).to_contain_text("A secret of dana.")
    expect(page.locator("body")).not_to_contain_text("omar")
    press(page, "Sign out")
    expect(page.get_by_label("Token")).to_be_visible()


@pytest.mark.parametrize(
    ("who", "view", "user"),
    [("admin", "", None), (None, "", None), ("admin", "&user=omar", "omar"), ("dana", "", "dana")],
)
def test_a_saved_case_is_exported_and_imported(visit, serve, notes, tmp_path, who, view, user):
    page = visit(serve(store=notes, access={} if who else {"tokens": None}), f"search?q=owls{view}", who=who)
    page.get_by_label("I expected this").fill("barn owls")
    page.keyboard.press("Enter")
    press(page, "Save as a test case")
    expect(page.get_by_text("Saved in")).to_be_visible()
    notes.export(tmp_path / "export.jsonl")
    with Memory(embedder=None) as copy:
        copy.import_(tmp_path / "export.jsonl")
        assert "barn owls" in copy.read("saved-questions.jsonl", user=user)
        assert copy.sources(user="eli") == []


@pytest.mark.parametrize(
    ("who", "user", "readable"),
    [("admin", "dana", ["ops"]), ("admin", "omar", []), ("admin", "new", []), (None, "dana", [])],
)
def test_an_admin_who_acts_as_a_user_reads_only_that_users_groups(visit, serve, notes, who, user, readable):
    for group in ("ops", "board"):
        notes.remember(f"The pinned zq{group}.", group=group, pinned=True)
        notes.add(f"The budget is zq{group}.", source=f"zq{group}.txt", group=group)
    model = ScriptedModel("Noted.")
    page = visit(serve(model, store=notes, access={} if who else {"tokens": None}), f"ask?user={user}", who=who)
    ask(page, "What is the budget?")
    expect(page.locator(".answer")).to_contain_text("Noted.")
    assert [group for group in ("ops", "board") if f"zq{group}" in str(model.requests)] == readable
    page.get_by_role("link", name="Documents", exact=True).click()
    expect(page.locator(".drop")).to_be_visible()
    expect(page.locator(".tree a")).to_have_text([f"zq{group}.txt" for group in readable])


@pytest.mark.parametrize("step", ["Filter", "Dismiss", "Remove", "reload"])
def test_who_can_read_uploads_stays_as_chosen(visit, server, notes, step):
    notes.add("Owls.", source="owls.txt", group="ops")
    server.admin.post("/documents", files={"file": ("broken.pdf", b"%PDF-1.7 nothing")})
    page = visit(server, "documents")
    page.get_by_label("Who can read them").select_option("group:ops")
    if step == "reload":
        page.reload()
    else:
        before = page.locator(".drop").element_handle()
        press(page, step)
        if step == "Remove":  # The group's last document.
            press(page, "Forget for good")
        before.wait_for_element_state("hidden")
    expect(page.get_by_label("Who can read them")).to_have_value("group:ops")
    upload(page, "bats.txt", "Bats.")
    expect(page.get_by_text("Added: 1 file.")).to_be_visible()
    assert (notes.sources(), notes.read("bats.txt", groups=["ops"])) == ([], "Bats.")


@pytest.fixture
def policies(notes):
    """Four documents with one name and one first passage, by the label of each one's owner."""
    owners = {"Only dana": {"user": "dana"}, "Group ops": {"group": "ops"}, "Group hr": {"group": "hr"}, "Shared": {}}
    for label, owner in owners.items():
        notes.add(f"# Leave\n\nLeave is 25 days.\n\n# Owner\n\nOwned by {label}.", source="policy.txt", **owner)
    return list(owners)


@pytest.mark.parametrize(
    ("who", "label"), [("dana", "Group ops"), ("dana", "Group hr"), ("dana", "Only dana"), ("admin", "Everyone")]
)
def test_an_upload_asks_before_it_replaces_any_owners_document(visit, server, policies, who, label):
    page = visit(server, "documents?user=dana", who=who)
    page.get_by_label("Who can read them").select_option(label=label)
    upload(page, "policy.txt", "New.")
    press(page, "Keep what is stored")
    expect(page.get_by_text("Kept as stored: 1 file.")).to_be_visible()


def test_documents_with_one_name_are_each_listed_opened_and_removed(visit, server, policies):
    page = visit(server, "documents?user=dana")
    for label in reversed(policies):
        expect(page.locator(".document")).to_have_count(policies.index(label) + 1)
        page.locator(".document", has_text=label).get_by_role("link").click()
        expect(page.locator(".text")).to_contain_text(f"Owned by {label}.")
        with page.expect_download() as saved:
            press(page, "Download the text")
        assert label in saved.value.path().read_text()
        press(page, "Remove")
        press(page, "Forget for good")
    expect(page.get_by_text("No documents yet")).to_be_visible()


def test_a_hit_opens_its_own_among_documents_with_one_name(visit, server, policies):
    page = visit(server, "search?q=owned", who="dana")
    for label in policies:
        press(page.locator(".hits > li", has_text=f"Owned by {label}."), "policy.txt")
        page.get_by_role("link", name="Read the whole document").click()
        expect(page.locator("main .text")).to_contain_text(f"Owned by {label}.")
        page.go_back()


def test_an_old_version_of_a_fact_is_refused_as_out_of_date(visit, server, notes):
    fact = notes.remember("Lives in Lyon.", user="dana")
    page = visit(server, "people", who="dana", refusals=[409])
    for city, steps in {
        "Porto": ["Pin"],
        "Braga": ["Expire", "Expire now"],
        "Nice": ["Correct: Lives", "Save"],
    }.items():
        fact = notes.update_fact(fact.id, f"Lives in {city}.", user="dana")
        for step in steps:
            press(page, step)
        expect(page.get_by_role("button", name=f"Pin: Lives in {city}.")).to_be_visible()
        expect(page.locator("#status")).to_contain_text("out of date")
        assert notes.facts(user="dana") == [fact]


@pytest.mark.parametrize(
    ("since", "day"), [(None, "2023-06-01"), ("2020-01-01", "2023-06-01"), (None, "1969-07-20"), (None, "2999-01-01")]
)
def test_a_correction_and_an_expiry_are_stored_as_typed(visit, server, notes, since, day):
    notes.remember("mr mcdonald", user="dana", time=since)
    page = visit(server, "people", who="dana", timezone_id="UTC")
    press(page, "Correct: mr")
    page.get_by_label("The fact", exact=True).fill("Mr McDonald")
    press(page, "Save")
    page.get_by_role("button", name="Expire: Mr McDonald", exact=True).click()
    page.get_by_label("From this day on").fill(day)
    press(page, "Save")
    expect(page.get_by_role("dialog")).to_have_count(0)
    fact = notes.facts(user="dana", history=True)[-1]
    assert (fact.text, fact.expires.date().isoformat()) == ("Mr McDonald", day)


def test_a_future_fact_is_listed_as_not_in_force(visit, server, notes):
    notes.remember("Lives in Lyon.", user="dana", key="home", time="2020-01-01")
    notes.remember("Lives in Porto.", user="dana", key="home", time=datetime.now(UTC) + timedelta(days=90))
    facts = visit(server, "people", who="dana").locator("section", has_text="A new fact").locator("li")
    expect(facts).to_contain_text(["Not in force until", "Since"])


def test_the_reference_lists_every_route_with_no_token_and_no_other_host(visit, server, accessible):
    page = visit(server, who=None, refusals=[401])
    assert "default-src 'none'" in page.goto(f"{server.url}/docs").headers["content-security-policy"]
    expect(page.locator(".card", has_text="POST /search")).to_contain_text("Body: SearchRequest")
    expect(page.locator("main")).not_to_contain_text("`")
    expect(page.locator("#SearchRequest")).to_contain_text("k: integer (default 5, minimum 1, maximum 200)")
    paths = server.anonymous.get("/openapi.json").json()["paths"]
    assert {f"{method.upper()} {path}" for path in paths for method in paths[path]} <= {
        *page.locator("h3").all_inner_texts()
    }
    accessible(page)
