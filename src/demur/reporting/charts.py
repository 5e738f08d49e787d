"""The report's charts, as SVG whose bytes depend on the findings alone."""

import math
from collections.abc import Iterable, Sequence

from demur.evaluation.figures import PolicyFigures
from demur.evaluation.findings import Findings
from demur.reporting.svg import INK, LEFT, RIGHT, Axis, Canvas, from_zero
from demur.reporting.text import shown

BEFORE, AFTER, GUIDE, ALERT = "#c47a12", "#1f5fa8", "#7a828c", "#b3261e"
DASHED = "5 4"
MOST_BARS = 10
COLOURS = {"before": BEFORE, "after": AFTER}


def _risk_plot(canvas: Canvas, found: Findings, risks: Iterable[float]) -> Axis:
    limit = found.bundle.policy.budget.max_risk
    if limit is not None:
        canvas.legend("your error budget", ALERT, DASHED)
    place = canvas.reserve(f"Share wrong among accepted {found.bundle.policy.unit}s", 190)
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
    counts = Axis(0, math.log1p(most), *canvas.reserve("Images in each bin (log scale)", 36))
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
    for name, audit in found.scored.scalings:
        canvas.legend(f"{name} calibration, AURC {audit.aurc.value:.4f}", COLOURS[name])
    if here := policy.selective_risk:
        canvas.legend("this policy, with its 95% interval", INK)
    risks = [point.selective_risk for _, audit in found.scored.scalings for point in audit.curve]
    x, y = Axis(0, 1, LEFT, RIGHT), _risk_plot(canvas, found, [*risks, here.high if here else 0])
    for name, audit in found.scored.scalings:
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
    low, middle, high = (
        [(x(capacity), y(getattr(risk, part))) for capacity, risk in levels]
        for part in ("low", "value", "high")
    )
    canvas.area([*low, *reversed(high)], AFTER)
    canvas.line(middle, AFTER)
    canvas.dots(middle, AFTER)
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
    return _risk_bars(rows, "image")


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
