import html
import json
import re
import shutil
import subprocess

import pytest

from memory_rag.evaluate import Config, evaluate, load

MARKUP = "</h3><img src=x onerror=alert(1)><script>alert(2)</script>"

# The report allows no script, so a page around it takes the measurements.
MEASURE = """<iframe src="report.html" width="WIDTH" height="600" onload="
  const page = this.contentDocument, all = selector => [...page.querySelectorAll(selector)];
  const width = element => element.getBoundingClientRect().width;
  document.querySelector('pre').textContent = JSON.stringify({
    headings: all('h2').map(one => one.innerText),
    misses: all('details[open] h3').map(one => one.innerText),
    bars: all('.bar').map(bar => [width(bar.querySelector('rect')) / width(bar.querySelector('svg')), +bar.innerText]),
    colours: [...new Set(all('rect').map(one => this.contentWindow.getComputedStyle(one).fill))],
    active: all('script, img, link, iframe, [src], [href]').length,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  })"></iframe><pre></pre>"""


@pytest.fixture
def page(shop, write, tmp_path):
    (shop / "espresso.txt").write_text(f"Espresso {MARKUP} {'x' * 200}")
    rows = [
        {"question": "refund window", "source": "returns.md", "category": "money"},
        {"question": f"espresso {MARKUP}", "source": "hours.md", "category": MARKUP, "id": MARKUP, "answer": MARKUP},
    ]
    configs = [Config(embedder=None), Config(embedder=None, passage_size=100, name=MARKUP)]
    evaluate(load(shop, questions=write("q.jsonl", rows)), configs=configs).write_html(tmp_path / "report.html")
    return tmp_path / "report.html"


def test_text_from_the_data_stays_text(page):
    text = page.read_text("utf-8")
    assert html.escape(MARKUP) in text
    assert not re.search(r"<img|<script|https?://", text)


@pytest.mark.parametrize("width", [1200, 380])
def test_a_browser_draws_the_charts_to_scale_and_shows_the_misses(page, tmp_path, width):
    browser = shutil.which("chromium") or shutil.which("chromium-browser") or pytest.skip("Chromium is not installed")
    (tmp_path / "measure.html").write_text(MEASURE.replace("WIDTH", str(width)))
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking", "--dump-dom"]
    flags += ["--allow-file-access-from-files", f"--user-data-dir={tmp_path / 'profile'}"]
    dom = subprocess.run(
        [browser, *flags, (tmp_path / "measure.html").as_uri()], capture_output=True, text=True, timeout=120, check=True
    ).stdout
    seen = json.loads(html.unescape(re.search(r"<pre>(.*)</pre>", dom)[1]))

    assert {"Scores", "Paired differences from embedder=none", "recall@5 by category"} < set(seen["headings"])
    assert seen["misses"] == [f"espresso {MARKUP}"]
    assert {figure for _, figure in seen["bars"]} == {0, 0.5, 1}
    assert all(drawn == pytest.approx(figure, abs=0.01) for drawn, figure in seen["bars"])
    assert (len(seen["colours"]), seen["active"], seen["overflow"]) == (2, 0, 0)
