"""Alarms in plain words, for both monitors."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from demur.errors import listing
from demur.live.monitor.history import History
from demur.live.monitor.over_time import Trends
from demur.live.monitor.traffic import Lacking
from demur.live.monitor.watches import Alarm, Watch
from demur.policy.policy import Policy
from demur.policy.promises import promises
from demur.reporting import text
from demur.reporting.grid import Grid
from demur.reporting.settings import setting
from demur.reporting.text import COUNT, PERCENT, shown

RERUN = "collect the answers, run `dvc repro` and compare the result with the champion"
RECHECK_FIRST = "Reviewers err too, so have recheck.csv answered in these batches, and collect it. "
MANY_TESTS = (
    "many figures are tested at once, so an alarm takes more evidence than one interval. Monitor "
    "more receipts to settle it."
)
MANY_LOOKS = (
    "batches are tested again each time that you look, so an alarm takes more evidence than in one "
    "file. Further batches will settle it."
)
NEARLY_ALL = 0.9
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

    @property
    def when(self) -> str:
        if self.began is None or self.caught is None:
            return ""
        detected = "in that batch" if self.caught == self.began else f"in {shown(self.caught)}"
        return f"It started around {shown(self.began)}, and was detected {detected}."

    def __str__(self) -> str:
        return " ".join(filter(None, [self.message, self.when, self.next_step]))


@dataclass(frozen=True)
class Incident:
    """The alarms that one cause would explain, as its `signs`."""

    headline: str
    signs: list[str]
    next_step: str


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


def _harmful(alarms: Sequence[Alarm], receipts: Receipts) -> list[Alarm]:
    """The alarms that call for holding a source. What nearly all receipts show is no device's.

    A changed mix of receipts or of confidences harms none by itself.
    """
    harmful = [a for a in alarms if a.watch.source and a.watch.kind in ("risk", "reviews")]
    sizes = [receipts[source] for source in {a.watch.source for a in harmful}]
    return [] if len(sizes) > 1 and sum(sizes) >= NEARLY_ALL * receipts[None] else harmful


def _next_step(alarm: Alarm, alarms: Sequence[Alarm], policy: Policy, receipts: Receipts) -> str:
    watch = alarm.watch
    if watch.kind == "rejects":
        return "See the reasons that `demur decide` gives, and mend what sends these records."
    if watch.kind == "new_source":
        return f"To bring it into the study, {RERUN}."
    harmful = _harmful(alarms, receipts)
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


def _unrechecked(alarm: Alarm, history: History | None, since: int = 0) -> str:
    if not history or alarm.watch.kind != "risk":
        return ""
    days = history.unrechecked(alarm.watch.source, alarm.watch.predicted)
    count = sum(days[alarm.rise.began if alarm.rise else since :])
    return f" Nobody has rechecked {count:,} of the wrong ones." * bool(count)


def alarm_texts(
    alarms: Sequence[Alarm], policy: Policy, receipts: Receipts, history: History | None = None
) -> Iterator[AlarmText]:
    for alarm in alarms:
        watch, rise, step = alarm.watch, alarm.rise, _next_step(alarm, alarms, policy, receipts)
        began = caught = None
        if rise and history:
            began, caught = history.batches[rise.began], history.batches[rise.caught]
        doubt = _unrechecked(alarm, history)
        step = RECHECK_FIRST * bool(doubt) + step
        message, named = (
            _cause(alarm, policy) + doubt,
            [name for name in watch.blamed if name in receipts],
        )
        for source in named:
            own = f" '{shown(source)}' sent {text.counted(receipts[source], 'receipt')}."
            said = message + own if len(watch.blamed) > 1 else message
            yield AlarmText(watch.kind, source, began, caught, said, step)
        if not named:
            yield AlarmText(watch.kind, watch.source, began, caught, message, step)


def near_alarm(seen: Alarm, policy: Policy, why: str) -> str:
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


def _receipts(found: Trends) -> Receipts:
    return {each.source: sum(each.receipts) for each in (found.overall, *found.by_source)}


def alarms_of(found: Trends) -> list[AlarmText]:
    return [*alarm_texts(found.alarms, found.policy, _receipts(found), found.history)]


def _headline(alarm: Alarm, source: str | None) -> str:
    if alarm.watch.kind == "rejects":
        return "Too many records are rejected."
    if names := alarm.watch.blamed:
        which = "new sources" if names[1:] else "a new source"
        return f"Receipts come from {which}: {listing(map(shown, names), 3)}."
    where = f" from the source '{shown(source)}'" if source else ""
    if alarm.watch.kind == "risk":
        return f"Too many accepted answers{where} are wrong."
    if alarm.watch.kind == "reviews":
        return f"Receipts{where} cause too many reviews."
    return f"Receipts{where} have changed."


def _by_cause(found: Trends) -> list[list[Alarm]]:
    """A bad device also moves the overall figures, though not long before its own."""
    harmful = _harmful(found.alarms, _receipts(found))
    causes: dict[tuple[str, str | None], list[Alarm]] = {}
    for alarm in found.alarms:
        watch, rise = alarm.watch, alarm.rise
        devices = [
            each.watch.source
            for each in harmful
            if each.watch.source == watch.source
            or (watch.source is None and rise and each.rise and rise.caught >= each.rise.began)
        ]
        cause = ("device", devices[0]) if devices else ("traffic", None)
        causes.setdefault((watch.kind, None) if watch.tolerated else cause, []).append(alarm)
    # Each is led by its gravest alarm: of the device to blame, or else of the whole.
    return [
        sorted(own, key=lambda a: (a not in harmful, a.watch.source != source))
        for (_, source), own in causes.items()
    ]


def incidents_of(found: Trends) -> list[Incident]:
    incidents, receipts = [], _receipts(found)
    for alarms in _by_cause(found):
        texts = [*alarm_texts(alarms, found.policy, receipts, found.history)]
        alone = len({alarm.watch.source for alarm in alarms} - {None}) == 1
        signs = [f"Since {shown(each.began or '')}: {each.message}" for each in texts]
        what = _headline(alarms[0], alarms[0].watch.source if alone else None)
        incidents.append(Incident(f"{what} {texts[0].when}", signs, texts[0].next_step))
    return incidents


def lacking_note(lacking: Lacking, among: str) -> list[str]:
    if not (count := lacking.classes.total()):
        return []
    names = ", ".join(f"'{shown(name)}' ({n:,})" for name, n in lacking.classes.most_common(8))
    return [
        f"{count:,} of the {lacking.labelled:,} {among} ({count / lacking.labelled:.1%}) are of a "
        f"class that the model lacks: {names}{', ...' * (len(lacking.classes) > 8)}. Every answer "
        "to them counts as wrong. Train a model that has the class, or see `inputs.label_map`."
    ]


def near_alarms_of(found: Trends) -> list[str]:
    policy, history = found.policy, found.history
    lines = [
        near_alarm(a, policy, MANY_LOOKS) + _unrechecked(a, history) for a in found.near_alarms
    ]
    if signs := [_cause(a, policy) + _unrechecked(a, history, -1) for a in found.latest_alone]:
        lines.append(
            f"{' '.join(signs)} {'All that' if signs[1:] else 'That'} is in "
            f"{shown(history.batches[-1])}, which as a file would raise an alarm. Here it raises "
            f"none so far: {MANY_LOOKS}"
        )
    return lines


def held_to(policy: Policy) -> str:
    """The budget, and what stands in for a part of it that the policy does not promise."""
    said = f"The budget is {text.budget_text(policy.budget)}."
    if free := [each.figure for each in promises(policy) if each.limit is None]:
        why = "" if policy.budget_met else "It was not met in validation. "
        said += f" {why}For {' and '.join(free)}, the limit is what validation showed."
    return said


def for_terminal(findings: Sequence[str], table: Grid, policy: Policy, notes: Sequence[str]) -> str:
    """For a terminal."""
    return "\n\n".join(["\n".join(findings), table.as_text(), "\n".join([held_to(policy), *notes])])
