"""Alarms in plain words, for both monitors."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

from demur.errors import listing
from demur.live.monitor.blame import Receipts, to_blame
from demur.live.monitor.history import History
from demur.live.monitor.over_time import Trends
from demur.live.monitor.traffic import WHOLE, Lacking, Part
from demur.live.monitor.watches import Alarm, Watch
from demur.policy.policy import Policy
from demur.policy.promises import promises
from demur.reporting import text
from demur.reporting.grid import Grid
from demur.reporting.settings import setting
from demur.reporting.text import COUNT, PERCENT, Words, shown
from demur.serving.bundle import Bundle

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
REVIEW_HEADINGS = ("receipts", "reviews per 100", "in validation")


@dataclass(frozen=True)
class AlarmText:
    """`source` and `field` are None for all. Over time, `began` and `caught` name batches."""

    kind: str
    source: str | None
    began: str | None
    caught: str | None
    message: str
    next_step: str
    field: str | None

    def as_data(self, bundle: Bundle) -> dict[str, Any]:
        return {k: v for k, v in asdict(self).items() if k != "field" or bundle.contract.has_fields}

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


def _field(watch: Watch, bundle: Bundle) -> str | None:
    return watch.predicted if bundle.contract.has_fields else None


def _cause(alarm: Alarm, bundle: Bundle) -> str:
    watch, rate = alarm.watch, 1 - alarm.rate if alarm.watch.falling else alarm.rate
    where = "" if watch.source is None else f" from the source '{shown(watch.source)}'"
    words, field = Words.of(bundle.contract), _field(watch, bundle)
    rows = f"values of the field '{shown(field)}'" if field else f"{words.row}s{where}"
    if watch.kind == "reviews":
        who = f"The field '{shown(field)}' causes" if field else f"Receipts{where} cause"
        return f"{who} {100 * rate:.1f} reviews per 100, {_against(watch, '')}."
    if watch.kind == "risk":
        answered = "" if watch.predicted is None else f" answered '{shown(watch.predicted)}'"
        units = rows if field else f"{words.unit(bundle.policy.unit)}s{answered}{where}"
        if field and bundle.policy.unit == "receipt":
            units = f"receipts whose field '{shown(field)}' was checked, "
            return (
                f"Of the {alarm.rows:,} accepted {units}{alarm.events:,} ({rate:.1%}) have it "
                f"wrong, {_against(watch)}."
            )
        return (
            f"Of the {alarm.rows:,} accepted {units} that were checked, "
            f"{alarm.events:,} ({rate:.1%}) are wrong, {_against(watch)}."
        )
    if watch.kind == "rejects":
        return f"{rate:.1%} of the records are rejected."
    if watch.kind == "new_source":
        first, *others = watch.blamed
        names = f"the source '{shown(first)}'" + f" and {len(others):,} more" * bool(others)
        return f"{rate:.1%} of the records come from {names}, which the study has not seen."
    return f"{shown(watch.event)} {rate:.1%} of the {rows}, {_against(watch)}."


def _hold(source: str, policy: Policy, share: float) -> str:
    steps = setting("policy.review_sources", [*policy.screening.sources.reviewed, source])
    if policy.budget.reviews_per_100 is not None:
        steps += f", and raise `reviews_per_100` to cover its {share:.0%} of the receipts"
    return f"put {steps}. Then run `dvc repro` and `demur promote --allow-unclear`"


def _next_step(alarm: Alarm, harmful: Sequence[Alarm], policy: Policy, receipts: Receipts) -> str:
    watch = alarm.watch
    if watch.kind == "rejects":
        return "See the reasons that `demur decide` gives, and mend what sends these records."
    if watch.kind == "new_source":
        return f"To bring it into the study, {RERUN}."
    if watch.source and alarm in harmful:
        hold = _hold(watch.source, policy, receipts[watch.source] / receipts[None])
        return f"Check that device. Meanwhile hold the source: {hold}."
    if alarm in harmful:
        return f"See whether the receipts or the model give that field in a new way. Then {RERUN}."
    if watch.source and all(each.watch.source for each in harmful):
        return "If the other sources do not show this too, check that device."
    if harmful:
        which = "source" if harmful[0].watch.source else "field"
        return f"Deal with the {which}'s alarm first. If this one stays, {RERUN}."
    if alarm.rise and alarm.rise.began:
        return f"The receipts have changed, so {RERUN}."
    return (
        f"{'It has been so from the first batch. ' if alarm.rise else ''}If this version is new, "
        f"roll back with `demur promote --rollback`. Otherwise {RERUN}."
    )


def _unrechecked(alarm: Alarm, history: History | None, since: int = 0) -> str:
    if not history or alarm.watch.kind != "risk":
        return ""
    days = history.unrechecked(*alarm.watch.part)
    count = sum(days[alarm.rise.began if alarm.rise else since :])
    return f" Nobody has rechecked {count:,} of the wrong ones." * bool(count)


def alarm_texts(
    alarms: Sequence[Alarm], bundle: Bundle, receipts: Receipts, history: History | None = None
) -> Iterator[AlarmText]:
    harmful = to_blame(alarms, bundle, receipts)
    for alarm in alarms:
        watch, rise, field = alarm.watch, alarm.rise, _field(alarm.watch, bundle)
        step = _next_step(alarm, harmful, bundle.policy, receipts)
        began = caught = None
        if rise and history:
            began, caught = history.batches[rise.began], history.batches[rise.caught]
        doubt = _unrechecked(alarm, history)
        step = RECHECK_FIRST * bool(doubt) + step
        message = _cause(alarm, bundle) + doubt
        named = [name for name in watch.blamed if name in receipts]
        for source in named:
            own = f" '{shown(source)}' sent {text.counted(receipts[source], 'receipt')}."
            said = message + own if len(watch.blamed) > 1 else message
            yield AlarmText(watch.kind, source, began, caught, said, step, field)
        if not named:
            yield AlarmText(watch.kind, watch.source, began, caught, message, step, field)


def near_alarm(seen: Alarm, bundle: Bundle, why: str) -> str:
    """For a figure that reads as over its limit. `why` says why its test asks for more."""
    watch, limit = seen.watch, seen.watch.limit or 0
    most = f"the {100 * limit:g}% that is tolerated" if watch.tolerated else "the budget"
    start = f"{_cause(seen, bundle)} That is over {most}"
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
    return [*alarm_texts(found.alarms, found.history.bundle, _receipts(found), found.history)]


def _headline(alarm: Alarm, source: str | None, field: str | None) -> str:
    if alarm.watch.kind == "rejects":
        return "Too many records are rejected."
    if names := alarm.watch.blamed:
        which = "new sources" if names[1:] else "a new source"
        return f"Receipts come from {which}: {listing(map(shown, names), 3)}."
    where = f" from the source '{shown(source)}'" if source else ""
    where = f" for the field '{shown(field)}'" if field else where
    if alarm.watch.kind == "risk":
        return f"Too many accepted answers{where} are wrong."
    if field:
        change = "causes too many reviews" if alarm.watch.kind == "reviews" else "has changed"
        return f"The field '{shown(field)}' {change}."
    if alarm.watch.kind == "reviews":
        return f"Receipts{where} cause too many reviews."
    return f"Receipts{where} have changed."


def _follows(alarm: Alarm, cause: Alarm) -> bool:
    """A bad device or field also moves the figures that include it, though not long before."""
    includes = (alarm.watch.source if cause.watch.source else alarm.watch.predicted) is None
    return bool(includes and alarm.rise and cause.rise and alarm.rise.caught >= cause.rise.began)


def _by_cause(found: Trends, harmful: Sequence[Alarm]) -> list[list[Alarm]]:
    causes: dict[tuple[str, Part], list[Alarm]] = {}
    for alarm in found.alarms:
        watch = alarm.watch
        parts = [each.watch.part for each in harmful if each.watch.part == watch.part]
        parts += [each.watch.part for each in harmful if _follows(alarm, each)]
        cause = (watch.kind, WHOLE) if watch.tolerated else ("traffic", [*parts, WHOLE][0])
        causes.setdefault(cause, []).append(alarm)

    def order(alarm: Alarm, cause: Part) -> tuple[bool, bool]:
        """Each is led by its gravest alarm: of the part to blame, or else of the whole."""
        own = alarm.watch.source, _field(alarm.watch, found.history.bundle)
        return alarm not in harmful, own != cause

    return [sorted(own, key=partial(order, cause=cause)) for (_, cause), own in causes.items()]


def incidents_of(found: Trends) -> list[Incident]:
    incidents, receipts, bundle = [], _receipts(found), found.history.bundle
    for alarms in _by_cause(found, to_blame(found.alarms, bundle, receipts)):
        texts = [*alarm_texts(alarms, bundle, receipts, found.history)]
        alone = len({alarm.watch.source for alarm in alarms} - {None}) == 1
        signs = [f"Since {shown(each.began or '')}: {each.message}" for each in texts]
        what = _headline(alarms[0], alarms[0].watch.source if alone else None, texts[0].field)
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
    bundle, history = found.history.bundle, found.history
    lines = [
        near_alarm(a, bundle, MANY_LOOKS) + _unrechecked(a, history) for a in found.near_alarms
    ]
    if signs := [_cause(a, bundle) + _unrechecked(a, history, -1) for a in found.latest_alone]:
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


def for_terminal(
    findings: Sequence[str], tables: Sequence[Grid], policy: Policy, notes: Sequence[str]
) -> str:
    filled = (table.as_text() for table in tables if table.rows)
    return "\n\n".join(["\n".join(findings), *filled, "\n".join([held_to(policy), *notes])])
