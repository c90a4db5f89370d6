import pytest
from fpdf import FPDF


def pdf_of(*pages):
    pdf = FPDF()
    pdf.set_font("Helvetica", size=11)
    for page in pages:
        pdf.add_page()
        for line in page.split("\n"):
            if line.startswith("#"):
                pdf.start_section(line.lstrip("# "), level=line.count("#") - 1)
            pdf.cell(0, 6, line.lstrip("# "), new_x="LMARGIN", new_y="NEXT")
    return pdf


def test_pages_and_bookmarks_locate_the_text(read, place):
    document = read(pdf_of("# Care\nRinse it.\n## Lid\nWipe it.", "", "Dry it.").output(), "a.pdf")
    places = [place(document, phrase) for phrase in ("Rinse", "Wipe", "Dry")]
    assert [(found.page, found.heading) for found in places] == [(1, "Care"), (1, "Care > Lid"), (3, "Care > Lid")]


def test_wrapped_lines_are_joined_and_paragraphs_kept_apart(read):
    page = "The kettle switches off when the tempera-\nture is reached, and then it waits until you\nlift it.\n\nNext."
    assert read(pdf_of(page).output(), "a.pdf").text == (
        "The kettle switches off when the temperature is reached, and then it waits until you lift it.\n\nNext."
    )


def test_a_hyphen_that_belongs_to_the_word_stays(read):
    assert read(pdf_of("Use keep-warm, as keep-\nwarm is quiet.").output(), "a.pdf").text.count("keep-warm") == 2


def test_only_a_password_to_open_makes_a_pdf_unreadable(read, refusal):
    locked, restricted = pdf_of("Secret"), pdf_of("No copying")
    locked.set_encryption(owner_password="owner", user_password="user")
    restricted.set_encryption(owner_password="owner", permissions=0)
    assert refusal(locked.output(), "a.pdf").reason == "encrypted"
    assert read(restricted.output(), "a.pdf").text == "No copying"


def test_a_scan_is_reported_with_the_way_out(refusal):
    pdf = pdf_of("")
    pdf.rect(10, 10, 50, 50, "F")
    error = refusal(pdf.output(), "a.pdf")
    assert (error.reason, "OCR" in error.detail) == ("no_text", True)


@pytest.mark.parametrize("glyphs", [range(1, 28), range(68, 91)], ids=["control codes", "cipher"])
def test_a_text_layer_of_glyph_numbers_is_not_indexed(refusal, glyphs):
    shown = "".join(f"{glyph:04x}" for glyph in glyphs) * 2
    content = f"BT /F 9 Tf 10 100 Td <{shown}> Tj ET"
    font = "/Type/Font/Subtype/Type0/Encoding/Identity-H/DescendantFonts[<</Subtype/CIDFontType2/BaseFont/X>>]"
    pdf = f"""%PDF-1.4
1 0 obj <</Type/Catalog/Pages 2 0 R>> endobj
2 0 obj <</Type/Pages/Count 1/Kids[3 0 R]>> endobj
3 0 obj <</Type/Page/Parent 2 0 R/MediaBox[0 0 600 200]/Contents 4 0 R/Resources<</Font<</F<<{font}>>>>>>>> endobj
4 0 obj <</Length {len(content)}>> stream\n{content}\nendstream endobj
trailer <</Root 1 0 R>>"""
    assert "garbled" in refusal(pdf, "a.pdf").detail


def test_a_cut_off_pdf_is_damaged(refusal):
    assert refusal(pdf_of("Hello").output()[:60], "a.pdf").reason == "damaged"
