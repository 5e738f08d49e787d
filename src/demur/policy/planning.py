"""What a team could do instead: more reviewers, a looser risk, or more labels."""

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from demur.policy.budget import Budget
from demur.policy.chooser import Chooser
from demur.policy.selection import Selection, Selector
from demur.statistics.arrays import sum_by
from demur.statistics.intervals import Estimate, Share

LEVELS = (0, 2, 5, 10, 15, 20, 30, 40, 50, 75, 100, 150, 200, 300, 500, 750, 1000)
RISKS = np.unique(np.round(np.geomspace(1e-4, 0.99, 400), 4))
GROWTH = np.geomspace(1.05, 1000, 100)
USEFUL_COVERAGE = 0.1
ONE_SIDED_95 = 1.645  # standard errors


@dataclass(frozen=True)
class WaysOut:
    """Single changes that would meet the budget; None where that change cannot.

    `out_of_reach`: these receipts show that it cannot be met, and not only that they are too few.
    """

    reviews_per_100_needed: float | None
    risk_within_reach: float | None
    more_validation_receipts: int | None
    out_of_reach: bool = False


@dataclass(frozen=True)
class CapacityLevel:
    """What one level of capacity buys on validation data."""

    capacity: float
    threshold: float
    reviews_per_100: float
    coverage: float
    accepted: int
    selective_risk: Estimate | None
    staff_for: int


def capacity_for(chooser: Chooser, budget: Budget, threshold: float) -> float:
    """The least reviews per 100, in tenths, that can be promised at this threshold."""
    return math.ceil(1000 * chooser.load.upper(chooser.load.reviewed(threshold), budget.delta)) / 10


def _capacity_needed(chooser: Chooser, budget: Budget) -> float | None:
    if budget.reviews_per_100 is None or (lowest := chooser.floor(budget)) is None:
        return None
    return capacity_for(chooser, budget, lowest)


def _first_looser(limit: float, is_met: Callable[[float], bool]) -> float | None:
    looser = RISKS[limit < RISKS].tolist()
    first = bisect_left(looser, True, key=is_met)
    return float(looser[first]) if first < len(looser) else None


def _risk_within_reach(chooser: Chooser, budget: Budget) -> float | None:
    if budget.max_risk is None:
        return None
    return _first_looser(
        budget.max_risk, lambda risk: chooser.choose(replace(budget, max_risk=risk)).budget_met
    )


def _would_pass(chooser: Chooser, risk: float, delta: float, times: float, ceiling: float) -> bool:
    if not (test := chooser.risk):
        return False
    # A few flawless receipts at the very top would pass if multiplied enough.
    useful = (test.coverage >= USEFUL_COVERAGE) & (test.thresholds <= ceiling)
    return bool((test.qualifies(risk, delta, times) & useful).any())


def _rate(budget: Budget) -> float:
    return math.inf if budget.reviews_per_100 is None else budget.reviews_per_100 / 100


def _hopeful_ceiling(chooser: Chooser, rate: float) -> float | None:
    """The highest threshold whose reviews a receipt are not shown to pass `rate`."""
    units = chooser.traffic
    clump = np.square(sum_by(units.cluster)).sum() / len(units.cluster)
    return chooser.load.highest(
        rate + ONE_SIDED_95 * math.sqrt(rate * clump / units.receipts), None
    )


def _out_of_reach(chooser: Chooser, risk: float | None, rate: float) -> bool:
    """`rate` is the reviews a receipt that are allowed."""
    ceiling = _hopeful_ceiling(chooser, rate)
    if ceiling is None or risk is None or not (test := chooser.risk):
        return ceiling is None
    useful = (test.coverage >= USEFUL_COVERAGE) & (test.thresholds <= ceiling)
    return bool(test.ruled_out(risk)[useful].all())


def _more_receipts(receipts: int, is_enough: Callable[[float], bool]) -> int | None:
    """If the rates seen so far stayed as they are: an even chance, not a promise."""
    if (times := next(filter(is_enough, GROWTH.tolist()), None)) is None:
        return None
    more = receipts * (times - 1)
    step = 10 ** max(int(math.log10(more)) - 1, 0)
    return int(math.ceil(more / step) * step)


