import struct
from datetime import date
from pathlib import Path

import docx
import openpyxl
import pptx
import pytest

FIXTURES = Path(__file__).parent / "fixtures"  # Saved by LibreOffice.
PRICES = [("Name", "Price"), ("Aster", "40"), ("Birch", "65")]
WORD = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
ODF = " ".join(f'xmlns:{n}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"' for n in ("office", "text", "table"))


def test_a_word_document_gives_clean_text_under_its_headings(read, place):
    source = docx.Document()
    source.add_heading("Kettles", 1)
    source.add_paragraph("Use ").add_run("ERR_CONN_42 * [2]").bold = True
    source.add_heading("Prices", 2)
    for row, values in zip(source.add_table(3, 2).rows, PRICES, strict=True):
        row.cells[0].text, row.cells[1].text = values
    source.add_paragraph("Rinse", style="List Number")
    source.sections[0].header.paragraphs[0].text = "Internal\tdraft"
    source.sections[0].footer.paragraphs[0].text = "Edition 3"
    document = read(source, "a.docx")
    assert document.text.split("\n\n") == [
        "Kettles",
        "Use ERR_CONN_42 * [2]",
        "Prices",
        "Name | Price\nName: Aster | Price: 40\nName: Birch | Price: 65",
        "1. Rinse",
        "Internal draft\nEdition 3",
    ]
    assert place(document, "Birch").heading == "Kettles > Prices"
    assert place(document, "Edition").heading is None


def test_text_boxes_are_read_and_a_footnote_follows_its_paragraph(read, zipped):
    def paragraph(text, more=""):
        return f"<w:p><w:r><w:t>{text}</w:t>{more}</w:r></w:p>"

    boxed = f"<w:txbxContent>{paragraph('Boxed')}</w:txbxContent>"
    box = f"<w:pict><v:shape><v:textbox>{boxed}</v:textbox></v:shape></w:pict>"
    body = paragraph("It boils", '<w:footnoteReference w:id="7"/>') + paragraph("Later", box)
    kind = "http://schemas.openxmlformats.org/officeDocument/2006/relationships/footnotes"
    link = f'<Relationship Id="notes" Type="{kind}" Target="footnotes.xml"/></Relationships>'
    note = f'<w:footnote w:id="7">{paragraph("At sea level.")}</w:footnote>'
    parts = {
        "word/document.xml": lambda xml: xml.replace("<w:body>", f"<w:body>{body}"),
        "word/_rels/document.xml.rels": lambda xml: xml.replace("</Relationships>", link),
        "word/footnotes.xml": f"<w:footnotes {WORD}>{note}</w:footnotes>",
    }
    text = read(zipped(parts, docx.Document()), "a.docx").text
    assert text == "It boils (note 1)\n\n(Note 1) At sea level.\n\nLater\n\nBoxed"


def test_slides_are_numbered_in_the_order_shown_and_keep_their_notes(read, place):
    deck = pptx.Presentation()
    for title in ("Closing", "Opening", "", ""):
        slide = deck.slides.add_slide(deck.slide_layouts[1])
        slide.shapes.title.text = title
    slide.notes_slide.notes_text_frame.text = "Mention the lid."
    order = deck.element.sldIdLst
    order.append(order[0])
    document = read(deck, "a.pptx")
    assert document.text == "Opening\n\nMention the lid.\n\nClosing"
    assert [(section.slide, section.heading) for section in document.layout.sections] == [
        (1, "Opening"),
        (3, None),
        (4, "Closing"),
    ]


@pytest.mark.parametrize("names", [["Prices"], ["Prices", "R&D"]])
def test_sheets_are_named_even_when_alone(read, names):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name in names:
        sheet = book.create_sheet(name)
        for row in [("Report",), (), ("Name", "Due"), (name, date(2024, 5, 3))]:
            sheet.append(row)
        sheet.auto_filter.ref, sheet.row_dimensions[4].hidden = "A3:B4", True
    document = read(book, "a.xlsx")
    assert [section.sheet for section in document.layout.sections] == names
    assert all(f"Name: {name} | Due: 2024-05-03" in document.text for name in names)


