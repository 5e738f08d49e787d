"""How many reviews a threshold will cause, bounded from validation confidences alone."""

import math
from bisect import bisect_left, bisect_right
from dataclasses import replace

import numpy as np

from demur.statistics import betting, clumping
from demur.statistics.arrays import Array, sum_by
from demur.statistics.clumping import ClusterSums
from demur.statistics.intervals import Mean, binomial_upper
from demur.statistics.runs import dot
from demur.statistics.staffing import clumped_work, independent_work
from demur.statistics.units import Units, running_totals

# Reviews come in clumps, and the first few show nothing of their size. That size is therefore
# read no earlier than where this many clusters have a review.
CLUMP_CLUSTERS = 10
RATE_STEPS = 1 << 30


class ReviewLoad:
    """Reviews a receipt at each place where a threshold can stand. Held units always count.

    For independent units the rate below an order statistic is beta (Wilks, 1941), so `highest` is
    the (k+1)-th lowest confidence, for the largest k with BinomialCDF(k; n, rate) <= delta.
    """

    def __init__(self, units: Units) -> None:
        self._units, count = units, len(units.confidence)
        self._thresholds = np.r_[units.curve.threshold[::-1], math.inf]
        self._reviewed = np.r_[count - units.curve.accepted[::-1], count]

    def _upper(self, reviewed: int, delta: float, times: float) -> float:
        return binomial_upper(reviewed * times, self._units.receipts * times, delta)

    def _staff_for(self, reviewed: int, batch: int, spot_checks: float) -> int:
        return independent_work(reviewed, self._units.receipts, batch, spot_checks)

    def reviewed(self, threshold: float) -> int:
        return int(self._reviewed[np.searchsorted(self._thresholds, threshold)])

    def upper(self, reviewed: int, delta: float | None, times: float = 1.0) -> float:
        """A rate that the true one passes with chance `delta`; the observed rate for None.

        `times` imagines that much more data, with the same rates.
        """
        if delta is None:
            return reviewed / self._units.receipts
        return self._upper(reviewed, delta, times)

    def _within(self, reviewed: int, rate: float, delta: float | None, times: float) -> bool:
        return self.upper(reviewed, delta, times) <= rate * (1 + 1e-12)

    def highest(self, rate: float, delta: float | None, times: float = 1.0) -> float | None:
        """The highest threshold within `rate` reviews a receipt, if any can be shown to be."""
        if rate == 0 and not self._units.can_hold:
            return 0.0
        passing = bisect_right(
            self._reviewed, False, key=lambda k: not self._within(int(k), rate, delta, times)
        )
        return float(self._thresholds[passing - 1]) if passing else None

    def staff_for(self, threshold: float, batch: int, spot_checks: float = 0.0) -> int:
        """The reviews and spot checks that `batch` new receipts stay within, 19 times in 20.

        It covers both the luck of the batch and that of the validation split.
        """
        if threshold == 0 and not (self._units.can_hold or spot_checks):
            return 0
        return self._staff_for(self.reviewed(threshold), batch, spot_checks)


