"""What happened to each image, and its counts for each cluster."""

from dataclasses import dataclass
from functools import cached_property

from demur.statistics.arrays import Array, Bools, Floats, Ints, sum_by
from demur.statistics.clumping import cluster_sums
from demur.statistics.intervals import Mean, Share
from demur.statistics.runs import WHOLE, Runs
from demur.statistics.units import Grouping


@dataclass(frozen=True)
class Outcomes:
    """One entry an image: whether it was wrong, and whether it or its receipt was accepted."""

    wrong: Bools
    accepted: Bools
    grouping: Grouping

    def take(self, rows: Ints, runs: Runs = WHOLE) -> "Outcomes":
        return Outcomes(self.wrong[rows], self.accepted[rows], self.grouping.take(rows, runs))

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
        return Tally(self.grouping.runs, self.grouping.receipts_in_cluster, *counts)

    @cached_property
    def _by_receipt(self) -> "Tally":
        grouping, receipts = self.grouping, self.grouping.receipts_in_cluster
        accepted, wrong = ~grouping.any(~self.accepted), grouping.any(self.wrong)
        counts = map(grouping.sum_of_receipts, (accepted, accepted & wrong))
        return Tally(grouping.runs, receipts, receipts, *counts)


@dataclass(frozen=True)
class Tally:
    """Counts for each cluster: its receipts, its units, those accepted, those wrongly so."""

    runs: Runs
    receipts: Floats
    units: Floats
    accepted: Floats
    wrongly_accepted: Floats

    def shares(self, hits: Floats, sizes: Floats) -> list[Share]:
        """One for each slice, like the other lists."""
        return Share.of_sums(cluster_sums(hits, sizes, self.runs))

    @cached_property
    def risks(self) -> list[Share]:
        return self.shares(self.wrongly_accepted, self.accepted)

    @property
    def risk(self) -> Share:
        (whole,) = self.risks
        return whole

    @property
    def reviewed(self) -> Floats:
        return self.units - self.accepted

    @property
    def reviews(self) -> list[Share | Mean]:
        """Reviews a receipt: a share when each receipt is one unit, and otherwise a mean."""
        shares = self.shares(self.reviewed, self.receipts)
        if not (several := self.runs.sum(self.units != self.receipts)).any():
            return [*shares]
        return [m if n else s for n, m, s in zip(several, self.mean_reviews, shares, strict=True)]

    @property
    def mean_reviews(self) -> list[Mean]:
        return Mean.of_flags(self.reviewed, self.units, self.receipts, self.runs)
