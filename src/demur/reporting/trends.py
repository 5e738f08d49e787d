"""Monitoring over time: the summary for a terminal, and one page with the trends."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from demur.errors import listing
from demur.live.monitor.over_time import POOLED_LABELS, Trend, Trends
from demur.reporting.alarms import alarm_texts
from demur.reporting.charts import AFTER, ALERT, DASHED, GUIDE
from demur.reporting.grid import Grid, Row
from demur.reporting.pages import render_page
from demur.reporting.svg import LEFT, RIGHT, Axis, Canvas, from_zero
from demur.reporting.text import PERCENT, counted, number, shown, with_interval
from demur.statistics.intervals import Estimate

MOST_CHARTED = 8
HEADINGS = (
    "source",
    "receipts",
    "reviews per 100",
    "in validation",
    "wrong / checked",
    "real risk",
)


def _usual_reviews(found: Trends, trend: Trend) -> float | None:
    past = found.bundle.baseline
    known = past and (past.overall if trend.source is None else past.by_source.get(trend.source))
    return 100 * known.reviews.estimate().value if known else None


def _cells(found: Trends, trend: Trend) -> list[str]:
    days = zip(trend.reviews_per_100, trend.receipts, strict=True)
    reviews = sum((rate or 0) * receipts for rate, receipts in days) / sum(trend.receipts)
    return [
        "(all)" if trend.source is None else shown(trend.source),
        f"{sum(trend.receipts):,}",
        f"{reviews:.1f}",
        number(_usual_reviews(found, trend), ".1f"),
        f"{sum(trend.wrong):,} / {sum(trend.labelled):,}",
        with_interval(trend.overall_risk, PERCENT),
    ]


def _notes(found: Trends) -> list[str]:
    lines = []
    if found.left_out:
        lines.append(f"Left out, since another bundle decided them: {listing(found.left_out)}.")
    if found.repeated:
        repeated = counted(found.repeated, "receipt")
        lines.append(f"{repeated} stood in an earlier batch too. Each is counted once.")
    if found.unanswered:
        lines.append(
            f"{counted(found.unanswered, 'receipt')} of the fair sample got no answer, or "
            "'unsure'. The risk leaves them out, so it is too low if they are the hard ones."
        )
    if not found.bundle.policy.spot_checks.share:
        lines.append(
            "This policy draws no fair sample, so answers that are confident and wrong cannot be "
            "seen. Set `spot_check_share` under policy, rerun and promote."
        )
    elif unanswered := found.overall.labelled.count(0):
        lines.append(
            f"{unanswered:,} of the batches have no checked accepts, so they say nothing of risk. "
            "`demur collect` records a batch's answers."
        )
    return lines


def _headline(found: Trends) -> str:
    batches = f"{len(found.batches):,} {'batch' if len(found.batches) == 1 else 'batches'}"
    return f"{counted(len(found.alarms), 'alarm') if found.alarms else 'No alarm'} in {batches}."


def summary(found: Trends) -> str:
    lines = [_headline(found), *(f"ALARM: {alarm}" for alarm in alarm_texts(found))]
    table = Grid.of(HEADINGS, (_cells(found, t) for t in (found.overall, *found.by_source)))
    return "\n\n".join(filter(None, ["\n".join(lines), table.as_text(), "\n".join(_notes(found))]))


def as_data(found: Trends) -> dict[str, Any]:
    return {
        "alarms": [asdict(alarm) for alarm in alarm_texts(found)],
        "batches": found.batches,
        "left_out": found.left_out,
        "overall": asdict(found.overall),
        "by_source": [asdict(each) for each in found.by_source],
        "notes": _notes(found),
    }


def _chart(
    title: str,
    values: Sequence[Estimate | float | None],
    guide: tuple[str, float | None],
    began: int | None,
) -> str:
    canvas, (name, level) = Canvas(), guide
    known = [
        (day, v if isinstance(v, Estimate) else Estimate(v, v, v))
        for day, v in enumerate(values, 1)
        if v is not None
    ]
    if not known:
        return ""
    if level is not None:
        canvas.legend(name, GUIDE, DASHED)
    if began is not None:
        canvas.legend("about here the alarm's cause began", ALERT, DASHED)
    percent = any(isinstance(value, Estimate) for value in values)
    x = Axis(0, max(len(values), 5) + 0.3, LEFT, RIGHT, percent=False)
    y = from_zero(
        [*(each.high for _, each in known), level or 0], *canvas.reserve(title, 130), percent
    )
    canvas.rows(y.ticks())
    low, middle, high = (
        [(x(day), y(getattr(each, part))) for day, each in known]
        for part in ("low", "value", "high")
    )
    canvas.area([*low, *reversed(high)], AFTER)
    canvas.line(middle, AFTER)
    canvas.dots(middle if len(middle) <= 60 else [], AFTER)
    if level is not None:
        canvas.line([(LEFT, y(level)), (RIGHT, y(level))], GUIDE, 1, DASHED)
    if began is not None:
        canvas.line([(x(began + 1), y.start), (x(began + 1), y.end)], ALERT, 1, DASHED)
    canvas.bottom_axis(x, "Batch", y.end)
    return str(canvas)


def _charts(found: Trends, trend: Trend) -> list[str]:
    budget, whole = found.bundle.policy.budget, trend.source is None
    began = {
        alarm.watch.kind: alarm.rise.began
        for alarm in found.alarms
        if alarm.watch.source == trend.source and alarm.watch.about is None
    }
    reviews = ("in validation", _usual_reviews(found, trend))
    if whole and budget.reviews_per_100 is not None:
        reviews = ("your capacity", budget.reviews_per_100)
    wrong = f"Share wrong among accepted {found.bundle.policy.unit}s"
    return [
        _chart("Reviews per 100 receipts", trend.reviews_per_100, reviews, began.get("reviews")),
        _chart(wrong, trend.risk, ("your error budget", budget.max_risk), began.get("risk")),
    ]


def page(found: Trends, policy: str) -> str:
    alarmed = {alarm.watch.source for alarm in found.alarms}
    sources = sorted(found.by_source, key=lambda trend: trend.source not in alarmed)
    totals = []
    for trend in (found.overall, *sources):
        name, *cells = _cells(found, trend)
        flagged = trend.source in alarmed
        totals.append(Row(name, cells, ["alarm"] * flagged, "flagged" * flagged))
    whole = found.overall
    days = [
        Row(
            f"{day + 1}: {shown(name)}",
            [
                f"{whole.receipts[day]:,}",
                number(whole.reviews_per_100[day], ".1f"),
                number(whole.reject_rate[day], ".1%"),
                f"{whole.wrong[day]:,} / {whole.labelled[day]:,}",
            ],
        )
        for day, name in enumerate(found.batches)
    ]
    return render_page(
        "trends.html",
        policy=policy,
        headline=_headline(found),
        alarms=[str(alarm) for alarm in alarm_texts(found)],
        notes=_notes(found),
        totals=Grid(HEADINGS, totals),
        charts={each.source: _charts(found, each) for each in (whole, *sources[:MOST_CHARTED])},
        days=Grid(["batch", "receipts", "reviews per 100", "rejected", "wrong / checked"], days),
        pooled=POOLED_LABELS,
    )
