"""What `demur monitor` says of one file."""

from dataclasses import asdict
from typing import Any

from demur.live.monitor.one_batch import LiveFigures, Monitoring
from demur.reporting.alarms import (
    MANY_TESTS,
    REVIEW_HEADINGS,
    AlarmText,
    alarm_texts,
    for_terminal,
    lacking_note,
    near_alarm,
)
from demur.reporting.grid import Grid
from demur.reporting.text import COUNT, PERCENT, number, shown, with_interval


def _row(live: LiveFigures) -> list[str]:
    risk = f"{with_interval(live.selective_risk, PERCENT)} of {live.labelled:,} labelled"
    return [
        "(all)" if live.source is None else shown(live.source),
        f"{live.receipts:,}",
        with_interval(live.reviews_per_100, COUNT),
        number(live.validation_reviews_per_100, COUNT),
        number(live.mean_confidence, ".3f"),
        number(live.validation_mean_confidence, ".3f"),
        number(live.reject_rate, PERCENT),
        number(live.coverage, ".1%"),
        risk if live.labelled else "no labels",
    ]


def _alarms(result: Monitoring) -> list[AlarmText]:
    receipts = {each.source: each.receipts for each in (result.overall, *result.by_source)}
    return [*alarm_texts(result.verdict.alarms, result.policy, receipts)]


def _remarks(result: Monitoring) -> list[str]:
    near = [near_alarm(each, result.policy, MANY_TESTS) for each in result.verdict.near_alarms]
    return lacking_note(result.lacking, "labelled images") + near


def as_data(result: Monitoring) -> dict[str, Any]:
    alarms = [{"kind": a.kind, "source": a.source, "message": a.message} for a in _alarms(result)]
    return {
        "alarms": alarms,
        "reviews_per_100_budget": result.policy.budget.reviews_per_100,
        "max_risk": result.policy.budget.max_risk,
        "overall": asdict(result.overall),
        "by_source": [asdict(each) for each in result.by_source],
        "new_sources": result.new_sources,
        "reject_reasons": result.reject_reasons,
        "notes": _remarks(result) + result.notes,
        "unknown_labels": result.unknown_labels,
        "lacking_classes": dict(result.lacking.classes),
    }


def summary(result: Monitoring) -> str:
    lines = [f"ALARM: {alarm}" for alarm in _alarms(result)] or ["No alarm."]
    notes = []
    if result.new_sources:
        names = ", ".join(map(shown, result.new_sources))
        notes.append(f"New sources, which need a calibration study: {names}.")
    if result.reject_reasons:
        counts = ", ".join(f"{count:,} {code}" for code, count in result.reject_reasons.items())
        notes.append(f"Rejects, which the reviews above do not count: {counts}.")
    if unknown := result.unknown_labels:
        counts = ", ".join(f"{unknown[name]:,} {shown(name)!r}" for name in list(unknown)[:8])
        notes.append(
            f"{sum(unknown.values()):,} labels name no class and were not used: {counts}. "
            "If those receipts are the hard ones, the real risk is higher than shown."
        )
    more = ("mean confidence", "in validation", "rejected", "coverage", "real risk")
    table = Grid.of([*REVIEW_HEADINGS, *more], map(_row, [result.overall, *result.by_source]))
    lines += _remarks(result)
    return for_terminal(lines, table, result.policy, notes + result.notes)
