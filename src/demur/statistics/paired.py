"""Differences between two policies on the same receipts, linearised over clusters."""

import math
from dataclasses import dataclass

import numpy as np
import scipy

from demur.statistics.arrays import Floats, sum_by
from demur.statistics.clumping import TAIL, student
from demur.statistics.outcomes import Outcomes
from demur.statistics.risk_coverage import aurc_influence
from demur.statistics.units import Units

POWER = 0.8


@dataclass(frozen=True)
class Linearised:
    """A figure, each cluster's share of its sampling error, and what one more event would add."""

    value: float
    influence: Floats
    event: float


@dataclass(frozen=True)
class Difference:
    """`b - a`, with its 95% interval and two-sided p-value."""

    a: float
    b: float
    low: float
    high: float
    p_value: float

    @property
    def change(self) -> float:
        return self.b - self.a


def ratio(amounts: Floats, sizes: Floats, scale: float = 1.0) -> Linearised | None:
    total = float(sizes.sum())
    if total == 0:
        return None
    value = float(amounts.sum()) / total
    return Linearised(scale * value, scale * (amounts - value * sizes) / total, scale / total)


def cost_ratio(outcomes: Outcomes, costs: Floats, dearest: float, unit: str) -> Linearised | None:
    """The cost of wrong accepts per 100 receipts. One more event would be one of the dearest."""
    amounts, _ = outcomes.wrong_costs(costs / dearest, unit)
    return ratio(amounts, outcomes.grouping.receipts_in_cluster, 100 * dearest)


def difference(a: Linearised | None, b: Linearised | None, tail: float = TAIL) -> Difference | None:
    if a is None or b is None:
        return None
    clusters = len(a.influence)
    # Two imaginary disagreements: no or few observed ones then give about the sign test's answer.
    variance = float(np.square(b.influence - a.influence).sum()) + a.event**2 + b.event**2
    error = math.sqrt(variance * clusters / max(clusters - 1, 1))
    change, margin = b.value - a.value, float(student(clusters, tail)) * error
    p_value = 2 * float(scipy.special.stdtr(max(clusters - 1, 1), -abs(change) / error))
    return Difference(a.value, b.value, change - margin, change + margin, p_value)


def growth_needed(change: Difference, line: float) -> float:
    """How many times the data would put the interval on one side of `line`, with chance POWER.

    This is the usual sample size, (z_alpha + z_power)^2 * variance / distance^2 (Lachin, 1981).
    """
    z_alpha, z_power = scipy.special.ndtri([1 - TAIL, POWER]).tolist()
    error, distance = (change.high - change.change) / z_alpha, abs(change.change - line)
    return float((z_alpha + z_power) * error / distance) ** 2 if distance > 1e-12 else math.inf


def linearise(
    outcomes: Outcomes, confidence: Floats, nll: Floats, *, unit: str, counting: str
) -> dict[str, Linearised | None]:
    """The compared figures. Reviews are counted in `unit`; risk and coverage in `counting`.

    A row whose `nll` is NaN is left out of that figure alone.
    """
    known = ~np.isnan(nll)
    reviews, tally, images = outcomes.tally(unit), outcomes.tally(counting), outcomes.per_cluster()
    units = Units.of(confidence, outcomes.wrong, outcomes.grouping, counting)
    influence = aurc_influence(units.curve, units.confidence, units.wrong)
    return {
        "selective_risk": ratio(tally.wrongly_accepted, tally.accepted),
        "coverage": ratio(tally.accepted, tally.units),
        "reviews_per_100": ratio(reviews.reviewed, reviews.receipts, 100),
        "accuracy": ratio(outcomes.per_cluster(~outcomes.wrong), images),
        "nll": ratio(outcomes.per_cluster(np.where(known, nll, 0)), outcomes.per_cluster(known)),
        "aurc": Linearised(units.curve.aurc, sum_by(units.cluster, influence), 1 / len(influence)),
    }
