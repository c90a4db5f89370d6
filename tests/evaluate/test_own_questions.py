import codecs
import csv
import json
import re

import pytest
from fpdf import FPDF

from memory_rag import InputError, Memory
from memory_rag.evaluate import load
from memory_rag.evaluate.datasets.questions import append_question

ASKED = "Who runs the café, please?"
SHEETS = {
    "plain": f'question,source\n"{ASKED}",café.md\n'.encode(),
    "excel": f'\ufeffQuestion,Expected Source,Notes\r\n"{ASKED}",café.md,\r\n,,\r\n'.encode(),
    "european": f"Question;Source\r\n{ASKED};café.md".encode("cp1252"),
    "unicode text": f"source\tquery\r\ncafé.md\t{ASKED}\r\n".encode("utf-16"),
    "hint and title": f"sep=;\nMy questions;\n;\n Question ; Source(s) \n{ASKED} ; café.md\n".encode(),
    "old mac": f'question,source\r"{ASKED}" , "café.md" \r'.encode(),
}


def read(shop, path):
    return [
        (one.text, one.user, *one.expectation.sources, *one.expectation.phrases)
        for one in load(shop, questions=path).questions
    ]


@pytest.mark.parametrize("form", SHEETS)
def test_a_sheet_is_read_and_added_to_as_it_was_saved(shop, write, form):
    path = write("q.csv", SHEETS[form])
    assert read(shop, path) == [(ASKED, None, "café.md")]

    append_question(path, 'Is "Zoë" in; or out?', source="café.md")
    assert path.read_bytes().startswith(SHEETS[form])
    assert path.read_bytes().count(b"\r") in (0, max(path.read_bytes().count(b"\n"), 3 * (form == "old mac")))

    append_question(path, "営業時間は?", user="dana", phrase="opens\nat nine")
    assert read(shop, path) == [
        (ASKED, None, "café.md"),
        ('Is "Zoë" in; or out?', None, "café.md"),
        ("営業時間は?", "dana", "opens at nine"),
    ]


@pytest.mark.parametrize("name", ["new.csv", "new.tsv", "new.jsonl"])
def test_a_new_file_gives_back_what_was_saved(shop, tmp_path, name):
    asked = ['=SUM(1, "2")', "Two\nlines?", 'He said "no" , twice', "'-5"]
    for question in asked:
        append_question(tmp_path / name, question, phrase="-a | b; c")
    assert read(shop, tmp_path / name) == [(question, None, "-a | b; c") for question in asked]


def test_a_new_sheet_opens_in_excel_as_text(tmp_path):
    append_question(tmp_path / "q.csv", "=1+1", source="a.md")
    assert (tmp_path / "q.csv").read_bytes().startswith(codecs.BOM_UTF8)
    with (tmp_path / "q.csv").open(encoding="utf-8-sig") as stream:
        assert next(csv.DictReader(stream))["question"] == "'=1+1"


@pytest.mark.parametrize(("name", "content"), [("a.csv", "name,age\n"), ("a.xlsx", "x"), ("a.jsonl", "[]")])
def test_a_file_of_another_kind_is_not_added_to(write, name, content):
    path = write(name, content)
    with pytest.raises(InputError, match=name):
        append_question(path, "Why?", source="a.md")
    assert path.read_text() == content


def test_eval_reads_what_why_saves_and_finds_it_in_an_export(shop, tmp_path, command, by_keyword):
    with Memory(tmp_path / "store", embedder=None) as memory:
        memory.ingest(shop)
        memory.conversation("garden", user="dana").add("user", "I keep bees in two hives.")
        memory.remember("Dana lives in Lyon.", user="dana", key="home")
        memory.export(tmp_path / "all.jsonl")
    cases = [("refund", "docs/returns.md"), ("bees", "two hives"), ("hives", "garden"), ("lives", "Lyon")]
    for query, expected in cases:
        options = ("--store", tmp_path / "store", "--user", "dana", "--save", tmp_path / "q.csv")
        assert command("why", query, "--expect", expected, *options)[0] == 0

    result = by_keyword(load(tmp_path / "all.jsonl", questions=tmp_path / "q.csv"))

    assert list(result.scores("recall@5").values()) == [1, 1, 1, 1]
    assert result.scores("span_recall@2000") == {"q2": 1, "q4": 1}


@pytest.mark.parametrize(
    "written",
    ["docs/staff/café.md", "staff/café.md", "CAFE\u0301.MD", r"C:\me\docs\staff\café.md", "old/staff/café.md"],
)
def test_a_source_may_be_written_as_a_path_or_a_file_name(shop, write, by_keyword, written):
    result = by_keyword(load(shop, questions=write("q.jsonl", [{"question": "upstairs", "source": written}])))
    assert (result.questions[0].expected, result.mean("recall@5")) == (["docs/staff/café.md"], 1)


def test_fraction_any_and_all_differ_when_one_of_two_sources_is_found(shop, write, by_keyword):
    file = write("q.csv", 'question,sources\nrefund,returns.md; hours.md\nrefund,"returns.md\nhours.md"\n')
    result = by_keyword(load(shop, questions=file))
    assert [result.mean(name) for name in ("recall@5", "any@5", "all@5")] == [0.5, 1, 0]


