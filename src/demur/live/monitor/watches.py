"""What is watched live, and the alarm that a watch raises. Both monitors test this one list.

A new watch is a function in WATCHES. It gets its part of the chance of a false alarm, and its
wording, from there.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from operator import methodcaller

import numpy as np

from demur.errors import InputError
from demur.policy.promises import promise_on, promises
from demur.policy.wrong import are_wrong
from demur.serving.bundle import Bundle
from demur.statistics.arrays import Array, Bools, Ints, recode
from demur.statistics.categories import Categories
from demur.statistics.intervals import Estimate, Mean, Share
from demur.statistics.profile import Profile, Reference
from demur.statistics.sequential import Rise, Series

TOLERATED_SHARE = 0.01
# For a reject, `predicted` is -1. `label` is -1 wherever it is no fair measure of risk.
NUMBERS = [(name, np.int32) for name in ("day", "receipt", "source", "predicted", "label")]
IMAGE = np.dtype([*NUMBERS, ("confidence", np.float64), ("accepted", np.bool_)])
# The records of each source with each predicted class.
Census = Counter[tuple[str, int]]


def images_of(**columns: Array | int) -> Array:
    images = np.zeros(np.size(columns["receipt"]), IMAGE)
    for name, values in columns.items():
        images[name] = values
    return images


@dataclass(frozen=True)
class Traffic:
    """Decided `images`, whose field `source` numbers the `sources`, and `day` the `days`."""

    bundle: Bundle
    images: Array
    sources: Sequence[str]
    days: int = 1

    def census(self) -> Census:
        width = self.bundle.contract.width + 1
        cells = self.images["source"].astype(np.intp) * width + self.images["predicted"] + 1
        found = zip(*(each.tolist() for each in np.unique(cells, return_counts=True)), strict=True)
        return Counter({(self.sources[at // width], at % width - 1): count for at, count in found})

    def where(self, rows: Bools | Ints) -> "Traffic":
        return replace(self, images=self.images[rows])

    @cached_property
    def by_source(self) -> dict[str, "Traffic"]:
        groups = Categories(self.images["source"], self.sources).groups()
        return {name: self.where(rows) for name, rows in groups}

    def of_source(self, name: str | None) -> "Traffic":
        return self if name is None else self.by_source.get(name) or self.where(np.arange(0))

    @cached_property
    def valid(self) -> "Traffic":
        """Without the rejects, which are watched apart."""
        return self.where(self.images["predicted"] >= 0)

    @cached_property
    def _receipts(self) -> tuple[Ints, Ints, Ints]:
        """Each image's receipt, and each receipt's size and day."""
        sizes = np.bincount(receipt := recode(self.images["receipt"]))
        day = np.empty(len(sizes), np.intp)
        day[receipt] = self.images["day"]
        return receipt, sizes, day

    def counts(self, flags: Bools) -> Series:
        """Each receipt's flagged images."""
        (receipt, sizes, day), past = self._receipts, self.bundle.baseline
        most = self.bundle.policy.max_images or (past and past.most_images) or 1
        return Series(np.bincount(receipt[flags], minlength=len(day)), sizes, day, self.days, most)

    def _a_row_a_receipt(self, flags: Bools) -> Series:
        found = self.counts(flags)
        series = replace(found, rows=np.ones_like(found.rows), most_rows=1)
        if self.bundle.policy.unit == "image":
            return replace(series, images=found.rows)
        return replace(series, events=np.minimum(found.events, 1))

    def rejects(self) -> Series:
        return self.counts(self.images["predicted"] < 0)

    def from_sources(self, names: Sequence[str]) -> Series:
        return self.counts(np.isin(self.sources, names)[self.images["source"]])

    def below(self, confidence: float) -> Series:
        return self.valid.counts(self.valid.images["confidence"] < confidence)

    def answered(self, predicted: int) -> Series:
        return self.valid.counts(self.valid.images["predicted"] == predicted)

    def reviews(self) -> Series:
        return self.valid._a_row_a_receipt(~self.valid.images["accepted"])

    def risk(self, predicted: int | None = None) -> Series:
        own = predicted is None or self.images["predicted"] == predicted
        checked = self.where(self.images["accepted"] & (self.images["label"] >= 0) & own)
        wrong = are_wrong(checked.images["predicted"], checked.images["label"])
        by_image = self.bundle.policy.unit == "image"
        return checked.counts(wrong) if by_image else checked._a_row_a_receipt(wrong)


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
        return series.opposite if self.falling else series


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


def usual_reviews(bundle: Bundle, source: str | None) -> float | None:
    """Per 100 receipts, in validation."""
    return 100 * known.reviews.estimate().value if (known := profile_of(bundle, source)) else None


def new_sources(bundle: Bundle, census: Census) -> list[str]:
    seen = bundle.calibrator.sources
    return sorted({name for name, _ in census if name and seen and name not in seen})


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


def is_over_limit(seen: Alarm) -> bool:
    """Whether it reads as over its limit, alarm or not. Of many sources, some always would."""
    watch, low = seen.watch, seen.interval.low if seen.interval else 0
    return watch.limit is not None and (seen.rate if watch.source is None else low) > watch.limit
