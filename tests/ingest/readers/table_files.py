"""Writes one table in each format. `MERGED` joins a cell to the one on its left, and the rows in `bold` are bold."""

import csv
import io
import zipfile

import docx
import openpyxl
import pptx
from fpdf import FPDF, FontFace
from openpyxl.styles import Font

from memory_rag.text.headers import MERGED
from tests.ingest.readers.test_as_written import ODF


def spans(row):
    """Each cell's column, text and width."""
    starts = [at for at, cell in enumerate(row) if cell != MERGED]
    return [(at, row[at], stop - at) for at, stop in zip(starts, [*starts[1:], len(row)], strict=True)]


def as_csv(rows, bold):
    csv.writer(buffer := io.StringIO()).writerows([cell.replace(MERGED, "") for cell in row] for row in rows)
    return buffer.getvalue()


def as_html(rows, bold):
    return "<table>" + "".join(
        "<tr>" + "".join(f"<t{'h' if at in bold else 'd'} colspan={width}>{text}" for _, text, width in spans(row))
        for at, row in enumerate(rows)
    )


def as_xlsx(rows, bold):
    book = openpyxl.Workbook()
    for at, row in enumerate(rows, 1):
        for column, text, width in spans(row):
            cell = book.active.cell(at, column + 1, int(text) if text.lstrip("-").isdecimal() else text or None)
            cell.font = Font(bold=at - 1 in bold)
            if width > 1:
                book.active.merge_cells(None, at, column + 1, at, column + width)
    return book


def _fill(table, rows, bold):
    for at, row in enumerate(rows):
        for column, text, width in spans(row):
            cell = table.cell(at, column)
            if width > 1:
                cell.merge(table.cell(at, column + width - 1))
            run = getattr(cell, "text_frame", cell).paragraphs[0].add_run()
            run.text, run.font.bold = text, at in bold


def as_docx(rows, bold):
    document = docx.Document()
    _fill(document.add_table(len(rows), len(rows[0])), rows, bold)
    return document


def as_pptx(rows, bold):
    deck = pptx.Presentation()
    shapes = deck.slides.add_slide(deck.slide_layouts[6]).shapes
    _fill(shapes.add_table(len(rows), len(rows[0]), 0, 0, 9_000_000, 5_000_000).table, rows, bold)
    return deck


def _open_document(kind, rows, bold):
    def cell(text, width, style):
        return (
            f'<table:table-cell table:number-columns-spanned="{width}" table:style-name="{style}">'
            f"<text:p>{text}</text:p></table:table-cell>" + "<table:covered-table-cell/>" * (width - 1)
        )

    body = "".join(
        f"<table:table-row>{''.join(cell(text, width, 'B' * (at in bold)) for _, text, width in spans(row))}"
        "</table:table-row>"
        for at, row in enumerate(rows)
    )
    fo = 'xmlns:fo="urn:oasis:names:tc:opendocument:xmlns:xsl-fo-compatible:1.0"'
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("mimetype", f"application/vnd.oasis.opendocument.{kind}")
        archive.writestr(
            "content.xml",
            f'<office:document-content {ODF} {fo}><office:automatic-styles><style:style style:name="B">'
            '<style:text-properties fo:font-weight="bold"/></style:style></office:automatic-styles>'
            f'<office:body><office:{kind}><table:table table:name="A">{body}</table:table></office:{kind}>'
            "</office:body></office:document-content>",
        )
    return buffer.getvalue()


def as_rtf(rows, bold):
    return r"{{\rtf1\ansi {}}}".format(
        "".join(
            r"\trowd"
            + "".join(rf"\cellx{1500 * (column + width)}" for column, _, width in spans(row))
            + "".join(rf"\pard\intbl{{\b{int(at in bold)} {text}}}\cell" for _, text, _ in spans(row))
            + r"\row"
            for at, row in enumerate(rows)
        )
    )


def as_pdf(rows, bold, borders="ALL", align="LEFT"):
    """Without lines, shading shows how far a merged cell reaches."""
    pdf = FPDF("landscape", "pt")
    pdf.set_font("Helvetica", size=9)
    pdf.add_page()
    with pdf.table(first_row_as_headings=False, borders_layout=borders, text_align=align) as table:
        for at, cells in enumerate(rows):
            row = table.row()
            for _, text, width in spans(cells):
                style = FontFace(emphasis="B" * (at in bold), fill_color=225 if width > 1 else None)
                row.cell(text, colspan=width, style=style, align="CENTER" if width > 1 else None)
    return pdf.output()


WRITERS = {
    "a.csv": as_csv,
    "a.html": as_html,
    "a.xlsx": as_xlsx,
    "a.ods": lambda rows, bold: _open_document("spreadsheet", rows, bold),
    "a.odt": lambda rows, bold: _open_document("text", rows, bold),
    "a.docx": as_docx,
    "a.pptx": as_pptx,
    "a.rtf": as_rtf,
    "grid.pdf": as_pdf,
    "centred.pdf": lambda rows, bold: as_pdf(rows, bold, "NONE", "CENTER"),
    "flush.pdf": lambda rows, bold: as_pdf(rows, bold, "NONE", ["LEFT", *["RIGHT"] * (len(rows[0]) - 1)]),
}
