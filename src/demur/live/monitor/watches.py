"""What is watched live, and the alarm that a watch raises. Both monitors test this one list.

A new watch is a function in WATCHES. It gets its part of the chance of a false alarm, and its
wording, from there.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from operator import methodcaller

from demur.calibration.calibrator import ConfidenceCalibrator
from demur.errors import InputError
from demur.live.monitor.traffic import WHOLE, Census, Part, Traffic
from demur.policy.promises import promise_on, promises
from demur.serving.bundle import Bundle
from demur.statistics.intervals import Estimate, Mean, Share
from demur.statistics.profile import Profile, Reference
from demur.statistics.sequential import Rise, Series

TOLERATED_SHARE, RAREST = 0.01, 0.001


@dataclass(frozen=True)
class Watch:
    """A rate that should stay within `limit`, or within its `baseline`, or the higher of the two.

    `event` says what is counted, where `kind` does not. With `falling`, it must not get rarer
    either, and the series counts the opposite. A limit that is only `tolerated` is no promise. An
    alarm is raised for each of the `blamed` sources, if there are any.
    """

    kind: str
    count: Callable[[Traffic], Series]
    limit: float | None = None
    baseline: Share | Mean | None = None
    source: str | None = None
    predicted: str | None = None
    event: str = ""
    falling: bool = False
    tolerated: bool = False
    blamed: Sequence[str] = ()

    @property
    def usual(self) -> float | None:
        return self.baseline.estimate().value if self.baseline and self.baseline.total else None

    @property
    def part(self) -> Part:
        return self.source, self.predicted

    @property
    def is_of_a_slice(self) -> bool:
        """Of a source or a field, of which the policy promises nothing."""
        return self.source is not None or (self.predicted is not None and self.limit is None)

    def series(self, traffic: Traffic) -> Series:
        series = traffic.of(*self.part).counted(self.count)
        return replace(series, events=series.rows - series.events) if self.falling else series


@dataclass(frozen=True, eq=False)
class Alarm:
    """`events` among `rows` are what the watch saw: over time, since its `rise` began."""

    watch: Watch
    events: int
    rows: int
    rise: Rise | None = None
    interval: Estimate | None = None

    @property
    def rate(self) -> float:
        return self.events / self.rows

    @property
    def subject(self) -> tuple[str, str | None, str | None]:
        return self.watch.kind, self.watch.source, self.watch.predicted

    def surprise(self, usual: float | None) -> float:
        """The log of how much likelier the events are at their own rate than at the `usual` one."""
        expected = max(usual or 0, RAREST) * self.rows
        return self.events * math.log(self.events / expected) - self.events + expected

    @property
    def is_over_limit(self) -> bool:
        """Whether it reads as over its limit, alarm or not. Of many sources, some always would."""
        limit, low = self.watch.limit, self.interval.low if self.interval else 0
        return limit is not None and (self.rate if self.watch.source is None else low) > limit


@dataclass(frozen=True)
class Scope:
    """All the traffic, or one source's or field's. `own` is its profile in validation, if any."""

    bundle: Bundle
    past: Reference
    part: Part
    own: Profile | None
    events: dict[float, str | None]  # the words for each of the baseline's edges
    classes: list[int]
    new_sources: list[str]
    tolerated: float


def _both_ways(watch: Watch, baseline: Share) -> Iterator[Watch]:
    yield replace(watch, baseline=baseline)
    yield replace(watch, baseline=baseline.opposite, falling=True)


def _reviews(scope: Scope) -> Iterator[Watch]:
    """A poor device is always above the overall capacity, so a source is held to its own past.

    Where whole receipts are reviewed, no field has reviews of its own.
    """
    policy, (_, field) = scope.bundle.policy, scope.part
    limit = promise_on(policy, "reviews").rate if scope.part == WHOLE else None
    if scope.own and (field is None or policy.unit == "image"):
        yield Watch("reviews", Traffic.reviews, limit, scope.own.reviews if limit is None else None)


def _below(bundle: Bundle, edge: float) -> str | None:
    """On the model's own scale, if one map leads back to it. None if nothing can be below."""
    calibrator = bundle.calibrator
    if not isinstance(calibrator, ConfidenceCalibrator):
        return f"Confidence is below {edge:.4f} for"
    if calibrator.needs_source:
        return f"The chance of being right is below {edge:.6f} for"
    own = calibrator.map.lowest_reaching(edge)
    return f"The model's confidence is below {own:.12g} for" if own else None


def _confidence(scope: Scope) -> Iterator[Watch]:
    for edge, share in zip(scope.past.edges, scope.own.below if scope.own else (), strict=False):
        if event := scope.events[edge]:
            watch = Watch("confidence", methodcaller("below", edge), event=event)
            yield from _both_ways(watch, share)


