"""Charts as SVG whose bytes depend on the findings alone, readable on a phone and on paper.

Legends and names get lines of their own, so that nothing overlaps however long they are.
"""

import math
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape

from demur.evaluation.figures import PolicyFigures
from demur.evaluation.findings import Findings
from demur.reporting.text import Words, shown
from demur.reporting.warnings import unit_of
from demur.statistics.intervals import Estimate

WIDTH, LEFT, RIGHT = 400, 52, 384
FONT, LINE = 13, 17
INK, GRID = "#1c2127", "#e3e6ea"
BEFORE, AFTER, GUIDE, ALERT = "#c47a12", "#1f5fa8", "#7a828c", "#b3261e"
COLOURS = {"before": BEFORE, "after": AFTER}
DASHED = "5 4"
MOST_BARS = 10
LETTERS_A_LINE = 46
Point = tuple[float, float]


@dataclass(frozen=True)
class Axis:
    """Values from `low` to `high`, drawn from the pixel `start` to the pixel `end`."""

    low: float
    high: float
    start: float
    end: float
    percent: bool = True

    def __call__(self, value: float) -> float:
        return self.start + (self.end - self.start) * (value - self.low) / (self.high - self.low)

    def ticks(self) -> list[tuple[float, str]]:
        """At most six round values, each with its pixel and its label."""
        least = (self.high - self.low) / 5
        power = 10 ** math.floor(math.log10(least))
        step = next(power * times for times in (1, 2, 5, 10) if power * times >= least * 0.999)
        counts = range(math.ceil(self.low / step - 1e-9), math.floor(self.high / step + 1e-9) + 1)
        values = [count * step for count in counts]
        return [(self(v), f"{100 * v:.6g}%" if self.percent else f"{v:,.6g}") for v in values]


def from_zero(values: Iterable[float], start: float, end: float, percent: bool = True) -> Axis:
    return Axis(0, 1.05 * max(values, default=0) or 0.01, start, end, percent)


def _wrapped(text: str) -> list[str]:
    """At spaces where there are any. Capitals and East Asian letters take more room."""
    lines, line, width = [], "", 0.0
    for letter in text:
        line += letter
        wide = unicodedata.east_asian_width(letter) in "WF"
        width += 2 if wide else 1.6 if letter.isupper() or letter in "mw@%" else 1
        if width > LETTERS_A_LINE:
            head, space, rest = line.rpartition(" ")
            at_space = space and len(rest) < LETTERS_A_LINE / 3
            lines.append(head + space if at_space else line)
            line = rest if at_space else ""
            width = 1.6 * len(line)
    return [*lines, line] if line else lines


