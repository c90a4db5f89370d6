import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memory_rag import Citation, InputError, Message
from memory_rag.text.matching import LinePattern


def texts(hits):
    return [hit.text for hit in hits]


def test_each_matching_line_is_one_citable_hit_with_its_place(notes):
    notes.add(b"# Parts\n\nZQ-1 and ZQ-2\nnone\n\n## Lids\n\n  zq-3 is round\r\n", source="parts.md")
    notes.conversation("monday").add("user", "Hello.\nI need a ZQ-4.")
    notes.remember("Owns a ZQ-5.")
    hits = notes.grep("ZQ-")
    assert texts(hits) == ["I need a ZQ-4.", "Owns a ZQ-5.", "ZQ-1 and ZQ-2", "zq-3 is round"]
    assert [(hit.location.heading, hit.location.lines) for hit in hits[2:]] == [
        ("Parts", (3, 3)),
        ("Parts > Lids", (8, 8)),
    ]
    assert (hits[0].role, hits[0].source, hits.total) == ("user", "monday", 4)
    assert {notes.check(Citation.of(hit)) for hit in hits} == {"intact"}


def test_pages_cover_a_long_document_once_even_after_an_edit(notes):
    lines = [f"{number:05} parcel sent to {'Lyon' if number % 7 else 'Porto'}, signed for" for number in range(4_000)]
    notes.add("\n".join(lines).encode(), source="parcels.log")
    lines.insert(1_000, "extra parcel to Porto")
    notes.add("\n".join(lines).encode(), source="parcels.log")
    pages = [notes.grep("porto", offset=offset, limit=250) for offset in (0, 250, 500, 750)]
    wanted = [(line, (at, at)) for at, line in enumerate(lines, 1) if "Porto" in line]
    assert [(hit.text, hit.location.lines) for page in pages for hit in page] == wanted
    assert {page.total for page in pages} == {len(wanted)}
    assert notes.check(Citation.of(pages[2][-1])) == "intact"


@pytest.mark.parametrize("before", [0, 595, 15_997, 40_000])
def test_a_match_in_a_very_long_line_is_found_once_and_shown(notes, before):
    notes.add(f"{'x' * before} blue heron {'y ' * 30_000} blue heron\nlast blue heron", source="one-line")
    long, last = notes.grep("blue heron")
    assert ("blue heron" in long.text, len(long.text) <= 1_000, last.text) == (True, True, "last blue heron")
    assert notes.check(Citation.of(long)) == "intact"


@pytest.mark.parametrize(
    ("pattern", "regex", "found"),
    [
        ("a.c (1+)", False, ["a.c (1+)"]),
        ("100%_", False, ["100%_ <b>"]),
        ("<b>", False, ["100%_ <b>"]),
        ("CAFE\u0301", False, ["Café Ωmega"]),
        (r"\bωmega$", True, ["Café Ωmega"]),
        ("^a.c", True, ["a.c (1+)", "Abc"]),
        ("(?-i)^A", True, ["Abc"]),
        (r"Abc\s+100", True, []),
    ],
)
def test_a_pattern_is_plain_text_unless_it_is_a_regex(notes, pattern, regex, found):
    notes.conversation("s").add("user", "a.c (1+)\r\nAbc\r\n100%_ <b>\r\nCafé Ωmega\r\n")
    assert texts(notes.grep(pattern, regex=regex)) == found


@settings(max_examples=200)
@given(st.text(st.characters(min_codepoint=32, max_codepoint=126), min_size=1).filter(str.strip))
def test_any_literal_finds_itself(typed):
    assert LinePattern(typed, regex=False).lines(f"\n§{typed}§\n§") == [(1, len(typed) + 3)]


@pytest.mark.parametrize("pattern", ["", " ", "a\nb", "(", r"(a)\1", "(?=a)", "((a{999}){999}){999}", "a" * 1_001, 7])
def test_a_pattern_that_cannot_be_used_is_refused(notes, pattern):
    with pytest.raises(InputError, match="pattern|regular expression"):  # noqa: RUF043
        notes.grep(pattern, regex=True)


def test_a_pattern_cannot_hang(notes, monkeypatch):
    notes.add("a" * 5_000 + "!", source="run")
    for pattern in ("(a+)+$", "(a|aa)*b", "(.*a){30}b"):
        assert notes.grep(pattern, regex=True) == []
    monkeypatch.setattr("memory_rag.text.matching.REGEX_SECONDS", -1)
    with pytest.raises(InputError, match="was stopped"):
        notes.grep("a", regex=True)


def test_scopes_and_filters_hold(notes):
    notes.add("ZQ shared", source="a/x.md", metadata={"year": 2020}, time="2020-01-01")
    notes.add("ZQ dana", source="b/x.md", user="dana", time="2024-01-01")
    notes.add("ZQ ops", source="c.txt", group="ops", time="2022-01-01")
    notes.conversation("s", user="omar").add("user", "ZQ omar")

    def found(**options):
        return {text.removeprefix("ZQ ") for text in texts(notes.grep("zq", **options))}

    everything = {"user": "dana", "groups": ["ops"]}
    assert (found(), found(user="omar"), found(**everything)) == (
        {"shared"},
        {"omar", "shared"},
        {"dana", "ops", "shared"},
    )
    assert found(user="omar", kinds=["message"]) == {"omar"}
    assert found(**everything, sources=["*.md"]) == {"dana", "shared"}
    assert found(**everything, where={"year": 2020}) == {"shared"}
    assert found(**everything, since="2021-01-01", until="2023-01-01") == {"ops"}


def test_what_a_search_cannot_find_is_not_matched(notes):
    notes.add("ZQ document", source="gone.md")
    chat = notes.conversation("s")
    chat.extend([Message("system", "ZQ system"), Message("user", "ZQ secret"), Message("user", "ZQ kept")])
    notes.conversation("private", remember_exchange=False).add("user", "ZQ unrecalled")
    notes.remember("ZQ old", key="model", time="2020-01-01")
    notes.remember("ZQ new", key="model")
    notes.remember("ZQ expired", time="2020-01-01", expires="2021-01-01")
    assert notes.grep("ZQ").total == 4
    notes.forget(source="gone.md")
    notes.forget(containing="secret")
    assert texts(notes.grep("ZQ")) == ["ZQ kept", "ZQ new"]
