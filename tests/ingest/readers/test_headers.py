"""A table's header is found in the same way in every format, and no value gets a wrong label."""

import random
import re

import pytest

from memory_rag.text.headers import MERGED
from tests.ingest.readers.table_files import WRITERS

every_format = pytest.mark.parametrize("name", WRITERS)


def table(text):
    return [[MERGED if cell == "<" else cell for cell in line.split(",")] for line in text.split("/")]


@every_format
@pytest.mark.parametrize("is_bold", [False, True], ids=["plain", "bold"])
@pytest.mark.parametrize(
    ("rows", "header", "last_line"),
    [
        pytest.param(
            "Stock list,<,<,<,</Site,East depot,,Status,Final/Prepared by,Stores,,Checked by,Accounts/,,,,"
            "/Item,Shelf,Quantity,Price,Supplier/Hinge,A1,140,1.25,Northworks/Bracket,B4,65,-2.4,Millgate",
            [4],
            "Item: Bracket | Shelf: B4 | Quantity: 65 | Price: -2.4 | Supplier: Millgate",
            id="title block",
        ),
        pytest.param(
            "Site:,East depot,Status:,Final/Item,Shelf,Quantity,Supplier/Hinge,A1,140,North/Bracket,B4,65,Millgate",
            [1],
            "Item: Bracket | Shelf: B4 | Quantity: 65 | Supplier: Millgate",
            id="title block with no gap",
        ),
        pytest.param(
            "Lakeside Ferries,,,Annual Review/Route,Sailings,Passengers,Cancelled/Pier,1240,86300,17/Mill,910,41750,32",
            [0, 1],
            "Route: Mill | Sailings: 910 | Passengers: 41750 | Cancelled: 32",
            id="banner",
        ),
        pytest.param(
            "Ferries,<,Annual Review,</Route,Sailings,Passengers,Cancelled/Pier,1240,86300,17/Mill,910,41750,32",
            [0, 1],
            "Route: Mill | Sailings: 910 | Passengers: 41750 | Cancelled: 32",
            id="merged banner",
        ),
        pytest.param(
            "Fund,Opening,Bills/name,balance,paid/Roof,1200,300/Garden,640,210",
            [0, 1],
            "Fund name: Garden | Opening balance: 640 | Bills paid: 210",
            id="stacked",
        ),
        pytest.param(
            "Part,Weight,Colour/,(kg),/Lid,3,red/Base,4,blue",
            [0, 1],
            "Part: Base | Weight (kg): 4 | Colour: blue",
            id="units",
        ),
        pytest.param(
            ",,Express,<,</Zone,Days,Small,Medium,Large/Inland,2,4.10,6.30,9.80/Coast,3,5.20,7.60,11.40",
            [0, 1],
            "Zone: Coast | Days: 3 | Express Small: 5.20 | Express Medium: 7.60 | Express Large: 11.40",
            id="spanning",
        ),
        pytest.param(
            "Harbour Ltd,<,<,</Prepared by,Ines Duarte,,/Period,March,,"
            "/Vessel,Fuel,Repairs,Net/Tern,760,12,55/Gull,9,8,7",
            [0, 3],
            "Vessel: Gull | Fuel: 9 | Repairs: 8 | Net: 7",
            id="title block inside the grid",
        ),
        pytest.param(
            "Plan,Price,Users/Basic,Free,Unlimited/Plus,10,5/Gold,20,50",
            [0],
            "Plan: Gold | Price: 20 | Users: 50",
            id="words in the first row of data",
        ),
    ],
)
def test_the_header_labels_the_rows_and_nothing_else_does(read, name, is_bold, rows, header, last_line):
    text = read(WRITERS[name](table(rows), header * is_bold), name).text
    assert text.splitlines()[-1] == last_line
    assert [cell for row in table(rows) for cell in row if cell != MERGED and cell not in text] == []


@pytest.mark.parametrize("name", sorted(WRITERS.keys() - {"a.csv"}))
def test_bold_type_settles_a_header_that_is_otherwise_in_doubt(read, name):
    rows = table("Site,East depot,Final/Item,Quantity,Price/Hinge,140,2/Bracket,65,3")
    plain, second, both = (read(WRITERS[name](rows, bold), name).text.splitlines()[-1] for bold in ([], [1], [0, 1]))
    assert plain == "Bracket | 65 | 3"
    assert second == "Item: Bracket | Quantity: 65 | Price: 3"
    assert both == "Site Item: Bracket | East depot Quantity: 65 | Final Price: 3"


