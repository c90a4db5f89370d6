"""Formatting that changes what a text says, in each format that has it."""

import io
import struct
from pathlib import Path

import docx
import openpyxl
import pptx
import pytest
from docx.oxml import parse_xml
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
from openpyxl.comments import Comment
from openpyxl.styles import Font
from pptx.util import Cm

from memory_rag import Memory
from tests.ingest.readers.test_containers import compound_file
from tests.ingest.readers.test_office import BOOK, WORD

FIXTURES = Path(__file__).parent / "fixtures"
PORTAL = "https://hr.example.com/leave"
SAID = f"Due in 60 days: 10^5 cells, 50 µg of H₂O. See the portal ({PORTAL})"
RUNS = [
    ("Due in ", None), ("30", "struck"), ("60 days: 10", None), ("5", "super"), (" cells, 50 ", None), ("m", "symbol"),
    ("g of H", None), ("2", "sub"), ("O. See ", None), ("the portal", "link"),
]  # fmt: skip
HALVES = [["Region", "2023", "", "2024", ""], ["", "H1", "H2", "H1", "H2"], ["North", "110", "120", "130", "147"]]
NORTH = "Region: North | 2023 H1: 110 | 2023 H2: 120 | 2024 H1: 130 | 2024 H2: 147"
ODF = (
    " ".join(
        f'xmlns:{prefix}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for prefix, name in [(n, n) for n in ("office", "text", "table", "style")]
        + [("draw", "drawing"), ("svg", "svg-compatible")]
    )
    + ' xmlns:xlink="http://www.w3.org/1999/xlink" xmlns:dc="http://purl.org/dc/elements/1.1/"'
)


def spelled(forms):
    return "".join(forms.get(look, "{}").format(text) for text, look in RUNS)


def fill_halves(table):
    for first, last in [((0, 1), (0, 2)), ((0, 3), (0, 4)), ((0, 0), (1, 0))]:
        table.cell(*first).merge(table.cell(*last))
    for row, texts in enumerate(HALVES):
        for column, text in enumerate(texts):
            if text:
                table.cell(row, column).text = text


def test_word_runs_say_what_they_show(read):
    source = docx.Document()
    paragraph = source.add_paragraph()
    for text, look in RUNS:
        run = paragraph.add_run(text)
        run.font.strike, run.font.name = look == "struck", "Symbol" if look == "symbol" else None
        if look in ("super", "sub"):
            setattr(run.font, f"{look}script", True)
    kind = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    key = source.part.relate_to(PORTAL, f"{kind}/hyperlink", is_external=True)
    paragraph._p.append(link := parse_xml(f'<w:hyperlink {WORD} xmlns:r="{kind}" r:id="{key}"/>'))
    link.append(run._r)
    assert read(source, "a.docx").text == SAID


def test_word_leaves_out_what_is_hidden_or_deleted_and_keeps_symbols_and_comments(read):
    source = docx.Document()
    source.styles.add_style("Secret", 2).font.hidden = True
    source.styles.add_style("Heir", 2).base_style = source.styles["Secret"]
    paragraph = source.add_paragraph("Take 2")
    paragraph.add_run("0").font.hidden = True
    paragraph.add_run("0", style="Heir")
    for xml in [
        '<w:del {} w:id="1"><w:r><w:delText>7</w:delText></w:r></w:del>',
        '<w:r {}><w:noBreakHyphen/><w:t>3 of 50 </w:t><w:sym w:font="Symbol" w:char="F06D"/><w:t>g </w:t></w:r>',
        '<w:r {}><w:sym w:font="Wingdings" w:char="F0FC"/></w:r>',
    ]:
        paragraph._p.append(parse_xml(xml.format(WORD)))
    source.add_comment(paragraph.runs[0], text="Too much?", author="Ann")
    source.sections[0].header.paragraphs[0].add_run("Old name").font.strike = True
    assert read(source, "a.docx").text == "Take 2-3 of 50 µg ✓\n\n(Comment by Ann: Too much?)"


def test_a_word_table_has_both_rows_of_its_header_and_its_caption(read):
    source = docx.Document()
    source.add_paragraph("Table 2: Kettles sold")
    fill_halves(source.add_table(3, 5))
    document = read(source, "a.docx")
    assert (document.text.splitlines()[-1], document.layout.tables[0].header) == (NORTH, "Table 2: Kettles sold")


