"""Alarms over a run of batches. If nothing changes, the chance of any is 5% in 200 batches."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from demur.errors import InputError
from demur.live.monitor.traffic import Traffic
from demur.serving.bundle import Bundle
from demur.statistics.arrays import sum_by
from demur.statistics.intervals import Mean, Share
from demur.statistics.profile import Reference
from demur.statistics.sequential import Rise, Series, first_rise

Kind = Literal["risk", "reviews", "confidence", "classes", "new_source", "rejects"]
# The 5% is spent on the overall risk, on the sources' and classes' risks, on all other signs, and
# on the chance that validation misjudged a rate that is taken from it.
RISK_LEVEL, PARTS_LEVEL, SIGNS_LEVEL, BASELINE_LEVEL = 0.025, 0.008, 0.007, 0.01
MOST_SOURCES, MOST_CLASSES = 50, 20


@dataclass(frozen=True)
class Watch:
    """A rate that should stay within `limit`, or within what validation showed, or the higher.

    `about` is a predicted class or a confidence. With `falling`, the series counts the opposite.
    """

    kind: Kind
    series: Series
    limit: float | None = None
    known: Share | Mean | None = None
    source: str | None = None
    about: str | float | None = None
    falling: bool = False

    @property
    def usual(self) -> float | None:
        known = self.known
        return known.estimate().value if known and known.total else None


@dataclass(frozen=True)
class Alarm:
    watch: Watch
    rise: Rise


def _both_ways(watch: Watch, known: Share) -> Iterator[Watch]:
    yield replace(watch, known=known)
    yield replace(watch, known=known.opposite, series=watch.series.opposite, falling=True)


def _risks(bundle: Bundle, past: Reference, traffic: Traffic) -> Iterator[Watch]:
    """The overall risk comes first."""
    everything, budget = np.ones(len(traffic.day), np.bool_), bundle.policy.budget
    limit = budget.max_risk if bundle.policy.budget_met else None
    yield Watch(
        "risk", traffic.risk(everything), limit, past.overall.risk if limit is None else None
    )
    for name, code in _largest_sources(traffic):
        # A device that was always poor is held to its own past, and a new one to the whole's.
        own = past.by_source.get(name)
        known = own.risk if own and own.risk.total else past.overall.risk if limit is None else None
        yield Watch("risk", traffic.risk(traffic.sources.codes == code), limit, known, name)
    for name, most in (budget.class_max_risk or {}).items() if bundle.policy.budget_met else ():
        answers = traffic.predicted == bundle.contract.classes.index(name)
        yield Watch("risk", traffic.risk(answers), most, about=name)


def _largest_sources(traffic: Traffic) -> list[tuple[str, int]]:
    names, sizes = traffic.sources.names, sum_by(traffic.sources.codes)
    largest = np.argsort(-sizes, kind="stable")[:MOST_SOURCES].tolist()
    return [(names[code], code) for code in largest] if any(names) else []


def _signs(bundle: Bundle, past: Reference, traffic: Traffic, tolerated: float) -> Iterator[Watch]:
    """What shows without labels."""
    everything, valid, overall = (
        np.ones(len(traffic.day), np.bool_),
        ~traffic.rejected,
        past.overall,
    )
    capacity = bundle.policy.budget.reviews_per_100 if bundle.policy.budget_met else None
    if capacity is None:
        yield Watch("reviews", traffic.reviews(everything), known=overall.reviews)
    else:
        yield Watch("reviews", traffic.reviews(everything), capacity / 100)
    yield Watch("rejects", traffic.counts(traffic.rejected, everything), tolerated)
    for edge, share in zip(past.edges, overall.below, strict=True):
        series = traffic.counts(traffic.confidence < edge, valid)
        yield from _both_ways(Watch("confidence", series, about=edge), share)
    counts = sum_by(traffic.predicted[valid], count=len(bundle.contract.classes))
    for index in np.argsort(-counts, kind="stable")[:MOST_CLASSES].tolist():
        series, name = (
            traffic.counts(traffic.predicted == index, valid),
            bundle.contract.classes[index],
        )
        yield from _both_ways(Watch("classes", series, about=name), overall.predicted_share(index))
    for name, code in _largest_sources(traffic):
        rows, own = traffic.sources.codes == code, past.by_source.get(name)
        if own:
            yield Watch("reviews", traffic.reviews(rows), known=own.reviews, source=name)
        elif name and bundle.calibrator.sources and name not in bundle.calibrator.sources:
            yield Watch("new_source", traffic.counts(rows, everything), tolerated, source=name)


def _one_of_each(alarms: list[Alarm]) -> list[Alarm]:
    """A shift shows at several confidences and in several classes. The first to be caught stays."""
    kept: dict[object, Alarm] = {}
    for alarm in sorted(alarms, key=lambda alarm: alarm.rise.caught):
        watch = alarm.watch
        kept.setdefault((watch.kind, watch.source, watch.kind == "risk" and watch.about), alarm)
    return sorted(kept.values(), key=lambda a: (a.watch.kind != "risk", a.watch.source is None))


def alarms(bundle: Bundle, traffic: Traffic, tolerated: float) -> list[Alarm]:
    """`tolerated` is the share of rejects, or of one new source, that raises no alarm."""
    if (past := bundle.baseline) is None:
        raise InputError("This bundle has no baseline to monitor against. Use one from a full run.")
    traffic = replace(traffic, most_images=bundle.policy.max_images or past.most_images or 1)
    risk, *parts = _risks(bundle, past, traffic)
    signs, found = [*_signs(bundle, past, traffic, tolerated)], []
    for watches, level in (([risk], RISK_LEVEL), (parts, PARTS_LEVEL), (signs, SIGNS_LEVEL)):
        for watch in watches:
            known, tail = watch.known, BASELINE_LEVEL / 3 / len(watches)
            bound = 0.0 if known is None else known.upper(tail) if known.total else 1.0
            if rise := first_rise(watch.series, max(watch.limit or 0, bound), level / len(watches)):
                found.append(Alarm(watch, rise))
    return _one_of_each(found)
