"""What is watched live, and the alarm that a watch raises. Both monitors test this one list.

A new watch is a function in WATCHES. It gets its part of the chance of a false alarm, and its
wording, from there.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from operator import methodcaller

from demur.errors import InputError
from demur.live.monitor.traffic import Census, Traffic
from demur.policy.promises import promise_on, promises
from demur.serving.bundle import Bundle
from demur.statistics.intervals import Estimate, Mean, Share
from demur.statistics.profile import Profile, Reference
from demur.statistics.sequential import Rise, Series

TOLERATED_SHARE = 0.01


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

    def series(self, traffic: Traffic) -> Series:
        series = self.count(traffic.of_source(self.source))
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

    @property
    def is_over_limit(self) -> bool:
        """Whether it reads as over its limit, alarm or not. Of many sources, some always would."""
        limit, low = self.watch.limit, self.interval.low if self.interval else 0
        return limit is not None and (self.rate if self.watch.source is None else low) > limit


@dataclass(frozen=True)
class Scope:
    """All the traffic, or one source's. `own` is its profile in validation, if it has one."""

    bundle: Bundle
    past: Reference
    source: str | None
    own: Profile | None
    classes: list[int]
    new_sources: list[str]
    tolerated: float


def _both_ways(watch: Watch, baseline: Share) -> Iterator[Watch]:
    yield replace(watch, baseline=baseline)
    yield replace(watch, baseline=baseline.opposite, falling=True)


def _reviews(scope: Scope) -> Iterator[Watch]:
    """A poor device is always above the overall capacity, so a source is held to its own past."""
    limit = promise_on(scope.bundle.policy, "reviews").rate if scope.source is None else None
    if scope.own:
        yield Watch("reviews", Traffic.reviews, limit, scope.own.reviews if limit is None else None)


def _confidence(scope: Scope) -> Iterator[Watch]:
    for edge, share in zip(scope.past.edges, scope.own.below if scope.own else (), strict=False):
        event = f"Confidence is below {edge:.4f}"
        yield from _both_ways(Watch("confidence", methodcaller("below", edge), event=event), share)


def _classes(scope: Scope) -> Iterator[Watch]:
    if scope.own:
        for index in scope.classes:
            event = f"The answer is '{scope.bundle.contract.classes[index]}'"
            watch = Watch("classes", methodcaller("answered", index), event=event)
            yield from _both_ways(watch, scope.own.predicted_share(index))


def _risk(scope: Scope) -> Iterator[Watch]:
    """A device that was always poor is held to its own past, and a new one to the whole's."""
    limit = promise_on(scope.bundle.policy, "risk").rate
    baseline = scope.past.overall.risk if limit is None else None
    if scope.source is not None and scope.own and scope.own.risk.total:
        baseline = scope.own.risk
    yield Watch("risk", Traffic.risk, limit, baseline)


def _class_risks(scope: Scope) -> Iterator[Watch]:
    for promise in promises(scope.bundle.policy) if scope.source is None else ():
        if promise.predicted is not None:
            count = methodcaller("risk", scope.bundle.contract.classes.index(promise.predicted))
            yield Watch("risk", count, promise.rate, predicted=promise.predicted)


def _new_sources(scope: Scope) -> Iterator[Watch]:
    """Together, since a new kind of device can come under many names."""
    if scope.source is None and scope.new_sources:
        count = methodcaller("from_sources", scope.new_sources)
        yield Watch("new_source", count, scope.tolerated, tolerated=True, blamed=scope.new_sources)


def _rejects(scope: Scope) -> Iterator[Watch]:
    if scope.source is None:
        yield Watch("rejects", Traffic.rejects, scope.tolerated, tolerated=True)


WATCHES = (_reviews, _confidence, _classes, _risk, _class_risks, _new_sources, _rejects)


def baseline_of(bundle: Bundle) -> Reference:
    if bundle.baseline is None:
        raise InputError("This bundle has no baseline to monitor against. Use one from a full run.")
    return bundle.baseline


def profile_of(bundle: Bundle, source: str | None) -> Profile | None:
    past = baseline_of(bundle)
    return past.overall if source is None else past.by_source.get(source)


def usual_for(bundle: Bundle, source: str | None) -> Profile:
    """A source that validation lacked is set beside the whole."""
    return profile_of(bundle, source) or baseline_of(bundle).overall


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
    """Of all the traffic, and of these `sources`. The commonest classes, now or then, are kept."""
    answers: dict[str | None, Counter[int]] = defaultdict(Counter)
    for (name, predicted), records in census.items():
        for part in (None, name) if predicted >= 0 else ():
            answers[part][predicted] += records
    found, new = [], new_sources(bundle, census)
    for source in (None, *sources):
        own, now = profile_of(bundle, source), answers[source]
        scale = now.total() / own.images if own else 0
        then = Counter({k: scale * share.hits for k, share in own.predicted.items()} if own else {})
        classes = [index for index, _ in (now | then).most_common(most_classes)]
        scope = Scope(bundle, baseline_of(bundle), source, own, classes, new, tolerated)
        found += [replace(watch, source=source) for entry in WATCHES for watch in entry(scope)]
    return found


def one_of_each(alarms: Iterable[Alarm], but: Iterable[Alarm] = ()) -> list[Alarm]:
    """A shift shows at several confidences and in several classes. The first alarm for it stays."""
    kept: dict[object, Alarm] = {}
    for alarm in alarms:
        kept.setdefault(alarm.subject, alarm)
    told = {alarm.subject for alarm in but}
    return [alarm for subject, alarm in kept.items() if subject not in told]
