"""What the store makes of a document: its date and metadata, what is missing from it, OCR, and newer readers."""

import io
import json
import os
from datetime import UTC, date, datetime

import pypdfium2
import pytest
from fpdf import FPDF
from PIL import Image

from memory_rag import Citation, Memory
from memory_rag.cli import main
from memory_rag.ingest import readers
from memory_rag.ingest.readers import formats
from memory_rag.ingest.readers import pdf as pdf_reader
from memory_rag.ingest.readers.convert import convert
from memory_rag.ingest.readers.reading import Reading
from tests.embedders import Counting
from tests.ingest.test_sync import write

NOTICE = ["The notice period is eleven weeks.", "It starts on the day after the letter arrives."]


@pytest.fixture
def memory(place):
    with Memory(place, embedder=Counting()) as opened:
        yield opened


def picture(angle=2):
    pdf = FPDF(unit="pt", format=(300, 80))
    pdf.set_font("Helvetica", size=12)
    pdf.add_page()
    for at, line in enumerate(NOTICE):
        pdf.text(20, 35 + 15 * at, line)
    image = pypdfium2.PdfDocument(bytes(pdf.output()))[0].render(scale=150 / 72).to_pil()
    image.rotate(angle, Image.BICUBIC, expand=True, fillcolor="white").save(buffer := io.BytesIO(), "JPEG", quality=30)
    return buffer.getvalue()


def partly_scanned():
    pdf = FPDF()
    pdf.set_font("Helvetica")
    pdf.add_page()
    pdf.text(20, 40, "The signed annex follows.")
    pdf.add_page()
    pdf.image(io.BytesIO(picture()), 20, 40, 150)
    pdf.add_page()
    return bytes(pdf.output())


@pytest.mark.parametrize(
    ("name", "text", "day"),
    [
        ("old.eml", "Subject: Boiler\nDate: Tue, 5 Mar 2019 09:30:00 +0100\n\nApples.", date(2019, 3, 5)),
        ("2021-06-14.md", "Apples.", date(2021, 6, 14)),
        ("minutes 2021_06_14 final.txt", "Apples.", date(2021, 6, 14)),
        ("20210614.txt", "Apples.", date(2021, 6, 14)),
        ("2021-06-14.md", "---\ndate: 2020-02-03\n---\nApples.", date(2020, 2, 3)),
        ("post.md", '+++\ncreated = "3 February 2020"\n+++\nApples.', date(2020, 2, 3)),
        ("invoice-20210614.txt", "Apples.", None),
        ("2021-13-45.md", "Apples.", None),
    ],
)
def test_a_document_has_its_own_date_or_else_that_of_the_file(memory, folder, name, text, day):
    write(folder, {name: text})
    os.utime(folder / name, (1e9, 1e9))
    memory.ingest(folder)
    expected = day or date(2001, 9, 9)
    [hit] = memory.search("apples", since=expected, until=f"{expected}T23:59")
    assert (hit.location.time and hit.location.time.date()) == day


def test_a_time_that_is_given_goes_before_the_documents_own(memory):
    memory.add(b"Apples.", source="2021-06-14.md", time="2024-01-02")
    memory.add("Bananas.", source="2021-06-15.md")
    times = [memory.search(word)[0].location.time for word in ("apples", "bananas")]
    assert times == [datetime(2024, 1, 2, tzinfo=UTC), datetime(2021, 6, 15, tzinfo=UTC)]


def test_front_matter_is_metadata_below_what_is_given(memory, folder):
    write(folder, {"a.md": "---\nteam: ops\nyear: 2020\ntags: [red, sweet]\ndue: 2020-05-03\n---\nApples."})
    write(folder, {"b.md": "---\ntitle: a: b: [\n---\nBananas.", "c.md": "---\na: &a [1]\nb: [*a, *a]\n---\nCherries."})
    report = memory.ingest(folder, metadata={"team": "shop"})
    [hit] = memory.search("apples", where={"year": 2020})
    assert hit.metadata == {"team": "shop", "year": 2020, "tags": ["red", "sweet"], "due": "2020-05-03"}
    assert [file.source for file in report.partial] == ["docs/b.md", "docs/c.md"]
    write(folder, {"a.md": "Apples."})
    memory.ingest(folder)
    assert memory.search("apples")[0].metadata == {"team": "shop"}


