"""monitoring.html: the alarms, the account, and each source's charts and table by batch."""

from collections.abc import Sequence
from dataclasses import dataclass

from demur.live.monitor.over_time import POOLED_LABELS, Trend, Trends
from demur.live.monitor.overview import Overview
from demur.live.monitor.watches import profile_of, usual_for
from demur.policy.promises import promise_on
from demur.reporting import account
from demur.reporting.alarms import held_to, incidents_of
from demur.reporting.charts import (
    AFTER,
    ALERT,
    BEFORE,
    DASHED,
    GUIDE,
    INK,
    LEFT,
    RIGHT,
    Axis,
    Canvas,
    from_zero,
)
from demur.reporting.grid import Grid, Row, render_page
from demur.reporting.text import number, shown
from demur.reporting.trends import alarmed_first, all_quiet, notes, totals
from demur.statistics.intervals import Estimate

MOST_CHARTED, MOST_DOTS, DOTTED = 8, 60, "1 3"
Values = Sequence[float | None]


@dataclass(frozen=True)
class Usual:
    """What validation showed. `name` says so where the whole stands in for a source."""

    name: str
    value: float | None


def _usual_reviews(found: Trends, source: str | None) -> Usual:
    own, past = profile_of(found.history.bundle, source), usual_for(found.history.bundle, source)
    return Usual("usual" if own else "usual for all sources", 100 * past.reviews.estimate().value)


def _usual_risk(found: Trends, source: str | None) -> Usual:
    own = profile_of(found.history.bundle, source)
    if own and own.risk.total:
        return Usual("usual", own.risk.estimate().value)
    whole = usual_for(found.history.bundle, None).risk
    return Usual("usual for all sources", whole.estimate().value if whole.total else None)


def _chart(
    title: str,
    values: Values,
    usual: Usual,
    limit: tuple[str, float | None],
    began: int | None,
    pooled: Sequence[Estimate | None] = (),
) -> str:
    """With `pooled`, the values are shares that stand as dots around its band."""
    canvas = Canvas()
    if not (known := [(day, value) for day, value in enumerate(values, 1) if value is not None]):
        return ""
    bands = [(day, each) for day, each in enumerate(pooled, 1) if each]
    if bands:
        canvas.legend("each batch alone (dots)", BEFORE, DOTTED)
        canvas.legend("the latest batches, with the 95% interval", AFTER)
    guides = [(f"{usual.name}, as in validation", usual.value, GUIDE), (*limit, INK)]
    levels = [(name, level, colour) for name, level, colour in guides if level is not None]
    for name, _, colour in levels:
        canvas.legend(name, colour, DASHED)
    if began is not None:
        canvas.legend("about here the alarm's cause began", ALERT, DASHED)
    x = Axis(0, max(len(values), 5) + 0.3, LEFT, RIGHT, percent=False)
    heights = [value for _, value in known] + [each.high for _, each in bands]
    heights += [level for _, level, _ in levels]
    y = from_zero(heights, *canvas.reserve(title, 130), bool(bands))
    canvas.rows(y.ticks())
    points = [(x(day), y(value)) for day, value in known]
    if bands:
        canvas.band(x, y, bands)
    else:
        canvas.line(points, AFTER)
    canvas.dots(points, BEFORE if bands else AFTER, 3 if len(points) <= MOST_DOTS else 1)
    for _, level, colour in levels:
        canvas.line([(LEFT, y(level)), (RIGHT, y(level))], colour, 1, DASHED)
    if began is not None:
        canvas.line([(x(began + 1), y.start), (x(began + 1), y.end)], ALERT, 1, DASHED)
    canvas.bottom_axis(x, "Batch", y.end)
    return str(canvas)


def _daily_risk(trend: Trend) -> Values:
    return [k / n if n else None for k, n in zip(trend.wrong, trend.labelled, strict=True)]


def _charts(found: Trends, trend: Trend) -> list[str]:
    policy, source = found.policy, trend.source
    own = [a for a in found.alarms if a.subject[1:] == (source, None)]
    began = {alarm.watch.kind: alarm.rise.began for alarm in own if alarm.rise}
    unrechecked = " (not all rechecked)" * any(found.history.unrechecked(source))
    capacity = promise_on(policy, "reviews").limit if source is None else None
    return [
        _chart(
            "Reviews per 100 receipts",
            trend.reviews_per_100,
            _usual_reviews(found, source),
            ("your capacity", capacity),
            began.get("reviews"),
        ),
        _chart(
            f"Share wrong among accepted {policy.unit}s{unrechecked}",
            _daily_risk(trend),
            _usual_risk(found, source),
            ("your error budget", promise_on(policy, "risk").limit),
            began.get("risk"),
            trend.risk,
        ),
    ]


def _days(found: Trends, trend: Trend) -> Grid:
    bundle, source, risk = found.history.bundle, trend.source, _daily_risk(trend)
    past, classes = usual_for(bundle, source), bundle.contract.classes
    mix = [past.predicted_share(classes.index(name)).hits / past.images for name in trend.classes]
    unrechecked = found.history.unrechecked(source)
    reviews, wrong = _usual_reviews(found, source), _usual_risk(found, source).value
    usual = ["", number(reviews.value, ".1f"), "", "", "" if wrong is None else f"{wrong:.1%}", ""]
    rows = [Row(f"{reviews.name}, as in validation", usual + [f"{s:.0%}" for s in mix], (), "thin")]
    for day, name in enumerate(found.history.batches):
        figures = [
            (trend.receipts[day], ","),
            (trend.reviews_per_100[day], ".1f"),
            (trend.reject_rate[day], ".1%"),
            (f"{trend.wrong[day]:,} / {trend.labelled[day]:,}", ""),
            (risk[day], ".1%"),
            (unrechecked[day], ","),
            *((shares[day], ".0%") for shares in trend.classes.values()),
        ]
        cells = ["" if value is None else format(value, style) for value, style in figures]
        style = "flagged" * (trend.began is not None and day >= trend.began)
        rows.append(Row(f"{day + 1}: {shown(name)}", cells, (), style))
    headings = ["batch", "receipts", "reviews per 100", "rejected", "wrong / checked"]
    headings += ["share wrong", "not rechecked", *(f"answered {shown(n)}" for n in trend.classes)]
    return Grid(headings, rows)


def page(seen: Overview, policy: str) -> str:
    watched = None
    if found := seen.trends:
        shown_trends = (found.overall, *alarmed_first(found)[:MOST_CHARTED])
        watched = {
            "budget": held_to(found.policy),
            "totals": totals(found),
            "parts": [(each, _charts(found, each), _days(found, each)) for each in shown_trends],
            "pooled": POOLED_LABELS,
        }
    return render_page(
        "trends.html",
        policy=policy,
        quiet=all_quiet(seen),
        incidents=incidents_of(found) if found else [],
        notes=notes(seen),
        watched=watched,
        versions=account.versions(seen.account),
        account_notes=account.account_notes(seen.account),
        batches=account.batches(seen.account),
        reviewers=account.reviewers(seen.account),
    )
