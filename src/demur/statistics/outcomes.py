"""What happened to each image, and its counts for each cluster."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from demur.statistics.arrays import Array, Bools, Floats, Ints, sum_by
from demur.statistics.intervals import Mean, Share
from demur.statistics.units import Grouping


@dataclass(frozen=True)
class Outcomes:
    """One entry an image: whether it was wrong, and whether it or its receipt was accepted."""

    wrong: Bools
    accepted: Bools
    grouping: Grouping

    def take(self, rows: Ints) -> "Outcomes":
        return Outcomes(self.wrong[rows], self.accepted[rows], self.grouping.take(rows))

    def per_cluster(self, values: Array | None = None) -> Floats:
        return self.grouping.sizes if values is None else sum_by(self.grouping.cluster, values)

    def tally(self, unit: str) -> "Tally":
        return self._by_image if unit == "image" else self._by_receipt

    def wrong_costs(self, costs: Floats, unit: str) -> tuple[Floats, Floats]:
        """Each cluster's sum of what its wrongly accepted units cost, and of the squares.

        `costs` has one entry an image. A receipt costs what its dearest wrong image does.
        """
        paid, grouping = costs * (self.wrong & self.accepted), self.grouping
        if unit == "image":
            return self.per_cluster(paid), self.per_cluster(paid * paid)
        paid = -grouping.lowest(-paid)
        return grouping.sum_of_receipts(paid), grouping.sum_of_receipts(paid * paid)

    @cached_property
    def _by_image(self) -> "Tally":
        counts = map(self.per_cluster, (None, self.accepted, self.accepted & self.wrong))
        return Tally(self.grouping.receipts_in_cluster, *counts)

    @cached_property
    def _by_receipt(self) -> "Tally":
        grouping, receipts = self.grouping, self.grouping.receipts_in_cluster
        accepted, wrong = ~grouping.any(~self.accepted), grouping.any(self.wrong)
        counts = map(grouping.sum_of_receipts, (accepted, accepted & wrong))
        return Tally(receipts, receipts, *counts)


@dataclass(frozen=True)
class Tally:
    """Counts for each cluster: its receipts, its units, those accepted, those wrongly so."""

    receipts: Floats
    units: Floats
    accepted: Floats
    wrongly_accepted: Floats

    @cached_property
    def risk(self) -> Share:
        return Share.of(self.wrongly_accepted, self.accepted)

    @property
    def reviewed(self) -> Floats:
        return self.units - self.accepted

    @property
    def reviews(self) -> Share | Mean:
        """Reviews a receipt: a share when each receipt is one unit, and otherwise a mean."""
        if np.array_equal(self.units, self.receipts):
            return Share.of(self.reviewed, self.receipts)
        return self.mean_reviews

    @property
    def mean_reviews(self) -> Mean:
        return Mean.of_flags(self.reviewed, self.units, self.receipts)
