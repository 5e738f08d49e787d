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
    """A share that is only tolerated needs no test."""
    if watch.tolerated and isinstance(found, Share):
        return float(found.hits <= (watch.limit or 0) * found.total)
    p_value = 0.0 if watch.limit is None else found.p_above(watch.limit)
    return max(p_value, 0.0 if watch.baseline is None else p_above_baseline(found, watch.baseline))


def judge(listed: Sequence[Watch], chances: Sequence[float], traffic: Traffic) -> Verdict:
    """`chances` are the watches' `levels`."""
    raised, over = [], []
    for watch, level in zip(listed, chances, strict=True):
        if (found := (series := watch.series(traffic)).pooled()).total:
            interval = None if watch.limit is None else found.estimate()
            seen = Alarm(watch, int(series.events.sum()), int(found.total), interval=interval)
            raised += [(p_value, seen)] if (p_value := _p_value(watch, found)) <= level else []
            over += [seen] if is_over_limit(seen) else []
    clearest = one_of_each(seen for _, seen in sorted(raised, key=lambda pair: pair[0]))
    alarms = sorted(
        (seen for _, seen in raised if seen in clearest), key=lambda a: a.watch.tolerated
    )
    return Verdict(alarms, one_of_each(over, but=alarms))


def check_batch(traffic: Traffic, tolerated: float) -> Verdict:
    """`tolerated` is the share of rejects, or of new sources, that raises no alarm."""
    sources = traffic.by_source if any(traffic.sources) else ()
    listed = watches(traffic.bundle, traffic.census(), sources, tolerated)
    return judge(listed, levels(listed), traffic)
