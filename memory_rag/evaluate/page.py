"""The report as one HTML page. Text from the data set goes in through `_text` alone."""

import html
from collections.abc import Iterable, Mapping, Sequence
from importlib import resources
from pathlib import Path

from memory_rag.evaluate.metrics import COSTS, LATENCY, Metric
from memory_rag.evaluate.results import Estimate, Scored
from memory_rag.evaluate.summary import Column, Summary, interval, number
from memory_rag.text.render import printable

_MISSES = 20
_EXCERPT = 320
_COLOURS = 6
_START = (
    '<!doctype html>\n<html lang="en"><head><meta charset="utf-8"><meta name="generator" content="memory-rag eval">'
)
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


def page(summary: Summary) -> str:
    style = resources.files(__package__).joinpath("page.css").read_text(encoding="utf-8")
    model = f" Answers are by {_text(summary.model)}." if summary.model else ""
    sections = [_scores(summary), _differences(summary), _categories(summary), _misses(summary), _settings(summary)]
    return (
        f"{_START}"
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{_text(summary.dataset)}: retrieval report</title><style>\n{style}</style></head><body>\n"
        f"<h1>{_text(summary.dataset)}</h1>"
        f'<p class="faint">{summary.count}. Brackets and whiskers are 95% bootstrap intervals.{model}</p>\n'
        + "\n".join(filter(None, sections))
        + "\n</body></html>\n"
    )


def is_report(path: Path) -> bool:
    try:
        with path.open(encoding="utf-8", errors="replace") as file:
            return file.read(len(_START)) == _START
    except OSError:
        return False


def _scores(summary: Summary) -> str:
    columns = summary.columns
    shares = {name: [column.overall[name] for column in columns] for name in summary.metrics if name not in COSTS}
    rows = {
        f"{summary.label(name)}<small>{_text(Metric.named(name).meaning(summary.unit))}</small>": [
            _figure(name, column.overall[name]) for column in columns
        ]
        for name in summary.metrics
    }
    for key in columns[0].latency:
        rows[f"{LATENCY} {key}"] = [number(LATENCY, column.latency[key]) for column in columns]
    return f"<h2>Scores</h2>{_chart(shares, columns)}{_table(_names(columns), rows)}"


def _differences(summary: Summary) -> str:
    first, *others = summary.columns
    if not others:
        return ""
    rows = {name: [_difference(name, column.differences[name]) for column in others] for name in summary.metrics}
    return (
        f"<h2>Paired differences from {_text(first.result.name)}</h2>"
        '<p class="faint">Marked better or worse only where the interval excludes 0.</p>'
        + _table(_names(summary.columns)[1:], rows)
    )


def _categories(summary: Summary) -> str:
    columns, headline = summary.columns, summary.headline
    bars = {
        f"{category} ({figures[headline].questions:,})": [column.categories[category][headline] for column in columns]
        for category, figures in columns[0].categories.items()
        if headline in figures
    }
    if not bars:
        return ""
    tables = []
    for category, figures in columns[0].categories.items():
        rows = {name: [_figure(name, column.categories[category][name]) for column in columns] for name in figures}
        tables.append(
            f"<details><summary>All scores for {_text(category)}</summary>{_table(_names(columns), rows)}</details>"
        )
    return f"<h2>{headline} by category</h2>{'' if headline in COSTS else _chart(bars, columns)}{''.join(tables)}"


def _misses(summary: Summary) -> str:
    headline, blocks = summary.headline, []
    if headline in COSTS:
        return ""
    for position, column in enumerate(summary.columns):
        missed = [one for one in column.result.questions if one.scores.get(headline, 1) < 1]
        missed.sort(key=lambda one: (one.scores[headline], sum(v for k, v in one.scores.items() if k not in COSTS)))
        shown = f"; the worst {_MISSES}" if len(missed) > _MISSES else ""
        blocks.append(
            f"<details{'' if position else ' open'}><summary>{_names(summary.columns)[position]}: "
            f"{len(missed):,} of {summary.count} short of a full {headline}{shown}</summary>"
            f"{''.join(_miss(one, headline) for one in missed[:_MISSES])}</details>"
        )
    return f"<h2>Worst misses</h2>{''.join(blocks)}"