def ways_out(chooser: Chooser, budget: Budget) -> WaysOut:
    def is_enough(times: float) -> bool:
        if (delta := budget.delta) is None or (ceiling := chooser.ceiling(budget, times)) is None:
            return False
        risk = budget.max_risk
        return risk is None or _would_pass(chooser, risk, delta, times, ceiling)

    return WaysOut(
        _capacity_needed(chooser, budget),
        _risk_within_reach(chooser, budget),
        _more_receipts(chooser.units.receipts, is_enough),
        _out_of_reach(chooser, budget.max_risk, _rate(budget)),
    )


def _looser_limits(selector: Selector, budget: Budget, names: list[str]) -> dict[str, float]:
    """Limits for these classes that hold together. A class that can have none is left out."""
    asked = budget.class_max_risk or {}

    def missed(limits: dict[str, float]) -> set[str]:
        trial = selector.select(replace(budget, class_max_risk=asked | limits))
        return {*trial.unproven, *trial.dropped}

    def at_least(risk: float) -> dict[str, float]:
        return {name: max(asked[name], risk) for name in names}

    def hold(limits: dict[str, float]) -> bool:
        return missed(limits) <= hopeless

    def tightest(name: str) -> float | None:
        return _first_looser(asked[name], lambda risk: hold(looser | {name: risk}))

    # One limit for all comes first, or the first class would leave no capacity for the next.
    hopeless = missed(at_least(float(RISKS[-1])))
    names = [name for name in names if name not in hopeless]
    common = _first_looser(0, lambda risk: hold(at_least(risk)))
    looser = at_least(common) if common else {}
    for name in looser if len(looser) > 1 else ():
        looser[name] = min(looser[name], tightest(name) or 1)
    return looser


def _class_ways_out(tested: Selector, budget: Budget, name: str, looser: float | None) -> WaysOut:
    limits = budget.class_max_risk or {}
    own, safe = tested.class_chooser(name), tested.safe_thresholds(budget)
    everything, proven = tested.limited(safe), len(safe[name].scores) > 0
    # At best, all of the capacity goes to this class.
    spare = _rate(budget) * everything.units.receipts / own.units.receipts if own else 0
    ceiling = own.load.highest(spare, None) if own else None

    def is_enough(times: float) -> bool:
        if not (own and budget.delta) or proven or ceiling is None:
            return False
        return _would_pass(own, limits[name], budget.delta, times, ceiling)

    return WaysOut(
        _capacity_needed(everything, budget) if proven else None,
        looser,
        _more_receipts(everything.units.receipts, is_enough),
        own is not None and _out_of_reach(own, limits[name], spare),
    )


def missed_classes(selector: Selector, selection: Selection, budget: Budget) -> dict[str, WaysOut]:
    """What would meet each class limit that is not met."""
    names = [*selection.unproven, *selection.dropped]
    looser = _looser_limits(selector, budget, names) if names else {}
    return {n: _class_ways_out(selection.selector, budget, n, looser.get(n)) for n in names}


def capacity_table(
    chooser: Chooser, budget: Budget, batch: int, spot_checks: float = 0.0
) -> list[CapacityLevel]:
    """Each level's threshold is the one that a capacity-only budget of that size would get."""
    units, clusters = chooser.units, len(chooser.units.receipts_in_cluster)
    everything = 100 * len(units.confidence) / units.receipts
    table = []
    for capacity in sorted({*LEVELS, budget.reviews_per_100 or 0}):
        threshold = chooser.ceiling(Budget(capacity, None, budget.assurance))
        if threshold is None or capacity >= everything or math.isinf(threshold):
            continue
        accepted = units.confidence >= threshold
        wrong = accepted & units.wrong
        if units.independent:
            risk = Share(int(np.count_nonzero(wrong)), int(np.count_nonzero(accepted)), 1.0)
        else:
            risk = Share.of(*(sum_by(units.cluster, each, clusters) for each in (wrong, accepted)))
        table.append(
            CapacityLevel(
                capacity=float(capacity),
                threshold=threshold,
                reviews_per_100=100 * (len(accepted) - risk.total) / units.receipts,
                coverage=risk.total / len(accepted),
                accepted=risk.total,
                selective_risk=risk.estimate() if risk.total else None,
                staff_for=chooser.load.staff_for(threshold, batch, spot_checks),
            )
        )
    return table
