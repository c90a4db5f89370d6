import base64
import json
import random
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memory_rag import Memory
from memory_rag.checks import MAX_DOCUMENT_CHARS, storable
from memory_rag.ingest.readers.formats import refusal_of
from memory_rag.text.layout import UnreadableError

NOISE = random.Random(1).randbytes(3000)
BASE64 = base64.b64encode(NOISE).decode()
SAMPLES = Path(__file__).parents[3] / "knowledge_base"


@pytest.mark.parametrize(
    "name", ["a.MD", "b/Report.Docx", "x.tar.py", "README", "Dockerfile.dev", "app.log.2", "v1.2/x"]
)
def test_documents_and_code_are_supported_by_name(name):
    assert refusal_of(name, ocr=False) is None


@pytest.mark.parametrize("name", ["photo.JPG", "a.gz", "readme.png", "server.key", "prod.env", "a.pyc"])
def test_pictures_keys_and_binaries_are_not(name):
    assert refusal_of(name, ocr=False).reason == ("secret" if name.endswith(".env") else "unsupported")


@pytest.mark.parametrize("name", ["a.txt", "a.md", "a.rst", "a.py", "a.yaml", "NOTES"])
def test_text_is_kept_as_it_is_apart_from_line_ends(read, name):
    document = read("  *one* <b>\r\n\ttwo\rthree\n", name)
    assert (document.text, document.layout.has_lines) == ("  *one* <b>\n\ttwo\nthree\n", True)


@pytest.mark.parametrize(("name", "headings"), [("a.md", ["One", "Two"]), ("a.rst", ["Two"]), ("a.py", [])])
def test_the_extension_decides_what_a_heading_is(read, name, headings):
    assert [section.heading for section in read("# One\n\nTwo\n===\n", name).layout.sections] == headings


def test_the_encoding_option_reaches_the_decoder(read):
    assert read("čtyři minuty".encode("cp1250"), "a.txt", encoding="cp1250").text == "čtyři minuty"


def test_json_escapes_are_spelled_out_and_lines_stay(read):
    document = read(json.dumps({"note": "café 🫖\nsecond", "path": "C:\\new", "odd": "\ud800\0"}, indent=1), "a.json")
    assert document.text == '{\n "note": "café 🫖 second",\n "path": "C:\\\\new",\n "odd": "\ufffd "\n}'
    assert document.layout.has_lines


def test_minified_json_gets_a_line_for_each_record(read):
    document = read('[{"name":"Aster","note":"a,b:c"},{"price":1.50}]', "a.json")
    assert document.text == '[{"name": "Aster", "note": "a,b:c"},\n{"price": 1.50}]'
    assert not document.layout.has_lines


def test_json_lines_keep_their_lines_even_when_cut_off(read):
    assert read('{"a":{"b":1},"c":2}\n{"a":"cut', "a.jsonl").text == '{"a": {"b": 1}, "c": 2}\n{"a": "cut'


def test_a_notebook_gives_cells_and_text_output_but_no_pictures(read, place):
    outputs = [
        {"output_type": "stream", "text": ["\x1b[32mready\x1b[0m\n"]},
        {"output_type": "display_data", "data": {"image/png": BASE64[:200], "text/plain": "<Figure>"}},
        {"output_type": "error", "ename": "KeyError", "evalue": "'lid'"},
    ]
    cells = [
        {"cell_type": "markdown", "source": ["# Boiling\n", "Notes"]},
        {"cell_type": "code", "source": "# not a heading\nboil()", "outputs": outputs},
    ]
    document = read(json.dumps({"cells": cells}), "a.ipynb")
    assert document.text == "# Boiling\nNotes\n\n# not a heading\nboil()\n\nready\n\nKeyError: 'lid'"
    assert place(document, "ready").heading == "Boiling"


def test_an_embedded_picture_is_left_out_but_a_gene_sequence_is_not(read):
    genes = "GATTACA" * 500
    assert (
        read(f"![](data:image/png;base64,{BASE64})\n{genes}", "a.md").text == f"![](data:image/png;base64,…)\n{genes}"
    )


@pytest.mark.parametrize(
    ("content", "name", "reason"),
    [
        (b"", "a.pdf", "no_text"),
        (" \n\t\n", "a.md", "no_text"),
        (bytes(4000), "a.log", "no_text"),
        (BASE64, "a.txt", "no_text"),
        (base64.encodebytes(NOISE), "a.txt", "no_text"),
        (b"-----BEGIN TEST DATA-----\n%s-----END TEST DATA-----\n" % base64.encodebytes(NOISE[:120]), "id", "no_text"),
        (NOISE, "a.txt", "unsupported"),
        (NOISE, "a.html", "unsupported"),
        (NOISE, "a.eml", "unsupported"),
        (NOISE, "program", "unsupported"),
        (NOISE, "a.jpg", "unsupported"),
        (NOISE, "a.docx", "damaged"),
        ("Not found", "a.pdf", "damaged"),
        ('{"cells": [', "a.ipynb", "damaged"),
        ("[" * 100_000, "a.ipynb", "too_large"),
    ],
    ids=lambda value: value if len(value) < 12 else "",
)
def test_junk_is_refused_with_its_reason(refusal, content, name, reason):
    assert refusal(content, name).reason == reason


def test_too_much_text_is_refused_with_the_limit(refusal):
    assert f"{MAX_DOCUMENT_CHARS:,}" in refusal(b"a" * (MAX_DOCUMENT_CHARS + 1), "a.txt").detail


@pytest.mark.parametrize("name", ["a.txt", "a.md", "a.csv", "a.json", "a.html"])
def test_a_line_of_five_megabytes_is_read_whole(read, name):
    assert read("kettle " * 715_000 + "end", name).text.count("kettle") == 715_000


@pytest.mark.parametrize("sample", ["user-guide.pdf", "warranty.docx", "shipping.xlsx", "faq.html"])
@pytest.mark.parametrize("name", ["a.txt", "a.doc", "download"])
def test_a_wrong_extension_is_overruled_by_the_content(read, sample, name):
    data = (SAMPLES / sample).read_bytes()
    assert read(data, name) == read(data, sample)


def test_the_sample_folder_is_readable_and_holds_its_answers(read):
    texts = {path.name: read(path.read_bytes(), path.name).text for path in SAMPLES.iterdir()}
    assert "refund window is 30 days" in texts["returns.md"]
    assert "ERR_CONN_42" in texts["troubleshooting.rst"]


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.sampled_from(sorted(SAMPLES.iterdir())), st.integers(0, 40_000), st.integers(0, 50), st.binary(max_size=8))
def test_a_corrupted_file_gives_sound_text_or_a_refusal(read, path, offset, length, patch):
    data = path.read_bytes()
    offset %= len(data)
    try:
        document = read(data[:offset] + patch + data[offset + length :], path.name)
    except UnreadableError:
        return
    starts = [section.start for section in document.layout.sections]
    assert document.text == storable(document.text)
    assert starts == sorted(set(starts))
    assert all(start < len(document.text) for start in starts)


def test_a_written_date_in_front_matter_can_be_compared():
    with Memory(embedder=None) as notes:
        notes.add("---\ndate: March 5, 2018\n---\nAn owl.", source="post.md")
        assert [bool(notes.search("owl", where={"date": {"$gte": day}})) for day in ("2018-03-05", "2024")] == [
            True,
            False,
        ]