def test_a_phrase_counts_in_any_source_that_holds_it_however_it_is_typed(shop, write, by_keyword):
    file = write("q.csv", "question,phrase\nupstairs,Closes  at FIVE\npostage,isn’t refunded\n")
    result = by_keyword(load(shop, questions=file))
    assert result.mean("all@5") == result.mean("span_recall@2000") == result.mean("ndcg@10") == 1


def test_evidence_that_is_not_there_is_a_miss_with_a_warning(shop, write, by_keyword, caplog):
    file = write("q.csv", "question,source,phrase\nrefund,returns.md,60 days\nrefund,gone.md,\nunlabelled,,\n")
    result = by_keyword(load(shop, questions=file))
    assert (result.scores("recall@5"), result.scores("span_recall@2000")) == ({"q1": 1, "q2": 0}, {"q1": 0})
    for warning in ("line 2: '60 days' is not in returns.md", "line 3: there is no source 'gone.md'", "left out: 1"):
        assert warning in caplog.text


def test_the_question_file_is_not_searched_even_among_the_documents(shop, write, by_keyword):
    write("docs/questions.csv", "question,source\nrefund window,returns.md\n")
    assert by_keyword(load(shop)).questions[0].ranking == ["docs/returns.md"]


def test_repeated_ids_are_told_apart(shop, write):
    file = write("q.csv", "id,question,source\n7,a,hours.md\n7,b,hours.md\n")
    assert [one.id for one in load(shop, questions=file).questions] == ["7", "7#2"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Frage,Quelle\na,b\n", "no header.*'Frage,Quelle'"),
        ("question,source\n", "holds no question"),
        ("question,source\nOpen, or not?,hours.md\n", "line 2: there are more cells"),
        ('question,source\na,hours.md\n"b,hours.md\nc,hours.md\n', "line 3: a quote"),
        ("question,source\n,hours.md\n", "line 2: there is evidence but no question"),
        ("question,source,start,end\na,hours.md,1.234,2000\n", "line 2: start and end.*'1.234'"),
        ("question,source,start,end\na,hours.md,1,2000\n", "line 2: end lies beyond"),
        ("question,source\na,elsewhere.md\n", "right folder.*elsewhere.md"),
        ("question,source\na,notes.md\n", "could be docs/a/notes.md or docs/b/notes.md"),
        (b"PK\x03\x04\x00\x00\x01\x02" * 9, "not a text file"),
    ],
    ids=range(10),
)
def test_a_fault_in_a_sheet_is_named_with_its_line(shop, write, by_keyword, content, message):
    write("docs/a/notes.md", "One.")
    write("docs/b/notes.md", "Two.")
    with pytest.raises(InputError, match=message):
        by_keyword(load(shop, questions=write("q.csv", content)))


@pytest.mark.parametrize("question", ["=1+1", " @SUM(A1)", "sum;=1+1", "a\t-2", "a\n+cmd", "'=quoted", "＝1"])
def test_a_saved_question_holds_nothing_that_a_spreadsheet_would_run(tmp_path, folder, question):
    append_question(tmp_path / "saved.csv", question, phrase="=2+2")
    cells = re.split(r"[,;\t\n]", (tmp_path / "saved.csv").read_text("utf-8-sig"))
    assert [cell for cell in cells if cell.strip('" ').startswith(tuple("=+-@＝"))] == []
    (saved,) = load(folder, questions=tmp_path / "saved.csv").questions
    assert (saved.text, saved.expectation.phrases) == (question.strip(), ("=2+2",))


def test_a_file_that_is_not_read_whole_brings_a_warning(shop, write, by_keyword, caplog):
    (shop / "notes.md").write_text("---\ntitle: [\n---\nApples.")
    by_keyword(load(shop, questions=write("q.csv", "question,source\nrefund,returns.md\n")))
    assert "notes.md was not read whole" in caplog.text


def test_a_question_may_give_its_pages(folder, write, by_keyword):
    pdf = FPDF()
    pdf.set_font("helvetica")
    for text in ("Owls hunt at night.", "Otters eat fish."):
        pdf.add_page()
        pdf.cell(text=text)
    pdf.output(folder / "zoo.pdf")
    rows = 'question,source,Pages\notters,zoo.pdf,p. 2\notters,zoo.pdf,1\nowls,zoo.pdf,"1-2"\nowls,zoo.pdf,\n'
    result = by_keyword(load(folder, questions=write("q.csv", rows)))
    assert [one.scores["recall@5"] for one in result.questions] == [1, 0, 1, 1]


def test_a_question_may_follow_earlier_turns(folder, write, by_keyword):
    (folder / "birch.md").write_text("The Birch kettle costs 65 euros.")
    (folder / "aster.md").write_text("The Aster pot is blue.")
    rows = [
        {"question": "How much is it?", "source": "birch.md", "earlier": turns} for turns in ([], ["Birch kettle?"])
    ]
    questions = write("q.jsonl", "\n".join(map(json.dumps, rows)))
    result = by_keyword(load(folder, questions=questions))
    assert [one.scores["recall@5"] for one in result.questions] == [0, 1]