def _miss(one: Scored, headline: str) -> str:
    def placed(name: str) -> str:
        ranks = [rank for rank, found in enumerate(one.ranking, 1) if found in (name, *name.split(" or "))]
        missing = f"not in the first {len(one.ranking)}" if one.ranking else "nothing was found"
        return f"<bdi>{_text(name)}</bdi> ({f'rank {ranks[0]}' if ranks else missing})"

    facts = [one.id, one.category, f"{headline} {number(headline, one.scores[headline])}"]
    references = "".join(f" “<bdi>{_text(text)}</bdi>”" for text in one.references[:3])
    answer = "" if one.answer is None else f"<p>Answer: <bdi>{_text(one.answer)}</bdi></p>"
    hits = "".join(f"<li><b><bdi>{_text(hit.source)}</bdi></b> <bdi>{_text(hit.text)}</bdi></li>" for hit in one.top)
    return (
        f"<article><h3><bdi>{_text(one.question)}</bdi></h3>"
        f"<small>{' · '.join(map(_text, filter(None, facts)))}</small>"
        f"<p>Expected: {', '.join(map(placed, one.expected[:10]))}{references}</p>{answer}"
        + (f'<ol class="faint">{hits}</ol>' if hits else '<p class="faint">Nothing was found.</p>')
        + "</article>\n"
    )


def _settings(summary: Summary) -> str:
    rows = {
        key: [_text(str(column.result.settings[key])) for column in summary.columns]
        for key in summary.columns[0].result.settings
    }
    return f"<h2>Configurations</h2>{_table(_names(summary.columns), rows)}"


def _chart(groups: Mapping[str, Sequence[Estimate]], columns: Sequence[Column]) -> str:
    """Bars from 0 to 1, one for each configuration in each group."""
    if not groups:
        return ""
    legend = "".join(f"<span>{name}</span>" for name in _names(columns))
    rows = "".join(
        f"<div>{_text(label)}</div><div>"
        + "".join(_bar(position, columns[position].result.name, one) for position, one in enumerate(estimates))
        + "</div>"
        for label, estimates in groups.items()
    )
    axis = '<div></div><div class="axis"><div><span>0</span><span>0.5</span><span>1</span></div></div>'
    return f'<p class="legend">{legend}</p><div class="chart">{rows}{axis}</div>'


def _bar(position: int, name: str, estimate: Estimate) -> str:
    mean, low, high = (f"{value:.2%}" for value in estimate[:3])
    whisker = f'<line x1="{low}" x2="{high}" y1="7" y2="7"/>' + "".join(
        f'<line x1="{end}" x2="{end}" y1="3" y2="11"/>' for end in (low, high)
    )
    return (
        f'<div class="bar c{position % _COLOURS}"><svg role="img">'
        f"<title>{_text(name)}: {estimate.mean:.3f} {interval('', estimate)}</title>"
        f'<rect width="{mean}" height="14"/>{whisker}</svg><span>{estimate.mean:.3f}</span></div>'
    )


def _table(headings: Iterable[str], rows: Mapping[str, Iterable[str]]) -> str:
    head = "".join(f'<th scope="col">{heading}</th>' for heading in headings)
    body = "".join(
        f'<tr><th scope="row">{label}</th>{"".join(f"<td>{cell}</td>" for cell in cells)}</tr>\n'
        for label, cells in rows.items()
    )
    return f'<div class="scroll"><table><tr><td></td>{head}</tr>\n{body}</table></div>'


def _names(columns: Sequence[Column]) -> list[str]:
    return [
        f'<span class="key c{position % _COLOURS}"></span>{_text(column.result.name)}'
        for position, column in enumerate(columns)
    ]


def _figure(metric: str, estimate: Estimate) -> str:
    return f"{number(metric, estimate.mean)} <small>{interval(metric, estimate)}</small>"


def _difference(metric: str, estimate: Estimate) -> str:
    figure = f"{number(metric, estimate.mean, signed=True)} <small>{interval(metric, estimate, signed=True)}</small>"
    verdict = "better" if (estimate.mean > 0) != (metric in COSTS) else "worse"
    return f'<span class="{verdict}">{figure} {verdict}</span>' if estimate.excludes_zero else figure


def _text(text: str) -> str:
    line = " ".join(text.split())
    return html.escape(printable(line if len(line) <= _EXCERPT else f"{line[:_EXCERPT]}…"))
