"""Figures held against their targets, and the Markdown that shows them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import quantiles

from benchmarks.speed.protocol import OURS

_UNITS = {"s": (1, ".2f"), "ms": (1e3, ".2f"), "MB": (1e-6, ",.0f"), "passages": (1, ",.0f")}


@dataclass(frozen=True)
class Line:
    """One line of the table. `figures` are in seconds, bytes or passages, and `unit` is how they are shown."""

    work: str
    figures: Mapping[str, float] = field(default_factory=dict)
    unit: str = "s"
    outcome: str = ""
    target: str = ""
    met: bool | None = None
    """None if there is no target, or no peer ran."""
    ratio: float | None = None


@dataclass(frozen=True)
class Row:
    """The lines for one kind of work, and what their figures are."""

    lines: Sequence[Line]
    method: str


def p95(seconds: Sequence[float]) -> float:
    return quantiles(seconds, n=20, method="inclusive")[-1]


def faster(work: str, figures: Mapping[str, float], unit: str, times: float | None = None) -> Line:
    """Our time against that of the fastest peer."""
    target = f"{times:g} times faster" if times else ""
    best = _best_peer(figures)
    if best is None:
        return Line(work, figures, unit, target=target)
    ratio = best / figures[OURS]
    return Line(work, figures, unit, f"{ratio:.2f} times as fast", target, ratio >= times if times else None, ratio)


def leaner(work: str, figures: Mapping[str, float], share: float) -> Line:
    """Our memory against that of the leanest peer."""
    target, best = f"at most {share:.0%}", _best_peer(figures)
    if best is None:
        return Line(work, figures, "MB", target=target)
    ratio = figures[OURS] / best
    return Line(work, figures, "MB", f"{ratio:.1%}", target, ratio <= share, ratio)


def growth(work: str, small: float, large: float, times: float) -> Line:
    """Our time on the large corpus against our time on the small."""
    ratio = large / small
    outcome = f"{ratio:.2f} times {shown(small, 'ms')}"
    return Line(work, {OURS: large}, "ms", outcome, f"within {times:g} times", ratio <= times, ratio)


def absent(work: str, found: Sequence[str], target: str) -> Line:
    """Libraries that must not have been imported."""
    return Line(work, outcome=", ".join(found) or "none", target=target, met=not found)


def shown(value: float, unit: str) -> str:
    factor, style = _UNITS[unit]
    return f"{value * factor:{style}} {unit}"


def markdown(rows: Mapping[str, Row], setting: Mapping[str, str]) -> str:
    table: list[tuple[str, ...]] = [("Work", OURS, "Peers", "Result", "Target", "Met"), ("---",) * 6]
    table += [_cells(line) for row in rows.values() for line in row.lines]
    blocks = (
        (f"| {' | '.join(cells)} |" for cells in table),
        (f"- **{name}**: {row.method}" for name, row in rows.items()),
        (f"- **{name}**: {text}" for name, text in setting.items()),
    )
    return "\n\n".join("\n".join(block) for block in blocks)


def _cells(line: Line) -> tuple[str, ...]:
    ours = shown(line.figures[OURS], line.unit) if line.figures else ""
    peers = "; ".join(f"{side} {shown(value, line.unit)}" for side, value in line.figures.items() if side != OURS)
    return line.work, ours, peers, line.outcome, line.target, {True: "yes", False: "**no**", None: ""}[line.met]


def _best_peer(figures: Mapping[str, float]) -> float | None:
    return min((value for side, value in figures.items() if side != OURS), default=None)