def test_a_scanned_page_is_reported_by_every_ingest_by_why_and_by_add(memory, folder, place, caplog, capsys):
    (folder / "lease.pdf").write_bytes(partly_scanned())
    for touch in (False, False, True):
        if touch:
            os.utime(folder / "lease.pdf")
        [file] = memory.ingest(folder).partial
        assert file.source == "docs/lease.pdf"
        assert "on page 2 is not read" in file.detail
        assert "pip install '.[ocr]'" in file.detail
    assert "page 2" in memory.why("What is the notice period?", "eleven weeks").detail
    memory.add(partly_scanned(), source="upload.pdf")
    assert "upload.pdf was added, but not whole: Scanned text on page 2" in caplog.text


def test_the_command_line_shows_what_is_not_read_whole(folder, place, capsys):
    (folder / "lease.pdf").write_bytes(partly_scanned())
    Memory(place, embedder=None).close()
    for command in (["ingest", str(folder)], ["ask", "What follows?", "--docs", str(folder)]):
        main([*command, "--store", str(place)])
        assert "partial  docs/lease.pdf: Scanned text on page 2" in "".join(capsys.readouterr())
    main(["ingest", str(folder), "--store", str(place), "--json"])
    assert json.loads(capsys.readouterr().out)["partial"][0]["source"] == "docs/lease.pdf"


def test_ocr_reads_scanned_pages_and_pictures_and_is_remembered(memory, folder):
    (folder / "lease.pdf").write_bytes(partly_scanned())
    (folder / "broken.png").write_bytes(b"Not found")
    assert "--ocr" in memory.ingest(folder).skipped[0].detail
    report = memory.ingest(folder, ocr=True)
    assert (report.updated, report.partial, report.skipped[0].reason) == (["docs/lease.pdf"], [], "damaged")
    hit = memory.search("eleven weeks", mode="keyword")[0]
    assert (hit.location.page, hit.location.heading, memory.check(Citation.of(hit))) == (2, None, "intact")
    (folder / "letter.jpg").write_bytes(picture(-91))
    assert memory.ingest(folder).added == ["docs/letter.jpg"]
    assert memory.read("docs/letter.jpg").split() == " ".join(NOTICE).split()
    assert memory.ingest(folder, ocr=False).removed == ["docs/letter.jpg"]


def test_only_pages_without_text_go_through_ocr_and_each_is_announced():
    announced = []
    process = readers.ParserProcess()
    process.convert(partly_scanned(), "a.pdf", Reading(ocr=True, on_scan=lambda *step: announced.append(step)))
    process.close()
    assert announced == [(0, 1)]


def test_a_newer_reader_reads_its_format_again_and_embeds_only_what_changed(memory, folder, monkeypatch):
    write(
        folder,
        {
            "terms.html": "<h1>Care</h1><p>Rinse it.<h1>Terms</h1><p>Due in <s>30</s>60 days.",
            "a.html": "<p>Same.",
            "b.txt": "Text.",
        },
    )
    read, names = readers.Reader.read, []
    with monkeypatch.context() as older:
        older.setitem(formats.VERSIONS, "html", 0)
        older.setattr(
            readers.Reader,
            "read",
            lambda self, data, *more, **options: read(self, data.replace(b"s>", b"b>"), *more, **options),
        )
        memory.ingest(folder)
    care, terms = (Citation.of(memory.search(word, mode="keyword")[0]) for word in ("rinse", "3060"))
    monkeypatch.setattr(
        readers.Reader,
        "read",
        lambda self, data, name, **options: names.append(name) or read(self, data, name, **options),
    )
    report = memory.ingest(folder)
    assert (names, report.updated, report.embedded) == (["docs/a.html", "docs/terms.html"], ["docs/terms.html"], 1)
    assert (memory.check(care), memory.check(terms)) == ("intact", "changed")
    assert (len(memory.ingest(folder).unchanged), len(names)) == (3, 2)


def test_without_the_extra_the_report_names_the_pages_and_the_install_command(folder, place):
    (folder / "lease.pdf").write_bytes(partly_scanned())
    (folder / "letter.jpg").write_bytes(picture())
    with Memory(place, embedder=None) as memory, pytest.MonkeyPatch.context() as patch:
        for module in (formats, pdf_reader):
            patch.setattr(module, "has_ocr", lambda: False)
        patch.setattr(readers.ParserProcess, "convert", lambda self, *request: convert(*request))
        report = memory.ingest(folder, ocr=True)
        assert "page 2" in report.partial[0].detail
        assert all("pip install '.[ocr]'" in file.detail for file in (*report.partial, *report.skipped))
        patch.undo()
        report = memory.ingest(folder)
    assert (report.updated, report.added) == (["docs/lease.pdf"], ["docs/letter.jpg"])