def _classes(scope: Scope) -> Iterator[Watch]:
    contract = scope.bundle.contract
    said = "The field '{}' makes up" if contract.has_fields else "The answer is '{}' for"
    if scope.own:
        for index in scope.classes:
            event = said.format(contract.classes[index])
            watch = Watch("classes", methodcaller("answered", index), event=event)
            yield from _both_ways(watch, scope.own.predicted_share(index))


def _risk(scope: Scope) -> Iterator[Watch]:
    """A device that was always poor is held to its own past, and a new one to the whole's.

    Fields differ far more than devices, so the whole's budget says nothing of one.
    """
    policy, (_, field) = scope.bundle.policy, scope.part
    limit = promise_on(policy, "risk").rate if field is None else None
    baseline = scope.past.overall.risk if limit is None else None
    if scope.part != WHOLE and scope.own and scope.own.risk.total:
        baseline = scope.own.risk
    if field is None or all(each.predicted != field for each in promises(policy)):
        yield Watch("risk", Traffic.risk, limit, baseline)


def _class_risks(scope: Scope) -> Iterator[Watch]:
    for promise in promises(scope.bundle.policy) if scope.part == WHOLE else ():
        if promise.predicted is not None:
            yield Watch("risk", Traffic.risk, promise.rate, predicted=promise.predicted)


def _new_sources(scope: Scope) -> Iterator[Watch]:
    """Together, since a new kind of device can come under many names."""
    if scope.part == WHOLE and scope.new_sources:
        count = methodcaller("from_sources", scope.new_sources)
        yield Watch("new_source", count, scope.tolerated, tolerated=True, blamed=scope.new_sources)


def _rejects(scope: Scope) -> Iterator[Watch]:
    if scope.part == WHOLE:
        yield Watch("rejects", Traffic.rejects, scope.tolerated, tolerated=True)


WATCHES = (_reviews, _confidence, _classes, _risk, _class_risks, _new_sources, _rejects)


def baseline_of(bundle: Bundle) -> Reference:
    if bundle.baseline is None:
        raise InputError("This bundle has no baseline to monitor against. Use one from a full run.")
    return bundle.baseline


def profile_of(bundle: Bundle, source: str | None, field: str | None = None) -> Profile | None:
    past = baseline_of(bundle)
    if field is not None:
        return past.by_field.get(field)
    return past.overall if source is None else past.by_source.get(source)


def usual_for(bundle: Bundle, source: str | None, field: str | None = None) -> Profile:
    """A source or a field that validation lacked is set beside the whole."""
    return profile_of(bundle, source, field) or baseline_of(bundle).overall


def new_sources(bundle: Bundle, census: Census) -> list[str]:
    """The calibrator knows nothing of a source whose receipts in the study are all unlabelled."""
    calibrated = bundle.calibrator.sources
    seen = {"", *calibrated, *baseline_of(bundle).by_source}
    return sorted({name for name, _ in census} - seen) if calibrated else []


def watches(
    bundle: Bundle,
    census: Census,
    sources: Iterable[str],
    tolerated: float,
    most_classes: int | None = None,
) -> list[Watch]:
    """Of all the traffic, of these `sources` and of each field.

    The commonest classes or fields, now or then, are kept.
    """
    answers: dict[str | None, Counter[int]] = defaultdict(Counter)
    for (name, predicted), records in census.items():
        for part in (None, name) if predicted >= 0 else ():
            answers[part][predicted] += records
    past, contract, parts = baseline_of(bundle), bundle.contract, dict[Part, list[int]]()
    for source in (None, *sources):
        own, now = profile_of(bundle, source), answers[source]
        scale = now.total() / own.images if own else 0
        then = Counter({k: scale * share.hits for k, share in own.predicted.items()} if own else {})
        parts[source, None] = [index for index, _ in (now | then).most_common(most_classes)]
    if contract.has_fields and contract.width > 1:
        parts |= {(None, contract.classes[index]): [] for index in parts[WHOLE]}
    found, new = [], new_sources(bundle, census)
    events = {edge: _below(bundle, edge) for edge in past.edges}
    for (source, field), classes in parts.items():
        own = profile_of(bundle, source, field)
        scope = Scope(bundle, past, (source, field), own, events, classes, new, tolerated)
        for watch in (watch for entry in WATCHES for watch in entry(scope)):
            found.append(replace(watch, source=source, predicted=field or watch.predicted))
    return found


def one_of_each(alarms: Iterable[Alarm], but: Iterable[Alarm] = ()) -> list[Alarm]:
    """A shift shows at several confidences and in several classes. The first alarm for it stays."""
    kept: dict[object, Alarm] = {}
    for alarm in alarms:
        kept.setdefault(alarm.subject, alarm)
    told = {alarm.subject for alarm in but}
    return [alarm for subject, alarm in kept.items() if subject not in told]
