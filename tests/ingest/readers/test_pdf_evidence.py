"""PDFs whose layout invites a guess: nothing is dropped, and no structure is read that the page does not show."""

import random
import textwrap

import pytest
from fpdf import FPDF

from memory_rag import Memory
from memory_rag.ingest.readers.pages import writing
from memory_rag.ingest.readers.pages.spans import Box, Page, Span, rows_of
from tests.ingest.readers.test_pdf_layout import BOILING, DESCALING, by_hand, new_pdf, put

HELVETICA = "<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>"
BAR, SQUARE = "700 0 d0 80 230 540 50 re f", "700 0 d0 80 0 540 540 re f"
ROOMS = [("Alder", "24", "6", "12"), ("Birch", "40", "10", "18")]


def with_font(content, font, *streams):
    """A page with `font` as /G. The streams are objects 5 and up."""
    objects = "".join(
        f"{number} 0 obj <</Length {len(stream)}>> stream\n{stream}\nendstream endobj\n"
        for number, stream in enumerate(streams, 5)
    )
    return by_hand(content).replace(HELVETICA, f"{HELVETICA}/G{font}").replace("trailer", f"{objects}trailer")


def with_unnamed_glyph(code, drawing):
    font = (
        "<</Type/Font/Subtype/Type3/FontBBox[0 0 700 700]/FontMatrix[.001 0 0 .001 0 0]/CharProcs<</C0 5 0 R>>"
        f"/Encoding<</Differences[{code}/C0]>>/FirstChar {code}/LastChar {code}/Widths[700]>>"
    )
    content = (
        f"BT /F 10 Tf 50 700 Td (The coldest reading was ) Tj /G 10 Tf <{code:02x}> Tj /F 10 Tf (4.2 degrees.) Tj ET"
    )
    return with_font(content, font, drawing).encode()


@pytest.mark.parametrize("code", [1, 12, ord("2"), 200])
def test_a_minus_sign_that_its_font_does_not_name_is_known_by_its_shape(read, code):
    document = read(with_unnamed_glyph(code, BAR), "a.pdf")
    assert (document.text, document.omissions) == ("The coldest reading was −4.2 degrees.", ())


@pytest.mark.parametrize("code", [0, 1, 12, ord("2"), 200])
def test_any_other_unnamed_glyph_is_marked_and_reported(tmp_path, code):
    (tmp_path / "a.pdf").write_bytes(with_unnamed_glyph(code, SQUARE))
    with Memory(embedder=None) as memory:
        (partial,) = memory.ingest(tmp_path).partial
        assert memory.read(partial.source) == "The coldest reading was \ufffd4.2 degrees."
    assert "page 1" in partial.detail


def test_a_page_whose_layout_would_lose_a_character_is_read_as_plain_text(monkeypatch):
    cells = [("Low", 50, 100), ("-4.2", 200, 100), ("High", 50, 115), ("3.5", 200, 115)]
    words = [Span(text, x, x + 20, y, 10, order=order) for order, (text, x, y) in enumerate(cells)]
    monkeypatch.setattr(writing, "blocks_of", lambda page: [writing.Paragraph("Low 4.2 High 3.5", 10, False, 1)])
    assert writing.document_of([Page(1, Box(0, 0, 600, 800), rows_of(words))], {}, []).text == "Low -4.2\nHigh 3.5"


@pytest.mark.parametrize(
    ("size", "x", "y"), [(48, 50, 120), (30, 55, 112), (60, 205, 100), (48, 175, 80), (22, 112, 104)], ids=str
)
def test_the_caption_of_a_large_figure_is_no_subscript(read, size, x, y):
    pdf = new_pdf()
    pdf.set_font(size=size)
    pdf.text(50, 100, "4,180")
    pdf.set_font(size=10)
    pdf.text(x, y, "packets lent to growers")
    assert read(pdf.output(), "a.pdf").text.split() == ["4,180", "packets", "lent", "to", "growers"]


@pytest.mark.parametrize(
    "right",
    [
        [["Marginal plants"], ["Marsh marigold"], ["Water mint"], ["Yellow iris"]],
        [["Mint"], ["Iris"], ["Rush"]],
        ROOMS * 2,
    ],
    ids=["list", "words", "table"],
)
def test_two_pages_on_one_sheet_are_read_one_after_the_other(read, right):
    pdf = FPDF("landscape", "pt")
    pdf.set_font("Helvetica", size=10)
    pdf.add_page()
    for at, line in enumerate(textwrap.wrap(BOILING, 55)):
        pdf.text(45, 80 + 15 * at, line)
    for at, row in enumerate(right):
        put(pdf, 80 + 15 * at, row, [465, 560, 620, 680])
    assert read(pdf.output(), "a.pdf").text.split("\n\n") == [BOILING, "\n".join(map(" | ".join, right))]


