"""What `demur monitor` says of batches: in a terminal, and as JSON."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from demur.errors import listing
from demur.live.monitor.one_batch import TWO_RULES
from demur.live.monitor.over_time import MOST_CLASSES, MOST_SOURCES, Trend, Trends
from demur.live.monitor.overview import Overview
from demur.live.monitor.traffic import WHOLE, Part
from demur.live.monitor.watches import profile_of
from demur.reporting.account import account_notes, account_text
from demur.reporting.alarms import (
    REVIEW_HEADINGS,
    alarms_of,
    for_terminal,
    incidents_of,
    lacking_note,
    near_alarms_of,
)
from demur.reporting.grid import Grid, Row
from demur.reporting.text import PERCENT, Words, counted, number, shown, with_interval


def _row(found: Trends, whole: Trend, since: int, name: str, flagged: bool) -> Row:
    trend, unrechecked = whole.since(since), found.history.unrechecked(*whole.part)[since:]
    known = profile_of(found.history.bundle, *trend.part)
    cells = [
        f"{sum(trend.receipts):,}",
        number(trend.overall_reviews_per_100, ".1f"),
        number(100 * known.reviews.estimate().value if known else None, ".1f"),
        f"{sum(trend.wrong):,} / {sum(trend.labelled):,}",
        with_interval(trend.overall_risk, PERCENT) + ", not rechecked" * any(unrechecked),
    ]
    return Row(name, cells, ["alarm"] * flagged, "flagged" * flagged)


def name_of(trend: Trend) -> str:
    return "(all)" if trend.part == WHOLE else shown("".join(filter(None, trend.part)))


def _alarmed(found: Trends) -> set[Part]:
    return {(alarm.source, alarm.field) for alarm in alarms_of(found)}


def alarmed_first(found: Trends, slices: Sequence[Trend]) -> list[Trend]:
    alarmed = _alarmed(found)
    return sorted(slices, key=lambda trend: trend.part not in alarmed)


def _totals(found: Trends, heading: str, trends: Sequence[Trend]) -> Grid:
    """An alarm counts from when its cause began, so a row of its own does too."""
    rows, alarmed = [], _alarmed(found)
    for trend in trends:
        name, own = name_of(trend), (a for a in found.alarms if a.watch.part == trend.part)
        days = {a.rise.began for a in own if a.rise and a.watch.kind in ("risk", "reviews")} - {0}
        rows.append(_row(found, trend, 0, name, trend.part in alarmed and not days))
        for day in sorted(days):
            since = f"{name} since {shown(found.history.batches[day])}"
            rows.append(_row(found, trend, day, since, True))
    return Grid([heading, *REVIEW_HEADINGS, "wrong / checked", "real risk"], rows)


def totals(found: Trends) -> list[Grid]:
    """By source, and by field. Only free text has rows in the second."""
    sources, fields = (alarmed_first(found, each) for each in (found.by_source, found.by_field))
    return [_totals(found, "source", [found.overall, *sources]), _totals(found, "field", fields)]


def _caveats(found: Trends) -> list[str]:
    history, words = found.history, Words.of(found.history.bundle.contract)
    lines = lacking_note(history.lacking, "images answered in the fair sample")
    lines = lines or lacking_note(history.lacking_elsewhere, "images answered outside the sample")
    if unrechecked := sum(history.unrechecked(None)):
        lines.append(
            f"Nobody has rechecked {unrechecked:,} of the {sum(found.overall.wrong):,} wrong "
            f"{words.unit(found.policy.unit)}s behind the real risk, so it is too high if "
            "reviewers err."
        )
    if len(history.latest.sources) > MOST_SOURCES or history.bundle.contract.width > MOST_CLASSES:
        lines.append(
            f"Only the {MOST_SOURCES} largest sources and the {MOST_CLASSES} commonest "
            f"{words.kinds} are watched over time. The rest are checked in the latest batch alone."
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


def notes(seen: Overview) -> list[str]:
    lines = near_alarms_of(seen.trends) + _caveats(seen.trends) if seen.trends else []
    if seen.bundle.contract.judged and seen.trends and any(seen.trends.overall.labelled):
        lines.append(f"{TWO_RULES} To use your own, monitor a file that has `correct`.")
    if seen.left_out:
        lines.append(
            f"Not watched for alarms, since another bundle decided them: {listing(seen.left_out)}."
        )
    if seen.passed_over:
        lines.append(f"Passed over, since they are no batches: {listing(seen.passed_over)}.")
    return lines


def all_quiet(seen: Overview) -> str:
    if not seen.trends:
        return "This policy has decided no batches yet, so there is nothing to raise an alarm on."
    days = len(seen.trends.history.batches)
    return f"No alarm in {days:,} {'batch' if days == 1 else 'batches'}."


def summary(seen: Overview) -> str:
    account = account_text(seen.account, Words.of(seen.bundle.contract))
    if not (found := seen.trends):
        return "\n\n".join(["\n".join([all_quiet(seen), *notes(seen)]), *account])
    findings = []
    for each in incidents_of(found):
        findings += [f"ALARM: {each.headline}", *(f"- {s}" for s in each.signs), each.next_step]
    watched = for_terminal(findings or [all_quiet(seen)], totals(found), found.policy, notes(seen))
    return "\n\n".join([watched, *account])


def _trend_data(found: Trends, trend: Trend) -> dict[str, Any]:
    source, field = trend.part
    figures = {k: value for k, value in asdict(trend).items() if k not in ("part", "sums", "began")}
    names = {"source": source} | ({} if field is None else {"field": field})
    return names | figures | {"unrechecked": found.history.unrechecked(*trend.part)}


def as_data(seen: Overview) -> dict[str, Any]:
    found = seen.trends
    by_field = [_trend_data(found, each) for each in found.by_field] if found else []
    return {
        "alarms": [alarm.as_data(seen.bundle) for alarm in alarms_of(found)] if found else [],
        "incidents": [asdict(each) for each in incidents_of(found)] if found else [],
        "batches": found.history.batches if found else [],
        "left_out": seen.left_out,
        "overall": _trend_data(found, found.overall) if found else None,
        "by_source": [_trend_data(found, each) for each in found.by_source] if found else [],
        **({"by_field": by_field} if seen.bundle.contract.has_fields else {}),
        "lacking_classes": dict(found.history.lacking.classes) if found else {},
        "account": asdict(seen.account),
        "notes": notes(seen) + account_notes(seen.account, Words.of(seen.bundle.contract)),
    }
