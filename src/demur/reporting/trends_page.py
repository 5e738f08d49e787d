"""monitoring.html: the alarms, the account, and each source's and field's charts and table."""

from collections.abc import Sequence
from dataclasses import dataclass

from demur.live.monitor.over_time import POOLED_LABELS, Trend, Trends
from demur.live.monitor.overview import Overview
from demur.live.monitor.traffic import WHOLE, Part
from demur.live.monitor.watches import profile_of, usual_for
from demur.policy.promises import promise_on, promises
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
from demur.reporting.text import Words, number, shown
from demur.reporting.trends import alarmed_first, all_quiet, name_of, notes, totals
from demur.statistics.intervals import Estimate

MOST_CHARTED, MOST_DOTS, DOTTED = 8, 60, "1 3"
Values = Sequence[float | None]


@dataclass(frozen=True)
class Usual:
    """What validation showed. `name` says so where the whole stands in for a part."""

    name: str
    value: float | None


def _kind(part: Part) -> str:
    return "source" if part[1] is None else "field"


def _usual_reviews(found: Trends, part: Part) -> Usual:
    own, past = profile_of(found.history.bundle, *part), usual_for(found.history.bundle, *part)
    name = "usual" if own else f"usual for all {_kind(part)}s"
    return Usual(name, 100 * past.reviews.estimate().value)


def _usual_risk(found: Trends, part: Part) -> Usual:
    own = profile_of(found.history.bundle, *part)
    if own and own.risk.total:
        return Usual("usual", own.risk.estimate().value)
    whole = usual_for(found.history.bundle, None).risk
    return Usual(f"usual for all {_kind(part)}s", whole.estimate().value if whole.total else None)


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
    policy, part, (_, field) = found.policy, trend.part, trend.part
    own = [alarm for alarm in found.alarms if alarm.watch.part == part]
    began = {alarm.watch.kind: alarm.rise.began for alarm in own if alarm.rise}
    unrechecked = " (not all rechecked)" * any(found.history.unrechecked(*part))
    capacity = promise_on(policy, "reviews").limit if part == WHOLE else None
    budgets = {each.predicted: each.limit for each in promises(policy) if each.figure == "risk"}
    unit = Words.of(found.history.bundle.contract).unit(policy.unit)
    return [
        _chart(
            "Reviews per 100 receipts",
            trend.reviews_per_100,
            _usual_reviews(found, part),
            ("your capacity", capacity),
            began.get("reviews"),
        ),
        _chart(
            f"Share wrong among accepted {unit}s{unrechecked}",
            _daily_risk(trend),
            _usual_risk(found, part),
            ("your error budget", budgets.get(field)),
            began.get("risk"),
            trend.risk,
        ),
    ]


def _days(found: Trends, trend: Trend) -> Grid:
    bundle, part, risk = found.history.bundle, trend.part, _daily_risk(trend)
    past, classes = usual_for(bundle, *part), bundle.contract.classes
    mix = [past.predicted_share(classes.index(name)).hits / past.images for name in trend.classes]
    unrechecked = found.history.unrechecked(*part)
    reviews, wrong = _usual_reviews(found, part), _usual_risk(found, part).value
    rejects = _kind(part) == "source"  # a reject has no field
    usual = ["", number(reviews.value, ".1f"), *[""] * rejects]
    usual += ["", "" if wrong is None else f"{wrong:.1%}", ""]
    rows = [Row(f"{reviews.name}, as in validation", usual + [f"{s:.0%}" for s in mix], (), "thin")]
    for day, name in enumerate(found.history.batches):
        figures = [
            (trend.receipts[day], ","),
            (trend.reviews_per_100[day], ".1f"),
            *[(trend.reject_rate[day], ".1%")] * rejects,
            (f"{trend.wrong[day]:,} / {trend.labelled[day]:,}", ""),
            (risk[day], ".1%"),
            (unrechecked[day], ","),
            *((shares[day], ".0%") for shares in trend.classes.values()),
        ]
        cells = ["" if value is None else format(value, style) for value, style in figures]
        style = "flagged" * (trend.began is not None and day >= trend.began)
        rows.append(Row(f"{day + 1}: {shown(name)}", cells, (), style))
    headings = ["batch", "receipts", "reviews per 100", *["rejected"] * rejects, "wrong / checked"]
    which = "field" if bundle.contract.has_fields else "answered"
    headings += ["share wrong", "not rechecked", *(f"{which} {shown(n)}" for n in trend.classes)]
    return Grid(headings, rows)


def _title(trend: Trend) -> str:
    return "All sources" if trend.part == WHOLE else f"The {_kind(trend.part)} {name_of(trend)}"


def page(seen: Overview, policy: str) -> str:
    watched, words = None, Words.of(seen.bundle.contract)
    if found := seen.trends:
        charted = [found.overall]
        for slices in (found.by_field, found.by_source):
            charted += alarmed_first(found, slices)[:MOST_CHARTED]
        watched = {
            "budget": held_to(found.policy),
            "totals": totals(found),
            "parts": [(_title(t), t, _charts(found, t), _days(found, t)) for t in charted],
            "kinds": words.kinds,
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
        account_notes=account.account_notes(seen.account, words),
        batches=account.batches(seen.account),
        reviewers=account.reviewers(seen.account),
    )