@pytest.mark.parametrize("fare", ["Free", "Gratis"])
@pytest.mark.parametrize("cell", ["th", "td"])
def test_a_first_row_of_words_below_a_merged_label_is_data(read, fare, cell):
    html = f"""<table><tr><{cell}>Line<{cell} colspan=2>Route<{cell}>Fare
        <tr><td rowspan=2>Red<td>Harbour<td>Museum<td>{fare}<tr><td>Market<td>Castle<td>2.40
        <tr><td>Blue<td>Park<td>Zoo<td>3.10"""
    lines = read(html, "a.html").text.splitlines()
    assert lines[1] == f"Line: Red | Route: Harbour | Route: Museum | Fare: {fare}"
    assert lines[3] == "Line: Blue | Route: Park | Route: Zoo | Fare: 3.10"


def random_table(pick):
    """The rows, those of them that are bold, and the label of each value. No two cells are alike."""
    words = iter(
        pick.sample([f"{a}{b}{c}{d}" for a in "BDKLMPRT" for b in "aeiou" for c in "lmrst" for d in "aio"], 200)
    )
    numbers = iter(pick.sample(range(100, 1900), 100))
    width = pick.randint(3, 6)
    is_figure = [False, *(pick.random() < 0.75 for _ in range(width - 2)), True]

    def padded(*cells):
        return [*cells, *[""] * (width - len(cells))]

    above = pick.choice(
        [
            [],
            [padded(f"{next(words)} report")],
            [[f"{next(words)} report", *[MERGED] * (width - 1)]],
            [[*padded(next(words))[:-1], next(words)]],
            [padded(f"{next(words)}:", next(words)), padded(f"{next(words)}:", "2024-05-03")],
            [padded(next(words)), padded(next(words), next(words)), padded(next(words), next(words)), padded()],
        ]
    )
    labels = [next(words) for _ in range(width)]
    header = [list(labels)]
    if (shape := pick.choice(["one row", "one row", "stacked", "group", None])) == "stacked":
        header.append([next(words).lower() for _ in labels])
        labels = [" ".join(pair) for pair in zip(*header, strict=True)]
    elif shape == "group":
        start, group = pick.randint(1, width - 2), next(words)
        header.insert(0, [*[""] * start, group, *[MERGED] * (width - start - 1)])
        labels[start:] = [f"{group} {label}" for label in labels[start:]]
    elif shape is None:
        header, labels = [], [""] * width
    body, expected = [], {}
    for _ in range(pick.randint(3, 7)):
        row = [
            pick.choice(["{}", "-{}", "{}.5", "({})"]).format(next(numbers)) if one else next(words)
            for one in is_figure
        ]
        if pick.random() < 0.4:
            row[pick.randint(1, width - 2)] = ""
        body.append(row)
        expected |= {cell: label for cell, label in zip(row, labels, strict=True) if cell}
    bold = range(len(above), len(above) + len(header)) if pick.random() < 0.5 else ()
    return [*above, *header, *body], bold, expected


@every_format
def test_random_tables_lose_no_value_and_give_none_a_wrong_label(read, name):
    labelled = total = 0
    for seed in range(40):
        rows, bold, expected = random_table(random.Random(seed))
        text = read(WRITERS[name](rows, bold), name).text
        words = {word.rstrip(":") for word in text.split()}
        written = {word.rstrip(":") for row in rows for cell in row if cell != MERGED for word in cell.split()}
        assert written <= words, (seed, text)
        for label, _, value in (cell.rpartition(": ") for cell in re.split(r" \| |\n", text)):
            if label and value in expected:
                # A label may lack the name of its group of columns, but not its own.
                assert label in (expected[value], expected[value].partition(" ")[2]), (seed, text)
                labelled += 1
        total += sum(map(bool, expected.values()))
    assert labelled > 0.95 * total


@pytest.mark.parametrize("name", sorted(WRITERS))
@pytest.mark.parametrize("first", ["All stores,950,870", "Total,950,1070", "Average,475,435"])
def test_a_bold_total_at_the_top_is_no_header(read, name, first):
    rows = table(f"{first}/Bath,400,390/Wells,550,480")
    assert read(WRITERS[name](rows, [0]), name).text.splitlines()[-1] == "Wells | 550 | 480"
