"""How many reviews a threshold will cause, bounded from validation confidences alone."""

import math
from bisect import bisect_right
from dataclasses import replace

import numpy as np
import scipy

from demur.statistics.arrays import sum_by
from demur.statistics.clumping import Sums
from demur.statistics.intervals import Mean, binomial_upper, gamma_quantile
from demur.statistics.units import Units, running_totals

# Reviews come in clumps, and the first few show nothing of their size. That size is therefore
# read no earlier than where this many clusters have a review.
CLUMP_CLUSTERS = 10


class ReviewLoad:
    """Reviews a receipt at each place where a threshold can stand."""

    def __init__(self, units: Units) -> None:
        self._units = units
        count = len(units.confidence)
        self._thresholds = np.r_[units.curve.threshold[::-1], math.inf]
        self._reviewed = np.r_[count - units.curve.accepted[::-1], count]
        if not units.independent:
            cluster = units.cluster[np.argsort(units.confidence)]
            (rank,) = running_totals(cluster, np.ones(count))
            self._squares = np.r_[0, np.cumsum(2 * rank - 1)]
            sizes = sum_by(units.cluster)
            self._products, self._unit_products = (
                np.r_[0, np.cumsum(each[cluster])] for each in (units.receipts_in_cluster, sizes)
            )
            self._receipt_squares = float(np.square(units.receipts_in_cluster).sum())
            self._size_squares = float(np.square(sizes).sum())
            self._largest = float(sizes.max())
            self._clump = np.maximum.accumulate(np.r_[1, rank])
            last = np.flatnonzero(rank == 1)[: CLUMP_CLUSTERS + 1][-1]
            self._earliest = int(self._reviewed[np.searchsorted(self._reviewed, last)])

    def reviewed(self, threshold: float) -> int:
        return int(self._reviewed[np.searchsorted(self._thresholds, threshold)])

    def _sums(self, reviewed: int) -> Sums:
        clusters, units = len(self._units.receipts_in_cluster), len(self._units.confidence)
        amounts = (reviewed, self._squares[reviewed], self._unit_products[reviewed])
        return Sums(clusters, units, self._size_squares, *amounts)

    def _mean(self, reviewed: int, times: float = 1.0) -> Mean:
        rows, receipts = self._sums(reviewed), self._units.receipts
        seen = replace(rows, n=receipts, nn=self._receipt_squares, an=self._products[reviewed])
        variance = float(max(seen.residual, rows.independent * rows.expected_effect))
        # An unseen clump is as large as any seen, or as the largest cluster would cause.
        at = max(reviewed, self._earliest)
        jump = float(max(self._clump[at], 1 + (self._largest - 1) * self._sums(at).correlation))
        clusters = round(rows.clusters * times)
        return Mean(reviewed * times, receipts * times, variance * times, jump, clusters)

    def upper(self, reviewed: int, delta: float | None, times: float = 1.0) -> float:
        """A rate that the true one passes with chance `delta`; the observed rate for None.

        `times` imagines that much more data, with the same rates.
        """
        receipts = self._units.receipts
        if delta is None:
            return reviewed / receipts
        if self._units.independent:
            return binomial_upper(reviewed * times, receipts * times, delta)
        bound = self._mean(reviewed, times).upper(delta)
        return min(bound, 1.0) if self._units.by_receipt else bound

    def highest(self, rate: float, delta: float | None, times: float = 1.0) -> float | None:
        """The highest threshold within `rate` reviews a receipt; None if too few receipts.

        For independent receipts this is the (k+1)-th lowest confidence, where k is the largest
        count with BinomialCDF(k; n, rate) <= delta.
        """
        if rate == 0:
            return 0.0
        passing = bisect_right(
            self._reviewed, rate * (1 + 1e-12), key=lambda k: self.upper(int(k), delta, times)
        )
        return float(self._thresholds[passing - 1]) if passing else None

    def staff_for(self, threshold: float, batch: int, level: float = 0.95) -> int:
        """The reviews that `batch` new receipts stay within with chance `level`.

        It covers both the luck of the batch and that of the validation split.
        """
        reviewed, receipts = self.reviewed(threshold), self._units.receipts
        if threshold == 0:
            return 0
        if not self._units.independent:
            mean, scale = self._mean(reviewed), batch / receipts
            variance = (mean.spread + mean.jump**2) * scale * (1 + scale)
            reviews = math.ceil(gamma_quantile((mean.amount + mean.jump) * scale, variance, level))
            return min(reviews, batch) if self._units.by_receipt else reviews
        if reviewed == receipts:
            return batch
        # The rate below an order statistic is beta, so the batch's count is beta-binomial.
        count = np.arange(batch + 1)
        log_mass = scipy.special.betaln(count + reviewed + 1, batch - count + receipts - reviewed)
        log_mass -= scipy.special.betaln(count + 1, batch - count + 1)
        return int(np.searchsorted(np.cumsum(scipy.special.softmax(log_mass)), level))