@pytest.mark.parametrize(
    ("y", "banner"),
    [(70, ["Ferries", "", "", "Review"]), (86, ["Ferries", "", "", "Review"]), (70, ["", "", "", "Review"])],
)
def test_a_banner_above_a_table_labels_nothing(read, y, banner):
    pdf, xs = new_pdf(), [50, 250, 380, 540]
    put(pdf, y, banner, xs, right=True)
    for at, row in enumerate([("Room", "Chairs", "Desks", "Lamps"), *ROOMS]):
        put(pdf, 100 + 16 * at, row, xs, right=True)
    lines = read(pdf.output(), "a.pdf").text.splitlines()
    assert (lines[0].split(), lines[-1]) == (
        " ".join(banner).split(),
        "Room: Birch | Chairs: 40 | Desks: 10 | Lamps: 18",
    )


@pytest.mark.parametrize(
    ("middle", "others_y", "last_line"),
    [
        (310, 100, "Zone: Coast | Days: 3 | Express S: 5 | Express M: 7 | Express L: 11"),
        (310, 91, "Zone: Coast | Days: 3 | Express S: 5 | Express M: 7 | Express L: 11"),
        (270, 100, "Zone: Coast | Days: 3 | S: 5 | M: 7 | L: 11"),
    ],
    ids=["above three columns", "beside labels of two rows", "above either two or four"],
)
def test_a_label_with_no_line_or_shading_names_the_columns_that_it_is_centred_above(read, middle, others_y, last_line):
    pdf = new_pdf()

    def centred(y, cells, xs=(70, 150, 230, 310, 390)):
        put(pdf, y, cells, [x - pdf.get_string_width(cell) / 2 for x, cell in zip(xs, cells, strict=False)])

    centred(82, ["Express"], [middle])
    centred(others_y, ["Zone", "Days"])
    centred(100, ["", "", "S", "M", "L"])
    centred(118, ["Inland", "2", "4", "6", "9"])
    centred(136, ["Coast", "3", "5", "7", "11"])
    text = read(pdf.output(), "a.pdf").text
    assert ("Express" in text, text.splitlines()[-1]) == (True, last_line)


@pytest.mark.parametrize(("angle", "y"), [(90, 98), (60, 98), (45, 98), (270, 55)])
def test_turned_labels_head_their_columns(read, angle, y):
    pdf, xs = new_pdf(), [50, 150, 190, 230]
    pdf.text(50, 100, "Room")
    for x, label in zip(xs[1:], ["Chairs", "Folding desks", "Lamps"], strict=True):
        with pdf.rotation(angle, x + 6, y - 15 * (angle == 270)):
            pdf.text(x + 6, y - 15 * (angle == 270), label)
    for at, row in enumerate(ROOMS):
        put(pdf, 118 + 18 * at, row, xs)
    assert read(pdf.output(), "a.pdf").text.endswith("Room: Birch | Chairs: 40 | Folding desks: 10 | Lamps: 18")


def test_the_turned_labels_of_a_chart_stay_out_of_the_text_below_them(read):
    pdf = new_pdf()
    for x, label in [(100, "March"), (140, "April")]:
        with pdf.rotation(90, x, 100):
            pdf.text(x, 100, label)
    for at, line in enumerate(textwrap.wrap(BOILING, 80)):
        pdf.text(50, 120 + 12 * at, line)
    assert read(pdf.output(), "a.pdf").text == f"{BOILING}\n\nMarch April"


@pytest.mark.parametrize(
    "listing",
    [
        "VALUES\n    ('hammer',    'top',      'worn'),\n"
        "    ('spanner',   'middle',   'new'),\n    ('chisel',    'bottom',   'sharp');",
        "CREATE TABLE tools (\n    id      INTEGER   PRIMARY KEY,\n    name    TEXT      NOT NULL\n);",
        "host    = 'localhost'   # where it runs and listens\n"
        "port    = 5432          # the port that it opens\nwait    = -30           # seconds before it gives up",
        "def add(first_number, second_number, third_number=None):\n    return first_number + second_number",
    ],
)  # fmt: skip
def test_a_listing_is_read_line_by_line(read, listing):
    pdf = new_pdf()
    pdf.set_font("Courier")
    for at, line in enumerate(listing.split("\n")):
        pdf.text(50, 100 + 12 * at, line)
    lines = read(pdf.output(), "a.pdf").text.split("\n")
    assert [line.split() for line in lines] == [line.split() for line in listing.split("\n")]


