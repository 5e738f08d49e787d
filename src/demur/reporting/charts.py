"""The report's charts, as SVG whose bytes depend on the findings alone."""

import io
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from demur.evaluation.figures import PolicyFigures
from demur.reporting.findings import Findings
from demur.reporting.text import shown
from demur.statistics.intervals import Estimate

BEFORE, AFTER, GUIDE, ALERT = "#d98c21", "#1f5fa8", "#7a828c", "#b3261e"
MOST_BARS = 10
STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Arial", "Helvetica"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8eaed",
    "legend.frameon": False,
}


def _canvas(left: float = 0.14) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(5, 3.5))
    return figure, figure.add_axes((left, 0.13, 0.97 - left, 0.84))


def _arms(estimates: Sequence[Estimate]) -> list[list[float]]:
    return [
        [max(e.value - e.low, 0) for e in estimates],
        [max(e.high - e.value, 0) for e in estimates],
    ]


def _risk_axis(axes: Axes, found: Findings) -> None:
    if (limit := found.bundle.budget.max_risk) is not None:
        axes.axhline(limit, color=ALERT, linestyle="--", linewidth=1, label="risk budget")
    axes.set_ylabel(f"selective risk, by {found.bundle.unit}")
    axes.set_ylim(bottom=0)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend()


def _reliability(found: Findings, adaptive: bool) -> Figure:
    figure = Figure(figsize=(5, 3.5))
    top = figure.add_axes((0.14, 0.33, 0.83, 0.64))
    counts = figure.add_axes((0.14, 0.13, 0.83, 0.16), sharex=top)
    lowest = 1.0
    for name, audit, colour in (
        ("before", found.scored.before, BEFORE),
        ("after", found.scored.after, AFTER),
    ):
        bins = audit.adaptive_bins if adaptive else audit.fixed_bins
        confidence = [each.confidence for each in bins]
        error = audit.adaptive_ece if adaptive else audit.scores.ece.value
        label = f"{name} scaling, ECE {error:.2%}"
        top.plot(
            confidence, [b.accuracy for b in bins], "o-", color=colour, markersize=3.5, label=label
        )
        counts.vlines(
            confidence, 0.5, [each.count for each in bins], color=colour, linewidth=3, alpha=0.8
        )
        lowest = min(lowest, confidence[0])
    top.plot([lowest, 1], [lowest, 1], "--", color=GUIDE, linewidth=1, zorder=1, label="perfect")
    top.set_ylabel("accuracy")
    top.tick_params(labelbottom=False)
    top.legend(loc="best")
    counts.set(xlabel="confidence", ylabel="images", yscale="log", ylim=(0.5, None))
    counts.yaxis.set_major_formatter("{x:,.0f}")
    counts.minorticks_off()
    return figure


def _risk_coverage(found: Findings) -> Figure:
    figure, axes = _canvas()
    for name, audit, colour in (
        ("before", found.scored.before, BEFORE),
        ("after", found.scored.after, AFTER),
    ):
        coverage, risk = (
            [getattr(p, key) for p in audit.curve] for key in ("coverage", "selective_risk")
        )
        label = f"{name} scaling, AURC {audit.aurc.value:.4f}"
        axes.plot(coverage, risk, ".-" if len(risk) < 30 else "-", color=colour, label=label)
    policy = found.scored.policy
    if risk_here := policy.selective_risk:
        point = (policy.coverage.value, risk_here.value, _arms([risk_here]))
        axes.errorbar(*point, fmt="o", color="black", capsize=3, label="this policy")
    axes.set(xlabel="coverage", xlim=(0, 1.02))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    _risk_axis(axes, found)
    return figure


def _capacity(found: Findings) -> Figure:
    figure, axes = _canvas()
    levels = [
        (each.capacity, risk) for each in found.plan.capacity if (risk := each.selective_risk)
    ]
    capacity, risks = [level for level, _ in levels], [risk for _, risk in levels]
    axes.fill_between(
        capacity, [r.low for r in risks], [r.high for r in risks], color=AFTER, alpha=0.15, lw=0
    )
    axes.plot(
        capacity, [r.value for r in risks], "o-", color=AFTER, markersize=3.5, label="on validation"
    )
    if (limit := found.bundle.budget.reviews_per_100) is not None:
        axes.axvline(limit, color=GUIDE, linestyle="--", linewidth=1, label="your capacity")
    axes.set_xlabel("capacity, reviews per 100 receipts")
    _risk_axis(axes, found)
    return figure


def _risk_bars(rows: Sequence[tuple[str, PolicyFigures, bool]], counted: str) -> Figure:
    figure, axes = _canvas(left=0.42)
    labels = []
    for place, (name, policy, alert) in enumerate(rows):
        short = shown(name) if len(name) <= 26 else shown(name)[:25] + "…"
        labels.append(f"{short}\n{policy.coverage.value:.0%} accepted ({policy.accepted:,})")
        if risk := policy.selective_risk:
            colour = ALERT if alert else AFTER
            axes.errorbar(risk.value, place, xerr=_arms([risk]), fmt="o", color=colour, capsize=3)
    axes.locator_params(axis="x", nbins=4)
    axes.set_yticks(range(len(rows)), labels, fontsize=8)
    axes.set(xlabel=f"selective risk, by {counted}", xlim=(0, None), ylim=(len(rows) - 0.5, -0.5))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    return figure


def _slices(found: Findings) -> Figure:
    """Every source if they fit, and then the slices that are most surely risky."""
    known = [
        (part, risk.low) for part in found.audit.slices if (risk := part.policy.selective_risk)
    ]
    few = sum(part.column == "source" for part, _ in known) <= MOST_BARS / 2
    known.sort(key=lambda each: (not (few and each[0].column == "source"), -each[1]))
    rows = [(f"{p.column}: {shown(p.value)}", p.policy, p.flagged) for p, _ in known[:MOST_BARS]]
    return _risk_bars(rows, "image")


def _operating_limit(found: Findings) -> Figure:
    rows = [(each.name, each.policy, each.confidently_wrong) for each in found.stress.conditions]
    return _risk_bars(rows, found.bundle.unit)


def charts(found: Findings) -> dict[str, str]:
    wanted: dict[str, Callable[[Findings], Figure]] = {
        "risk_coverage": _risk_coverage,
        "capacity": _capacity,
        "reliability_fixed": lambda each: _reliability(each, adaptive=False),
        "reliability_adaptive": lambda each: _reliability(each, adaptive=True),
    }
    if found.scored.policy.accepted:
        wanted["slices"] = _slices
    if found.stress.conditions:
        wanted["operating_limit"] = _operating_limit
    drawn = {}
    with mpl.rc_context(), warnings.catch_warnings():
        # The browser draws the text, so glyphs that matplotlib's font lacks do no harm.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        mpl.rcdefaults()
        for name, draw in wanted.items():
            mpl.rcParams.update({**STYLE, "svg.hashsalt": name})
            text = io.StringIO()
            blank = dict.fromkeys(("Date", "Creator", "Format", "Type"))
            draw(found).savefig(text, format="svg", metadata=blank)
            drawn[name] = text.getvalue()[text.getvalue().index("<svg") :]
    return drawn