class Canvas:
    """It is filled from the top down. `depth` is the first free pixel."""

    def __init__(self) -> None:
        self._parts: list[str] = []
        self.depth: float = 0

    def _add(self, tag: str, content: str = "", **attributes: object) -> None:
        values = {k: f"{v:.1f}" if isinstance(v, float) else v for k, v in attributes.items()}
        listed = " ".join(f'{name.replace("_", "-")}="{value}"' for name, value in values.items())
        self._parts.append(f"<{tag} {listed}>{content}</{tag}>")

    def text(self, at: Point, words: str, anchor: str) -> None:
        self._add("text", escape(shown(words)), x=at[0], y=at[1], text_anchor=anchor, fill=INK)

    def line(self, points: Iterable[Point], colour: str, width: float = 2, dash: str = "") -> None:
        style = {"stroke_width": width, "stroke_dasharray": dash or "none"}
        self._add("polyline", "", points=_listed(points), fill="none", stroke=colour, **style)

    def band(self, x: Axis, y: Axis, estimates: Sequence[tuple[float, Estimate]]) -> list[Point]:
        """A line within its interval. Returns the line's points."""
        low, middle, high = (
            [(x(at), y(getattr(each, part))) for at, each in estimates]
            for part in ("low", "value", "high")
        )
        self._add("polygon", points=_listed([*low, *reversed(high)]), fill=AFTER, opacity="0.15")
        self.line(middle, AFTER)
        return middle

    def dots(self, points: Iterable[Point], colour: str, radius: float = 3) -> None:
        for x, y in points:
            self._add("circle", cx=x, cy=y, r=radius, fill=colour)

    def paragraph(self, words: str, left: float = 0) -> None:
        """On as many lines as it takes, in one element, so that a name is found whole."""
        lines = _wrapped(shown(words))
        spans = "".join(f'<tspan x="{left}" dy="{LINE}">{escape(line)}</tspan>' for line in lines)
        self._add("text", spans, y=self.depth - 4, fill=INK)
        self.depth += LINE * len(lines)

    def legend(self, words: str, colour: str, dash: str = "") -> None:
        self.line([(0, self.depth + 9), (20, self.depth + 9)], colour, 2, dash)
        self.paragraph(words, 26)

    def reserve(self, title: str, height: float) -> tuple[float, float]:
        """The bottom and the top of a plot under this title, which names its vertical axis."""
        self.depth += 6
        self.paragraph(title)
        top = self.depth + 10
        self.depth = top + height
        return self.depth, top

    def rows(self, ticks: Sequence[tuple[float, str]]) -> None:
        for y, label in ticks:
            self.line([(LEFT, y), (RIGHT, y)], GRID, 1)
            self.text((LEFT - 6, y + 4), label, "end")

    def bottom_axis(self, axis: Axis, title: str, top: float) -> None:
        """The grid goes under all that is drawn."""
        drawn, self._parts = self._parts, []
        for x, label in axis.ticks():
            self.line([(x, top), (x, self.depth + 4)], GRID, 1)
            self.text((x, self.depth + LINE), label, "middle")
        self._parts += drawn
        self.text(((axis.start + axis.end) / 2, self.depth + 2 * LINE + 2), title, "middle")
        self.depth += 2 * LINE + 8

    def __str__(self) -> str:
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="-2 0 {WIDTH + 6} {self.depth:.0f}" '
            f'font-family="system-ui, Arial, sans-serif" font-size="{FONT}">\n'
            + "\n".join(self._parts)
            + "\n</svg>\n"
        )


def _listed(points: Iterable[Point]) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in points)


def _risk_plot(canvas: Canvas, found: Findings, risks: Iterable[float]) -> Axis:
    limit = found.bundle.policy.budget.max_risk
    if limit is not None:
        canvas.legend("your error budget", ALERT, DASHED)
    place = canvas.reserve(f"Share wrong among accepted {unit_of(found)}s", 190)
    y = from_zero([*risks, limit or 0], *place)
    canvas.rows(y.ticks())
    if limit is not None:
        canvas.line([(LEFT, y(limit)), (RIGHT, y(limit))], ALERT, 1, DASHED)
    return y


def _reliability(found: Findings, adaptive: bool) -> Canvas:
    canvas, series = Canvas(), []
    for name, audit in found.scored.scalings:
        error = audit.adaptive_ece if adaptive else audit.scores.ece.value
        canvas.legend(f"{name} calibration, ECE {error:.2%}", COLOURS[name])
        series.append((audit.adaptive_bins if adaptive else audit.fixed_bins, COLOURS[name]))
    canvas.legend("perfect", GUIDE, DASHED)
    every = [each for bins, _ in series for each in bins]
    lowest = min(0.95, min(each.confidence for each in every) - 0.02)
    x = Axis(lowest, 1, LEFT, RIGHT)
    y = Axis(min(lowest, *(each.accuracy for each in every)), 1, *canvas.reserve("Accuracy", 150))
    canvas.rows(y.ticks())
    canvas.line([(x(lowest), y(lowest)), (x(1), y(1))], GUIDE, 1, DASHED)
    most = max(each.count for each in every)
    title = f"{Words.of(found.bundle.contract).row.capitalize()}s in each bin (log scale)"
    counts = Axis(0, math.log1p(most), *canvas.reserve(title, 36))
    canvas.rows([(counts.start, "0"), (counts.end, f"{most:,}" if most < 1e5 else f"{most:.0e}")])
    for bins, colour in series:
        points = [(x(each.confidence), y(each.accuracy)) for each in bins]
        canvas.line(points, colour)
        canvas.dots(points, colour)
        for (across, _), each in zip(points, bins, strict=True):
            canvas.line([(across, counts.start), (across, counts(math.log1p(each.count)))], colour)
    canvas.bottom_axis(x, "Confidence", counts.end)
    return canvas