def test_a_sheet_too_long_to_parse_at_once_is_read_whole_under_one_header(read, zipped, place):
    book = openpyxl.Workbook()
    book.active.append(("Note", "Number"))
    book.create_sheet("Last").append(("The end",))
    rows = "".join(f"<row><c/><c><v>{number}</v></c>{'<c/>' * 600}</row>" for number in range(3500))
    longer = {"xl/worksheets/sheet1.xml": lambda xml: xml.replace("</sheetData>", f"{rows}</sheetData>")}
    document = read(zipped(longer, book), "a.xlsx")
    assert document.text.split("\n") == ["Note | Number", *(f"Number: {n}" for n in range(3500)), "", "The end"]
    assert [section.sheet for section in document.layout.sections] == ["Sheet", "Last"]


def test_legacy_word_and_excel_files_are_read(read, place):
    assert place(read((FIXTURES / "legacy.doc").read_bytes(), "a.doc"), "in the café").heading == "Care"
    assert place(read((FIXTURES / "legacy.xls").read_bytes(), "a.xls"), "Name: Aster | Price: 40").sheet == "Prices"


def test_rtf_is_read_without_its_control_words(read):
    assert read(r"{\rtf1\ansi The {\b caf\'e9} opens.\par At nine.}", "a.rtf").text == "The café opens.\n\nAt nine."


def open_document(kind, body):
    content = f"<office:body><office:{kind}>{body}</office:{kind}></office:body>"
    return {
        "mimetype": f"application/vnd.oasis.opendocument.{kind}",
        "content.xml": f"<office:document-content {ODF}>{content}</office:document-content>",
    }


def test_open_document_text_and_sheets_are_read(read, zipped, place):
    text = open_document("text", '<text:h text:outline-level="1">Care</text:h><text:p>Rinse it.</text:p>')
    assert place(read(zipped(text), "a.odt"), "Rinse it.").heading == "Care"
    row = "<table:table-row><table:table-cell><text:p>Lid</text:p></table:table-cell></table:table-row>"
    sheet = open_document("spreadsheet", f'<table:table table:name="Parts">{row}</table:table>')
    assert place(read(zipped(sheet), "a.ods"), "Lid").sheet == "Parts"


BOOK = {
    "mimetype": "application/epub+zip",
    "META-INF/container.xml": '<container><rootfiles><rootfile full-path="book.opf"/></rootfiles></container>',
    "book.opf": '<package><manifest><item id="a" href="a.xhtml" media-type="application/xhtml+xml"/></manifest>'
    '<spine><itemref idref="a"/></spine></package>',
    "a.xhtml": "<html><body><h1>Tea</h1><p>Warm the <em>pot</em>.</p></body></html>",
}


def test_a_book_is_read_unless_it_has_drm(read, refusal, zipped, place):
    assert place(read(zipped(BOOK), "a.epub"), "Warm the pot.").heading == "Tea"
    locked = BOOK | {"META-INF/encryption.xml": '<encryption><CipherReference URI="a.xhtml"/></encryption>'}
    assert refusal(zipped(locked), "a.epub").reason == "encrypted"


def test_an_office_file_with_a_password_is_reported_as_encrypted(refusal):
    """Such a file is an OLE container whose main stream is called EncryptedPackage."""
    old, new = (
        f"{name}\0".encode("utf-16-le").ljust(64, b"\0") + struct.pack("<H", 2 * len(name) + 2)
        for name in ("Workbook", "EncryptedPackage")
    )
    assert refusal((FIXTURES / "legacy.xls").read_bytes().replace(old, new), "a.xlsx").reason == "encrypted"


def test_broken_empty_and_oversized_packages_get_their_reasons(refusal, zipped):
    whole = zipped({}, docx.Document())
    size = whole.rindex(b"PK\x01\x02") + 24  # Where the directory states the last part's unpacked size.
    bomb = whole.replace(b".jpeg", b".data")
    assert refusal(whole, "a.docx").reason == "no_text"
    assert refusal(whole[:5000], "a.docx").reason == "damaged"
    assert refusal(zipped({"notes.txt": "Hello"}), "a.docx").reason == "unsupported"
    assert "unpacked" in refusal(bomb[:size] + struct.pack("<I", 2**31) + bomb[size + 4 :], "a.docx").detail