def test_a_word_97_file_says_what_it_shows_and_reports_its_comments(read):
    document = read((FIXTURES / "marked.doc").read_bytes(), "a.doc")
    assert document.text == "Due in 60 days: 10^5 cells of H₂O, in bold."
    assert "comments" in document.omissions[0]


def test_an_excel_97_file_reports_the_formatting_that_is_not_read(read):
    plain = (FIXTURES / "legacy.xls").read_bytes()
    font = plain.index(b"\x31\x00", plain.index(b"\x09\x08\x10\x00") + 150)
    assert read(plain, "a.xls").omissions == ()
    assert "struck" in read(plain[: font + 6] + struct.pack("<H", 8) + plain[font + 8 :], "a.xls").omissions[0]


def test_slides_say_what_they_show_from_top_to_bottom(read, place):
    deck = pptx.Presentation()
    hidden, slide = (deck.slides.add_slide(deck.slide_layouts[5]) for _ in range(2))
    hidden.shapes.title.text, slide.shapes.title.text = "Old plan", "Steps"
    hidden.notes_slide.notes_text_frame.text = "Old notes"
    hidden.element.set("show", "0")
    fill_halves(slide.shapes.add_table(3, 5, Cm(2), Cm(14), Cm(20), Cm(3)).table)
    for text, left, top in [("Right", 12, 9.9), ("Left", 2, 10), ("Unseen", 2, 8), ("", 2, 6)]:
        box = slide.shapes.add_textbox(Cm(left), Cm(top), Cm(8), Cm(1))
        box.text_frame.text = text
        box.element.nvSpPr.cNvPr.set("hidden", str(int(text == "Unseen")))
    styles = {"struck": ("strike", "sngStrike"), "super": ("baseline", "30000"), "sub": ("baseline", "-25000")}
    for text, look in RUNS:
        run = box.text_frame.paragraphs[0].add_run()
        run.text, run.font.name = text, "Symbol" if look == "symbol" else None
        run.font._element.set(*styles.get(look, ("lang", "en")))
    run.hyperlink.address = PORTAL
    document = read(deck, "a.pptx")
    assert document.text.split("\n\n")[:4] == ["Steps", SAID, "Left", "Right"]
    assert (document.text.splitlines()[-1], place(document, "Left").slide) == (NORTH, 2)


def test_a_slide_keeps_its_comments(read, zipped):
    deck = pptx.Presentation()
    deck.slides.add_slide(deck.slide_layouts[5]).shapes.title.text = "Fees"
    kind = "http://schemas.openxmlformats.org/officeDocument/2006/relationships/comments"
    link = f'<Relationship Id="c" Type="{kind}" Target="../comments/comment1.xml"/></Relationships>'
    parts = {
        "ppt/slides/_rels/slide1.xml.rels": lambda xml: xml.replace("</Relationships>", link),
        "ppt/comments/comment1.xml": '<cmLst><cm authorId="0"><text>Too high?</text></cm></cmLst>',
        "ppt/commentAuthors.xml": '<cmAuthorLst><cmAuthor id="0" name="Ann"/></cmAuthorLst>',
    }
    assert read(zipped(parts, deck), "a.pptx").text == "Fees\n\n(Comment by Ann: Too high?)"


def test_cells_say_what_they_show(read):
    fonts = {"struck": {"strike": True}, "symbol": {"rFont": "Symbol"}}
    fonts |= {look: {"vertAlign": f"{look}script"} for look in ("super", "sub")}
    book = openpyxl.Workbook()
    sheet = book.active
    rich = CellRichText(*(TextBlock(InlineFont(**fonts.get(look, {})), text) for text, look in RUNS))
    for row in [("Item", "Margin", "Value"), ("Terms", 1, rich), ("Old", 2, 30), ("Unseen", 3, 4), ("Fee", 5, 400)]:
        sheet.append(row)
    sheet["C2"].hyperlink, sheet["C3"].font = PORTAL, Font(strike=True)
    sheet["C1"].comment, sheet["C5"].comment = Comment("In euros.", "Bo"), Comment("Too high?", "Ann")
    sheet["A9"].comment = Comment("More to come.", "Bo")
    sheet.row_dimensions[4].hidden = sheet.column_dimensions["B"].hidden = True
    assert list(filter(None, read(book, "a.xlsx").text.split("\n"))) == [
        "Item | Value (Comment by Bo: In euros.)",
        f"Item: Terms | Value: {SAID}",
        "Item: Old",
        "Item: Fee | Value: 400 (Comment by Ann: Too high?)",
        "(Comment by Bo: More to come.)",
    ]


