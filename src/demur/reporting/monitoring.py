"""What `demur monitor` prints."""

from demur.live.monitor.one_batch import LiveFigures, Monitoring
from demur.reporting.grid import Grid
from demur.reporting.text import COUNT, PERCENT, number, shown, with_interval

HEADER = [
    "source",
    "receipts",
    "reviews per 100",
    "in validation",
    "mean confidence",
    "in validation",
    "rejected",
    "coverage",
    "real risk",
]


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


def render(result: Monitoring) -> str:
    alarms = [
        f"ALARM{'' if alarm.source is None else f' ({shown(alarm.source)})'}: {alarm.message}."
        for alarm in result.alarms
    ]
    notes = []
    if result.reviews_per_100_budget is not None:
        notes.append(f"The budget is {result.reviews_per_100_budget:g} reviews per 100 receipts.")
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
    table = Grid.of(HEADER, map(_row, [result.overall, *result.by_source])).as_text()
    return "\n\n".join(["\n".join(alarms) or "No alarm.", table, "\n".join(notes + result.notes)])
