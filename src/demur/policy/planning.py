"""What a team could do instead: more reviewers, a looser risk, or more labels."""

import math
from bisect import bisect_left
from dataclasses import dataclass, replace

import numpy as np

from demur.policy.budget import Budget
from demur.policy.threshold import Chooser
from demur.statistics.arrays import sum_by
from demur.statistics.intervals import Estimate, Share

LEVELS = (0, 2, 5, 10, 15, 20, 30, 40, 50, 75, 100, 150, 200, 300, 500, 750, 1000)
RISKS = np.unique(np.round(np.geomspace(1e-4, 0.99, 400), 4))
GROWTH = np.geomspace(1.05, 1000, 100)
USEFUL_COVERAGE = 0.1


@dataclass(frozen=True)
class WaysOut:
    """Single changes that would meet the budget; None where that change cannot."""

    reviews_per_100_needed: float | None
    risk_within_reach: float | None
    more_validation_receipts: int | None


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


def _capacity_needed(chooser: Chooser, budget: Budget) -> float | None:
    if budget.reviews_per_100 is None:
        return None
    lowest = 0.0 if budget.max_risk is None else chooser.risk.lowest(budget.max_risk, budget.delta)
    if lowest is None:
        return None
    return math.ceil(1000 * chooser.load.upper(chooser.load.reviewed(lowest), budget.delta)) / 10


def _risk_within_reach(chooser: Chooser, budget: Budget) -> float | None:
    if budget.max_risk is None:
        return None
    looser = RISKS[budget.max_risk < RISKS]
    first = bisect_left(
        looser, True, key=lambda risk: chooser.choose(replace(budget, max_risk=risk)).budget_met
    )
    return float(looser[first]) if first < len(looser) else None


def _more_receipts(chooser: Chooser, budget: Budget) -> int | None:
    """If the rates seen so far stayed as they are: an even chance, not a promise."""
    delta = budget.delta
    if delta is None:
        return None
    for times in GROWTH:
        ceiling = chooser.ceiling(budget, times)
        if ceiling is None:
            continue
        if budget.max_risk is not None:
            test = chooser.risk
            # A few flawless receipts at the very top would pass if multiplied enough.
            useful = (test.coverage >= USEFUL_COVERAGE) & (test.thresholds <= ceiling)
            if not (test.qualifies(budget.max_risk, delta, times) & useful).any():
                continue
        more = chooser.units.receipts * (times - 1)
        step = 10 ** max(int(math.log10(more)) - 1, 0)
        return int(math.ceil(more / step) * step)
    return None


def ways_out(chooser: Chooser, budget: Budget) -> WaysOut:
    return WaysOut(
        _capacity_needed(chooser, budget),
        _risk_within_reach(chooser, budget),
        _more_receipts(chooser, budget),
    )


def capacity_table(chooser: Chooser, budget: Budget, batch: int) -> list[CapacityLevel]:
    """Each level's threshold is the one that a capacity-only budget of that size would get."""
    units, clusters = chooser.units, len(chooser.units.receipts_in_cluster)
    everything = 100 * len(units.confidence) / units.receipts
    table = []
    for capacity in sorted({*LEVELS, budget.reviews_per_100 or 0}):
        threshold = chooser.ceiling(Budget(capacity, None, budget.assurance))
        if threshold is None or capacity >= everything or math.isinf(threshold):
            continue
        accepted = units.confidence >= threshold
        risk = Share.of(
            sum_by(units.cluster, accepted & units.wrong, clusters),
            sum_by(units.cluster, accepted, clusters),
        )
        table.append(
            CapacityLevel(
                capacity=float(capacity),
                threshold=threshold,
                reviews_per_100=100 * (len(accepted) - risk.total) / units.receipts,
                coverage=risk.total / len(accepted),
                accepted=risk.total,
                selective_risk=risk.estimate() if risk.total else None,
                staff_for=chooser.load.staff_for(threshold, batch),
            )
        )
    return table