def test_a_sheet_has_both_rows_of_its_header_and_a_merged_cell_stands_under_each_label(read):
    book = openpyxl.Workbook()
    for row in [["Kettles sold"], *HALVES, ["South", "closed", "", "5", "6"]]:
        book.active.append([int(cell) if cell.isdigit() else cell or None for cell in row])
    for cells in ("A1:E1", "B2:C2", "D2:E2", "A2:A3", "B5:C5"):
        book.active.merge_cells(cells)
    south = "Region: South | 2023 H1: closed | 2023 H2: closed | 2024 H1: 5 | 2024 H2: 6"
    assert read(book, "a.xlsx").text.splitlines()[-2:] == [NORTH, south]


@pytest.mark.parametrize(("saved", "shown"), [("", "=SUM(B2:B3)"), ("0", "=SUM(B2:B3)"), ("1500", "1500")])
def test_a_formula_without_a_saved_result_is_shown_and_reported(read, zipped, saved, shown):
    book = openpyxl.Workbook()
    for row in [("Item", "Cost"), ("Scaffold", 1200), ("Paint", 300), ("Total", "=SUM(B2:B3)")]:
        book.active.append(row)
    parts = {
        "xl/worksheets/sheet1.xml": lambda xml: xml.replace("<v/>", "<v></v>").replace("<v></v>", f"<v>{saved}</v>")
    }
    document = read(zipped(parts, book), "a.xlsx")
    assert document.text.endswith(f"Item: Total | Cost: {shown}")
    assert bool(document.omissions) == (shown != saved)


def open_document(kind, body):
    looks = {
        "struck": 'style:text-line-through-style="solid"',
        "super": 'style:text-position="super 58%"',
        "sub": 'style:text-position="-33% 58%"',
        "symbol": 'style:font-name="F1"',
        "hidden": 'text:display="none"',
    }
    styles = "".join(
        f'<style:style style:name="{name}" style:family="text"><style:text-properties {look}/></style:style>'
        for name, look in looks.items()
    )
    forms = {name: f'<text:span text:style-name="{name}">{{}}</text:span>' for name in looks}
    said = spelled(forms | {"link": f'<text:a xlink:href="{PORTAL}">{{}}</text:a>'}) + forms["hidden"].format("Unseen")
    note = "<office:annotation><dc:creator>Ann</dc:creator><text:p>Sure?</text:p></office:annotation>"
    content = (
        '<office:font-face-decls><style:font-face style:name="F1" svg:font-family="Symbol"/></office:font-face-decls>'
        f"<office:automatic-styles>{styles}</office:automatic-styles>"
        f"<office:body><office:{kind}>{body.format(said=said, note=note)}</office:{kind}></office:body>"
    )
    return {
        "mimetype": f"application/vnd.oasis.opendocument.{kind}",
        "content.xml": f"<office:document-content {ODF}>{content}</office:document-content>",
    }


def test_open_document_files_say_what_they_show(read, zipped, place):
    text = open_document("text", "<text:p>{note}{said}</text:p>")
    assert read(zipped(text), "a.odt").text == f"{SAID}\n\n(Comment by Ann: Sure?)"
    row = "<table:table-row {}><table:table-cell {}>{}</table:table-cell></table:table-row>".format
    rows = row("", "", "{note}<text:p>{said}</text:p>") + row(
        'table:visibility="collapse"', "", "<text:p>Unseen</text:p>"
    )
    rows += row("", 'table:formula="of:=1+1"', "")
    sheet = read(zipped(open_document("spreadsheet", f'<table:table table:name="A">{rows}</table:table>')), "a.ods")
    assert (sheet.text, len(sheet.omissions)) == (f"{SAID} (Comment by Ann: Sure?)\n=1+1", 1)
    frame = '<draw:frame svg:x="1cm" svg:y="{}"><draw:text-box><text:p>{}</text:p></draw:text-box></draw:frame>'.format
    pages = f"<draw:page/><draw:page>{frame('2in', 'Last')}{frame('3cm', '{said}')}</draw:page>"
    deck = read(zipped(open_document("presentation", pages)), "a.odp")
    assert (deck.text, place(deck, "Last").slide) == (f"{SAID}\n\nLast", 2)


