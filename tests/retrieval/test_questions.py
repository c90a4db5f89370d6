"""Questions as people ask and type them."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from memory_rag import InputError, Message
from memory_rag.retrieval import search, signals

FILLER = ["Bees make honey in June.", "The tram stops at the harbour.", "Granite is an igneous rock."]


def stock(memory, documents, **options):
    for source, text in [*documents.items(), *((f"filler{at}", text) for at, text in enumerate(FILLER))]:
        memory.add(text, source=source, **options)


def sources(hits):
    return list(dict.fromkeys(hit.source for hit in hits))


FILMS = {
    "film": "# Salt Roads\n\nSalt Roads is a 1974 film directed by Ines Varga.",
    "varga": "# Ines Varga\n\nShe grew up in Szeged, where her parents kept a shop.",
    **{f"other{at}": f"# Director {at}\n\nThis film director was born in town {at}." for at in range(8)},
}
BORN = "Where was the director of Salt Roads born?"


def test_a_second_hop_follows_a_name(memory):
    stock(memory, FILMS)
    assert sources(memory.search(BORN))[:2] == ["film", "varga"]
    assert {"film", "varga"} <= {*sources(memory.context(BORN, max_tokens=150).hits)}
    explanation = memory.why(BORN, "Szeged")
    assert explanation.signals["hop"] > 0
    assert "second hop" in explanation.detail


def test_a_hop_stays_within_scope_and_filters(memory):
    stock(memory, {"film": FILMS["film"]})
    memory.add(FILMS["varga"], source="varga", user="omar")
    assert "varga" not in sources(memory.search(BORN, k=50, user="dana"))
    assert sources(memory.search(BORN, k=50, user="omar", sources=["film"])) == ["film"]


def test_a_hop_leads_from_one_conversation_to_another(notes):
    said = [
        "My sister is called Priya.",
        "Priya works at the observatory.",
        *(f"Who works in room {n}?" for n in range(9)),
    ]
    for session, text in enumerate(said):
        notes.conversation(str(session), user="dana").add("user", text)
    assert "observatory" in notes.search("Where does my sister work?", user="dana", k=2)[1].text


def report(revenue):
    pages = [f"## Part {at}\n\n" + f"Routine remarks on matter {at} follow here. " * 12 for at in range(14)]
    return "\n\n".join([*pages, f"## Results\n\nRevenue was {revenue} million."])


@pytest.mark.parametrize("question", ["What was Acme's revenue in FY22?", "acme 2022 revenue"])
def test_a_firm_and_a_year_pick_one_of_many_reports(notes, question):
    names = [f"{firm}_{year}_10K.md" for firm in ("ACME", "BOLT") for year in (2022, 2021)]
    stock(notes, {name: report(at) for at, name in enumerate(names)})
    assert notes.search(question)[0].text.endswith("Revenue was 0 million.")


@pytest.mark.parametrize("name", ["handbook.md", "hr/staff_handbook_2022.md", "q3-report.pdf"])
def test_a_summary_gets_a_spread_of_the_file(notes, name):
    stock(notes, {name: report(1), "memo.md": "Please summarise the handbook by Friday."})
    hits = notes.context(f"Summarise {name}", max_tokens=1500).hits
    places = sorted(hit.location.start / len(report(1)) for hit in hits if hit.source == name)
    assert places[0] == 0
    assert places[-1] > 0.8
    assert 4 <= len(places) < 14


def test_which_documents_gives_many_sources(notes):
    long = "\n\n".join(f"# Room {at}\n\nAsbestos, asbestos and more asbestos." for at in range(70))
    stock(
        notes, {"survey": long} | {f"memo{at}": f"Memo {at} is on many things, and one is asbestos." for at in range(4)}
    )
    assert len(sources(notes.search("Which documents mention asbestos?"))) == 5


@pytest.mark.parametrize(
    ("right", "wrong", "query"),
    [
        ("Released v2.4.1 today.", "Released v2.1.4 today.", "2.4.1"),
        ("Notes on C#.", "Notes on C and C++.", "C#"),
        ("Notes on C++.", "Notes on C and C#.", "c++"),
        ("Sales in fiscal 2022.", "Sales in fiscal 2021.", "FY22"),
        ("Sales in FY2022.", "Sales in FY2021.", "2022"),
        ("The 10-K is out.", "The 10-Q is out.", "10K"),
        ("Die Rechnungen sind bezahlt.", "Die Mahnungen sind bezahlt.", "Rechnung"),
        ("Les chevaux sont dans le pré.", "Les vaches sont dans le pré.", "cheval"),
        *(
            (f"Note {one}.", "Note 12 of 500, 113 and 1234.", other)
            for pair in [
                ("12,500", "12500"),
                ("1.250.000", "1250000"),
                ("+44 113 496 0123", "+441134960123"),
                ("(555) 867-5309", "5558675309"),
                ("GB82 WEST 1234 5698 7654 32", "GB82WEST12345698765432"),
                ("물을", "물"),
                ("책이", "책"),
            ]
            for one, other in (pair, pair[::-1])
        ),
        ("Call Lindqvist today.", "Call Lindgren today.", "lnidqvist"),
        ("Call Lindqvist today.", "Call Lindgren today.", "lidqvist"),
        ("Call Lindqvist today.", "Call Lindgren today.", "Lindquist"),
        ("Call Lidqvist today.", "Call Lindqvist today, Lindqvist!", "lidqvist"),
        ("MAX_TRIES = 3", "if n > MAX_TRIES: stop(MAX_TRIES)", "Where is MAX_TRIES defined?"),
        ("def pay_out(x):\n    return x", "pay_out(1)\npay_out(2) is defined\npay_out(3)", "Where is pay_out defined?"),
    ],
)
def test_as_typed(notes, right, wrong, query):
    stock(notes, {"a": right, "b": wrong})
    assert notes.search(query)[0].source == "a"


def test_a_spelling_is_not_corrected_from_anothers_words(notes):
    notes.add("Call Lindqvist today.", source="a", user="omar")
    notes.add("The printing is done.", source="b")
    assert notes.search("lidqvist", user="dana") == notes.search("painting") == []


def test_a_time_is_shown_in_the_askers_zone(notes):
    notes.conversation("s").extend([Message("user", "I bought a kayak.", time="2025-03-06T05:00")])
    notes.remember("The kayak is green.", time="2025-03-08")
    text = notes.context("kayak", now=datetime(2025, 4, 1, tzinfo=ZoneInfo("America/Los_Angeles"))).text
    assert "2025-03-05" in text
    assert "2025-03-08" in text


NAMES = ["handbook/hr/leave.md", "handbook/it/vpn.PDF", "Report [final].pdf", "hr.txt"]


@pytest.mark.parametrize(
    ("patterns", "expected"),
    [
        (["handbook/hr"], [0]),
        (["./handbook/"], [0, 1]),
        (["*.pdf"], [1, 2]),
        (["leave.md", "hr.txt"], [0, 3]),
        (["Report [final].pdf"], [2]),
        (["handbook", "!*.md"], [1]),
        ("hr.txt", [3]),
        ([], []),
    ],
)
def test_sources_takes_names_folders_and_patterns(notes, patterns, expected):
    stock(notes, dict.fromkeys(NAMES, "An owl."))
    assert {*sources(notes.search("owl", sources=patterns))} == {NAMES[at] for at in expected}


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ({"$gte": 2020}, "bcd"),
        ({"$gt": 2019, "$lt": 2021.5}, "b"),
        ({"$lte": "2020-06-01"}, "d"),
        ({"$ne": 2020}, "acde"),
        ({"$in": [2019, 2022]}, "ac"),
        ({"$nin": [2019, 2022]}, "bde"),
    ],
)
def test_where_takes_ranges(notes, condition, expected):
    for source, year in zip("abcd", (2019, 2020, 2022, "2020-06-01T10:00"), strict=True):
        notes.add("An owl.", source=source, metadata={"year": year})
    notes.add("An owl.", source="e")
    assert "".join(sorted(sources(notes.search("owl", where={"year": condition})))) == expected


@pytest.mark.parametrize("condition", [{"$like": "a"}, {"$gt": [1]}, {"$gt": True}, {}, {"$in": [[1]]}])
def test_a_wrong_condition_is_refused(notes, condition):
    with pytest.raises(InputError, match="year"):
        notes.search("owl", where={"year": condition})


def test_a_definition_in_prose_is_not_looked_for_in_code(memory):
    stock(memory, {"code.py": "a = 3", "returns.md": "A refund is the money that we pay back."})
    assert memory.search("definition of a refund")[0].source == "returns.md"


def test_short_english_is_judged_by_its_meaning(memory):
    stock(memory, {"rules": "Staff may use AI tools for drafts, but must check what they write."})
    assert sources(memory.context("AI policy").hits) == ["rules"]


def test_every_step_and_signal_is_in_why_and_adds_up_to_the_score(memory):
    stock(memory, FILMS)
    explanation = memory.why(BORN, "Szeged")
    assert explanation.signals.keys() == {*signals.WEIGHTS, *(step.__name__ for step in search.STEPS)}
    assert sum(explanation.signals.values()) == pytest.approx(explanation.hit.score, abs=1e-3)


@pytest.mark.parametrize(
    ("current", "old"),
    [
        ("rates.md", "OLD/rates.md"),
        ("rates-2025.md", "rates-2023.md"),
        ("2025/rates.md", "2024/rates.md"),
        ("Rates v10.md", "Rates v9.md"),
        ("fees.md", "_archive/day rates.md"),
        ("rates.md", "rates (old).md"),
    ],
)
def test_the_current_edition_goes_first_unless_the_old_is_asked_for(memory, current, old):
    stock(memory, {current: "The day rate is 650 pounds, before tax.", old: "The current day rate is 500 pounds."})
    assert memory.search("What is the current day rate?")[0].source == current
    assert "500" not in memory.ask("What is the current day rate?").text
    assert memory.search("What was the previous day rate?")[0].source == old


def test_an_older_document_goes_first_if_only_it_has_the_subject_or_its_year_is_named(memory):
    stock(memory, {"minutes-2023.md": "In 2023 we chose a boiler.", "minutes-2024.md": "We chose a roof."})
    assert [memory.search(asked)[0].source for asked in ("boiler", "What did we choose in 2023?")] == [
        "minutes-2023.md"
    ] * 2


def test_a_year_after_the_last_edition_gets_that_edition(memory):
    stock(memory, {f"prices-{year}.md": f"Shipping costs {year % 100} euros." for year in (2023, 2025)})
    assert memory.ask("How much is shipping in 2026?", now="2026-03-01").text.endswith('"Shipping costs 25 euros." [1]')


def test_copies_do_not_fill_the_results_and_can_still_be_listed(memory):
    copies = {f"copy {at}.md": "Bins go out on Monday, and bins come in on Tuesday." for at in range(6)}
    stock(memory, copies | {"other.md": "Garden waste has its own bins."})
    found = sources(memory.search("bins"))
    assert (len(copies.keys() & found), "other.md" in found) == (1, True)
    assert copies.keys() <= {*sources(memory.search("Which documents mention bins?", k=10))}
    assert "same passage" in memory.why("bins", min(copies.keys() - found)).detail


@pytest.mark.parametrize(
    "pasted",
    [
        'Traceback (most recent call last):\n  File "/app/server/routes.py", line 9, in handler\n'
        '    response = render(template)\n  File "/app/server/render.py", line 3, in render\n'
        "    return template.load(request)\n"
        "QuotaError: quota exhausted",
        "why do I get this?\nQuotaError: quota exhausted\n    at render (/app/server/template.js:3:9)\n"
        "    at handler (/app/server/routes.js:9:1)\n    at request (/app/server/response.js:1:1)",
        "2025-03-01 10:00:01 INFO server routes load\n2025-03-01 10:00:02 INFO handler render template for request\n"
        "2025-03-01 10:00:03 INFO server response\n2025-03-01 10:00:04 ERROR quota exhausted",
    ],
)
def test_a_pasted_traceback_finds_the_page_on_its_error(memory, pasted):
    page = "The server routes each request to a handler, which may load and render a template as its response."
    stock(memory, {"routes": page, "quota": "When the quota is exhausted, wait until the next hour."})
    assert memory.search(pasted)[0].source == "quota"
