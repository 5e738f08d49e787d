"""Monitoring over time: the summary for a terminal, and one page with the trends."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from demur.errors import listing
from demur.live.monitor.over_time import MOST_CLASSES, MOST_SOURCES, POOLED_LABELS, Trend, Trends
from demur.live.monitor.watches import profile_of
from demur.policy.promises import promise_on
from demur.reporting.charts import AFTER, ALERT, DASHED, GUIDE, LEFT, RIGHT, Axis, Canvas, from_zero
from demur.reporting.grid import Grid, Row, render_page
from demur.reporting.monitoring import REVIEW_HEADINGS, account, alarms_of, held_to, near_alarms_of
from demur.reporting.text import PERCENT, counted, number, shown, with_interval
from demur.statistics.intervals import Estimate

MOST_CHARTED = 8
HEADINGS = (*REVIEW_HEADINGS, "wrong / checked", "real risk")
Value = Estimate | float | None
Guide = tuple[str, float | None]  # a level line's name and height


def _usual_reviews(found: Trends, trend: Trend) -> float | None:
    known = profile_of(found.history.bundle, trend.source)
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
    history, lines = found.history, []
    if history.left_out:
        lines.append(f"Left out, since another bundle decided them: {listing(history.left_out)}.")
    if len(history.latest.sources) > MOST_SOURCES or history.bundle.contract.width > MOST_CLASSES:
        lines.append(
            f"Only the {MOST_SOURCES} largest sources and the {MOST_CLASSES} commonest classes are "
            "watched over time. The rest are checked in the latest batch alone."
        )
    if history.repeated:
        repeated = counted(history.repeated, "receipt")
        lines.append(f"{repeated} stood in an earlier batch too. Each is counted once.")
    if history.unanswered:
        lines.append(
            f"{counted(history.unanswered, 'receipt')} of the fair sample got no answer, or "
            "'unsure'. The risk leaves them out, so it is too low if they are the hard ones."
        )
    if not history.bundle.policy.spot_checks.share:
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
    alarms, days = len(alarms_of(found)), len(found.history.batches)
    batches = f"{days:,} {'batch' if days == 1 else 'batches'}"
    return f"{counted(alarms, 'alarm') if alarms else 'No alarm'} in {batches}."


def summary(found: Trends) -> str:
    alarms = [f"ALARM: {alarm}" for alarm in alarms_of(found)]
    table = Grid.of(HEADINGS, (_cells(found, t) for t in (found.overall, *found.by_source)))
    findings = [_headline(found), *alarms, *near_alarms_of(found)]
    return account(findings, table, found.policy, _notes(found))


def as_data(found: Trends) -> dict[str, Any]:
    return {
        "alarms": [asdict(alarm) for alarm in alarms_of(found)],
        "batches": found.history.batches,
        "left_out": found.history.left_out,
        "overall": asdict(found.overall),
        "by_source": [asdict(each) for each in found.by_source],
        "notes": near_alarms_of(found) + _notes(found),
    }


def _chart(title: str, values: Sequence[Value], guide: Guide, began: int | None) -> str:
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
    heights = [*(each.high for _, each in known), level or 0]
    y = from_zero(heights, *canvas.reserve(title, 130), percent)
    canvas.rows(y.ticks())
    middle = canvas.band(x, y, known)
    canvas.dots(middle if len(middle) <= 60 else [], AFTER)
    if level is not None:
        canvas.line([(LEFT, y(level)), (RIGHT, y(level))], GUIDE, 1, DASHED)
    if began is not None:
        canvas.line([(x(began + 1), y.start), (x(began + 1), y.end)], ALERT, 1, DASHED)
    canvas.bottom_axis(x, "Batch", y.end)
    return str(canvas)


def _charts(found: Trends, trend: Trend) -> list[str]:
    policy = found.policy
    own = [a for a in found.alarms if a.watch.source == trend.source and a.watch.predicted is None]
    began = {alarm.watch.kind: alarm.rise.began for alarm in own if alarm.rise}
    known = profile_of(found.history.bundle, trend.source)
    reviews = ("in validation", _usual_reviews(found, trend))
    if trend.source is None and (capacity := promise_on(policy, "reviews").limit) is not None:
        reviews = ("your capacity", capacity)
    risk = ("your error budget", promise_on(policy, "risk").limit)
    if risk[1] is None and known and known.risk.total:
        risk = ("in validation", known.risk.estimate().value)
    return [
        _chart("Reviews per 100 receipts", trend.reviews_per_100, reviews, began.get("reviews")),
        _chart(f"Share wrong among accepted {policy.unit}s", trend.risk, risk, began.get("risk")),
    ]


def page(found: Trends, policy: str) -> str:
    alarmed = {alarm.source for alarm in alarms_of(found)}
    sources = sorted(found.by_source, key=lambda trend: trend.source not in alarmed)
    totals = []
    for trend in (found.overall, *sources):
        name, *cells = _cells(found, trend)
        flagged = trend.source in alarmed
        totals.append(Row(name, cells, ["alarm"] * flagged, "flagged" * flagged))
    whole, days = found.overall, []
    for day, name in enumerate(found.history.batches):
        rates = number(whole.reviews_per_100[day], ".1f"), number(whole.reject_rate[day], ".1%")
        wrong = f"{whole.wrong[day]:,} / {whole.labelled[day]:,}"
        days.append(Row(f"{day + 1}: {shown(name)}", [f"{whole.receipts[day]:,}", *rates, wrong]))
    return render_page(
        "trends.html",
        policy=policy,
        headline=_headline(found),
        alarms=[str(alarm) for alarm in alarms_of(found)],
        notes=near_alarms_of(found) + _notes(found),
        budget=held_to(found.policy),
        totals=Grid(HEADINGS, totals),
        charts={each.source: _charts(found, each) for each in (whole, *sources[:MOST_CHARTED])},
        days=Grid(["batch", "receipts", "reviews per 100", "rejected", "wrong / checked"], days),
        pooled=POOLED_LABELS,
    )