def test_rtf_says_what_it_shows(read):
    forms = {
        "struck": r"{{\strike {}}}{{\v 9}}{{\deleted 8}}",
        "super": r"\super {}\nosupersub ",
        "sub": r"{{\sub {}}}",
        "symbol": r"{{\f1 {}}}",
        "link": r'{{\field{{\*\fldinst HYPERLINK "' + PORTAL + r'"}}{{\fldrslt {}}}}}',
    }
    note = r"{\*\atnauthor Ann}\chatn{\*\annotation{\*\atnref 0}Sure?}"
    fonts = r"{\fonttbl{\f0\froman Times;}{\f1\froman\fcharset2{\*\panose 0505}Symbol;}}"
    assert read(r"{\rtf1\ansi" + fonts + spelled(forms) + note + "}", "a.rtf").text == f"{SAID} (Comment by Ann: Sure?)"


@pytest.mark.parametrize(
    "forms",
    [
        {
            "struck": "<del>{}</del>",
            "super": "<sup>{}</sup>",
            "sub": "<sub>{}</sub>",
            "symbol": "<font face=Symbol>{}</font>",
        },
        {look: f"<span class={look}>{{}}</span>" for look in ("struck", "super", "sub", "symbol")},
    ],
    ids=["tags", "style sheet"],
)
def test_a_web_page_says_what_it_shows(read, forms):
    sheet = """<style>.struck { text-decoration: line-through } .super { vertical-align: super }
        .sub {vertical-align:sub}
        .symbol { font-family: "Symbol" } .old, .older { display: none } @media print { p { display: none } }</style>"""
    unseen = "<p class=older>One<p style='visibility: hidden'>Two<p><span style='font-size:0px'>Three</span>"
    assert read(f"{sheet}<p>{spelled(forms | {'link': f'<a href={PORTAL}>{{}}</a>'})}{unseen}", "a.html").text == SAID


@pytest.mark.parametrize(
    "folded",
    [
        "<button aria-controls=a>Bicycles?</button><p>Or not?<div id=a hidden>Free.</div>",
        "<h3><button>Bicycles?</button></h3> <div style='display:none'>Free.</div>",
        "<a href='#a'>Bicycles?</a><div id=a style='display:none'>Free.</div>",
        "<style>.faq-answer { display: none }</style><h3>Bicycles?</h3><div class=faq-answer>Free.</div>",
        "<details><summary>Bicycles?</summary>Free.</details>",
    ],
)
def test_what_a_click_unfolds_is_read(read, folded):
    assert read(f"{folded}<p hidden>Unseen", "a.html").text.endswith("Free.")


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("10<sup>-</sup><sup>3</sup> g", "10^-3 g"),
        ("2<sup>n+1</sup> and x<sub>i</sub>", "2^(n+1) and x_i"),
        ("the 21<sup>st</sup>, Brand<sup>®</sup>, a fact<sup>[12]</sup>", "the 21st, Brand®, a fact[12]"),
        ("<sup>1</sup>A note", "^1 A note"),
        ("<a href='https://example.com/'>example.com</a> <a href='/help'>Help</a>", "example.com Help"),
    ],
)
def test_raised_text_and_links_are_spelled_out_only_where_that_says_more(read, html, text):
    assert read(html, "a.html").text == text


def test_a_form_on_a_page_keeps_what_was_entered(read):
    form = """Plate: <input value=KX-4471><input type=hidden value=token><br>Electric: <input type=checkbox checked>
        <br>Zone: <select><option>A<option selected>B</select>"""
    assert read(form, "a.html").text == "Plate: KX-4471\nElectric: [x]\nZone: B"
    boxes = "<label><input type=checkbox checked> Vegan</label> <label><input type=checkbox> Halal</label>"
    assert read(boxes, "a.html").text == "[x] Vegan [ ] Halal"


def test_a_word_form_keeps_what_was_entered_and_questions_are_no_header(read):
    source = docx.Document()
    paragraph = source.add_paragraph("Plate: ")
    box = '<w:fldChar w:fldCharType="begin"><w:ffData><w:checkBox><w:checked/></w:checkBox></w:ffData></w:fldChar>'
    for xml in [
        "<w:sdt {}><w:sdtContent><w:r><w:t>KX-4471</w:t></w:r></w:sdtContent></w:sdt>",
        "<w:r {}>" + box + "</w:r>",
        "<w:r {}><w:instrText>FORMCHECKBOX</w:instrText></w:r>",
        '<w:r {}><w:fldChar w:fldCharType="end"/></w:r>',
    ]:
        paragraph._p.append(parse_xml(xml.format(WORD)))
    answers = [("How do I reset it?", "Hold the rear button."), ("Can I pause it?", "Yes, for a month.")]
    for row, texts in zip(source.add_table(2, 2).rows, answers, strict=True):
        row.cells[0].text, row.cells[1].text = texts
    assert read(source, "a.docx").text == "Plate: KX-4471 [x]\n\n" + "\n".join(map(" | ".join, answers))


