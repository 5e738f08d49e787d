"""An alarm over time in plain words: its cause, about when it began, and the next step."""

from dataclasses import dataclass

from demur.live.monitor.over_time import Trends
from demur.live.monitor.watches import Alarm
from demur.reporting.advice import setting
from demur.reporting.text import shown

RERUN = "collect the answers, run `dvc repro` and compare the result with the champion"


@dataclass(frozen=True)
class AlarmText:
    """`began` and `caught` name batches. `source` is None for an alarm on the whole."""

    kind: str
    source: str | None
    began: str
    caught: str
    message: str
    next_step: str

    def __str__(self) -> str:
        return (
            f"{self.message} It began at about {shown(self.began)}, and was clear by "
            f"{shown(self.caught)}. {self.next_step}"
        )


def _cause(alarm: Alarm, unit: str) -> str:
    watch, rise = alarm.watch, alarm.rise
    rate, usual = rise.events / rise.rows, watch.usual
    where = "" if watch.source is None else f" from the source '{shown(watch.source)}'"
    if watch.kind == "reviews":
        against = (
            f"a budget of {100 * (watch.limit or 0):g}"
            if usual is None
            else f"{100 * usual:.1f} in validation"
        )
        return f"Receipts{where} cause {100 * rate:.1f} reviews per 100, against {against}."
    if watch.kind == "risk":
        answered = "" if watch.about is None else f" answered '{shown(str(watch.about))}'"
        limits = [f"a budget of {100 * watch.limit:g}%"] if watch.limit is not None else []
        limits += [f"{usual:.1%} in validation"] if usual is not None else []
        return (
            f"Of the {rise.rows:,} accepted {unit}s{answered}{where} that were checked, "
            f"{rise.events:,} ({rate:.1%}) are wrong, against {' and '.join(limits)}."
        )
    if watch.kind == "rejects":
        return f"{rate:.1%} of the records are rejected."
    if watch.kind == "new_source":
        return f"{rate:.1%} of the records come{where}, which the study has not seen."
    now, then = (1 - rate, 1 - (usual or 0)) if watch.falling else (rate, usual or 0)
    what = (
        f"Confidence is below {watch.about:.4f}"
        if watch.kind == "confidence"
        else f"The answer is '{shown(str(watch.about))}'"
    )
    return f"{what} for {now:.1%} of the images, against {then:.1%} in validation."


def _hold(source: str, found: Trends) -> str:
    bundle, (own,) = found.bundle, (each for each in found.by_source if each.source == source)
    steps = setting("policy.review_sources", [*bundle.policy.screening.sources.reviewed, source])
    if bundle.policy.budget.reviews_per_100 is not None:
        share = sum(own.receipts) / sum(found.overall.receipts)
        steps += f", and raise `reviews_per_100` to cover its {share:.0%} of the receipts"
    return f"put {steps}. Then run `dvc repro` and `demur promote --allow-unclear`"


def _next_step(alarm: Alarm, found: Trends) -> str:
    watch = alarm.watch
    if watch.kind == "rejects":
        return "See the reasons in the queue, and mend what sends these records."
    if watch.kind == "new_source":
        return f"To bring it into the study, {RERUN}."
    if watch.source:
        return f"Check that device. Meanwhile hold the source: {_hold(watch.source, found)}."
    if any(other.watch.source and other.watch.kind != "new_source" for other in found.alarms):
        return f"Deal with the source's alarm first. If this one stays, {RERUN}."
    if alarm.rise.began == 0:
        return (
            "It has been so from the first batch. If this version is new, roll back with "
            f"`demur promote --rollback`. Otherwise {RERUN}."
        )
    return f"The receipts have changed, so {RERUN}."


def alarm_texts(found: Trends) -> list[AlarmText]:
    return [
        AlarmText(
            kind=alarm.watch.kind,
            source=alarm.watch.source,
            began=found.batches[alarm.rise.began],
            caught=found.batches[alarm.rise.caught],
            message=_cause(alarm, found.bundle.policy.unit),
            next_step=_next_step(alarm, found),
        )
        for alarm in found.alarms
    ]
