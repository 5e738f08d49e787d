"""Alarms in plain words for both monitors, and what `demur monitor` says of one file."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from demur.live.monitor.one_batch import LiveFigures, Monitoring
from demur.live.monitor.over_time import Trends
from demur.live.monitor.watches import Alarm, Watch
from demur.policy.policy import Policy
from demur.policy.promises import promises
from demur.reporting import text
from demur.reporting.advice import setting
from demur.reporting.grid import Grid
from demur.reporting.text import COUNT, PERCENT, number, shown, with_interval

RERUN = "collect the answers, run `dvc repro` and compare the result with the champion"
MANY_TESTS = (
    "many figures are tested at once, so an alarm takes more evidence than one interval. Monitor "
    "more receipts to settle it."
)
MANY_LOOKS = (
    "batches are tested again each time that you look, so an alarm takes more evidence than in one "
    "file. Further batches will settle it."
)
REVIEW_HEADINGS = ("source", "receipts", "reviews per 100", "in validation")
Receipts = Mapping[str | None, int]  # each source's count, and under None that of all


@dataclass(frozen=True)
class AlarmText:
    """`source` is None for an alarm on the whole. Over time, `began` and `caught` name batches."""

    kind: str
    source: str | None
    began: str | None
    caught: str | None
    message: str
    next_step: str

    def __str__(self) -> str:
        if self.began is None or self.caught is None:
            return f"{self.message} {self.next_step}"
        detected = "in that batch" if self.caught == self.began else f"in {shown(self.caught)}"
        started = f"It started around {shown(self.began)}, and was detected {detected}."
        return f"{self.message} {started} {self.next_step}"


def _against(watch: Watch, unit: str = "%") -> str:
    limits = [] if watch.limit is None else [f"a budget of {100 * watch.limit:g}{unit}"]
    if (usual := watch.usual) is not None:
        limits += [f"{100 * (1 - usual if watch.falling else usual):.1f}{unit} in validation"]
    return f"against {' and '.join(limits)}"


def _cause(alarm: Alarm, policy: Policy) -> str:
    watch, rate = alarm.watch, 1 - alarm.rate if alarm.watch.falling else alarm.rate
    where = "" if watch.source is None else f" from the source '{shown(watch.source)}'"
    if watch.kind == "reviews":
        return f"Receipts{where} cause {100 * rate:.1f} reviews per 100, {_against(watch, '')}."
    if watch.kind == "risk":
        answered = "" if watch.predicted is None else f" answered '{shown(watch.predicted)}'"
        return (
            f"Of the {alarm.rows:,} accepted {policy.unit}s{answered}{where} that were checked, "
            f"{alarm.events:,} ({rate:.1%}) are wrong, {_against(watch)}."
        )
    if watch.kind == "rejects":
        return f"{rate:.1%} of the records are rejected."
    if watch.kind == "new_source":
        first, *others = watch.blamed
        names = f"the source '{shown(first)}'" + f" and {len(others):,} more" * bool(others)
        return f"{rate:.1%} of the records come from {names}, which the study has not seen."
    return f"{shown(watch.event)} for {rate:.1%} of the images{where}, {_against(watch)}."


def _hold(source: str, policy: Policy, share: float) -> str:
    steps = setting("policy.review_sources", [*policy.screening.sources.reviewed, source])
    if policy.budget.reviews_per_100 is not None:
        steps += f", and raise `reviews_per_100` to cover its {share:.0%} of the receipts"
    return f"put {steps}. Then run `dvc repro` and `demur promote --allow-unclear`"


def _next_step(alarm: Alarm, alarms: Sequence[Alarm], policy: Policy, receipts: Receipts) -> str:
    watch = alarm.watch
    if watch.kind == "rejects":
        return "See the reasons that `demur decide` gives, and mend what sends these records."
    if watch.kind == "new_source":
        return f"To bring it into the study, {RERUN}."
    # A changed mix of receipts shows in every source, and harms none by itself.
    harmful = [a for a in alarms if a.watch.source and a.watch.kind in ("risk", "reviews")]
    if watch.source and alarm in harmful:
        hold = _hold(watch.source, policy, receipts[watch.source] / receipts[None])
        return f"Check that device. Meanwhile hold the source: {hold}."
    if watch.source:
        return "If the other sources do not show this too, check that device."
    if harmful:
        return f"Deal with the source's alarm first. If this one stays, {RERUN}."
    if alarm.rise and alarm.rise.began:
        return f"The receipts have changed, so {RERUN}."
    return (
        f"{'It has been so from the first batch. ' if alarm.rise else ''}If this version is new, "
        f"roll back with `demur promote --rollback`. Otherwise {RERUN}."
    )


def _alarm_texts(
    alarms: Sequence[Alarm], policy: Policy, receipts: Receipts, batches: Sequence[str] = ()
) -> Iterator[AlarmText]:
    for alarm in alarms:
        watch, rise, step = alarm.watch, alarm.rise, _next_step(alarm, alarms, policy, receipts)
        began, caught = (batches[rise.began], batches[rise.caught]) if rise else (None, None)
        message, named = _cause(alarm, policy), [name for name in watch.blamed if name in receipts]
        for source in named:
            own = f" '{shown(source)}' sent {text.counted(receipts[source], 'receipt')}."
            said = message + own if len(watch.blamed) > 1 else message
            yield AlarmText(watch.kind, source, began, caught, said, step)
        if not named:
            yield AlarmText(watch.kind, watch.source, began, caught, message, step)


def _near_alarm(seen: Alarm, policy: Policy, why: str) -> str:
    """For a figure that reads as over its limit. `why` says why its test asks for more."""
    watch, limit = seen.watch, seen.watch.limit or 0
    most = f"the {100 * limit:g}% that is tolerated" if watch.tolerated else "the budget"
    start = f"{_cause(seen, policy)} That is over {most}"
    if watch.baseline:
        return f"{start}, but a source raises an alarm only once it is clearly worse than before."
    if not seen.interval:
        return f"{start}, but raises no alarm so far: {why}"
    scale, style = (100, COUNT) if watch.kind == "reviews" else (1, PERCENT)
    span = f"its 95% interval ({text.interval(seen.interval.times(scale), style)})"
    if seen.interval.low <= limit:
        return f"{start}, but chance can explain it: the budget lies within {span}."
    return f"{start}, and so is all of {span}. It is likely real, but raises no alarm so far: {why}"


def alarms_of(found: Trends) -> list[AlarmText]:
    receipts = {each.source: sum(each.receipts) for each in (found.overall, *found.by_source)}
    return [*_alarm_texts(found.alarms, found.policy, receipts, found.history.batches)]


def near_alarms_of(found: Trends) -> list[str]:
    policy, latest = found.policy, shown(found.history.batches[-1])
    return [_near_alarm(each, policy, MANY_LOOKS) for each in found.near_alarms] + [
        f"{_cause(each, policy)} That is in {latest}, which as a file would raise an alarm. Here "
        f"it raises none so far: {MANY_LOOKS}"
        for each in found.latest_alone
    ]


def held_to(policy: Policy) -> str:
    """The budget, and what stands in for a part of it that the policy does not promise."""
    said = f"The budget is {text.budget_text(policy.budget)}."
    if free := [each.figure for each in promises(policy) if each.limit is None]:
        why = "" if policy.budget_met else "It was not met in validation. "
        said += f" {why}For {' and '.join(free)}, the limit is what validation showed."
    return said


def account(findings: Sequence[str], table: Grid, policy: Policy, notes: Sequence[str]) -> str:
    """For a terminal."""
    return "\n\n".join(["\n".join(findings), table.as_text(), "\n".join([held_to(policy), *notes])])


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
    return [*_alarm_texts(result.verdict.alarms, result.policy, receipts)]


def _near_alarms(result: Monitoring) -> list[str]:
    return [_near_alarm(each, result.policy, MANY_TESTS) for each in result.verdict.near_alarms]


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
        "notes": _near_alarms(result) + result.notes,
        "unknown_labels": result.unknown_labels,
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
    return account(lines + _near_alarms(result), table, result.policy, notes + result.notes)
