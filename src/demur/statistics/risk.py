"""Which thresholds provably keep selective risk within a budget.

Risk is not monotone in the threshold, so each candidate is a hypothesis and the family is tested
at once (Learn then Test; Angelopoulos et al., 2021). Candidates, their order and their weights
depend on confidences alone, never on labels.
"""

import math
from functools import cached_property

import numpy as np

from demur.statistics import betting
from demur.statistics.arrays import Array, Bools, Floats, sum_by
from demur.statistics.clumping import ClusterSums, design_effect
from demur.statistics.intervals import ALPHA, at_most
from demur.statistics.units import Units, running_totals

CANDIDATES = 500
# The coverages at which testing starts afresh, and each one's part of delta. A few large parts
# can pass on little data; the many small ones find a narrow range of safe thresholds.
LARGE_STARTS = (0.05, 0.1, 0.2, 0.3, 0.4, 0.55, 0.7, 0.85)
STARTS = np.r_[LARGE_STARTS, np.arange(1, 26) / 25]
PARTS = np.r_[np.full(len(LARGE_STARTS), 0.75 / len(LARGE_STARTS)), np.full(25, 0.25 / 25)]


def fallback(p_values: Array, levels: Floats) -> Bools:
    """Which tests pass, when one that passes hands its level on to the next (Wiens, 2003).

    The chance of any false pass is at most the sum of `levels`.
    """
    passed, level = np.zeros(len(p_values), np.bool_), 0.0
    for index, (p_value, own) in enumerate(zip(p_values.tolist(), levels.tolist(), strict=True)):
        level += own
        if level > 0 and p_value <= level:
            passed[index] = True
        else:
            level = 0.0
    return passed


class RiskTest:
    """Candidate thresholds from the highest down, with the evidence on each.

    At least one of the units must not be held.
    """

    def __init__(self, units: Units) -> None:
        self._units, curve = units, units.curve
        at = curve.evenly(CANDIDATES)
        accepted = self._accepted = curve.accepted[at]
        self.thresholds = np.r_[curve.threshold[at[:-1]], 0.0]
        self.coverage = accepted / accepted[-1]
        self._wrong = curve.wrong[at].astype(np.float64)
        # The unit that a candidate stands on was not drawn from above it, so it is no trial.
        self._trials = accepted - (self.thresholds > 0).astype(np.float64)
        self._clusters = self._trials
        if not units.independent:
            sums = self._cluster_sums()
            effect = design_effect(sums)
            self._wrong, self._trials = self._wrong / effect, self._trials / effect
            self._clusters = accepted**2 / sums.size_squares

    @cached_property
    def _running(self) -> tuple[Bools, Array, Array]:
        """From the most confident unit down: is it wrong, and its cluster's units and errors."""
        order = np.argsort(-self._units.confidence)
        wrong = self._units.wrong[order]
        size, errors = running_totals(self._units.cluster[order], np.ones(len(order)), wrong)
        return wrong, size, errors

    def _at_candidates(self, increments: Array) -> Array:
        return np.cumsum(increments)[self._accepted - 1]

    def _cluster_sums(self) -> ClusterSums:
        wrong, size, errors = self._running
        return ClusterSums(
            clusters=self._at_candidates(size == 1),
            rows=self._accepted,
            size_squares=self._at_candidates(2 * size - 1),
            total=self._wrong,
            total_squares=self._at_candidates(wrong * (2 * errors - 1)),
            products=self._at_candidates(errors + wrong * (size - 1)),
        )

    def _betting_p_values(self, most: int, max_risk: float, times: float) -> Array:
        """A cluster's excess is its errors less `max_risk` times its accepted units."""
        wrong, size, errors = self._running
        worst = max(most, size.max()) * (1 - max_risk)
        after = (errors - max_risk * size) / worst
        before = (errors - wrong - max_risk * (size - 1)) / worst
        wealth = [
            self._at_candidates(betting.log_gain(after, stake) - betting.log_gain(before, stake))
            for stake in betting.stakes(
                len(self._units.receipts_in_cluster) * times, max_risk, most
            )
        ]
        return betting.p_value(times * np.array(wealth))

    def qualifies(self, max_risk: float, delta: float, times: float = 1.0) -> Bools:
        """The chance that any candidate marked here is over `max_risk` is at most `delta`.

        `times` imagines that much more data.
        """
        if (most := self._units.most_in_receipt) is None:
            p_values = at_most(self._wrong * times, self._trials * times, max_risk)
            evidence = self._clusters
        else:
            p_values = self._betting_p_values(most, max_risk, times)
            evidence = self._accepted / most
        # A start with too few receipts to pass even without errors would waste its part.
        needed = math.log(delta * PARTS[0]) / math.log1p(-max_risk) if 0 < max_risk < 1 else 0
        first = np.searchsorted(np.maximum.accumulate(evidence * times), needed)
        starts = np.asarray(np.searchsorted(self.coverage, STARTS)).clip(first, len(p_values) - 1)
        return fallback(p_values, sum_by(starts, delta * PARTS, len(p_values)))

    def ruled_out(self, max_risk: float) -> Bools:
        """The candidates whose risk is above `max_risk` by more than chance explains."""
        fewer = at_most(np.maximum(self._wrong - 1, 0), self._trials, max_risk)
        return np.asarray((self._wrong >= 1) & (1 - fewer <= ALPHA))

    def passing(self, max_risk: float, delta: float | None) -> Floats:
        """The thresholds that qualify, highest first; by the observed risk if `delta` is None."""
        if delta is not None:
            return np.compress(self.qualifies(max_risk, delta), self.thresholds)
        curve = self._units.curve
        every: Floats = np.r_[curve.threshold[:-1], 0.0]
        return every[curve.wrong / curve.accepted <= max_risk]
