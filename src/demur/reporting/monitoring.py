"""What `demur monitor` says of one file."""

from collections.abc import Iterable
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
from demur.reporting.text import COUNT, PERCENT, Words, number, shown, with_interval


def _table(heading: str, parts: Iterable[tuple[str | None, LiveFigures]]) -> Grid:
    """A reject has no field."""
    more = ("mean confidence", "in validation", *["rejected"] * (heading == "source"))
    rows = (_row(name, live, rejects=heading == "source") for name, live in parts)
    return Grid.of([heading, *REVIEW_HEADINGS, *more, "coverage", "real risk"], rows)


def _row(name: str | None, live: LiveFigures, *, rejects: bool) -> list[str]:
    risk = f"{with_interval(live.selective_risk, PERCENT)} of {live.labelled:,} labelled"
    return [
        "(all)" if name is None else shown(name),
        f"{live.receipts:,}",
        with_interval(live.reviews_per_100, COUNT),
        number(live.validation_reviews_per_100, COUNT),
        number(live.mean_confidence, ".3f"),
        number(live.validation_mean_confidence, ".3f"),
        *[number(live.reject_rate, PERCENT)] * rejects,
        number(live.coverage, ".1%"),
        risk if live.labelled else "no labels",
    ]


def _alarms(result: Monitoring) -> list[AlarmText]:
    receipts = {each.source: each.receipts for each in (result.overall, *result.by_source)}
    return [*alarm_texts(result.verdict.alarms, result.bundle, receipts)]


def _remarks(result: Monitoring) -> list[str]:
    near = [near_alarm(each, result.bundle, MANY_TESTS) for each in result.verdict.near_alarms]
    return lacking_note(result.lacking, "labelled images") + near


def _blind_spot(result: Monitoring) -> str:
    return (
        "Unlabelled data cannot reveal answers that are confident and wrong: risk can rise while "
        f"reviews, confidence and the mix of {Words.of(result.bundle.contract).kinds} stay the "
        "same. Only labelled spot checks show that."
    )


def as_data(result: Monitoring) -> dict[str, Any]:
    bundle, keys = result.bundle, ("kind", "source", "message", "field")
    alarms = (alarm.as_data(bundle).items() for alarm in _alarms(result))
    by_field = [{"field": name, **asdict(each)} for name, each in result.by_field.items()]
    return {
        "alarms": [{key: value for key, value in each if key in keys} for each in alarms],
        "reviews_per_100_budget": bundle.policy.budget.reviews_per_100,
        "max_risk": bundle.policy.budget.max_risk,
        "overall": asdict(result.overall),
        "by_source": [asdict(each) for each in result.by_source],
        **({"by_field": by_field} if bundle.contract.has_fields else {}),
        "new_sources": result.new_sources,
        "reject_reasons": result.reject_reasons,
        "notes": [*_remarks(result), *result.notes, _blind_spot(result)],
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
        lack = "give no value" if result.bundle.contract.has_fields else "name no class"
        notes.append(
            f"{sum(unknown.values()):,} labels {lack} and were not used: {counts}. "
            "If those receipts are the hard ones, the real risk is higher than shown."
        )
    by_source = [(each.source, each) for each in (result.overall, *result.by_source)]
    tables = _table("source", by_source), _table("field", result.by_field.items())
    notes += [*result.notes, _blind_spot(result)]
    return for_terminal(lines + _remarks(result), tables, result.bundle.policy, notes)
