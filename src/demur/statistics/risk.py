"""Which thresholds provably keep selective risk within a budget.

Risk is not monotone in the threshold, so each candidate is a hypothesis and the family is tested
at once (Learn then Test; Angelopoulos et al., 2021). Candidates, their order and their weights
depend on confidences alone, never on labels.
"""

import math

import numpy as np

from demur.statistics.arrays import Bools, sum_by
from demur.statistics.clumping import Sums
from demur.statistics.intervals import at_most
from demur.statistics.units import Units, running_totals

CANDIDATES = 500
# The coverages at which testing starts afresh, and each one's part of delta. A few large parts
# can pass on little data; the many small ones find a narrow range of safe thresholds.
LARGE_STARTS = (0.05, 0.1, 0.2, 0.3, 0.4, 0.55, 0.7, 0.85)
STARTS = np.r_[LARGE_STARTS, np.arange(1, 26) / 25]
PARTS = np.r_[np.full(len(LARGE_STARTS), 0.75 / len(LARGE_STARTS)), np.full(25, 0.25 / 25)]


class RiskTest:
    """Candidate thresholds from the highest down, with the evidence on each."""

    def __init__(self, units: Units) -> None:
        curve = self._curve = units.curve
        at = curve.evenly(CANDIDATES)
        accepted = curve.accepted[at]
        self.thresholds = np.r_[curve.threshold[at[:-1]], 0.0]
        self.coverage = accepted / accepted[-1]
        self._wrong = curve.wrong[at].astype(np.float64)
        # The unit that a candidate stands on was not drawn from above it, so it is no trial.
        self._trials = accepted - (self.thresholds > 0).astype(np.float64)
        self._clusters = self._trials
        if not units.independent:
            order = np.argsort(-units.confidence)
            wrong = units.wrong[order]
            size, errors = running_totals(units.cluster[order], np.ones(len(order)), wrong)
            size_squares, error_squares, products, clusters = (
                np.cumsum(increment)[accepted - 1]
                for increment in (
                    2 * size - 1,
                    wrong * (2 * errors - 1),
                    errors + wrong * (size - 1),
                    size == 1,
                )
            )
            sums = Sums(clusters, accepted, size_squares, self._wrong, error_squares, products)
            effect = sums.design_effect
            self._wrong, self._trials = self._wrong / effect, self._trials / effect
            self._clusters = accepted**2 / size_squares

    def qualifies(self, max_risk: float, delta: float, times: float = 1.0) -> Bools:
        """The chance that any candidate marked here is over `max_risk` is at most `delta`.

        This is the fallback procedure (Wiens, 2003): a candidate that passes hands its part of
        delta on to the next, and one that fails loses it. `times` imagines that much more data.
        """
        p_values = at_most(self._wrong * times, self._trials * times, max_risk)
        # A start with too few receipts to pass even without errors would waste its part.
        needed = math.log(delta * PARTS[0]) / math.log1p(-max_risk) if 0 < max_risk < 1 else 0
        first = np.searchsorted(np.maximum.accumulate(self._clusters * times), needed)
        starts = np.clip(np.searchsorted(self.coverage, STARTS), first, None)
        weights = sum_by(np.minimum(starts, len(p_values) - 1), delta * PARTS, len(p_values))
        passed, level = np.zeros(len(p_values), np.bool_), 0.0
        for index, (p_value, weight) in enumerate(zip(p_values, weights, strict=True)):
            level += weight
            passed[index] = level > 0 and p_value <= level
            if not passed[index]:
                level = 0.0
        return passed

    def lowest(self, max_risk: float, delta: float | None) -> float | None:
        """The lowest threshold that qualifies, by the observed risk alone if `delta` is None."""
        if delta is None:
            curve = self._curve
            thresholds = np.r_[curve.threshold[:-1], 0.0][curve.wrong / curve.accepted <= max_risk]
        else:
            thresholds = self.thresholds[self.qualifies(max_risk, delta)]
        return float(thresholds[-1]) if len(thresholds) else None
