"""Test every watch after each batch. If nothing changes, the chance of any alarm is 5% in 200."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from demur.live.monitor.history import History
from demur.live.monitor.one_batch import check_batch
from demur.live.monitor.traffic import WHOLE, Part, Traffic
from demur.live.monitor.watches import Alarm, Watch, one_of_each, profile_of, usual_for, watches
from demur.policy.policy import Policy
from demur.serving.bundle import Bundle
from demur.statistics.arrays import Floats
from demur.statistics.intervals import Estimate
from demur.statistics.sequential import Detector, share_of

# Each part of the 5%, and with it the chance that validation misjudged a rate taken from it.
LEVELS = {
    "risk": (0.025, 0.01 / 3),
    "risk of a part": (0.008, 0.01 / 3),
    "reviews": (0.003, 0.01 / 30),
    "other": (0.0035, 0.01 * 8 / 30),
    "other of a slice": (0.0005, 0.01 / 30),
}
MOST_SOURCES, MOST_CLASSES = 50, 20
# One batch has too few labels, so each point of the risk's trend pools about this many.
POOLED_LABELS = 200
MOST_IN_A_MIX = 6


@dataclass(frozen=True)
class Trend:
    """Of one source or field, or of all. Each list has an entry a batch, or None for no figure.

    `labelled` and `wrong` count the accepted units of the fair sample. `risk` pools them over the
    latest batches, but never across the batch in which an alarm's cause `began`. `overall_risk`
    pools all. `classes` has the share of the images with each of a few answers.
    """

    part: Part
    receipts: list[int]
    reviews_per_100: list[float | None]
    reject_rate: list[float | None]
    labelled: list[int]
    wrong: list[int]
    risk: list[Estimate | None]
    overall_risk: Estimate | None
    began: int | None
    classes: dict[str, list[float | None]]
    sums: Floats = field(repr=False)  # the `daily_sums` of the records, the reviews and the risk

    @property
    def source(self) -> str | None:
        return self.part[0]

    def since(self, day: int) -> "Trend":
        return _trend(self.part, self.sums[..., day:], None, {})

    @property
    def overall_reviews_per_100(self) -> float | None:
        return _rates(self.sums[1].sum(axis=1, keepdims=True), 100)[0]


@dataclass(frozen=True)
class Trends:
    """`near_alarms` are figures of all batches that read as over their limits, but raise no alarm.

    `latest_alone` are the further alarms that the latest batch would raise as a file.
    """

    policy: Policy
    history: History
    overall: Trend
    by_source: list[Trend]
    by_field: list[Trend]
    alarms: list[Alarm]
    near_alarms: list[Alarm]
    latest_alone: list[Alarm]


def _part(watch: Watch) -> str:
    if watch.kind == "risk":
        return "risk" if watch.part == WHOLE else "risk of a part"
    if watch.kind == "reviews":
        return "other" if watch.is_of_a_slice else "reviews"
    return "other of a slice" if watch.is_of_a_slice else "other"


def levels(listed: Sequence[Watch]) -> list[tuple[float, float]]:
    """The watches of a part share it equally."""
    alike = Counter(parts := [_part(watch) for watch in listed])
    return [(LEVELS[part][0] / alike[part], LEVELS[part][1] / alike[part]) for part in parts]


class Watcher:
    """One watch with its `levels`. A rate from validation is watched from its upper bound."""

    def __init__(self, bundle: Bundle, watch: Watch, level: float, tail: float) -> None:
        self.watch, self._level, known = watch, level, watch.baseline
        bound = 0.0 if known is None else known.upper(tail) if known.total else 1.0
        own = profile_of(bundle, *watch.part) if watch.kind == "reviews" else None
        self.detector = Detector(max(watch.limit or 0, bound), own.reviews if own else None)

    def add(self, traffic: Traffic) -> None:
        self.detector.add(self.watch.series(traffic))

    def alarm(self) -> Alarm | None:
        rise = self.detector.first_rise(self._level)
        return Alarm(self.watch, rise.events, rise.rows, rise) if rise else None


def _rates(sums: Floats, scale: float) -> list[float | None]:
    days = zip(sums[3].tolist(), sums[1].tolist(), strict=True)
    return [scale * events / rows if rows else None for events, rows in days]


def _trend(
    part: Part, sums: Floats, began: int | None, classes: dict[str, list[float | None]]
) -> Trend:
    records, reviews, risk = sums
    labelled, wrong = risk[[1, 3]].astype(int).tolist()
    so_far = np.cumsum(labelled)
    firsts = np.searchsorted(so_far, so_far - POOLED_LABELS, "right")
    firsts[began or 0 :] = np.maximum(firsts[began or 0 :], began or 0)
    return Trend(
        part=part,
        receipts=records[0].astype(int).tolist(),
        reviews_per_100=_rates(reviews, 100),
        reject_rate=_rates(records, 1),
        labelled=labelled,
        wrong=wrong,
        risk=[
            share_of(risk[:, first : day + 1]).estimate() if labelled[day] else None
            for day, first in enumerate(firsts)
        ],
        overall_risk=share_of(risk).estimate() if so_far[-1] else None,
        began=began,
        classes=classes,
        sums=sums,
    )


def _over_limits(watchers: Sequence[Watcher], found: dict[Part, Trend]) -> Iterable[Alarm]:
    for each in watchers:
        watch, (events, rows) = each.watch, each.detector.totals()
        shown = watch.kind == "risk" and watch.part in found
        interval = found[watch.part].overall_risk if shown else None
        if rows and (seen := Alarm(watch, events, rows, interval=interval)).is_over_limit:
            yield seen


def _most_moved(history: History, source: str | None) -> list[int]:
    """The classes whose share of the answers differs most from validation's, in their order."""
    now = np.zeros(history.bundle.contract.width)
    for (name, predicted), records in history.census.items():
        now[predicted] += records * (predicted >= 0 and source in (None, name))
    moved, past = now / max(now.sum(), 1), usual_for(history.bundle, source)
    for index, share in past.predicted.items():
        moved[index] -= share.hits / share.total
    return sorted(np.argsort(-np.abs(moved), kind="stable")[:MOST_IN_A_MIX].tolist())


