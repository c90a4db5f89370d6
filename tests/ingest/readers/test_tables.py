import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

ASTER = "Name: Aster | Price: 40"


@pytest.mark.parametrize("delimiter", [",", ";", "\t", "|", ", "])
def test_each_row_carries_its_header(read, delimiter):
    document = read('Name,Price\nAster,40\n"Birch","65"\n'.replace(",", delimiter), "a.csv")
    assert document.text == f"Name | Price\n{ASTER}\nName: Birch | Price: 65"
    assert document.layout.has_lines


@pytest.mark.parametrize(
    ("content", "last_line"),
    [
        ("Price list\n\nName,Price\nAster,40", ASTER),
        ("Price list,\n,\nName,Price\nAster,40", ASTER),
        ("Exported,2024-05-03\nName,Price,Note\nBirch,65,new\nAster,40,", ASTER),
        ("sep=:\nName:Price\nAster:40", ASTER),
        ("Name;Price\nBirch;65,5\nAster;40,5", "Name: Aster | Price: 40,5"),
        ("Name,Price\nBirch,65\nAster,40,sale", f"{ASTER} | sale"),
        ("Name,Price,Note\nAster,40", ASTER),
        (",Price\nAster,40", "Aster | Price: 40"),
        ("Name,2023,2024\nAster,40,45", "Name: Aster | 2023: 40 | 2024: 45"),
        ('Name,Size\n"Birch,5\nAster,7" wide', 'Name: Aster | Size: 7" wide'),
        ("Part,Stock\nLid,3\nBase,4\n\nKettles\nName,Price\nAster,40", ASTER),
        ("Name,Price\nElm,1\nFir,2\n\nBirch,unknown\nAster,40", ASTER),
        ("Name,Price\r\r\nElm,1\r\r\nFir,2\r\r\nBirch,on request\r\r\nAster,40", ASTER),
        ("Birch,65,65\nAster,40,40", "Aster | 40 | 40"),
        ("Birch,kettle\nAster,kettle", "Aster | kettle"),
        ("How do I reset it?,Hold the button.\nCan I pause?,Yes: for a month.", "Can I pause? | Yes: for a month."),
        (
            "To reset the router,hold the rear button down\nTo pause the plan,call us on any weekday",
            "To pause the plan | call us on any weekday",
        ),
        ("K-100,Kettle\nK-25,Lid\nK-7,Base", "K-7 | Base"),
        (
            "Do you like it?,What would you change?\nYes,Nothing",
            "Do you like it?: Yes | What would you change?: Nothing",
        ),
        (
            "Region,2023,,2024,\n,H1,H2,H1,H2\nNorth,1,2,3,4",
            "Region: North | 2023 H1: 1 | 2023 H2: 2 | 2024 H1: 3 | 2024 H2: 4",
        ),
        ("Sales,,\n\n,Price,\nName,net,gross\nAster,1,2", "Name: Aster | Price net: 1 | Price gross: 2"),
        ("Item,Values,\nName,Price,Note\nAster,40,new", "Item Name: Aster | Values Price: 40 | Values Note: new"),
        ("Site,East depot\n\nName,Price\nBirch,65\nAster,40", ASTER),
        ("Job,Apollo,Client,Acme\nYear,2024,Rev,3\n\nName,Price,Size,Note\nBirch,65,S,new\nAster,40,,", ASTER),
        ("Job,Apollo\nOwner,Ann\n\nTask,State\nPaint,Open\nSand,Done", "Sand | Done"),
        ("Name,Price,Max\nElm,<1,>200\nBirch,65,3\nAster,40,", ASTER),
        ("Name,Price,Users\nElm,on request,unlimited\nBirch,65,3\nAster,40,", ASTER),
        ("Name,Price\nElm,1\n\nBirch,Withheld\nFir,2\nAster,40", ASTER),
        (
            "Fund,Opening,Bills,Note\nname,balance,paid,ok\nRoof,1,2,ok\nHall,3,,",
            "Fund name: Hall | Opening balance: 3",
        ),
        ("Hinge,2000,1950\nBracket,65,70", "Bracket | 65 | 70"),
        ("Name\nElm\nFir\nOak\nBirch, large", "Birch, large"),
    ],
)
def test_untidy_tables_keep_their_values_under_the_right_labels(read, content, last_line):
    assert read(content, "a.csv").text.splitlines()[-1] == last_line


def test_rows_stay_on_their_lines_after_a_cell_of_several(read):
    lines = read('Name,Price\n"Birch ""XL""\nlarge",65\nAster,40', "a.csv").text.split("\n")
    assert lines[1:] == ['Name: Birch "XL" large | Price: 65', "", ASTER]


def test_an_export_that_only_calls_itself_xls_is_read(read):
    assert ASTER in read("Name\tPrice\nAster\t40", "a.xls").text


def test_too_many_columns_are_refused(refusal):
    assert "columns" in refusal("a," * 50_000, "a.csv").detail


CELLS = st.text('ab ,"\n', max_size=6).map("x{}y".format)


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=6), st.sampled_from([",", ";", "\t"]))
def test_whatever_the_csv_module_writes_comes_back(read, rows, delimiter):
    csv.writer(buffer := io.StringIO(), delimiter=delimiter).writerows([("Name", "Note"), *rows])
    lines = [line for line in read(buffer.getvalue(), "a.csv").text.split("\n") if line]
    assert lines[1:] == [" ".join(f"Name: {name} | Note: {note}".split()) for name, note in rows]


def test_a_code_fence_around_a_table_is_no_row(read):
    assert read("```csv\nName,Price\nAster,40\n```\n", "a.csv").text.strip().splitlines()[-1] == ASTER
