import pytest


def test_a_page_gives_its_content_without_navigation_and_scripts(read, place):
    document = read(
        """<title>Help</title><style>p {}</style><header><a href="/">Shop</a></header><nav>Home</nav>
        <div role="navigation">Menu</div><script>track()</script><!-- draft --><p hidden>Old</p>
        <h1>Care<a class="headerlink">¶</a></h1><p>De<b>scale</b>   it &amp;
        rinse.<br>Dry it.</p><h2>Steps</h2><ol start="3"><li><p>Fill</p></li></ol><ul><li>Lid<li>Base</ul>
        <pre>if hot:\n    <i>pour</i>()</pre><footer><a href="/legal">Legal</a></footer>""",
        "a.html",
    )
    assert document.text.split("\n\n") == [
        "Help",
        "Care",
        "Descale it & rinse.\nDry it.",
        "Steps",
        "3. Fill",
        "- Lid\n- Base",
        "if hot:\n    pour()",
    ]
    assert place(document, "Fill").heading == "Care > Steps"


def test_only_the_main_element_is_read_where_there_is_one(read):
    assert read("<div>Offers</div><main>Rinse it.</main>", "a.html").text == "Rinse it."


@pytest.mark.parametrize(
    ("rows", "last_line"),
    [
        ("<tr><th>Name<th>Price<tr><td><p>Aster<td>40", "Name: Aster | Price: 40"),
        ("<tr><td>Name<td>Size<td>Price<tr><td>Aster<td>S<td>40", "Name: Aster | Size: S | Price: 40"),
        ("<tr><th>Founded<td>1975<tr><th>Seat<td>Leeds", "Seat | Leeds"),
        ("<tr><td>Owner<td><b>Ann</b><tr><td>Seat<td>Leeds", "Seat | Leeds"),
        ("<tr><th>Name<td>Aster<tr><th>Price<td>40", "Price | 40"),
        (
            "<tr><th rowspan=2>Name<th colspan=2>Price<tr><th>net<th>gross"
            "<tr><td rowspan=2>Aster<td>1<td>2<tr><td>3<td>4",
            "Name: Aster | Price net: 3 | Price gross: 4",
        ),
        (
            "<tr><td>Menu<td><h1>Care</h1><table><tr><th>Name<th>Price<tr><td>Aster<td>40</table>",
            "Name: Aster | Price: 40",
        ),
        ("<tr><th><th colspan=2>Open<tr><td>Mon<td>yes<td>no<tr><td>Tue<td>no<td>yes", "Tue | Open: no | Open: yes"),
        ("<tr><td>Dear owner<tr><td>Your lid is on its way.", "Your lid is on its way."),
    ],
)
def test_data_tables_label_their_rows_and_layout_tables_do_not(read, rows, last_line):
    assert read(f"<table>{rows}</table>", "a.html").text.splitlines()[-1] == last_line


@pytest.mark.parametrize("actual", ["cp1250", "utf-8"])
def test_the_declared_charset_is_honoured_unless_the_page_is_utf_8(read, actual):
    assert read('<meta charset="windows-1250"><p>čtyři'.encode(actual), "a.html").text == "čtyři"


def test_deep_nesting_is_read_up_to_the_limit(read, refusal):
    assert read("<div>" * 3000 + "Deep", "a.html").text == "Deep"
    assert "nesting" in refusal("<div>" * 200_000, "a.html").detail


def test_a_page_of_scripts_has_no_text(refusal):
    assert refusal("<title>App</title><div id=root></div><script>start()</script>", "a.html").reason == "no_text"