def test_a_word_list_field_gives_its_chosen_entry(read):
    source = docx.Document()
    paragraph = source.add_paragraph("Crop: ")
    entries = '<w:result w:val="1"/><w:listEntry w:val="peas"/><w:listEntry w:val="beans"/>'
    for xml in [
        f'<w:fldChar w:fldCharType="begin"><w:ffData><w:ddList>{entries}</w:ddList></w:ffData></w:fldChar>',
        "<w:instrText>FORMDROPDOWN</w:instrText>",
        '<w:fldChar w:fldCharType="end"/>',
    ]:
        paragraph._p.append(parse_xml(f"<w:r {WORD}>{xml}</w:r>"))
    assert read(source, "a.docx").text == "Crop: beans"


@pytest.mark.parametrize(
    ("control", "text"),
    [
        ('<form:text {} form:value="none" form:current-value="PL-2087"/>', "Plot: PL-2087"),
        ('<form:number {} form:current-value="-4.2"/>', "Plot: -4.2"),
        ("<form:textarea {}><text:p>By the</text:p><text:p>gate</text:p></form:textarea>", "Plot: By the gate"),
        ('<form:checkbox {} form:label="Shaded" form:current-state="checked"/>', "Plot: [x] Shaded"),
        ('<form:radio {} form:label="Small"/>', "Plot: [ ] Small"),
        (
            '<form:listbox {}><form:option form:label="A"/><form:option form:label="B" form:current-selected="true"/>'
            "</form:listbox>",
            "Plot: B",
        ),
        ('<form:password {} form:current-value="hunter"/>', "Plot:"),
    ],
)
def test_an_open_document_form_keeps_what_was_entered(read, zipped, control, text):
    form = f"""<office:forms xmlns:form="urn:oasis:names:tc:opendocument:xmlns:form:1.0">
        <form:form>{control.format('form:id="c1"')}</form:form></office:forms>"""
    parts = open_document("text", f'{form}<text:p>Plot: <draw:control draw:control="c1"/></text:p>')
    assert read(zipped(parts), "a.odt").text == text


def test_form_controls_that_cannot_be_read_are_reported(read, zipped):
    source = docx.Document()
    source.add_paragraph("Shade:")
    box = r"{\rtf1 Shade: {\field{\*\fldinst FORMCHECKBOX}{\fldrslt }}}"
    assert read(source, "a.docx").omissions == ()
    for content, name in [(zipped({"word/activeX/activeX1.xml": "<ocx/>"}, source), "a.docx"), (box, "a.rtf")]:
        assert "form controls" in read(content, name).omissions[0]


def test_a_powerpoint_97_file_reports_that_struck_and_hidden_text_is_not_told_apart(read):
    def record(kind, content, is_container=False):
        return struct.pack("<HHI", 15 * is_container, kind, len(content)) + content

    slide = record(1006, record(3999, struct.pack("<I", 1)) + record(4008, b"Due in 30 days"), True)
    document = read(compound_file({"PowerPoint Document": slide}), "a.ppt")
    assert document.text == "Due in 30 days"
    assert "struck, hidden" in document.omissions[0]


def test_a_figure_that_a_style_puts_above_its_caption_stays_apart_from_it(read):
    assert read("<span style='display:block'>58</span><span>volunteers</span>", "a.html").text == "58 volunteers"


def test_a_book_says_what_it_shows(read, zipped):
    chapter = "<html><body><p>Due in <del>30</del>60 days: 10<sup>5</sup></p></body></html>"
    assert read(zipped(BOOK | {"a.xhtml": chapter}), "a.epub").text == "Due in 60 days: 10^5"


def test_a_table_of_names_and_values_has_no_header():
    document = docx.Document()
    for row, cells in zip(document.add_table(2, 2).rows, [("Landlord", "Acme"), ("Tenant", "Tom")], strict=True):
        row.cells[0].text, row.cells[1].text = cells
    document.save(saved := io.BytesIO())
    with Memory(embedder=None) as notes:
        notes.add(saved.getvalue(), source="lease.docx")
        assert notes.read("lease.docx").split("\n")[:2] == ["Landlord | Acme", "Tenant | Tom"]
