import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memory_rag.text.layout import MAX_HEADER_CHARS, MAX_PATH_CHARS, markdown_layout, rst_layout


def outline(text, layout=markdown_layout):
    """Each section's first line and heading path."""
    return [(text[section.start :].splitlines()[0], section.heading) for section in layout(text).sections]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_section_starts_at_its_heading_and_knows_the_path(newline):
    text = "🫖 intro\n# Kettles\n## Aster ##\ntext\n\nBirch\n-----\n\nCare\n====\n".replace("\n", newline)
    assert outline(text) == [
        ("# Kettles", "Kettles"),
        ("## Aster ##", "Kettles > Aster"),
        ("Birch", "Kettles > Birch"),
        ("Care", "Care"),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "```sh\n# comment\n```",
        "````\n```\n# comment\n```\n````",
        "1. Run:\n\n    ~~~\n# comment\n    ~~~",
        "```\n# never closed",
        "    # indented code",
        "---\ntitle: Notes\n# comment\n---\ntext",
        "+++\n# comment\n+++",
        "<!--\n# draft\n-->",
        "#hashtag",
        "- item\n---",
        "text\n\n---\n",
        "A paragraph of\ntwo lines.\n---",
    ],
)
def test_lookalikes_are_not_headings(text):
    assert outline(text) == []


def test_headings_resume_after_front_matter_and_fences():
    assert outline("---\na: 1\n---\n# One\n```\nx\n```\n# Two") == [("# One", "One"), ("# Two", "Two")]


@pytest.mark.parametrize(
    ("line", "title"),
    [("# **Using** `pip` {#pip}", "Using pip"), ("# [Home](a.md)", "Home"), ("# C#", "C#"), ("#\xa0Pasted", "Pasted")],
)
def test_titles_lose_their_markup(line, title):
    assert outline(line) == [(line, title)]


def test_a_long_path_keeps_its_innermost_headings():
    text = "".join(f"{'#' * level} {'long ' * 500}\n" for level in range(1, 6)) + "###### Lid"
    path = markdown_layout(text).sections[-1].heading
    assert path.endswith("… > Lid")
    assert len(path) <= MAX_PATH_CHARS


@pytest.mark.parametrize(("header", "rule"), [("| Name | Price |", "|:--|--:|"), ("Name | Price", "--- | ---")])
def test_a_table_spans_its_body_rows(header, rule):
    text = f"{header}\n{rule}\n| Aster | 40 |\n| - | - |\n\nAfter | it"
    [table] = markdown_layout(text).tables
    assert (table.header, text[table.start : table.end]) == (header, "| Aster | 40 |\n| - | - |")


def test_a_wide_header_is_capped():
    [table] = markdown_layout("| column " * 500 + "\n|-|-|\n|a|b|").tables
    assert len(table.header) <= MAX_HEADER_CHARS


def test_rst_levels_follow_the_order_of_first_use():
    text = "=====\nGuide\n=====\n\n.. _use:\nUse\n===\n\nLid\n~~~\ntext\n\n----\n\nCare\n====\n\n  Code\n  ----\n"
    assert outline(text, rst_layout) == [
        ("=====", "Guide"),
        ("Use", "Guide > Use"),
        ("Lid", "Guide > Use > Lid"),
        ("Care", "Guide > Care"),
    ]


PIECES = ["# ", "## ", "\n", "\n", "\r\n", "---", "===", "```", "~~~", "|", "|-|", " ", "word", "水", "<!--", "-->"]


@settings(derandomize=True, max_examples=500, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=50).map("".join))
def test_any_text_gives_ordered_sections_and_tables_at_line_starts(text):
    for layout in (markdown_layout(text), rst_layout(text)):
        starts = [section.start for section in layout.sections]
        assert starts == sorted(set(starts))
        assert all(start < len(text) and (start == 0 or text[start - 1] == "\n") for start in starts)
        for table in layout.tables:
            assert 0 < table.start < table.end <= len(text)
            assert not any(table.start <= start < table.end for start in starts)