def _risk_coverage(found: Findings) -> Canvas:
    canvas, policy = Canvas(), found.scored.policy
    # One rising map keeps the order of the answers, so one curve would hide the other.
    alike = bool(found.bundle.contract.stated) and not found.bundle.calibrator.needs_source
    for name, audit in (scalings := found.scored.scalings[alike:]):
        when = "before and " * alike + name
        canvas.legend(f"{when} calibration, AURC {audit.aurc.value:.4f}", COLOURS[name])
    if here := policy.selective_risk:
        canvas.legend("this policy, with its 95% interval", INK)
    risks = [point.selective_risk for _, audit in found.scored.scalings for point in audit.curve]
    x, y = Axis(0, 1, LEFT, RIGHT), _risk_plot(canvas, found, [*risks, here.high if here else 0])
    for name, audit in scalings:
        points = [(x(point.coverage), y(point.selective_risk)) for point in audit.curve]
        canvas.line(points, COLOURS[name])
        canvas.dots(points if len(points) < 30 else [], COLOURS[name])
    if here:
        across = x(policy.coverage.value)
        canvas.line([(across, y(here.low)), (across, y(here.high))], INK)
        canvas.dots([(across, y(here.value))], INK, 4.5)
    canvas.bottom_axis(x, "Share accepted", y.end)
    return canvas


def _capacity(found: Findings) -> Canvas:
    canvas, limit = Canvas(), found.bundle.policy.budget.reviews_per_100
    levels = [(each.capacity, r) for each in found.plan.capacity if (r := each.selective_risk)]
    canvas.legend("on validation, with the 95% interval", AFTER)
    if limit is not None:
        canvas.legend("your capacity", GUIDE, DASHED)
    x = from_zero([*(capacity for capacity, _ in levels), limit or 1], LEFT, RIGHT, percent=False)
    y = _risk_plot(canvas, found, (risk.high for _, risk in levels))
    canvas.dots(canvas.band(x, y, levels), AFTER)
    if limit is not None:
        canvas.line([(x(limit), y.start), (x(limit), y.end)], GUIDE, 1, DASHED)
    canvas.bottom_axis(x, "Capacity, in reviews per 100 receipts", y.end)
    return canvas


def _risk_bars(rows: Sequence[tuple[str, PolicyFigures, bool]], counted: str) -> Canvas:
    canvas = Canvas()
    x = from_zero((risk.high for _, each, _ in rows if (risk := each.selective_risk)), 10, RIGHT)
    for name, policy, alert in rows:
        colour = ALERT if alert else AFTER
        canvas.paragraph(f"{name} ({policy.coverage.value:.0%} accepted)")
        if risk := policy.selective_risk:
            y = canvas.depth + 5
            canvas.line([(x(risk.low), y), (x(risk.high), y)], colour)
            canvas.dots([(x(risk.value), y)], colour, 4)
        canvas.depth += 14
    canvas.bottom_axis(x, f"Share wrong among accepted {counted}s", 0)
    return canvas


def _slices(found: Findings) -> Canvas:
    """Every source if they fit, and then the slices that are most surely risky."""
    known = [(part, risk) for part in found.audit.slices if (risk := part.policy.selective_risk)]
    few = sum(part.column == "source" for part, _ in known) <= MOST_BARS / 2
    known.sort(key=lambda each: (not (few and each[0].column == "source"), -each[1].low))
    worst = sorted(known[:MOST_BARS], key=lambda each: (each[0].column != "source", -each[1].value))
    rows = [(f"{p.column}: {shown(p.value)}", p.policy, p.flagged) for p, _ in worst]
    return _risk_bars(rows, Words.of(found.bundle.contract).row)


def charts(found: Findings) -> dict[str, str]:
    drawn = {
        "risk_coverage": _risk_coverage(found),
        "capacity": _capacity(found),
        "reliability_fixed": _reliability(found, adaptive=False),
        "reliability_adaptive": _reliability(found, adaptive=True),
    }
    if found.scored.policy.accepted:
        drawn["slices"] = _slices(found)
    if conditions := found.stress.conditions:
        rows = [(each.name, each.policy, each.confidently_wrong) for each in conditions]
        drawn["operating_limit"] = _risk_bars(rows, found.bundle.policy.unit)
    return {name: str(canvas) for name, canvas in drawn.items()}