class ClusteredLoad(ReviewLoad):
    """Units that come in clusters. The bound is a gamma quantile (Fay and Feuer, 1997).

    It is approximate: it knows nothing of clusters larger than those that it saw.
    """

    def __init__(self, units: Units) -> None:
        super().__init__(units)
        # Every array below has one entry for each number of reviews, from 0 up.
        self._cluster = cluster = units.cluster[np.argsort(units.confidence)]
        (rank,) = running_totals(cluster, np.ones(len(cluster)))
        sizes, receipts = sum_by(units.cluster), units.receipts_in_cluster
        self._review_squares = np.r_[0, np.cumsum(2 * rank - 1)]
        self._times_size = np.r_[0, np.cumsum(sizes[cluster])]
        self._times_receipts = np.r_[0, np.cumsum(receipts[cluster])]
        self._largest_clump = np.maximum.accumulate(np.r_[1, rank])
        self._size_squares = dot(sizes, sizes)
        self._receipt_squares = dot(receipts, receipts)
        self._largest = float(sizes.max())
        last = np.flatnonzero(rank == 1)[: CLUMP_CLUSTERS + 1][-1]
        self._earliest = int(self._reviewed[np.searchsorted(self._reviewed, last)])

    def _over_units(self, reviewed: int) -> ClusterSums:
        return ClusterSums(
            clusters=len(self._units.receipts_in_cluster),
            rows=len(self._cluster),
            size_squares=self._size_squares,
            total=reviewed,
            total_squares=self._review_squares[reviewed],
            products=self._times_size[reviewed],
        )

    def _variance(self, reviewed: int) -> float:
        """The larger of what the clusters show and what their correlation implies."""
        sums = self._over_units(reviewed)
        over_receipts = replace(
            sums,
            rows=self._units.receipts,
            size_squares=self._receipt_squares,
            products=self._times_receipts[reviewed],
        )
        implied = clumping.independent_variance(sums, reviewed) * clumping.flag_effect(sums)
        return float(max(clumping.cluster_variance(over_receipts), implied))

    def _unseen_clump(self, reviewed: int) -> float:
        """As large as any seen, or as the largest cluster would cause."""
        at = max(reviewed, self._earliest)
        within = clumping.flag_correlation(self._over_units(at))
        return float(max(self._largest_clump[at], clumping.kish_effect(self._largest, within)))

    def _mean(self, reviewed: int, times: float = 1.0) -> Mean:
        return Mean(
            amount=reviewed * times,
            total=self._units.receipts * times,
            variance=self._variance(reviewed) * times,
            jump=self._unseen_clump(reviewed),
            clusters=round(len(self._units.receipts_in_cluster) * times),
        )

    def _upper(self, reviewed: int, delta: float, times: float) -> float:
        bound = self._mean(reviewed, times).upper(delta)
        return min(bound, 1.0) if self._units.by_receipt else bound

    def _staff_for(self, reviewed: int, batch: int, spot_checks: float) -> int:
        # A spot check takes all of a receipt's accepted units, so these come in clumps too.
        clump = 1 if self._units.by_receipt else self._size_squares / len(self._cluster)
        checked = spot_checks * (len(self._cluster) - reviewed)
        work = clumped_work(self._mean(reviewed), batch, checked, clump)
        return min(work, batch) if self._units.by_receipt else work


class BoundedLoad(ClusteredLoad):
    """Clusters of a known largest size, which allows a true bound: see `betting`.

    Reviews only grow with the threshold, so no correction is needed for trying many thresholds
    (Bates et al., 2021).
    """

    def __init__(self, units: Units, most: int) -> None:
        super().__init__(units)
        self._most = max(most, self._largest)
        self._kinds: dict[int, tuple[Array, Array, Array]] = {}

    def _kinds_at(self, reviewed: int) -> tuple[Array, Array, Array]:
        """Each distinct pair of a cluster's reviews and receipts, and how many clusters have it."""
        if reviewed not in self._kinds:
            receipts, base = self._units.receipts_in_cluster, self._largest + 1
            reviews = sum_by(self._cluster[:reviewed], count=len(receipts))
            pairs, counts = np.unique(receipts * base + reviews, return_counts=True)
            self._kinds[reviewed] = pairs % base, pairs // base, counts
        return self._kinds[reviewed]

    def _within(self, reviewed: int, rate: float, delta: float | None, times: float) -> bool:
        if delta is None or rate >= self._most:
            return delta is not None or super()._within(reviewed, rate, delta, times)
        reviews, receipts, counts = self._kinds_at(reviewed)
        excess = (reviews - rate * receipts) / (self._most - rate)
        stakes = betting.stakes(len(self._units.receipts_in_cluster) * times, rate, self._most)
        wealth = [times * (counts * betting.log_gain(excess, stake)).sum() for stake in stakes]
        return bool(betting.p_value(np.array(wealth)) <= delta)

    def _upper(self, reviewed: int, delta: float, times: float) -> float:
        step = self._most / RATE_STEPS
        return step * bisect_left(
            range(RATE_STEPS), True, key=lambda n: self._within(reviewed, n * step, delta, times)
        )


def review_load(units: Units) -> ReviewLoad:
    if units.most_in_receipt is not None:
        return BoundedLoad(units, units.most_in_receipt)
    return ReviewLoad(units) if units.independent else ClusteredLoad(units)
