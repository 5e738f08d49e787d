"""What happened to each image, and its counts for each cluster."""

from dataclasses import dataclass

import numpy as np

from demur.statistics.arrays import Array, Bools, Floats, Ints, recode, sum_by
from demur.statistics.clumping import Sums
from demur.statistics.intervals import Mean, Share
from demur.statistics.units import Grouping


@dataclass(frozen=True)
class Outcomes:
    """One entry an image: whether it was wrong, and whether it or its receipt was accepted."""

    wrong: Bools
    accepted: Bools
    grouping: Grouping

    def take(self, rows: Ints) -> "Outcomes":
        receipt = recode(self.grouping.receipt[rows])
        same = self.grouping.cluster is self.grouping.receipt
        grouping = Grouping(receipt, receipt if same else recode(self.grouping.cluster[rows]))
        return Outcomes(self.wrong[rows], self.accepted[rows], grouping)

    def per_cluster(self, values: Array | None = None) -> Floats:
        return sum_by(self.grouping.cluster, values)

    def tally(self, unit: str) -> "Tally":
        grouping = self.grouping
        if unit == "image":
            cluster, accepted, wrong = grouping.cluster, self.accepted, self.wrong
        else:
            cluster = grouping.cluster_of_receipt
            accepted, wrong = ~grouping.any(~self.accepted), grouping.any(self.wrong)
        return Tally(
            grouping.receipts_in_cluster,
            *(sum_by(cluster, flags) for flags in (None, accepted, accepted & wrong)),
        )


@dataclass(frozen=True)
class Tally:
    """Counts for each cluster: its receipts, its units, those accepted, those wrongly so."""

    receipts: Floats
    units: Floats
    accepted: Floats
    wrongly_accepted: Floats

    @property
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
        rows = Sums.of(self.reviewed, self.units)
        return Mean.of(self.reviewed, self.receipts, rows, float(rows.expected_effect))
