"""PDFs as people have them: tables, columns, headings, margins and forms."""

import itertools
import random
import re
import textwrap

import pytest
from fpdf import FPDF

from memory_rag.ingest.readers.pages.spans import Box, Page, Span, rows_of
from memory_rag.ingest.readers.pages.writing import document_of
from memory_rag.text.chunking import chunk
from tests.ingest.readers.test_as_written import HALVES, NORTH, PORTAL, RUNS, SAID

BOILING = (
    "The kettle heats the water until steam reaches a sensor in the handle, which then opens the switch. "
    "A second sensor under the plate does the same if somebody has left the kettle empty on its base."
)
DESCALING = (
    "Hard water leaves a white crust on the plate, and the crust makes the kettle both slow and loud. "
    "A spoon of citric acid in warm water takes it off within the hour, after which you rinse twice."
)


def new_pdf():
    pdf = FPDF(unit="pt")
    pdf.set_font("Helvetica", size=10)
    pdf.add_page()
    return pdf


def put(pdf, y, cells, xs, right=False):
    for x, cell in zip(xs, cells, strict=False):
        if cell:
            pdf.text(x - right * (x > xs[0]) * pdf.get_string_width(cell), y, cell)


def by_hand(content, annotations=(), catalog=""):
    """For what fpdf2 cannot write. The annotations are objects 5 and up."""
    listed = " ".join(f"{number} 0 R" for number in range(5, 5 + len(annotations)))
    font = "<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>"
    objects = [
        f"<</Type/Catalog/Pages 2 0 R{catalog.format(listed)}>>",
        "<</Type/Pages/Count 1/Kids[3 0 R]/MediaBox[0 0 600 800]>>",
        f"<</Type/Page/Parent 2 0 R/Contents 4 0 R/Annots[{listed}]/Resources<</Font<</F{font}>>>>>>",
        f"<</Length {len(content)}>> stream\n{content}\nendstream",
        *(f"<</Type/Annot{annotation}>>" for annotation in annotations),
    ]
    body = "".join(f"{number} 0 obj {text} endobj\n" for number, text in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer <</Root 1 0 R>>"


def test_a_table_without_lines_keeps_its_empty_cells(read):
    pdf = new_pdf()
    rows = [("Plan", "Phone", "Email", "Chat"), ("Basic", "", "2 days", ""), ("Plus", "", "", "2 hours")]
    for at, row in enumerate(rows):
        put(pdf, 100 + 18 * at, row, [50, 150, 250, 350])
    assert read(pdf.output(), "a.pdf").text.splitlines()[1:] == [
        "Plan: Basic | Email: 2 days",
        "Plan: Plus | Chat: 2 hours",
    ]


def test_accounts_keep_their_years_signs_and_wrapped_labels(read):
    pdf, xs = new_pdf(), [50, 300, 380, 460, 540]
    put(pdf, 88, ["", "Three months", "Nine months"], [50, 298, 460])
    put(pdf, 100, ["(In millions)", "2024", "2023", "2024", "2023"], xs, right=True)
    pdf.text(50, 114, "Revenue:")
    pdf.text(50, 128, "Kettles")
    for x, amount in zip(xs[1:], ["1,200", "(35)", "3,400", "-"], strict=True):
        put(pdf, 128, ["", "$", amount], [0, x - 50, x], right=True)
    pdf.text(50, 142, "Lids, bases and")
    put(pdf, 154, ["other parts", "7", "", "9", "8"], xs, right=True)
    document = read(pdf.output(), "a.pdf")
    assert document.text.splitlines()[-3:] == [
        "Revenue:",
        "Kettles | Three months 2024: $1,200 | Three months 2023: $(35) | "
        "Nine months 2024: $3,400 | Nine months 2023: $-",
        "Lids, bases and other parts | Three months 2024: 7 | Nine months 2024: 9 | Nine months 2023: 8",
    ]
    assert document.layout.tables[0].header == "(In millions)"


def test_a_grid_keeps_its_merged_and_wrapped_cells(read):
    pdf = new_pdf()
    with pdf.table(num_heading_rows=2) as table:
        top = table.row()
        top.cell("Region", rowspan=2)
        for year in ("2023", "2024"):
            top.cell(year, colspan=2)
        table.row(HALVES[1][1:])
        table.row(HALVES[2])
        row = table.row()
        row.cell("South Coast And All The Outer Islands", rowspan=2)
        row.cell("closed", colspan=2)
        row.cell("5"), row.cell("6")
        table.row(["1", "2", "3", "4"])
    south = "Region: South Coast And All The Outer Islands"
    assert read(pdf.output(), "a.pdf").text.splitlines()[1:] == [
        NORTH,
        f"{south} | 2023 H1: closed | 2023 H2: closed | 2024 H1: 5 | 2024 H2: 6",
        f"{south} | 2023 H1: 1 | 2023 H2: 2 | 2024 H1: 3 | 2024 H2: 4",
    ]


def test_a_table_of_two_columns_of_prose_is_not_read_as_columns(read):
    pdf = new_pdf()
    with pdf.table() as table:
        for row in [("Cause", "Cure"), (BOILING, DESCALING), (DESCALING, BOILING), (BOILING, DESCALING)]:
            table.row(row)
    assert read(pdf.output(), "a.pdf").text.splitlines()[2] == f"Cause: {DESCALING} | Cure: {BOILING}"


@pytest.mark.parametrize("repeated", [0, 1], ids=["header once", "header on each page"])
def test_each_passage_of_a_long_table_has_its_labels_caption_and_page(read, repeated):
    pdf = new_pdf()
    pdf.cell(text="Table 3: Spare parts", new_x="LMARGIN", new_y="NEXT", h=20)
    with pdf.table(repeat_headings=repeated) as table:
        for row in [("Part", "Stock", "Price"), *((f"Lid {n}", str(n), f"{n}.50") for n in range(100))]:
            table.row(row)
    passages = chunk(read(pdf.output(), "a.pdf"), 600, lambda text: True)
    assert all("Table 3: Spare parts" in passage.embedded_text for passage in passages)
    assert sum(passage.text.count("| Price: ") for passage in passages) == 100
    assert passages[-1].text.endswith("Part: Lid 99 | Stock: 99 | Price: 99.50")
    assert passages[-1].location.page == pdf.pages_count == 3


@pytest.mark.parametrize("across", [False, True], ids=["drawn in order", "drawn line by line"])
def test_columns_are_read_in_order(read, across):
    pdf = new_pdf()
    pdf.text(50, 60, "A title that runs across both of the columns below it, from the left margin to the right.")
    lines = [
        (x, 100 + 12 * at, line)
        for x, text in ((50, BOILING), (280, DESCALING))
        for at, line in enumerate(textwrap.wrap(text, 45))
    ]
    for line in sorted(lines, key=lambda line: line[1]) if across else lines:
        pdf.text(*line)
    assert read(pdf.output(), "a.pdf").text.split("\n\n")[1:] == [BOILING, DESCALING]


def test_three_narrow_justified_columns_above_a_table_are_no_table(read):
    pdf = new_pdf()
    pdf.set_right_margin(240)
    with pdf.text_columns(ncols=3, gutter=15, text_align="J", balance=True) as columns:
        columns.write(f"{BOILING} {DESCALING} " * 2)
    pdf.set_xy(pdf.l_margin, 260)
    with pdf.table() as table:
        for row in [("Name", "Size", "Price"), ("Aster", "small", "40"), ("Birch", "large", "65")]:
            table.row(row)
    prose, rows = read(pdf.output(), "a.pdf").text.split("Name | Size | Price")
    assert prose.split() == f"{BOILING} {DESCALING} ".split() * 2
    assert rows.endswith("Name: Birch | Size: large | Price: 65")


def test_headings_give_the_place_and_running_headers_and_page_numbers_stay_out(read, place):
    pdf = new_pdf()
    for number, title in enumerate(["Boiling", "Descaling", "Storing"], 1):
        if number > 1:
            pdf.add_page()
        pdf.text(50, 30, "Brewmate handbook")
        pdf.text(280, 820, f"Page {number + 10} of 20")
        pdf.set_font(size=16)
        pdf.text(50, 90, title)
        pdf.set_font(style="B", size=10)
        pdf.text(50, 120, "First steps")
        pdf.set_font(style="")
        pdf.text(50, 135, f"Step {number} takes a minute or two, and needs no tools at all.")
    document = read(pdf.output(), "a.pdf")
    assert (place(document, "Step 2").heading, place(document, "Step 2").page) == ("Descaling > First steps", 2)
    assert "Brewmate" not in document.text
    assert "Page" not in document.text


def test_lines_that_only_resemble_each_other_are_no_running_header(read):
    pdf = new_pdf()
    lines = [[f"Room {n} has a view", f"Its code is {4470 + n}", f"Meet in room {n}"] for n in (1, 2, 3)]
    for number, page in enumerate(lines):
        if number:
            pdf.add_page()
        for y, line in zip((40, 100, 130), page, strict=True):
            pdf.text(50, y, line)
    assert read(pdf.output(), "a.pdf").text.split() == " ".join(map(" ".join, lines)).split()


def test_a_word_is_mended_across_pages_and_a_compound_keeps_its_hyphen(read):
    pdf = new_pdf()
    for at, line in enumerate(
        ["The third seller is a party to it, as is any third-", "party seller, whatever the tempera-"]
    ):
        pdf.text(50, 400 + 12 * at, line)
    pdf.add_page()
    pdf.text(50, 400, "ture may be.")
    assert read(pdf.output(), "a.pdf").text.endswith("third-party seller, whatever the temperature\n\nmay be.")


def test_runs_say_what_they_show(read):
    pdf = new_pdf()
    for text, look in RUNS:
        pdf.set_font("Symbol" if look == "symbol" else "Helvetica", "S" if look == "struck" else "")
        pdf.char_vpos = {"super": "SUP", "sub": "SUB"}.get(look, "LINE")
        pdf.write(12, text, PORTAL if look == "link" else "")
    pdf.text_annotation(400, 100, "Sure?", title="Ann")
    assert read(pdf.output(), "a.pdf").text.replace("μ", "µ") == f"{SAID}\n\n(Comment by Ann: Sure?)"


def test_text_that_cannot_be_seen_is_left_out(read):
    def shown(y, text, state=""):
        return f"q BT {state} /F 10 Tf 50 {y} Td ({text}) Tj ET Q "

    content = shown(700, "Plain") + shown(680, "White", "1 g") + shown(660, "Invisible", "3 Tr") + shown(900, "Outside")
    content += (
        shown(640, "Blacked out") + "48 637 70 12 re f 0 0 0.5 rg 48 615 200 15 re f " + shown(620, "On blue", "1 g")
    )
    struck = "/Subtype/StrikeOut/Rect[50 597 90 609]"
    assert read(by_hand(content + shown(600, "Struck"), [struck]), "a.pdf").text.split() == ["Plain", "On", "blue"]


def test_loose_accents_join_their_letters(read):
    content = r"BT /F 10 Tf 50 700 Td [(caf) -110 (\264) 444 (e in Z) -110 (\250) 444 (urich, x^2)] TJ ET"
    assert read(by_hand(content), "a.pdf").text == "café in Zürich, x^2"


@pytest.mark.parametrize("catalog", ["/AcroForm<</Fields[{}]>>", ""], ids=["form", "loose fields"])
def test_form_fields_stand_beside_their_labels(read, catalog):
    labels = [(50, 700, "Number plate:"), (50, 670, "Electric:"), (70, 640, "Disabled badge")]
    box = "/Subtype/Widget/FT/Btn/T({0})/V/{1}/AS/{1}/AP<</N<</Yes 4 0 R/Off 4 0 R>>>>/Rect[{2}]".format
    fields = [
        "/Subtype/Widget/FT/Tx/T(plate)/V(KX-4471)/Rect[170 695 320 715]",
        box("electric", "Yes", "170 667 182 679"),
        box("badge", "Off", "50 637 62 649"),
        "/Subtype/Widget/FT/Tx/T(Street)/V(Mill Lane)/Rect[50 595 320 615]",
    ]
    content = "".join(f"BT /F 10 Tf {x} {y} Td ({text}) Tj ET " for x, y, text in labels)
    lines = filter(None, read(by_hand(content, fields, catalog), "a.pdf").text.splitlines())
    assert list(lines) == ["Number plate: KX-4471", "Electric: [x]", "[ ] Disabled badge", "Street: Mill Lane"]


def test_japanese_that_runs_downwards_is_read_from_the_right(read):
    lines = ["むかしむかしあるやまのふもとに、", "おじいさんがすんでいた。"]
    content = "".join(
        f"BT /F 10 Tf {500 - 15 * at} 700 Td <{line.encode('utf-16-be').hex()}> Tj ET " for at, line in enumerate(lines)
    )
    system = "/CIDSystemInfo<</Registry(Adobe)/Ordering(Japan1)/Supplement 2>>"
    font = f"/Type0/Encoding/UniJIS-UCS2-V/DescendantFonts[<</Subtype/CIDFontType0/BaseFont/HeiseiMin-W3{system}>>]"
    pdf = by_hand(content).replace("/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding", font)
    assert "".join(read(pdf, "a.pdf").text.split()) == "".join(lines)


def test_a_table_on_its_side_is_read_as_if_upright(read):
    pdf = new_pdf()
    with pdf.rotation(90, 300, 400):
        for at, row in enumerate([("Name", "Size", "Price"), ("Aster", "", "40"), ("Birch", "large", "65")]):
            put(pdf, 400 + 15 * at, row, [200, 300, 400])
    assert "Name: Aster | Price: 40" in read(pdf.output(), "a.pdf").text


@pytest.mark.parametrize("seed", range(3))
def test_no_arrangement_of_words_fails_or_loses_one(seed):
    pick = random.Random(seed)
    fillers = ["2023", "1,200", "(35)", "$", "-", "%", "1.", "•", "Total:", "and", "re-", "......", "Table 1", "表"]
    for _ in range(300):
        words, xs, step = [], sorted(pick.sample(range(20, 560, 15), pick.randint(1, 6))), pick.choice([6, 12, 20])
        for row, x in itertools.product(range(pick.randint(1, 14)), xs):
            text = pick.choice([pick.choice(fillers), f"w{row}x{x}y", f"Some w{row}x{x}y words that run on", ""])
            left, size = x + pick.choice([0, 0, 0, 9]), pick.choice([10, 10, 10, 6, 14])
            if text:
                words.append(Span(text, left, left + 4 * len(text), 200 + step * row, size, pick.random() < 0.2))
        if pick.random() < 0.3:
            words.sort(key=lambda word: word.left)
        for order, word in enumerate(words):
            word.order = order
        wanted = re.findall(r"w\d+x\d+y", " ".join(word.text for word in words))
        walls = [Box(x - 2, 190, x - 2, pick.randint(200, 500)) for x in xs if pick.random() < 0.4]
        rules = [Box(pick.choice(xs), y, 600, y) for y in range(203, 500, step) if pick.random() < 0.3]
        text = document_of([Page(1, Box(0, 0, 600, 800), rows_of(words, walls), rules, walls)], {}, []).text
        assert [word for word in wanted if word not in text] == []
