"""Test every watch once, on one batch. If nothing has changed, the chance of any alarm is 5%."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from demur.live.monitor.traffic import Traffic
from demur.live.monitor.watches import Alarm, Watch, is_over_limit, one_of_each, watches
from demur.policy.promises import p_above_baseline
from demur.statistics.intervals import Mean, Share

# The 5% is spent on the overall reviews, on all other overall figures, and on the sources'.
REVIEWS_LEVEL, OTHER_LEVEL, SOURCES_LEVEL = 0.02, 0.015, 0.015


@dataclass(frozen=True)
class Verdict:
    """`near_alarms` are figures that read as over their limits, but raise no alarm."""

    alarms: list[Alarm]
    near_alarms: list[Alarm]


def levels(listed: Sequence[Watch]) -> list[float]:
    """The kinds share a part equally, and so do the watches of a kind."""

    def part(watch: Watch) -> tuple[str, float]:
        if watch.source is not None:
            return "sources", SOURCES_LEVEL
        return ("reviews", REVIEWS_LEVEL) if watch.kind == "reviews" else ("other", OTHER_LEVEL)

    alike = Counter((part(watch), watch.kind) for watch in listed if not watch.tolerated)
    kinds = Counter(part for part, _ in alike)
    return [
        0 if w.tolerated else part(w)[1] / kinds[part(w)] / alike[part(w), w.kind] for w in listed
    ]


def _p_value(watch: Watch, found: Share | Mean) -> float:
    """A share that is past what is tolerated needs no test."""
    p_value = 0.0 if watch.limit is None or watch.tolerated else found.p_above(watch.limit)
    return max(p_value, 0.0 if watch.baseline is None else p_above_baseline(found, watch.baseline))


def judge(listed: Sequence[Watch], chances: Sequence[float], traffic: Traffic) -> Verdict:
    """`chances` are the watches' `levels`."""
    over, p_values = [], {}
    for watch, level in zip(listed, chances, strict=True):
        series = watch.series(traffic)
        events, rows = int(series.events.sum()), int(series.rows.sum())
        if rows and events / rows > ((watch.usual or 0) if watch.limit is None else watch.limit):
            found = series.pooled()
            over.append(seen := Alarm(watch, events, rows, interval=found.estimate()))
            if (p_value := _p_value(watch, found)) <= level:
                p_values[seen] = p_value
    clearest = set(one_of_each(sorted(p_values, key=p_values.__getitem__)))
    alarms = sorted(filter(clearest.__contains__, over), key=lambda alarm: alarm.watch.tolerated)
    return Verdict(alarms, one_of_each(filter(is_over_limit, over), but=alarms))


def check_batch(traffic: Traffic, tolerated: float) -> Verdict:
    """`tolerated` is the share of rejects, or of new sources, that raises no alarm."""
    sources = traffic.by_source if any(traffic.sources) else ()
    listed = watches(traffic.bundle, traffic.census(), sources, tolerated)
    return judge(listed, levels(listed), traffic)