def _mix(traffic: Traffic, classes: Sequence[int]) -> Floats:
    """A row for each class, with each day's share. It is NaN on a day without answers."""
    day, predicted = traffic.valid.images["day"], traffic.valid.images["predicted"]
    counts = [np.bincount(day[predicted == index], minlength=traffic.days) for index in classes]
    every = np.bincount(day, minlength=traffic.days)
    return np.reshape(counts, (len(classes), traffic.days)) / np.where(every, every, np.nan)


def _began(alarms: Sequence[Alarm], part: Part) -> int | None:
    """By the alarm for risk if there is one, since those come first."""
    return next((a.rise.began for a in alarms if a.rise and part in (WHOLE, a.watch.part)), None)


def trends(history: History, tolerated: float) -> Trends:
    bundle, sizes = history.bundle, Counter[str]()
    for (source, _), records in history.census.items():
        sizes[source] += records
    sources = [name for name, _ in sizes.most_common(MOST_SOURCES)] if any(sizes) else []
    listed = watches(bundle, history.census, sources, tolerated, MOST_CLASSES)
    watchers = [Watcher(bundle, w, *own) for w, own in zip(listed, levels(listed), strict=True)]
    moved: dict[Part, list[int]] = {(s, None): _most_moved(history, s) for s in (None, *sources)}
    if bundle.contract.has_fields:
        fields = {watch.predicted for watch in listed} - {None} or {*bundle.contract.classes}
        moved |= {(None, name): [] for name in bundle.contract.classes if name in fields}
    sums: dict[Part, list[list[Floats]]] = {part: [] for part in moved}
    mixes: dict[Part, list[Floats]] = {part: [] for part in moved}
    for traffic in history.traffic():
        for watcher in watchers:
            watcher.add(traffic)
        for part, classes in moved.items():
            own = traffic.of(*part)
            sums[part].append([s.daily_sums() for s in (own.rejects(), own.reviews(), own.risk())])
            mixes[part].append(_mix(own, classes))
    raised = [*filter(None, (watcher.alarm() for watcher in watchers))]
    if bundle.contract.stated:  # a field that vanishes raises all the others' shares on that day
        raised.sort(key=lambda alarm: -alarm.surprise(alarm.watch.usual))
    alarms = one_of_each(sorted(raised, key=lambda alarm: alarm.rise.caught if alarm.rise else 0))
    alarms.sort(key=lambda a: (a.watch.kind != "risk", not (a.watch.source or a.watch.blamed)))
    found = {}
    for part, classes in moved.items():
        mix = {
            bundle.contract.classes[index]: [None if math.isnan(s) else s for s in shares]
            for index, shares in zip(classes, np.hstack(mixes[part]).tolist(), strict=True)
        }
        found[part] = _trend(part, np.concatenate(sums[part], axis=2), _began(alarms, part), mix)
    alone = one_of_each(check_batch(history.latest, tolerated).alarms, but=alarms)
    near = one_of_each(_over_limits(watchers, found), but=alarms + alone)
    overall, slices = found.pop(WHOLE), [each for each in found.values() if any(each.receipts)]
    by_source = [each for each in slices if each.source is not None]
    by_field = [each for each in slices if each.source is None]
    return Trends(bundle.policy, history, overall, by_source, by_field, alarms, near, alone)