def right_to_left(*lines):
    """Each line is a list of cells, each with its left edge and its glyphs from left to right."""
    glyphs = sorted({glyph for line in lines for _, shown in line for glyph in shown})
    pairs = "".join(f"<{code:04x}><{glyph.encode('utf-16-be').hex()}>" for code, glyph in enumerate(glyphs, 1))
    content = "".join(
        f"BT /G 10 Tf {x} {700 - 20 * at} Td <{''.join(f'{glyphs.index(glyph) + 1:04x}' for glyph in shown)}> Tj ET "
        for at, line in enumerate(lines)
        for x, shown in line
    )
    font = "<</Subtype/Type0/Encoding/Identity-H/ToUnicode 5 0 R/DescendantFonts[<</Subtype/CIDFontType2/DW 500>>]>>"
    return with_font(content, font, f"begincmap {len(glyphs)} beginbfchar {pairs} endbfchar endcmap")


@pytest.mark.parametrize(
    ("shown", "text"),
    [
        (["ة", "ث", "لا", "ث", " ", *"المكتبة"[::-1]], "المكتبة ثلاثة"),
        (["ة", "ث", "\ufefc", "ث"], "ثلاثة"),
        (["ن", "لآ", "ا", " ", "في"], "في الآن"),
        ([*"שקלים"[::-1], *" 5,200 Bank Leumi ", *"דרך"[::-1]], "דרך Bank Leumi 5,200 שקלים"),
        (["(", *"כולל מים"[::-1], ")", *" -4.2 ", *"מחיר"[::-1]], "מחיר -4.2 (כולל מים)"),
        ([*"The word ", *"שלום עולם"[::-1], *" means hello"], "The word שלום עולם means hello"),
    ],
)
def test_right_to_left_text_is_in_logical_order_with_its_ligatures(read, shown, text):
    assert read(right_to_left([(100, shown)]), "a.pdf").text == text


@pytest.mark.parametrize("xs", [(400, 300, 200), (200, 300, 400)], ids=["from the right", "from the left"])
def test_a_right_to_left_table_gives_the_label_first(read, xs):
    def table(*rows):
        cells = ([cell if cell.isascii() else cell[::-1] for cell in row] for row in rows)
        return read(right_to_left(*(list(zip(xs, row, strict=False)) for row in cells)), "a.pdf").text.splitlines()

    assert table(("שטח", "85"), ("קומה", "7")) == ["שטח | 85", "קומה | 7"]
    last = table(("מוצר", "כמות", "מחיר"), ("כיסא", "12", "85"), ("שולחן", "3", "40"))[-1]
    assert last.split(" | ")[:: 1 if xs[0] > xs[1] else -1] == ["מוצר: שולחן", "כמות: 3", "מחיר: 40"]


@pytest.mark.parametrize("seed", range(20))
def test_random_pages_keep_their_words_and_signs_in_order(read, seed):
    pick, pdf, y, written = random.Random(seed), new_pdf(), 80, []

    def line(cells, xs, font="Helvetica", size=10):
        nonlocal y
        y += 1.4 * size
        pdf.set_font(font, size=size)
        put(pdf, y, cells, xs)
        written.extend(" ".join(cells).split())

    for _ in range(6):
        kind, y = pick.choice(["prose", "figure", "listing", "rows"]), y + 45
        if kind == "prose":
            for text in textwrap.wrap(pick.choice([BOILING, DESCALING]), pick.randint(60, 100)):
                line([text], [50])
        elif kind == "figure":
            line([f"-{pick.randint(10, 9999)}"], [50], size=pick.randint(24, 40))
            line(["degrees below the mean"], [50])
        else:
            form, font = ("({},", "Courier") if kind == "listing" else ("{}", "Helvetica")
            for _ in range(3):
                line([form.format(pick.randint(-999, 999)) for _ in range(3)], [50, 150, 250], font)
    assert read(pdf.output(), "a.pdf").text.replace("|", " ").split() == written
